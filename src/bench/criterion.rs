//! [`EventCount`]: an event in place of criterion's wall time.

use std::cell::RefCell;

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter};
use rawpmc_linux::options::Options;
use rawpmc_model::{Error, Result};

use crate::metrics::{Metrics, empty_region, metrics_end, metrics_start};

/// A [`Measurement`] that counts one event of the benchmarking thread.
///
/// ```no_run
/// let instructions = rawpmc::EventCount::new("instructions")?;
/// let criterion = criterion::Criterion::default().with_measurement(instructions);
/// # Ok::<(), rawpmc::Error>(())
/// ```
///
/// # Panics
///
/// Measuring panics, with the reason, if a sample has no count or only an estimate: criterion has no
/// way to drop one.
#[derive(Debug)]
pub struct EventCount {
    metrics: RefCell<Metrics>,
    // Criterion takes only static text for a unit.
    event: &'static str,
    per_bit: &'static str,
    per_byte: &'static str,
    per_element: &'static str,
}

impl EventCount {
    /// Opens a counter for `event`. `RAWPMC_BACKEND` and `RAWPMC_RING` apply, but the environment
    /// cannot change the event, as criterion would compare it with another's saved counts.
    ///
    /// # Errors
    ///
    /// If `event` is not one event that this thread can count.
    pub fn new(event: &str) -> Result<Self> {
        let (events, groups, metrics) = (vec![event.into()], Vec::new(), Vec::new());
        let given = Options::with_tables().with_environment()?;
        let options = Options { events, groups, metrics, energy: Some(false), ..given };
        // A count of the whole machine must not pass for the thread's.
        let metrics = Metrics::open(&Options { uncore_planner: None, ..options }, &empty_region)?;
        let [(event, _)] = metrics.events().collect::<Vec<_>>()[..] else {
            return Err(Error::invalid(format!("`{event}` is not one event"))
                .with_cure("a group of benchmarks for each"));
        };
        let unit = |suffix| &*format!("{}{suffix}", event.name).leak();
        let [event, per_bit, per_byte, per_element] = ["", "/bit", "/byte", "/element"].map(unit);
        Ok(Self { metrics: metrics.into(), event, per_bit, per_byte, per_element })
    }
}

impl Measurement for EventCount {
    type Intermediate = ();
    type Value = u64;

    #[inline]
    fn start(&self) {
        metrics_start(&mut self.metrics.borrow_mut());
    }

    #[inline]
    fn end(&self, (): ()) -> u64 {
        let metrics = &mut *self.metrics.borrow_mut();
        metrics_end(metrics);
        let report = metrics.result("");
        match report.regions[0].value(self.event) {
            Some(value) if !value.estimated => value.total,
            _ => panic!("`{}` was not counted: {}", self.event, metrics.reason().unwrap_or_default()),
        }
    }

    fn add(&self, first: &u64, second: &u64) -> u64 {
        first.saturating_add(*second)
    }

    fn zero(&self) -> u64 {
        0
    }

    fn to_f64(&self, count: &u64) -> f64 {
        *count as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for EventCount {
    fn scale_values(&self, _: f64, _: &mut [f64]) -> &'static str {
        self.event
    }

    fn scale_throughputs(&self, _: f64, throughput: &Throughput, counts: &mut [f64]) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Bits(bits) => (bits, self.per_bit),
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, self.per_byte),
            Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
                (elements, self.per_element)
            }
        };
        counts.iter_mut().for_each(|count| *count /= amount as f64);
        unit
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        self.event
    }
}
