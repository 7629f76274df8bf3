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
use pyo3::{ffi, intern};

use crate::c;
use crate::plain::{self, Object, answer, raise};
use crate::region_type::{self, Region};
use crate::tasks::{self, TaskCall};

/// The address of a call's `Region`, and the number of its task or 0.
type Key = (usize, usize);

struct Call {
    key: Key,
    in_task: Option<TaskCall>,
}

struct Calls {
    /// Outermost first.
    open: Vec<Call>,
    abandoned: BTreeMap<Key, Vec<Option<TaskCall>>>,
}

thread_local! {
    /// No Python code runs while it is borrowed.
    static CALLS: RefCell<Calls> = const { RefCell::new(Calls { open: Vec::new(), abandoned: BTreeMap::new() }) };
}

impl Calls {
    /// Abandons the open call at `index`, and all inside it.
    fn abandon_from(&mut self, index: usize) {
        for _ in index..self.open.len() {
            // SAFETY: it gets the pause just before it. It cannot fail.
            let _ = unsafe { c::rawpmc_region_abandon(c::rawpmc_region_pause()) };
        }
        // That has begun a new stretch, and the caller expects the counting to be paused.
        c::rawpmc_region_pause();
        self.forget_from(index);
    }

    fn forget_from(&mut self, index: usize) {
        for call in self.open.drain(index..) {
            self.abandoned.entry(call.key).or_default().push(call.in_task);
        }
    }

    /// Takes the call with this key, or else any of its region. It also says whether that is to be left normally.
    fn take(&mut self, key: Key) -> Option<(Option<TaskCall>, bool)> {
        let of_region = (key.0, 0)..=(key.0, usize::MAX);
        let is_known = self.abandoned.contains_key(&key) || self.open.iter().any(|call| call.key == key);
        let key = if is_known {
            key
        } else {
            let open = self.open.iter().rev().map(|call| call.key).find(|key| of_region.contains(key));
            open.or_else(|| Some(*self.abandoned.range(of_region).next()?.0))?
        };
        match self.open.iter().rposition(|call| call.key == key) {
            Some(index) if index + 1 == self.open.len() => return Some((self.open.pop()?.in_task, true)),
            Some(index) => self.abandon_from(index),
            None => {}
        }
        let mut calls = self.abandoned.remove(&key)?;
        let call = calls.pop()?;
        self.abandoned.extend((!calls.is_empty()).then_some((key, calls)));
        Some((call, false))
    }
}

/// Makes the call of a region that may be entered in an event loop, and abandons those of other tasks.
#[cold]
fn call_in_loop(py: Python<'_>, address: usize) -> PyResult<Call> {
    let Some(in_task) = TaskCall::begin(py)? else { return Ok(Call { key: (address, 0), in_task: None }) };
    let task = in_task.task(py)?;
    CALLS.with_borrow_mut(|calls| {
        let others = calls.open.iter().position(|call| ![0, task].contains(&call.key.1));
        others.into_iter().for_each(|index| calls.abandon_from(index));
    });
    Ok(Call { key: (address, task), in_task: Some(in_task) })
}

/// Ends a call that is in a task, or is not the innermost. It returns true if that is yet to be left normally.
#[cold]
fn end_with_care(py: Python<'_>, address: usize, region: &Region) -> PyResult<bool> {
    let key = (address, tasks::current_task(py)?);
    let not_open =
        || PyRuntimeError::new_err(format!("region `{}` is not open on this thread", region.name()));
    let (in_task, is_open) = CALLS.with_borrow_mut(|calls| calls.take(key)).ok_or_else(not_open)?;
    if in_task.is_some_and(|call| call.end(py)) && is_open {
        // SAFETY: it gets the pause just before it.
        return unsafe { c::rawpmc_region_abandon(c::rawpmc_region_pause()) }.check().map(|()| false);
    }
    Ok(is_open)
}

/// Runs empty `with` statements, so that the library can subtract the interpreter's part of a region.
extern "C" fn empty_regions(nested: bool) {
    Python::attach(|py| {
        let function = if nested { intern!(py, "nested_regions") } else { intern!(py, "empty_region") };
        let outcome = py.import("rawpmc._calibration").and_then(|module| module.call_method0(function));
        // No exception can pass through the library. Ctrl-C must not be lost, so it is raised again until the
        // program's own code gets it.
        match outcome {
            // SAFETY: it only sets a flag.
            Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => unsafe {
                ffi::PyErr_SetInterrupt()
            },
            Err(error) => error.write_unraisable(py, None),
            Ok(_) => {}
        }
    });
}

unsafe extern "C" fn enter(object: Object, _: Object) -> Object {
    let paused = c::rawpmc_region_pause();
    // SAFETY: Python calls a method with the thread attached, and has checked the type of `self`.
    let (py, region) = unsafe { (Python::assume_attached(), &*object.cast::<Region>()) };
    let mut call = Call { key: (object.addr(), 0), in_task: None };
    if tasks::may_be_in_loop(py) {
        match Python::attach(|py| call_in_loop(py, object.addr())) {
            Ok(in_loop) => call = in_loop,
            Err(error) => return raise(error),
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
    // SAFETY: Python has checked the type of `self`.
    let region = unsafe { &*object.cast::<Region>() };
    let is_plain = |call: &mut Call| call.key == (object.addr(), 0);
    if !CALLS.with_borrow_mut(|calls| calls.open.pop_if(is_plain).is_some()) {
        match Python::attach(|py| end_with_care(py, object.addr(), region)) {
            Ok(true) => {}
            // SAFETY: the thread is attached.
            outcome => return unsafe { answer(outcome.map(drop), ffi::Py_None()) },
        }
    }
    // SAFETY: the pause is this thread's, the name has this length, and the thread is attached.
    unsafe { answer(c::rawpmc_region_leave(paused, region.text, region.length).check(), ffi::Py_None()) }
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
    module.add_function(wrap_pyfunction!(work, module)?)?;
    module.add_function(wrap_pyfunction!(after_fork, module)?)
}
