//! PAPI's presets, where one event is meant.

use super::lists::PAPI;
use super::{Attempt, Borrowed};
use crate::events::reason;
use crate::events::tables::table::Table;
use crate::events::tables::unknown::Unresolved;

/// The presets that mean the same on every processor, each with the table's name.
const EVERYWHERE: [(&str, &str); 4] = [
    ("PAPI_TOT_INS", "instructions"),
    ("PAPI_TOT_CYC", "cycles"),
    ("PAPI_REF_CYC", "ref-cycles"),
    ("PAPI_BR_INS", "branches"),
];

impl Table {
    /// The event of `text`, if its first part is meant as a preset.
    pub(super) fn papi_preset(&self, text: &str, parts: &[&str]) -> Attempt<Option<Borrowed>> {
        let name = parts[0].to_ascii_uppercase();
        if !name.starts_with("PAPI_") {
            return Ok(None);
        }
        let everywhere =
            EVERYWHERE.iter().find(|(preset, _)| *preset == name).and_then(|it| self.own(&[it.1]));
        let absent =
            |cause: String, cure: String| Err(Unresolved::Absent(reason::uncountable(cause).with_cure(cure)));
        match (PAPI.get(self.base, &name), everywhere) {
            (Some(events), _) if events.contains(' ') => absent(
                "PAPI computes it from several events".into(),
                format!("those events: {}", events.replace(' ', ",")),
            ),
            (Some(event), _) => self.libpfm4_event(text, &[&[event], &parts[1..]].concat().join(":")),
            (None, Some(definition)) => self.borrow(text, definition, &parts[1..], None).map(Some),
            // Presets of opposite meanings differ by one letter, so a near one is no hint.
            (None, None) => absent(
                "PAPI 7.0 has no such preset here".into(),
                "`rawpmc list` shows the portable events".into(),
            ),
        }
    }
}
