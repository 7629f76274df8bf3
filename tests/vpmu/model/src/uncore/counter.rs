//! A programmable counter that follows a total which grows by itself.

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counter {
    control: u64,
    /// Its count, less the total of the event that `control` selects.
    offset: u64,
}

/// Each `total` gives the occurrences so far of what a control selects, and 0 if it is disabled.
impl Counter {
    pub fn control(self) -> u64 {
        self.control
    }

    pub fn count(self, total: impl Fn(u64) -> u64) -> u64 {
        self.offset.wrapping_add(total(self.control))
    }

    pub fn set_count(&mut self, count: u64, total: impl Fn(u64) -> u64) {
        self.offset = count.wrapping_sub(total(self.control));
    }

    pub fn set_control(&mut self, control: u64, total: impl Fn(u64) -> u64) {
        let count = self.count(&total);
        self.control = control;
        self.set_count(count, total);
    }
}
