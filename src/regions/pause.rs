//! The steps of entering and leaving a region, which the C library takes one by one.

use super::bookkeeping;
use super::gate::{self, Here, Resume};
use super::names::{Name, SHORT, ends};
use super::recorder::{EmptyRegion, Ticket};

/// The time between two stretches. One of its methods, or `pass_over`, must follow at once. A name is
/// worked on only now, outside every region's counts; its bytes are copied when first seen.
#[repr(transparent)]
#[must_use]
pub struct Pause(Here);

impl Pause {
    /// Ends the stretch of the open region, if there is one.
    #[inline(always)]
    pub(super) fn begin() -> Self {
        Self(gate::pause())
    }

    /// As `begin`, for a function that does nothing else.
    #[inline(always)]
    pub fn begin_in_own_frame() -> Self {
        Self(gate::pause_in_own_frame())
    }

    /// A thread's first call calibrates with `empty_region`, since each language's wrappers cost
    /// their own.
    #[inline(always)]
    pub fn enter(self, name: &[u8], empty_region: EmptyRegion) -> (Ticket, Resume) {
        let Name { bytes, head, tail, .. } = Name::new(name);
        match bytes.len() > SHORT {
            true => bookkeeping::enter::<true>(self.0, empty_region, bytes, head, tail),
            false => bookkeeping::enter::<false>(self.0, empty_region, bytes, head, tail),
        }
    }

    #[inline(always)]
    pub(super) fn leave(self, ticket: Ticket) -> Resume {
        bookkeeping::leave(self.0, ticket)
    }

    /// `None` if that is not the innermost region's name: `refuse_to_leave` must follow.
    #[inline(always)]
    pub fn leave_named(self, name: &[u8]) -> Option<Resume> {
        if name.len() > SHORT {
            let Name { bytes, head, tail, .. } = Name::new(name);
            return bookkeeping::leave_long_name(self.0, bytes, head, tail);
        }
        let [first, tail] = ends(name);
        bookkeeping::leave_short_name(self.0, name.len(), first, tail)
    }
}
