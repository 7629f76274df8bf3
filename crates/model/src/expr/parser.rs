//! A recursive-descent parser for expressions.

use std::ops::Range;

use super::node::{Conditional, Node, Operator};
use super::{DEEPEST, Expected, Expr, is_name_character};

/// The binary operators, from the loosest to the tightest. A symbol comes before any that it begins with.
const LEVELS: [&[(&str, Operator)]; 5] = [
    &[("|", Operator::Or)],
    &[("&", Operator::And)],
    &[
        ("<=", Operator::LessOrEqual),
        ("<", Operator::Less),
        (">=", Operator::GreaterOrEqual),
        (">", Operator::Greater),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide)],
];

pub(super) fn parse(text: &str) -> Result<Expr, Expected> {
    let mut parser = Parser { text, rest: text, after_name: text, ..Parser::default() };
    let tree = Some(parser.conditional()?);
    let Parser { rest, after_name, names, mut gaps, .. } = parser;
    gaps.push(after_name.into());
    if rest.trim().is_empty() {
        Ok(Expr { text: text.into(), tree, names, gaps })
    } else {
        Err("an operator")
    }
}

/// The length of the number that `text` begins with. A sign is part of it only in an exponent: `1e-9`.
fn number_length(text: &str) -> usize {
    let is_past = |&(at, character): &(usize, char)| match character {
        '+' | '-' => !text[..at].ends_with(['e', 'E']),
        _ => !is_name_character(character),
    };
    text.char_indices().find(is_past).map_or(text.len(), |(at, _)| at)
}

/// The length of the name that `text` begins with. That of a constant starts with `#`.
fn name_length(text: &str) -> usize {
    text.len() - text.strip_prefix('#').unwrap_or(text).trim_start_matches(is_name_character).len()
}

type Parsed = Result<Node, Expected>;

#[derive(Default)]
struct Parser<'a> {
    text: &'a str,
    /// The text that is not yet parsed.
    rest: &'a str,
    /// The text that follows the latest name.
    after_name: &'a str,
    depth: usize,
    names: Vec<String>,
    gaps: Vec<String>,
}

impl<'a> Parser<'a> {
    fn conditional(&mut self) -> Parsed {
        let (then, first) = self.placed(|parser| parser.chain(0))?;
        if !self.eat_word("if") {
            return Ok(then);
        }
        let condition = self.chain(0)?;
        if !self.eat_word("else") {
            return Err("`else`");
        }
        let (otherwise, last) = self.placed(|parser| parser.nested(Self::conditional))?;
        Ok(Node::Conditional(Conditional { then, condition, otherwise, places: [first, last] }.into()))
    }

    /// What `parse` reads, and where that stands in the text.
    fn placed(&mut self, parse: fn(&mut Self) -> Parsed) -> Result<(Node, Range<usize>), Expected> {
        let start = self.text.len() - self.rest.trim_start().len();
        let node = parse(self)?;
        Ok((node, start..self.text[..self.text.len() - self.rest.len()].trim_end().len()))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == DEEPEST {
            return Err("fewer levels of nesting");
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    /// Operands that are joined by the operators of `LEVELS[level]`.
    fn chain(&mut self, level: usize) -> Parsed {
        let Some(operators) = LEVELS.get(level) else { return self.nested(Self::factor) };
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            rest.push((operator, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Node::Chain(first.into(), rest) })
    }

    fn factor(&mut self) -> Parsed {
        if self.eat("-") {
            Ok(Node::Negated(self.nested(Self::factor)?.into()))
        } else if self.eat("(") {
            self.closed_by(")", "`)`")
        } else {
            self.operand()
        }
    }

    fn operand(&mut self) -> Parsed {
        let start = self.rest;
        if start.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit()) {
            return self.take(number_length(start)).parse().map(Node::Number).map_err(|_| "a decimal number");
        }
        let (name, after) = match start.strip_prefix('{') {
            Some(braced) => braced.split_once('}').ok_or("`}`")?,
            None => match self.take(name_length(start)) {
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
            "d_ratio" => Operator::Ratio,
            _ => return Err("`max`, `min` or `d_ratio` before `(`"),
        };
        self.eat("(");
        let (first, second) = (self.closed_by(",", "`,`")?, self.closed_by(")", "`)`")?);
        Ok(Node::Chain(first.into(), vec![(operator, second)]))
    }

    fn closed_by(&mut self, end: &str, expected: Expected) -> Parsed {
        let node = self.conditional()?;
        if self.eat(end) { Ok(node) } else { Err(expected) }
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let next = self.rest.trim_start();
        next[..name_length(next)] == *word && self.eat(word)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}
