//! Events of the PMUs outside the cores: memory controllers, shared caches, links and the like.
//!
//! `split` takes them out of a request. They are still only names and terms then, because the kernel says in
//! sysfs which bits a term has and how many boxes a PMU has. With those facts, they become a [`Plan`].

#[cfg(feature = "tables")]
mod list;
mod plan;
#[cfg(feature = "tables")]
mod spec;
#[cfg(feature = "tables")]
mod table;
#[cfg(feature = "tables")]
mod vendor;
#[cfg(feature = "tables")]
mod wanted;

pub use plan::{Attributes, Counter, Figure, LINE_BYTES, Plan, WHOLE_MACHINE};
#[cfg(feature = "tables")]
pub use {list::*, spec::*, table::Controllers, wanted::*};
