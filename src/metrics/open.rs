//! Choosing a back end, and measuring what an empty region costs on it.

use std::mem;

use rawpmc_linux::affinity;
use rawpmc_linux::energy::Meter;
use rawpmc_linux::options::Options;
use rawpmc_linux::per_process::PerProcess;
use rawpmc_linux::perf::{Choice, Loan, no_pmu};
use rawpmc_linux::topology::core_groups;
use rawpmc_model::error::{Error, ErrorKind, Result};
use rawpmc_model::event::Source;
use rawpmc_model::reason::Code;
use rawpmc_model::report::Backend;
use rawpmc_read::set_up;
use rawpmc_read::sys::{Reader, tsc};

use super::outside::SystemCalls;
use super::parts::{Counters, Parts};
use super::sample::{MOST_EVENTS, Sample};
use super::{Details, Metrics, borrowed, perf, raw};

/// Runs an empty region. The caller supplies it, so that it is compiled as the caller's regions are.
pub type EmptyRegion<'a> = &'a dyn Fn(&mut Metrics);

const WARM_UP_REGIONS: usize = 4;
const CALIBRATION_REGIONS: usize = 31;

impl Metrics {
    /// Opens the best back end that `options` allow. It does not look at the environment.
    pub(crate) fn open(options: &Options, empty_region: EmptyRegion<'_>) -> Result<Self> {
        let pin = options.pin.map(affinity::pin).transpose()?;
        let mut metrics = Self::open_plainly(options, empty_region)?;
        metrics.details.holds.keep(pin);
        if let Some(meter) = &mut metrics.reader.syscall_readings_mut().energy {
            meter.calibrate(&options.energy_options);
        }
        Ok(metrics)
    }

    /// Leaves out pinning and the finer ways to measure energy, which only a builder can ask for.
    pub(super) fn open_plainly(options: &Options, empty_region: EmptyRegion<'_>) -> Result<Self> {
        // Now, since it sleeps, and a getter may be called inside another region.
        tsc::hertz();
        // Opening takes descriptors for a moment, and a thousand threads at once would take them all.
        static ONE_AT_A_TIME: PerProcess<()> = PerProcess::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let mut metrics = Opener { options, empty_region }.best()?;
        if metrics.details.has_energy {
            metrics.reader.syscall_readings_mut().energy = Some(Meter::here());
        }
        metrics.reader.forget();
        Ok(metrics)
    }
}

struct Opener<'a> {
    options: &'a Options,
    empty_region: EmptyRegion<'a>,
}

impl Opener<'_> {
    fn best(&self) -> Result<Metrics> {
        if let Some(loan) = borrowed::loan_for(self.options) {
            return self.borrowed(&loan);
        }
        match self.options.backend {
            // Setting a CPU up is no cure on a machine with no PMU.
            Some(Backend::Raw) => {
                self.raw().map_err(|error| if core_groups().is_empty() { no_pmu() } else { error })
            }
            Some(Backend::Perf) => self.perf(),
            Some(_) => self.clock(
                &Error::unavailable("the clock back end has no counters").with_cure("another back end"),
            ),
            None => self.raw().or_else(|why_not_raw| self.second_best(why_not_raw)),
        }
    }

    fn second_best(&self, why_not_raw: Error) -> Result<Metrics> {
        let mut metrics = match self.perf() {
            Ok(metrics) if metrics.details.hardware_slots > 0 => metrics,
            Ok(_) => return self.clock(&no_pmu()),
            Err(error) if error.kind() == ErrorKind::InvalidInput => return Err(error),
            Err(error) if error.reason().code == Code::NoPmu => return self.clock(&error),
            Err(error) if self.options.insists() && error != why_not_raw => {
                return Err(error.in_context(format_args!("{why_not_raw}\nand perf cannot stand in")));
            }
            Err(error) => self.clock(&error)?,
        };
        metrics.details.selection.notes.insert(0, why_not_raw.reason().to_string());
        Ok(metrics)
    }

    fn borrowed(&self, loan: &Loan) -> Result<Metrics> {
        match borrowed::open(loan, self.options).and_then(|parts| self.finish(parts)) {
            Ok(metrics) if metrics.details.hardware_slots > 0 => Ok(metrics),
            _ if self.options.backend.is_some() => self.perf(),
            Err(reason) => self.finish(borrowed::without_counters(loan, &reason)?),
            software_only => software_only,
        }
    }

    fn raw(&self) -> Result<Metrics> {
        let mut metrics = self.finish(raw::open(self.options)?)?;
        if let Counters::Raw(checks) = &metrics.details.counters {
            set_up::verify(&mut metrics.reader, checks)
                .map_err(|refusal| Error::from(rawpmc_read::Error { cpu: checks.cpu, refusal }))?;
        }
        Ok(metrics)
    }

    fn perf(&self) -> Result<Metrics> {
        self.finish(perf::open(self.options)?)
    }

    fn clock(&self, why_no_counters: &Error) -> Result<Metrics> {
        let mut choice = Choice::without_counters(self.options, why_no_counters)?;
        self.finish(Parts::clock(choice.ring, mem::take(&mut choice.selection))?)
    }

    fn finish(&self, parts: Parts) -> Result<Metrics> {
        let has_energy = self.options.energy.unwrap_or(parts.energy);
        let mut metrics = assemble(parts, has_energy)?;
        metrics.details.baseline = calibrate(&mut metrics, self.empty_region)?;
        metrics.confirm_events();
        Ok(metrics)
    }
}

fn assemble(parts: Parts, has_energy: bool) -> Result<Metrics> {
    let (mut slots, mut software) = (Vec::new(), Vec::new());
    let mut hardware = 0..;
    for event in &parts.selection.events {
        match event.source {
            Source::Hardware(_) => slots.extend(hardware.next()),
            Source::Software(event) => {
                slots.push(parts.hardware_slots + software.len());
                software.push(event);
            }
        }
    }
    let slot_count = parts.hardware_slots + software.len();
    if slot_count > MOST_EVENTS {
        return Err(Error::invalid(format_args!(
            "{slot_count} events are more than the limit of {MOST_EVENTS}"
        ))
        .with_cure("rawpmc run, which counts any number of events in several passes"));
    }
    let outside = SystemCalls::new(
        parts.reads,
        software,
        parts.hardware_slots,
        !parts.sees_switches,
        parts.backend != Backend::Raw,
    );
    let wrapped = has_energy || outside.has_counts();
    Ok(Metrics {
        reader: Reader::new(parts.program, outside, wrapped),
        details: Details {
            backend: parts.backend,
            ring: parts.ring,
            selection: parts.selection,
            counters: parts.counters,
            slots,
            hardware_slots: parts.hardware_slots,
            slot_count,
            baseline: Sample::EMPTY,
            has_energy,
            has_unconfirmed: false,
            holds: parts.holds,
        },
    })
}

/// The median of each slot over some empty regions; or, if none was valid, why not.
fn calibrate(metrics: &mut Metrics, empty_region: EmptyRegion<'_>) -> Result<Sample> {
    let mut samples = Vec::with_capacity(CALIBRATION_REGIONS);
    for round in 0..WARM_UP_REGIONS + CALIBRATION_REGIONS {
        empty_region(metrics);
        let sample = metrics.sample();
        if round >= WARM_UP_REGIONS && sample.is_valid() {
            samples.push(sample);
        }
    }
    let last = metrics.sample();
    if !last.is_valid() {
        return Err(metrics.explain(last.condition));
    }
    Ok(baseline_of(&samples, metrics.details.slot_count))
}

/// A slot that never had a counter throughout is marked as an estimate, as all its counts will be.
fn baseline_of(samples: &[Sample], slots: usize) -> Sample {
    let mut baseline = Sample { ticks: median(samples, None).unwrap_or(0), ..Sample::EMPTY };
    for slot in 0..slots {
        match median(samples, Some(slot)) {
            Some(count) => baseline.counts[slot] = count,
            None => baseline.estimated |= 1 << slot,
        }
    }
    baseline
}

/// Of the exact counts in a slot, or else of the ticks. Without sorting, which every program would link.
#[inline(never)]
fn median(samples: &[Sample], slot: Option<usize>) -> Option<u64> {
    let mut values = Vec::new();
    for sample in samples {
        let value =
            slot.map_or(Some(sample.ticks), |slot| sample.count(slot).filter(|_| !sample.is_estimated(slot)));
        if let Some(value) = value {
            values.insert(values.partition_point(|&other| other < value), value);
        }
    }
    values.get(values.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Condition;

    #[test]
    fn the_baseline_is_the_median_of_exact_counts_and_an_estimate_where_there_is_none() {
        let sample = |count, estimated, missing| Sample {
            condition: Condition::Multiplexed,
            ticks: count,
            counts: [count; MOST_EVENTS],
            estimated,
            missing,
        };
        let baseline = baseline_of(&[sample(30, 0b110, 0), sample(10, 0, 0b100), sample(20, 0b110, 0)], 3);
        assert_eq!(
            (baseline.ticks, &baseline.counts[..3], baseline.estimated),
            (20, &[20, 10, 0][..], 0b100)
        );
    }
}
