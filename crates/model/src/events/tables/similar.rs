//! Which known names a mistyped one may have meant.

const LEAST_SIMILARITY: f64 = 0.55;
/// A longer text gets no suggestion: it resembles no name, and comparing it would be slow.
const LONGEST_NAME: usize = 200;

/// Words that make two names that look alike count opposite things.
const OPPOSITES: [[&[&str]; 2]; 14] = [
    [&["frontend", "front", "fe"], &["backend", "back", "be"]],
    [&["hit", "hits"], &["miss", "misses"]],
    [
        &["load", "loads", "ld", "read", "reads", "rd"],
        &["store", "stores", "st", "write", "writes", "wr", "rfo"],
    ],
    [&["taken", "tkn"], &["ntaken", "nontaken", "not"]],
    [&["local", "near"], &["remote", "far"]],
    [&["in"], &["out"]],
    [&["single", "sp"], &["double", "dp"]],
    [&["scalar"], &["packed", "vector"]],
    [&["user"], &["kernel", "system", "sup"]],
    [&["minor"], &["major"]],
    [&["l1d", "dcache", "dtlb", "data", "dc"], &["l1i", "icache", "itlb", "code", "ic"]],
    [&["empty"], &["full"]],
    [&["commit"], &["abort", "aborted"]],
    [&["enter"], &["exit"]],
];

/// Up to three of `known` that are near `name`, as "a, b or c". None of them means its opposite.
pub fn suggestions<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = Some(name).filter(|name| name.len() <= LONGEST_NAME)?.to_ascii_lowercase();
    let similarity = |known: &str| {
        let known = known.to_ascii_lowercase();
        let at_least = if known.starts_with(&name) { LEAST_SIMILARITY } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&name, &known).max(at_least)
    };
    let mut near: Vec<_> = known.map(|known| (similarity(known), known)).collect();
    near.retain(|&(similarity, known)| similarity >= LEAST_SIMILARITY && !are_opposite(&name, known));
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let near: Vec<_> = near.iter().take(3).map(|&(_, known)| known).collect();
    match near.split_last()? {
        (only, []) => Some((*only).into()),
        (last, others) => Some(format!("{} or {last}", others.join(", "))),
    }
}

/// Whether `known` has the opposite of a word of `typed`, which may be misspelt, and `typed` does not have both.
fn are_opposite(typed: &str, known: &str) -> bool {
    let known = known.to_ascii_lowercase();
    let has = |name: &str, side: &[&str], slips: usize| {
        // A slip would turn a short word into another.
        let is_it = |word: &str, it: &str| strsim::damerau_levenshtein(word, it) <= slips.min(it.len() / 4);
        name.split(['-', '_', '.', ':']).any(|word| side.iter().any(|it| is_it(word, it)))
    };
    OPPOSITES
        .iter()
        .flat_map(|&[a, b]| [(a, b), (b, a)])
        .any(|(side, other)| has(typed, side, 1) && !has(typed, other, 0) && has(&known, other, 0))
}
