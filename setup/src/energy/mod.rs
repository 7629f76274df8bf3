//! Following energy over time, and the experiment that finds RAPL's update interval.

pub(crate) mod gaps;
mod live;
mod plot;
mod trace;
mod watch;

pub(crate) use live::Live;
pub(crate) use plot::Plot;
pub(crate) use trace::Trace;
pub(crate) use watch::Watch;
