//! Derived metrics: `+ - * /`, parentheses, `max(a, b)` and `min(a, b)` over numbers and names.

use serde::{Deserialize, Serialize};

use crate::names::find_named;

/// Deeper nesting is refused, so that no expression can exhaust the stack.
pub(crate) const DEEPEST: usize = 256;

/// Which way a figure is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    /// As for a rate of work.
    Higher,
    /// As for a time or a count of misses.
    Lower,
}

/// A figure computed from counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// The key in results: `ipc`, `frontend-bound`.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// What follows the figure: `%`, `GHz` or nothing.
    pub unit: String,
    /// Arithmetic over event names and `time`, in nanoseconds.
    pub expression: String,
    /// Which way it is better, if its table says. The record of a set-up has no place for it among the
    /// fields above, so the record and JSON each write it themselves.
    #[serde(skip)]
    pub better: Option<Better>,
}

impl Formula {
    /// The one of `formulas` that `name` stands for.
    pub fn find<'a>(formulas: &'a [Self], name: &str) -> Option<&'a Self> {
        find_named(formulas, name, |&formula| (&formula.name, &formula.label))
    }

    /// The names in its expression, from left to right.
    pub fn operands(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let _ = evaluate(&self.expression, &mut |name, _| {
            names.push(name);
            1.0
        });
        names
    }

    /// `None` if a count is missing or a divisor is zero.
    pub fn evaluate(&self, count: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        let mut value_of = |name: &str, _: &str| count(name).unwrap_or(f64::NAN);
        evaluate(&self.expression, &mut value_of).ok().filter(|value| value.is_finite())
    }
}

/// What was expected where an expression stops making sense.
pub(crate) type Expected = &'static str;

/// Computes `expression`, with NaN for "no value". `value_of` gets each name from left to right,
/// and the same again as it is written, with any braces, as a slice of `expression`.
pub(crate) fn evaluate<'a>(
    expression: &'a str,
    value_of: &mut dyn FnMut(&'a str, &'a str) -> f64,
) -> Result<f64, Expected> {
    let mut parser = Parser { rest: expression, depth: 0, value_of };
    let value = parser.sum()?;
    if parser.rest.trim().is_empty() { Ok(value) } else { Err("an operator") }
}

/// Names hold hyphens, so a minus after a name needs a space. Any other name goes in braces.
pub(crate) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | ':' | '=' | '-')
}

/// The length of the number that `text` begins with. A sign is part of it only in an exponent: `1e-9`.
fn number_length(text: &str) -> usize {
    let is_past = |&(at, character): &(usize, char)| match character {
        '+' | '-' => !text[..at].ends_with(['e', 'E']),
        _ => !is_name_character(character),
    };
    text.char_indices().find(is_past).map_or(text.len(), |(at, _)| at)
}

struct Parser<'a, 'f> {
    rest: &'a str,
    depth: usize,
    value_of: &'f mut dyn FnMut(&'a str, &'a str) -> f64,
}

impl<'a> Parser<'a, '_> {
    fn sum(&mut self) -> Result<f64, Expected> {
        let mut value = self.product()?;
        loop {
            if self.eat('+') {
                value += self.product()?;
            } else if self.eat('-') {
                value -= self.product()?;
            } else {
                return Ok(value);
            }
        }
    }

    fn product(&mut self) -> Result<f64, Expected> {
        let mut value = self.factor()?;
        loop {
            if self.eat('*') {
                value *= self.factor()?;
            } else if self.eat('/') {
                let divisor = self.factor()?;
                value = if divisor == 0.0 { f64::NAN } else { value / divisor };
            } else {
                return Ok(value);
            }
        }
    }

    fn factor(&mut self) -> Result<f64, Expected> {
        if self.depth == DEEPEST {
            return Err("fewer levels of nesting");
        }
        self.depth += 1;
        let value = if self.eat('-') {
            -self.factor()?
        } else if self.eat('(') {
            self.sum_before(')', "`)`")?
        } else {
            self.operand()?
        };
        self.depth -= 1;
        Ok(value)
    }

    fn operand(&mut self) -> Result<f64, Expected> {
        if self.rest.starts_with('{') {
            let written = self.take(self.rest.find('}').ok_or("`}`")? + 1);
            return Ok((self.value_of)(written[1..written.len() - 1].trim(), written));
        }
        if self.rest.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit()) {
            return self.take(number_length(self.rest)).parse().map_err(|_| "a decimal number");
        }
        let end = self.rest.find(|character| !is_name_character(character)).unwrap_or(self.rest.len());
        match self.take(end) {
            "" => Err("a number, a name or `(`"),
            function if self.eat('(') => self.call(function),
            name => Ok((self.value_of)(name, name)),
        }
    }

    fn call(&mut self, function: &str) -> Result<f64, Expected> {
        let choose = match function {
            _ if function.eq_ignore_ascii_case("max") => f64::max,
            _ if function.eq_ignore_ascii_case("min") => f64::min,
            _ => return Err("`max` or `min` before `(`"),
        };
        let (first, second) = (self.sum_before(',', "`,`")?, self.sum_before(')', "`)`")?);
        // `f64::max` would turn a missing value into the other operand.
        Ok(if first.is_nan() || second.is_nan() { f64::NAN } else { choose(first, second) })
    }

    fn sum_before(&mut self, end: char, expected: Expected) -> Result<f64, Expected> {
        let value = self.sum()?;
        if self.eat(end) { Ok(value) } else { Err(expected) }
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(expression: &str) -> Option<f64> {
        let counts = [("l2-misses", 6.0), ("cpu/event=0x24,umask=1/", 4.0), ("A.B:c=1", 2.0), ("zero", 0.0)];
        let count = |name: &str| counts.iter().find(|(known, _)| *known == name).map(|&(_, count)| count);
        Formula { expression: expression.into(), ..Formula::default() }.evaluate(&count)
    }

    #[test]
    fn operators_bind_as_in_arithmetic() {
        assert_eq!(value("1 + 2*3 - 8/4/2"), Some(6.0));
        assert_eq!(value("-(1.5+2.5) * 2-1"), Some(-9.0));
        assert_eq!(value("max(0, 1 - 3) + min(1e3, 7)"), Some(7.0));
    }

    #[test]
    fn an_exponent_may_have_a_sign() {
        assert_eq!(value("4e9 * 1e-9"), Some(4.0));
        assert_eq!(value("2.5E+2-1e1-.5"), Some(239.5));
    }

    #[test]
    fn names_keep_their_hyphens_suffixes_and_braced_commas() {
        assert_eq!(value("(l2-misses - {cpu/event=0x24,umask=1/})/A.B:c=1"), Some(1.0));
    }

    #[test]
    fn a_zero_divisor_or_a_missing_count_gives_no_value_wherever_it_stands() {
        for expression in ["1 / zero", "1 / (1 / zero)", "max(0, 1 / zero)", "min(missing, 1)", "0 * missing"]
        {
            assert_eq!(value(expression), None, "{expression}");
        }
    }

    #[test]
    fn a_malformed_expression_gives_no_value() {
        for expression in ["", "1 +", "(1", "1 2", "{a", "sqrt(4)", "max(1)", "1x", "é", &"(".repeat(100_000)]
        {
            assert_eq!(value(expression), None);
        }
    }
}
