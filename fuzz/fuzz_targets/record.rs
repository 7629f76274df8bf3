//! A record that parses names only events that it has, and survives being written again.
#![no_main]

use rawpmc::internal::record::Record;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(record) = Record::parse(text) {
        assert!(record.counters.iter().all(|counter| counter.event < record.selection.events.len()));
        assert_eq!(Record::parse(&serde_json::to_string(&record).unwrap()), Ok(record));
    }
});
