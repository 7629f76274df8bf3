//! Named regions.
//!
//! The library keeps a stack of open calls, and this keeps a copy that says which `with` each belongs to. A call
//! that interleaves with another is *abandoned*: it ends at once as invalid, and its `__exit__` then does nothing.
//!
//! `__enter__` and `__exit__` pause the counting first, so their own work is in no region.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{ffi, intern};

use crate::c;
use crate::calls::{attached, call, call_method};
use crate::plain::{self, Object, answer, raise};
use crate::region_type::{self, Region};
use crate::tasks::{self, TaskCall};

/// The address of a call's `Region`, and the number of its task or 0.
type Key = (usize, usize);

struct Call {
    key: Key,
    in_task: Option<TaskCall>,
    /// Whether other tasks were in regions when it began. Their work is in it if its task is then suspended.
    is_among_others: bool,
}

impl Call {
    fn outside_loop(address: usize) -> Self {
        Self { key: (address, 0), in_task: None, is_among_others: false }
    }
}

struct Calls {
    /// Outermost first.
    open: Vec<Call>,
    /// How many abandoned calls of each key have yet to see their `__exit__`.
    abandoned: BTreeMap<Key, usize>,
}

thread_local! {
    /// Nothing that could enter a region runs while it is borrowed.
    static CALLS: RefCell<Calls> = const { RefCell::new(Calls { open: Vec::new(), abandoned: BTreeMap::new() }) };
}

impl Calls {
    /// Abandons the open call at `index`, and all inside it. The counting is paused before and after.
    fn abandon_from(&mut self, index: usize, paused: &mut c::Handle) {
        for _ in index..self.open.len() {
            // SAFETY: it is the thread's last pause. The call cannot fail.
            let _ = unsafe { c::rawpmc_region_abandon(*paused) };
            *paused = c::rawpmc_region_pause();
        }
        self.forget_from(index);
    }

    fn forget_from(&mut self, index: usize) {
        for call in self.open.drain(index..) {
            *self.abandoned.entry(call.key).or_default() += 1;
        }
    }

    /// `key` if a call has it, or else that of any call of its region. An `ExitStack` may end a call in another
    /// task than the one that began it.
    fn find(&self, key: Key) -> Option<Key> {
        let keys = || self.open.iter().rev().map(|call| call.key).chain(self.abandoned.keys().copied());
        let is_known = self.abandoned.contains_key(&key) || self.open.iter().any(|call| call.key == key);
        if is_known { Some(key) } else { keys().find(|other| other.0 == key.0) }
    }

    /// Takes the call with this key, and returns it if it is the innermost. Any other is abandoned, or was.
    fn take(&mut self, key: Key, paused: &mut c::Handle) -> Option<Call> {
        match self.open.iter().rposition(|call| call.key == key) {
            Some(index) if index + 1 == self.open.len() => return self.open.pop(),
            Some(index) => self.abandon_from(index, paused),
            None => {}
        }
        let remaining = self.abandoned.remove(&key)? - 1;
        self.abandoned.extend((remaining > 0).then_some((key, remaining)));
        None
    }
}

/// Makes the call of a region that may be entered in an event loop, and abandons those of other tasks.
#[cold]
fn call_in_loop(py: Python<'_>, address: usize, paused: &mut c::Handle) -> PyResult<Call> {
    let Some(in_task) = TaskCall::begin(py)? else { return Ok(Call::outside_loop(address)) };
    let task = in_task.task(py)?;
    let is_among_others = CALLS.with_borrow_mut(|calls| {
        let others = calls.open.iter().position(|call| ![0, task].contains(&call.key.1));
        others.into_iter().for_each(|index| calls.abandon_from(index, paused));
        !calls.abandoned.is_empty()
    });
    Ok(Call { key: (address, task), in_task: Some(in_task), is_among_others })
}

/// Ends a call that is in a task, or is not the innermost.
#[cold]
fn end_with_care(py: Python<'_>, address: usize, region: &Region, mut paused: c::Handle) -> PyResult<()> {
    let key = (address, tasks::current_task(py)?);
    let not_open =
        || PyRuntimeError::new_err(format!("region `{}` is not open on this thread", region.name()));
    let key = CALLS.with_borrow(|calls| calls.find(key)).ok_or_else(not_open)?;
    let Some(call) = CALLS.with_borrow_mut(|calls| calls.take(key, &mut paused)) else {
        if !is_any_open() {
            return Ok(());
        }
        // SAFETY: it is the thread's last pause. On a thread that has begun, this only ends that pause.
        return unsafe { c::rawpmc_marker_begin_thread(paused, empty_regions) }.check();
    };
    let was_suspended = call.in_task.is_some_and(|call| call.was_suspended(py));
    // SAFETY: it is the thread's last pause, and the name has this length.
    let status = unsafe {
        if was_suspended && call.is_among_others {
            c::rawpmc_region_abandon(paused)
        } else if was_suspended && !region.is_process_wide {
            c::rawpmc_region_leave_suspended(paused)
        } else {
            c::rawpmc_region_leave(paused, region.text, region.length)
        }
    };
    status.check()
}

fn is_any_open() -> bool {
    CALLS.with_borrow(|calls| !calls.open.is_empty())
}

/// Runs empty `with` statements, so that the library can subtract the interpreter's part of a region.
extern "C" fn empty_regions(nested: bool) {
    // SAFETY: the library calls this from within `enter`.
    let py = unsafe { Python::assume_attached() };
    attached(py, || {
        // Nothing can be imported once the interpreter is ending.
        let Ok(module) = py.import("rawpmc._calibration") else { return empty_regions_in_c(nested) };
        let function = if nested { intern!(py, "nested_regions") } else { intern!(py, "empty_region") };
        let Err(error) = call_method(&module, function) else { return };
        // No exception can pass through the library. Ctrl-C must not be lost, so it is raised again until the
        // program's own code gets it.
        if error.is_instance_of::<PyKeyboardInterrupt>(py) {
            // SAFETY: it only sets a flag.
            unsafe { ffi::PyErr_SetInterrupt() };
        } else {
            error.write_unraisable(py, None);
        }
        empty_regions_in_c(nested);
    });
}

/// The library needs its empty regions even if Python cannot run them. Too little is then subtracted.
fn empty_regions_in_c(nested: bool) {
    let name = c"empty".as_ptr();
    // SAFETY: the name is a string. With one, neither call can fail.
    unsafe {
        let _ = c::rawpmc_region_start(name);
        nested.then(|| empty_regions_in_c(false));
        let _ = c::rawpmc_region_stop(name);
    }
}

unsafe extern "C" fn enter(object: Object, _: Object) -> Object {
    // SAFETY: Python calls a method with the thread attached, and has checked the type of `self`.
    let (py, region) = unsafe { (Python::assume_attached(), &*object.cast::<Region>()) };
    // The library takes the cost of a whole `with region(name)` off the region around it. For an object that
    // is used again, that would take off instructions that never ran.
    if region.was_entered.replace(true) && is_any_open() {
        region.make_again(py);
    }
    let mut paused = c::rawpmc_region_pause();
    let mut call = Call::outside_loop(object.addr());
    if tasks::may_be_in_loop(py) {
        match attached(py, || call_in_loop(py, object.addr(), &mut paused)) {
            Ok(in_loop) => call = in_loop,
            Err(error) => return raise(py, error),
        }
    }
    CALLS.with_borrow_mut(|calls| calls.open.push(call));
    // SAFETY: the pause is this thread's, and the name has this length. With a name, neither call can fail.
    unsafe {
        let _ = match region.is_process_wide {
            true => c::rawpmc_process_region_enter(paused, empty_regions, region.text),
            false => c::rawpmc_region_enter(paused, empty_regions, region.text, region.length),
        };
        ffi::Py_NewRef(object)
    }
}

unsafe extern "C" fn exit(object: Object, _: *mut Object, _: isize) -> Object {
    let paused = c::rawpmc_region_pause();
    // SAFETY: as in `enter`.
    let (py, region) = unsafe { (Python::assume_attached(), &*object.cast::<Region>()) };
    let is_plain = |call: &mut Call| call.key == (object.addr(), 0);
    let outcome = if CALLS.with_borrow_mut(|calls| calls.open.pop_if(is_plain).is_some()) {
        // SAFETY: the pause is this thread's, and the name has this length.
        unsafe { c::rawpmc_region_leave(paused, region.text, region.length) }.check()
    } else {
        attached(py, || end_with_care(py, object.addr(), region, paused))
    };
    // SAFETY: the thread is attached.
    unsafe { answer(outcome, ffi::Py_None()) }
}

/// Calls `function` in `region`. In Python, passing the arguments on would cost more than a short function does.
#[pyfunction]
fn call_in<'py>(
    region: &Bound<'py, PyAny>,
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let exit = region.getattr(intern!(region.py(), "__exit__"))?;
    let _entered = region.call_method0(intern!(region.py(), "__enter__"))?;
    let outcome = call(function, arguments, Some(keywords));
    exit.call0().and(outcome)
}

/// Ends the call of `region` as invalid if it is the innermost, since its work has failed.
#[pyfunction]
fn cut_short(region: &Bound<'_, PyAny>) {
    CALLS.with_borrow_mut(|calls| {
        if calls.open.last().is_some_and(|call| call.key.0 == region.as_ptr().addr()) {
            // SAFETY: it gets the pause just before it. It cannot fail.
            let _ = unsafe { c::rawpmc_region_cut_short(c::rawpmc_region_pause()) };
            calls.forget_from(calls.open.len() - 1);
        }
    });
}

/// Declares that this thread's open regions do `amount` more of `unit`, such as "flops" or "bytes".
#[pyfunction]
fn work(unit: CString, amount: u64) -> PyResult<()> {
    // SAFETY: the unit is a string.
    unsafe { c::rawpmc_work(unit.as_ptr(), amount) }.check()
}

/// A forked child has none of its parent's open regions or counters.
#[pyfunction]
fn after_fork() {
    tasks::FORKS.fetch_add(1, Relaxed);
    CALLS.with_borrow_mut(|calls| calls.forget_from(0));
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    plain::add_enter_and_exit(&region_type::add_to(module)?, enter, exit)?;
    module.add_function(wrap_pyfunction!(call_in, module)?)?;
    module.add_function(wrap_pyfunction!(cut_short, module)?)?;
    module.add_function(wrap_pyfunction!(work, module)?)?;
    module.add_function(wrap_pyfunction!(after_fork, module)?)
}
