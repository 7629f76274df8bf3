//! A formula gives a finite number or none.
#![no_main]

use rawpmc_model::Formula;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let formula = Formula { expression: text.into(), ..Formula::default() };
    assert!(formula.evaluate(&|name| Some(name.len() as f64 - 1.0)).is_none_or(f64::is_finite));
});
