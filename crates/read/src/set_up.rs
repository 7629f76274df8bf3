//! Opening the counters of a CPU that `rawpmc setup` programmed.

use std::fs::File;
use std::thread;
use std::time::Duration;

use crate::checks::Checks;
use crate::error::Refusal;
use crate::holder::request_access;
use crate::other_tasks::OtherTasks;
use crate::record::{BOOT_ID, Counter, DIRECTORY, FIXED, HOLDER_DIED, MOST_COUNTERS, READERS_LOCK, Record};
use crate::switch_log::SwitchLog;
use crate::sys::{Errno, Pages, Reader, Routines, SyscallReadings, cpu, files, process};
use crate::verdict::Condition;

/// A CPU that is set up.
pub struct SetUp {
    cpu: usize,
    /// What `rawpmc setup` published about it.
    pub record: Record,
}

/// Keeps `reset` from turning `rdpmc` off until the result is dropped. It takes no descriptor.
pub fn lock_for_reading() -> Result<Pages, Refusal> {
    let pages =
        Pages::of(&locked_file()?, 1).map_err(|errno| Refusal::Io("map the lock of the readers", errno))?;
    pages.keep_from_children(0);
    Ok(pages)
}

/// Takes the readers' lock, waiting two seconds at most. `reset` holds it only for moments, but any user
/// could hold it for ever.
#[inline(never)]
fn locked_file() -> Result<File, Refusal> {
    let failed = |errno| Refusal::Io("take the lock of the readers", errno);
    let file = files::open(format_args!("{READERS_LOCK}")).map_err(failed)?;
    for _ in 0..200 {
        match files::try_lock_shared(&file) {
            Err(Errno(libc::EWOULDBLOCK)) => thread::sleep(Duration::from_millis(10)),
            locked => return locked.map(|()| file).map_err(failed),
        }
    }
    Err(Refusal::Locked)
}

impl SetUp {
    /// The set-up that `cpu` has in this boot.
    pub fn of(cpu: usize) -> Result<Self, Refusal> {
        let bytes =
            files::read_all(format_args!("{DIRECTORY}/cpu{cpu}.record")).map_err(|errno| match errno {
                Errno(libc::ENOENT) => Refusal::NotSetUp,
                _ => Refusal::Io("read the record of CPU {cpu}", errno),
            })?;
        let record = Record::from_bytes(bytes)?;
        if files::read_line(format_args!("{BOOT_ID}"), &mut [0; 64]) != record.boot_id().as_bytes() {
            return Err(Refusal::NotSetUp);
        }
        Ok(Self { cpu, record })
    }

    /// Prepares to read the record's counters with the indexes `wanted`, each into the slot of its place
    /// in that list. One more counter may be read, to see that the counters run. The calling thread must
    /// be pinned to the CPU.
    ///
    /// If the set-up has no holder, `without_holder` must find out whether `rdpmc` takes these selectors.
    pub fn open(
        &self,
        wanted: &[usize],
        without_holder: fn(&[u32]) -> Result<(), Refusal>,
    ) -> Result<(Routines, Checks), Refusal> {
        // The lock comes first, so that the generation shows a `reset` that came just before it.
        let (lock, generation) = (locked_file()?, self.open_generation()?);
        let slots = self.slots(wanted).ok_or(Refusal::CounterCount)?;
        let selectors = &slots.selectors[..slots.count];
        let place = cpu::place().filter(|&place| cpu::of_place(place.into()) == self.cpu % 4096);
        let key = self.record.generation + u64::from(place.ok_or(Refusal::NoRdtscp)?);
        let from_holder = match request_access(self.cpu) {
            Err(Refusal::NoHolder) => without_holder(selectors).map(|()| None)?,
            answer => Some(answer?),
        };
        let routines = Routines::raw(selectors, key, &generation, &lock, from_holder.as_ref())
            .map_err(|errno| Refusal::Io("map the set-up", errno))?;
        let mut checks =
            Checks::new(self.cpu, self.record.generation, &slots.widths[..slots.count], slots.sentinels);
        checks.instructions = slots.instructions;
        let log = from_holder.map(|_| SwitchLog::of(&routines));
        checks.other_tasks = log.map(|log| OtherTasks::new(log, process::this_thread(), slots.counts_kernel));
        Ok((routines, checks))
    }

    fn open_generation(&self) -> Result<File, Refusal> {
        let (mut word, cpu) = ([0; 8], self.cpu);
        let file = files::open(format_args!("{DIRECTORY}/cpu{cpu}.generation"))
            .and_then(|file| files::read(&file, &mut word).map(|_| file))
            .map_err(|errno| Refusal::Io("read the generation of CPU {cpu}", errno))?;
        match u64::from_le_bytes(word) {
            generation if generation == self.record.generation => Ok(file),
            HOLDER_DIED => Err(Refusal::Region(Condition::HolderDied)),
            _ => Err(Refusal::Changing),
        }
    }

    /// Chooses the counters to read: those that are `wanted`, and the best sentinel unless one of them is as
    /// good.
    #[inline(never)]
    fn slots(&self, wanted: &[usize]) -> Option<Slots> {
        let (counters, mut slots) = (self.record.counters(), Slots::default());
        wanted.iter().try_for_each(|&index| slots.push(counters.get(index)?))?;
        let first = |kind| counters.iter().find(|counter| Sentinel::of(counter) == Some(kind));
        let missing = match first(Sentinel::Instructions) {
            Some(instructions) => slots.instructions.is_none().then_some(instructions),
            None => first(Sentinel::Cycles).filter(|_| slots.sentinels == 0),
        };
        missing.map_or(Some(()), |sentinel| slots.push(sentinel))?;
        (slots.count > 0).then_some(slots)
    }
}

/// The counters that one reader reads.
#[derive(Default)]
struct Slots {
    count: usize,
    selectors: [u32; MOST_COUNTERS],
    widths: [u8; MOST_COUNTERS],
    sentinels: u32,
    instructions: Option<usize>,
    counts_kernel: bool,
}

impl Slots {
    /// Puts a counter in the next slot. Gives `None` if all slots are taken.
    #[inline(never)]
    fn push(&mut self, counter: &Counter) -> Option<()> {
        let (slot, sentinel) = (self.count, Sentinel::of(counter));
        (*self.selectors.get_mut(slot)?, self.widths[slot]) = (counter.selector, counter.width);
        self.count += 1;
        self.counts_kernel |= counter.counts_kernel;
        self.sentinels |= u32::from(sentinel.is_some()) << slot;
        self.instructions = self.instructions.or((sentinel == Some(Sentinel::Instructions)).then_some(slot));
        Some(())
    }
}

/// A counter that must advance in every region, and so shows that the counters run. Instructions are
/// better than cycles, since they can be compared with a loop of known length.
#[derive(Clone, Copy, PartialEq, Eq)]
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
    const ROUNDS: u32 = 100;
    let Some(slot) = checks.instructions else { return Ok(()) };
    let (long, short) =
        (least_count(reader, checks, slot, 2 * ROUNDS), least_count(reader, checks, slot, ROUNDS));
    let extra = long.zip(short).map(|(long, short)| long.saturating_sub(short));
    match extra {
        Some(extra) if extra.abs_diff(u64::from(2 * ROUNDS)) <= u64::from(ROUNDS / 10) => Ok(()),
        _ => Err(Refusal::Miscounts),
    }
}

/// Gives the least count over a few loops, since an interrupt can only add to a count.
#[inline(never)]
fn least_count<S: SyscallReadings>(
    reader: &mut Reader<S>,
    checks: &Checks,
    slot: usize,
    rounds: u32,
) -> Option<u64> {
    let once = |_| {
        reader.start();
        cpu::spin(rounds);
        reader.end();
        let ((start, end), mut counts) = (reader.readings(), [0; MOST_COUNTERS]);
        checks.judge(start, end, &mut counts).is_valid().then_some(counts[slot])
    };
    (0..5).filter_map(once).min()
}
