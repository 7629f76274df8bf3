//! `rawpmc doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use rawpmc_model::report::text::printable;
use serde_json::json;

use crate::control::{Cpus, listing};
use crate::doctor::{self, Finding, Level, self_test, trials};
use crate::machine::Host;
use crate::output::Format;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The CPUs to measure on: 1, 0,2-5 or all [default: those that are set up, or 1]
    #[arg(short, long)]
    cpus: Option<Cpus>,
    /// Also check every back end, counter, energy domain and memory controller against known work. As root,
    /// this sets a CPU of each kind up for a moment
    #[arg(long)]
    self_test: bool,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let cpus = self.cpus.map(|cpus| cpus.resolve(&Host)).transpose()?;
        let mut findings = if self.self_test { self_test::describe_machine() } else { Vec::new() };
        let mut checks = doctor::examine(&Host, cpus.clone(), trials::open_perf())?;
        checks.extend(trials::filtered_events().map(|finding| ("events", finding)));
        checks.push(("energy", doctor::energy()));
        checks.extend(doctor::uncore::examine());
        findings.extend(checks.into_iter().map(|(check, finding)| (check.into(), finding)));
        if self.self_test {
            findings.extend(self_test::run(&Host, cpus)?);
        }
        print(&findings, self.format)?;
        let failed = findings.iter().any(|(_, finding)| finding.level == Level::Failed);
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn print(findings: &[(String, Finding)], format: Format) -> io::Result<()> {
    let out = &mut io::stdout().lock();
    match format {
        Format::Table => findings.iter().try_for_each(|(check, Finding { level, text, cure })| {
            writeln!(out, "{:<9}{check:<17}{}", level.word(), printable(text))?;
            cure.iter().try_for_each(|cure| writeln!(out, "{:26}try: {}", "", printable(cure)))
        }),
        Format::Csv => {
            let rows = findings.iter().map(|(check, Finding { level, text, cure })| {
                [check.as_str(), level.word(), text, cure.as_deref().unwrap_or_default()].map(String::from)
            });
            listing::write_csv(out, ["check", "level", "finding", "cure"], rows)
        }
        Format::Json => {
            let checks = findings.iter().map(|(check, Finding { level, text, cure })| {
                json!({ "check": check, "level": level.word(), "finding": text, "cure": cure })
            });
            listing::write_json(out, json!({ "checks": checks.collect::<Vec<_>>() }))
        }
    }
}
