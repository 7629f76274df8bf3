//! Choosing a back end, and measuring what an empty region costs on it.

use std::cell::Cell;
use std::sync::MutexGuard;

use rawpmc_linux::affinity;
use rawpmc_linux::energy::Meter;
use rawpmc_linux::options::Options;
use rawpmc_linux::per_process::PerProcess;
use rawpmc_linux::perf::{Choice, RunSettings, clock_has_no_counters, core_groups, no_pmu};
use rawpmc_linux::uncore::{self, Uncore};
use rawpmc_model::report::Backend;
use rawpmc_model::{Code, Error, ErrorKind, Event, Origin, Result};
use rawpmc_read::set_up;
use rawpmc_read::sys::{Reader, Routines, tsc};

use super::backend::{Opened, Readout, cannot_map};
use super::kernel_events;
use super::own_work::{NeedsEvents, OwnWork};
use super::sample::{Condition, MOST_EVENTS, Sample};
use super::syscalls::SystemCalls;
use super::{Metrics, perf, raw, simulated, under_run};

/// Runs an empty region. The caller supplies it, so that it is compiled as the caller's regions are.
type EmptyRegion<'a> = &'a dyn Fn(&mut Metrics);

const WARM_UP_REGIONS: usize = 4;
const CALIBRATION_REGIONS: usize = 31;

/// Opening takes descriptors for a moment, and a thousand threads at once would take them all.
static ONE_AT_A_TIME: PerProcess<()> = PerProcess::new(());

impl Metrics {
    /// Opens the best back end that `options` allow. The caller has applied the environment to them.
    pub(crate) fn open(options: &Options, empty_region: EmptyRegion<'_>) -> Result<Self> {
        let _own_work = OwnWork::begin(NeedsEvents::IfAskedFor(options));
        let (cores, uncore) = Uncore::for_options(options)?;
        Self::open_with(&cores, uncore, empty_region)
    }

    /// Opens the back end of a thread's named regions under `rawpmc run --simulate`.
    #[cfg(feature = "regions")]
    pub(crate) fn open_simulated() -> Result<Self> {
        BackendChooser::new(&Options::default(), false, &super::empty_region).finish(simulated::open()?)
    }

    /// As [`open`](Self::open), for `options` that name only events of the cores. It reads `uncore` too.
    pub(crate) fn open_with(
        options: &Options,
        uncore: Option<Uncore>,
        empty_region: EmptyRegion<'_>,
    ) -> Result<Self> {
        let _own_work = OwnWork::begin(NeedsEvents::IfAskedFor(options));
        let pin = options.pin.map(affinity::pin).transpose()?;
        let chooser = BackendChooser::new(options, uncore.is_some(), empty_region);
        let mut metrics = chooser.open()?;
        let mut meter = options.energy.unwrap_or(metrics.counting.energy_by_default).then(Meter::here);
        drop(chooser);
        // This sleeps if the back end has not given the frequency. A getter must not, since it may run in a region.
        tsc::hertz();
        meter.iter_mut().for_each(|meter| meter.calibrate(&options.energy_options));
        metrics.reader.syscall_readings_mut().energy = meter;
        uncore.iter().for_each(|uncore| uncore.plan().extend(&mut metrics.counting.selection));
        metrics.reader.syscall_readings_mut().uncore = uncore.map(uncore::Meter::new);
        metrics.counting.guards.push(Box::new(pin));
        metrics.reader.forget();
        Ok(metrics)
    }
}

struct BackendChooser<'a> {
    options: &'a Options,
    reads_uncore: bool,
    empty_region: EmptyRegion<'a>,
    /// The hold on [`ONE_AT_A_TIME`].
    turn: Cell<Option<MutexGuard<'static, ()>>>,
}

impl<'a> BackendChooser<'a> {
    fn new(options: &'a Options, reads_uncore: bool, empty_region: EmptyRegion<'a>) -> Self {
        Self { options, reads_uncore, empty_region, turn: Cell::new(Some(ONE_AT_A_TIME.lock())) }
    }

    fn open(&self) -> Result<Metrics> {
        if let Some(settings) = under_run::settings_for(self.options) {
            return self.under_run(&settings);
        }
        match self.options.backend {
            Some(Backend::Simulated) => Err(simulated::only_for_regions()),
            // Valgrind cannot run `rdpmc`.
            _ if simulated::is_simulated() => {
                let mut metrics = self.clock(&simulated::only_for_regions())?;
                metrics.counting.selection.notes.push(simulated::OF_VALGRIND.into());
                Ok(metrics)
            }
            // Setting a CPU up is no cure on a machine with no PMU.
            Some(Backend::Raw) => {
                self.raw().map_err(|error| if core_groups().is_empty() { no_pmu() } else { error })
            }
            Some(Backend::Perf) => self.perf(),
            Some(_) => self.clock(&clock_has_no_counters()),
            None => self.raw().or_else(|why_not_raw| self.fall_back(why_not_raw)),
        }
    }

    /// Opens `perf`, or else `clock`.
    fn fall_back(&self, why_not_raw: Error) -> Result<Metrics> {
        let mut metrics = match self.perf() {
            Ok(metrics) if metrics.counting.hardware_slots > 0 => metrics,
            Ok(_) => return self.clock(&no_pmu()),
            Err(error) if error.reason().code == Code::NoPmu => return self.clock(&error),
            Err(error) => self.clock(&allow_clock(&why_not_raw, error, self.options.insists())?)?,
        };
        metrics.counting.selection.notes.insert(0, why_not_raw.reason().to_string());
        metrics.why_not_raw = Some(why_not_raw);
        Ok(metrics)
    }

    fn under_run(&self, settings: &RunSettings) -> Result<Metrics> {
        match under_run::open(settings, self.options).and_then(|opened| self.finish(opened)) {
            Ok(metrics) if metrics.counting.hardware_slots > 0 => Ok(metrics),
            _ if self.options.backend.is_some() => self.perf(),
            Err(reason) => self.finish(under_run::without_counters(settings, &reason)),
            software_only => software_only,
        }
    }

    fn raw(&self) -> Result<Metrics> {
        let mut metrics = self.finish(raw::open(self.options)?)?;
        if let Readout::Raw(checks) = &metrics.counting.readout {
            set_up::verify(&mut metrics.reader, checks)
                .map_err(|refusal| rawpmc_read::Error { cpu: checks.cpu, refusal })?;
        }
        Ok(metrics)
    }

    fn perf(&self) -> Result<Metrics> {
        self.finish(perf::open(self.options)?)
    }

    fn clock(&self, why_no_counters: &Error) -> Result<Metrics> {
        let choice = Choice::without_counters(self.options, why_no_counters)?;
        self.finish(Opened::new(Backend::Clock, choice.ring, choice.selection))
    }

    /// Gives each event its slot, and measures an empty region.
    fn finish(&self, Opened { mut counting, routines, reads }: Opened) -> Result<Metrics> {
        let kernel_reads = kernel_events::open(&mut counting.selection, self.options.insists())?;
        let (mut slots, mut software) = (Vec::new(), Vec::new());
        let is_software = |event: &&Event| matches!(event.source, Origin::Software(_));
        let (mut hardware, mut slot_count) = (0.., counting.hardware_slots);
        slot_count += counting.selection.events.iter().filter(is_software).count();
        for event in &counting.selection.events {
            match event.source {
                Origin::Hardware(_) => slots.extend(hardware.next()),
                Origin::Software(event) => {
                    slots.push(counting.hardware_slots + software.len());
                    software.push(event);
                }
                Origin::Kernel(_) => {
                    slots.push(slot_count);
                    slot_count += 1;
                }
            }
        }
        if slot_count > MOST_EVENTS {
            let cause = format!("{slot_count} events are more than the limit of {MOST_EVENTS}");
            let cure = "rawpmc run, which counts any number of events in several passes";
            return Err(Error::invalid(cause).with_cure(cure));
        }
        let routines = routines.map_or_else(Routines::clock, Ok).map_err(cannot_map)?;
        let syscalls = SystemCalls::new(reads, software, kernel_reads, &counting);
        let makes_syscalls = syscalls.has_counts()
            || self.reads_uncore
            || self.options.energy.unwrap_or(counting.energy_by_default);
        let mut metrics = Metrics {
            reader: Reader::new(routines, syscalls, makes_syscalls),
            counting,
            slots,
            slot_count,
            baseline: Sample::EMPTY,
            has_unconfirmed: false,
            why_not_raw: None,
        };
        // A binding's empty region may wait for its interpreter's lock, whose holder may be waiting for a turn.
        self.turn.set(None);
        let baseline = calibrate(&mut metrics, self.empty_region);
        self.turn.set(Some(ONE_AT_A_TIME.lock()));
        metrics.baseline = baseline?;
        metrics.confirm_events();
        Ok(metrics)
    }
}

/// Decides whether `clock` may stand in once `raw` and `perf` have failed. If so, it returns the reason to
/// give for the absent counters. `insists` says that the program asked for events by name.
fn allow_clock(why_not_raw: &Error, why_not_perf: Error, insists: bool) -> Result<Error> {
    if why_not_perf.kind() == ErrorKind::InvalidInput {
        Err(why_not_perf)
    } else if insists && why_not_perf != *why_not_raw {
        Err(why_not_perf.in_context(format_args!("{why_not_raw}\nand perf cannot stand in")))
    } else {
        Ok(why_not_perf)
    }
}

/// Measures what an empty region counts. It fails if the last of the trials shows a lasting fault.
fn calibrate(metrics: &mut Metrics, empty_region: EmptyRegion<'_>) -> Result<Sample> {
    let (mut samples, mut last) = (Vec::with_capacity(CALIBRATION_REGIONS), Sample::EMPTY);
    for round in 0..WARM_UP_REGIONS + CALIBRATION_REGIONS {
        empty_region(metrics);
        metrics.take_sample(&mut last);
        if round >= WARM_UP_REGIONS && last.is_valid() {
            samples.push(last.clone());
        }
    }
    // On a busy CPU, another task may spoil any one trial.
    let was_preempted = last.condition == Condition::Reading(rawpmc_read::Condition::SharedCpu);
    if !last.is_valid() && (!was_preempted || samples.is_empty()) {
        return Err(metrics.explain(last.condition));
    }
    Ok(baseline_of(&samples, metrics.slot_count))
}

/// The median of each slot's exact counts. A slot with none is marked as estimated, since its cost of
/// reading is unknown.
fn baseline_of(samples: &[Sample], slots: usize) -> Sample {
    let ticks = median(samples.iter().map(|sample| sample.ticks)).unwrap_or(0);
    let mut baseline = Sample { ticks, ..Sample::EMPTY };
    for slot in 0..slots {
        let exact = samples.iter().filter(|sample| !sample.is_estimated(slot));
        match median(exact.filter_map(|sample| sample.count(slot))) {
            Some(count) => baseline.counts[slot] = count,
            None => baseline.estimated |= 1 << slot,
        }
    }
    baseline
}

fn median(values: impl Iterator<Item = u64>) -> Option<u64> {
    let mut values: Vec<u64> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_stands_in_unless_the_request_is_wrong_or_names_events() {
        let (not_set_up, forbidden) = (Error::unavailable("not set up"), Error::unavailable("forbidden"));
        assert_eq!(allow_clock(&not_set_up, forbidden.clone(), false), Ok(forbidden.clone()));
        let both = allow_clock(&not_set_up, forbidden, true).unwrap_err().to_string();
        assert_eq!(both, "not set up\nand perf cannot stand in: forbidden");
        let misspelt = Error::invalid("no such event");
        assert_eq!(allow_clock(&not_set_up, misspelt.clone(), false), Err(misspelt));
    }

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
