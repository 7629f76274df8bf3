//! `--simulate`: counting a command and its regions with Valgrind's Callgrind.
//!
//! | Module | Its job |
//! |---|---|
//! | `events` | rawpmc's events, as sums of Callgrind's |
//! | `dump` | reading one of Callgrind's files |
//! | `profile` | adding up the dumps of all processes while they run |
//! | `forks` | checking that no `fork` has doubled any counts, and no `exec` has lost any |
//! | `regions` | finding the counts of each region, by the ledger that the library has saved |

mod dump;
mod events;
mod forks;
mod profile;
mod regions;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rawpmc_linux::options::Options;
use rawpmc_linux::simulation;
use rawpmc_linux::sys::environment::variable;
use rawpmc_model::report::{Region, Report, Value, Verdict};
use rawpmc_model::{Error, Selection, names};

use self::events::Events;
pub(crate) use self::profile::Profile;

/// Callgrind would otherwise model the caches of the host. Each is its size, its ways and the size of a line.
const CACHES: [&str; 3] = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"];
const CACHES_IN_WORDS: &str = "32 KiB for instructions, 32 KiB for data and 8 MiB at the last level";

const OPTIONS: [&str; 10] = [
    "--tool=callgrind",
    "--command-line-only=yes",
    "--cache-sim=yes",
    "--branch-sim=yes",
    "--trace-children=yes",
    // Otherwise a thread that spins can starve the one that it waits for.
    "--fair-sched=try",
    "--sigill-diagnostics=yes",
    "--separate-recs=1",
    "--dump-line=no",
    "--vgdb=no",
];

/// A PMU counts `rep movsb` as one instruction, and Callgrind as one for each byte. With these tunables, glibc copies
/// and fills memory in vector loops instead, so that those bytes do not drown all other work.
const NO_REP: &str =
    "glibc.cpu.x86_rep_movsb_threshold=0x7fffffff:glibc.cpu.x86_rep_stosb_threshold=0x7fffffff";
const TUNABLES: &str = "GLIBC_TUNABLES";

/// The events have a PMU's names, so each result says where they count something else.
const UNLIKE_A_PMU: &str = "unlike a PMU, Callgrind counts no direct jump, call or return among `branches`, and counts \
    each round of a `rep` instruction. GLIBC_TUNABLES was set to keep glibc from using `rep`";

// A doc comment here would replace the subcommand's help.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SimulateOption {
    /// Count with Valgrind's Callgrind, which needs no PMU: exact instructions, modelled misses, and no time
    #[arg(long, conflicts_with_all = ["cpus", "energy", "groups", "metrics", "ring", "tables"])]
    pub(crate) simulate: bool,
}

/// What is simulated, and the profile of the last execution.
pub(crate) struct Simulator {
    events: Events,
    pub(crate) profile: Profile,
}

impl Simulator {
    /// It fails if something is wanted that cannot be simulated.
    pub(crate) fn new(wanted: &Options) -> Result<Self, Error> {
        Ok(Self { events: Events::choose(wanted)?, profile: Profile::default() })
    }

    /// What the result says beside its counts.
    pub(crate) fn selection() -> Selection {
        let model = format!("Callgrind models a simple branch predictor, and caches of {CACHES_IN_WORDS}");
        Selection { notes: vec![model, UNLIKE_A_PMU.into()], ..Selection::default() }
    }

    /// The whole command, whose first process is `first`. It fails if Valgrind met an instruction that it lacks.
    pub(crate) fn total(&self, first: u32) -> Result<Region, Error> {
        self.profile.check_instructions()?;
        let mut total = Region::single(names::TOTAL, Verdict::Clean, None);
        self.events.set_values(&mut total, |event| {
            let count = event.count(&self.profile.total);
            Value::single(event.name, event.label, count, count)
        });
        if let Some(reason) =
            self.profile.why_lost(first).or_else(|| self.profile.forks.why_miscounted(first))
        {
            total.invalidate(&reason);
        } else if let Some(reason) = self.profile.why_incomplete() {
            total.downgrade(Verdict::Unchecked, &reason);
        }
        Ok(total)
    }

    /// Gives the regions that one process has saved their counts.
    pub(crate) fn complete(&self, saved: &mut Report) {
        regions::complete(saved, &self.profile, &self.events);
    }
}

/// The command that simulates `words`, and writes Callgrind's files to `directory`.
pub(crate) fn command(words: &[OsString], directory: &Path) -> Vec<OsString> {
    let parts = Vec::from_iter(directory.as_os_str().as_encoded_bytes().split(|&byte| byte == b'%'));
    let file = |option: &str, stem: &str| {
        OsString::from_vec(
            [option.as_bytes(), &parts.join(&b"%%"[..]), b"/", stem.as_bytes(), b".%p"].concat(),
        )
    };
    let mut command =
        Vec::from_iter(["valgrind"].into_iter().chain(OPTIONS).chain(CACHES).map(OsString::from));
    command.extend(forks::functions().map(|function| format!("--dump-before={function}").into()));
    command.extend([
        file("--callgrind-out-file=", profile::DUMP),
        file("--log-file=", profile::LOG),
        "--".into(),
    ]);
    command.extend_from_slice(words);
    command
}

/// The variables that the command gets. The user's own tunables come last, and so prevail.
pub(crate) fn environment() -> [(&'static str, Option<OsString>); 2] {
    let mut tunables = OsString::from(NO_REP);
    tunables.extend(variable(TUNABLES).into_iter().flat_map(|own| [":".into(), own]));
    [(simulation::VARIABLE, Some("1".into())), (TUNABLES, Some(tunables))]
}

/// The error for a `valgrind` that could not be started.
pub(crate) fn no_valgrind() -> Error {
    Error::unavailable(
        "--simulate needs Valgrind, and there is no `valgrind` on the PATH that can be executed",
    )
    .with_cure("sudo apt install valgrind, or your distribution's package of that name")
}
