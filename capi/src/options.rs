//! `rawpmc_options`, in whichever size the program was compiled with.

use std::ffi::c_uint;
use std::slice;
use std::time::Duration;

use rawpmc::{Backend, Error, Ring};
use rawpmc_linux::counters::Targets;
use rawpmc_linux::options::Options;
use rawpmc_model::events::syntax;

use crate::boundary::{Failure, Result, Text};
use crate::target::{KINDS, Kind, Whose};

/// `rawpmc_options`. New fields go at the end, leave no padding, and mean "as before" when they are zero.
#[derive(Default)]
#[repr(C)]
pub struct COptions {
    events: Text,
    group: Text,
    ring: c_uint,
    backend: c_uint,
    target: c_uint,
    flags: c_uint,
    cpu: c_uint,
    idle_baseline_ms: c_uint,
    metrics: Text,
    whose: Whose,
}

const PIN: c_uint = 1;
const ENERGY: c_uint = 2;
const ENERGY_ALIGNED: c_uint = 4;
const LENIENT: c_uint = 8;
const KEEP_SAMPLES: c_uint = 16;

/// These two are indexed by the values of `rawpmc_ring` and `rawpmc_backend`, where 0 leaves the choice open.
const RINGS: [Option<Ring>; 4] = [None, Some(Ring::User), Some(Ring::Kernel), Some(Ring::All)];
pub const BACKENDS: [Option<Backend>; 4] =
    [None, Some(Backend::Raw), Some(Backend::Perf), Some(Backend::Clock)];

/// Looks up the value of a C `enum`, which may be any integer.
pub fn variant<T: Copy>(variants: &[T], value: c_uint, what: &str) -> Result<T> {
    let variant = variants.get(value as usize).copied();
    variant.ok_or_else(|| Failure::invalid(format!("{value} is not a rawpmc_{what}")))
}

fn too_new() -> Failure {
    let version = env!("CARGO_PKG_VERSION");
    let cause = format!("the program sets an option that librawpmc {version} lacks");
    Error::unavailable(cause).with_cure("a newer librawpmc").into()
}

impl COptions {
    /// # Safety
    ///
    /// `options` is null, or points to `size` bytes of some release's `rawpmc_options`.
    pub unsafe fn read(options: *const Self, size: usize) -> Result<Self> {
        let mut known = Self::default();
        if options.is_null() {
            return Ok(known);
        }
        if size == 0 || !size.is_multiple_of(align_of::<Self>()) {
            return Err(Failure::invalid(format!("{size} is not a size of rawpmc_options")));
        }
        let shared = size.min(size_of::<Self>());
        // SAFETY: the caller's promise; and `shared` ends between two fields.
        let unknown = unsafe {
            options.cast::<u8>().copy_to((&raw mut known).cast(), shared);
            slice::from_raw_parts(options.cast::<u8>().add(shared), size - shared)
        };
        if unknown.iter().any(|&byte| byte != 0) { Err(too_new()) } else { Ok(known) }
    }

    pub fn keeps_samples(&self) -> bool {
        self.flags & KEEP_SAMPLES != 0
    }

    /// The library's options, with the environment applied, and the target unless it is this thread.
    pub fn resolve(&self) -> Result<(Options, Option<Targets>)> {
        let has = |flags| self.flags & flags != 0;
        if has(!(PIN | ENERGY | ENERGY_ALIGNED | LENIENT | KEEP_SAMPLES)) {
            return Err(too_new());
        }
        let cpu = self.cpu as usize;
        let kind = variant(&KINDS, self.target, "target")?;
        if cpu != 0 && !has(PIN) && kind != Kind::ThreadOnCpu {
            return Err(Failure::invalid("`cpu` is set, but nothing uses it\n  try: the flag RAWPMC_PIN"));
        }
        // The list is split, so that a lenient request can give up one event and keep the others.
        let list = |text: &Text, what| match text.is_null() {
            true => Ok(Vec::new()),
            false => text.get(what).map(|list| syntax::split(list).map(String::from).collect()),
        };
        let mut options = Options::with_tables();
        options.events = list(&self.events, "list of events")?;
        options.groups = list(&self.group, "group")?;
        options.metrics = list(&self.metrics, "list of metrics")?;
        options.ring = variant(&RINGS, self.ring, "ring")?;
        options.backend = variant(&BACKENDS, self.backend, "backend")?;
        options.pin = has(PIN).then_some(cpu);
        options.lenient = has(LENIENT);
        options.energy = (has(ENERGY | ENERGY_ALIGNED) || self.idle_baseline_ms > 0).then_some(true);
        options.energy_options.aligned = has(ENERGY_ALIGNED);
        options.energy_options.idle_baseline =
            (self.idle_baseline_ms > 0).then(|| Duration::from_millis(self.idle_baseline_ms.into()));
        Ok((options.with_environment()?, self.whose.resolve(kind, self.cpu)?))
    }
}
