//! Parsing what `perf stat` prints: plain, with `-x` or with `-j`, in any locale.
//!
//! perf formats numbers by the locale in all three forms. With a decimal comma, its CSV has more fields and its JSON is
//! not valid, so neither can go through an ordinary parser.

use indexmap::IndexMap;

use crate::names::TIME;

const NO_COUNT: [&str; 2] = ["<not counted>", "<not supported>"];
/// The units that may stand between a value and its event.
const UNITS: [&str; 4] = ["msec", "ns", "Joules", "MiB"];
const SEPARATORS: [char; 4] = [';', '\t', '|', ','];
const HEADING: &str = "Performance counter stats for ";
/// The last line of the plain form that matters.
const ELAPSED: &str = "seconds time elapsed";

/// What one `perf stat` printed. A file has several after `--append`.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Section {
    /// The command line, which only the plain form has.
    pub command: Option<String>,
    /// In the order of printing. An event that was in several groups is there several times.
    pub counts: Vec<Count>,
}

/// One counter, added up over any intervals and CPUs.
#[derive(Debug, PartialEq)]
pub(super) struct Count {
    /// The event as perf spells it, or [`TIME`] for the elapsed time.
    pub event: String,
    /// `None` if it was not counted. A time is in nanoseconds.
    pub value: Option<f64>,
    /// Whether perf scaled it up from a part of the time.
    pub estimated: bool,
}

/// A count, after the text that says which interval or CPU it is of.
type Line = (String, Count);

/// The sections of `text` that have counts. Other lines, such as the command's own output, are skipped.
pub(super) fn parse(text: &str) -> Vec<Section> {
    let mut sections = vec![(None, Vec::new())];
    for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(|line| line.trim_matches(' ')) {
        let heading = line.strip_prefix(HEADING);
        // What comes right before a heading is the command's output, or intervals that `--summary` repeats.
        if heading.is_some() && sections.last().is_some_and(|(heading, _)| heading.is_none()) {
            sections.pop();
        }
        if heading.is_some() || line.starts_with("# started on") {
            sections.push((heading, Vec::new()));
        } else if let Some((_, lines)) = sections.last_mut().filter(|_| !line.starts_with('#')) {
            lines.push(line);
        }
    }
    let section = |(heading, lines): (Option<&str>, Vec<_>)| {
        let quoted = heading.and_then(|heading| heading.strip_prefix('\'')?.rsplit_once('\''));
        Section { command: quoted.map(|(command, _)| command.into()), counts: add_up(counts_in(&lines)) }
    };
    sections.into_iter().map(section).filter(|section| !section.counts.is_empty()).collect()
}

/// One execution has one form. The plain one is tried last, since the command's "took 5 cycles" has it too.
fn counts_in(lines: &[&str]) -> Vec<Line> {
    let end = lines.iter().position(|line| line.contains(ELAPSED)).map_or(lines.len(), |last| last + 1);
    let csv = |line: &str| SEPARATORS.into_iter().find_map(|separator| csv_line(line, separator));
    let forms: [fn(&str) -> Option<Line>; 3] = [json_line, csv, plain_line];
    let mut read =
        forms.into_iter().map(|form| Vec::from_iter(lines[..end].iter().filter_map(|it| form(it))));
    read.find(|counts| !counts.is_empty()).unwrap_or_default()
}

/// Adds the first line of an event in each interval or CPU to that in the others, and likewise the second.
fn add_up(lines: Vec<Line>) -> Vec<Count> {
    let (mut seen, mut sums) = (IndexMap::new(), IndexMap::new());
    // `--summary` repeats the intervals' counts.
    for (place, count) in lines.into_iter().filter(|(place, _)| place != "summary") {
        let occurrence: &mut usize = seen.entry((place, count.event.clone())).or_default();
        *occurrence += 1;
        let Count { event, value, estimated } = count;
        let sum = sums.entry((event.clone(), *occurrence)).or_insert(Count { event, value: None, estimated });
        sum.value = sum.value.into_iter().chain(value).reduce(|sum, value| sum + value);
        sum.estimated |= estimated;
    }
    sums.into_values().collect()
}

fn is_value(text: &str) -> bool {
    let has_digit_ends =
        text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(|c: char| c.is_ascii_digit());
    NO_COUNT.contains(&text)
        || has_digit_ends && !text.contains(|c: char| c.is_ascii_alphabetic() || c == ' ')
}

/// A number whose separators all group its digits.
fn whole(text: &str) -> Option<f64> {
    text.chars().filter(char::is_ascii_digit).collect::<String>().parse().ok()
}

/// A number whose last point or comma, if it has one, begins the fraction.
fn decimal(text: &str) -> Option<f64> {
    let Some((integer, fraction)) = text.rsplit_once(['.', ',', '\u{66b}']) else { return whole(text) };
    format!("{}.{fraction}", whole(integer)?).parse().ok()
}

/// The number `text`, in `unit`. perf gives a count no fraction, so in `1.234` the point groups digits. Locales
/// group by three or four, so any other number of digits is a fraction that a spreadsheet has added.
fn number(text: &str, unit: &str) -> Option<f64> {
    let last_digits = text.chars().rev().take_while(char::is_ascii_digit).count();
    if matches!(unit, "" | "ns") && matches!(last_digits, 3 | 4) { whole(text) } else { decimal(text) }
}

/// `1.23457E+11`, as a spreadsheet saves a count of twelve digits or more.
fn scientific(text: &str) -> Option<f64> {
    let is_scientific = text.starts_with(|c: char| c.is_ascii_digit()) && text.contains(['E', 'e']);
    is_scientific.then(|| text.replace(',', ".").parse().ok())?.filter(|value: &f64| value.is_finite())
}

fn count(event: &str, value: Option<f64>, unit: &str, percent_running: Option<f64>) -> Count {
    let value = value.map(|value| if unit == "msec" { value * 1e6 } else { value });
    Count { event: event.into(), value, estimated: percent_running.is_some_and(|percent| percent < 100.0) }
}

/// `[PLACE] VALUE [UNIT] EVENT [# metric] [( +- noise )] [(running %)]`
fn plain_line(line: &str) -> Option<Line> {
    if line.contains(ELAPSED) {
        let seconds = decimal(line.split(' ').next()?);
        return Some((String::new(), count(TIME, seconds.map(|seconds| seconds * 1e9), "ns", None)));
    }
    let running =
        line.strip_suffix("%)").and_then(|rest| rest.rsplit_once('(')).filter(|(_, it)| is_value(it.trim()));
    let text = line.split(['#', '(']).next()?;
    let text =
        NO_COUNT.into_iter().fold(without_grouping_spaces(text), |text, words| text.replace(words, "<none>"));
    let words = Vec::from_iter(text.split_ascii_whitespace());
    let at = words.iter().rposition(|word| is_value(word) || *word == "<none>")?;
    let (unit, event) = match words[at + 1..] {
        [unit, event, ..] if UNITS.contains(&unit) => (unit, event),
        [event, ..] => ("", event),
        [] => return None,
    };
    let value = number(words[at], unit);
    Some((words[..at].join(" "), count(event, value, unit, running.and_then(|(_, it)| decimal(it.trim())))))
}

/// Joins `1 234 567`, as a copy from a terminal gives the digits that some locales group by a no-break space.
fn without_grouping_spaces(text: &str) -> String {
    let mut joined = String::new();
    for word in text.split(' ') {
        let leading = word.chars().take_while(char::is_ascii_digit).count();
        if !(leading == 3 && is_value(word) && joined.rsplit(' ').next().is_some_and(is_value)) {
            joined.push(' ');
        }
        joined += word;
    }
    joined
}

/// `[PLACE,]VALUE,UNIT,EVENT[,NOISE%],TIME RUNNING,RUNNING %,...`
fn csv_line(line: &str, separator: char) -> Option<Line> {
    let mut is_quoted = false;
    let fields = line.split(|character| {
        is_quoted ^= character == '"';
        character == separator && !is_quoted
    });
    let fields = Vec::from_iter(fields.map(|field| field.trim().trim_matches('"')));
    let is_start = |it: &[&str]| {
        (is_value(it[0]) || scientific(it[0]).is_some())
            && (it[1].is_empty() || UNITS.contains(&it[1]))
            && it[2].starts_with(char::is_alphabetic)
    };
    let at = fields.windows(3).position(is_start)?;
    let (mut place, mut value, unit) = (&fields[..at], fields[at].to_owned(), fields[at + 1]);
    if let [before @ .., integer] = place
        && separator == ','
        && !matches!(unit, "" | "ns")
        && value.len() == 2
    {
        // A decimal comma has cut the value in two.
        (place, value) = (before, format!("{integer}.{value}"));
    }
    let (mut event, mut rest) = (fields[at + 2].to_owned(), &fields[at + 3..]);
    while event.matches('/').count() == 1 {
        let (term, after) = rest.split_first()?;
        (event, rest) = (format!("{event}{separator}{term}"), after);
    }
    let after_noise = rest.iter().take(2).position(|field| field.ends_with('%')).map_or(0, |noise| noise + 1);
    let running =
        rest[after_noise..].iter().filter(|field| is_value(field)).nth(1).and_then(|it| decimal(it));
    Some((place.join(" "), count(&event, scientific(&value).or_else(|| number(&value, unit)), unit, running)))
}

/// `{[PLACE, ]"counter-value" : "VALUE", "unit" : "UNIT", "event" : "EVENT", ..., "pcnt-running" : 100.00, ...}`
fn json_line(line: &str) -> Option<Line> {
    let field = |key: &str| {
        let value = line.split_once(&format!("\"{key}\""))?.1.trim_start_matches([' ', ':']);
        value
            .strip_prefix('"')
            .map_or_else(|| value.split([',', '}']).next(), |quoted| quoted.split('"').next())
    };
    let (value, running) = (decimal(field("counter-value")?), field("pcnt-running").and_then(decimal));
    let place = line.split_once("\"counter-value\"")?.0;
    Some((place.into(), count(field("event")?, value, field("unit").unwrap_or_default(), running)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(text: &str) -> Vec<(String, Option<f64>, bool)> {
        let all = parse(text).into_iter().flat_map(|section| section.counts);
        all.map(|count| (count.event, count.value.map(f64::round), count.estimated)).collect()
    }

    #[test]
    fn every_form_and_locale_gives_the_same_counts() {
        let event = "cpu/IDQ.MS_UOPS,cmask=1/u";
        let plain = |count: &str, point: &str| {
            format!(
                " Performance counter stats for 'a 1 b':\r\n\r\n  32{point}50 msec task-clock  #  0{point}5 CPUs utilized\r\n  \
                 {count}      {event}   #  3{point}0 %  tma_x  ( +-  0{point}10% )  (49{point}99%)\r\n   \
                 <not supported>      cycles\r\n"
            )
        };
        let csv = |comma: &str, point: &str, noise: &str| {
            let noise = if noise.is_empty() { String::new() } else { format!("{comma}1{point}05%") };
            let end =
                |running: &str| format!("{noise}{comma}32160520{comma}{running}{point}00{comma}{comma}\n");
            format!(
                "32{point}50{comma}msec{comma}task-clock{}1234567{comma}{comma}{event}{}",
                end("100"),
                end("49")
            ) + &format!("<not counted>{comma}{comma}cycles{}", end("100"))
        };
        let json = |point: &str| {
            let line = |value: &str, unit: &str, event: &str, running: u8| {
                format!(
                    "{{\"counter-value\" : \"{value}\", \"unit\" : \"{unit}\", \"event\" : \"{event}\", \
                     \"event-runtime\" : 325, \"pcnt-running\" : {running}{point}00}}\n"
                )
            };
            line(&format!("32{point}500000"), "msec", "task-clock", 100)
                + &line(&format!("1234567{point}000000"), "", event, 49)
                + &line("<not supported>", "", "cycles", 100)
        };
        let grouped = ["1234567", "1,234,567", "12,34,567", "1’234’567"].map(|count| plain(count, "."));
        let with_comma = ["1.234.567", "1\u{202f}234\u{202f}567", "1 234 567"].map(|count| plain(count, ","));
        let others = [
            csv(",", ".", ""),
            csv(",", ",", ""),
            csv(",", ",", "-r"),
            csv(";", ",", "-r"),
            csv("\t", ".", "-r"),
            json("."),
            json(","),
        ];
        let expected = [
            ("task-clock".to_owned(), Some(32_500_000.0), false),
            (event.to_owned(), Some(1_234_567.0), true),
            ("cycles".to_owned(), None, false),
        ];
        for text in grouped.iter().chain(&with_comma).chain(&others) {
            assert_eq!(counts(text), expected, "{text}");
        }
    }

    #[test]
    fn intervals_and_cpus_add_up_and_groups_stay_apart() {
        let plain = "#  time  counts unit events\n 0.10  100  cycles\n 0.10  7  cycles\n 0.20  200  cycles\n 0.20  8  cycles\n";
        let csv = "S0-D0-C0,1,100,,cycles,5,100.00,,\nS0-D0-C1,1,200,,cycles,5,100.00,,\n\
                   S0-D0-C0,1,7,,cycles,5,100.00,,\nS0-D0-C1,1,8,,cycles,5,100.00,,\n";
        for text in [plain, csv] {
            assert_eq!(counts(text), [300.0, 15.0].map(|sum| ("cycles".to_owned(), Some(sum), false)));
        }
    }

    #[test]
    fn the_commands_own_output_is_no_count() {
        let plain =
            "took 5 cycles\n Performance counter stats for 'a':\n 700  cycles\n 1.5 seconds time elapsed\n";
        let csv = "took 5 cycles\n700,,cycles,5,100.00,,\n";
        for (text, executions) in [(plain, 1), (&plain.repeat(2), 2), (csv, 1)] {
            let cycles = counts(text).into_iter().filter(|count| count.0 == "cycles").map(|count| count.1);
            assert_eq!(Vec::from_iter(cycles), vec![Some(700.0); executions], "{text}");
        }
    }

    #[test]
    fn a_spreadsheet_may_group_a_count_or_give_it_a_fraction() {
        for count in ["1.234.567", "1,234,567", "1234567,00", "1,234,567.0"] {
            assert_eq!(counts(&format!("{count};;cycles;5;100;;"))[0].1, Some(1_234_567.0), "{count}");
        }
        assert_eq!(counts("# title\r\"1,234,567\",,cycles,5,100,,\r")[0].1, Some(1_234_567.0));
    }

    #[test]
    fn an_interval_whose_count_a_spreadsheet_gave_an_exponent_is_in_the_sum() {
        for count in ["1.5E+11", "1,5E+11", "15e10"] {
            let text = format!("1,0;700;;cycles;5;100;;\n2,0;{count};;cycles;5;100;;\n");
            assert_eq!(counts(&text), [("cycles".to_owned(), Some(150_000_000_700.0), false)], "{count}");
        }
    }

    #[test]
    fn each_execution_has_its_command_and_its_time() {
        let text = "# started on Monday\n\n Performance counter stats for './a 1' (2 runs):\n 5  cycles\n\
                    1,250 +- 0,008 seconds time elapsed  ( +- 13,72% )\n";
        let sections = parse(&text.repeat(2));
        assert_eq!(sections.len(), 2);
        assert_eq!(sections[1].command.as_deref(), Some("./a 1"));
        assert_eq!((&sections[1].counts[1].event[..], sections[1].counts[1].value), (TIME, Some(1.25e9)));
    }
}
