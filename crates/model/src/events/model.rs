//! Processor models, named as in the map files of Linux and Intel.

use std::ops::RangeInclusive;

use crate::processor::{CoreKind, Identity, Vendor};

const HYGON: &str = "HygonGenuine";
/// AMD left this family to Hygon.
const HYGON_FAMILY: u32 = 0x18;
const VENDORS: [(Vendor, &str); 3] =
    [(Vendor::Intel, "GenuineIntel"), (Vendor::Amd, "AuthenticAMD"), (Vendor::Amd, HYGON)];
const KINDS: [(CoreKind, &str); 3] =
    [(CoreKind::Core, "core"), (CoreKind::Atom, "atom"), (CoreKind::LowPower, "lowpower")];

/// `VENDOR-FAMILY-MODEL[-STEPPING][/KIND]`. The family is decimal; model and stepping are hex, and
/// may be ranges: `AuthenticAMD-25-20..5F`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "tables", derive(serde_with::DeserializeFromStr))]
pub struct Models {
    pub(super) vendor: Vendor,
    pub(super) family: u32,
    pub(super) models: RangeInclusive<u32>,
    pub(super) steppings: Option<RangeInclusive<u32>>,
    pub(super) kind: Option<CoreKind>,
}

impl Models {
    /// `None` if `text` has another form.
    pub fn parse(text: &str) -> Option<Self> {
        let (model, kind) = match text.trim().split_once('/') {
            Some((model, kind)) => (model, Some(value_named(&KINDS, kind)?)),
            None => (text.trim(), None),
        };
        let mut parts = model.split('-');
        let vendor = vendor_named(parts.next()?)?;
        let family = parts.next()?.trim().parse().ok()?;
        let models = hex_range(parts.next()?)?;
        let steppings = match parts.next() {
            Some(steppings) => Some(hex_range(steppings)?),
            None => None,
        };
        parts.next().is_none().then_some(Self { vendor, family, models, steppings, kind })
    }

    /// Whether `identity` is one of them. A hybrid model that shows no kind of core has only P-cores.
    pub fn contains(&self, identity: &Identity) -> bool {
        (self.vendor, self.family) == (identity.vendor, identity.family)
            && self.models.contains(&identity.model)
            && self.steppings.as_ref().is_none_or(|steppings| steppings.contains(&identity.stepping))
            && self.kind.is_none_or(|kind| kind == identity.kind.unwrap_or(CoreKind::Core))
    }
}

/// The text that names `identity` after `--model`.
pub fn model_name(identity: &Identity) -> String {
    let Identity { family, model, stepping, .. } = identity;
    let vendor = match VENDORS.iter().find(|(vendor, _)| *vendor == identity.vendor) {
        Some((Vendor::Amd, _)) if *family == HYGON_FAMILY => HYGON,
        known => known.map_or("Other", |known| known.1),
    };
    let kind = KINDS.iter().find(|(kind, _)| Some(*kind) == identity.kind);
    let kind = kind.map(|(_, name)| format!("/{name}")).unwrap_or_default();
    format!("{vendor}-{family}-{model:X}-{stepping:X}{kind}")
}

pub(super) fn vendor_named(name: &str) -> Option<Vendor> {
    value_named(&VENDORS, name)
}

fn value_named<T: Copy>(values: &[(T, &str)], name: &str) -> Option<T> {
    values.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|&(value, _)| value)
}

fn hex_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let hex = |digits: &str| u32::from_str_radix(digits.trim(), 16).ok();
    let range = hex(first)?..=hex(last)?;
    (!range.is_empty()).then_some(range)
}
