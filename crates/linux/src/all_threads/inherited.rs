//! The events that a thread passes on to those that it starts.

use nix::sys::utsname::uname;
use rawpmc_model::Result;

use crate::descriptor::Descriptor;
use crate::perf::{Choice, Descriptors, OpenEvent, Scope, time_enabled};

/// From this release of Linux on, a thread's software and hardware events keep one time, to the nanosecond.
const ONE_TIME_SINCE: [u32; 2] = [6, 2];

pub(super) struct InheritedEvents {
    pub events: Vec<OpenEvent>,
    /// A software event that is never displaced. Linux 7 adds an ended thread's times to its parent's before it
    /// has brought them up to date, so an event that had no counter at the end lacks the thread's last moments.
    clock: Option<Descriptor>,
}

impl InheritedEvents {
    pub fn open(choice: &Choice, scope: Scope, is_grouped: bool) -> Result<Self> {
        let events = open_set(choice, scope, is_grouped)?;
        let has_one_time =
            uname().is_ok_and(|names| is_at_least(&names.release().to_string_lossy(), ONE_TIME_SINCE));
        let clock = (has_one_time && !events.is_empty()).then(|| scope.open_clock()).transpose()?;
        Ok(Self { events, clock })
    }

    /// For how many nanoseconds the threads have run.
    pub fn time(&self) -> Option<u64> {
        time_enabled(self.timekeeper()?)
    }

    /// Whether the program has left open the event that keeps the time.
    pub fn is_open(&self) -> bool {
        self.timekeeper().is_none_or(Descriptor::is_open)
    }

    fn timekeeper(&self) -> Option<&Descriptor> {
        self.clock.as_ref().or_else(|| Some(self.events.first()?.files.first()?))
    }
}

/// Opens the hardware events of `choice`.
pub(super) fn open_set(choice: &Choice, scope: Scope, is_grouped: bool) -> Result<Vec<OpenEvent>> {
    let set = if is_grouped { Descriptors::group() } else { Descriptors::default() };
    let hardware = choice.selection.events.iter().filter(|event| event.is_hardware());
    hardware.map(|event| OpenEvent::open_in(&set, choice, event, scope)).collect()
}

fn is_at_least(release: &str, least: [u32; 2]) -> bool {
    release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge(least)
}

#[test]
fn releases_are_compared_by_their_numbers() {
    let releases = ["5.14.0-427.el9.x86_64", "6.1.0-37-amd64", "6.2.0", "6.12.43+deb13-amd64", "7.0-rc1"];
    assert_eq!(releases.map(|release| is_at_least(release, [6, 2])), [false, false, true, true, true]);
}
