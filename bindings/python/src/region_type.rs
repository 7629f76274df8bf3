//! The type `Region`, and the two functions that make one. Most `with` statements make their own, so this is
//! plain C too.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::c;
use crate::calls::{attached, call};
use crate::plain::{Object, definition, raise};

#[repr(C)]
pub struct Region {
    head: ffi::PyObject,
    name: Object,
    /// The UTF-8 that `name` keeps. It has this length, and then its only NUL.
    pub text: c::Text,
    pub length: usize,
    pub is_process_wide: bool,
    pub was_entered: Cell<bool>,
}

/// It holds a reference for ever.
static TYPE: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(ptr::null_mut());
/// The function `region`.
static REGION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

impl Region {
    pub fn name(&self) -> String {
        // SAFETY: the text lasts as long as the region.
        unsafe { c::string(self.text) }
    }

    /// Does the work of `region(name)`, and drops the result.
    #[cold]
    pub fn make_again(&self, py: Python<'_>) {
        // SAFETY: the name lasts as long as the region.
        let name = unsafe { Borrowed::from_ptr(py, self.name) };
        if let Some(make) = REGION.get(py) {
            drop(make.bind(py).call1((name,)));
        }
    }
}

unsafe extern "C" fn make<const IS_PROCESS_WIDE: bool>(_module: Object, name: Object) -> Object {
    let mut length = 0;
    // SAFETY: Python passes a live object, with the thread attached. Each result is tested before it is used, and
    // the type's objects have the size of a `Region`.
    unsafe {
        let text = ffi::PyUnicode_AsUTF8AndSize(name, &mut length);
        if text.is_null() || CStr::from_ptr(text).count_bytes() != length.cast_unsigned() {
            return refuse(Python::assume_attached(), ffi::PyUnicode_Check(name) != 0);
        }
        let object = ffi::PyObject_New::<ffi::PyObject>(TYPE.load(Relaxed));
        if !object.is_null() {
            let (head, name, length) = (object.read(), ffi::Py_NewRef(name), length.cast_unsigned());
            object.cast::<Region>().write(Region {
                head,
                name,
                text,
                length,
                is_process_wide: IS_PROCESS_WIDE,
                was_entered: Cell::new(false),
            });
        }
        object
    }
}

#[cold]
fn refuse(py: Python<'_>, is_string: bool) -> Object {
    attached(py, || drop(PyErr::take(py)));
    raise(
        py,
        match is_string {
            true => PyValueError::new_err("a region's name cannot hold a NUL or a lone surrogate"),
            false => PyTypeError::new_err("a region's name must be a str\n  try: @rawpmc.region(\"name\")"),
        },
    )
}

unsafe extern "C" fn free(object: Object) {
    // SAFETY: `make` made the object, with a reference to its name and one to its type.
    unsafe {
        ffi::Py_DecRef((*object.cast::<Region>()).name);
        ffi::PyObject_Free(object.cast());
        ffi::Py_DecRef(TYPE.load(Relaxed).cast());
    }
}

unsafe extern "C" fn decorate(object: Object, arguments: Object, _keywords: Object) -> Object {
    // SAFETY: Python passes a live `Region` and a live tuple, with the thread attached.
    let (py, given) = unsafe {
        let (py, Region { name, is_process_wide, .. }) = (Python::assume_attached(), &*object.cast());
        (py, (Borrowed::from_ptr(py, *name), *is_process_wide, Borrowed::from_ptr(py, arguments)))
    };
    let decorate =
        || call(&py.import("rawpmc._decorator")?.getattr("decorate")?, &given.into_pyobject(py)?, None);
    attached(py, decorate).map_or_else(|error| raise(py, error), Bound::into_ptr)
}

/// Adds the type and its two functions to `module`, and returns the type.
pub fn add_to<'py>(module: &Bound<'py, PyModule>) -> PyResult<Bound<'py, PyType>> {
    let py = module.py();
    let doc = c"A named region: a context manager, and a decorator of functions.";
    let mut slots = [
        (ffi::Py_tp_dealloc, free as *mut c_void),
        (ffi::Py_tp_call, decorate as *mut c_void),
        (ffi::Py_tp_doc, doc.as_ptr().cast_mut().cast()),
        (0, ptr::null_mut()),
    ]
    .map(|(slot, pfunc)| ffi::PyType_Slot { slot, pfunc });
    let mut spec = ffi::PyType_Spec {
        name: c"rawpmc.Region".as_ptr(),
        basicsize: size_of::<Region>() as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION) as c_uint,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: each slot has a function of its kind, and the name lasts for ever. The result is a new reference.
    let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec)) }?;
    TYPE.store(class.clone().into_ptr().cast(), Relaxed);
    module.add("Region", &class)?;

    let functions: [(_, _, ffi::PyCFunction); 2] = [
        (c"region", c"The region of this name, which counts the thread that enters it.", make::<false>),
        (
            c"process_region",
            c"The region of this name, which counts all threads of the process.",
            make::<true>,
        ),
    ];
    for (name, doc, function) in functions {
        let function = definition(name, doc, ffi::PyMethodDefPointer { PyCFunction: function }, ffi::METH_O);
        // SAFETY: the definition lasts for ever, and its flags fit its function. The result is a new reference.
        let function =
            unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCFunction_New(function, module.as_ptr())) }?;
        function.setattr("__module__", "rawpmc")?;
        module.add(name.to_string_lossy(), function)?;
    }
    let _ = REGION.set(py, module.getattr("region")?.unbind());
    Ok(class.cast_into()?)
}
