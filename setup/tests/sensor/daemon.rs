//! A sensor in a directory of its own, on a port that the kernel picks. The hardware tests and the
//! benchmark include this file too.

#![allow(dead_code, reason = "each of the three uses a part")]

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// How long to wait for what must happen. Only a failure takes it.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Daemon {
    pub child: Child,
    pub port: u16,
    /// Holds the log and `reports`, the sensor's directory.
    pub scratch: TempDir,
}

impl Daemon {
    /// Runs `sensor`, a command line of `rawpmc sensor`, and waits until it listens.
    pub fn start(sensor: &mut Command) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let reports = scratch.path().join("reports");
        fs::create_dir(&reports).unwrap();
        for directory in [scratch.path(), &reports] {
            fs::set_permissions(directory, Permissions::from_mode(0o777)).unwrap();
        }
        let log = File::create(scratch.path().join("log")).unwrap();
        sensor.args(["--port", "0"]).current_dir(reports).stdout(Stdio::piped()).stderr(log);
        let mut daemon = Self { child: sensor.spawn().unwrap(), port: 0, scratch };
        let mut line = String::new();
        BufReader::new(daemon.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let port = line.split_whitespace().find_map(|word| word.strip_prefix("127.0.0.1:")?.parse().ok());
        daemon.port = port.unwrap_or_else(|| panic!("the sensor did not start: {}", daemon.log()));
        daemon
    }

    pub fn client(&self) -> Client {
        Client::of(self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("reports").join(name)
    }

    /// A report, as soon as it is there.
    pub fn text(&self, name: &str) -> String {
        assert!(eventually(|| self.path(name).exists()), "no {name}: {}", self.log());
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.scratch.path().join("log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// A line of its `/proc/PID/status`, split into words.
    pub fn status(&self, key: &str) -> Vec<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap();
        line.split_whitespace().map(String::from).collect()
    }

    /// What each of its descriptors is.
    pub fn descriptors(&self) -> Vec<String> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().flatten();
        entries.filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string())).collect()
    }

    /// Holds it still, so that messages queue up until `SIGCONT`.
    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
        assert!(eventually(|| self.status("State")[0] == "T"));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Client(pub UdpSocket);

impl Client {
    pub fn of(port: u16) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    /// Sends `message`, and leaves the reply unread.
    pub fn post(&self, message: impl AsRef<[u8]>) {
        self.0.send(message.as_ref()).unwrap();
    }

    pub fn ask(&self, message: impl AsRef<[u8]>) -> String {
        self.post(message);
        let mut reply = [0; 16_384];
        let length = self.0.recv(&mut reply).unwrap();
        str::from_utf8(&reply[..length]).unwrap().into()
    }

    #[track_caller]
    pub fn does(&self, message: impl AsRef<[u8]>) {
        assert_eq!(self.ask(message), "ACK");
    }

    #[track_caller]
    pub fn is_refused(&self, message: impl AsRef<[u8]>, words: &str) {
        let reply = self.ask(message);
        assert!(reply.starts_with("ERR ") && reply.contains(words), "expected `{words}`: {reply}");
    }

    /// Starts a region of the calling thread.
    #[track_caller]
    pub fn start(&self, name: &str) {
        self.does(format!("start {} {name}", nix::unistd::gettid()));
    }

    #[track_caller]
    pub fn record(&self, name: &str) {
        self.start(name);
        self.does(format!("stop {name}"));
    }
}

pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
