//! Executing a command for events that are chosen round by round.

use std::ffi::OsString;

use rawpmc_model::plan::Core;
use rawpmc_model::report::{Backend, Region, Report};
use rawpmc_model::{Error, Request};

use super::executor::Executor;
use super::options::RunOptions;
use super::passes::Kinds;
use super::subject::Subject;
use crate::child::Ending;
use crate::user::User;

/// One command, kept on one kind of core. Dropping this puts the machine back.
pub(crate) struct Session<'a> {
    executor: Executor<'a>,
    subject: Subject<'a>,
    warm_ups_left: u32,
}

/// What came of one execution for each of some requests.
pub(crate) struct Round {
    /// The total of each pass, and then its regions. A round that was cut short has fewer passes.
    pub(crate) passes: Vec<Vec<Region>>,
    pub(crate) ending: Ending,
    /// Whether that ending, or the user, has cut the measurement short.
    pub(crate) is_stopped: bool,
}

impl<'a> Session<'a> {
    /// It fails, with no execution, if there are no counters.
    pub(crate) fn new(
        words: &'a [OsString],
        options: &RunOptions,
        user: Option<&'a User>,
    ) -> anyhow::Result<Self> {
        let executor = Executor::new(options, user, Kinds::One, false)?;
        if let Some(absent) =
            executor.plan.whole.absent.first().filter(|_| executor.plan.backend == Backend::Clock)
        {
            return Err(Error::from(absent.reason.clone()).into());
        }
        let subject = Subject::new(words, options.ignore_failure, &[]);
        Ok(Self { executor, subject, warm_ups_left: options.warm_up.unwrap_or(0) })
    }

    /// The cores that the command runs on, with the counters that something else has taken.
    pub(crate) fn cores(&self) -> &[Core] {
        &self.executor.plan.cores
    }

    /// Executes the command once for each of `requests`, which must each fit the counters. The first round
    /// begins with the executions of `--warm-up`.
    pub(crate) fn execute(&mut self, requests: &[Request]) -> anyhow::Result<Round> {
        self.executor.plan.replace_passes(requests)?;
        let warm_ups = std::mem::take(&mut self.warm_ups_left);
        let Self { executor, subject, .. } = self;
        executor.expect(u64::from(warm_ups) + requests.len() as u64);
        let outcome =
            (0..warm_ups).try_for_each(|_| subject.warm_up(executor)).and_then(|()| subject.passes(executor));
        executor.progress.finish_and_clear();
        Ok(Round { passes: outcome?, ending: subject.ending, is_stopped: subject.is_stopped })
    }

    /// The report of all rounds so far, with these regions. They are marked if the command failed.
    pub(crate) fn report(&self, regions: Vec<Region>) -> Report {
        self.subject.report_of(regions, &self.executor)
    }
}
