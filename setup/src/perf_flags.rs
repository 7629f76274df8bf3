//! Hints for those flags of `perf stat` that rawpmc spells otherwise.

use clap::error::{ContextKind, ErrorKind};
use rawpmc_model::Error;

/// The spellings of each flag, and what to do in its place.
const HINTS: &[(&[&str], &str)] = &[
    (&["-x", "--field-separator", "--no-csv-summary"], "--format csv"),
    (&["-j", "--json-output", "--json"], "--format json"),
    (&["-B", "--big-num", "--no-big-num"], "no flag: digits are grouped on a terminal, and plain elsewhere"),
    (&["--event"], "-e or --events"),
    (&["--topdown"], "-g topdown, or `rawpmc explain`"),
    (&["--td-level"], "`rawpmc explain --level N`, or -M TopdownL2"),
    (&["-n", "--null"], "--no-fixed -e task-clock, which takes no counter"),
    (&["--all-user"], "--ring user, which is the default"),
    (&["--all-kernel"], "--ring kernel"),
    (
        &["--pre", "--post", "-S", "--sync"],
        "a script that runs that command or `sync`, and then `rawpmc run`",
    ),
    (&["--append"], "one file for each run; `rawpmc report A.json B.json` joins them"),
    (&["--log-fd"], "-o /dev/fd/N"),
    (&["--quiet"], "-o /dev/null"),
    (&["--metric-only"], "--columns with the names of the metrics"),
    (
        &["--metric-no-group", "--metric-no-merge"],
        "no flag: events are planned in passes; --once makes them take turns",
    ),
    (&["--metric-no-threshold"], "no flag: -M counts nothing for thresholds"),
    (
        &["--scale", "--no-scale"],
        "no flag: a command is run once for each pass, so its counts are not scaled",
    ),
    (&["--no-inherit"], "-t TID for one thread, or a region in the program; children are always counted"),
    (&["--cputype"], "`taskset -c` with the CPUs of that kind, or cpu_core/EVENT/ and cpu_atom/EVENT/"),
    (&["--hybrid-merge"], "no flag: an event with no PMU before it is the sum of all kinds of core"),
    (&["--no-merge"], "each PMU by its name: uncore_imc_0/EVENT/, or cpu_core/EVENT/,cpu_atom/EVENT/"),
    (
        &["--per-die", "--per-node", "--per-cache", "--per-cluster"],
        "--per-socket, --per-core or -C with its CPUs",
    ),
    (&["--percore-show-thread"], "--per-core"),
    (&["--for-each-cgroup"], "-G, once for each control group"),
    (&["--summary", "--interval-clear"], "-I alone, which ends with the total"),
    (&["-T", "--transaction"], "-e tx-start,tx-commit,tx-abort"),
    (&["--smi-cost"], "-e msr/smi/,msr/aperf/,cycles --ring all"),
    (&["--iostat"], "the events that `rawpmc list --uncore iio` shows"),
    (&["--pfm-events"], "-e, which takes libpfm4's names too"),
    (
        &["-b", "--bpf-prog", "--bpf-counters", "--bpf-attr-map", "--filter"],
        "perf itself, since rawpmc has no such thing",
    ),
];

/// What to say in place of `error`, if that comes from a habit of perf's.
pub(crate) fn explain(error: &clap::Error) -> Option<Error> {
    let given = |kind| error.get(kind).map(ToString::to_string);
    match error.kind() {
        ErrorKind::InvalidSubcommand if given(ContextKind::InvalidSubcommand)? == "stat" => {
            Some(Error::invalid("`stat` is a command of perf's").with_cure("rawpmc run"))
        }
        // The usage begins with `Usage: rawpmc run`.
        ErrorKind::UnknownArgument if given(ContextKind::Usage)?.split_whitespace().nth(2)? == "run" => {
            let flag = given(ContextKind::InvalidArg)?;
            let (_, hint) = HINTS.iter().find(|(flags, _)| flags.contains(&&flag[..]))?;
            Some(Error::invalid(format!("`{flag}` is a flag of `perf stat`")).with_cure(hint))
        }
        _ => None,
    }
}
