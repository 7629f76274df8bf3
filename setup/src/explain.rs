//! Executing a command round by round, until the top-down tree has shown why it is slow.

use std::ffi::OsString;

use rawpmc_linux::constants;
use rawpmc_model::explain::Schedule;
use rawpmc_model::report::Region;
use rawpmc_model::text::plural;
use rawpmc_model::{Error, Request};

use crate::child::Ending;
use crate::machine::{Host, Machine};
use crate::run::{Measured, Round, RunOptions, Session, combine};
use crate::user::User;

/// Explains `words`: the whole tree down to `level`, or else only what is over its threshold.
pub(crate) fn explain(
    words: &[OsString],
    options: &RunOptions,
    user: Option<&User>,
    level: Option<u8>,
) -> anyhow::Result<Measured> {
    let mut session = Session::new(words, options, user)?;
    let cores = session.cores();
    let Some(core) = cores.first().filter(|first| cores.iter().all(|core| core.processor == first.processor))
    else {
        let error = Error::unavailable("these CPUs are of several kinds, and each kind has its own tree");
        return Err(error.with_cure("-c with CPUs of one kind").into());
    };
    // The constants are read only now, since `-c` switches the NMI watchdog off, and `--no-smt` the siblings.
    let request = Request { constants: constants::here(), ..options.counting()?.request() };
    let mut schedule = Schedule::new(core, &request, level)?;

    // For each run, the regions of each of its passes.
    let mut runs: Vec<Vec<Vec<Region>>> = vec![Vec::new(); options.repeat.unwrap_or(1) as usize];
    let (mut regions, mut ending, mut is_stopped) = (Vec::new(), Ending::SUCCESS, false);
    while !is_stopped {
        let requests = schedule.next_round(&regions)?;
        if requests.is_empty() {
            break;
        }
        if regions.is_empty() && !options.is_quiet {
            let executions = requests.len() * runs.len() + options.warm_up.unwrap_or(0) as usize;
            Host.note(&announcement(level.map(|_| executions)));
        }
        for run in &mut runs {
            let round: Round = session.execute(&requests)?;
            run.extend(round.passes);
            (ending, is_stopped) = (round.ending, round.is_stopped);
            if is_stopped {
                break;
            }
        }
        runs.retain(|passes| !passes.is_empty());
        regions = combine::runs(&Vec::from_iter(runs.iter().map(|passes| combine::passes(passes))))?;
    }
    if regions.is_empty() {
        return Ok(Measured { report: None, ending, is_stopped });
    }
    let mut report = session.report(regions);
    report.runs = runs.len() as u64;
    if ending != Ending::SUCCESS {
        let can_go_on = is_stopped && matches!(ending, Ending::Exited(_));
        let cure =
            if can_go_on { ", so the tree was not followed further; try: --ignore-failure" } else { "" };
        report.notes.insert(0, format!("the command {ending}{cure}"));
    }
    schedule.describe(&mut report)?;
    Ok(Measured { report: Some(report), ending, is_stopped })
}

/// Tells the user how often the command will run. Without `--level`, that depends on what is found.
fn announcement(executions: Option<usize>) -> String {
    match executions {
        Some(executions) => {
            format!("the tree takes {} of the command", plural(executions as u64, "execution"))
        }
        None => "the command is executed again for each step down the tree".into(),
    }
}
