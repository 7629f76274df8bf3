//! Many records, many processes, and the limits.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::thread;

use serde::de::IgnoredAny;

use crate::daemon::{Daemon, eventually};
use crate::sensor;

const CLIENTS: usize = 8;

/// Records `pairs` regions from all clients at once, and checks that the report has each.
fn record_and_report(sensor: &Daemon, pairs: usize) {
    let names = |client| (0..pairs / CLIENTS).map(move |pair| format!("{client}-{pair}"));
    thread::scope(|scope| {
        for number in 0..CLIENTS {
            let client = sensor.client();
            scope.spawn(move || names(number).for_each(|name| client.record(&name)));
        }
    });
    sensor.client().does("report");
    let report: BTreeMap<String, IgnoredAny> = serde_json::from_str(&sensor.text("report.json")).unwrap();
    assert_eq!(report.len(), pairs);
    assert!((0..CLIENTS).flat_map(names).all(|name| report.contains_key(&name)));
}

#[test]
fn a_hundred_thousand_pairs_from_eight_clients_lose_no_record_and_leak_nothing() {
    let sensor = sensor("");
    let peak_kib = || sensor.status("VmHWM")[0].parse::<u64>().unwrap();
    let descriptors = sensor.descriptors().len();
    (0..2).for_each(|_| record_and_report(&sensor, 10_000));
    let warm = peak_kib();
    (0..8).for_each(|_| record_and_report(&sensor, 10_000));
    // The smallest allocation, leaked by each pair, would add 2,500 KiB.
    assert!(peak_kib() < warm + 1500, "from {warm} KiB to {}", peak_kib());
    assert!(eventually(|| sensor.descriptors().len() == descriptors), "{:?}", sensor.descriptors());
}

#[test]
fn regions_of_processes_that_are_gone_give_way_at_the_limit_and_no_sooner() {
    let sensor = sensor("");
    let client = sensor.client();
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    (0..65_536).for_each(|number| client.does(format!("start {} {number}", child.id())));
    client.is_refused(format!("start {} more", child.id()), "65536 regions are open");
    child.wait().unwrap();
    client.does("stop 0");
    client.start("fits");
    client.does("stop 1");
    ["fits-too", "makes-room"].into_iter().for_each(|name| client.start(name));
    client.is_refused("stop 2", "no region");
    client.does("stop fits");
}

#[test]
fn out_of_descriptors_it_refuses_a_start_and_still_reports() {
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "ulimit -n 32; exec \"$0\" sensor --user \"$(id -u)\" \"$@\"",
        env!("CARGO_BIN_EXE_rawpmc"),
    ]);
    let sensor = Daemon::start(&mut limited);
    let client = sensor.client();
    let children = [(); 32].map(|()| Command::new("cat").stdin(Stdio::piped()).spawn().unwrap());
    let replies = children.each_ref().map(|child| client.ask(format!("start {0} {0}", child.id())));
    assert!(replies[0] == "ACK" && replies[31].starts_with("ERR "), "{replies:?}");
    client.does(format!("stop {}", children[0].id()));
    client.does("report");
    children.into_iter().for_each(|mut child| _ = child.wait());
}
