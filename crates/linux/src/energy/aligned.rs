//! Measures a short region from one update of a counter to another, and subtracts the energy that was used
//! while waiting for those updates. The loop that polls for an update is called the *spin*.
//!
//! The method is that of Hähnel et al., "Measuring energy consumption for short code paths using RAPL".
//! Domains and sockets need not update together, so each counter is followed to its own update.

use std::time::Duration;

use super::counter::Point;
use super::reading::Reading;
use super::sensors::Sensors;
use super::totals::{Totals, UPDATE};

/// For how long the spin's own power is measured.
const CALIBRATION: Duration = Duration::from_millis(50);
/// How long to poll for an update. Time spent off the CPU does not count.
const TIMEOUT: Duration = Duration::from_millis(20);
/// If the waits at both ends add up to more than this, the thread was interrupted. It did not draw the spin's
/// power meanwhile, so the excess counts as uncertain time.
const LONGEST_WAIT: Duration = UPDATE.saturating_mul(3);

/// Reads the ends of a region at the moments when the counters update.
#[derive(Debug)]
pub(super) struct Aligner {
    timings: Vec<UpdateTiming>,
    /// Polls further apart than this do not show when an update happened.
    widest_window: Duration,
    began: Duration,
}

/// How the updates of one counter are timed.
#[derive(Clone, Copy, Debug, Default)]
struct UpdateTiming {
    /// The power that is drawn during the spin. It is `None` if the counter moves too slowly to show each
    /// update, and such a counter is read without waiting.
    spin_watts: Option<f64>,
    is_awaited: bool,
    /// How far the true time of the update may be from the time in the reading.
    error: Duration,
    error_at_start: Duration,
}

impl Aligner {
    /// Measures the power of waiting for an update, which is later subtracted.
    pub fn calibrate(sensors: &mut Sensors) -> Self {
        let (mut start, mut end, mut totals) = (sensors.slot(), sensors.slot(), sensors.totals());
        let quickest = (0..16).map(|_| time_of_round(sensors, &mut end)).min().unwrap_or_default();
        let mut aligner = Self {
            timings: vec![
                UpdateTiming { spin_watts: Some(0.0), ..UpdateTiming::default() };
                start.points.len()
            ],
            widest_window: (quickest * 4).clamp(UPDATE / 20, UPDATE / 2),
            began: Duration::ZERO,
        };
        aligner.start(sensors, &mut start);
        let mut spun = Duration::ZERO;
        while spun < CALIBRATION && !aligner.timings.is_empty() {
            spun += time_of_round(sensors, &mut end).min(UPDATE);
        }
        aligner.await_updates(sensors, &mut end);
        totals.add(&start, &end);
        for (index, timing) in aligner.timings.iter_mut().enumerate() {
            let steps_every_update =
                |watts: &f64| watts * UPDATE.as_secs_f64() >= 2.0 * totals.step(index).joules();
            timing.spin_watts = totals.baseline_watts(index).filter(steps_every_update);
        }
        aligner
    }

    fn read_unaligned_counters(&self, sensors: &mut Sensors, reading: &mut Reading) {
        sensors.read_cpu_and_suspension(reading);
        for (index, _) in self.timings.iter().enumerate().filter(|(_, timing)| timing.spin_watts.is_none()) {
            reading.points[index] = poll(sensors, index);
        }
    }

    /// Polls the counters in turn, each until it is seen to step between two polls that are close.
    fn await_updates(&mut self, sensors: &mut Sensors, reading: &mut Reading) {
        for (index, timing) in
            self.timings.iter_mut().enumerate().filter(|(_, timing)| timing.spin_watts.is_some())
        {
            (timing.is_awaited, timing.error) = (true, UPDATE);
            reading.points[index] = poll(sensors, index);
        }
        let mut polled = Duration::ZERO;
        while polled < TIMEOUT && self.timings.iter().any(|timing| timing.is_awaited) {
            let round = sensors.now();
            for (index, timing) in self.timings.iter_mut().enumerate().filter(|(_, timing)| timing.is_awaited)
            {
                let (before, after) = (reading.points[index], poll(sensors, index));
                let window = after.time.saturating_sub(before.asked);
                reading.points[index] = after;
                if before.energy != after.energy && window <= self.widest_window {
                    (timing.is_awaited, timing.error) = (false, window / 2);
                    reading.points[index].time -= window / 2;
                }
            }
            polled += sensors.now().saturating_sub(round).min(UPDATE);
        }
    }

    /// Waits for an update, and begins the region there.
    pub fn start(&mut self, sensors: &mut Sensors, start: &mut Reading) {
        self.await_updates(sensors, start);
        self.read_unaligned_counters(sensors, start);
        self.timings.iter_mut().for_each(|timing| timing.error_at_start = timing.error);
        self.began = sensors.now();
    }

    /// Waits for an update, and adds the region to `totals`, which must be empty.
    pub fn end(&mut self, sensors: &mut Sensors, start: &Reading, end: &mut Reading, totals: &mut Totals) {
        let ended = sensors.now();
        self.read_unaligned_counters(sensors, end);
        self.await_updates(sensors, end);
        totals.add(start, end);
        let length = ended.saturating_sub(self.began);
        for (timing, sum) in self.timings.iter().zip(&mut totals.sums) {
            let Some(watts) = timing.spin_watts else { continue };
            let waits = sum.time.as_secs_f64() - length.as_secs_f64();
            let interruption = sum.time.saturating_sub(length + LONGEST_WAIT);
            sum.uncertain_time = timing.error_at_start + timing.error + interruption;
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
