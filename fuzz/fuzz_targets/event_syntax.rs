//! No event sets a bit that it does not claim, nor the ring, interrupt or enable bits.
#![no_main]

use rawpmc_model::events::syntax::parse;
use rawpmc_model::events::syntax::split;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for spec in split(text).flat_map(parse) {
        assert_eq!(spec.bits & (!spec.mask | 0x53_0000), 0, "{spec:?}");
    }
});
