//! A record that parses names only events that it has, and survives being written again.
#![no_main]

use rawpmc_model::record::Record;
use rawpmc_read::record::seal;

libfuzzer_sys::fuzz_target!(|fields: &[u8]| {
    if let Ok(record) = Record::from_bytes(&seal(fields)) {
        assert!(record.counters.iter().all(|counter| counter.event < record.selection.events.len()));
        assert_eq!(Record::from_bytes(&record.to_bytes()), Ok(record));
    }
});
