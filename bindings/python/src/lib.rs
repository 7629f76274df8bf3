//! `rawpmc._native`: the part of the package that calls `librawpmc`. `rawpmc/_native.pyi` has its types.

mod benchmark;
mod c;
mod calls;
mod metrics;
mod options;
mod plain;
mod region;
mod region_type;
mod report;
mod tasks;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<benchmark::Benchmark>()?;
    module.add_class::<options::Options>()?;
    module.add_class::<report::Report>()?;
    module.add_function(wrap_pyfunction!(report::regions_report, module)?)?;
    module.add_function(wrap_pyfunction!(report::regions_reset, module)?)?;
    module.add_function(wrap_pyfunction!(report::regions_finish, module)?)?;
    module.add_function(wrap_pyfunction!(options::configure, module)?)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    tasks::prepare(module.py())?;
    metrics::add_to(module)?;
    region::add_to(module)
}
