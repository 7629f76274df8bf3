//! Executing a command under Callgrind.

use std::ffi::OsString;
use std::time::Duration;

use rawpmc_model::report::{Region, Verdict};

use super::launcher::Launcher;
use crate::child::{Ending, NotStarted};
use crate::simulate::{self, Profile, Simulator};
use crate::user::act_as;

/// How often Callgrind's files are taken in. Valgrind needs far longer than this to start a new program, whose
/// files have the names of the old one's.
const POLL: Duration = Duration::from_millis(10);

/// Executes `words`, and gives their total. The simulator keeps the profile, for the regions.
pub(super) fn execute(
    simulator: &mut Simulator,
    launcher: &mut Launcher<'_>,
    words: &[OsString],
) -> anyhow::Result<(Region, Ending)> {
    let (directory, user) = (launcher.exchange.directory().to_owned(), launcher.user);
    let words = simulate::command(words, &directory);
    let mut launch = launcher.prepare(&words, None)?;
    launch.environment.extend(simulate::environment());
    let is_missing =
        |error: anyhow::Error| if error.is::<NotStarted>() { simulate::no_valgrind().into() } else { error };
    launcher.waiter.start(&launch).map_err(is_missing)?;

    // The command is waited for even if its profile cannot be read.
    let (mut profile, mut outcome) = (Profile::default(), Ok(()));
    while launcher.waiter.wait(POLL)? {
        outcome = outcome.and_then(|()| act_as(user, || profile.update(&directory)));
    }
    let command = launcher.waiter.finish()?.expect("the command was started");
    outcome.and_then(|()| act_as(user, || profile.finish(&directory)))?;
    simulator.profile = profile;
    let mut total = simulator.total(command.process.as_raw().cast_unsigned())?;
    if let Some(reason) = launcher.waiter.left_running() {
        total.downgrade(Verdict::Unchecked, &reason);
    }
    Ok((total, command.ending))
}
