//! Short regions: measuring from one update of a counter to another, and taking off the waits.
//!
//! The method is that of Hähnel et al., "Measuring energy consumption for short code paths using RAPL".
//! Domains and sockets need not update together, so each counter is followed to its own update.

use std::time::Duration;

use super::counter::Point;
use super::sensors::{Reading, Sensors};
use super::totals::{Totals, UPDATE};

/// For how long the spin's own power is measured.
const CALIBRATION: Duration = Duration::from_millis(50);
/// How long to poll for an update. Time spent off the CPU does not count.
const PATIENCE: Duration = Duration::from_millis(20);
/// A wait that is longer was interrupted, and did not draw the spin's power all along.
const LONGEST_WAIT: Duration = UPDATE.saturating_mul(3);

/// Reads the ends of a region at the moments when the counters update.
#[derive(Debug)]
pub(super) struct Aligner {
    tracks: Vec<Track>,
    /// Polls further apart than this do not show when an update happened.
    sharpness: Duration,
    began: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
struct Track {
    /// `None` for a counter that does not step at every update, which is read in the plain way.
    spin_watts: Option<f64>,
    is_awaited: bool,
    /// The update lay within this time of where it is said to be.
    blur: Duration,
    blur_at_start: Duration,
}

impl Aligner {
    /// Spins to find what spinning costs.
    pub fn calibrate(sensors: &mut Sensors) -> Self {
        let (mut start, mut end, mut totals) = (sensors.slot(), sensors.slot(), sensors.totals());
        let quickest = (0..16).map(|_| time_of_round(sensors, &mut end)).min().unwrap_or_default();
        let mut aligner = Self {
            tracks: vec![Track { spin_watts: Some(0.0), ..Track::default() }; start.points.len()],
            sharpness: (quickest * 4).clamp(UPDATE / 20, UPDATE / 2),
            began: Duration::ZERO,
        };
        aligner.start(sensors, &mut start);
        let mut spun = Duration::ZERO;
        while spun < CALIBRATION && !aligner.tracks.is_empty() {
            spun += time_of_round(sensors, &mut end).min(UPDATE);
        }
        aligner.await_updates(sensors, &mut end);
        totals.add(&start, &end);
        for (index, track) in aligner.tracks.iter_mut().enumerate() {
            let steps_every_update =
                |watts: &f64| watts * UPDATE.as_secs_f64() >= 2.0 * totals.step(index).joules();
            track.spin_watts = totals.sound_watts(index).filter(steps_every_update);
        }
        aligner
    }

    fn read_the_rest(&self, sensors: &mut Sensors, reading: &mut Reading) {
        sensors.note_circumstances(reading);
        for (index, _) in self.tracks.iter().enumerate().filter(|(_, track)| track.spin_watts.is_none()) {
            reading.points[index] = poll(sensors, index);
        }
    }

    /// Polls the counters in turn, each until it is seen to step between two polls that are close.
    fn await_updates(&mut self, sensors: &mut Sensors, reading: &mut Reading) {
        for (index, track) in
            self.tracks.iter_mut().enumerate().filter(|(_, track)| track.spin_watts.is_some())
        {
            (track.is_awaited, track.blur) = (true, UPDATE);
            reading.points[index] = poll(sensors, index);
        }
        let mut polled = Duration::ZERO;
        while polled < PATIENCE && self.tracks.iter().any(|track| track.is_awaited) {
            let round = sensors.now();
            for (index, track) in self.tracks.iter_mut().enumerate().filter(|(_, track)| track.is_awaited) {
                let (before, after) = (reading.points[index], poll(sensors, index));
                let window = after.time.saturating_sub(before.asked);
                reading.points[index] = after;
                if before.energy != after.energy && window <= self.sharpness {
                    (track.is_awaited, track.blur) = (false, window / 2);
                    reading.points[index].time -= window / 2;
                }
            }
            polled += sensors.now().saturating_sub(round).min(UPDATE);
        }
    }

    /// Waits for an update, and begins the region there.
    pub fn start(&mut self, sensors: &mut Sensors, start: &mut Reading) {
        self.await_updates(sensors, start);
        self.read_the_rest(sensors, start);
        self.tracks.iter_mut().for_each(|track| track.blur_at_start = track.blur);
        self.began = sensors.now();
    }

    /// Waits for an update, and adds the region to `totals`, which must be empty.
    pub fn end(&mut self, sensors: &mut Sensors, start: &Reading, end: &mut Reading, totals: &mut Totals) {
        let ended = sensors.now();
        self.read_the_rest(sensors, end);
        self.await_updates(sensors, end);
        totals.add(start, end);
        let length = ended.saturating_sub(self.began);
        for (track, sum) in self.tracks.iter().zip(&mut totals.sums) {
            let Some(watts) = track.spin_watts else { continue };
            let waits = sum.time.as_secs_f64() - length.as_secs_f64();
            let interruption = sum.time.saturating_sub(length + LONGEST_WAIT);
            sum.doubt = track.blur_at_start + track.blur + interruption;
            sum.joules_of_waits = Some(watts * waits);
            sum.time = length;
        }
    }
}

fn poll(sensors: &mut Sensors, index: usize) -> Point {
    sensors.counters[index].read(&*sensors.host, sensors.host.now())
}

fn time_of_round(sensors: &mut Sensors, scratch: &mut Reading) -> Duration {
    let before = sensors.now();
    sensors.read(scratch);
    sensors.now().saturating_sub(before)
}
