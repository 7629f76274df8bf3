//! The top-down method's shares of the pipeline's slots, as a sentence and a bar.

use super::derived::Metric;
use crate::formula::SHARE_TOLERANCE;

/// A top-level category, and the two into which level 2 splits it.
#[derive(Debug, PartialEq)]
pub struct Category {
    /// The metric's name.
    pub name: &'static str,
    /// The category in a sentence.
    pub label: &'static str,
    glyph: char,
    meaning: &'static str,
    parts: &'static [&'static str],
}

const RETIRING: &str = "retiring";
/// Optional: only AMD counts it.
const SMT_CONTENTION: &str = "smt-contention";

static CATEGORIES: [Category; 5] = [
    Category {
        name: RETIRING,
        label: "retiring",
        glyph: '#',
        meaning: "do useful work, so only fewer or wider instructions will help",
        parts: &["light-operations", "heavy-operations"],
    },
    Category {
        name: "bad-speculation",
        label: "bad speculation",
        glyph: 'x',
        meaning: "go to work that is thrown away",
        parts: &["branch-mispredicts", "machine-clears"],
    },
    Category {
        name: "frontend-bound",
        label: "front end",
        glyph: '-',
        meaning: "wait for instructions to be fetched and decoded",
        parts: &["fetch-latency", "fetch-bandwidth"],
    },
    Category {
        name: "backend-bound",
        label: "back end",
        glyph: '=',
        meaning: "wait for data or for an execution unit",
        parts: &["memory-bound", "core-bound"],
    },
    Category {
        name: SMT_CONTENTION,
        label: "SMT contention",
        glyph: ':',
        meaning: "go to the core's other thread",
        parts: &[],
    },
];

/// Level 1 of the top-down analysis of one region.
#[derive(Clone, Debug, PartialEq)]
pub struct TopDown {
    /// Each category and its per cent of the slots, which is never negative, in the order of drawing.
    pub shares: Vec<(&'static Category, f64)>,
    /// The label of the largest category, unless the shares disagree.
    pub bottleneck: Option<&'static str>,
    /// Names the bottleneck.
    pub sentence: String,
}

impl TopDown {
    /// `None` unless `metrics` has all four shares, and they are not all zero.
    pub fn of(metrics: &[Metric<'_>]) -> Option<Self> {
        let find = |name: &str| metrics.iter().find(|metric| metric.formula.name == name);
        let mut found = Vec::new();
        for category in &CATEGORIES {
            match find(category.name) {
                Some(metric) => found.push((category, if metric.value > 0.0 { metric.value } else { 0.0 })),
                None if category.name == SMT_CONTENTION => {}
                None => return None,
            }
        }
        let sum: f64 = found.iter().map(|(_, percent)| percent).sum();
        let &(largest, percent) = found.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| sum > 0.0)?;
        let bottleneck = ((sum - 100.0).abs() <= SHARE_TOLERANCE).then_some(largest.label);
        let sentence = if bottleneck.is_none() {
            format!("No bottleneck can be named: the shares add up to {sum:.0} %, so the counts disagree.")
        } else {
            let part = largest.parts.iter().filter_map(|name| find(name));
            sentence(largest, percent, part.max_by(|a, b| a.value.total_cmp(&b.value)))
        };
        Some(Self { shares: found, bottleneck, sentence })
    }

    /// The shares as `width` characters between brackets.
    pub(super) fn bar(&self, width: u8) -> String {
        let sum: f64 = self.shares.iter().map(|(_, percent)| percent).sum();
        let glyph_at = |cell: u8| {
            let mut rest = (f64::from(cell) + 0.5) / f64::from(width) * sum;
            let share = self.shares.iter().find(|(_, percent)| {
                rest -= percent;
                rest < 0.0
            });
            share.map_or(' ', |(category, _)| category.glyph)
        };
        format!("[{}]", (0..width).map(glyph_at).collect::<String>())
    }

    /// What each character of the bar stands for.
    pub(super) fn legend(&self) -> String {
        let entry = |(it, percent): &(&Category, f64)| format!("{} {} {percent:.0} %", it.glyph, it.label);
        self.shares.iter().map(entry).collect::<Vec<_>>().join("   ")
    }
}

fn sentence(largest: &Category, percent: f64, part: Option<&Metric<'_>>) -> String {
    let opening = match largest.name {
        RETIRING => "No stall dominates".into(),
        name if name.ends_with("-bound") => format!("The bottleneck is the {}", largest.label),
        _ => format!("The bottleneck is {}", largest.label),
    };
    let detail = part.filter(|part| part.value > percent / 2.0).map(|part| {
        format!(" Most of that is {} ({:.0} %).", part.formula.name.replace('-', " "), part.value)
    });
    format!("{opening}: {percent:.0} % of slots {}.{}", largest.meaning, detail.unwrap_or_default())
}
