//! Clients that use the same name at once.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::daemon::Daemon;
use crate::{may_use_perf, names, sensor, skip};

/// Sends each line of its input, with `PID` as its own id. `touch N` makes that many page faults.
const CLIENT: &str = "
import mmap, os, socket, sys
habit, port, path = sys.argv[1:]
def connected():
    client = socket.socket(socket.AF_UNIX if 'unix' in habit else socket.AF_INET, socket.SOCK_DGRAM)
    if 'unix' in habit:
        client.bind('')
    client.connect(path if 'unix' in habit else ('127.0.0.1', int(port)))
    return client
kept = connected()
for line in sys.stdin:
    if line.startswith('touch'):
        pages = int(line.split()[1])
        memory = mmap.mmap(-1, 4096 * pages)
        memory[::4096] = bytes(pages)
        print('ACK', flush=True)
    else:
        with connected() as fresh:
            client = kept if 'kept' in habit else fresh
            client.send(line.replace('PID', str(os.getpid())).encode())
            reply = client.recv(4096).decode()
        print(reply, flush=True)
";

struct Program(Child);

impl Program {
    fn start(sensor: &Daemon, habit: &str) -> Self {
        let mut command = Command::new("python3");
        command.args(["-c", CLIENT, habit, &sensor.port.to_string()]).arg(sensor.path("socket"));
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    #[track_caller]
    fn does(&mut self, lines: &[&str]) {
        for line in lines {
            writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
            let mut reply = String::new();
            BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut reply).unwrap();
            assert_eq!(reply, "ACK\n", "{line}");
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// In thousands.
fn faults(sensor: &Daemon, file: &str, key: &str) -> u64 {
    sensor.json(file)[key]["page-faults"].as_u64().unwrap() / 1000
}

#[test]
fn two_clients_with_one_name_get_their_own_figures() {
    let sensor = sensor("-e page-faults --socket socket");
    if !may_use_perf(&sensor) {
        skip!("perf is forbidden");
    }
    for habit in ["kept udp", "fresh udp", "kept unix", "fresh unix"] {
        let [mut long, mut short] = [habit; 2].map(|habit| Program::start(&sensor, habit));
        long.does(&["start PID solve", "touch 5000"]);
        short.does(&["start PID solve", "touch 1000"]);
        long.does(&["stop solve"]);
        short.does(&["stop solve", "start PID tidy", "stop tidy"]);
        long.does(&["report long.json"]);
        short.does(&["report short.json"]);
        assert_eq!(["long.json", "short.json"].map(|file| faults(&sensor, file, "solve")), [5, 1], "{habit}");
        assert_eq!(names(&sensor.json("long.json")), ["solve"], "{habit}");
        assert_eq!(names(&sensor.json("short.json")), ["solve", "tidy"], "{habit}");
    }
}

#[test]
fn the_records_of_a_client_that_has_ended_follow_those_of_the_one_that_reports() {
    let sensor = sensor("-e page-faults");
    if !may_use_perf(&sensor) {
        skip!("perf is forbidden");
    }
    let mut long = Program::start(&sensor, "fresh udp");
    long.does(&["start PID solve", "touch 5000"]);
    Program::start(&sensor, "fresh udp").does(&["start PID solve", "touch 1000", "stop solve"]);
    long.does(&["stop solve", "report"]);
    assert_eq!(["solve", "solve#2"].map(|key| faults(&sensor, "report.json", key)), [5, 1]);
}

#[test]
fn a_stop_that_could_be_either_clients_is_refused() {
    let sensor = sensor("");
    let [first, second, third] = [(); 3].map(|()| sensor.client());
    first.start("solve");
    second.start("solve");
    third.is_refused("stop solve", "several clients");
    [first, second].iter().for_each(|client| client.does("stop solve"));
    third.does("report");
    assert_eq!(names(&sensor.json("report.json")), ["solve", "solve#2"]);
}
