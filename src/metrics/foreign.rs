//! What only the C library needs of a [`Metrics`].

use std::ffi::c_void;

use super::Metrics;

impl Metrics {
    /// What [`metrics_start`](super::metrics_start) and [`metrics_end`](super::metrics_end) use. Each
    /// points to a C function that takes that same pointer, and that only this thread may call.
    #[doc(hidden)]
    pub fn entries(&self) -> [*mut c_void; 2] {
        self.reader.entries()
    }

    /// Whether the event `name` was opened, whatever became of the last region.
    #[doc(hidden)]
    pub fn is_counting(&self, name: &str) -> bool {
        self.details.selection.position(name).is_some()
    }

    /// [`get`](Self::get) for many names, which judges the region only once.
    #[doc(hidden)]
    pub fn getter(&self) -> impl Fn(&str) -> Option<u64> {
        let sample = self.sample();
        move |name| self.count(&sample, name, &self.details.baseline)
    }

    /// Whether this is a copy in a forked child, and so will never count again.
    #[doc(hidden)]
    pub fn is_orphaned(&self) -> bool {
        self.reader.is_orphaned()
    }
}
