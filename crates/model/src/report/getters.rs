//! Single figures of a [`Report`], for programs that act on them.

use super::{Region, Report, Value};

impl Report {
    /// How often a region ran, whatever the verdicts.
    ///
    /// `title` is its name after those of the regions around it: `solve > sort`. That is the sum of all
    /// threads; where there are several, `solve > sort [worker]` is one thread's part.
    pub fn calls(&self, title: &str) -> Option<u64> {
        Some(self.titled(title)?.calls)
    }

    /// An event's sum over the calls of a region that gave a count. `title` is as for
    /// [`calls`](Self::calls), and `event` as for `Metrics::get`.
    pub fn total(&self, title: &str, event: &str) -> Option<u64> {
        Some(self.value_in(title, event)?.total)
    }

    /// An event's count in the median call of a region. The arguments are those of [`total`](Self::total).
    pub fn median(&self, title: &str, event: &str) -> Option<u64> {
        self.value_in(title, event).filter(|value| value.count > 0).map(|value| value.median)
    }

    fn titled(&self, title: &str) -> Option<&Region> {
        self.regions.iter().find(|region| region.title() == title)
    }

    fn value_in(&self, title: &str, event: &str) -> Option<&Value> {
        self.titled(title)?.value(event)
    }
}
