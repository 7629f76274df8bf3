//! What `rawpmc setup` publishes for readers: which event is on which counter.
//!
//! All files are under [`DIRECTORY`], owned by root and readable by all.

use std::path::Path;

use rawpmc_read::Refusal;
pub use rawpmc_read::record::{
    BOOT_ID, DIRECTORY, GENERATION_STEP, HOLDER_DIED, MOST_COUNTERS, PRELOAD, READERS_LOCK, generation_path,
    record_path, socket_path,
};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::event::{Counter, Ring, Selection};
use crate::wire;

/// The CPU whose [`record_path`] this is, if it is one.
pub fn cpu_of_record(path: &Path) -> Option<usize> {
    path.file_name()?.to_str()?.strip_prefix("cpu")?.strip_suffix(".record")?.parse().ok()
}

/// One programmed counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Programmed {
    /// Its event, as an index into [`Selection::events`].
    pub event: usize,
    /// The counter.
    pub counter: Counter,
    /// Its width in bits.
    pub width: u8,
}

/// How one CPU is set up. Its fields, and theirs, are a file format: see `wire.rs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The content of [`BOOT_ID`] at the time, trimmed.
    pub boot_id: String,
    /// The generation for which this record holds.
    pub generation: u64,
    /// The name of the event table.
    pub table: String,
    /// The ring of events with no suffix.
    pub ring: Ring,
    /// The events and formulas.
    pub selection: Selection,
    /// One for each hardware event.
    pub counters: Vec<Programmed>,
    /// Whether a plain `Metrics::new()` includes energy.
    pub energy: bool,
}

impl Record {
    /// Reads a record and checks that a reader can rely on it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match wire::decode(bytes, |record: &mut Self| &mut record.selection) {
            Ok(record) if record.is_consistent() => Ok(record),
            outcome => Err(Error::from(rawpmc_read::Error {
                cpu: 0,
                refusal: outcome.err().unwrap_or(Refusal::Damaged),
            })),
        }
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        wire::encode(self, &self.selection).expect("a record holds only numbers, text and lists")
    }

    fn is_consistent(&self) -> bool {
        let events = self.selection.events.iter().enumerate();
        let hardware = events.filter(|(_, event)| event.is_hardware());
        hardware.map(|(index, _)| index).eq(self.counters.iter().map(|counter| counter.event))
            && self.counters.len() <= MOST_COUNTERS
            && self.counters.iter().all(|counter| (32..=64).contains(&counter.width))
            && self.generation != 0
            && self.generation.is_multiple_of(GENERATION_STEP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Absent, Encoding, Event, Origin, Software};
    use crate::formula::{Better, Formula, Share};
    use crate::reason::Code;

    const FORMAT_1: &[u8] = include!("../tests/samples/record-1.in");

    const FIELDS: &[u8] = FORMAT_1.split_at(5).1;

    fn format_1() -> Record {
        let event = |name, label, ring, config, extra| {
            Event::new(name, label, ring, Origin::Hardware(Encoding { config, extra }))
        };
        let [name, label, unit, expression] = ["ipc", "IPC", "%", "1/2"].map(String::from);
        Record {
            boot_id: "0b7e".into(),
            generation: 2 << 32,
            table: "skylake".into(),
            ring: Ring::User,
            selection: Selection {
                events: vec![
                    event("instructions", "Instructions Retired", Ring::User, 0xc0, None),
                    Software::PageFaults.event(),
                    event("l2-misses", "L2 Misses", Ring::Kernel, 0x3f24, Some(5)),
                ],
                formulas: vec![Formula {
                    name,
                    label,
                    unit,
                    expression: expression.into(),
                    ..Formula::default()
                }],
                absent: vec![Absent {
                    name: "cycles".into(),
                    reason: crate::reason::Code::Unknown.because("why"),
                }],
                notes: vec!["note".into()],
            },
            counters: vec![
                Programmed { event: 0, counter: Counter::Fixed(0), width: 48 },
                Programmed { event: 2, counter: Counter::General(3), width: 40 },
            ],
            energy: true,
        }
    }

    #[test]
    fn format_1_is_written_and_read_with_or_without_later_fields() {
        assert_eq!(format_1().to_bytes(), FORMAT_1);
        assert_eq!(Record::from_bytes(FORMAT_1), Ok(format_1()));
        assert_eq!(
            Record::from_bytes(&rawpmc_read::record::seal(&[FIELDS, b"\x05later"].concat())),
            Ok(format_1())
        );
    }

    #[test]
    fn the_direction_of_a_metric_follows_the_fields_of_format_1() {
        let mut record = format_1();
        record.selection.formulas[0].better = Some(Better::Lower);
        // One formula whose direction is the second, and one absent event with no code.
        let bytes = rawpmc_read::record::seal(&[FIELDS, b"\x01\x01\x01\x01\x00"].concat());
        assert_eq!(record.to_bytes(), bytes);
        assert_eq!(Record::from_bytes(&bytes), Ok(record));
    }

    #[test]
    fn the_limits_of_a_share_follow_the_directions_and_the_codes() {
        let mut record = format_1();
        record.selection.formulas[0].share = Some(Share { part_of: Some("a".into()) });
        let bytes = rawpmc_read::record::seal(&[FIELDS, b"\x01\x00\x01\x00", b"\x01\x01\x01\x01a"].concat());
        assert_eq!(record.to_bytes(), bytes);
        assert_eq!(Record::from_bytes(&bytes), Ok(record));
    }

    #[test]
    fn format_1_says_which_event_is_on_which_counter() {
        let record = Record::from_bytes(FORMAT_1).unwrap();
        let places = record.counters.iter().map(|counter| {
            (record.selection.events[counter.event].name.as_str(), counter.counter.rdpmc_index())
        });
        assert_eq!(places.collect::<Vec<_>>(), [("instructions", 0x4000_0000), ("l2-misses", 3)]);
    }

    #[test]
    fn a_record_that_could_mislabel_a_count_is_refused() {
        let refusal = |bytes: &[u8]| Record::from_bytes(bytes).unwrap_err().to_string();
        assert!(refusal(&[&[2], &FORMAT_1[1..]].concat()).contains("format 2"));
        for length in 0..FORMAT_1.len() {
            assert!(refusal(&FORMAT_1[..length]).contains("damaged"));
        }
        for at in 1..FORMAT_1.len() {
            let mut bytes = FORMAT_1.to_vec();
            bytes[at] ^= 1;
            assert!(refusal(&bytes).contains("damaged"));
        }
        let damages: [fn(&mut Record); 3] =
            [|it| it.counters[1].event = 1, |it| it.counters[0].width = 65, |it| it.generation += 1];
        for damage in damages {
            let mut record = format_1();
            damage(&mut record);
            assert!(refusal(&record.to_bytes()).contains("damaged"));
        }
    }

    #[test]
    fn a_damaged_record_never_points_past_its_events() {
        let mut accepted = 0;
        for at in 0..FIELDS.len() {
            let bytes = (0..=u8::MAX).flat_map(|byte| [vec![byte], vec![byte, FIELDS[at]]]);
            for junk in bytes.chain([Vec::new()]) {
                let sealed = rawpmc_read::record::seal(&[&FIELDS[..at], &junk, &FIELDS[at + 1..]].concat());
                if let Ok(record) = Record::from_bytes(&sealed) {
                    accepted += 1;
                    assert!(record.counters.iter().all(|it| it.event < record.selection.events.len()));
                }
            }
        }
        assert!(accepted > 1000, "only {accepted} damaged records were accepted");
    }

    #[test]
    fn the_code_of_an_absent_event_follows_the_fields_of_format_1() {
        let mut record = format_1();
        record.selection.absent[0].reason.code = Code::Io;
        let bytes = record.to_bytes();
        // One formula with no direction, and one absent event with the third code.
        assert_eq!(bytes[5..], [FIELDS, &[1, 0, 1, 1, 2]].concat());
        assert_eq!(Record::from_bytes(&bytes).unwrap().selection.absent[0].reason.code, Code::Io);
    }
}
