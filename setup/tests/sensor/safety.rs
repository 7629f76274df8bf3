//! Bad messages, other users, and paths that lead out.

use std::fs::{self, Permissions};
use std::io::Read;
use std::net::UdpSocket;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use nix::sys::signal::Signal;
use nix::unistd::Uid;

use crate::daemon::{Daemon, PATIENCE, eventually};
use crate::{names, rawpmc, sensor, skip};

const NOBODY: u32 = 65534;

fn listing(directory: impl AsRef<std::path::Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    names
}

#[test]
fn each_bad_message_gets_one_reply_that_says_why() {
    let sensor = sensor("");
    let client = sensor.client();
    let mut dead = Command::new("true").spawn().unwrap();
    dead.wait().unwrap();
    client.record("once");
    let cases = [
        (String::new(), "empty"),
        ("\0stop once".into(), "empty"),
        ("START 1 a".into(), "lower case"),
        ("start".into(), "start PID NAME"),
        ("start 1".into(), "start PID NAME"),
        ("stop".into(), "stop NAME"),
        ("read".into(), "read NAME"),
        ("start zero a".into(), "not a positive decimal number"),
        (format!("start {} a", dead.id()), "there is no process"),
        ("stop once".into(), "no region called `once`"),
        ("read once".into(), "no region called `once`"),
        (format!("start {} {}", process::id(), "n".repeat(1025)), "at most 1024 bytes"),
        (format!("report {}", "p".repeat(60_000)), "at most 2000 bytes"),
    ];
    cases.iter().for_each(|(message, words)| client.is_refused(message, words));
    client.does("report");
    assert_eq!(names(&sensor.json("report.json")), ["once"]);
}

#[test]
fn seeded_random_bytes_are_all_answered_and_fill_no_log() {
    let sensor = sensor("");
    let (client, mut random) = (sensor.client(), fastrand::Rng::with_seed(2000));
    let start = format!("start {} ", process::id());
    for _ in 0..5000 {
        let mut datagram = Vec::from(random.choice(["", &start, "stop ", "read ", "read a ../"]).unwrap());
        let length = random.choice([1, 8, 3000]).unwrap();
        datagram.extend((0..random.usize(..=length)).map(|_| random.u8(..)));
        let reply = client.ask(&datagram);
        assert!(reply == "ACK" || reply.starts_with("ERR "), "{reply}");
    }
    client.record("last");
    client.does("report");
    assert!(names(&sensor.json("report.json")).contains(&"last"));
    assert_eq!(listing(sensor.scratch.path()), ["log", "reports"]);
    assert!(sensor.log().lines().count() < 100);
}

#[test]
fn no_path_leads_out_of_the_directory_and_a_failed_report_keeps_its_records() {
    let sensor = sensor("");
    let (client, outside) = (sensor.client(), sensor.scratch.path().canonicalize().unwrap());
    fs::write(outside.join("precious"), "precious").unwrap();
    fs::create_dir(sensor.path("sub")).unwrap();
    symlink(outside.join("precious"), sensor.path("link")).unwrap();
    symlink(outside.join("new"), sensor.path("dangling")).unwrap();
    symlink(&outside, sensor.path("up")).unwrap();
    fs::hard_link(outside.join("precious"), sensor.path("hard")).unwrap();
    nix::unistd::mkfifo(&sensor.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    client.record("kept");
    client.start("open");
    let outside_text = outside.display();
    let cases = [
        ("../new", "`..`"),
        ("sub/../../new", "`..`"),
        (&format!("{outside_text}/reports/../new"), "`..`"),
        (&format!("{outside_text}/new"), "outside"),
        (&format!("{outside_text}/reports-new"), "outside"),
        ("link", "symbolic link"),
        ("dangling", "symbolic link"),
        ("up/new", "symbolic link"),
        ("pipe", "not a regular file"),
        ("sub", "not a regular file"),
        ("new/", "directory"),
        (".", "directory"),
        ("missing/new", "No such file"),
    ];
    for (path, words) in cases {
        client.is_refused(format!("report {path}"), words);
        client.is_refused(format!("read open {path}"), words);
    }
    client.is_refused("read open hard", "not a report");
    client.does(format!("report {outside_text}/reports/./sub/new"));
    assert_eq!(names(&sensor.json("sub/new")), ["kept"]);
    assert_eq!(fs::read_to_string(outside.join("precious")).unwrap(), "precious");
    assert_eq!(listing(&outside), ["log", "precious", "reports"]);
    assert_eq!(listing(sensor.path("")), ["dangling", "hard", "link", "pipe", "sub", "up"]);
}

#[test]
fn a_replaced_report_keeps_its_permissions_and_its_readers_see_the_old_one_whole() {
    let sensor = sensor("");
    sensor.client().record("old");
    sensor.client().does("report");
    let old = sensor.text("report.json");
    fs::set_permissions(sensor.path("report.json"), Permissions::from_mode(0o660)).unwrap();
    let (mut reader, mut seen) = (fs::File::open(sensor.path("report.json")).unwrap(), String::new());
    sensor.client().record("new");
    sensor.client().does("report");
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!((seen, names(&sensor.json("report.json"))), (old, vec!["new"]));
    assert_eq!(fs::metadata(sensor.path("report.json")).unwrap().permissions().mode() & 0o777, 0o660);
}

#[test]
fn only_a_report_is_replaced_whichever_sensor_wrote_it() {
    let first = sensor("");
    let others = [("notes.txt", "notes"), ("baseline.json", include_str!("../results/format-1.json"))];
    others.iter().for_each(|(name, text)| fs::write(first.path(name), text).unwrap());
    fs::write(first.path("report"), "").unwrap();
    for format in ["", "--format json", "--format csv", "--format table", ""] {
        let sensor = sensor(&format!("--directory {} {format}", first.path("").display()));
        let (client, before) = (sensor.client(), first.text("report"));
        client.record("a");
        for (name, text) in others {
            client.is_refused(format!("report {name}"), "not a report");
            assert_eq!(first.text(name), text);
        }
        client.does("report report");
        assert_ne!(first.text("report"), before);
    }
}

/// A child of another test that is between `fork` and `exec` holds a copy of every socket.
fn close(socket: UdpSocket) {
    let address = socket.local_addr().unwrap();
    drop(socket);
    assert!(eventually(|| UdpSocket::bind(address).is_ok()));
}

#[test]
fn a_closed_socket_may_finish_its_own_regions_and_nothing_else() {
    let sensor = sensor("");
    let (hasty, stranger, patient) = (sensor.client(), sensor.client(), sensor.client());
    hasty.start("own");
    patient.start("other");
    patient.record("earlier");
    fs::write(sensor.path("notes.txt"), "notes").unwrap();
    sensor.pause();
    let start = format!("start {} unknown", process::id());
    [&start, "stop own", "stop other", "read other x", "report x"].iter().for_each(|it| stranger.post(it));
    ["stop other", "read own x", "stop own", "report notes.txt", "report", "report x"]
        .iter()
        .for_each(|message| hasty.post(message));
    [stranger.0, hasty.0].into_iter().for_each(close);
    sensor.signal(Signal::SIGCONT);
    patient.does("stop other");
    patient.is_refused("stop unknown", "no region");
    assert_eq!(names(&sensor.json("report.json")), ["earlier", "own"]);
    assert_eq!(listing(sensor.path("")), ["notes.txt", "report.json"]);
    assert_eq!(sensor.text("notes.txt"), "notes");
}

#[test]
fn a_port_that_a_client_has_left_speaks_for_it_no_longer() {
    let sensor = sensor("");
    let (gone, patient) = (sensor.client(), sensor.client());
    let address = gone.0.local_addr().unwrap();
    gone.record("pending");
    close(gone.0);
    // The sensor closes idle counters within a second, and looks for closed sockets at least as often.
    let idle = || !sensor.descriptors().iter().any(|file| file.starts_with("/proc/"));
    for _ in 0..2 {
        patient.record("tick");
        assert!(eventually(idle));
    }
    sensor.pause();
    let successor = UdpSocket::bind(address).unwrap();
    successor.send_to(b"report taken.json", ("127.0.0.1", sensor.port)).unwrap();
    close(successor);
    sensor.signal(Signal::SIGCONT);
    patient.does("report");
    assert_eq!(listing(sensor.path("")), ["report.json"]);
}

#[test]
fn started_as_root_it_becomes_the_named_user_and_serves_no_other() {
    if !Uid::effective().is_root() {
        skip!("needs root");
    }
    let sensor = Daemon::start(&mut rawpmc("sensor --user 65534 --socket socket"));
    assert_eq!([sensor.status("Uid"), sensor.status("Gid")], [["65534"; 4]; 2]);
    assert_eq!(sensor.status("Groups"), ["65534"]);
    assert_eq!(sensor.status("CapPrm"), ["0000000000000000"]);
    sensor.client().is_refused(format!("start {} a", process::id()), "serves another user");
    let (unix, mut reply) = (UnixDatagram::bind(sensor.path("client")).unwrap(), [0; 128]);
    fs::set_permissions(sensor.path("client"), Permissions::from_mode(0o666)).unwrap();
    unix.set_read_timeout(Some(PATIENCE)).unwrap();
    unix.send_to(b"report", sensor.path("socket")).unwrap();
    unix.recv(&mut reply).unwrap();
    assert!(reply.starts_with(b"ERR this sensor serves another user"));

    fs::write(sensor.path("roots"), "root's").unwrap();
    let script = "exec 3<>/dev/udp/127.0.0.1/$0; for message in \"start $PPID a\" \"start $$ a\" 'stop a' \
                  'report roots' report; do printf %s \"$message\" >&3; dd bs=4096 count=1 <&3; echo; done";
    let mut client = Command::new("bash");
    client.args(["-c", script, &sensor.port.to_string()]).uid(NOBODY).gid(NOBODY).current_dir("/");
    let replies = String::from_utf8(client.output().unwrap().stdout).unwrap();
    let expected = ["belongs to another user", "ACK", "ACK", "Permission denied", "ACK"];
    let fitting = replies.lines().zip(expected).filter(|(reply, words)| reply.contains(words));
    assert_eq!(fitting.count(), expected.len(), "{replies}");
    assert_eq!(names(&sensor.json("report.json")), ["a"]);
}

#[test]
fn a_region_in_which_the_process_becomes_a_set_id_program_has_no_counts() {
    if !Uid::effective().is_root() || nix::sys::prctl::get_no_new_privs() == Ok(true) {
        skip!("needs root, and set-id bits that work");
    }
    let sensor = Daemon::start(&mut rawpmc("sensor --user 65534"));
    let shell = sensor.scratch.path().join("bash");
    // Another thread's child would inherit the descriptor of a copy made here, and keep the file busy.
    assert!(
        Command::new("install").args(["-m", "2755", "/bin/bash"]).arg(&shell).status().unwrap().success()
    );
    let ask = "ask() { printf %s \"$*\" >&3; dd bs=4096 count=1 <&3; }";
    let before = format!("{ask}; exec 3<>/dev/udp/127.0.0.1/$0; ask start $$ a; ask start $$ b; ask stop a");
    let script = format!("{before}; exec {} -pc '{ask}; ask stop b; ask report'", shell.display());
    let mut client = Command::new("bash");
    client.args(["-c", &script, &sensor.port.to_string()]).uid(NOBODY).gid(NOBODY).current_dir("/");
    assert_eq!(client.output().unwrap().stdout, b"ACK".repeat(5));
    let report = sensor.json("report.json");
    assert_eq!(
        ["a", "b"].map(|name| report[name]["duration"].is_u64()),
        [crate::may_use_perf(&sensor), false]
    );
}

#[test]
fn a_region_in_which_a_child_runs_a_set_id_program_has_no_counts() {
    if !Uid::effective().is_root() || nix::sys::prctl::get_no_new_privs() == Ok(true) {
        skip!("needs root, and set-id bits that work");
    }
    let sensor = Daemon::start(&mut rawpmc("sensor --user 65534 --children"));
    let program = sensor.scratch.path().join("true");
    assert!(
        Command::new("install").args(["-m", "2755", "/bin/true"]).arg(&program).status().unwrap().success()
    );
    let script = r#"ask() { printf %s "$*" >&3; dd bs=4096 count=1 <&3; }; exec 3<>/dev/udp/127.0.0.1/$0
        ask start $$ a; "$1"; ask stop a; ask start $$ b; /bin/true; ask stop b; ask report"#;
    let mut client = Command::new("bash");
    client
        .args(["-c", script, &sensor.port.to_string()])
        .arg(program)
        .uid(NOBODY)
        .gid(NOBODY)
        .current_dir("/");
    assert_eq!(client.output().unwrap().stdout, b"ACK".repeat(5));
    let report = sensor.json("report.json");
    assert_eq!(
        ["a", "b"].map(|name| report[name]["duration"].is_u64()),
        [false, crate::may_use_perf(&sensor)]
    );
}

#[test]
fn serving_root_it_measures_no_other_users_process() {
    if !Uid::effective().is_root() {
        skip!("needs root");
    }
    let sensor = sensor("");
    let mut foreign = Command::new("cat").uid(NOBODY).stdin(process::Stdio::piped()).spawn().unwrap();
    sensor.client().is_refused(format!("start {} a", foreign.id()), "belongs to another user");
    foreign.wait().unwrap();
}

#[test]
fn what_cannot_work_is_refused_at_start_up() {
    let running = sensor("--socket socket");
    let user = if Uid::effective().is_root() { "--user root" } else { "" };
    let mut cases = vec![
        (format!("{user} --port {}", running.port), "cannot listen on 127.0.0.1"),
        (format!("{user} --no-udp --socket socket"), "cannot listen on socket"),
        (format!("{user} --port 0 --directory missing"), "cannot keep reports in missing"),
        (format!("{user} --port 0 -e instrucions"), "no event is called"),
        ("--port 0 --user no-such-user".into(), "there is no user"),
    ];
    cases.push(match user {
        "" => ("--port 0 --user root".into(), "only root"),
        _ => ("--port 0".into(), "whom to serve"),
    });
    for (options, words) in cases {
        let output = rawpmc(&format!("sensor {options}")).current_dir(running.path("")).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && error.contains(words) && error.contains("try:"),
            "{error}"
        );
    }
    assert!(running.path("socket").exists());
}
