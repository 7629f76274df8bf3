//! Measuring commands one after another.

use std::ffi::OsString;

use super::executor::Executor;
use super::options::RunOptions;
use super::passes::Kinds;
use super::subject::Subject;
use super::{Measured, announce_passes, take_turns};
use crate::child::{Ending, NotStarted};
use crate::output::tell;
use crate::user::User;

/// Makes all runs of each command before those of the next, until one is cut short. An error after the first command
/// is printed and counts as a failure, so that what has been measured is not lost.
pub(crate) fn measure_in_order(
    commands: &[Vec<OsString>],
    options: &RunOptions,
    user: Option<&User>,
) -> anyhow::Result<Vec<Measured>> {
    let (warm_up, repeat) = (options.warm_up.unwrap_or(0), options.repeat.unwrap_or(1));
    let mut executor = Executor::new(options, user, Kinds::Any, false)?;
    announce_passes(&executor, options);
    let each = u64::from(warm_up) + u64::from(repeat) * executor.plan.passes as u64;
    executor.expect(each * commands.len() as u64);
    let mut all = Vec::new();
    for words in commands {
        let mut subjects = [Subject::new(words, options.ignore_failure, &executor.plan.whole.formulas)];
        let outcome = take_turns(&mut executor, &mut subjects, warm_up, 0..warm_up + repeat);
        let [subject] = subjects;
        match outcome.and_then(|()| subject.report(&executor, repeat)) {
            Ok(report) => {
                all.push(Measured { report, ending: subject.ending, is_stopped: subject.is_stopped })
            }
            Err(error) => {
                executor.progress.finish_and_clear();
                if all.is_empty() {
                    return Err(error);
                }
                tell(format_args!("error: {error:#}"));
                let status = error.downcast_ref().map_or(1, NotStarted::code);
                all.push(Measured { report: None, ending: Ending::Exited(status.into()), is_stopped: true });
            }
        }
        if all.last().is_some_and(|last| last.is_stopped) {
            break;
        }
    }
    executor.progress.finish_and_clear();
    Ok(all)
}
