//! The energy of one region at a time.

use std::time::Duration;

use nix::sched::sched_getcpu;

use super::aligned::Aligner;
use super::discovery::SensorRequest;
use super::reading::Reading;
use super::sensors::Sensors;
use super::totals::Totals;

/// How a [`Meter`] measures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MeterOptions {
    /// Wait for an update at both ends.
    pub aligned: bool,
    /// Measure the idle machine for this long on opening.
    pub idle_baseline: Option<Duration>,
}

/// Reads every domain at both ends of a region. It is `Send`.
#[derive(Debug)]
pub struct Meter {
    sensors: Sensors,
    aligner: Option<Aligner>,
    start: Reading,
    end: Reading,
    is_started: bool,
    last: Totals,
}

impl Meter {
    /// A meter whose `package` is the calling thread's socket. A domain that cannot be had is absent, with the reason.
    pub fn here() -> Self {
        Self::new(Sensors::open(&SensorRequest {
            cpu: Some(sched_getcpu().unwrap_or(0)),
            ..SensorRequest::MACHINE
        }))
    }

    /// Measures with `sensors`.
    pub fn new(sensors: Sensors) -> Self {
        Self {
            aligner: None,
            start: sensors.slot(),
            end: sensors.slot(),
            is_started: false,
            last: sensors.totals(),
            sensors,
        }
    }

    /// Measures what `options` need: the power of the idle machine, and that of waiting for an update.
    pub fn calibrate(&mut self, options: &MeterOptions) {
        if let Some(time) = options.idle_baseline {
            self.sensors.measure_idle(time);
            self.last = self.sensors.totals();
        }
        if options.aligned {
            self.aligner = Some(Aligner::calibrate(&mut self.sensors));
        }
    }

    /// Begins a region. Never fails or allocates.
    pub fn start(&mut self) {
        self.is_started = true;
        match &mut self.aligner {
            Some(aligner) => aligner.start(&mut self.sensors, &mut self.start),
            None => self.sensors.read(&mut self.start),
        }
    }

    /// Ends the region. Never fails or allocates.
    pub fn end(&mut self) {
        self.last.clear();
        match &mut self.aligner {
            _ if !self.is_started => {}
            Some(aligner) => aligner.end(&mut self.sensors, &self.start, &mut self.end, &mut self.last),
            None => {
                self.sensors.read(&mut self.end);
                self.last.add(&self.start, &self.end);
            }
        }
    }

    /// The last region's energy, even if it is marked.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        self.last.get(domain).map(|energy| energy.joules)
    }

    /// Why [`joules`](Self::joules) may be wrong, or is absent.
    pub fn mark(&self, domain: &str) -> Option<String> {
        self.last.why_absent(domain).map(String::from).or_else(|| self.last.get(domain)?.mark())
    }

    /// The last region's energy in all domains.
    pub fn totals(&self) -> &Totals {
        &self.last
    }
}
