//! Figures, names and columns as text for people.

/// `text` with control characters, and those that reorder a line, written as escapes.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// At least four significant digits, with no exponent down to a millionth.
pub fn figure(value: f64) -> String {
    let size = value.abs();
    let limits = [1e3, 1e2, 1e1, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6];
    match limits.iter().position(|&limit| size >= limit) {
        Some(decimals) => format!("{value:.decimals$}"),
        None if size == 0.0 => "0".into(),
        None => format!("{value:.3e}"),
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
    if name == super::TIME { duration(count) } else { count.to_string() }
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

/// A longer cell pushes its own row out of line, and not all the others.
const WIDEST_COLUMN: usize = 100;
