//! `rawpmc status`.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::control::listing::{self, Entry};
use crate::control::{self, CpuStatus, Cpus, State, Status};
use crate::machine::{Host, Machine, kernel};
use crate::output::{Format, tell};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The CPUs to examine: 1, 0,2-5 or all [default: those that are set up]
    #[arg(short, long)]
    cpus: Option<Cpus>,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let cpus = self.cpus.map(|cpus| cpus.resolve(&Host)).transpose()?;
        cpus.iter().try_for_each(|cpus| kernel::require_present(&Host, cpus))?;
        let status = control::status(&Host, cpus.as_ref())?;
        let printed = print(&status, self.format);
        if status.cpus.iter().any(|cpu| cpu.state == State::Unchecked) {
            Host.note("only root can compare the registers with the record: sudo rawpmc status");
        }
        let faults: Vec<_> = status.cpus.iter().filter_map(CpuStatus::fault).collect();
        faults.iter().for_each(|(cause, cure)| tell(format_args!("error: {cause}\n  try: {cure}")));
        if !faults.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        Ok(printed.map(|()| ExitCode::SUCCESS)?)
    }
}

fn print(status: &Status, format: Format) -> io::Result<()> {
    let out = &mut io::stdout().lock();
    let entries: Vec<_> = status.cpus.iter().map(entry).collect();
    match format {
        Format::Csv => listing::write_counters_csv(out, &entries),
        Format::Json => {
            let cpus: Value = status.cpus.iter().map(json).collect();
            listing::write_json(out, json!({ "cpus": cpus, "to_restore": status.settings }))
        }
        Format::Table => {
            listing::write_table(out, &entries, false)?;
            if entries.is_empty() {
                writeln!(out, "No CPU is set up")?;
            }
            for CpuStatus { cpu, state, readers, .. } in &status.cpus {
                if let Some(readers) = readers {
                    writeln!(out, "CPU {cpu}: for {}", readers.describe())?;
                }
                for difference in state.differences() {
                    writeln!(out, "CPU {cpu}: {difference}")?;
                }
            }
            status.settings.iter().try_for_each(|setting| writeln!(out, "`reset` will restore {setting}"))
        }
    }
}

fn entry(status: &CpuStatus) -> Entry<'_> {
    Entry { cpu: status.cpu, state: status.state.word(), blueprint: status.blueprint.as_ref() }
}

fn json(status: &CpuStatus) -> Value {
    let changed = status.state.differences().iter().map(|difference| {
        json!({
            "name": difference.name,
            "msr": difference.msr.to_string(),
            "expected": format!("{:#x}", difference.expected),
            "found": format!("{:#x}", difference.found),
        })
    });
    let mut object = entry(status).json();
    object["changed"] = changed.collect();
    object["owner"] = status.owner.map(|owner| owner.pid).into();
    object["allow"] = status.readers.map(|readers| readers.to_string()).into();
    object
}
