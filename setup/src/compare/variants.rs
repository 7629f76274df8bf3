//! Comparisons of several variants with one baseline, as one table for each region.

use indexmap::{IndexMap, IndexSet};
use rawpmc_model::report::Grid;

use super::comparison::{Comparison, RegionChange, Row};
use super::words::HEADINGS;

/// One region in all variants that have it.
pub(crate) struct VariantTable<'a> {
    pub(crate) heading: String,
    /// Each figure has a row for the baseline, and then one for each variant.
    pub(crate) grid: Grid,
    /// For each row after the headings, the change that it shows.
    pub(crate) changes: Vec<Option<&'a Row>>,
}

pub(crate) fn heading(comparisons: &[Comparison]) -> String {
    match comparisons {
        [only] => only.heading(),
        all => format!("From {} to each of {} variants{}", all[0].old_name, all.len(), all[0].if_simulated()),
    }
}

/// The warnings of all, each once. One that is not common to all names its variant.
pub(crate) fn warnings(comparisons: &[Comparison]) -> Vec<String> {
    let is_common = |text: &String| comparisons.iter().all(|it| it.all_warnings().any(|other| other == text));
    let all = comparisons.iter().flat_map(|it| it.all_warnings().map(move |text| (&it.new_name, text)));
    let worded = |(name, text): (&String, &String)| match is_common(text) || text.contains(name) {
        true => text.clone(),
        false => format!("{name}: {text}"),
    };
    Vec::from_iter(IndexSet::<_>::from_iter(all.map(worded)))
}

/// The longest legend has all that the others say.
pub(crate) fn legend(comparisons: &[Comparison]) -> String {
    comparisons.iter().map(Comparison::legend).max_by_key(String::len).unwrap_or_default()
}

pub(crate) fn tables(comparisons: &[Comparison]) -> Vec<VariantTable<'_>> {
    let mut regions: IndexMap<&str, Vec<(&String, &RegionChange)>> = IndexMap::new();
    for Comparison { new_name, regions: own, .. } in comparisons {
        own.iter().for_each(|region| regions.entry(&region.title).or_default().push((new_name, region)));
    }
    regions.values().map(|variants| table(&comparisons[0].old_name, variants)).collect()
}

fn table<'a>(baseline: &str, variants: &[(&String, &'a RegionChange)]) -> VariantTable<'a> {
    let mut figures: IndexMap<_, Vec<_>> = IndexMap::new();
    for &(name, region) in variants {
        region
            .rows
            .iter()
            .for_each(|row| figures.entry((&row.name, &row.label)).or_default().push((name, row)));
    }
    let [per_call, _, _, change, interval, finding] = HEADINGS;
    let mut rows = vec![[per_call, "Variant", "Value", change, interval, finding].map(String::from).to_vec()];
    let mut changes = Vec::new();
    for group in figures.values() {
        let [label, old, ..] = group[0].1.cells();
        rows.push(vec![label, baseline.into(), old]);
        changes.push(None);
        for &(name, row) in group {
            rows.push(
                [String::new(), name.clone()].into_iter().chain(row.cells().into_iter().skip(2)).collect(),
            );
            changes.push(Some(row));
        }
    }
    let (first, mut footnotes) = (variants[0].1, IndexSet::new());
    let has_same_calls = variants.iter().all(|(_, region)| region.heading() == first.heading());
    for (name, region) in variants {
        footnotes.extend((!has_same_calls).then(|| format!("{name}: {}", region.calls_in_words())));
        footnotes.extend(region.causes.iter().map(|causes| format!("{name}: {}", causes.sentence)));
    }
    footnotes.extend(variants.iter().flat_map(|(_, region)| region.remarks()));
    let heading = if has_same_calls { first.heading() } else { first.title.clone() };
    VariantTable { heading, grid: Grid { rows, footnotes: Vec::from_iter(footnotes) }, changes }
}
