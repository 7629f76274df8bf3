//! For `metrics.h`: the events that `rawpmc setup` programmed, and handles that are cheap to get.
//!
//! That header's `Metrics` may be made by the million, before the thread is pinned, or for another
//! thread. So it borrows a handle for each region, from a pool of the thread that runs it.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use nix::unistd::gettid;
use rawpmc::{Backend, Ring};
use rawpmc_linux::affinity;
use rawpmc_model::events::{DEFAULT_EVENTS, DEFAULT_LABELS};
use rawpmc_model::record::Record;
use rawpmc_model::{Counter, Origin};

use super::{announce, options_for, say_once};
use crate::boundary::{In, NO_COUNT, Text, array, c_string, guarded};
use crate::handle::{EmptyRegion, Handle, View};

const HEADER: &str = "metrics.h";
/// How many handles are opened at once, so that a region does not count the opening of those nested in it.
const SPARE_HANDLES: usize = 4;
/// The code of reference cycles in the header, and in perf.
const REF_CYCLES: (u64, u64) = (0x013c, 0x0300);

/// Where no CPU is set up, the rows are the default events. These are their codes and counters on Skylake.
const DEFAULT_CODES: [(u64, Counter); 6] = [
    (0x00c0, Counter::Fixed(0)),
    (0x003c, Counter::Fixed(1)),
    (REF_CYCLES.0, Counter::Fixed(2)),
    (0x412e, Counter::General(0)),
    (0x3f24, Counter::General(1)),
    (0xff24, Counter::General(2)),
];

struct TableRow {
    name: String,
    label: CString,
    code: u64,
    selector: u64,
}

/// The rows stay the same for the life of the process, since programs index them.
struct Table {
    rows: Vec<TableRow>,
    ring: Option<Ring>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| nearest_record().map_or_else(Table::of_defaults, Table::of));

thread_local! {
    #[expect(clippy::vec_box, reason = "C holds their addresses")]
    static IDLE: RefCell<Vec<Box<Handle>>> = const { RefCell::new(Vec::new()) };
}

/// The record of a CPU that this thread may run on, or else of any.
fn nearest_record() -> Option<Record> {
    let allowed = affinity::allowed(gettid()).unwrap_or_default();
    let cpu = rawpmc_linux::set_up::set_up_cpus().iter().min_by_key(|&cpu| !allowed.contains(cpu))?;
    rawpmc_linux::set_up::load_record(cpu).ok()?
}

impl Table {
    fn of_defaults() -> Self {
        let events = DEFAULT_EVENTS.iter().zip(DEFAULT_LABELS).zip(DEFAULT_CODES);
        let rows = events.map(|((&name, label), (code, counter))| TableRow {
            name: name.into(),
            label: c_string(label),
            code,
            selector: counter.rdpmc_index().into(),
        });
        Self { rows: rows.collect(), ring: None }
    }

    fn of(record: Record) -> Self {
        let rows = record.selection.events.iter().enumerate().map(|(index, event)| {
            let programmed = record.counters.iter().find(|counter| counter.event == index);
            TableRow {
                name: event.name.clone(),
                label: c_string(&event.label),
                code: match event.source {
                    Origin::Hardware(encoding) if encoding.config == REF_CYCLES.1 => REF_CYCLES.0,
                    Origin::Hardware(encoding) => encoding.config,
                    Origin::Software(_) | Origin::Kernel(_) => NO_COUNT,
                },
                selector: programmed.map_or(NO_COUNT, |programmed| programmed.counter.rdpmc_index().into()),
            }
        });
        Self { rows: rows.collect(), ring: Some(record.ring) }
    }
}

fn open<'a>(names: impl Iterator<Item = &'a str>, empty_region: EmptyRegion) -> Option<Box<Handle>> {
    let names: Vec<String> = names.map(String::from).collect();
    let opened = options_for(names.clone()).and_then(|mut options| {
        options.ring = options.ring.or(TABLE.ring);
        Handle::open(&options, empty_region)
    });
    let handle = announce(HEADER, names, None, opened)?;
    let view = handle.view().ok()?;
    let report = view.report("");
    if let View::Own(metrics) = &view {
        rawpmc::ffi::why_not_raw(metrics).inspect(|why| say_once(HEADER, &why.reason().to_string()));
    }
    if report.backend != Backend::Clock && report.ring != Ring::All {
        let cure = "sudo rawpmc setup --ring all";
        say_once(HEADER, &format!("only {} mode is counted; for both modes, try: {cure}", report.ring));
    }
    drop(view);
    Some(handle)
}

/// Takes a handle from the pool. It allocates only if the pool has no handle for these events.
fn borrow<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    empty_region: EmptyRegion,
) -> Option<Box<Handle>> {
    let fits = |handle: &Handle| {
        handle.columns.as_ref().is_some_and(|columns| columns.names.iter().eq(names.clone()))
    };
    let open = || open(names.clone(), empty_region);
    let from_pool = IDLE.try_with(|idle| {
        let mut idle = idle.borrow_mut();
        idle.retain(
            |handle| matches!(handle.view(), Ok(View::Own(metrics)) if !rawpmc::ffi::is_orphaned(metrics)),
        );
        match idle.iter().rposition(|handle| fits(handle)) {
            Some(index) => Some(idle.remove(index)),
            None => {
                let handle = open()?;
                idle.extend((1..SPARE_HANDLES).map_while(|_| open()));
                Some(handle)
            }
        }
    });
    from_pool.unwrap_or_else(|_| open())
}

/// `rawpmc_compat_row`.
#[repr(C)]
pub struct CRow {
    label: *const c_char,
    code: u64,
    selector: u64,
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_set_up_row(index: usize) -> CRow {
    match guarded(|| Ok(TABLE.rows.get(index))) {
        Ok(Some(row)) => CRow { label: row.label.as_ptr(), code: row.code, selector: row.selector },
        _ => CRow { label: ptr::null(), code: NO_COUNT, selector: NO_COUNT },
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_compat_borrow(
    events: *const Text,
    count: usize,
    empty_region: EmptyRegion,
) -> Option<Box<Handle>> {
    let take = || {
        // SAFETY: the header's promise.
        Ok(match unsafe { array(events, count) } {
            [] => borrow(TABLE.rows.iter().map(|row| &row.name[..]), empty_region),
            events => {
                borrow(events.iter().map(|event| event.get("event").unwrap_or("?").trim()), empty_region)
            }
        })
    };
    guarded(take).ok()?
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_share(handle: In<'_, Handle>) {
    if let Some(columns) = handle.and_then(|handle| handle.columns.as_ref()) {
        columns.sharers.fetch_add(1, Ordering::Relaxed);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_compat_give_back(handle: Option<NonNull<Handle>>) {
    let Some(handle) = handle else { return };
    // SAFETY: the header's promise that the caller still holds it.
    let Some(columns) = &unsafe { handle.as_ref() }.columns else { return };
    let is_stale = columns.is_stale.load(Ordering::Relaxed);
    if columns.sharers.fetch_update(Ordering::AcqRel, Ordering::Acquire, |n| n.checked_sub(1)).is_ok() {
        return;
    }
    // SAFETY: `rawpmc_compat_borrow` gave it out as a box, and nobody else holds it.
    let handle = unsafe { Box::from_raw(handle.as_ptr()) };
    let _ = guarded(|| {
        let is_ours = handle.view().is_ok();
        // If the thread has moved or the set-up has changed, the idle handles are as stale as this one.
        let _ = IDLE.try_with(|idle| match (is_ours, is_stale) {
            (true, true) => idle.borrow_mut().clear(),
            (true, false) => idle.borrow_mut().push(handle),
            (false, _) => {}
        });
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_allows_rdpmc(handle: In<'_, Handle>) -> bool {
    let check = || {
        let is_raw =
            handle.and_then(|handle| handle.view().ok()).is_some_and(|view| view.backend() == Backend::Raw);
        if !is_raw {
            let cause = "_rdpmc reads nothing, so its differences are 0: the thread is not pinned to a CPU that is set up";
            say_once(HEADER, &format!("{cause}; try: sudo rawpmc setup -c CPU, then taskset -c CPU"));
        }
        Ok(is_raw)
    };
    guarded(check).unwrap_or(false)
}
