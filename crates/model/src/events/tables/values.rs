//! The kinds of value in a table. Each checks itself as it is read, so an error has its line.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::Serialize;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde_with::DeserializeFromStr;

use crate::cpu_list::CpuList;
use crate::events::model::{Models, vendor_named};
use crate::expr::Expr;
use crate::processor::Vendor;

/// The only registers that a table may name: offcore response, Nova Lake's off-module response,
/// load latency and front end.
const SECOND_REGISTERS: [RangeInclusive<u32>; 3] = [0x1a6..=0x1a7, 0x3e0..=0x3e3, 0x3f6..=0x3f7];

/// Reads a number in decimal, or in hex after `0x`.
pub fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    let hex = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    hex.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// A number, or one for each alternative. A string holds those too large for a TOML integer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Numbers(pub Vec<u64>);

impl Numbers {
    /// The value for alternative `index`: a lone number serves all, and none means 0.
    pub(super) fn nth(&self, index: usize) -> u64 {
        self.0.get(index).or(self.0.first()).copied().unwrap_or(0)
    }

    pub(super) fn check_registers(&self) -> Result<(), String> {
        let allowed =
            |&msr| u32::try_from(msr).is_ok_and(|msr| SECOND_REGISTERS.iter().any(|r| r.contains(&msr)));
        match self.0.iter().find(|msr| !allowed(*msr)) {
            Some(msr) => Err(format!("MSR {msr:#x} is not a register that qualifies a PMU event")),
            None => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumbersVisitor)
    }
}

struct NumbersVisitor;

impl<'de> Visitor<'de> for NumbersVisitor {
    type Value = Numbers;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number that is not negative, or a list of them")
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Numbers, E> {
        Ok(Numbers(vec![value]))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Numbers, E> {
        self.visit_u64(value.try_into().map_err(|_| E::invalid_value(de::Unexpected::Signed(value), &Self))?)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Numbers, E> {
        self.visit_u64(number(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &Self))?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Numbers, A::Error> {
        let mut numbers = Vec::new();
        while let Some(Numbers(more)) = list.next_element()? {
            numbers.extend(more);
        }
        Ok(Numbers(numbers))
    }
}

/// Counters by index, written as `0-3,6`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, DeserializeFromStr)]
pub struct CounterSet(pub u32);

impl CounterSet {
    /// The indices, rising.
    pub fn indices(self) -> impl Iterator<Item = u8> {
        (0..32).filter(move |index| self.0 >> index & 1 == 1)
    }
}

impl FromStr for CounterSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.trim().parse::<u32>().ok()?, last.trim().parse::<u32>().ok()?);
            (first <= last && last < 32).then(|| u32::MAX >> (31 - last) & u32::MAX << first)
        };
        let mask = text.split(',').try_fold(0, |mask, part| Some(mask | range(part)?));
        mask.map(Self).ok_or_else(|| format!("`{text}` is not a list of counters such as \"0-3,6\""))
    }
}

impl fmt::Display for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.indices().map(usize::from).collect::<CpuList>().fmt(f)
    }
}

/// Event codes in hex, each alone, as a range or with a unit mask: `d0-d3 48/01`.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub struct Codes(pub(super) Vec<(RangeInclusive<u64>, Option<u64>)>);

impl Codes {
    pub(super) fn contains(&self, config: u64) -> bool {
        let (event, umask) = (config & 0xff | config >> 24 & 0xf00, config >> 8 & 0xff);
        self.0.iter().any(|(events, only)| events.contains(&event) && only.is_none_or(|only| only == umask))
    }

    /// The selector of the `index`-th code.
    pub(super) fn config(&self, index: usize) -> Option<u64> {
        self.0.get(index).map(|(events, umask)| super::bits::selector(*events.start(), umask.unwrap_or(0)))
    }
}

impl FromStr for Codes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hex = |digits, most| u64::from_str_radix(digits, 16).ok().filter(|&value| value <= most);
        let code = |word| match str::split_once(word, '/') {
            Some((event, umask)) => Some((hex(event, 0xfff)?..=hex(event, 0xfff)?, Some(hex(umask, 0xff)?))),
            None => {
                let (first, last) = word.split_once('-').unwrap_or((word, word));
                Some((hex(first, 0xfff)?..=hex(last, 0xfff)?, None))
            }
        };
        let codes: Option<_> = text.split_whitespace().map(code).collect();
        codes.map(Self).ok_or_else(|| format!("`{text}` is not a list of codes such as \"d0-d3 48/01\""))
    }
}

/// An expression that is known to be well formed.
#[derive(Clone, Debug, PartialEq, DeserializeFromStr, Serialize)]
pub struct Expression(pub Expr);

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = |expected| format!("the formula `{text}` is malformed: expected {expected}");
        Expr::parse(text.trim()).map(Self).map_err(malformed)
    }
}

impl FromStr for Models {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| format!("`{text}` is not a model such as \"GenuineIntel-6-97/core\""))
    }
}

impl FromStr for Vendor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        vendor_named(text.trim()).ok_or_else(|| format!("`{text}` is neither GenuineIntel nor AuthenticAMD"))
    }
}
