//! Noticing that a region is entered in an `asyncio` event loop. `rawpmc/_tasks.py` does the rest.
//!
//! The GIL guards the statics here, so they need no ordering.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};

/// `asyncio._get_running_loop`, once the program has imported `asyncio`.
static RUNNING_LOOP: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
/// How many modules there were when `asyncio` was last found missing. Asking that is cheaper than a look-up.
static MODULES_WITHOUT_ASYNCIO: AtomicIsize = AtomicIsize::new(0);
/// How many forks lie between the process that loaded this module and this one.
pub static FORKS: AtomicU64 = AtomicU64::new(0);

/// Whether an event loop runs on this thread, or may. It needs none of PyO3's bookkeeping.
#[inline]
pub fn may_be_in_loop(py: Python<'_>) -> bool {
    let Some(running_loop) = RUNNING_LOOP.get(py) else {
        // SAFETY: the thread is attached, and the interpreter always has its dictionary of modules.
        return unsafe { ffi::PyDict_Size(ffi::PyImport_GetModuleDict()) }
            != MODULES_WITHOUT_ASYNCIO.load(Relaxed);
    };
    !running_loop.bind(py).call0().is_ok_and(|event_loop| event_loop.is_none())
}

/// A `_tasks.Call`: one call of a region in an event loop.
pub struct TaskCall(Py<PyAny>);

impl TaskCall {
    /// `None` outside an event loop.
    pub fn begin(py: Python<'_>) -> PyResult<Option<Self>> {
        if RUNNING_LOOP.get(py).is_none() {
            let modules = py.import("sys")?.getattr("modules")?;
            // A module that is still being imported may lack the function.
            let Ok(function) = modules.get_item("asyncio").and_then(|it| it.getattr("_get_running_loop"))
            else {
                MODULES_WITHOUT_ASYNCIO.store(modules.len()?.cast_signed(), Relaxed);
                return Ok(None);
            };
            let _ = RUNNING_LOOP.set(py, function.unbind());
        }
        let call = py.import(intern!(py, "rawpmc._tasks"))?.call_method0(intern!(py, "begin"))?;
        Ok((!call.is_none()).then(|| Self(call.unbind())))
    }

    /// Ends the call, and says whether it interleaved with another task's. If that is unknown, it did.
    pub fn end(self, py: Python<'_>) -> bool {
        !self
            .0
            .bind(py)
            .call_method0(intern!(py, "end"))
            .is_ok_and(|answer| answer.is_truthy().is_ok_and(|it| !it))
    }

    /// Tells the call's task from all others that are alive.
    pub fn task(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.bind(py).getattr(intern!(py, "task"))?.extract()
    }
}

/// The same for the task that runs now, or 0 outside an event loop.
pub fn current_task(py: Python<'_>) -> PyResult<usize> {
    match RUNNING_LOOP.get(py) {
        Some(_) => {
            py.import(intern!(py, "rawpmc._tasks"))?.call_method0(intern!(py, "current_task"))?.extract()
        }
        None => Ok(0),
    }
}
