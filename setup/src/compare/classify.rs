//! Classifies events by name and metrics by formula: whether a figure repeats from run to run, and
//! whether higher or lower is better.

use rawpmc_model::events::software_events;
use rawpmc_model::report::{TIME, TSC};
use rawpmc_model::{Better, Formula};

/// Events that count a program's own work, whatever the state of the machine. A final `*` is any text.
const WORK: &[&str] = &[
    "instructions",
    "branches",
    "branch-instructions",
    "l1d-loads",
    "l1d-stores",
    "l1-dcache-loads",
    "l1-dcache-stores",
    "fp-*",
    "inst_retired.*",
    "br_inst_retired.*",
    "mem_inst_retired.all_*",
    "fp_arith_inst_retired.*",
    "ex_ret_instr",
    "ex_ret_brn",
    "fp_ret_sse_avx_ops.*",
    "r00c0",
    "rc0",
    "event=0xc0",
];

const DURATIONS: &[&str] = &[
    TIME,
    TSC,
    "task-clock",
    "cpu-clock",
    "duration_time",
    "user_time",
    "system_time",
    "cycles",
    "cpu-cycles",
    "ref-cycles",
    "slots",
    "cpu_clk_unhalted.*",
];

/// The built-in metrics, by name, since saved results need not say which way they are better.
const HIGHER: &[&str] =
    &["ipc", "gflops", "flops-per-cycle", "instructions-per-branch", "retiring", "light-operations"];
const LOWER: &[&str] = &[
    "flop",
    "dp-flop",
    "sp-flop",
    "branch-miss-rate",
    "l1d-miss-rate",
    "l2-miss-rate",
    "llc-miss-rate",
    "l1d-mpki",
    "l2-mpki",
    "llc-mpki",
    "frontend-bound",
    "bad-speculation",
    "backend-bound",
    "fetch-latency",
    "fetch-bandwidth",
    "branch-mispredicts",
    "machine-clears",
    "heavy-operations",
    "memory-bound",
    "core-bound",
    "resource-bound",
    "smt-contention",
];

/// The event without its PMU, its `name=` and its ring, in lower case.
fn stem(event: &str) -> String {
    let event = event.to_ascii_lowercase();
    let terms = event.split('/').nth(1).unwrap_or(&event).split([',', ':']).map(str::trim);
    let is_ring = |term: &str| term.chars().all(|letter| "uk".contains(letter));
    terms.filter(|term| !term.starts_with("name=") && !is_ring(term)).collect::<Vec<_>>().join(",")
}

fn is_among(event: &str, patterns: &[&str]) -> bool {
    let stem = stem(event);
    patterns.iter().any(|it| it.strip_suffix('*').map_or(stem == *it, |start| stem.starts_with(start)))
}

/// Whether a deterministic program gives `event` almost the same count in every run.
pub(super) fn is_repeatable(event: &str) -> bool {
    is_among(event, WORK)
}

/// Whether `event` comes from the PMU, and so depends on the back end and the ring.
pub(super) fn needs_counter(event: &str) -> bool {
    !is_among(event, &[TIME, TSC, "faults", "cs", "migrations"])
        && !software_events().any(|software| is_among(event, &[&software.name]))
}

/// Which way a metric is better. `None` if its table, its name and its formula all leave that open.
pub(super) fn better(formula: &Formula) -> Option<Better> {
    let by_name = [(HIGHER, Better::Higher), (LOWER, Better::Lower)]
        .into_iter()
        .find_map(|(names, better)| names.contains(&&formula.name[..]).then_some(better));
    formula.better.or(by_name).or_else(|| by_formula(formula))
}

/// Lower is better for a metric that rises with the time or with misses, and higher for one that falls
/// with them. An unknown event per cycle has no direction, since it could count operations or stalls.
fn by_formula(formula: &Formula) -> Option<Better> {
    let is_miss_or_stall =
        |event: &str| ["miss", "misp", "stall"].iter().any(|word| stem(event).contains(word));
    let is_duration = |event: &str| is_among(event, DURATIONS);
    let with_doubled = |is_doubled: &dyn Fn(&str) -> bool| {
        formula.expression.eval(|event| {
            // Misses are few beside the other events, so that `max(0, 1 - misses / loads)` responds.
            let count = if is_miss_or_stall(event) { 1e4 } else { 1e6 };
            Some(if is_doubled(event) { 2.0 * count } else { count })
        })
    };
    let plain = with_doubled(&|_| false)?;
    let (more_misses, slow) = (with_doubled(&is_miss_or_stall)?, with_doubled(&is_duration)?);
    let is_rate = formula.unit.ends_with("/s");
    let is_known = formula.expression.names().all(|event| is_repeatable(event) || is_duration(event));
    match () {
        // Misses per second are a bandwidth as well as a cost.
        () if more_misses > plain => (!is_rate).then_some(Better::Lower),
        () if more_misses < plain => Some(Better::Higher),
        () if slow > plain => Some(Better::Lower),
        () if slow < plain => (is_known || is_rate).then_some(Better::Higher),
        // A sum is a count like any other.
        () => (with_doubled(&|_| true)? > plain).then_some(Better::Lower),
    }
}

#[cfg(test)]
mod tests {
    use rawpmc_model::Request;
    use rawpmc_model::events::{Table, processor_named};

    use super::*;

    #[test]
    fn a_ring_or_a_name_leaves_an_event_repeatable_and_a_counter_mask_does_not() {
        for event in ["Instructions:u", "cpu/instructions,name=mine/k", "INST_RETIRED.ANY", "fp-4-wide"] {
            assert!(is_repeatable(event), "{event}");
        }
        for event in
            ["cycles", "branch-misses", "instructions:c=1", "cpu/event=0xc0,cmask=1/", "time", "page-faults"]
        {
            assert!(!is_repeatable(event), "{event}");
        }
    }

    #[test]
    fn a_formula_gives_a_direction_only_where_it_leaves_no_doubt() {
        for (expression, unit, expected) in [
            ("cycles / instructions", "", Some(Better::Lower)),
            ("100 * max(0, 1 - l1d-misses / l1d-loads)", "%", Some(Better::Higher)),
            ("instructions / time", "", Some(Better::Higher)),
            ("64 * lines / time", "GB/s", Some(Better::Higher)),
            ("64 * lines", "B", Some(Better::Lower)),
            ("stall-cycles / cycles", "", Some(Better::Lower)),
            ("64 * llc-misses / time", "GB/s", None),
            ("mine / cycles", "", None),
            ("hits / l1d-loads", "", None),
        ] {
            let formula = Formula { expression: expression.into(), unit: unit.into(), ..Formula::default() };
            assert_eq!(better(&formula), expected, "{expression}");
        }
    }

    #[test]
    fn every_built_in_metric_but_the_clock_rate_has_a_direction() {
        let mut without = Vec::new();
        for model in ["haswell", "skylake", "sapphirerapids", "alderlake/atom", "amdzen4"] {
            let table = Table::load(Some(&processor_named(model, &[]).unwrap()), &[]).unwrap();
            let groups = table.groups().filter_map(|(name, _)| table.group(name, &Request::default()).ok());
            let formulas = groups.flat_map(|group| group.metrics).map(|metric| metric.formula);
            without.extend(formulas.filter(|formula| better(formula).is_none()).map(|formula| formula.name));
        }
        assert_eq!(without, ["ghz"; 5]);
    }
}
