//! `rawpmc setup`.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use nix::unistd::Group;
use rawpmc_model::report::text::printable;
use rawpmc_model::{Constants, Error, Request};
use serde_json::{Value, json};

use crate::control::listing::{self, Entry};
use crate::control::{self, Blueprints, Config, Cpus, Grant};
use crate::event_options::EventOptions;
use crate::holder::Readers;
use crate::machine::{Host, Machine, kernel};
use crate::output::Format;
use crate::user::User;

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct Args {
    /// The CPUs to set up: 1, 0,2-5 or all [default: 1]
    #[arg(short, long)]
    cpus: Option<Cpus>,
    #[command(flatten)]
    counted: EventOptions,
    /// Who may read the counters: a user, or `all` [default: the user who called sudo, or else root]
    #[arg(long, value_name = "USER")]
    allow: Option<Readers>,
    /// Make a plain `Metrics::new()` measure energy too
    #[arg(long)]
    energy: bool,
    /// Let this group of users read the energy counters until `reset`
    #[arg(long, value_name = "GROUP", value_parser = group_id)]
    energy_group: Option<u32>,
    /// Take the selection from a TOML file; options add to its lists and override the rest
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take counters that someone else is using
    #[arg(long)]
    force: bool,
    /// Show what would be written; needs neither root nor a PMU
    #[arg(long)]
    dry_run: bool,
    /// Plan for another processor: GenuineIntel-6-5E, AuthenticAMD-25-11 or a table's name
    #[arg(long, requires = "dry_run")]
    model: Option<String>,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let cpus = self.cpus.clone().or(config.cpus).unwrap_or_default().resolve(&Host)?;
        let energy = self.energy || config.energy;
        let request = Request {
            events: [config.events, self.counted.events.clone()].concat(),
            groups: [config.groups, self.counted.groups.clone()].concat(),
            metrics: [config.metrics, self.counted.metrics.clone()].concat(),
            constants: if self.model.is_some() {
                Constants::default()
            } else {
                rawpmc_linux::constants::here()
            },
            ring: self.counted.ring.or(config.ring).unwrap_or_default(),
            with_fixed: !self.counted.no_fixed && config.fixed.unwrap_or(true),
            tables: [config.tables, self.counted.tables.clone()].concat(),
        };
        let blueprints = if self.dry_run {
            control::preview(&Host, &cpus, &request, energy, self.model.as_deref())?
        } else {
            kernel::require_root(&Host, "setup")?;
            // Under Secure Boot no counter can be set up, but energy can still be shared.
            let asks_for_counters = self.cpus.is_some()
                || self.config.is_some()
                || !request.events.is_empty()
                || !request.groups.is_empty()
                || !request.metrics.is_empty();
            if let Some(group) = self.energy_group.filter(|_| !asks_for_counters)
                && let Err(why) = kernel::require_msr_writes(&Host, control::DEFAULT_CPU)
            {
                control::share_energy(&Host, &Grant::to_group(&Host, group)?)?;
                Host.note(&format!("no CPU was set up: {}", why.reason()));
                warn_of_sharing(group);
                return Ok(ExitCode::SUCCESS);
            }
            let blueprints = control::for_setting_up(&Host, &cpus, &request, energy, self.force)?;
            self.apply(&blueprints)?;
            blueprints
        };
        let notes: BTreeSet<_> =
            blueprints.values().flat_map(|blueprint| &blueprint.selection.notes).collect();
        notes.into_iter().for_each(|note| Host.note(&printable(note)));
        self.print(&blueprints)?;
        Ok(ExitCode::SUCCESS)
    }

    fn apply(&self, blueprints: &Blueprints) -> Result<(), Error> {
        let grant = self.energy_group.map(|group| Grant::to_group(&Host, group)).transpose()?;
        let readers = match self.allow {
            Some(readers) => readers,
            None => Readers::only(User::sudo_caller()?.as_ref()),
        };
        control::setup(&Host, blueprints, readers, grant.as_ref(), self.force)?;
        Host.note(&who_can_read(readers));
        self.energy_group.into_iter().for_each(warn_of_sharing);
        Ok(())
    }

    fn print(&self, blueprints: &Blueprints) -> io::Result<()> {
        let state = if self.dry_run { "planned" } else { "set-up" };
        let entry = |(&cpu, blueprint)| Entry { cpu, state, blueprint: Some(blueprint) };
        let entries: Vec<_> = blueprints.iter().map(entry).collect();
        let out = &mut io::stdout().lock();
        match self.format {
            Format::Table => listing::write_table(out, &entries, self.dry_run),
            Format::Csv => listing::write_counters_csv(out, &entries),
            Format::Json => listing::write_json(
                out,
                json!({ "cpus": entries.into_iter().map(Entry::json).collect::<Value>() }),
            ),
        }
    }
}

/// A sentence on who can read the counters. The kernel's own settings can open them to more users than `readers`.
fn who_can_read(readers: Readers) -> String {
    let rdpmc = kernel::rdpmc_file(&Host).and_then(|path| kernel::setting(&Host, path));
    let paranoid = kernel::setting(&Host, "/proc/sys/kernel/perf_event_paranoid");
    let who = readers.describe();
    if readers == Readers::All {
        "rdpmc is allowed until `reset`, which lets every local user read the counters of every CPU".into()
    } else if rdpmc.as_deref() == Some(kernel::RDPMC_FOR_ALL) {
        format!("the counters are for {who}, but the kernel's rdpmc setting is 2, so any user can read them")
    } else if paranoid.and_then(|level| level.parse::<i32>().ok()).is_some_and(|level| level < 3) {
        format!(
            "the counters are for {who}, but at this perf_event_paranoid the kernel lets any user of perf \
             execute rdpmc"
        )
    } else {
        format!("only {who} can read the counters; --allow chooses another user")
    }
}

fn warn_of_sharing(group: u32) {
    Host.note(&format!(
        "group {group} can read the energy counters until `reset`; their readings can reveal what \
         other users and the kernel compute, keys included (CVE-2020-8694)"
    ));
}

fn group_id(name: &str) -> Result<u32, Error> {
    let named = Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw());
    // `u32::MAX` is refused, because `chown` takes it to mean "leave the group as it is".
    let numbered = || name.parse().ok().filter(|&id| id != u32::MAX);
    named
        .or_else(numbered)
        .ok_or_else(|| Error::invalid("there is no such group").with_cure("one that `getent group` lists"))
}
