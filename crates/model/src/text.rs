//! Figures, names and columns as text for people.

/// Whether a terminal would obey `c`, or reorder the line for it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control characters, and those that reorder a line, written as escapes.
pub fn printable(text: &str) -> String {
    escape_all_but(text, &[])
}

/// As [`printable`], but line feeds and tabs stay.
pub fn printable_lines(text: &str) -> String {
    escape_all_but(text, &['\n', '\t'])
}

fn escape_all_but(text: &str, kept: &[char]) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if is_unprintable(c) && !kept.contains(&c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// At least four significant digits, with no exponent from a millionth up to 10^19.
pub fn figure(value: f64) -> String {
    let size = value.abs();
    let limits = [1e3, 1e2, 1e1, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6];
    match (0..).zip(limits).find(|&(_, limit)| size >= limit) {
        _ if size == 0.0 => "0".into(),
        Some((decimals, _)) if size < 1e19 => {
            // Scaling first makes a decimal tie such as 42.685 exact, so that it is rounded to even.
            let unit = (0..decimals).fold(1.0, |unit, _| unit * 10.0);
            format!("{:.decimals$}", (value * unit).round_ties_even() / unit)
        }
        _ => format!("{value:.3e}"),
    }
}

/// A [`figure`] and its unit, if it has one.
pub fn quantity(value: f64, unit: &str) -> String {
    format!("{} {unit}", figure(value)).trim_end().into()
}

/// Nanoseconds in the unit that suits them.
pub fn duration(nanoseconds: u64) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "µs")];
    match units.into_iter().find(|&(size, _)| nanoseconds >= size) {
        Some((size, unit)) => quantity(nanoseconds as f64 / size as f64, unit),
        None => format!("{nanoseconds} ns"),
    }
}

/// A count of the value called `name`: a duration for the time, else plain digits.
pub fn amount(name: &str, count: u64) -> String {
    if name == crate::names::TIME { duration(count) } else { count.to_string() }
}

/// A share of 1 as a percentage.
pub fn percent(share: f64) -> String {
    format!("{:.1} %", share * 100.0)
}

/// `1 call`, `2 calls`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// One line for each row, two spaces between columns, and every cell [`printable`]. The columns in
/// `left` are aligned left and the others right.
pub fn columns(rows: &[Vec<String>], left: &[usize]) -> Vec<String> {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if left.contains(&column) { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// No column is padded beyond this width, so that one very long cell does not widen every row.
const WIDEST_COLUMN: usize = 100;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn extremes_are_written_as_the_standard_library_writes_them() {
        for value in [f64::MAX, f64::MIN_POSITIVE, 1e19, -9.9999e-7, f64::NAN, f64::INFINITY, -f64::INFINITY]
        {
            assert_eq!(figure(value), format!("{value:.3e}"));
        }
    }

    #[test]
    fn a_decimal_tie_is_rounded_to_even() {
        assert_eq!([42_685, 22_225].map(duration), ["42.68 µs", "22.22 µs"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_figure_has_the_digits_of_the_standard_library(digits in 1.0..10.0_f64, power in -30..30_i32, is_negative: bool) {
            let value = if is_negative { -digits } else { digits } * 10_f64.powi(power);
            let expected = match power {
                -6..19 => format!("{value:.*}", usize::try_from(3 - power).unwrap_or(0)),
                _ => format!("{value:.3e}"),
            };
            prop_assert_eq!(figure(value), expected);
        }
    }
}
