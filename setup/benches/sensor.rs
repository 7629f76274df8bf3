//! The round trip of a message to the sensor, beside that of a bare UDP echo.
//!
//! `cargo bench -p rawpmc-cli --bench sensor`

#[path = "../tests/sensor/daemon.rs"]
mod daemon;

use std::io::{self, Write};
use std::net::UdpSocket;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::{Uid, gettid};

use crate::daemon::{Client, Daemon};

const PAIRS: usize = 100_000;
/// The echo and the sensor take turns, so that both meet the same load.
const TURNS: usize = 10;

fn main() -> io::Result<()> {
    let user = Uid::effective().to_string();
    let sensor = Daemon::start(Command::new(env!("CARGO_BIN_EXE_rawpmc")).args(["sensor", "--user", &user]));
    let ports = [start_echo()?, sensor.port];
    let mut out = io::stdout();
    writeln!(out, "{}\nclients  echo (µs)  sensor (µs)  ratio  records", sensor.log())?;
    for clients in [1, 8] {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..TURNS {
            times.iter_mut().zip(ports).for_each(|(times, port)| times.extend(round_trips(port, clients)));
        }
        let [echo, served] = times.map(median_microseconds);
        sensor.client().does("report");
        let records = sensor.json("report.json").as_object().map_or(0, serde_json::Map::len);
        writeln!(out, "{clients:7}  {echo:9.1}  {served:11.1}  {:5.2}  {records:7}", served / echo)?;
    }
    Ok(())
}

/// Answers `ACK` to everything, and returns its port.
fn start_echo() -> io::Result<u16> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    let port = socket.local_addr()?.port();
    thread::spawn(move || {
        let mut buffer = [0; 2000];
        while let Ok((_, client)) = socket.recv_from(&mut buffer) {
            let _ = socket.send_to(b"ACK", client);
        }
    });
    Ok(port)
}

/// The time of each message in one turn.
fn round_trips(port: u16, clients: usize) -> Vec<Duration> {
    let one_client = || {
        let (client, thread) = (Client::of(port), gettid());
        let pair = [format!("start {thread} {thread}"), format!("stop {thread}")];
        let timed = |message| {
            let started = Instant::now();
            client.does(message);
            started.elapsed()
        };
        pair.iter().cycle().take(2 * PAIRS / TURNS / clients).map(timed).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..clients).map(|_| scope.spawn(one_client)).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("every reply is ACK")).collect()
    })
}

fn median_microseconds(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}
