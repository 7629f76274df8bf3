//! RAPL energy.
//!
//! [`Sensors`] opens one counter for each domain of each socket and takes [`Reading`]s of them all.
//! [`Totals`] sums the differences of readings and knows when a sum cannot be trusted. [`Meter`] is
//! the two together, for one region at a time.

mod aligned;
mod counter;
mod discovery;
mod domain;
mod files;
mod host;
mod meter;
mod reading;
mod sensors;
mod totals;

pub use discovery::SensorRequest;
pub use domain::{Domain, Interface, Quantity};
pub use host::{Gauge, Host, Linux, Refusal};
pub use meter::{Meter, MeterOptions};
pub use reading::Reading;
pub use sensors::Sensors;
pub use totals::{RESOLUTION, Totals};

#[cfg(test)]
mod tests;
