//! Turning samples into a region of a result.

use rawpmc_model::report::{Region, TIME, TSC, Value, Verdict};
use rawpmc_model::{Absent, Code, Reason};
use rawpmc_read::sys::tsc;

use super::{Column, Extent, Sample, SharedTotals};
use crate::perf::{Count, Coverage, took_turns};
use crate::probe;

/// The region whose calls gave `samples`. `absent` has the events that could not be opened.
pub fn region_of(name: &str, columns: &[Column], absent: &[Absent], samples: &[&Sample]) -> Region {
    let mut region = Region { name: name.into(), calls: samples.len() as u64, ..Region::default() };
    region.cpu = only_cpu(columns);
    region.unavailable = absent.to_vec();
    let mut totals = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        match value(column, index, samples) {
            Ok(value) => {
                totals.push((&column.event, value.total));
                region.values.push(value);
            }
            Err(reason) => region.unavailable.push(Absent { name: column.event.name.clone(), reason }),
        }
    }
    judge(&mut region, samples, probe::first_doubt(totals).map(Reason::from));
    if let Some(ticks) = samples.iter().map(|sample| sample.ticks).collect::<Option<Vec<_>>>() {
        let times: Vec<_> = ticks.iter().copied().map(tsc::nanoseconds).collect();
        region.values.push(Value::from_samples(TIME, "Time (ns)", &times));
        region.values.push(Value::from_samples(TSC, "TSC Ticks", &ticks));
    }
    SharedTotals::sum(samples.iter().map(|sample| &sample.shared)).add_to(&mut region);
    region
}

/// As [`region_of`] for a single call, whose values need no list of samples.
pub fn region_of_one_call(name: &str, columns: &[Column], absent: &[Absent], sample: &Sample) -> Region {
    let mut region = region_of(name, columns, absent, &[sample]);
    region.values.iter_mut().for_each(|value| value.samples.clear());
    region
}

fn only_cpu(columns: &[Column]) -> Option<usize> {
    let extent = &columns.first()?.extent;
    let Extent::Cpus(cpus) = extent else { return None };
    cpus.iter().next().filter(|_| cpus.len() == 1 && columns.iter().all(|column| column.extent == *extent))
}

/// A column has no value if one call has no count, because the total would pass for a whole one.
fn value(column: &Column, index: usize, samples: &[&Sample]) -> Result<Value, Reason> {
    if let Some(reason) = samples.iter().find_map(|sample| sample.withheld.clone()) {
        return Err(reason);
    }
    let counts = samples.iter().map(|sample| sample.counts[index]);
    let estimated = counts.clone().any(|count| matches!(count, Count::Estimated(_)));
    let counts = counts.map(Count::value).collect::<Option<Vec<_>>>().ok_or_else(|| match samples {
        [_] => Code::NoCounter.because("it lacked a counter"),
        _ => Code::NoCounter.because("in some call it never had a counter").with_cure("fewer events"),
    })?;
    let event = &column.event;
    let coverage = samples.iter().filter_map(|sample| sample.coverage.get(index).copied());
    let counted_share = coverage.fold(Coverage::default(), Coverage::plus).share().filter(|_| estimated);
    let value = Value::from_samples(&event.name, &event.label, &counts);
    Ok(Value { estimated, counted_share, ring: Some(event.ring), ..value })
}

/// Gives each call its verdict, and the region its reasons. A `doubt` about a total applies to every call.
fn judge(region: &mut Region, samples: &[&Sample], doubt: Option<Reason>) {
    let is_inexact = |sample: &&Sample| sample.counts.iter().any(|count| !matches!(count, Count::Exact(_)));
    for sample in samples {
        let mut worst =
            if doubt.is_some() || is_inexact(sample) { Verdict::Unchecked } else { Verdict::Clean };
        for (verdict, reason) in &sample.disturbances {
            worst = worst.max(*verdict);
            if !region.reasons.contains(reason) {
                region.reasons.push(reason.clone());
            }
        }
        region.verdicts[worst] += 1;
    }
    region.reasons.extend(doubt);
    region.reasons.extend(samples.iter().any(is_inexact).then(|| took_turns().into()));
}

#[cfg(test)]
mod tests {
    use rawpmc_model::{CpuList, Software};

    use super::*;

    fn region(samples: &[Sample]) -> Region {
        let column = Column { event: Software::PageFaults.event(), extent: Extent::Cpus(CpuList::of(3)) };
        region_of("r", &[column], &[], &samples.iter().collect::<Vec<_>>())
    }

    fn sample(count: Count) -> Sample {
        Sample { counts: vec![count], ..Sample::default() }
    }

    #[test]
    fn only_the_call_with_an_estimate_is_unchecked() {
        let region = region(&[sample(Count::Exact(1)), sample(Count::Estimated(2))]);
        assert_eq!((&region.values[0].samples[..], region.values[0].estimated), (&[1, 2][..], true));
        assert_eq!(region.verdicts, [(Verdict::Clean, 1), (Verdict::Unchecked, 1)].into());
        assert_eq!((region.cpu, region.reasons[0].code), (Some(3), Code::Multiplexed));
    }

    #[test]
    fn one_call_without_a_count_leaves_the_column_without_a_value() {
        let withheld = Sample { withheld: Some(Code::Detached.because("gone")), ..sample(Count::Exact(1)) };
        for (second, code) in [(sample(Count::Missing), Code::NoCounter), (withheld, Code::Detached)] {
            let region = region(&[sample(Count::Exact(1)), second]);
            assert_eq!((region.values.len(), region.unavailable[0].reason.code), (0, code));
        }
    }
}
