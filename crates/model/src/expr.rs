//! The arithmetic of derived metrics: `+ - * /`, parentheses, `max(a, b)` and `min(a, b)` over numbers
//! and names.

use std::convert::Infallible;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Deeper nesting is refused, so that no expression can exhaust the stack.
pub(crate) const DEEPEST: usize = 256;

/// What the parser expected at the place where an expression stops making sense.
pub type Expected = &'static str;

/// An expression, parsed into a tree. It is displayed and stored as the text that it was parsed from.
///
/// A saved result must load whatever its formulas say, so `From<String>` accepts any text. An
/// expression that is [malformed](Self::is_malformed) has no names and no value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Expr {
    text: String,
    tree: Option<Node>,
    /// The names from left to right, without their braces.
    names: Vec<String>,
    /// The text before each name, and then the text after the last.
    gaps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Number(f64),
    /// An index into [`Expr::names`].
    Name(usize),
    Negated(Box<Node>),
    /// Operations that apply from left to right. They are a list so that a long sum is not a deep tree.
    Chain(Box<Node>, Vec<(Operator, Node)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Max,
    Min,
}

impl Expr {
    /// Parses `text`, which must be well formed.
    pub fn parse(text: &str) -> Result<Self, Expected> {
        let mut parser = Parser { rest: text, after_name: text, ..Parser::default() };
        let tree = Some(parser.sum()?);
        let Parser { rest, after_name, names, mut gaps, .. } = parser;
        gaps.push(after_name.into());
        if rest.trim().is_empty() {
            Ok(Self { text: text.into(), tree, names, gaps })
        } else {
            Err("an operator")
        }
    }

    /// Whether its text does not parse.
    pub fn is_malformed(&self) -> bool {
        self.tree.is_none()
    }

    /// The names in it from left to right, with any repeats.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.names.iter().map(String::as_str)
    }

    /// Its value, which is finite. `None` if a name has no value or a divisor is zero.
    pub fn eval(&self, value_of: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let values: Vec<f64> = self.names().map(value_of).collect::<Option<_>>()?;
        self.tree.as_ref()?.eval(&values).filter(|value| value.is_finite())
    }

    /// The same expression, with each name replaced by the one that `rename` gives.
    #[must_use]
    pub fn renamed(&self, rename: impl Fn(&str) -> String) -> Self {
        let Ok(text) = self.substitute(|name| Ok::<_, Infallible>(as_operand(&rename(name))));
        text.into()
    }

    /// Its text, with each name replaced by the text that `replace` gives.
    pub(crate) fn substitute<E>(
        &self,
        mut replace: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<String, E> {
        let Some((start, gaps)) = self.gaps.split_first() else { return Ok(self.text.clone()) };
        let mut text = start.clone();
        for (name, gap) in self.names().zip(gaps) {
            // Without its braces, the name in `{cycles}-1` would take in the minus.
            let space = if gap.starts_with('-') { " " } else { "" };
            text.extend([&replace(name)?, space, gap]);
        }
        Ok(text)
    }
}

impl From<String> for Expr {
    fn from(text: String) -> Self {
        Self::parse(&text).unwrap_or(Self { text, ..Self::default() })
    }
}

impl From<&str> for Expr {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Expr> for String {
    fn from(expression: Expr) -> Self {
        expression.text
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Node {
    fn eval(&self, values: &[f64]) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Name(index) => values[*index],
            Self::Negated(operand) => -operand.eval(values)?,
            Self::Chain(first, rest) => {
                rest.iter().try_fold(first.eval(values)?, |left, (operator, right)| {
                    operator.apply(left, right.eval(values)?)
                })?
            }
        };
        // `max` and `min` would replace NaN by their other operand.
        (!value.is_nan()).then_some(value)
    }
}

impl Operator {
    fn apply(self, left: f64, right: f64) -> Option<f64> {
        match self {
            Self::Add => Some(left + right),
            Self::Subtract => Some(left - right),
            Self::Multiply => Some(left * right),
            Self::Divide => (right != 0.0).then(|| left / right),
            Self::Max => Some(left.max(right)),
            Self::Min => Some(left.min(right)),
        }
    }
}

/// Names may hold hyphens, so a minus after a name needs a space before it.
pub(crate) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | ':' | '=' | '-')
}

/// Whether `name` can stand in an expression without braces.
pub(crate) fn is_bare(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.chars().all(is_name_character)
}

/// `name` as an expression must write it.
pub(crate) fn as_operand(name: &str) -> String {
    if is_bare(name) { name.into() } else { format!("{{{name}}}") }
}

/// The length of the number that `text` begins with. A sign is part of it only in an exponent: `1e-9`.
fn number_length(text: &str) -> usize {
    let is_past = |&(at, character): &(usize, char)| match character {
        '+' | '-' => !text[..at].ends_with(['e', 'E']),
        _ => !is_name_character(character),
    };
    text.char_indices().find(is_past).map_or(text.len(), |(at, _)| at)
}

type Parsed = Result<Node, Expected>;

#[derive(Default)]
struct Parser<'a> {
    /// The text that is not yet parsed.
    rest: &'a str,
    /// The text that follows the latest name.
    after_name: &'a str,
    depth: usize,
    names: Vec<String>,
    gaps: Vec<String>,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Parsed {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::factor)
    }

    fn chain(&mut self, operators: [(char, Operator); 2], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let (first, mut rest) = (operand(self)?, Vec::new());
        while let Some((_, operator)) = operators.into_iter().find(|&(symbol, _)| self.eat(symbol)) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { Node::Chain(first.into(), rest) })
    }

    fn factor(&mut self) -> Parsed {
        if self.depth == DEEPEST {
            return Err("fewer levels of nesting");
        }
        self.depth += 1;
        let node = if self.eat('-') {
            Node::Negated(self.factor()?.into())
        } else if self.eat('(') {
            self.sum_before(')', "`)`")?
        } else {
            self.operand()?
        };
        self.depth -= 1;
        Ok(node)
    }

    fn operand(&mut self) -> Parsed {
        let start = self.rest;
        if start.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit()) {
            return self.take(number_length(start)).parse().map(Node::Number).map_err(|_| "a decimal number");
        }
        let (name, after) = match start.strip_prefix('{') {
            Some(braced) => braced.split_once('}').ok_or("`}`")?,
            None => match self.take(start.find(|it| !is_name_character(it)).unwrap_or(start.len())) {
                "" => return Err("a number, a name or `(`"),
                function if self.rest.trim_start().starts_with('(') => return self.call(function),
                name => (name, self.rest),
            },
        };
        self.gaps.extend(self.after_name.strip_suffix(start).map(String::from));
        self.names.push(name.trim().into());
        (self.rest, self.after_name) = (after, after);
        Ok(Node::Name(self.names.len() - 1))
    }

    fn call(&mut self, function: &str) -> Parsed {
        let operator = match &function.to_ascii_lowercase()[..] {
            "max" => Operator::Max,
            "min" => Operator::Min,
            _ => return Err("`max` or `min` before `(`"),
        };
        self.eat('(');
        let (first, second) = (self.sum_before(',', "`,`")?, self.sum_before(')', "`)`")?);
        Ok(Node::Chain(first.into(), vec![(operator, second)]))
    }

    fn sum_before(&mut self, end: char, expected: Expected) -> Parsed {
        let node = self.sum()?;
        if self.eat(end) { Ok(node) } else { Err(expected) }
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
        Expr::from(expression).eval(count)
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
    fn renaming_keeps_all_other_text() {
        let expression = Expr::parse("MAX( 1e3,a )*{ b/c }-1").unwrap();
        assert_eq!(Vec::from_iter(expression.names()), ["a", "b/c"]);
        let swapped = expression.renamed(|name| if name == "a" { "b/c" } else { "a" }.into());
        assert_eq!(swapped.to_string(), "MAX( 1e3,{b/c} )*a -1");
    }

    #[test]
    fn a_long_sum_does_not_exhaust_the_stack() {
        assert_eq!(value(&["1"; 100_000].join("+")), Some(1e5));
    }

    #[test]
    fn a_malformed_expression_gives_no_value() {
        for expression in ["", "1 +", "(1", "1 2", "{a", "sqrt(4)", "max(1)", "1x", "é", &"(".repeat(100_000)]
        {
            assert_eq!(value(expression), None);
        }
    }
}
