//! Following energy over time, and the experiment that finds RAPL's update interval.

pub(crate) mod gaps;
mod live;
mod plot;
mod timeline;
mod trace;

pub(crate) use live::Live;
pub(crate) use plot::Plot;
pub(crate) use timeline::Timeline;
pub(crate) use trace::Trace;
