//! The fields of an event selector.

/// Counts the cycles in which the condition begins to hold.
pub const EDGE: u64 = 1 << 18;
/// Counts for both threads of the core.
pub const ANY_THREAD: u64 = 1 << 21;
/// Counts the cycles in which the counter mask is not reached.
pub const INVERT: u64 = 1 << 23;
/// The counter mask: how many events a cycle needs in order to count.
pub const CMASK: u64 = 0xff << 24;
/// Bits 11:8 of an AMD event code.
pub const HIGH_EVENT: u64 = 0xf << 32;
/// Counts only the cycles that have exactly the counter mask's number of events.
pub const EQUAL: u64 = 1 << 36;
/// The second unit mask.
pub const UMASK2: u64 = 0xff << 40;

/// Places a 12-bit event code and a 16-bit unit mask, whose high byte is UMASK2.
pub fn selector(event: u64, umask: u64) -> u64 {
    event & 0xff | (umask & 0xff) << 8 | event >> 8 << 32 | umask >> 8 << 40
}
