//! Functions that Python calls with no wrapper of PyO3's, which would cost more than the reading of the counters.
//!
//! PyO3 does not know that such a function's thread is attached. So a rare path that needs more than a token calls
//! [`attached`].

use std::ffi::{CStr, c_int};
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::calls::attached;

pub type Object = *mut ffi::PyObject;

/// What a function returns to Python: a new reference to `result`, or null with the exception set.
///
/// # Safety
///
/// The thread is attached, and `result` is alive.
#[inline(always)]
pub unsafe fn answer(outcome: PyResult<()>, result: Object) -> Object {
    // SAFETY: the caller's promise.
    unsafe {
        outcome.map_or_else(|error| raise(Python::assume_attached(), error), |()| ffi::Py_NewRef(result))
    }
}

#[cold]
pub fn raise(py: Python<'_>, error: PyErr) -> Object {
    attached(py, || error.restore(py));
    ptr::null_mut()
}

pub fn definition(
    name: &'static CStr,
    doc: &'static CStr,
    ml_meth: ffi::PyMethodDefPointer,
    ml_flags: c_int,
) -> *mut ffi::PyMethodDef {
    Box::leak(Box::new(ffi::PyMethodDef { ml_name: name.as_ptr(), ml_meth, ml_flags, ml_doc: doc.as_ptr() }))
}

/// Makes `class` a context manager. Python checks the type of `self` before it calls either function.
pub fn add_enter_and_exit(
    class: &Bound<'_, PyType>,
    enter: ffi::PyCFunction,
    exit: ffi::PyCFunctionFast,
) -> PyResult<()> {
    let enter = (c"__enter__", ffi::PyMethodDefPointer { PyCFunction: enter }, ffi::METH_NOARGS);
    let exit = (c"__exit__", ffi::PyMethodDefPointer { PyCFunctionFast: exit }, ffi::METH_FASTCALL);
    for (name, function, flags) in [enter, exit] {
        let method = definition(name, c"", function, flags);
        // SAFETY: the definition lasts for ever, and its flags fit its function. The result is a new reference.
        let descriptor = unsafe {
            Bound::from_owned_ptr_or_err(class.py(), ffi::PyDescr_NewMethod(class.as_type_ptr(), method))
        };
        class.setattr(name.to_string_lossy(), descriptor?)?;
    }
    Ok(())
}
