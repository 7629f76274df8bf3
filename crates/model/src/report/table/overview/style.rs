//! Numbers, colours and line breaks, for a terminal or for a script.

use crate::text::{figure, printable};

/// What suits the place where an overview is printed. The default suits a file or a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// Whether a person reads it. Otherwise every count is plain digits.
    pub is_terminal: bool,
    /// Whether it may have ANSI colours.
    pub has_colour: bool,
    /// How many characters fit a line.
    pub width: usize,
}

impl Default for Style {
    fn default() -> Self {
        Self { is_terminal: false, has_colour: false, width: 100 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Tone {
    Plain,
    Strong,
    Warning,
    Faint,
}

#[derive(Clone, Debug)]
pub(super) struct Line {
    text: String,
    tone: Tone,
}

impl Line {
    pub fn new(text: String, tone: Tone) -> Self {
        Self { text, tone }
    }
}

/// Below this, a number is not given in thousands.
const FIRST_SCALED: f64 = 1e4;
/// Sentences are broken at no fewer characters, however narrow the terminal is.
const NARROWEST: usize = 40;

impl Style {
    pub(super) fn paint(self, Line { text, tone }: &Line) -> String {
        match tone {
            Tone::Strong if self.has_colour => format!("\x1b[1;36m{text}\x1b[0m"),
            Tone::Warning if self.has_colour => format!("\x1b[33m{text}\x1b[0m"),
            Tone::Faint if self.has_colour => format!("\x1b[2m{text}\x1b[0m"),
            _ => text.clone(),
        }
    }

    /// `count` in full or, if it must be `short`, in thousands, millions and so on.
    pub(super) fn count(self, count: u64, short: bool) -> String {
        match self.is_terminal {
            true if short && count as f64 >= FIRST_SCALED => scaled(count as f64, ""),
            true => grouped(&count.to_string()),
            false => count.to_string(),
        }
    }

    /// `value` with its unit. Most have two decimals, so that the points of a column line up.
    pub fn quantity(self, value: f64, unit: &str) -> String {
        let size = value.abs();
        let number = match unit {
            "" | "B" if self.is_terminal && size >= FIRST_SCALED => return scaled(value, unit),
            _ if size >= FIRST_SCALED => figure(value),
            "" | "%" if size == 0.0 || size >= 0.01 => format!("{value:.2}"),
            "%" if value > 0.0 => "<0.01".into(),
            _ if size >= 1.0 => format!("{value:.2}"),
            _ => figure(value),
        };
        format!("{number} {unit}").trim_end().into()
    }

    /// `text` on one line, without its end if that does not fit.
    pub(super) fn shortened(self, text: &str) -> String {
        let (text, width) = (printable(text), self.width.max(NARROWEST));
        if text.chars().count() <= width {
            text
        } else {
            text.chars().take(width - 1).chain(['…']).collect()
        }
    }

    /// `text` in lines that fit. It is broken between clauses if it can be, so that a cure stays whole.
    pub(super) fn wrap(self, text: &str, tone: Tone) -> Vec<Line> {
        let (text, width, mut lines) = (printable(text), self.width.max(NARROWEST), Vec::new());
        let (mut rest, mut indent) = (&text[..], "");
        while let Some((end, _)) = rest.char_indices().nth(width - indent.len()) {
            let after = |mark: &str| rest[..end].rfind(mark).filter(|&at| at > end / 3).map(|at| at + 1);
            let clause = ["; ", ". ", ": ", ", "].into_iter().find_map(after);
            let Some(at) = clause.or_else(|| rest[..end].rfind(' ').filter(|&at| at > 0)) else { break };
            lines.push(Line::new(format!("{indent}{}", &rest[..at]), tone));
            (rest, indent) = (&rest[at + 1..], "  ");
        }
        lines.push(Line::new(format!("{indent}{rest}"), tone));
        lines
    }
}

fn grouped(digits: &str) -> String {
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// Four significant digits, and the prefix of their power of 1000.
fn scaled(value: f64, unit: &str) -> String {
    let mut rest = value;
    for prefix in ["K", "M", "G", "T", "P", "E"] {
        rest /= 1000.0;
        if let Some(decimals) = [999.95, 99.995, 9.9995].iter().rposition(|&limit| rest.abs() < limit) {
            return format!("{rest:.*} {prefix}{unit}", decimals + 1);
        }
    }
    format!("{value:.3e} {unit}").trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMINAL: Style = Style { is_terminal: true, has_colour: false, width: 40 };

    #[test]
    fn a_count_is_grouped_or_scaled_only_on_a_terminal() {
        let counts = [0, 9_999, 10_000, 999_949, 999_950, 99_996_000, u64::MAX];
        let short = ["0", "9,999", "10.00 K", "999.9 K", "1.000 M", "100.0 M", "18.45 E"];
        assert_eq!(counts.map(|count| TERMINAL.count(count, true)), short);
        assert_eq!(TERMINAL.count(12_345_678, false), "12,345,678");
        assert_eq!(Style::default().count(12_345_678, true), "12345678");
    }

    #[test]
    fn no_small_quantity_reads_as_zero() {
        let shown = [(0.0, ""), (0.004, ""), (0.004, "%"), (0.025, "J"), (2.5e9, "B"), (-0.5, "%")];
        let expected = ["0.00", "0.004000", "<0.01 %", "0.02500 J", "2.500 GB", "-0.50 %"];
        assert_eq!(shown.map(|(value, unit)| TERMINAL.quantity(value, unit)), expected);
    }

    #[test]
    fn a_sentence_is_broken_before_its_cure_and_never_inside_a_word() {
        let lines =
            |text: &str| Vec::from_iter(TERMINAL.wrap(text, Tone::Plain).into_iter().map(|it| it.text));
        assert_eq!(
            lines("größe has no counter; try: fewer events or -c"),
            ["größe has no counter;", "  try: fewer events or -c"]
        );
        assert_eq!(lines(&"é".repeat(50)), ["é".repeat(50)]);
    }
}
