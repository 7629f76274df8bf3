//! Processors that `--model` names, which need not be in this machine.

use std::path::PathBuf;

use super::format::{ANY_THREAD, EQUAL, UMASK2};
use super::similar::suggestions;
use super::table::Table;
use super::user::UserFile;
use crate::error::{Error, Result};
use crate::events::builtin::{BUILTIN, Builtin};
use crate::events::model::Models;
use crate::processor::{CoreKind, Identity, Pmu, Processor, Vendor};

/// The model that is assumed for a table that names none. No other table lists it.
const NO_MODEL: Models =
    Models { vendor: Vendor::Intel, family: 0, models: 0..=0, steppings: None, kind: None };

/// The names of the built-in tables that belong to a model.
pub fn table_names() -> impl Iterator<Item = &'static str> + Clone {
    BUILTIN.iter().filter(|table| !table.is_fallback()).map(|table| table.name)
}

/// The models of the built-in table `name`, separated by spaces.
pub fn table_models(name: &str) -> &'static str {
    Builtin::named(name).map_or("", |table| table.models)
}

/// The processor that `--model` names: a model, a table or a `pmu_name`. SMT is taken to be on.
pub fn processor_named(model: &str, tables: &[PathBuf]) -> Result<Processor> {
    let (model, files) = (model.trim(), UserFile::all(tables)?);
    let identity = match Models::parse(model) {
        Some(models) => unambiguous(model, &models)?,
        None => identity_of_table(model, &files)?,
    };
    let table = Table::merge(Processor { identity, pmu: None }, files)?;
    Ok(Processor { pmu: Some(assumed_pmu(&table)), identity: table.processor.identity })
}

fn first_of(models: &Models) -> Identity {
    let stepping = models.steppings.as_ref().map_or(0, |steppings| *steppings.start());
    let Models { vendor, family, kind, .. } = *models;
    Identity { vendor, family, model: *models.models.start(), stepping, kind, pmu_name: None }
}

/// The first of `models`. It is an error if they do not all have the same table.
fn unambiguous(text: &str, models: &Models) -> Result<Identity> {
    let identity = first_of(models);
    let differs = |other: Identity| Builtin::of(&other).name != Builtin::of(&identity).name;
    if models.kind.is_none() && differs(Identity { kind: Some(CoreKind::Atom), ..identity.clone() }) {
        return Err(hybrid(text));
    }
    if models.steppings.is_none() && differs(Identity { stepping: 0xf, ..identity.clone() }) {
        return Err(Error::invalid(format!("the steppings of {text} have different events"))
            .with_cure(format!("add the stepping, as in {text}-7")));
    }
    Ok(identity)
}

fn hybrid(text: &str) -> Error {
    Error::invalid(format!("{text} has more than one kind of core"))
        .with_cure(format!("{text}/core or {text}/atom"))
}

fn identity_of_table(name: &str, files: &[UserFile]) -> Result<Identity> {
    if let Some(file) = files.iter().rfind(|file| file.name.eq_ignore_ascii_case(name)) {
        let extended = file.extends.and_then(|table| table.models().next());
        let models = file.content.models.first().cloned().or(extended);
        let pmu_name = file.content.pmu_names.first().cloned();
        return Ok(Identity { pmu_name, ..first_of(&models.unwrap_or(NO_MODEL)) });
    }
    let builtin = |name: &str| {
        let (family, kind) = name.split_once('/').unwrap_or((name, ""));
        let has_kind =
            |table: &Builtin| table.name.split('/').nth(1).unwrap_or("").eq_ignore_ascii_case(kind);
        Builtin::named(name)
            .or_else(|| BUILTIN.iter().rfind(|table| table.has_pmu_name(family) && has_kind(table)))
    };
    match builtin(name).and_then(|table| table.models().next()) {
        Some(models) => Ok(first_of(&models)),
        None if builtin(&format!("{name}/core")).is_some() => Err(hybrid(name)),
        None => {
            let near = suggestions(name, table_names()).map(|near| near + "; ").unwrap_or_default();
            Err(Error::invalid(format!("`{name}` is neither a table nor a model such as GenuineIntel-6-5E"))
                .with_cure(near + "`rawpmc list --models` shows them all"))
        }
    }
}

/// The counters that the table declares, and whatever else its events show to exist.
fn assumed_pmu(table: &Table) -> Pmu {
    let counters = table.counters;
    let is_amd = table.processor.identity.vendor == Vendor::Amd;
    let (mut general, mut fixed, mut bits) = (counters.general.0, counters.fixed.0, 0);
    if Builtin::of(&table.processor.identity).is_fallback() {
        for (_, event) in table.events() {
            general |= event.counters.unwrap_or_default().0;
            fixed |= event.fixed.map_or(0, |index| 1 << index);
            bits |= event.config(0).unwrap_or(event.modifiers());
        }
    }
    let width = counters.width.unwrap_or(48);
    Pmu {
        // Only the registers of version 6 are known to reach past the eighth counter.
        version: if general > 0xff { counters.version.max(6) } else { counters.version },
        general,
        fixed,
        general_width: width,
        fixed_width: if fixed == 0 { 0 } else { width },
        architectural_events: if is_amd { 0 } else { 0x7f },
        any_thread: counters.any_thread || bits & ANY_THREAD != 0,
        umask2: counters.umask2 || bits & UMASK2 != 0,
        equal: counters.equal || bits & EQUAL != 0,
        smt: counters.smt,
        ..Pmu::default()
    }
}
