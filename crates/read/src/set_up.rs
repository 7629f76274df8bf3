//! Opening the counters of a CPU that `rawpmc setup` programmed.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::checks::Checks;
use crate::error::Refusal;
use crate::holder::request_access;
use crate::other_tasks::OtherTasks;
use crate::record::{self, BOOT_ID, Counter, FIXED, HOLDER_DIED, MOST_COUNTERS, READERS_LOCK, Record};
use crate::sys::{Pages, Reader, Routines, SyscallReadings, cpu, process};
use crate::verdict::Condition;

/// A CPU that is set up.
pub struct SetUp {
    cpu: usize,
    /// Its record.
    pub record: Record,
    /// The record's file, for a reader that wants all of its fields.
    pub bytes: Vec<u8>,
    lock: Pages,
}

/// Keeps `reset` from turning `rdpmc` off until the result is dropped. It waits only two seconds: `reset`
/// holds the lock for moments, but any user could hold it for ever.
pub fn lock_for_reading() -> Result<Pages, Refusal> {
    let failed = |cause| Refusal::io("take the lock of the readers", cause);
    let file = File::open(READERS_LOCK).map_err(failed)?;
    for _ in 0..200 {
        match file.try_lock_shared() {
            Ok(()) => return Pages::of(&file, 1).map(Pages::not_inherited).map_err(failed),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
    }
    Err(Refusal::Locked)
}

impl SetUp {
    /// The set-up that `cpu` has in this boot.
    pub fn of(cpu: usize) -> Result<Self, Refusal> {
        let bytes = fs::read(record::record_path(cpu)).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Refusal::NotSetUp,
            _ => Refusal::io("read the record of CPU {cpu}", cause),
        })?;
        let record = Record::from_bytes(&bytes)?;
        let boot_id = fs::read(BOOT_ID).map_err(|cause| Refusal::io("read the id of this boot", cause))?;
        if boot_id.trim_ascii() != record.boot_id.as_bytes() {
            return Err(Refusal::NotSetUp);
        }
        // `open` compares the generation after this, and so notices a `reset` that came just before.
        Ok(Self { cpu, record, bytes, lock: lock_for_reading()? })
    }

    /// Prepares to read the record's counters with the indexes `wanted`, each into the slot of its place
    /// in that list. One more counter may be read, to see that the counters run. The calling thread must
    /// be pinned to the CPU.
    ///
    /// If the set-up has no holder, `without_holder` must find out whether `rdpmc` takes these selectors.
    pub fn open(
        self,
        wanted: &[usize],
        without_holder: fn(&[u32]) -> Result<(), Refusal>,
    ) -> Result<(Routines, Checks), Refusal> {
        let generation = self.open_generation()?;
        let mut counters: Vec<&Counter> = wanted.iter().map(|&index| &self.record.counters[index]).collect();
        counters.extend(self.missing_sentinel(&counters));
        if !(1..=MOST_COUNTERS).contains(&counters.len()) {
            return Err(Refusal::CounterCount);
        }
        let selectors: Vec<u32> = counters.iter().map(|counter| counter.selector).collect();
        let place = cpu::place().filter(|&place| cpu::of_place(place.into()) == self.cpu % 4096);
        let key = self.record.generation + u64::from(place.ok_or(Refusal::NoRdtscp)?);
        let (rdpmc_event, log) = match request_access(self.cpu) {
            Ok((event, log)) => (Some(event), Some(Arc::new(log))),
            Err(Refusal::NoHolder) => without_holder(&selectors).map(|()| (None, None))?,
            Err(refusal) => return Err(refusal),
        };

        let widths: Vec<u8> = counters.iter().map(|counter| counter.width).collect();
        let sentinels = (0..counters.len()).filter(|&slot| Sentinel::of(counters[slot]).is_some()).collect();
        let mut checks = Checks::new(self.cpu, self.record.generation, &widths, sentinels);
        checks.instructions =
            counters.iter().position(|&it| Sentinel::of(it) == Some(Sentinel::Instructions));
        let counts_kernel = counters.iter().any(|counter| counter.counts_kernel);
        checks.other_tasks =
            log.clone().map(|log| OtherTasks::new(log, process::this_thread(), counts_kernel));
        let kept_open = [Some(self.lock), rdpmc_event];
        let routines = Routines::raw(&selectors, &generation, key, log, kept_open);
        Ok((routines.map_err(|cause| Refusal::io("map the set-up", cause))?, checks))
    }

    fn open_generation(&self) -> Result<File, Refusal> {
        let mut word = [0; 8];
        let file = File::open(record::generation_path(self.cpu))
            .and_then(|mut file| file.read_exact(&mut word).map(|()| file))
            .map_err(|cause| Refusal::io("read the generation of CPU {cpu}", cause))?;
        match u64::from_le_bytes(word) {
            generation if generation == self.record.generation => Ok(file),
            HOLDER_DIED => Err(Refusal::Region(Condition::HolderDied)),
            _ => Err(Refusal::Changing),
        }
    }

    /// The best sentinel of the set-up, unless `chosen` has one as good.
    fn missing_sentinel(&self, chosen: &[&Counter]) -> Option<&Counter> {
        let sentinels = self.record.counters.iter().filter_map(|it| Some((Sentinel::of(it)?, it)));
        let (best, counter) = sentinels.min_by_key(|&(sentinel, _)| sentinel)?;
        chosen.iter().all(|&it| Sentinel::of(it) != Some(best)).then_some(counter)
    }
}

/// A counter that must advance in every region, and so shows that the counters run. Instructions are
/// better than cycles, since they can be compared with a loop of known length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sentinel {
    Instructions,
    Cycles,
}

impl Sentinel {
    #[inline(never)]
    fn of(counter: &Counter) -> Option<Self> {
        const FIXED_1: u32 = FIXED | 1;
        let sentinel = match (counter.selector, counter.config) {
            (FIXED, _) | (_, 0xc0) => Self::Instructions,
            (FIXED_1, _) => Self::Cycles,
            (_, 0x3c) if cpu::is_intel() => Self::Cycles,
            (_, 0x76) if !cpu::is_intel() => Self::Cycles,
            _ => return None,
        };
        counter.counts_user.then_some(sentinel)
    }
}

/// Checks that the counter of instructions, if there is one, counts a loop of known length. Another tool
/// may have left it running, but on another event.
pub fn verify<S: SyscallReadings>(reader: &mut Reader<S>, checks: &Checks) -> Result<(), Refusal> {
    const ROUNDS: u32 = 500;
    let Some(slot) = checks.instructions else { return Ok(()) };
    // The least of a few tries, since interrupts only ever add to a count.
    let mut least_count = |rounds| {
        let once = |_| {
            reader.start();
            cpu::spin(rounds);
            reader.end();
            let ((start, end), mut counts) = (reader.readings(), [0; MOST_COUNTERS]);
            checks.judge(start, end, &mut counts).is_valid().then_some(counts[slot])
        };
        (0..5).filter_map(once).min()
    };
    let extra =
        least_count(2 * ROUNDS).zip(least_count(ROUNDS)).map(|(long, short)| long.saturating_sub(short));
    match extra {
        Some(extra) if extra.abs_diff(u64::from(2 * ROUNDS)) <= u64::from(ROUNDS / 10) => Ok(()),
        _ => Err(Refusal::Miscounts),
    }
}
