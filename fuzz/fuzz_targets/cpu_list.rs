//! A list that parses prints as one that means the same.
#![no_main]

use rawpmc_model::CpuList;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(cpus) = text.parse::<CpuList>() {
        assert_eq!(cpus.to_string().parse(), Ok(cpus));
    }
});
