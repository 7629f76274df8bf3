//! Opening and reading the counters of a plan.

use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::Duration;

use nix::errno::Errno;
use nix::time::ClockId;
use perf_event_open_sys::bindings as abi;
use rawpmc_model::uncore::{Attributes, Counter, Plan};
use rawpmc_model::{Error, Result, wire};

use super::totals::{Reading, Totals};
use crate::descriptor::Descriptor;
use crate::per_process::PerProcess;
use crate::perf::{EventTotals, system_wide_refusal};
use crate::sys;

/// The open counters of a plan. Any number of regions, nested or overlapping, can share them.
#[derive(Clone, Debug)]
pub struct Uncore {
    plan: Arc<Plan>,
    /// One for each counter of the plan, in its order.
    files: Vec<Arc<Descriptor>>,
}

impl Uncore {
    /// Opens the counters of `plan`. A figure is absent, with the reason, unless all of its counters open.
    pub fn open(mut plan: Plan) -> Self {
        loop {
            let attempt = |counter: Counter| {
                share(counter.attributes, || open(counter.attributes)).map_err(|errno| (counter, errno))
            };
            match plan.counters().into_iter().map(attempt).collect() {
                Ok(files) => return Self { plan: Arc::new(plan), files },
                Err((counter, errno)) => {
                    plan.give_up(|figure| figure.counters.contains(&counter), &system_wide_refusal(errno));
                }
            }
        }
    }

    /// The plan as bytes, and the descriptors, for the regions of a command.
    pub fn offer(&self) -> (Vec<u8>, &[Arc<Descriptor>]) {
        let plan =
            wire::encode(&*self.plan, &self.plan.selection).expect("a plan holds only text and numbers");
        (plan, &self.files)
    }

    /// The counters that another process offers. `fetch` gives its plan, and some descriptors from an index on.
    pub(crate) fn adopt(fetch: impl Fn(usize) -> Result<(Vec<u8>, Vec<File>)>) -> Result<Self> {
        let damaged = || Error::unavailable("`rawpmc run` sent counters that this program cannot use");
        let (plan, mut received) = fetch(0)?;
        let plan = wire::decode(&plan, |plan: &mut Plan| &mut plan.selection).map_err(|_| damaged())?;
        let (counters, mut files) = (plan.counters(), Vec::new());
        loop {
            for (counter, file) in counters[files.len()..].iter().zip(received) {
                files.push(share(counter.attributes, || Ok::<_, Error>(file))?);
            }
            if files.len() == counters.len() {
                return Ok(Self { plan: Arc::new(plan), files });
            }
            received = Some(fetch(files.len())?.1).filter(|more| !more.is_empty()).ok_or_else(damaged)?;
        }
    }

    /// No counters, with a note that gives `error`.
    pub(crate) fn lacking(error: &Error) -> Self {
        let mut plan = Plan::default();
        plan.selection.notes.push(format!("some regions have no uncore counts: {}", error.reason()));
        Self::open(plan)
    }

    /// What is counted, and what could not be opened.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Room for one reading.
    pub fn slot(&self) -> Reading {
        Reading { counters: vec![None; self.files.len()], ..Reading::default() }
    }

    /// The totals of a region that has not run yet.
    pub fn totals(&self) -> Totals {
        Totals::new(Arc::clone(&self.plan))
    }

    /// Makes two system calls for each counter, and does not allocate.
    pub fn read(&self, slot: &mut Reading) {
        let now = || ClockId::CLOCK_MONOTONIC.now().map_or(Duration::ZERO, Duration::from);
        slot.times[0] = now();
        for (file, totals) in self.files.iter().zip(&mut slot.counters) {
            // If the program has closed the descriptor, a read could take data from one of its own files.
            *totals = file.is_open().then(|| EventTotals::read(file)).flatten();
        }
        slot.times[1] = now();
    }
}

/// This process's descriptor for `attributes`. A box has few counters, so threads must not each take their own.
fn share<E>(
    attributes: Attributes,
    open: impl FnOnce() -> std::result::Result<File, E>,
) -> std::result::Result<Arc<Descriptor>, E> {
    static OPEN: PerProcess<Vec<(Attributes, Weak<Descriptor>)>> = PerProcess::new(Vec::new());
    let mut all = OPEN.lock();
    all.retain(|(_, file)| file.strong_count() > 0);
    let known = all.iter().rfind(|(known, _)| *known == attributes).and_then(|(_, file)| file.upgrade());
    if let Some(file) = known.filter(|file| file.is_open()) {
        return Ok(file);
    }
    let file = Arc::new(Descriptor::of_event(open()?));
    all.push((attributes, Arc::downgrade(&file)));
    Ok(file)
}

/// These PMUs refuse an event that has a task, or that excludes a ring.
fn open(Attributes { perf_type, config: [config, config1, config2], cpu }: Attributes) -> nix::Result<File> {
    let mut attr = abi::perf_event_attr {
        type_: perf_type,
        config,
        read_format: (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into(),
        ..Default::default()
    };
    (attr.config1, attr.config2) = (config1, config2);
    sys::perf::open(&mut attr, -1, i32::try_from(cpu).map_err(|_| Errno::ENODEV)?, None)
}

/// Reads the counters at both ends of a region.
#[derive(Debug)]
pub struct Meter {
    uncore: Uncore,
    readings: [Reading; 2],
    is_started: bool,
    last: Totals,
}

impl Meter {
    /// Measures with `uncore`.
    pub fn new(uncore: Uncore) -> Self {
        Self { readings: [uncore.slot(), uncore.slot()], is_started: false, last: uncore.totals(), uncore }
    }

    /// What is counted.
    pub fn plan(&self) -> &Plan {
        self.uncore.plan()
    }

    /// Begins a region. Never fails or allocates.
    pub fn start(&mut self) {
        self.is_started = true;
        self.uncore.read(&mut self.readings[0]);
    }

    /// Ends the region. Never fails or allocates.
    pub fn end(&mut self) {
        self.last.clear();
        if self.is_started {
            self.uncore.read(&mut self.readings[1]);
            self.last.add(&self.readings[0], &self.readings[1]);
        }
    }

    /// The last region's counts.
    pub fn totals(&self) -> &Totals {
        &self.last
    }
}
