//! One thread's counters, as a context manager. `rawpmc.Metrics` is a subclass.

use std::cell::Cell;
use std::ffi::CString;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{ffi, intern};

use crate::c;
use crate::calls::{attached, call, call_method};
use crate::options::Options;
use crate::plain::{self, Object, answer};
use crate::report::Report;
use crate::tasks::{self, FORKS, TaskCall};

const SUSPENDED: &str = "its task was suspended, so it interleaved with whatever the event loop ran meanwhile; try: a region with no `await` inside, or one around the whole event loop";
const NOT_MEASURED: &str = "no region has been measured; try: a `with` block on this Metrics";

#[pyclass(frozen, subclass, module = "rawpmc._native")]
pub struct Metrics {
    /// It is null before `_open` and after `close`.
    handle: Cell<c::Handle>,
    thread: u64,
    forks: u64,
    is_running: Cell<bool>,
    in_task: Cell<Option<TaskCall>>,
    was_suspended: Cell<bool>,
    /// Whether its first region is yet to come.
    is_new: Cell<bool>,
    /// The thread's other `Metrics`, during that region. `with Metrics() as m` drops the last `m` once the counting
    /// has begun, and closing it must wait for the end.
    others: Cell<Option<Py<PyAny>>>,
}

// SAFETY: each method first checks that it runs on `thread`, and `rawpmc.h` lets any thread close a handle.
unsafe impl Send for Metrics {}
// SAFETY: the same.
unsafe impl Sync for Metrics {}

thread_local! {
    /// A number for this thread that, unlike its id, is never used again.
    static THREAD: u64 = {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Relaxed)
    };
    /// The object that is being opened, and how its calibration has gone.
    static OPENING: Cell<Option<(Py<Metrics>, PyResult<()>)>> = const { Cell::new(None) };
}

/// Runs an empty `with` on a handle that the library lends, so that it can subtract the interpreter's part.
extern "C" fn empty_region(lent: c::Handle) {
    let Some((metrics, outcome)) = OPENING.take() else { return };
    metrics.get().handle.set(lent);
    // SAFETY: the library calls this from within `_open`.
    let py = unsafe { Python::assume_attached() };
    let outcome = outcome.and_then(|()| {
        let empty_with = py.import("rawpmc._calibration")?.getattr("empty_with")?;
        call(&empty_with, &PyTuple::new(py, [&metrics])?, None).map(drop)
    });
    metrics.get().handle.set(ptr::null_mut());
    OPENING.set(Some((metrics, outcome)));
}

impl Metrics {
    #[inline(always)]
    fn check_thread(&self) -> PyResult<()> {
        let message =
            "this Metrics belongs to another thread\n  try: one for each thread, opened by that thread";
        if THREAD.with(|thread| *thread) == self.thread {
            Ok(())
        } else {
            Err(PyRuntimeError::new_err(message))
        }
    }

    #[inline(always)]
    fn handle(&self) -> PyResult<c::Handle> {
        self.check_thread()?;
        if FORKS.load(Relaxed) != self.forks {
            return Err(PyRuntimeError::new_err("this Metrics was opened before a fork\n  try: a new one"));
        }
        Some(self.handle.get())
            .filter(|it| !it.is_null())
            .ok_or_else(|| PyValueError::new_err("this Metrics is closed"))
    }

    /// The handle, once its region has ended.
    #[inline(always)]
    fn idle(&self) -> PyResult<c::Handle> {
        let handle = self.handle()?;
        let message =
            "this Metrics is in its region\n  try: using it after the `with` block, or a second one";
        if self.is_running.get() { Err(PyRuntimeError::new_err(message)) } else { Ok(handle) }
    }

    #[cold]
    fn prepare(&self, object: Borrowed<'_, '_, Self>) -> PyResult<()> {
        self.idle()?;
        if self.is_new.take() {
            self.others.set(Some(call_method(&object, intern!(object.py(), "_others"))?.unbind()));
        }
        self.in_task.set(TaskCall::begin(object.py())?);
        Ok(())
    }

    #[inline(always)]
    fn start(&self, object: Borrowed<'_, '_, Self>) -> PyResult<()> {
        self.check_thread()?;
        if self.is_new.get() || tasks::may_be_in_loop(object.py()) {
            attached(object.py(), || self.prepare(object))?;
        }
        let handle = self.idle()?;
        self.is_running.set(true);
        // SAFETY: the handle is open.
        unsafe { c::rawpmc_metrics_start(handle) };
        Ok(())
    }

    #[inline(always)]
    fn end(&self, py: Python<'_>) -> PyResult<()> {
        let handle = self.handle()?;
        if !self.is_running.replace(false) {
            return Err(PyRuntimeError::new_err("this Metrics is not in a region"));
        }
        // SAFETY: the handle is open.
        unsafe { c::rawpmc_metrics_end(handle) };
        let in_task = self.in_task.take();
        self.was_suspended.set(in_task.is_some_and(|call| attached(py, || call.was_suspended(py))));
        if let Some(others) = self.others.take() {
            attached(py, || drop(others));
        }
        Ok(())
    }

    /// Why there are no counts, if the library does not know or would give a cure for C.
    fn own_reason(&self) -> Option<String> {
        let reason = self.was_suspended.get().then_some(SUSPENDED);
        reason.or(self.is_new.get().then_some(NOT_MEASURED)).map(String::from)
    }

    fn figure<T: Default>(
        &self,
        name: CString,
        getter: unsafe extern "C" fn(c::Handle, c::Text, &mut T) -> c::Status,
    ) -> PyResult<Option<T>> {
        let (handle, mut value) = (self.idle()?, T::default());
        // SAFETY: the handle is open, and the name is a string.
        let is_present = unsafe { getter(handle, name.as_ptr(), &mut value) }.found()?;
        Ok((is_present && !self.was_suspended.get()).then_some(value))
    }
}

/// The `self` of a method.
///
/// # Safety
///
/// The thread is attached, and `object` is a `Metrics` that lives for `'a`.
#[inline(always)]
unsafe fn borrow<'a>(object: Object) -> Borrowed<'a, 'a, Metrics> {
    // SAFETY: the caller's promise.
    unsafe { Borrowed::from_ptr(Python::assume_attached(), object).cast_unchecked() }
}

unsafe extern "C" fn enter(object: Object, _: Object) -> Object {
    // SAFETY: Python calls a method with the thread attached, and has checked the type of `self`.
    unsafe { answer(borrow(object).get().start(borrow(object)), object) }
}

unsafe extern "C" fn exit(object: Object, _: *mut Object, _: isize) -> Object {
    // SAFETY: as in `enter`.
    unsafe { answer(borrow(object).get().end(Python::assume_attached()), ffi::Py_None()) }
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Metrics>()?;
    plain::add_enter_and_exit(&module.py().get_type::<Metrics>(), enter, exit)
}

#[pymethods]
impl Metrics {
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self {
            handle: Cell::new(ptr::null_mut()),
            thread: THREAD.with(|thread| *thread),
            forks: FORKS.load(Relaxed),
            is_running: Cell::new(false),
            in_task: Cell::new(None),
            was_suspended: Cell::new(false),
            is_new: Cell::new(false),
            others: Cell::new(None),
        }
    }

    fn _open(slf: Bound<'_, Self>, options: &Options) -> PyResult<()> {
        slf.get().close()?;
        let mut handle = ptr::null_mut();
        OPENING.set(Some((slf.clone().unbind(), Ok(()))));
        // SAFETY: the options outlive the call.
        let status = unsafe {
            c::rawpmc_metrics_open_with(&mut handle, &options.for_c(), c::OPTIONS_SIZE, empty_region)
        };
        slf.get().handle.set(handle);
        slf.get().is_new.set(true);
        OPENING.take().map_or(Ok(()), |(_, outcome)| outcome).and(status.check())
    }

    /// Gives the counters back now, which otherwise the garbage collector does.
    fn close(&self) -> PyResult<()> {
        self.check_thread()?;
        if self.is_running.get() {
            return self.idle().map(drop);
        }
        // SAFETY: the handle is ours, or null. One that is lent is only ever in `empty_with`.
        unsafe { c::rawpmc_metrics_close(self.handle.replace(ptr::null_mut())) };
        Ok(())
    }

    /// The last region's count of an event, or None. "time" is in nanoseconds.
    fn get(&self, name: CString) -> PyResult<Option<u64>> {
        self.figure(name, c::rawpmc_metrics_get)
    }

    /// A derived metric such as "ipc", or None.
    fn metric(&self, name: CString) -> PyResult<Option<f64>> {
        self.figure(name, c::rawpmc_metrics_metric)
    }

    /// The energy of a whole RAPL domain such as "package", or None.
    fn joules(&self, domain: CString) -> PyResult<Option<f64>> {
        self.figure(domain, c::rawpmc_metrics_joules)
    }

    /// Why the energy of a domain may be wrong, or None.
    fn energy_caveat(&self, domain: CString) -> PyResult<Option<String>> {
        // SAFETY: the handle is open, and the text is copied at once.
        let caveat = unsafe { c::string(c::rawpmc_metrics_energy_caveat(self.idle()?, domain.as_ptr())) };
        Ok(Some(caveat).filter(|caveat| !caveat.is_empty()))
    }

    /// Why `get` has no count of an event, with the cure. It is None if there is a count.
    fn why_absent(&self, name: CString) -> PyResult<Option<String>> {
        let is_absent = self.get(name)?.is_none();
        Ok(is_absent.then(|| self.own_reason().unwrap_or_else(c::last_message)))
    }

    /// Whether the last region's counts can be trusted: "clean", "switched", "unchecked" or "invalid".
    #[getter]
    fn verdict(&self) -> PyResult<&'static str> {
        // SAFETY: the handle is open.
        let verdict = unsafe { c::rawpmc_metrics_verdict(self.idle()?) } as usize;
        Ok(c::VERDICTS[if self.was_suspended.get() { 0 } else { verdict }])
    }

    /// Why the last region is not clean, or None.
    #[getter]
    fn reason(&self) -> PyResult<Option<String>> {
        // SAFETY: the handle is open, and the text is copied at once.
        let reason = unsafe { c::string(c::rawpmc_metrics_reason(self.idle()?)) };
        Ok(self.own_reason().or(Some(reason).filter(|it| !it.is_empty())))
    }

    /// Where the counts come from: "raw", "perf" or "clock".
    #[getter]
    fn backend(&self) -> PyResult<&'static str> {
        // SAFETY: the handle is open.
        Ok(c::BACKENDS[unsafe { c::rawpmc_metrics_backend(self.handle()?) } as usize])
    }

    fn _report(&self, name: CString) -> PyResult<Report> {
        let handle = self.idle()?;
        if self.was_suspended.get() {
            return Err(c::Error::new_err((SUSPENDED, "invalid")));
        }
        // SAFETY: the handle is open, and the name is a string.
        Report::from(|report| unsafe { c::rawpmc_metrics_report(handle, name.as_ptr(), report) })
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or null.
        unsafe { c::rawpmc_metrics_close(self.handle.get()) }
    }
}
