//! From the line that `--print-events` gives, through what perf would print for it, to the tree.

use rawpmc_model::events::syntax;
use rawpmc_model::explain::{perf_stat_line, read_counts};

use super::*;

impl Simulated {
    /// What `perf stat -x';'` prints for the events of the line.
    fn recorded(&self, level: u8) -> String {
        let line = perf_stat_line(&self.processor, &request(), Some(level)).unwrap();
        let events = line.split('\'').nth(1).unwrap().replace(['{', '}'], "");
        let count = |event| match event {
            "duration_time" => 1_000_000,
            "msr/tsc/" => 2_500_000,
            _ => self.count(event, DRAM, 1000),
        };
        syntax::split(&events).map(|event| format!("{};;{event};1000;100.00;;\n", count(event))).collect()
    }

    fn read(&self, text: &str) -> rawpmc_model::Result<Report> {
        read_counts(text, &self.processor, &request(), None)
    }
}

#[test]
fn the_printed_line_records_what_the_tree_needs() {
    for core in Simulated::all() {
        let report = core.read(&core.recorded(4)).unwrap();
        assert!(core.compare(&report, &report.regions[0], DRAM) >= 13);
        assert!(path(&report, 0).contains("mem"), "{report}");
        assert_eq!(report.ring, Ring::User);
    }
}

#[test]
fn the_printed_line_keeps_off_the_counter_whose_events_perf_regroups() {
    let recorded = Simulated::new("sapphire-rapids").recorded(3).to_ascii_uppercase();
    assert!(recorded.contains(";TOPDOWN.SLOTS_P:U") && !recorded.contains(";TOPDOWN.SLOTS:U"), "{recorded}");
}

#[test]
fn a_missing_event_is_named_with_the_cure() {
    let core = Simulated::new("sapphire-rapids");
    let recorded = core.recorded(3);
    let without = |event| Vec::from_iter(recorded.lines().filter(|line| !line.contains(event))).join("\n");
    let error = core.read(&without("UOPS_RETIRED.SLOTS")).unwrap_err().to_string();
    assert!(error.contains("no count of UOPS_RETIRED.SLOTS") && error.contains("--print-events"), "{error}");

    let report = core.read(&without("STALLS_L3_MISS")).unwrap();
    assert_eq!(path(&report, 0), "backend_bound memory_bound");
    assert!(report.to_string().contains("no count of MEMORY_ACTIVITY.STALLS_L3_MISS; try:"), "{report}");
    assert!(core.read("hello\n").unwrap_err().to_string().contains("no counts"));
}

#[test]
fn perfs_own_top_down_counts_serve_and_the_other_kind_of_core_is_ignored() {
    let text = "\
        1,000,000      cpu_core/TOPDOWN.SLOTS/      #  60.0 %  tma_backend_bound   (50.00%)\n\
          200,000      cpu_core/topdown-retiring/                                  (50.00%)\n\
           50,000      cpu_core/topdown-bad-spec/                                  (50.00%)\n\
          150,000      cpu_core/topdown-fe-bound/                                  (50.00%)\n\
          999,999      cpu_atom/topdown-be-bound/                                  (50.00%)\n\
          600,000      cpu_core/topdown-be-bound/                                  (50.00%)\n\
           10,000      cpu_core/int_misc.uop_dropping/                             (50.00%)\n";
    let report = Simulated::new("alder-lake/core").read(text).unwrap();
    let share = |name| report.metric(&report.regions[0], name).map(|it| (it.value.round(), it.estimated));
    assert_eq!(
        [share("tma_backend_bound"), share("tma_frontend_bound")],
        [Some((60.0, true)), Some((14.0, true))]
    );
    assert_eq!((path(&report, 0), report.ring), ("backend_bound".into(), Ring::All));
}
