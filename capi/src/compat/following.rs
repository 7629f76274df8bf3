//! For `PerfEvent.hpp` and `perf.h`: events in perf's terms, on counters that follow threads.

use std::ffi::c_uint;

use nix::unistd::gettid;
use rawpmc::{Backend, Error, Ring, Target};
use rawpmc_linux::counters::{Counters, GenericEvent};
use rawpmc_linux::options::Options;

use super::{announce, options_for, say_once, say_only_user_mode};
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
    fn generic(&self) -> Option<GenericEvent> {
        let ring =
            [None, Some(Some(Ring::User)), Some(Some(Ring::Kernel)), Some(None)][self.rings as usize & 3]?;
        Some(GenericEvent { perf_type: self.kind.try_into().ok()?, config: self.config, ring })
    }
}

/// Counts user and kernel mode if this user may, and otherwise user mode only.
fn open_widest(header: &str, events: &[GenericEvent], options: &Options) -> Result<Counters, Error> {
    let in_ring = |ring| {
        Counters::of_generic(
            events,
            &Options { ring: Some(ring), ..options.clone() },
            Target::ThreadAndChildren,
        )
    };
    let widest = in_ring(options.ring.unwrap_or(Ring::All))?;
    if options.ring.is_some() || widest.backend() == Backend::Perf {
        return Ok(widest);
    }
    drop(widest);
    let user = in_ring(Ring::User)?;
    if user.backend() == Backend::Perf {
        say_only_user_mode(header);
    }
    Ok(user)
}

fn open_columns(
    header: &'static str,
    events: &[PerfEvent],
    cpu: Option<usize>,
    open: impl FnOnce(&[GenericEvent], &Options) -> Result<Counters, Error>,
) -> Option<Box<Handle>> {
    let name = |event: &PerfEvent| {
        event.generic().map(|generic| generic.name()).unwrap_or_else(|| {
            let what = format!("the event of type {} and config {:#x}", event.kind, event.config);
            say_once(header, &format!("Absent: {what}: it has no valid type, or counts in no mode"));
            String::new()
        })
    };
    let names: Vec<String> = events.iter().map(name).collect();
    let valid: Vec<GenericEvent> = events.iter().filter_map(PerfEvent::generic).collect();
    let opened = options_for(Vec::new()).and_then(|options| open(&valid, &options));
    announce(header, names, cpu, opened.map(Handle::following))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_compat_open_with_children(
    events: *const PerfEvent,
    count: usize,
) -> Option<Box<Handle>> {
    const HEADER: &str = "PerfEvent.hpp";
    let widest = |events: &[GenericEvent], options: &Options| open_widest(HEADER, events, options);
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
    let on_cpu = |events: &[GenericEvent], options: &Options| Counters::of_generic(events, options, target);
    // SAFETY: the header's promise.
    guarded(|| Ok(open_columns("perf.h", unsafe { array(events, count) }, cpu, on_cpu))).ok()?
}
