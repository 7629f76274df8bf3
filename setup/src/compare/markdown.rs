//! Users' text as Markdown that shows that text and does nothing else.

use rawpmc_model::report::text::printable;

/// `text` on one line, with nothing that Markdown or a forge would act on.
pub(super) fn escape(text: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || "@#:/.-_+".contains(c);
    let characters: Vec<char> = printable(text).chars().collect();
    let mut escaped = String::new();
    for piece in characters.chunk_by(|&a, &b| is_in_word(a) && is_in_word(b)) {
        let word = String::from_iter(piece);
        if is_autolinked(&word) {
            escaped += &format!("`{word}`");
            continue;
        }
        for &c in piece {
            if r"\`*_[]<>|~&#!$".contains(c) {
                escaped.push('\\');
            }
            escaped.push(c);
        }
    }
    escaped
}

/// As [`escape`], for text at the start of a line, where `- ` or `1. ` would begin a list.
pub(super) fn escape_line(text: &str) -> String {
    let mut escaped = escape(text.trim_start());
    let digits = escaped.find(|c: char| !c.is_ascii_digit()).unwrap_or(0);
    if escaped[digits..].starts_with(['-', '+', '.', ')']) {
        escaped.insert(digits, '\\');
    }
    escaped
}

/// Whether a forge makes a mention, a link or an emoji of `word`. It does so after backslashes have
/// been removed, so only a code span prevents it.
fn is_autolinked(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let is_before_a_digit =
        |start: &str| word.split(start).skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let has_emoji = word.split(':').skip(1).zip(word.split(':').skip(2)).any(|(name, _)| !name.is_empty());
    ["@", "://", "www."].iter().any(|sign| word.contains(sign))
        || ["#", "gh-"].into_iter().any(is_before_a_digit)
        || has_emoji
}
