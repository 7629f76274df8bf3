//! What an event needs of the hardware, from its definition and the table's rules.

use super::bits::{ANY_THREAD, CMASK, EDGE, EQUAL, HIGH_EVENT, INVERT, UMASK2};
use super::format::{Definition, Rule};
use super::syntax::Spec;
use super::table::Table;
use super::values::Numbers;
use crate::event::Encoding;
use crate::events::builtin::pseudo_code;
use crate::events::reason;
use crate::processor::{Pmu, Vendor};
use crate::reason::Reason;

const LOAD_LATENCY: u64 = 0x3f6;
/// Retired floating-point operations, the only event to which Linux gives AMD's merge event.
const MERGED_BY_LINUX: u64 = 0x003;
pub(super) const MODIFIERS: u64 = EDGE | ANY_THREAD | INVERT | CMASK | EQUAL;

/// One way to program an event on a general counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alternative {
    /// The selector, without ring and enable bits.
    pub config: u64,
    /// The address and value of its second register.
    pub extra: Option<(u32, u64)>,
}

/// Where an event can be counted on one CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// The fixed counter that counts it.
    pub fixed: Option<u8>,
    /// Bit `n` is set if general counter `n` can count it.
    pub general: u32,
    /// The ways to program a general counter; at least one.
    pub choices: Vec<Alternative>,
    /// Whether no other general counter may run beside it.
    pub alone: bool,
    /// Whether it takes an even counter, and the next one for AMD's merge event.
    pub merged: bool,
    /// Whether it corrupts the counter of the same index on the SMT sibling.
    pub leaks: bool,
}

impl Needs {
    /// The form that `perf_event_open` takes.
    pub fn encoding(&self) -> Encoding {
        let first = self.choices[0];
        Encoding { config: first.config, extra: first.extra.map(|(_, value)| value) }
    }
}

/// An error is the reason why this CPU cannot count the event.
type Result<T> = std::result::Result<T, Reason>;

impl Table {
    /// The needs of `event` as `spec` modifies it.
    pub(super) fn needs(&self, pmu: &Pmu, event: &Definition, spec: &Spec) -> Result<Needs> {
        if let Some(stand_in) = self.stand_in(pmu, event) {
            return self.needs(pmu, &stand_in, spec);
        }
        let Some(plain) = event.config(0).or_else(|| self.general_form(event)) else {
            let config = event.fixed.map_or(0, pseudo_code) | event.modifiers();
            return self.fixed_only(pmu, event, config, spec);
        };
        let config = spec.modify(plain);
        let fixed = event.fixed.filter(|_| (config ^ plain) & !ANY_THREAD == 0);
        if fixed.is_some() && event.event.0.is_empty() && spec.extra.is_none() {
            return self.fixed_only(pmu, event, plain, spec);
        }
        if config & 0xff == 0 && self.processor.identity.vendor == Vendor::Intel {
            return Err(reason::uncountable("event code 0 counts nothing"));
        }
        self.check_bits(pmu, config)?;
        reason::unsupported(pmu, true, fixed, event.architectural).map_or(Ok(()), Err)?;
        let rules = || self.rules_for(config);
        let listed =
            if event.counters.is_some() && config == plain { Some(event) } else { self.vendor_entry(config) };
        let needs = Needs {
            fixed: fixed.filter(|&index| pmu.fixed >> index & 1 == 1),
            general: self.allowed_counters(listed.unwrap_or(event), config) & pmu.general,
            choices: self.choices(event, spec, config)?,
            alone: event.alone || listed.is_some_and(|listed| listed.alone) || rules().any(|rule| rule.alone),
            merged: rules().any(|rule| rule.merged),
            leaks: pmu.smt && rules().any(|rule| rule.leaks),
        };
        if needs.fixed.is_none() && needs.general == 0 {
            return Err(reason::uncountable("this CPU has none of the counters that can count it"));
        }
        if needs.merged && pmu.is_through_perf && config & (0xff | HIGH_EVENT) != MERGED_BY_LINUX {
            return Err(reason::uncountable(
                "it needs a pair of counters, and perf gives it one, which counts only a part",
            )
            .with_cure("sudo rawpmc setup, or sudo rawpmc run -c CPU"));
        }
        Ok(needs)
    }

    /// The event of a general counter that replaces `event`, if its fixed counter is missing, as under KVM.
    fn stand_in(&self, pmu: &Pmu, event: &Definition) -> Option<Definition> {
        let missing = event.fixed.filter(|&index| event.event.0.is_empty() && pmu.fixed >> index & 1 == 0)?;
        let code = self.rules.iter().rfind(|rule| rule.stands_in_for == Some(missing))?.codes.config(0)?;
        let [event_code, umask] = [code & 0xff, code >> 8 & 0xff].map(|field| Numbers(vec![field]));
        Some(Definition { event: event_code, umask, fixed: None, ..event.clone() })
    }

    pub(super) fn rules_for(&self, config: u64) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.codes.contains(config))
    }

    /// The vendor's entry for `config`, or else for its code without modifiers. The entry's limits apply to
    /// a raw or portable event with that code too.
    pub(super) fn vendor_entry(&self, config: u64) -> Option<&Definition> {
        let listed = self.events.iter().map(|(_, event)| event).filter(|event| event.counters.is_some());
        let matching = |ignored: u64| {
            let same =
                |event: &&Definition| event.config(0).is_some_and(|other| (other ^ config) & !ignored == 0);
            listed.clone().filter(same).min_by_key(|event| event.counters.map(|set| set.0.count_ones()))
        };
        matching(0).or_else(|| matching(MODIFIERS))
    }

    /// The code under which a general counter counts what `event`'s fixed counter does.
    pub(super) fn general_form(&self, event: &Definition) -> Option<u64> {
        let rule = self.rules.iter().rfind(|rule| rule.fixed.is_some() && rule.fixed == event.fixed)?;
        Some(rule.codes.config(0)? | event.modifiers())
    }

    fn fixed_only(&self, pmu: &Pmu, event: &Definition, plain: u64, spec: &Spec) -> Result<Needs> {
        let config = spec.modify(plain);
        if (config ^ plain) & !ANY_THREAD != 0 || spec.extra.is_some() {
            return Err(reason::uncountable("only a fixed counter counts it, which takes no modifier"));
        }
        self.check_bits(pmu, config)?;
        reason::unsupported(pmu, false, event.fixed, None).map_or(Ok(()), Err)?;
        Ok(Needs {
            fixed: event.fixed,
            choices: vec![Alternative { config, extra: None }],
            ..Needs::default()
        })
    }

    /// Refuses a bit that the CPU lacks. Writing it would fault, or the CPU would ignore it and count another
    /// event.
    fn check_bits(&self, pmu: &Pmu, config: u64) -> Result<()> {
        let vendor = self.processor.identity.vendor;
        let fields = [
            (u64::MAX, vendor != Vendor::Other, "layout that rawpmc knows"),
            (HIGH_EVENT, vendor == Vendor::Amd, "event codes above 0xff"),
            (ANY_THREAD, pmu.any_thread, "AnyThread bit"),
            (UMASK2, pmu.umask2, "second unit mask"),
            (EQUAL, pmu.equal, "EQ bit"),
        ];
        match fields.iter().find(|&&(bits, present, _)| config & bits != 0 && !present) {
            Some((_, _, field)) => Err(reason::uncountable(format!("this CPU's selectors have no {field}"))),
            None => Ok(()),
        }
    }

    /// The general counters that can count an event. Its own list comes before the rules. A list of all the
    /// counters that exist with SMT on is no limit, since there are more with SMT off.
    fn allowed_counters(&self, event: &Definition, config: u64) -> u32 {
        let widens = self.counters.general_smt_off.is_some() && event.counters == Some(self.counters.general);
        let own = event.counters_smt_off.or(event.counters.filter(|_| !widens));
        let ruled = || self.rules_for(config).filter_map(|rule| rule.counters).last();
        own.or_else(ruled).map_or(u32::MAX, |set| set.0)
    }

    fn choices(&self, event: &Definition, spec: &Spec, config: u64) -> Result<Vec<Alternative>> {
        let rule = self.rules_for(config).filter(|rule| !rule.msr.0.is_empty()).last();
        let own = Some(&event.msr.0).filter(|own| !own.is_empty() && spec.mask & 0xffff == 0);
        let registers = own.or(rule.map(|rule| &rule.msr.0));
        let (registers, value) = match (registers, spec.extra.or(event.msr_value.0.first().copied())) {
            (Some(registers), _) if registers.contains(&LOAD_LATENCY) => {
                return Err(reason::uncountable(
                    "load-latency events work only with PEBS sampling, and cannot be counted",
                ));
            }
            (Some(registers), Some(value)) => (registers, value),
            (Some(registers), None) => {
                let term = if registers[0] == 0x3f7 { "frontend" } else { "offcore_rsp" };
                return Err(reason::uncountable(format!(
                    "it counts what a second register selects; give that as `{term}=`"
                )));
            }
            (None, Some(_)) => return Err(reason::uncountable("this event code takes no second register")),
            (None, None) => return Ok(vec![Alternative { config, extra: None }]),
        };
        let choice = |(index, &msr): (usize, &u64)| {
            let paired = rule.filter(|rule| rule.msr.0.len() > 1);
            let ruled = paired.and_then(|rule| rule.codes.config(rule.msr.0.iter().position(|&m| m == msr)?));
            let listed = event.config(index).filter(|&code| own.is_some() && Some(code) != event.config(0));
            // The event code selects the register, so a further register is usable only with a code of its own.
            let code = listed.or(ruled).or((index == 0).then_some(config))?;
            Some(Alternative {
                config: config & !0xffff | code & 0xffff,
                extra: Some((msr.try_into().ok()?, value)),
            })
        };
        Ok(registers.iter().enumerate().filter_map(choice).collect())
    }
}
