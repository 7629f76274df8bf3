//! perf's generic hardware and cache events, whose names mean what Linux gives them on each core.

/// The generic hardware events that are not also portable events, each with its other names.
const HARDWARE: [&[&str]; 5] = [
    &["cache-references"],
    &["cache-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
];

/// The caches, each with its other names. perf's `L2` for the LLC is left out, since it misleads.
const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];

/// The singular comes first, and then the plural.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

/// Generic events, each with the portable event that it resembles.
const PORTABLE: [(&str, &str); 9] = [
    ("cache-references", "llc-references"),
    ("cache-misses", "llc-misses"),
    ("stalled-cycles-frontend", "frontend-stall-cycles"),
    ("L1-dcache-loads", "l1d-loads"),
    ("L1-dcache-stores", "l1d-stores"),
    ("L1-dcache-load-misses", "l1d-misses"),
    ("L1-icache-load-misses", "l1i-misses"),
    ("dTLB-load-misses", "dtlb-load-misses"),
    ("iTLB-load-misses", "itlb-misses"),
];

const TSX: [(&str, &str); 8] = [
    ("tx-start", "RTM_RETIRED.START"),
    ("tx-commit", "RTM_RETIRED.COMMIT"),
    ("tx-abort", "RTM_RETIRED.ABORTED"),
    ("tx-conflict", "TX_MEM.ABORT_CONFLICT"),
    ("el-start", "HLE_RETIRED.START"),
    ("el-commit", "HLE_RETIRED.COMMIT"),
    ("el-abort", "HLE_RETIRED.ABORTED"),
    ("el-conflict", "TX_MEM.ABORT_CONFLICT"),
];

const MISSES: &[&str] = &["misses", "miss"];
const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], MISSES];

/// The name under which `perf list` shows the event that perf takes `name` for.
pub(super) fn listed_name(name: &str) -> Option<String> {
    if let Some((names, "")) = leading(&HARDWARE, name) {
        return Some(names[0].into());
    }
    let (cache, rest) = leading(&CACHES, name).filter(|(_, rest)| !rest.is_empty())?;
    let optional = |words, text| leading(words, text).map_or((None, text), |(it, rest)| (Some(it), rest));
    // The operation and the result come in either order, and each may be left out.
    let (first_result, rest) = optional(&RESULTS, rest);
    let (operation, rest) = optional(&OPERATIONS, rest);
    let (result, rest) = if first_result.is_some() { (first_result, rest) } else { optional(&RESULTS, rest) };
    let operation = operation.unwrap_or(OPERATIONS[0]);
    rest.is_empty().then(|| match result {
        Some(MISSES) => format!("{}-{}-misses", cache[0], operation[0]),
        _ => format!("{}-{}", cache[0], operation[1]),
    })
}

/// The entry of `words` that `text` starts with, and the text after it and its hyphen.
fn leading<'a>(
    words: &[&'static [&'static str]],
    text: &'a str,
) -> Option<(&'static [&'static str], &'a str)> {
    let after = |word: &&str| {
        let (start, rest) = text.split_at_checked(word.len())?;
        let rest = if rest.is_empty() { rest } else { rest.strip_prefix('-').filter(|it| !it.is_empty())? };
        start.eq_ignore_ascii_case(word).then_some(rest)
    };
    words.iter().find_map(|&names| Some((names, names.iter().find_map(after)?)))
}

/// The portable event that the generic event `listed` resembles.
pub(super) fn portable_like(listed: &str) -> Option<&'static str> {
    PORTABLE.iter().find(|(generic, _)| *generic == listed).map(|&(_, portable)| portable)
}

/// The vendor's name for one of Linux's names for the events of TSX.
pub(super) fn tsx_event(name: &str) -> Option<&'static str> {
    TSX.iter().find(|(linuxs, _)| *linuxs == name).map(|&(_, vendors)| vendors)
}

/// The event of the last-level cache that perf takes `name` for, if that starts with `L2-`.
pub(super) fn misread_as_llc(name: &str) -> Option<String> {
    listed_name(&format!("LLC-{}", name.strip_prefix("L2-").or(name.strip_prefix("l2-"))?))
}
