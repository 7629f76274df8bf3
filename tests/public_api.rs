//! The documented API of the last release, item by item. If this file stops compiling, so does a
//! user's program. Add to it at each release, and change nothing in it.

#![cfg(feature = "regions")]
#![allow(clippy::type_complexity, reason = "the signatures are written out on purpose")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use rawpmc::{
    Backend, Benchmark, Builder, Counters, Error, ErrorKind, Metrics, Region, RegionsBuilder, Report, Ring,
    Row, Rows, Target, Verdict,
};

/// Compiles only if each type meets its bounds.
macro_rules! implements {
    ($($type:ty: [$($bounds:tt)+];)+) => {$({
        fn check<T: $($bounds)+>() {}
        check::<$type>();
    })+};
}

/// What holds of a type that is only data.
trait Plain: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

#[test]
fn types_keep_their_traits() {
    implements! {
        Backend: [Plain + Copy + Eq + Display + FromStr<Err = Error>];
        Ring: [Plain + Copy + Eq + Display + FromStr<Err = Error> + Default + Hash];
        ErrorKind: [Plain + Copy + Eq];
        Target: [Plain + Copy + Eq];
        Verdict: [Plain + Copy + Ord + Display];
        Error: [Plain + Eq + std::error::Error];
        Builder: [Plain];
        RegionsBuilder: [Plain];
        Benchmark: [Plain + Display];
        Report: [Plain + PartialEq + Display];
        Metrics: [Debug + Display + Unpin];
        Counters: [Debug + Display + Unpin + Send + Sync];
        Region: [Debug + Unpin + UnwindSafe + RefUnwindSafe];
        Rows: [Debug + Unpin];
        Row: [Debug + Unpin];
    }
}

#[test]
fn enums_keep_their_variants_and_names() {
    let backends = [Backend::Raw, Backend::Perf, Backend::Clock];
    assert_eq!(backends.map(Backend::name), ["raw", "perf", "clock"]);
    let verdicts = [Verdict::Clean, Verdict::Switched, Verdict::Unchecked, Verdict::Invalid];
    assert_eq!(verdicts.map(Verdict::name), ["clean", "switched", "unchecked", "invalid"]);
    assert!(verdicts.is_sorted());
    assert_eq!([Ring::User, Ring::Kernel, Ring::All].map(|ring| ring.to_string()), ["user", "kernel", "all"]);
    assert_eq!(serde_json::to_string(&Ring::All).unwrap(), "\"all\"");
    assert_eq!(serde_json::from_str::<Ring>("\"all\"").unwrap(), Ring::All);
    let _ = [ErrorKind::InvalidInput, ErrorKind::Unavailable, ErrorKind::Io];
    let _: fn(&Error) -> ErrorKind = Error::kind;
    let _: Target = Target::ThreadAndChildren;
    let _: fn(usize) -> Target = Target::ThreadOnCpu;
    let _: [fn(u32) -> Target; 2] = [Target::Thread, Target::Process];
}

#[test]
fn metrics_and_counters_keep_their_signatures() {
    let _: fn() -> Result<Metrics, Error> = Metrics::new;
    let _: fn() -> Builder = Metrics::builder;
    let _: [fn(&mut Metrics); 2] = [rawpmc::metrics_start, rawpmc::metrics_end];
    let _: fn(&Metrics, &str) -> Option<u64> = Metrics::uncorrected;
    let _: [fn(&mut Counters); 2] = [Counters::start, Counters::stop];

    macro_rules! getters {
        ($type:ty) => {
            let _: fn(&$type, &str) -> Option<u64> = <$type>::get;
            let _: [fn(&$type, &str) -> Option<f64>; 2] = [<$type>::metric, <$type>::joules];
            let _: fn(&$type) -> Option<Duration> = <$type>::elapsed;
            let _: fn(&$type, &str) -> Option<String> = <$type>::energy_caveat;
            let _: fn(&$type) -> bool = <$type>::is_clean;
            let _: fn(&$type) -> Verdict = <$type>::verdict;
            let _: fn(&$type) -> Option<String> = <$type>::reason;
            let _: fn(&$type) -> Backend = <$type>::backend;
            let _: fn(&$type, &str) -> Report = <$type>::report;
        };
    }
    getters!(Metrics);
    getters!(Counters);
}

#[test]
fn builders_keep_their_signatures() {
    let _: [fn(Builder, &str) -> Builder; 2] = [Builder::events, Builder::group];
    let _: fn(Builder, Ring) -> Builder = Builder::ring;
    let _: fn(Builder, Backend) -> Builder = Builder::backend;
    let _: fn(Builder, usize) -> Builder = Builder::pin;
    let _: [fn(Builder, bool) -> Builder; 2] = [Builder::energy, Builder::energy_aligned];
    let _: fn(Builder, Duration) -> Builder = Builder::idle_baseline;
    let _: fn(Builder) -> Result<Metrics, Error> = Builder::open;
    let _: fn(Builder, Target) -> Result<Counters, Error> = Builder::open_for;
    let _: fn(Builder) -> RegionsBuilder = Builder::regions;
    let _: fn(RegionsBuilder, bool) -> RegionsBuilder = RegionsBuilder::keep_samples;
    let _: fn(RegionsBuilder, [usize; 2]) -> RegionsBuilder = RegionsBuilder::cpus;
    let _: fn(RegionsBuilder, std::ops::Range<usize>) -> RegionsBuilder = RegionsBuilder::cpus;
    let _: fn(RegionsBuilder) -> Result<(), Error> = RegionsBuilder::install;
}

#[test]
fn regions_and_reports_keep_their_signatures() {
    let _: fn(&str) -> Region = rawpmc::region;
    let _: fn(&str) = rawpmc::region_start;
    let _: fn(&str) -> Result<(), Error> = rawpmc::region_stop;
    let _: fn(&str, Box<dyn FnOnce() -> String>) -> String = rawpmc::measure;
    let _: fn() -> Report = rawpmc::regions_report;
    let _: fn() = rawpmc::regions_reset;
    let _: fn(&str, u64) = rawpmc::work;

    let _: [fn(&Report) -> String; 2] = [Report::to_csv, Report::to_json];
    let _: fn(&Report, &str) -> Option<u64> = Report::calls;
    let _: [fn(&Report, &str, &str) -> Option<u64>; 2] = [Report::total, Report::median];
    let _: fn(&Report, &'static str) -> Result<PathBuf, Error> = Report::save;
    let _: fn(&Report, &'static Path) -> Result<PathBuf, Error> = Report::save;
}

#[test]
fn benchmarks_keep_their_signatures() {
    let _: fn(Box<dyn FnMut() -> String>) -> Result<Benchmark, Error> = rawpmc::benchmark;
    let _: fn(Builder, Box<dyn FnMut() -> String>) -> Result<Benchmark, Error> = Builder::benchmark;
    let _: [fn(&Benchmark, &str) -> Option<f64>; 2] = [Benchmark::get, Benchmark::metric];
    let _: fn(&Benchmark) -> Verdict = Benchmark::verdict;
    let _: fn(&Benchmark) -> u64 = Benchmark::passes;

    fn rows<'a: 'r, 'r>() {
        let _: fn() -> Result<Rows<'a>, Error> = Rows::new;
        let _: fn(Counters) -> Rows<'a> = Rows::with;
        let _: fn(&'a mut Counters) -> Rows<'a> = Rows::with;
        let _: fn(Rows<'a>, &'a mut Vec<u8>) -> Rows<'a> = Rows::to;
        let _: fn(&'r mut Rows<'a>, u64, &[(&str, &dyn Display)]) -> Row<'r, 'a> = Rows::row;
        let _: fn(&mut Row<'r, 'a>, u64) = Row::set_scale;
    }
    rows();
}

#[test]
#[cfg(feature = "criterion")]
fn the_measurement_for_criterion_keeps_its_signature() {
    let _: fn(&str) -> Result<rawpmc::EventCount, Error> = rawpmc::EventCount::new;
    implements! { rawpmc::EventCount: [criterion::measurement::Measurement]; }
}
