//! Every getter finds an event by the same names.

#![cfg(feature = "regions")]

use std::hint::black_box;

use rawpmc::{Metrics, metrics_end, metrics_start};

const EVENTS: &str = "cpu/task-clock,name=busy/,context-switches";
const NAMES: [&str; 4] = ["cpu/task-clock,name=busy/", "BUSY", "Context-Switches", "context switches"];

#[test]
fn an_event_answers_to_its_name_its_given_name_and_its_label() {
    let mut metrics = Metrics::builder().events(EVENTS).open().unwrap();
    metrics_start(&mut metrics);
    metrics_end(&mut metrics);
    let report = metrics.report("r");
    let benchmark = Metrics::builder().events(EVENTS).benchmark(|| black_box(1)).unwrap();
    for name in NAMES {
        assert!(metrics.get(name).is_some() && metrics.uncorrected(name).is_some(), "{name}");
        assert_eq!([report.total("r", name), report.median("r", name)], [metrics.get(name); 2], "{name}");
        assert!(benchmark.get(name).is_some(), "{name}");
    }
    assert_eq!((metrics.get("task-clock"), report.total("r", "task-clock")), (None, None));
}
