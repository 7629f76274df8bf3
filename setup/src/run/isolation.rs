//! Keeping disturbances away from the measured CPUs: prefetchers and SMT siblings.

use rawpmc_model::Error;

use super::options::RunOptions;
use crate::control::Blueprints;
use crate::control::lease::Value;
use crate::machine::{Machine, kernel};
use crate::registers::Msr;

const INTEL_PREFETCH_CONTROL: Msr = Msr(0x1A4);
const AMD_PREFETCH_CONTROL: Msr = Msr(0xC000_0108);

/// The bits that switch prefetchers off, by how the name of the event table begins.
const PREFETCHERS: [(Msr, u64, &[&str]); 6] = [
    (
        INTEL_PREFETCH_CONTROL,
        0x0F,
        &[
            "nehalem",
            "westmere",
            "sandybridge",
            "jaketown",
            "ivy",
            "haswell",
            "broadwell",
            "skylake",
            "cascadelake",
            "icelake",
            "tigerlake",
            "rocketlake",
        ],
    ),
    (
        INTEL_PREFETCH_CONTROL,
        0x2F,
        &["sapphirerapids", "emeraldrapids", "graniterapids", "alderlake/core", "meteorlake/core"],
    ),
    (
        INTEL_PREFETCH_CONTROL,
        0x3D,
        &["alderlake/atom", "alderlaken", "meteorlake/atom", "sierraforest", "grandridge"],
    ),
    (INTEL_PREFETCH_CONTROL, 0x05, &["silvermont", "goldmont", "snowridge", "elkhartlake"]),
    (INTEL_PREFETCH_CONTROL, 0x03, &["knightslanding"]),
    (AMD_PREFETCH_CONTROL, 0x2F, &["amdzen3", "amdzen4", "amdzen5"]),
];

/// What `options` want changed for the CPUs of `blueprints`.
pub(super) fn changes(
    machine: &dyn Machine,
    blueprints: &Blueprints,
    options: &RunOptions,
) -> Result<Vec<Value>, Error> {
    let mut changes = Vec::new();
    for (&cpu, blueprint) in blueprints {
        if options.no_prefetch {
            changes.push(prefetchers_off(machine, cpu, &blueprint.table)?);
        }
        for sibling in kernel::siblings(machine, cpu).iter().filter(|_| options.no_smt) {
            changes.push(sibling_offline(machine, cpu, sibling, blueprints)?);
        }
    }
    Ok(changes)
}

/// The notes that the result must have, since these changes affect the counts.
pub(super) fn notes(options: &RunOptions) -> impl Iterator<Item = String> {
    let notes = [
        (options.no_prefetch, "the hardware prefetchers were off"),
        (options.no_smt, "no SMT sibling was online"),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into())
}

fn prefetchers_off(machine: &dyn Machine, cpu: usize, table: &str) -> Result<Value, Error> {
    let lacking = |cause: String| {
        Error::unavailable(cause).with_cure("leave out --no-prefetch; the firmware may have a switch")
    };
    let known = PREFETCHERS.iter().find(|(.., tables)| tables.iter().any(|start| table.starts_with(start)));
    let &(msr, mask, _) =
        known.ok_or_else(|| lacking(format!("rawpmc knows no switch for the prefetchers of {table}")))?;
    kernel::require_msr_writes(machine, cpu)?;
    machine
        .read_msr(cpu, msr.0)
        .map_err(|_| lacking(format!("CPU {cpu} lacks the prefetchers' register, {msr}")))?;
    Ok(Value::Msr { cpu, msr, mask, bits: mask })
}

fn sibling_offline(
    machine: &dyn Machine,
    cpu: usize,
    sibling: usize,
    measured: &Blueprints,
) -> Result<Value, Error> {
    let switch = kernel::online_switch(sibling);
    let why_not = if measured.contains_key(&sibling) {
        "it is to be measured"
    } else if rawpmc_linux::set_up::set_up_cpus().contains(sibling) {
        "it is set up"
    } else if kernel::setting(machine, &switch).is_none() {
        "the kernel does not allow it"
    } else {
        return Ok(Value::setting(switch, "0"));
    };
    Err(Error::unavailable(format!("CPU {sibling}, the sibling of CPU {cpu}, cannot go offline: {why_not}"))
        .with_cure("-c with one thread of another core"))
}

#[cfg(test)]
mod tests {
    use rawpmc_model::events::table_names;

    use super::*;

    #[test]
    fn each_name_of_the_prefetchers_begins_a_table_and_no_table_has_two_rows() {
        let tables: Vec<String> = table_names().map(Into::into).collect();
        let starts = || PREFETCHERS.iter().flat_map(|(.., starts)| *starts);
        for start in starts() {
            assert!(tables.iter().any(|table| table.starts_with(start)), "{start}");
        }
        for table in &tables {
            assert!(starts().filter(|start| table.starts_with(**start)).count() <= 1, "{table}");
        }
    }
}
