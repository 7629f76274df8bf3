//! For the Java classes of TLPC-sensor, as `rawpmc/tlpc.h` declares it: regions of one thread that overlap freely,
//! and that any thread may read.
//!
//! Their report cannot mark a figure. So, as in the reports of `rawpmc sensor`, an estimate is absent.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use rawpmc::{Backend, Error, Ring};
use rawpmc_linux::energy::{SensorRequest, Sensors};
use rawpmc_linux::perf::{Choice, Count, clock_has_no_counters, took_turns};
use rawpmc_linux::probe;
use rawpmc_linux::source::{Interval, PerfSet};
use rawpmc_linux::topology::Topology;
use rawpmc_model::{Absent, Reason};

use super::{options_for, say_once, say_only_user_mode};
use crate::boundary::{NO_COUNT, Out, guarded, status_of};

const CLASS: &str = "TLPCSensor";

/// The key and the event of each figure but the last, which is the energy.
const EVENTS: [(&str, &str); 7] = [
    ("INSTRUCTIONS_RETIRED", "instructions"),
    ("UNHALTED_REFERENCE_CYCLES", "ref-cycles"),
    ("BRANCH_INSTRUCTIONS_RETIRED", "branches"),
    ("MISPREDICTED_BRANCH_RETIRED", "branch-misses"),
    ("LLC_REFERENCES", "llc-references"),
    ("LLC_MISSES", "llc-misses"),
    ("duration", "task-clock"),
];
const ENERGY_KEY: &str = "RAPL_ENERGY_PKG";
const FIGURES: usize = EVENTS.len() + 1;
const UNITS_PER_JOULE: f64 = (1_u64 << 32) as f64;
const EMPTY_REGIONS: usize = 5;

/// Loading the event tables takes milliseconds, so it is done once.
static CHOICE: LazyLock<Result<Choice, Error>> = LazyLock::new(choose);
static PACKAGE: LazyLock<Mutex<Package>> = LazyLock::new(|| Mutex::new(Package::open()));

thread_local! {
    /// The running regions of a thread share its counters, which close with the last of them.
    static COUNTERS: RefCell<Weak<Mutex<ThreadCounters>>> = const { RefCell::new(Weak::new()) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn say_left_out(keys: &str, reason: &Reason) {
    say_once(CLASS, &format!("left out: {keys}: {reason}"));
}

fn choose() -> Result<Choice, Error> {
    let mut options = options_for(EVENTS.map(|(_, event)| event.into()).into())?;
    let is_confined = options.ring.is_none() && *options.ring.insert(PerfSet::widest_ring()) == Ring::User;
    let choice = match options.backend {
        Some(Backend::Clock) => Choice::without_counters(&options, &clock_has_no_counters()),
        _ => Choice::new(&options, &Topology::HERE.online()?),
    }?;
    if is_confined && PerfSet::open_on_this_thread(&choice)?.backend() == Backend::Perf {
        say_only_user_mode(CLASS);
    }
    Ok(choice)
}

struct ThreadCounters {
    events: PerfSet,
    /// What reading the events adds to the count of each.
    baseline: Vec<u64>,
}

impl ThreadCounters {
    fn of_this_thread() -> Result<Arc<Mutex<Self>>, Error> {
        if let Some(shared) = COUNTERS.with_borrow(Weak::upgrade) {
            return Ok(shared);
        }
        let mut events = PerfSet::open_on_this_thread(CHOICE.as_ref().map_err(Error::clone)?)?;
        let reason_of = |event| Absent::find(&events.selection.absent, event).map(|absent| &absent.reason);
        for same in EVENTS.chunk_by(|one, next| reason_of(one.1) == reason_of(next.1)) {
            let keys = Vec::from_iter(same.iter().map(|(key, _)| *key)).join(", ");
            reason_of(same[0].1).into_iter().for_each(|reason| say_left_out(&keys, reason));
        }
        let baseline = baseline_of(&mut events);
        let shared = Arc::new(Mutex::new(Self { events, baseline }));
        COUNTERS.set(Arc::downgrade(&shared));
        Ok(shared)
    }

    /// The count of `event` among `counts`, if it is exact and beyond doubt.
    fn figure(&self, (key, event): (&str, &str), counts: &[Count]) -> Option<u64> {
        let column = self.events.selection.position(event)?;
        let doubt = match counts[column] {
            Count::Exact(count) => match probe::first_doubt([(&self.events.selection.events[column], count)])
            {
                None => return Some(count.saturating_sub(self.baseline[column])),
                Some(doubt) => doubt,
            },
            _ => took_turns(),
        };
        say_left_out(key, &doubt.into());
        None
    }
}

/// The least that each event counts in an empty region.
fn baseline_of(events: &mut PerfSet) -> Vec<u64> {
    let mut interval = Interval::new(events);
    let trials = [(); EMPTY_REGIONS].map(|()| {
        interval.start(events);
        interval.end(events);
        interval.sample(events).counts
    });
    let least = |column: usize| trials.iter().filter_map(|counts| counts[column].value()).min().unwrap_or(0);
    (0..events.selection.events.len()).map(least).collect()
}

/// The energy of the package that holds the first CPU.
struct Package {
    sensors: Sensors,
    domain: String,
}

impl Package {
    fn open() -> Self {
        let sensors = Sensors::open(&SensorRequest { packages_only: true, ..SensorRequest::MACHINE });
        let number = Topology::HERE.places().first().map_or(0, |place| place.package);
        Self { sensors, domain: format!("package-{number}") }
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "2^32 J take months")]
    fn figure(&self, interval: &Interval<Sensors>) -> Option<u64> {
        let totals = interval.sample(&self.sensors).shared.energy?;
        let Some(energy) = totals.get(&self.domain) else {
            let (_, absent) = totals.figures();
            say_left_out(ENERGY_KEY, &absent.first()?.reason);
            return None;
        };
        if let Some(mark) = energy.mark() {
            say_once(CLASS, &format!("{ENERGY_KEY}: {mark}"));
        }
        // It is `None` if a counter may have wrapped unseen.
        totals.all_packages().map(|_| (energy.joules * UNITS_PER_JOULE).round() as u64)
    }
}

/// `rawpmc_tlpc_region`.
pub struct Region {
    counters: Arc<Mutex<ThreadCounters>>,
    counts: Interval<PerfSet>,
    energy: Interval<Sensors>,
}

impl Region {
    fn start() -> Result<Box<Self>, Error> {
        let counters = ThreadCounters::of_this_thread()?;
        let (counts, energy) =
            (Interval::new(&lock(&counters).events), Interval::new(&lock(&PACKAGE).sensors));
        let mut region = Box::new(Self { counters, counts, energy });
        region.energy.start(&mut lock(&PACKAGE).sensors);
        region.counts.start(&mut lock(&region.counters).events);
        Ok(region)
    }

    fn read(&mut self) -> [u64; FIGURES] {
        let mut counters = lock(&self.counters);
        self.counts.end(&mut counters.events);
        let mut package = lock(&PACKAGE);
        self.energy.end(&mut package.sensors);
        let counts = self.counts.sample(&counters.events).counts;
        let figure = |index| match EVENTS.get(index) {
            Some(&event) => counters.figure(event, &counts),
            None => package.figure(&self.energy),
        };
        std::array::from_fn(|index| figure(index).unwrap_or(NO_COUNT))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_tlpc_start() -> Option<Box<Region>> {
    guarded(|| Ok(Region::start().inspect_err(|error| say_left_out("all figures", error.reason()))?)).ok()
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_tlpc_read(region: Option<&mut Region>, figures: Out<'_, [u64; FIGURES]>) {
    let read = region.and_then(|region| guarded(|| Ok(region.read())).ok());
    figures.map(|figures| figures.write(read.unwrap_or([NO_COUNT; FIGURES])));
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_tlpc_close(region: Option<Box<Region>>) {
    status_of(|| {
        drop(region);
        Ok(())
    });
}
