//! The type `Region`, and the two functions that make one. Most `with` statements make their own, so this is
//! plain C too.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::c;
use crate::plain::{Object, definition, raise};

#[repr(C)]
pub struct Region {
    head: ffi::PyObject,
    name: Object,
    /// The UTF-8 that `name` keeps. It has this length, and then its only NUL.
    pub text: c::Text,
    pub length: usize,
    pub is_process_wide: bool,
}

/// It holds a reference for ever.
static TYPE: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(ptr::null_mut());

impl Region {
    pub fn name(&self) -> String {
        // SAFETY: the text lasts as long as the region.
        unsafe { c::string(self.text) }
    }
}

unsafe extern "C" fn make<const IS_PROCESS_WIDE: bool>(_module: Object, name: Object) -> Object {
    let mut length = 0;
    // SAFETY: Python passes a live object, with the thread attached. Each result is tested before it is used, and
    // the type's objects have the size of a `Region`.
    unsafe {
        let text = ffi::PyUnicode_AsUTF8AndSize(name, &mut length);
        if text.is_null() || CStr::from_ptr(text).count_bytes() != length.cast_unsigned() {
            return refuse(ffi::PyUnicode_Check(name) != 0);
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
            });
        }
        object
    }
}

#[cold]
fn refuse(is_string: bool) -> Object {
    Python::attach(|py| drop(PyErr::take(py)));
    raise(match is_string {
        true => PyValueError::new_err("a region's name cannot hold a NUL or a lone surrogate"),
        false => PyTypeError::new_err("a region's name must be a str\n  try: @rawpmc.region(\"name\")"),
    })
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
    Python::attach(|py| {
        // SAFETY: Python passes a live `Region` and a live tuple.
        let (region, name, arguments) = unsafe {
            let name = (*object.cast::<Region>()).name;
            (Borrowed::from_ptr(py, object), Borrowed::from_ptr(py, name), Borrowed::from_ptr(py, arguments))
        };
        let decorated = py
            .import("rawpmc._decorator")
            .and_then(|it| it.call_method1("decorate", (region, name, arguments)));
        decorated.map_or_else(raise, Bound::into_ptr)
    })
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
            unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCFunction_New(function, module.as_ptr())) };
        module.add(name.to_string_lossy(), function?)?;
    }
    Ok(class.cast_into()?)
}
