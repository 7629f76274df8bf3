//! perf's options for what to attach to.

use rawpmc_linux::counters::Targets;
use rawpmc_model::Error;

use crate::control::Cpus;

/// The options of `run` that make sense only for a command of its own.
const OF_A_COMMAND: [&str; 6] = ["cpus", "repeat", "warm_up", "trace", "simulate", "parameter_list"];

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "What to count in place of the command")]
#[command(group(clap::ArgGroup::new("tasks").args(["pid", "tid"]).multiple(true).conflicts_with_all(OF_A_COMMAND)))]
#[command(group(clap::ArgGroup::new("machine").args(["all_cpus", "cpu", "cgroup"]).multiple(true)
    .conflicts_with("tasks").conflicts_with_all(OF_A_COMMAND)))]
#[command(group(clap::ArgGroup::new("parts").args(["per_thread", "per_cpu", "per_core", "per_socket"])))]
pub(crate) struct AttachOptions {
    /// These running processes, and all that they start from now on
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    pid: Vec<u32>,
    /// These running threads, and all that they start from now on
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Everything that runs on any CPU
    #[arg(short, long)]
    all_cpus: bool,
    /// Everything that runs on these CPUs, such as 0,2-5
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<Cpus>,
    /// The tasks of this cgroup, on any CPU or on those of -C
    #[arg(short = 'G', long, value_name = "NAME", value_delimiter = ',')]
    cgroup: Vec<String>,
    /// Give each thread of -p or -t a row
    #[arg(long)]
    per_thread: bool,
    /// Give each CPU a row
    #[arg(long, short_alias = 'A', alias = "no-aggr")]
    per_cpu: bool,
    /// Give each core a row
    #[arg(long)]
    per_core: bool,
    /// Give each socket a row
    #[arg(long)]
    per_socket: bool,
}

/// What has a row of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Per {
    Thread,
    Cpu,
    Core,
    Socket,
}

impl AttachOptions {
    /// What to attach to. `None` if the command is to be counted. With no command, perf counts every CPU.
    pub(crate) fn targets(&self, has_command: bool) -> Result<Option<Targets>, Error> {
        let has_tasks = !self.pid.is_empty() || !self.tid.is_empty();
        let has_cpus =
            self.all_cpus || self.cpu.is_some() || !self.cgroup.is_empty() || !has_command && !has_tasks;
        match self.per() {
            Some(Per::Thread) if !has_tasks => {
                Err(Error::invalid("--per-thread is for threads that are running already")
                    .with_cure("-p PID, or named regions, which keep their threads apart"))
            }
            Some(Per::Cpu | Per::Core | Per::Socket) if !has_cpus => {
                Err(Error::invalid("only what is counted on CPUs can be shown by CPU, core or socket")
                    .with_cure("-a, -C or -G"))
            }
            _ if has_tasks => {
                Ok(Some(Targets::Tasks { processes: self.pid.clone(), threads: self.tid.clone() }))
            }
            _ if has_cpus => {
                Targets::of_cpus(self.cpu.as_ref().and_then(Cpus::listed).cloned(), self.cgroup()?).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn per(&self) -> Option<Per> {
        let flags = [
            (self.per_thread, Per::Thread),
            (self.per_cpu, Per::Cpu),
            (self.per_core, Per::Core),
            (self.per_socket, Per::Socket),
        ];
        flags.into_iter().find_map(|(is_given, per)| is_given.then_some(per))
    }

    /// perf takes a cgroup for each event, so its users repeat the name.
    pub(super) fn cgroup(&self) -> Result<Option<&str>, Error> {
        if self.cgroup.iter().any(|name| *name != self.cgroup[0]) {
            return Err(Error::invalid("-G gives the events different cgroups, and a result is of one")
                .with_cure("a `rawpmc run` for each cgroup, side by side"));
        }
        Ok(self.cgroup.first().map(String::as_str))
    }
}
