//! What `rawpmc setup` publishes for readers: which event is on which counter.
//!
//! A record starts with its format's number and the Adler-32 of the rest. The fields follow in
//! postcard's encoding: a number is base 128, lowest digit first, and a text or a list starts with its
//! length. A later release may append fields. The command writes the record with serde; this module
//! reads only what a reader needs, so that it needs no other crate.

use std::path::PathBuf;

use crate::error::Refusal;
pub use crate::sys::MOST_COUNTERS;

/// Where the files of all set-ups are.
pub const DIRECTORY: &str = "/run/rawpmc";
/// Readers hold a shared `flock` on this file, so that `reset` leaves `rdpmc` on for them.
pub const READERS_LOCK: &str = "/run/rawpmc/readers.lock";
/// This file's content changes at every boot.
pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// What `setup` loads into each counter. It is not 0, which is what perf leaves behind, and it is small
/// enough for the registers that take only 32 bits and extend their sign.
pub const PRELOAD: u64 = 1 << 30;

/// A generation is a multiple of this, and never 0. Its low half stays clear for the reader to add the
/// CPU's number to. It grows by one step before the first write to a CPU's registers.
pub const GENERATION_STEP: u64 = 1 << 32;

/// While a CPU is set up, the upper half of its generation is the thread number of its holder, who has
/// made it a robust futex. When that thread dies, the kernel writes `FUTEX_OWNER_DIED` there.
pub const HOLDER_DIED: u64 = 0x4000_0000 * GENERATION_STEP;

const FORMAT: u8 = 1;

/// The record of `cpu`. It is replaced atomically, and exists only while the CPU is set up.
pub fn record_path(cpu: usize) -> PathBuf {
    path(cpu, "record")
}

/// The generation of `cpu`: one little-endian `u64`. Readers map it, so it is only ever changed in
/// place. Each set-up has a new file, so a reader of an earlier one never finds its number again.
pub fn generation_path(cpu: usize) -> PathBuf {
    path(cpu, "generation")
}

/// Where the holder of `cpu` listens.
pub fn socket_path(cpu: usize) -> PathBuf {
    path(cpu, "socket")
}

fn path(cpu: usize, kind: &str) -> PathBuf {
    format!("{DIRECTORY}/cpu{cpu}.{kind}").into()
}

/// How one CPU is set up, as far as a reader needs to know.
pub struct Record {
    /// The record's file, which holds the texts, and all fields for a reader that wants more of them.
    pub bytes: Vec<u8>,
    boot_id: Text,
    /// The generation for which this record holds.
    pub generation: u64,
    counters: [Counter; MOST_COUNTERS],
    counter_count: usize,
    /// Whether a plain `Metrics::new()` measures energy too.
    pub energy: bool,
}

/// Where a text starts and ends in the record's file.
type Text = (usize, usize);

/// A programmed counter and its event.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counter {
    name: Text,
    label: Text,
    /// The event's place in the record's list of events.
    event: u64,
    /// The event's encoding, as perf's `config`.
    pub config: u64,
    pub counts_user: bool,
    pub counts_kernel: bool,
    /// The value of ECX with which `rdpmc` reads it.
    pub selector: u32,
    /// In bits.
    pub width: u8,
}

/// In a selector, the bit that chooses the fixed counters.
pub(crate) const FIXED: u32 = 1 << 30;

/// `fields` behind the format's number and their checksum.
pub fn seal(fields: &[u8]) -> Vec<u8> {
    [&[FORMAT][..], &adler32(fields).to_le_bytes(), fields].concat()
}

/// The fields that [`seal`] was given. The first five bytes mean the same in every format.
pub fn unseal(bytes: &[u8]) -> Result<&[u8], Refusal> {
    let (&[format, ref sum @ ..], fields) = bytes.split_first_chunk::<5>().ok_or(Refusal::Damaged)?;
    match format {
        _ if u32::from_le_bytes(*sum) != adler32(fields) => Err(Refusal::Damaged),
        FORMAT => Ok(fields),
        other => Err(Refusal::Format(other)),
    }
}

fn adler32(bytes: &[u8]) -> u32 {
    const MODULUS: u32 = 65521;
    let (mut low, mut high) = (1, 0);
    for &byte in bytes {
        low = (low + u32::from(byte)) % MODULUS;
        high = (high + low) % MODULUS;
    }
    high << 16 | low
}

impl Record {
    /// Reads a record, and checks that a reader can rely on it.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Refusal> {
        let at = bytes.len() - unseal(&bytes)?.len();
        let record = Fields { bytes: &bytes, at }.record().ok_or(Refusal::Damaged)?;
        Ok(Self { bytes, ..record })
    }

    /// The content of [`BOOT_ID`] at the time.
    pub(crate) fn boot_id(&self) -> &str {
        self.text(self.boot_id)
    }

    /// One for each hardware event, in the order of the events.
    pub(crate) fn counters(&self) -> &[Counter] {
        &self.counters[..self.counter_count]
    }

    /// The counter's event as the user wrote it, and its name for people.
    pub(crate) fn names(&self, counter: &Counter) -> (&str, &str) {
        (self.text(counter.name), self.text(counter.label))
    }

    #[inline(never)]
    fn text(&self, (start, end): Text) -> &str {
        self.bytes.get(start..end).and_then(|text| str::from_utf8(text).ok()).unwrap_or_default()
    }
}

/// A place in a record's file.
struct Fields<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Fields<'_> {
    /// All of the record but its bytes.
    fn record(&mut self) -> Option<Record> {
        let boot_id = self.text()?;
        let generation = self.number().filter(|&it| it != 0 && it.is_multiple_of(GENERATION_STEP))?;
        let (_table, _ring) = (self.text()?, self.number()?);
        let (mut counters, mut counter_count) = ([Counter::default(); MOST_COUNTERS], 0);
        for event in 0..self.number()? {
            if let Some(counter) = self.event(event)? {
                *counters.get_mut(counter_count)? = counter;
                counter_count += 1;
            }
        }
        // The formulas have four texts each, the absent events two and the notes one.
        [4, 2, 1].into_iter().try_for_each(|texts| self.skip_list(texts))?;
        self.number().filter(|&count| count == counter_count as u64)?;
        for counter in counters.iter_mut().take(counter_count) {
            self.number().filter(|&event| event == counter.event)?;
            let kind = if self.number()? == 0 { FIXED } else { 0 };
            counter.selector = kind | u32::from(self.byte()?);
            counter.width = self.byte().filter(|width| (32..=64).contains(width))?;
        }
        Some(Record {
            bytes: Vec::new(),
            boot_id,
            generation,
            counters,
            counter_count,
            energy: self.byte()? != 0,
        })
    }

    /// A hardware event gives a counter that lacks its selector and width. A software event gives none.
    fn event(&mut self, event: u64) -> Option<Option<Counter>> {
        const USER: u64 = 0;
        const KERNEL: u64 = 1;
        let (name, label, ring) = (self.text()?, self.text()?, self.number()?);
        let (is_hardware, config) = (self.number()? == 0, self.number()?);
        if is_hardware && self.byte()? != 0 {
            let _second_register = self.number()?;
        }
        let (counts_user, counts_kernel) = (ring != KERNEL, ring != USER);
        let counter =
            Counter { name, label, event, config, counts_user, counts_kernel, selector: 0, width: 0 };
        Some(is_hardware.then_some(counter))
    }

    #[inline(never)]
    fn skip_list(&mut self, texts_in_each: u64) -> Option<()> {
        (0..self.number()?.checked_mul(texts_in_each)?).try_for_each(|_| self.text().map(drop))
    }

    fn byte(&mut self) -> Option<u8> {
        self.at += 1;
        self.bytes.get(self.at - 1).copied()
    }

    #[inline(never)]
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline(never)]
    fn text(&mut self) -> Option<Text> {
        let length = usize::try_from(self.number()?).ok()?;
        let start = self.at;
        self.at = start.checked_add(length).filter(|&end| end <= self.bytes.len())?;
        Some((start, self.at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &[u8] = include!("../../model/tests/samples/record-1.in");

    #[test]
    fn format_1_says_which_event_is_on_which_counter_with_or_without_later_fields() {
        let record = Record::from_bytes(FORMAT_1.into()).unwrap();
        assert_eq!((record.boot_id(), record.generation, record.energy), ("0b7e", 2 << 32, true));
        let counters = record
            .counters()
            .iter()
            .map(|it| (record.names(it).0, it.config, it.counts_user, it.selector, it.width));
        let expected = [("instructions", 0xc0, true, 0x4000_0000, 48), ("l2-misses", 0x3f24, false, 3, 40)];
        assert_eq!(counters.collect::<Vec<_>>(), expected);
        assert!(Record::from_bytes(seal(&[&FORMAT_1[5..], b"\x05later"].concat())).unwrap().energy);
    }

    #[test]
    fn a_record_that_is_cut_short_changed_or_newer_is_refused() {
        assert!(matches!(Record::from_bytes([&[2], &FORMAT_1[1..]].concat()), Err(Refusal::Format(2))));
        for at in 1..FORMAT_1.len() {
            let mut changed = FORMAT_1.to_vec();
            changed[at] ^= 1;
            for bytes in [changed, FORMAT_1[..at].to_vec(), seal(&FORMAT_1[5..at.max(5)])] {
                assert!(matches!(Record::from_bytes(bytes), Err(Refusal::Damaged)), "{at}");
            }
        }
    }
}
