//! The sizes and offsets on which the assembly and the Rust code agree.
//!
//! A reader's pages lie at fixed distances from one another, which saves the routines from loading a
//! pointer to each:
//!
//! | Page | Holds |
//! |---|---|
//! | 0 | what the routine at the start needs, and the same for the end |
//! | 1 | the key, which is zeroed in a forked child |
//! | 2 on | shared pages: one for each perf event, or those that [`raw_page`] lists |

/// The most counters that a reader reads.
pub const MOST_COUNTERS: usize = 16;

pub(crate) const PAGE: usize = 4096;
pub(super) const KEY: usize = PAGE;
pub(super) const SHARED: usize = 2 * PAGE;

/// The shared pages of a `raw` reader, by their index.
pub(crate) mod raw_page {
    pub const GENERATION: usize = 0;
    /// This page and the next are never read. Mapping them keeps their files open.
    pub const READERS_LOCK: usize = 1;
    pub const RDPMC_EVENT: usize = 2;
    /// The first of [`LOG_PAGES`](super::LOG_PAGES).
    pub const LOG: usize = 3;
}

/// The log of context switches has a header page, and a ring with room for about 7,000 switches.
pub(crate) const LOG_PAGES: usize = 1 + 64;

/// Offsets in Linux's `struct perf_event_mmap_page`.
pub(crate) mod field {
    pub const LOCK: usize = 8;
    pub const INDEX: usize = 12;
    pub const OFFSET: usize = 16;
    pub const TIME_ENABLED: usize = 24;
    pub const TIME_RUNNING: usize = 32;
    pub const CAPABILITIES: usize = 40;
    pub const PMC_WIDTH: usize = 48;
    pub const DATA_HEAD: usize = 1024;
}
