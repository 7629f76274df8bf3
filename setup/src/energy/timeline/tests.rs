use std::fs;
use std::sync::Arc;
use std::time::Duration;

use rawpmc_linux::energy::{Domain, Gauge, Host, Interface, Refusal, SensorRequest, Sensors};
use rawpmc_linux::topology::Place;
use rawpmc_model::CpuList;
use rawpmc_model::processor::{Cpuid, Identity};
use rawpmc_model::report::Report;
use vpmu_model::profiles::{SKYLAKE_SERVER, ZEN4};

use self::model_host::ModelHost;
use crate::energy::{Plot, Timeline, Trace};

#[allow(dead_code)]
#[path = "../../../../crates/linux/src/energy/tests/model_host.rs"]
mod model_host;

fn timeline(
    host: ModelHost,
    source: Interface,
    seconds: u64,
    add_sinks: impl FnOnce(&mut Timeline),
) -> Report {
    let selection = SensorRequest { sources: &[source], ..SensorRequest::MACHINE };
    let mut timeline = Timeline::begin(Sensors::on(Arc::new(host.clone()), &selection));
    add_sinks(&mut timeline);
    let wait = |time, _| {
        host.sleep(time);
        Ok(true)
    };
    timeline.run(Some(Duration::from_secs(seconds)), wait).unwrap()
}

#[test]
fn is_right_across_three_wraps() {
    // At 40 W, Intel's package counter wraps every 6,554 s.
    for source in [Interface::Msr, Interface::Powercap] {
        let report = timeline(ModelHost::new(&SKYLAKE_SERVER, 4, 1), source, 20_000, |_| ());
        let package = &report.regions[0].energy[0];
        assert!((package.joules - 800_000.0).abs() < 3.0 && package.mark().is_none(), "{package:?}");
    }
}

#[test]
fn a_trace_has_a_row_for_each_period_and_every_socket() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let host = ModelHost::new(&ZEN4, 4, 2);
    host.state().latency = Duration::ZERO;
    timeline(host, Interface::Msr, 1, |timeline| {
        timeline.every(Duration::from_millis(500), Trace::to_file(file.path()))
    });
    let row = "20.000000,40.000,2.500000,5.000,40.000000,80.000,";
    let heading = "seconds,package-0_joules,package-0_watts,core_joules,core_watts,package-1_joules,package-1_watts,marks";
    assert_eq!(fs::read_to_string(file).unwrap(), format!("{heading}\n0.500000,{row}\n1.000000,{row}\n"));
}

#[test]
fn a_trace_that_cannot_be_written_does_not_cost_the_totals() {
    let trace = Trace::to_file("/dev/full".as_ref());
    let report = timeline(ModelHost::new(&ZEN4, 4, 1), Interface::Msr, 2, |timeline| {
        timeline.every(Duration::from_secs(1), trace)
    });
    assert_eq!(report.regions[0].energy[0].joules.round(), 80.0);
}

#[test]
fn rows_that_are_too_close_have_no_figure_and_the_next_one_has_their_energy() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let host = ModelHost::new(&ZEN4, 4, 1);
    timeline(host, Interface::Msr, 1, |timeline| {
        timeline.every(Duration::from_millis(2), Trace::to_file(file.path()))
    });
    let trace = fs::read_to_string(file).unwrap();
    let figure = |row: &str, column| row.split(',').nth(column)?.parse::<f64>().ok();
    let (known, deferred): (Vec<_>, Vec<_>) = trace.lines().skip(1).partition(|row| figure(row, 1).is_some());
    assert!(deferred.len() >= 400 && deferred.iter().all(|row| row.contains("package: below resolution")));
    assert!(known.iter().all(|row| (36.0..=44.0).contains(&figure(row, 2).unwrap())), "{trace}");
    assert!((known.iter().filter_map(|row| figure(row, 1)).sum::<f64>() - 40.0).abs() < 0.5, "{trace}");
}

#[test]
fn a_long_plot_stays_small_and_keeps_its_title_as_text() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let plot = Plot::new(file.path(), Some("a <b> & \u{1b}c"));
    timeline(ModelHost::new(&ZEN4, 4, 1), Interface::Msr, 200, |timeline| {
        timeline.every(Duration::from_millis(20), plot)
    });
    let svg = fs::read_to_string(file).unwrap();
    assert!(svg.contains(r"a &lt;b&gt; &amp; \u{1b}c") && svg.contains("package: 40.00 W"), "{svg}");
    assert!(svg.len() < 50_000, "{}", svg.len());
}
