//! For `PerfEvent.hpp` and `perf.h`: events in perf's terms, on counters that follow threads.

use std::ffi::c_uint;
use std::sync::{Mutex, PoisonError};

use nix::unistd::gettid;
use perf_event_open_sys::bindings as abi;
use rawpmc::internal::event::Request;
use rawpmc::internal::{Choice, CpuList, Options, affinity};
use rawpmc::{Backend, Counters, Error, Ring, Target};

use super::{announce, options_for, say_once};
use crate::boundary::{array, guarded};
use crate::handle::Handle;

/// `rawpmc_compat_event`.
#[repr(C)]
pub struct PerfEvent {
    kind: u64,
    config: u64,
    /// Bit 0 for user mode, bit 1 for kernel mode.
    rings: c_uint,
}

impl PerfEvent {
    /// Its name in the event tables.
    fn name(&self) -> Option<String> {
        let suffix = [None, Some(":u"), Some(":k"), Some("")][self.rings as usize & 3]?;
        let id = u32::try_from(self.config).ok();
        match u32::try_from(self.kind).ok()? {
            abi::PERF_TYPE_HARDWARE => Some(format!("{}{suffix}", hardware(id?)?)),
            abi::PERF_TYPE_HW_CACHE => Some(format!("{}{suffix}", cache(id?)?)),
            abi::PERF_TYPE_RAW => Some(format!("r{:x}{suffix}", self.config)),
            abi::PERF_TYPE_SOFTWARE if suffix.is_empty() => software(id?).map(String::from),
            _ => None,
        }
    }
}

fn hardware(id: u32) -> Option<&'static str> {
    Some(match id {
        abi::PERF_COUNT_HW_CPU_CYCLES => "cycles",
        abi::PERF_COUNT_HW_INSTRUCTIONS => "instructions",
        abi::PERF_COUNT_HW_CACHE_REFERENCES => "llc-references",
        abi::PERF_COUNT_HW_CACHE_MISSES => "llc-misses",
        abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS => "branches",
        abi::PERF_COUNT_HW_BRANCH_MISSES => "branch-misses",
        abi::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND => "frontend-stall-cycles",
        abi::PERF_COUNT_HW_REF_CPU_CYCLES => "ref-cycles",
        _ => return None,
    })
}

fn cache(id: u32) -> Option<&'static str> {
    use abi::{
        PERF_COUNT_HW_CACHE_OP_READ as READ, PERF_COUNT_HW_CACHE_OP_WRITE as WRITE,
        PERF_COUNT_HW_CACHE_RESULT_ACCESS as ACCESS, PERF_COUNT_HW_CACHE_RESULT_MISS as MISS,
    };
    Some(match (id & 0xff, id >> 8 & 0xff, id >> 16) {
        (abi::PERF_COUNT_HW_CACHE_L1D, READ, ACCESS) => "l1d-loads",
        (abi::PERF_COUNT_HW_CACHE_L1D, READ, MISS) => "l1d-misses",
        (abi::PERF_COUNT_HW_CACHE_L1D, WRITE, ACCESS) => "l1d-stores",
        (abi::PERF_COUNT_HW_CACHE_L1I, READ, MISS) => "l1i-misses",
        (abi::PERF_COUNT_HW_CACHE_DTLB, READ, MISS) => "dtlb-load-misses",
        (abi::PERF_COUNT_HW_CACHE_ITLB, READ, MISS) => "itlb-misses",
        (abi::PERF_COUNT_HW_CACHE_BPU, READ, ACCESS) => "branches",
        (abi::PERF_COUNT_HW_CACHE_BPU, READ, MISS) => "branch-misses",
        _ => return None,
    })
}

fn software(id: u32) -> Option<&'static str> {
    Some(match id {
        abi::PERF_COUNT_SW_TASK_CLOCK => "task-clock",
        abi::PERF_COUNT_SW_PAGE_FAULTS => "page-faults",
        abi::PERF_COUNT_SW_CONTEXT_SWITCHES => "context-switches",
        _ => return None,
    })
}

/// Both headers open counters for each region, perhaps inside another, so each list of events is
/// looked up in the tables only once.
fn choice(options: &Options, cpus: CpuList) -> Result<Choice, Error> {
    type Key = (Request, Option<Ring>, CpuList);
    static KNOWN: Mutex<Vec<(Key, Choice)>> = Mutex::new(Vec::new());
    let key = (options.request.clone(), options.ring, cpus);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, choice)) = known.iter().find(|(known, _)| *known == key) {
        return Ok(choice.clone());
    }
    let choice = Choice::new(options, &key.2)?;
    known.push((key, choice.clone()));
    Ok(choice)
}

fn open(options: &Options, target: Target) -> Result<Counters, Error> {
    match (options.backend, target) {
        (Some(Backend::Raw | Backend::Clock), _) => Counters::open(options, target),
        (_, Target::ThreadOnCpu(cpu)) => Counters::of(&choice(options, CpuList::of(cpu))?, target),
        _ => Counters::of(&choice(options, affinity::allowed(gettid())?)?, target),
    }
}

/// Opens both rings if it may, and else user mode.
fn open_widest(header: &str, options: &Options, target: Target) -> Result<Counters, Error> {
    let in_ring = |ring| open(&Options { ring: Some(ring), ..options.clone() }, target);
    let widest = in_ring(options.ring.unwrap_or(Ring::All))?;
    if options.ring.is_some() || widest.backend() == Backend::Perf {
        return Ok(widest);
    }
    let user = in_ring(Ring::User)?;
    if user.backend() == Backend::Perf {
        let cure = "sudo sysctl kernel.perf_event_paranoid=1";
        say_once(header, &format!("kernel mode may not be counted, so only user mode is; try: {cure}"));
    }
    Ok(user)
}

fn open_columns(
    header: &'static str,
    events: &[PerfEvent],
    cpu: Option<usize>,
    open: impl FnOnce(&Options) -> Result<Counters, Error>,
) -> Option<Box<Handle>> {
    let name = |event: &PerfEvent| {
        event.name().unwrap_or_else(|| {
            let what = format!("the event of type {} and config {:#x}", event.kind, event.config);
            say_once(header, &format!("Absent: {what}: the tables have no equal; try: PERF_TYPE_RAW"));
            String::new()
        })
    };
    let names: Vec<String> = events.iter().map(name).collect();
    let known: Vec<String> = names.iter().filter(|name| !name.is_empty()).cloned().collect();
    if known.is_empty() {
        return None;
    }
    announce(header, names, cpu, options_for(known).and_then(|options| open(&options)).map(Handle::following))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_compat_open_with_children(
    events: *const PerfEvent,
    count: usize,
) -> Option<Box<Handle>> {
    const HEADER: &str = "PerfEvent.hpp";
    let widest = |options: &Options| open_widest(HEADER, options, Target::ThreadAndChildren);
    // SAFETY: the header's promise.
    guarded(|| Ok(open_columns(HEADER, unsafe { array(events, count) }, None, widest))).ok()?
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_compat_open_on_cpu(
    events: *const PerfEvent,
    count: usize,
    cpu: usize,
) -> Option<Box<Handle>> {
    let cpu = Some(cpu).filter(|&cpu| cpu != usize::MAX);
    let target = cpu.map_or(Target::Thread(gettid().as_raw().cast_unsigned()), Target::ThreadOnCpu);
    let on_cpu = |options: &Options| open(options, target);
    // SAFETY: the header's promise.
    guarded(|| Ok(open_columns("perf.h", unsafe { array(events, count) }, cpu, on_cpu))).ok()?
}
