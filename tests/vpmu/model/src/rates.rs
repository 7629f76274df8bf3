//! Rates that a user chooses for events, in place of their signatures.

use std::collections::BTreeMap;

use crate::counter::BILLION;
use crate::event::Encoding;

/// The highest rate, in events per 1,000 instructions.
const HIGHEST: f64 = 1e9;

/// One set of rates, each in events per billion instructions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    /// An encoding whose companion is 0 stands for all companions that are not listed.
    listed: BTreeMap<Encoding, u64>,
    default: Option<u64>,
}

static NO_RATES: Rates = Rates {
    listed: BTreeMap::new(),
    default: None,
};

impl Rates {
    /// The set in which every event follows the usual rule.
    pub fn none() -> &'static Self {
        &NO_RATES
    }

    /// Reads the sets of a file, by their numbers. Set 0 is always among them.
    ///
    /// # Errors
    ///
    /// If a line is malformed, or repeats an earlier one. The message starts with its number.
    pub fn parse_sets(text: &str) -> Result<BTreeMap<u64, Self>, String> {
        let mut sets = BTreeMap::from([(0, Self::default())]);
        let mut current = 0;
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            let at_line = |fault| format!("line {number}: `{line}` {fault}");
            if let Some(heading) = line.strip_prefix('[') {
                let set = heading.strip_suffix(']').map(|set| set.trim().parse());
                current = set
                    .and_then(Result::ok)
                    .ok_or_else(|| at_line("is not a set's number, such as [1]"))?;
                sets.entry(current).or_default();
            } else if !line.is_empty() {
                let set = sets.entry(current).or_default();
                set.add(line).map_err(at_line)?;
            }
        }
        let base = sets[&0].clone();
        for set in sets.values_mut() {
            set.default = set.default.or(base.default);
            for (&encoding, &rate) in &base.listed {
                set.listed.entry(encoding).or_insert(rate);
            }
        }
        Ok(sets)
    }

    fn add(&mut self, line: &str) -> Result<(), &'static str> {
        let [event, rate] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("is not an event and its rate, such as `0x20d1 12.5`");
        };
        let rate = rate
            .parse()
            .ok()
            .filter(|rate| (0.0..=HIGHEST).contains(rate))
            .ok_or("has no rate from 0 to 1000000000")?;
        let rate = (rate * (BILLION / 1000) as f64).round() as u64;
        let earlier = if event.eq_ignore_ascii_case("default") {
            self.default.replace(rate)
        } else {
            let encoding = parse_encoding(event).ok_or("has no raw config in hex, or `default`")?;
            self.listed.insert(encoding, rate)
        };
        match earlier {
            Some(other) if other != rate => Err("contradicts an earlier line of its set"),
            _ => Ok(()),
        }
    }

    /// The rate of a line that names `encoding`.
    pub(crate) fn listed(&self, encoding: Encoding) -> Option<u64> {
        let any_companion = Encoding {
            companion: 0,
            ..encoding
        };
        let rate = self.listed.get(&encoding);
        rate.or(self.listed.get(&any_companion)).copied()
    }

    /// The rate of the events that no line names.
    pub(crate) fn unlisted(&self) -> Option<u64> {
        self.default
    }
}

/// Reads `CONFIG` or `CONFIG:COMPANION`.
fn parse_encoding(text: &str) -> Option<Encoding> {
    let hex = |digits: &str| {
        let digits = digits.strip_prefix('r').unwrap_or(digits);
        u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
    };
    let text = text.to_ascii_lowercase();
    let (config, companion) = text.split_once(':').unwrap_or((&text, "0"));
    Some(Encoding {
        companion: hex(companion)?,
        ..Encoding::from_select(hex(config)?)
    })
}
