//! Reasons why two results may differ although the program did not.

use rawpmc_model::Code;
use rawpmc_model::report::{Backend, Machine, Region, Report, Verdict};

use crate::results::Loaded;

/// One warning for each setting that is known on both sides and differs.
pub(super) fn about_settings(old: &Report, new: &Report) -> Vec<String> {
    let differences = settings(old).into_iter().zip(settings(new)).filter_map(|((what, old), (_, new))| {
        let (old, new) = old.zip(new).filter(|(old, new)| old != new)?;
        Some(format!("the results differ in {what}: {old} against {new}"))
    });
    differences.collect()
}

fn settings(report: &Report) -> [(&'static str, Option<String>); 11] {
    let machine = match report.backend {
        // The simulated processor is the same on every machine.
        Backend::Simulated => Machine::default(),
        _ => report.machine.clone().unwrap_or_else(rawpmc_linux::machine::current),
    };
    let word =
        |flag: Option<bool>, yes: &str, no: &str| flag.map(|flag| if flag { yes } else { no }.to_owned());
    [
        ("back end", Some(report.backend.to_string())),
        ("ring", Some(report.ring.to_string())),
        ("when the total was counted", word(Some(report.is_gated), "a part of the time", "throughout")),
        ("machine (host)", machine.host),
        ("machine (processor)", machine.processor),
        ("machine (model)", machine.model),
        ("machine (CPUs online)", machine.cpus),
        ("machine (SMT)", word(machine.smt, "on", "off")),
        ("machine (hypervisor)", word(machine.hypervisor, "virtual", "physical")),
        ("machine (governor)", machine.governor),
        ("machine (kernel)", machine.kernel),
    ]
}

/// A warning if calls of `region` may have wrong counts or none, or lack other threads' work. A switch harms only
/// `raw` counts.
pub(super) fn about_calls(result: &Loaded, region: &Region) -> Option<String> {
    let harmless =
        if result.report.backend == Backend::Raw { 0 } else { region.calls_with(Verdict::Switched) };
    (region.disturbed() > harmless || region.reasons.iter().any(|reason| reason.code == Code::OtherThreads))
        .then(|| format!("`{}` in {}: {}", region.title(), result.name, result.report.verdict_line(region)))
}
