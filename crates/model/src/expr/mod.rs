//! The language of derived metrics: arithmetic, comparisons and conditions over numbers and names.
//!
//! Its operators bind as perf's do, so that the vendors' formulas keep their meaning.

mod node;
mod parser;

use std::convert::Infallible;
use std::fmt;

use node::Node;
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

impl Expr {
    /// Parses `text`, which must be well formed.
    pub fn parse(text: &str) -> Result<Self, Expected> {
        parser::parse(text)
    }

    /// Whether its text does not parse.
    pub fn is_malformed(&self) -> bool {
        self.tree.is_none()
    }

    /// The names in it from left to right, with any repeats.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.names.iter().map(String::as_str)
    }

    /// Its value, which is finite. `None` if a name that it rests on has no value, or a divisor is zero.
    pub fn eval(&self, value_of: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        self.tree.as_ref()?.eval(&|index| value_of(&self.names[index])).filter(|value| value.is_finite())
    }

    /// Whether it is true, as a threshold. One true side decides a `|`, and one false side an `&`.
    pub fn holds(&self, value_of: impl Fn(&str) -> Option<f64>) -> Option<bool> {
        self.eval(value_of).map(|value| value != 0.0)
    }

    /// The same expression without the branches that `constant` rules out, and so without their names.
    #[must_use]
    pub fn settled(&self, constant: impl Fn(&str) -> Option<f64>) -> Self {
        let mut dead = Vec::new();
        self.tree
            .iter()
            .for_each(|tree| tree.find_dead_text(&|index| constant(&self.names[index]), &mut dead));
        if dead.is_empty() {
            return self.clone();
        }
        let (mut text, mut alive_from) = (String::new(), 0);
        for range in dead {
            text += &self.text[alive_from..range.start];
            alive_from = range.end;
        }
        (text + &self.text[alive_from..]).into()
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

/// Names may hold hyphens, so a minus after a name needs a space before it.
pub(crate) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | ':' | '=' | '-' | '%')
}

/// Whether `name` can stand in an expression without braces.
pub(crate) fn is_bare(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.chars().all(is_name_character)
}

/// `name` as an expression must write it.
pub(crate) fn as_operand(name: &str) -> String {
    if is_bare(name) { name.into() } else { format!("{{{name}}}") }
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
    fn comparisons_and_conditions_bind_as_in_perf() {
        for (expression, expected) in [
            ("1 + 1 if 2 > 3 else 4 * 2", 8.0),
            ("1 if 0 else 2 if 0 else 3", 3.0),
            ("2 * (3 if l2-misses >= 6 else 4)", 6.0),
            ("1 < 2 | 0 & 0", 1.0),
            ("(1 <= 1) + (1 < 1) + (3 - 1 > 1 & 5)", 2.0),
            ("d_ratio(6, zero) + d_ratio(6, 4)", 1.5),
        ] {
            assert_eq!(value(expression), Some(expected), "{expression}");
        }
    }

    #[test]
    fn a_missing_count_matters_only_where_the_result_rests_on_it() {
        let decided = ["7 if 1 else missing", "missing > 1 | 2 > 1", "1 > 2 & missing > 1"];
        assert_eq!(decided.map(value), [Some(7.0), Some(1.0), Some(0.0)]);
        let open =
            ["1 if missing else 1", "missing > 1 | 1 > 2", "2 > 1 & missing > 1", "d_ratio(missing, 0)"];
        assert_eq!(open.map(value), [None; 4]);
    }

    #[test]
    fn settling_drops_only_the_branches_that_constants_rule_out() {
        for (expression, expected) in [
            ("4 * (a / 2 if #on else b) + c", "4 * (a / 2) + c"),
            ("a if #on < 1 else (b if #on else c)", "(b)"),
            ("(a if #on else b) if c > 1 else max(d if 1 - #on else e, 0)", "(a) if c > 1 else max(e, 0)"),
            ("a if #other else b", "a if #other else b"),
        ] {
            let settled = Expr::from(expression).settled(|name| (name == "#on").then_some(1.0));
            assert_eq!(settled.to_string(), expected);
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
        for expression in
            ["1 if 1", "1 if 1 else", "1 iffy 1 else 2", "1 > > 2", &"1 if 0 else ".repeat(100_000)]
        {
            assert!(Expr::from(expression).is_malformed());
        }
    }
}
