//! Translates a vendor's formula into the notation of a table.

use rawpmc_model::Ring;
use rawpmc_model::events::format::Lack;
use rawpmc_model::events::syntax;
use rawpmc_model::events::values::Expression;

/// perf adds up the four top-level fields of `PERF_METRICS` to get the slots. The tables have a name for that.
const SUM_OF_SLOTS: &str = "(topdown-fe-bound + topdown-bad-spec + topdown-retiring + topdown-be-bound)";
const FUNCTIONS: [&str; 3] = ["max", "min", "d_ratio"];

const DEFAULT_LATENCY: &str =
    "the vendor's typical latencies stand in for retire latencies, which only sampling gives";

/// The elapsed time in seconds.
pub(super) const SECONDS: &str = "(time / 1e9)";
/// The frequency of the time-stamp counter in Hz.
pub(super) const TSC_HERTZ: &str = "(1e9 * tsc / time)";

/// What a word of a vendor's formula stands for.
#[derive(Clone, PartialEq)]
pub(super) enum Operand {
    /// An event as `-e` takes it.
    Event(String),
    /// A number, an operator, a metric, or anything else that is already in our notation.
    Text(String),
    /// An event's retire latency, and the vendor's mean for it if there is one.
    Latency(Option<f64>),
}

pub(super) struct Translated {
    pub(super) formula: Expression,
    pub(super) assumes: Option<String>,
}

/// Translates `formula`. `meaning` tells what each name in it stands for.
pub(super) fn translate(
    formula: &str,
    meaning: impl Fn(&str) -> Result<Operand, Lack>,
) -> Result<Translated, Lack> {
    let operand = |word: String| {
        let is_name = word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '#');
        let is_ours = !is_name || ["if", "else"].iter().chain(&FUNCTIONS).any(|it| *it == word);
        if is_ours { Ok(Operand::Text(word)) } else { meaning(&word) }
    };
    // Intel writes `> =` here and there, and `&&` and `||` in some files.
    let formula = formula.replace("> =", ">=").replace("< =", "<=").replace("&&", "&").replace("||", "|");
    let operands: Vec<_> = words(&formula).into_iter().map(operand).collect::<Result<_, _>>()?;
    let assumes = operands.iter().any(|it| matches!(it, Operand::Latency(_))).then(|| DEFAULT_LATENCY.into());
    let formula = joined(&spelt(&operands)?).replace(SUM_OF_SLOTS, "topdown-slots");
    Ok(Translated { formula: formula.parse().map_err(|_| Lack::Notation)?, assumes })
}

/// The names, numbers and operators of `formula`. A backslash makes the next character part of a name.
fn words(formula: &str) -> Vec<String> {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || "_.:@#%".contains(character);
    let (mut words, mut characters) = (Vec::new(), formula.chars().peekable());
    while let Some(first) = characters.find(|character| !character.is_whitespace()) {
        let mut word = String::from(first);
        while let Some(next) = characters.next_if(|&next| {
            let is_exponent = next == '-' && first.is_ascii_digit() && word.ends_with(['e', 'E']);
            next == '=' || is_in_name(first) && (is_in_name(next) || next == '\\' || is_exponent)
        }) {
            word.extend(if next == '\\' { characters.next() } else { Some(next) });
        }
        words.push(word);
    }
    words
}

/// The text of each operand. Where a latency has no mean, the fixed cost that the formula has beside it is used.
fn spelt(operands: &[Operand]) -> Result<Vec<String>, Lack> {
    use Operand::{Event, Latency, Text};
    // Plain events count only user mode by default, and a share of the kernel needs both rings below it.
    let is_kernels = |event: &str| syntax::parse(event).is_ok_and(|spec| spec.ring == Some(Ring::Kernel));
    let has_kernel = operands.iter().any(|operand| matches!(operand, Event(event) if is_kernels(event)));
    let (mut words, mut rest) = (Vec::new(), operands);
    loop {
        let (word, after) = match rest {
            [] => return Ok(words),
            [Text(min), Text(_), Latency(None), Text(comma), after @ ..] if min == "min" && comma == "," => {
                ("(".into(), after)
            }
            // Intel's formulas test a latency in this way to find out whether it was sampled.
            [Latency(None), Text(test), Text(zero), after @ ..] if test == ">=" && zero == "0" => {
                ("0".into(), after)
            }
            [Latency(mean), after @ ..] => (mean.ok_or(Lack::Sampling)?.to_string(), after),
            [Event(event), after @ ..] => (event_operand(event, has_kernel)?, after),
            [Text(text), after @ ..] => (text.clone(), after),
        };
        words.push(word);
        rest = after;
    }
}

fn event_operand(event: &str, counts_both_rings: bool) -> Result<String, Lack> {
    let has_ring = syntax::parse(event).map_err(|_| Lack::Notation)?.ring.is_some();
    let suffix = if counts_both_rings && !has_ring { ":uk" } else { "" };
    Ok(if event.contains('/') { format!("{{{event}{suffix}}}") } else { format!("{event}{suffix}") })
}

fn joined(words: &[String]) -> String {
    let mut text = String::new();
    for (index, word) in words.iter().enumerate() {
        let before = index.checked_sub(1).map_or("(", |before| &words[before]);
        let is_tight = before == "(" || FUNCTIONS.contains(&before) || word == ")" || word == ",";
        text.extend([if is_tight { "" } else { " " }, word]);
    }
    text
}

/// The event `name` with these terms and this ring suffix, as `-e` takes it.
pub(super) fn event(name: &str, terms: &[String], ring: &str) -> Operand {
    let colon = if ring.is_empty() { "" } else { ":" };
    Operand::Event(match terms {
        [] => format!("{name}{colon}{ring}"),
        terms => format!("cpu/{name},{}/{ring}", terms.join(",")),
    })
}
