//! The tree of an expression, and its value.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node {
    Number(f64),
    /// An index into the expression's names.
    Name(usize),
    Negated(Box<Node>),
    /// Operations that apply from left to right. They are a list so that a long sum is not a deep tree.
    Chain(Box<Node>, Vec<(Operator, Node)>),
    Conditional(Box<Conditional>),
}

/// `then if condition else otherwise`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Conditional {
    pub(super) then: Node,
    pub(super) condition: Node,
    pub(super) otherwise: Node,
    /// Where `then` and `otherwise` stand in the text.
    pub(super) places: [Range<usize>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// perf's `d_ratio`, which is 0 for a zero divisor.
    Ratio,
    Max,
    Min,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
}

/// Gives the value of the name with an index, if it has one.
type Values<'a> = &'a dyn Fn(usize) -> Option<f64>;

impl Node {
    pub(super) fn eval(&self, values: Values<'_>) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Name(index) => values(*index)?,
            Self::Negated(operand) => -operand.eval(values)?,
            Self::Chain(first, rest) => rest.iter().fold(first.eval(values), |left, (operator, right)| {
                operator.apply(left, right.eval(values))
            })?,
            Self::Conditional(it) if it.condition.eval(values)? != 0.0 => it.then.eval(values)?,
            Self::Conditional(it) => it.otherwise.eval(values)?,
        };
        // `max` and `min` would replace NaN by their other operand.
        (!value.is_nan()).then_some(value)
    }

    /// Adds to `dead`, from left to right, the text that goes once `values` have decided its conditions.
    pub(super) fn find_dead_text(&self, values: Values<'_>, dead: &mut Vec<Range<usize>>) {
        match self {
            Self::Number(_) | Self::Name(_) => {}
            Self::Negated(operand) => operand.find_dead_text(values, dead),
            Self::Chain(first, rest) => {
                first.find_dead_text(values, dead);
                rest.iter().for_each(|(_, operand)| operand.find_dead_text(values, dead));
            }
            Self::Conditional(conditional) => {
                let Conditional { then, condition, otherwise, places: [first, last] } = &**conditional;
                match condition.eval(values).map(|value| value != 0.0) {
                    Some(true) => {
                        then.find_dead_text(values, dead);
                        dead.push(first.end..last.end);
                    }
                    Some(false) => {
                        dead.push(first.start..last.start);
                        otherwise.find_dead_text(values, dead);
                    }
                    None => {
                        [then, condition, otherwise].iter().for_each(|it| it.find_dead_text(values, dead))
                    }
                }
            }
        }
    }
}

impl Operator {
    fn apply(self, left: Option<f64>, right: Option<f64>) -> Option<f64> {
        let either_is = |truth| [left, right].into_iter().flatten().any(|value| (value != 0.0) == truth);
        Some(match self {
            // One side can decide these, although the other has no value.
            Self::And if either_is(false) => 0.0,
            Self::Or if either_is(true) => 1.0,
            Self::And => left.and(right).and(Some(1.0))?,
            Self::Or => left.and(right).and(Some(0.0))?,
            Self::Add => left? + right?,
            Self::Subtract => left? - right?,
            Self::Multiply => left? * right?,
            Self::Divide if right? == 0.0 => return None,
            Self::Ratio if right? == 0.0 => left.and(Some(0.0))?,
            Self::Divide | Self::Ratio => left? / right?,
            Self::Max => left?.max(right?),
            Self::Min => left?.min(right?),
            Self::Less => (left? < right?).into(),
            Self::LessOrEqual => (left? <= right?).into(),
            Self::Greater => (left? > right?).into(),
            Self::GreaterOrEqual => (left? >= right?).into(),
        })
    }
}
