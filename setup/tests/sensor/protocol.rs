//! What the four messages do, and what the reports hold.

use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::{fs, process, thread};

use nix::sys::signal::Signal;
use nix::unistd::gettid;

use crate::daemon::PATIENCE;
use crate::{burn, may_use_perf, names, rawpmc, sensor, skip};

const MS: u64 = 1_000_000;

/// `report` with every value turned into `N`.
fn layout(report: &str) -> String {
    let blank = |line: &str| match line.rsplit_once(':').filter(|_| line.starts_with("\t\t")) {
        Some((key, value)) => {
            let figure = value.trim_end_matches(',');
            assert!(figure == "null" || figure.parse::<u64>().is_ok(), "{line}");
            format!("{key}:N{}", &value[figure.len()..])
        }
        None => line.into(),
    };
    report.split('\n').map(blank).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_report_has_tlpc_sensors_layout_with_records_in_the_order_of_their_stops() {
    let sensor = sensor("");
    let client = sensor.client();
    client.start("whole");
    client.start("parse");
    client.does("stop whole");
    client.does("stop parse");
    client.does("report");
    let body = "{\n\t\t\"RAPL_ENERGY_PKG\":N,\n\t\t\"INSTRUCTIONS_RETIRED\":N,\n\t\t\"LLC_MISSES\":N,\n\
                \t\t\"CYCLES\":N,\n\t\t\"duration\":N\n\t}";
    assert_eq!(
        layout(&sensor.text("report.json")),
        format!("{{\n\t\"whole\": {body},\n\t\"parse\": {body}\n}}")
    );
}

#[test]
fn a_key_is_null_just_if_it_was_named_at_start_up_and_it_is_named_once() {
    let sensor = sensor("-e branches,page-faults -e cycles");
    sensor.client().record("a");
    sensor.client().does("report");
    let (text, log) = (sensor.text("report.json"), sensor.log());
    let keys: Vec<_> = text.split('"').skip(3).step_by(2).collect();
    assert_eq!(keys, ["RAPL_ENERGY_PKG", "branches", "page-faults", "cycles", "duration"]);
    let named: Vec<_> = log.lines().filter_map(|line| line.split_once(" will be null: ")).collect();
    for key in keys {
        let times = named.iter().filter(|(keys, _)| keys.split(", ").any(|named| named == key)).count();
        assert_eq!(times, usize::from(sensor.json("report.json")["a"][key].is_null()), "{key}\n{log}");
    }
}

#[test]
fn repeated_and_awkward_names_all_reach_a_json_parser() {
    let sensor = sensor("");
    let client = sensor.client();
    ["a", "a", "a#2", "\"q\\\n\u{1b}é"].into_iter().for_each(|name| client.record(name));
    client.does("report");
    assert_eq!(names(&sensor.json("report.json")), ["\"q\\\n\u{1b}é", "a", "a#2", "a#3"]);
}

#[test]
fn a_report_empties_the_list_and_leaves_open_regions_running() {
    let sensor = sensor("");
    let client = sensor.client();
    client.start("outer");
    client.record("inner");
    client.does("report first.json");
    client.is_refused("report first.json", "nothing to report");
    client.does("stop outer");
    client.does("report second.json");
    assert_eq!(names(&sensor.json("first.json")), ["inner"]);
    assert_eq!(names(&sensor.json("second.json")), ["outer"]);
}

#[test]
fn read_freezes_a_region_and_adds_no_record() {
    let sensor = sensor("");
    let client = sensor.client();
    client.start("a");
    client.does("read a first.json");
    client.is_refused("report", "nothing to report");
    burn(2);
    client.does("read a second.json");
    client.does("stop a");
    client.does("report");
    assert_eq!(sensor.text("second.json"), sensor.text("first.json"));
    assert_eq!(sensor.text("report.json"), sensor.text("first.json"));
}

#[test]
fn an_outer_region_includes_the_inner_and_a_second_start_abandons_the_first() {
    let sensor = sensor("");
    if !may_use_perf(&sensor) {
        skip!("perf is forbidden");
    }
    let client = sensor.client();
    client.start("outer");
    client.start("inner");
    burn(30);
    client.start("inner");
    burn(10);
    ["stop inner", "stop outer", "report"].into_iter().for_each(|message| client.does(message));
    let [outer, inner] =
        ["outer", "inner"].map(|name| sensor.json("report.json")[name]["duration"].as_u64().unwrap());
    assert!(inner >= 9 * MS && outer >= inner + 27 * MS, "{outer} {inner}");
}

/// The duration of a region in which an older thread and a newer one each burn 50 ms.
fn duration_with_helpers(options: &str) -> u64 {
    let sensor = sensor(options);
    let (client, started) = (sensor.client(), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            started.wait();
            burn(50);
        });
        let reply = client.ask(format!("start {} a", gettid()));
        started.wait();
        assert_eq!(reply, "ACK");
        scope.spawn(|| burn(50));
    });
    client.does("stop a");
    client.does("report");
    sensor.json("report.json")["a"]["duration"].as_u64().unwrap()
}

#[test]
fn other_threads_count_only_with_the_flag() {
    if !may_use_perf(&sensor("")) {
        skip!("perf is forbidden");
    }
    let [alone, all] = ["", "--children"].map(duration_with_helpers);
    assert!(alone < 45 * MS && all >= 90 * MS, "{alone} {all}");
}

#[test]
fn a_child_that_is_older_than_the_region_counts_with_the_flag() {
    let sensor = sensor("--children -e page-faults");
    if !may_use_perf(&sensor) {
        skip!("perf is forbidden");
    }
    // The child touches 4,096 fresh pages once its input ends.
    let child = "import mmap, os; m = mmap.mmap(-1, 4096 * 4096); os.write(1, b'x'); os.read(0, 1); \
                 m[::4096] = bytes(4096)";
    let mut shell = Command::new("sh");
    shell.args(["-c", "python3 -c \"$0\"; true", child]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut shell = shell.spawn().unwrap();
    std::io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let client = sensor.client();
    client.does(format!("start {} a", shell.id()));
    shell.wait().unwrap();
    client.does("stop a");
    client.does("report");
    let faults = sensor.json("report.json")["a"]["page-faults"].as_u64().unwrap();
    assert!((4096..8192).contains(&faults), "{faults}");
}

#[test]
fn our_own_format_is_read_by_report_and_compare() {
    let sensor = sensor("--format json");
    let client = sensor.client();
    ["a", "b", "a"].into_iter().for_each(|name| client.record(name));
    client.does("report");
    let run = |arguments| rawpmc(arguments).current_dir(sensor.path("")).output().unwrap();
    let result: serde_json::Value =
        serde_json::from_slice(&run("report report.json --format json").stdout).unwrap();
    let regions = result["regions"].as_array().unwrap().iter();
    let calls: Vec<_> = regions.map(|region| (region["name"].as_str(), region["calls"].as_u64())).collect();
    assert_eq!(calls, [(Some("a"), Some(2)), (Some("b"), Some(1))]);
    assert!(run("compare report.json report.json").status.success());
}

#[test]
fn the_unix_socket_shares_regions_with_udp_and_goes_when_the_sensor_does() {
    let mut sensor = sensor("--socket socket");
    let unbound = UnixDatagram::unbound().unwrap();
    unbound.send_to(format!("start {} a", process::id()).as_bytes(), sensor.path("socket")).unwrap();
    let client = UnixDatagram::bind(sensor.path("client")).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.send_to(b"stop a", sensor.path("socket")).unwrap();
    let mut reply = [0; 64];
    let length = client.recv(&mut reply).unwrap();
    assert_eq!(&reply[..length], b"ACK");
    sensor.client().does("report");
    assert_eq!(names(&sensor.json("report.json")), ["a"]);
    sensor.signal(Signal::SIGTERM);
    assert!(sensor.child.wait().unwrap().success() && !sensor.path("socket").exists());
}

#[test]
fn sigterm_saves_pending_and_queued_records_and_replaces_no_report() {
    let mut sensor = sensor("");
    let client = sensor.client();
    fs::write(sensor.path("report.json"), "earlier").unwrap();
    client.record("pending");
    client.start("queued");
    sensor.pause();
    client.post("stop queued");
    sensor.signal(Signal::SIGTERM);
    sensor.signal(Signal::SIGCONT);
    assert!(sensor.child.wait().unwrap().success());
    let log = sensor.log();
    let saved = log.lines().find_map(|line| line.strip_prefix("saved 2 pending records in ")).expect(&log);
    assert_eq!(names(&sensor.json(saved)), ["pending", "queued"]);
    assert_eq!(sensor.text("report.json"), "earlier");
}
