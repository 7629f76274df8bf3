//! How a command is to be measured. `run` and `compare --commands` take these options; `asm` and `roofline` set some.

use std::path;
use std::sync::Arc;

use nix::unistd::Uid;
use rawpmc_linux::options::Options;
use rawpmc_model::events::syntax;
use rawpmc_model::{Absent, Error};

use super::detail;
use crate::control::Cpus;
use crate::event_options::EventOptions;
use crate::holder::Readers;
use crate::trace::Trace;
use crate::user::User;

const MOST_RUNS: i64 = 1_000_000;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "measuring")]
pub(crate) struct RunOptions {
    /// Set these CPUs up, pin the command to them and read their registers; needs root
    #[arg(short, long)]
    pub(crate) cpus: Option<Cpus>,
    #[command(flatten)]
    pub(crate) counted: EventOptions,
    /// Measure energy too
    #[arg(long)]
    pub(crate) energy: bool,
    /// Measure N runs [default: 1; in a comparison, 10]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_RUNS))]
    pub(crate) repeat: Option<u32>,
    /// First run the command N times unmeasured [default: 0; in a comparison, 1]
    #[arg(short, long, alias = "warmup", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MOST_RUNS))]
    pub(crate) warm_up: Option<u32>,
    /// Execute the command once for each run; events that do not fit together take turns, and are estimates
    #[arg(long)]
    pub(crate) once: bool,
    /// Whether a program reads the report from standard error, so that nothing else may go there.
    #[arg(skip)]
    pub(crate) is_quiet: bool,
    /// Where each call of each region is to go.
    #[arg(skip)]
    pub(crate) trace: Option<Arc<Trace>>,
    /// Whether `--simulate` was given, which not every subcommand takes.
    #[arg(skip)]
    pub(crate) is_simulated: bool,
    /// Whether `-d` has named all events of `counted`, and the user none.
    #[arg(skip)]
    pub(crate) has_only_details: bool,
    /// Go on although the command exits with a status other than 0
    #[arg(short, long)]
    pub(crate) ignore_failure: bool,
    /// Run the command and write files as this user [default: the one who called sudo]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// Switch the hardware prefetchers of the CPUs off meanwhile
    #[arg(long, requires = "cpus")]
    pub(crate) no_prefetch: bool,
    /// Take the SMT siblings of the CPUs offline meanwhile
    #[arg(long, requires = "cpus")]
    pub(crate) no_smt: bool,
    /// Who may read the counters meanwhile: a user, or `all` [default: the command's user]
    #[arg(long, value_name = "USER", requires = "cpus")]
    pub(crate) allow: Option<Readers>,
    /// Keep perf off the CPUs, which -c always does
    #[arg(long, requires = "cpus", hide = true)]
    pub(crate) exclusive: bool,
    /// Take counters that someone else is using
    #[arg(long, requires = "cpus")]
    pub(crate) force: bool,
}

impl RunOptions {
    /// The variables that stand in for `-e`, `-g`, `-M` and `--ring`. The command does not get them, or its
    /// regions would count other events than each pass has.
    pub(super) const VARIABLES: [&str; 4] =
        ["RAWPMC_EVENTS", "RAWPMC_GROUP", "RAWPMC_METRICS", "RAWPMC_RING"];

    pub(crate) fn simulating(self, is_simulated: bool) -> Self {
        Self { is_simulated, ..self }
    }

    /// What to count.
    pub(crate) fn counting(&self) -> Result<Options, Error> {
        let defaults = Options::with_tables().with_environment()?;
        let given = [&self.counted.events, &self.counted.groups, &self.counted.metrics].map(Vec::clone);
        let [events, groups, metrics] = match given.iter().all(Vec::is_empty) {
            true => [defaults.events, defaults.groups, defaults.metrics],
            false => given,
        };
        let ring = self.counted.ring.or(defaults.ring).unwrap_or_default();
        // The command reads them too, from wherever it has gone.
        let tables =
            self.counted.tables.iter().map(|table| path::absolute(table).unwrap_or_else(|_| table.clone()));
        let (with_fixed, tables) = (!self.counted.no_fixed, tables.collect());
        Ok(Options {
            events,
            groups,
            metrics,
            with_fixed,
            tables,
            ring: Some(ring),
            ..Options::with_tables()
        })
    }

    /// The events that were asked for by name, as a result calls them.
    pub(crate) fn named_events(&self) -> Result<Vec<String>, Error> {
        Ok(self.counting()?.events.iter().flat_map(|list| syntax::events(list)).collect())
    }

    /// Adds the events of perf's `-d`, given `level` times, and returns those that this machine lacks.
    pub(crate) fn add_details(&mut self, level: u8) -> Result<Vec<Absent>, Error> {
        let mut wanted = self.counting()?;
        self.has_only_details = !wanted.names_events();
        let absent = detail::add(&mut wanted, level)?;
        (self.counted.events, self.counted.groups, self.counted.metrics) =
            (wanted.events, wanted.groups, wanted.metrics);
        Ok(absent)
    }

    /// Whether the total gets the software events although `wanted` does not name them. Regions never do, since
    /// each reading would be a system call.
    pub(super) fn implies_software(&self, wanted: &Options) -> bool {
        self.has_only_details || !wanted.names_events()
    }

    /// Who may read the counters of the CPUs.
    pub(super) fn readers(&self) -> Result<Readers, Error> {
        self.allow.map_or_else(|| Ok(Readers::only(self.user()?.as_ref())), Ok)
    }

    /// The user to act for, unless that is the present one.
    pub(crate) fn user(&self) -> Result<Option<User>, Error> {
        let Some(name) = &self.user else { return User::sudo_caller() };
        match User::named(name)? {
            user if user.uid() == Uid::effective() => Ok(None),
            user if Uid::effective().is_root() => Ok(Some(user)),
            _ => Err(Error::unavailable(format!("only root can run a command as `{name}`"))
                .with_cure("the same with sudo")),
        }
    }
}
