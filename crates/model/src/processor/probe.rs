//! Asking whether a hypervisor counts an event.

use crate::event::Encoding;

/// What to do about an event that is filtered out.
pub const CURE: &str =
    "bare metal, or a virtual machine whose event filter allows it (in a cloud, a higher PMU level)";

/// Tries an event on the PMU with this perf type. It gives `None` if it gets no counter to try it on.
pub type TryEvent = fn(u32, Encoding) -> Option<bool>;

/// A way to try the events of one virtual CPU.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub(super) perf_type: u32,
    pub(super) try_event: TryEvent,
}

impl Probe {
    /// Whether the event's counter advances, if that can be found out.
    pub fn advances(self, encoding: Encoding) -> Option<bool> {
        (self.try_event)(self.perf_type, encoding)
    }
}

impl PartialEq for Probe {
    fn eq(&self, other: &Self) -> bool {
        self.perf_type == other.perf_type
    }
}

impl Eq for Probe {}
