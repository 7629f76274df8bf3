//! The stack of files for one CPU, merged. A later file's entry replaces an earlier one's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use toml::Spanned;

use super::embedded;
use super::format::{
    AssumedCounters, Definition, Group, Metric, Portable, Rule, TableFile, VendorDefinition,
};
use super::generic::{listed_name, portable_like};
use super::user::{UserFile, UserText};
use crate::error::Result;
use crate::events::builtin::Builtin;
use crate::events::{model, reason};
use crate::names::is_perfs_spelling;
use crate::processor::{CoreKind, Identity, Pmu, Processor};

/// Entries by name, in any letter case.
#[derive(Clone, Debug)]
pub(super) struct Named<T>(BTreeMap<String, (String, T)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Named<T> {
    /// The entry, and its name as the table spells it.
    pub(super) fn get(&self, name: &str) -> Option<(&str, &T)> {
        self.0.get(&name.to_ascii_lowercase()).map(|(name, entry)| (name.as_str(), entry))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &T)> + Clone {
        self.0.values().map(|(name, entry)| (name.as_str(), entry))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    /// Adds the entries of `section` that it does not have yet.
    fn add_beneath(&mut self, section: BTreeMap<String, T>) {
        let entries = section.into_iter().map(|(name, entry)| (name.to_ascii_lowercase(), (name, entry)));
        let mut above = std::mem::replace(&mut self.0, entries.collect());
        self.0.append(&mut above);
    }

    fn add(&mut self, section: BTreeMap<Spanned<String>, T>) {
        let entries = section.into_iter().map(|(name, entry)| (name.into_inner(), entry));
        self.0.extend(entries.map(|(name, entry)| (name.to_ascii_lowercase(), (name, entry))));
    }
}

/// All that is known of one CPU's events.
#[derive(Debug, Default)]
pub struct Table {
    pub(super) name: String,
    /// The built-in table that it starts from.
    pub(super) base: &'static str,
    /// Whether no table fits the processor. The processor may then have events that this table lacks.
    pub(super) is_fallback: bool,
    pub(super) processor: Processor,
    pub(super) notes: Vec<String>,
    pub(super) counters: AssumedCounters,
    pub(super) rules: Vec<Rule>,
    pub(super) portable: Named<Portable>,
    pub(super) aliases: Named<String>,
    pub(super) absent: Named<String>,
    pub(super) events: Named<Definition>,
    /// perf's generic events, by the names of `perf list`.
    pub(super) perf: Named<Definition>,
    pub(super) metrics: Named<Metric>,
    pub(super) groups: Named<Group>,
    /// The vendor's metrics that a written or imported file defines.
    added_vendor_metrics: Named<VendorDefinition>,
    /// Those, on top of the generated ones. Most requests name none, so they are read on first use.
    vendor_metrics: OnceLock<Named<VendorDefinition>>,
}

impl Table {
    /// The built-in table of `processor`, with the installed files and `tables` that apply to it.
    pub fn load(processor: Option<&Processor>, tables: &[PathBuf]) -> Result<Self> {
        Self::of_texts(processor.cloned().unwrap_or_default(), &UserText::all(tables)?)
    }

    pub(super) fn of_texts(processor: Processor, texts: &[UserText]) -> Result<Self> {
        let mut table = Self::merge(processor, texts.iter().map(UserFile::parse).collect::<Result<_>>()?)?;
        table.events.add_beneath(embedded::vendor_events(table.base));
        Ok(table)
    }

    /// Merges the files of `processor`. It leaves out the generated events, which take longest to read.
    pub(super) fn merge(processor: Processor, files: Vec<UserFile>) -> Result<Self> {
        let identity = processor.identity.clone();
        let own_file = files.iter().rfind(|file| file.is_for(&identity));
        let extended = files.iter().rev().filter(|file| file.is_for(&identity)).find_map(|file| file.extends);
        let base = extended.unwrap_or_else(|| Builtin::of(&identity));
        let name = own_file.map_or(base.name, |file| &file.name).into();
        let mut table = Self { name, base: base.name, processor, ..Self::default() };
        table.is_fallback = base.is_fallback() && own_file.is_none() && table.processor.pmu.is_some();
        if table.is_fallback {
            table.notes.push(reason::unknown_model(&identity));
        }
        embedded::layers(base.name)?.into_iter().for_each(|layer| table.add(layer));
        for file in files {
            if file.applies_to(&identity, base) {
                table.add(file.content);
            } else if !file.is_installed {
                let (path, model) = (file.path.display(), model::model_name(&identity));
                table
                    .notes
                    .push(format!("{path} is for another processor than {model}, and was not used for it"));
            }
        }
        Ok(table)
    }

    fn add(&mut self, file: TableFile) {
        self.counters = file.counters.unwrap_or(self.counters);
        self.rules.extend(file.rules.into_iter().map(Spanned::into_inner));
        self.portable.add(file.portable);
        self.aliases.add(file.aliases);
        self.absent.add(file.absent);
        self.events.add(file.events);
        self.perf.add(file.perf);
        self.metrics.add(file.metrics);
        self.groups.add(file.groups);
        self.added_vendor_metrics.add(file.vendor_metrics);
    }

    pub(super) fn vendor_metrics(&self) -> &Named<VendorDefinition> {
        self.vendor_metrics.get_or_init(|| {
            let mut all = self.added_vendor_metrics.clone();
            all.add_beneath(embedded::vendor_metrics(self.base));
            all
        })
    }

    /// Whether the same model has cores of `kind`, with another table than this one.
    pub(super) fn has_sibling_table(&self, kind: CoreKind) -> bool {
        let sibling = Builtin::of(&Identity { kind: Some(kind), ..self.processor.identity.clone() });
        self.is_fallback || !sibling.is_fallback() && sibling.name != self.base
    }

    /// Its name, which `--model` takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the user should know of the choice of table.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The CPU's counters.
    pub fn pmu(&self) -> Option<&Pmu> {
        self.processor.pmu.as_ref()
    }

    /// Every event by name, whether or not this CPU can count it.
    pub fn events(&self) -> impl Iterator<Item = (&str, &Definition)> {
        self.events.iter()
    }

    /// perf's generic events by name, but for those that are portable events too.
    pub fn generic_events(&self) -> impl Iterator<Item = (&str, &Definition)> {
        self.perf.iter().filter(|(name, _)| self.generic_name(name).is_some())
    }

    /// Every group by name, whether or not this CPU has its events.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &Group)> {
        self.groups.iter()
    }

    /// The label and description of `name`, if it means the same on every processor.
    pub fn portable(&self, name: &str) -> Option<&Portable> {
        self.portable.get(name).map(|(_, portable)| portable)
    }

    /// The other names of the event `name`.
    pub fn aliases_of(&self, name: &str) -> impl Iterator<Item = &str> {
        self.aliases
            .iter()
            .filter(move |(_, target)| target.eq_ignore_ascii_case(name))
            .map(|(alias, _)| alias)
    }

    /// The name in `perf list` of the generic event `name`, unless the table has a meaning of its own for it.
    pub(super) fn generic_name(&self, name: &str) -> Option<String> {
        let is_own = self.events.get(name).is_some() || self.portable(name).is_some();
        listed_name(name).filter(|_| !is_own || is_perfs_spelling(name))
    }

    /// The portable event that counts the same as `listed` on this core, and whose label it therefore gets.
    pub(super) fn portable_equal_to(&self, listed: &str) -> Option<&'static str> {
        let portable = portable_like(listed)?;
        (self.events.get(portable)?.1.config(0) == self.perf.get(listed)?.1.config(0)).then_some(portable)
    }
}
