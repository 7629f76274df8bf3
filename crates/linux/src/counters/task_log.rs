//! [`TaskLog`]: the kernel's records of what the counted tasks did.
//!
//! The kernel takes all events off a task whose `exec` makes it non-dumpable, as a set-user-ID or
//! unreadable program does, and the counts show no sign of that. The records do: the task seems to
//! exit after its `exec` has begun and before any code has been mapped.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::mem::{self, offset_of};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::libc::CLOCK_MONOTONIC;
use nix::unistd::Pid;
use perf_event_open_sys::bindings as abi;
use rawpmc_model::report::text::printable;
use rawpmc_model::{Code, CpuList, Reason};
use rawpmc_read::sys::{Pages, tsc};

use crate::perf::{Inherit, Scheduling, Scope};
use crate::sys::perf;
use crate::topology::Topology;

/// Room for the records of about 80 programs.
const DATA_PAGES: usize = 16;
const CAPACITY: u64 = (DATA_PAGES * Pages::BYTES) as u64;
/// The kernel may be writing this far beyond the head: a record holds at most one path.
const IN_FLIGHT: u64 = 2 * Pages::BYTES as u64;

/// A log of some threads, and of all that they start.
pub struct TaskLog {
    rings: Vec<RingBuffer>,
    descriptors: Vec<File>,
    /// Records that were read, but may have earlier ones still to come from other CPUs.
    pending: Vec<LogRecord>,
    tasks: Tasks,
    overflows: u64,
}

/// A program that the kernel took the events off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detached {
    /// The process that runs it.
    pub process: Pid,
    /// Its name.
    pub name: String,
}

/// A thread that ran on one of the watched CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visitor {
    /// The last name that it had.
    pub name: String,
    /// The first watched CPU that it ran on.
    pub cpu: usize,
}

impl TaskLog {
    /// Logs the commands that the calling thread starts from now on, and their visits to `watched`.
    pub fn of_commands(watched: &CpuList) -> std::io::Result<Self> {
        let scope = Scope { inherit: Inherit::All, ..Scope::this_thread(Scheduling::Shared) };
        Self::open(&Self::rings_for(&[scope]), watched)
    }

    /// The scope of each ring buffer. An inherited event needs one for each CPU.
    pub(super) fn rings_for(scopes: &[Scope]) -> Vec<Scope> {
        let online = Topology::HERE.online().unwrap_or_default();
        let rings = |scope: &Scope| match scope.inherit {
            Inherit::No => vec![*scope],
            _ => online.iter().map(|cpu| Scope { cpu: Some(cpu), ..*scope }).collect(),
        };
        scopes.iter().flat_map(rings).collect()
    }

    pub(super) fn open(rings: &[Scope], watched: &CpuList) -> std::io::Result<Self> {
        if rings.is_empty() {
            return Err(Errno::ENODEV.into());
        }
        let opened = rings.iter().map(|scope| RingBuffer::open(scope, watched));
        let (rings, descriptors) = opened.collect::<std::io::Result<_>>()?;
        Ok(Self { rings, descriptors, pending: Vec::new(), tasks: Tasks::default(), overflows: 0 })
    }

    /// Closes the descriptors, so that they use up none of the program's. The mappings keep the events open.
    pub(super) fn without_descriptors(self) -> Self {
        Self { descriptors: Vec::new(), ..self }
    }

    /// One of these can be read when it is time to [`update`](Self::update).
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.descriptors.iter().map(AsFd::as_fd).collect()
    }

    /// Takes in the records so far.
    pub fn update(&mut self) {
        // A task may write to a ring that has been read, and then to one that has not. So the rings are read
        // twice, and only the records up to the newest of the first round are known to be complete.
        let overflows = self.overflows;
        self.read_rings();
        let horizon = self.pending.iter().map(|record| record.time).max().unwrap_or(0);
        self.read_rings();
        if self.overflows > overflows {
            // With its mappings lost, any program would seem to have been detached.
            self.pending.retain(|record| !matches!(record.change, Change::Exit));
            self.tasks.running.values_mut().for_each(|task| task.has_code = true);
        }
        self.pending.sort_by_key(|record| record.time);
        let later = self.pending.split_off(self.pending.partition_point(|record| record.time <= horizon));
        mem::replace(&mut self.pending, later).into_iter().for_each(|record| self.tasks.follow(record));
    }

    /// The programs that the kernel has taken the events off, in that order.
    pub fn detached(&self) -> &[Detached] {
        &self.tasks.detached
    }

    /// The threads of programs that have been on a watched CPU since their `exec`.
    pub fn visitors(&self) -> impl Iterator<Item = &Visitor> {
        self.tasks.visitors.values()
    }

    /// How many threads the programs have that are running now.
    pub fn running_threads(&self) -> usize {
        self.tasks.running.len()
    }

    /// Keeps the threads that have ended too, for [`has_seen`](Self::has_seen). The log then grows with each one.
    #[must_use]
    pub fn remembering(mut self) -> Self {
        self.tasks.seen = Some(HashSet::new());
        self
    }

    /// Whether `thread` belongs, or belonged, to a program that has been executed since the log was opened.
    pub fn has_seen(&self, thread: u32) -> bool {
        self.tasks.seen.as_ref().is_some_and(|seen| seen.contains(&thread))
    }

    /// How often records were overwritten before they had been read.
    pub fn overflows(&self) -> u64 {
        self.overflows
    }

    /// Whether this is a copy in a forked child, which sees no records.
    pub(super) fn is_orphaned(&self) -> bool {
        self.rings[0].pages.is_orphaned()
    }

    fn read_rings(&mut self) {
        for ring in &mut self.rings {
            match ring.read() {
                Some(records) => self.pending.extend(records),
                None => self.overflows += 1,
            }
        }
    }
}

impl Detached {
    /// Why it was not counted, with the cure.
    pub fn reason(&self) -> Reason {
        let kinds = "set-user-ID, set-group-ID, unreadable or has capabilities";
        Code::Detached
            .because(format_args!("perf does not follow `{}`, which is {kinds}", self.name))
            .with_cure("sudo rawpmc run -c CPU")
    }
}

struct LogRecord {
    time: u64,
    thread: u32,
    change: Change,
}

enum Change {
    Fork { parent: u32 },
    Exec(String),
    Rename(String),
    MapCode,
    RunOn(usize),
    Exit,
}

/// The tasks that the records have told of so far.
#[derive(Default)]
struct Tasks {
    /// The tasks that have called `exec`, and their descendants.
    running: HashMap<u32, Task>,
    /// Every task that has ever been in `running`, if they are to be remembered.
    seen: Option<HashSet<u32>>,
    detached: Vec<Detached>,
    visitors: BTreeMap<u32, Visitor>,
}

struct Task {
    name: String,
    has_code: bool,
}

impl Tasks {
    fn follow(&mut self, LogRecord { thread, change, .. }: LogRecord) {
        if let (Change::Exec(name) | Change::Rename(name), Some(visitor)) =
            (&change, self.visitors.get_mut(&thread))
        {
            visitor.name.clone_from(name);
        }
        match (change, self.running.get_mut(&thread)) {
            (Change::Exec(name), _) => _ = self.running.insert(thread, Task { name, has_code: false }),
            (Change::Fork { parent }, _) => {
                let child =
                    self.running.get(&parent).map(|it| Task { name: it.name.clone(), has_code: true });
                self.running.extend(child.map(|child| (thread, child)));
            }
            (_, None) => {}
            (Change::Rename(name), Some(task)) => task.name = name,
            (Change::MapCode, Some(task)) => task.has_code = true,
            (Change::RunOn(cpu), Some(task)) => {
                self.visitors.entry(thread).or_insert_with(|| Visitor { name: task.name.clone(), cpu });
            }
            (Change::Exit, Some(_)) => {
                let lost = self.running.remove(&thread).filter(|task| !task.has_code);
                let process = Pid::from_raw(thread.cast_signed());
                self.detached.extend(lost.map(|task| Detached { process, name: task.name }));
            }
        }
        if let Some(seen) = &mut self.seen {
            seen.extend(self.running.contains_key(&thread).then_some(thread));
        }
    }
}

/// A ring buffer that is mapped read-only, so that the kernel overwrites its oldest records.
struct RingBuffer {
    pages: Pages,
    cpu: Option<usize>,
    /// Where the first unread record starts.
    tail: u64,
}

impl RingBuffer {
    fn open(scope: &Scope, watched: &CpuList) -> std::io::Result<(Self, File)> {
        let mut attr = abi::perf_event_attr {
            type_: abi::PERF_TYPE_SOFTWARE,
            config: abi::PERF_COUNT_SW_DUMMY.into(),
            sample_type: (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into(),
            clockid: CLOCK_MONOTONIC,
            ..Default::default()
        };
        attr.set_use_clockid(1);
        attr.set_sample_id_all(1);
        attr.set_exclude_kernel(1);
        attr.set_inherit((scope.inherit != Inherit::No).into());
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_mmap(1);
        attr.set_context_switch(scope.cpu.is_some_and(|cpu| watched.contains(cpu)).into());
        attr.set_watermark(1);
        attr.wakeup_watermark = u32::try_from(CAPACITY / 4).map_err(|_| Errno::EINVAL)?;
        let cpu = scope.cpu.map_or(Ok(-1), i32::try_from).map_err(|_| Errno::ENODEV)?;
        let file = perf::open(&mut attr, scope.thread.as_raw(), cpu, None)?;
        let pages = Pages::of(&file, 1 + DATA_PAGES)?;
        tsc::adopt_from_perf(&pages);
        Ok((Self { pages, cpu: scope.cpu, tail: 0 }, file))
    }

    /// The new records. `None` if some have been overwritten.
    fn read(&mut self) -> Option<Vec<LogRecord>> {
        let end = self.head();
        let start = mem::replace(&mut self.tail, end);
        let is_intact = || self.head().wrapping_sub(start) <= CAPACITY - IN_FLIGHT;
        let copy = || (start..end).step_by(8).map(|at| self.word(at)).collect::<Vec<_>>();
        // The kernel goes on writing, so the check is made again after the copy.
        let words = is_intact().then(copy).filter(|_| is_intact())?;
        let (mut rest, mut records) = (&words[..], Vec::new());
        while let Some(header) = rest.first() {
            let record;
            (record, rest) = rest.split_at_checked(((header >> 48) as usize / 8).max(1))?;
            records.extend(self.decode(record));
        }
        Some(records)
    }

    fn head(&self) -> u64 {
        self.pages.word(offset_of!(abi::perf_event_mmap_page, data_head))
    }

    fn word(&self, position: u64) -> u64 {
        self.pages.word(Pages::BYTES + (position % CAPACITY) as usize)
    }

    /// The layouts are in `perf_event_open(2)`. Each ends with the running task's ids and the time.
    fn decode(&self, words: &[u64]) -> Option<LogRecord> {
        let [header, ref body @ .., running, time] = *words else { return None };
        let halves = |word: u64| ((word & 0xffff_ffff) as u32, (word >> 32) as u32);
        let (kind, misc) = halves(header);
        let (thread, change) = match (kind, body) {
            (abi::PERF_RECORD_FORK, &[_, threads, _]) => {
                (halves(threads).0, Change::Fork { parent: halves(threads).1 })
            }
            (abi::PERF_RECORD_EXIT, &[_, threads, _]) => (halves(threads).0, Change::Exit),
            (abi::PERF_RECORD_COMM, &[ids, ref name @ ..]) => {
                let bytes = name.iter().flat_map(|word| word.to_ne_bytes()).take_while(|&byte| byte != 0);
                let name = printable(&String::from_utf8_lossy(&bytes.collect::<Vec<_>>()));
                let is_exec = misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
                (halves(ids).1, if is_exec { Change::Exec(name) } else { Change::Rename(name) })
            }
            (abi::PERF_RECORD_MMAP, _) => (halves(running).1, Change::MapCode),
            (abi::PERF_RECORD_SWITCH, _) => (halves(running).1, Change::RunOn(self.cpu?)),
            _ => return None,
        };
        Some(LogRecord { time, thread, change })
    }
}
