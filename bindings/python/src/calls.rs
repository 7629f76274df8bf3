//! Calls from here back into Python, which must hold while the interpreter ends.

use std::hint::black_box;
use std::{mem, ptr, thread};

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

type Call = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;

unsafe extern "C-unwind" {
    fn PyObject_Call(function: *mut PyObject, tuple: *mut PyObject, keywords: *mut PyObject)
    -> *mut PyObject;
}

/// Before 3.14, Python ends a daemon thread at exit by unwinding its stack, and a frame of Rust would then abort
/// the process. So the thread stops here for ever, as later versions make it do.
struct StopUnwinding;

impl Drop for StopUnwinding {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

/// Calls a function that may be written in Python.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    // PyO3 declares the same symbol as never unwinding, and the compiler must not act on that.
    let call = black_box(PyObject_Call as Call);
    let guard = StopUnwinding;
    // SAFETY: the objects are alive and of the right types. The result is a new reference, or null.
    unsafe {
        let result =
            call(function.as_ptr(), arguments.as_ptr(), keywords.map_or(ptr::null_mut(), Bound::as_ptr));
        mem::forget(guard);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// Does the same for an attribute of `owner` that takes no arguments.
pub fn call_method<'py>(
    owner: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    call(&owner.getattr(name)?, &PyTuple::empty(owner.py()), None)
}

/// Tells PyO3 that the thread is attached, while `step` runs. `Python::attach` would panic once the interpreter
/// has begun to end, and a `__del__` may still enter a region then.
pub fn attached<T>(_proof: Python<'_>, step: impl FnOnce() -> T) -> T {
    // SAFETY: the thread is attached already.
    unsafe { Python::attach_unchecked(|_| step()) }
}
