//! Intel's hybrid processors, whose CPUID leaf 0xA gives only what all their cores have in common.

use super::{CoreKind, Identity, Pmu};

const ALDER_AND_RAPTOR_LAKE: [u32; 5] = [0x97, 0x9A, 0xB7, 0xBA, 0xBF];
const METEOR_LAKE: [u32; 3] = [0xAA, 0xAC, 0xB5];
const ARROW_LAKE_H: u32 = 0xC5;
const LUNAR_TO_PANTHER_LAKE: [u32; 6] = [0xBD, ARROW_LAKE_H, 0xC6, 0xCC, 0xD5, 0xE5];
const NOVA_LAKE_FAMILY: u32 = 18;
const NOVA_LAKE: [u32; 2] = [0x01, 0x03];

/// The core type of an efficiency core in CPUID leaf 0x1A.
const ATOM_TYPE: u32 = 0x20;
const CRESTMONT_NATIVE_MODEL: u32 = 2;

const SLOTS_COUNTER: u32 = 1 << 3;
const SLOTS_EVENT: u32 = 1 << 7;

/// Whether the model has a table for each kind of core. That holds even for a part with only one kind.
pub(super) fn is_hybrid_model(identity: &Identity) -> bool {
    [&ALDER_AND_RAPTOR_LAKE[..], &METEOR_LAKE, &LUNAR_TO_PANTHER_LAKE].iter().any(|it| is_among(identity, it))
        || is_nova_lake(identity)
}

/// The kind of core that leaf 0x1A describes. A part with no efficiency cores may leave its type 0.
pub(super) fn kind(identity: &Identity, core_type: u32, native_model: u32) -> CoreKind {
    match (core_type, native_model) {
        (ATOM_TYPE, CRESTMONT_NATIVE_MODEL) if is_among(identity, &[ARROW_LAKE_H]) => CoreKind::LowPower,
        (ATOM_TYPE, _) => CoreKind::Atom,
        _ => CoreKind::Core,
    }
}

/// Adds to the common counters those that only `identity.kind` has. An unknown model gains none.
pub(super) fn add_own_counters(identity: &Identity, pmu: &mut Pmu) {
    let has_ten_counters = is_among(identity, &LUNAR_TO_PANTHER_LAKE);
    let is_lunar_lake_or_later = has_ten_counters || is_nova_lake(identity);
    match identity.kind {
        Some(CoreKind::Core) if is_hybrid_model(identity) => {
            // With its efficiency cores off in firmware, Alder Lake already shows all eight.
            if has_ten_counters || (is_among(identity, &ALDER_AND_RAPTOR_LAKE) && pmu.general <= 0x3F) {
                pmu.general = pmu.general << 2 | 0b11;
            }
            pmu.fixed |= SLOTS_COUNTER;
            pmu.architectural_events |= SLOTS_EVENT;
        }
        // Skymont's three top-down counters.
        Some(CoreKind::Atom) if is_lunar_lake_or_later => pmu.fixed |= 0b111 << 4,
        _ => return,
    }
    (pmu.umask2, pmu.equal) = (is_lunar_lake_or_later, is_lunar_lake_or_later);
}

fn is_nova_lake(identity: &Identity) -> bool {
    identity.family == NOVA_LAKE_FAMILY && NOVA_LAKE.contains(&identity.model)
}

fn is_among(identity: &Identity, models: &[u32]) -> bool {
    identity.family == 6 && models.contains(&identity.model)
}
