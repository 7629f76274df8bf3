//! Noticing that a region is entered in an `asyncio` event loop. `rawpmc/_tasks.py` does the rest.
//!
//! The GIL guards the statics here, so they need no ordering.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::calls::call_method;

/// `sys.modules`. The interpreter lets go of it before the last `__del__` has run.
static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
/// `asyncio._get_running_loop`, once the program has imported `asyncio`.
static RUNNING_LOOP: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
/// How many modules there were when `asyncio` was last found missing. Asking that is cheaper than a look-up.
static MODULES_WITHOUT_ASYNCIO: AtomicUsize = AtomicUsize::new(0);
/// How many forks lie between the process that loaded this module and this one.
pub static FORKS: AtomicU64 = AtomicU64::new(0);

pub fn prepare(py: Python<'_>) -> PyResult<()> {
    let _ = MODULES.set(py, py.import("sys")?.getattr("modules")?.cast_into()?.unbind());
    Ok(())
}

/// Whether an event loop runs on this thread, or may. It needs none of PyO3's bookkeeping.
#[inline]
pub fn may_be_in_loop(py: Python<'_>) -> bool {
    match RUNNING_LOOP.get(py) {
        Some(running_loop) => !running_loop.bind(py).call0().is_ok_and(|event_loop| event_loop.is_none()),
        None => {
            MODULES.get(py).is_some_and(|all| all.bind(py).len() != MODULES_WITHOUT_ASYNCIO.load(Relaxed))
        }
    }
}

/// The module `rawpmc._tasks`, if an event loop runs on this thread.
fn in_loop(py: Python<'_>) -> PyResult<Option<Bound<'_, PyModule>>> {
    if let Some(modules) = MODULES.get(py).map(|all| all.bind(py)).filter(|_| RUNNING_LOOP.get(py).is_none())
    {
        // A module that is still being imported may lack the function.
        match modules.get_item("asyncio")?.and_then(|asyncio| asyncio.getattr("_get_running_loop").ok()) {
            Some(function) => drop(RUNNING_LOOP.set(py, function.unbind())),
            None => MODULES_WITHOUT_ASYNCIO.store(modules.len(), Relaxed),
        }
    }
    may_be_in_loop(py).then(|| py.import(intern!(py, "rawpmc._tasks"))).transpose()
}

/// A `_tasks.Call`: one call of a region in an event loop.
pub struct TaskCall(Py<PyAny>);

impl TaskCall {
    /// `None` outside an event loop.
    pub fn begin(py: Python<'_>) -> PyResult<Option<Self>> {
        let Some(tasks) = in_loop(py)? else { return Ok(None) };
        Ok(Some(Self(call_method(&tasks, intern!(py, "Call"))?.unbind())))
    }

    /// Whether the task has been suspended since the call began. If that is unknown, it has.
    pub fn was_suspended(self, py: Python<'_>) -> bool {
        let answer = call_method(self.0.bind(py), intern!(py, "was_suspended"));
        answer.and_then(|answer| answer.is_truthy()).unwrap_or(true)
    }

    /// Tells the call's task from all others that are alive.
    pub fn task(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.bind(py).getattr(intern!(py, "task"))?.extract()
    }
}

/// The same for the task that runs now, or 0 outside an event loop.
pub fn current_task(py: Python<'_>) -> PyResult<usize> {
    in_loop(py)?.map_or(Ok(0), |tasks| call_method(&tasks, intern!(py, "current_task"))?.extract())
}
