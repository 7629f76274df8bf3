//! Writes a formula out, with each metric that it names replaced by that metric's formula.

use crate::error::Error;
use crate::expr::{self, Expr, as_operand, is_bare};

/// A chain of metrics that each name the next several times grows exponentially. This limit stops it.
const MOST_SUBSTITUTIONS: usize = 10_000;

/// Gives the formula that a name stands for, or `None` if the name is to stay.
pub(super) type Definitions<'a, E> = &'a mut dyn FnMut(&str) -> Result<Option<Expr>, E>;

/// `formula`, which is that of the metric `name`, with no name left that `definitions` knows.
pub(super) fn write_out<E: From<Error>>(
    name: &str,
    formula: &Expr,
    definitions: Definitions<'_, E>,
) -> Result<Expr, E> {
    let text = Writer { definitions, open: vec![name.into()], substitutions: 0 }.text_of(formula)?;
    Ok(Expr::parse(&text).map_err(|_| too_large())?)
}

/// `formula` times `scale`.
pub(super) fn scaled(formula: Expr, scale: f64) -> Result<Expr, Error> {
    if scale == 1.0 {
        Ok(formula)
    } else {
        Expr::parse(&format!("{scale} * ({formula})")).map_err(|_| too_large())
    }
}

fn too_large() -> Error {
    Error::invalid("it is too long or too deeply nested once its metrics are written out")
        .with_cure("a formula that names fewer metrics")
}

struct Writer<'a, E> {
    definitions: Definitions<'a, E>,
    /// The metrics that are being written out, outermost first.
    open: Vec<String>,
    substitutions: usize,
}

impl<E: From<Error>> Writer<'_, E> {
    fn text_of(&mut self, formula: &Expr) -> Result<String, E> {
        formula.substitute(|name| {
            let Some(formula) = (self.definitions)(name)? else { return Ok(as_operand(name)) };
            if let Some(start) = self.open.iter().position(|open| open.eq_ignore_ascii_case(name)) {
                let circle = self.open[start..].join(" > ");
                let error = Error::invalid(format!("`{name}` is defined through itself: {circle} > {name}"));
                return Err(error.with_cure("write one of these formulas over events").into());
            }
            self.substitutions += 1;
            if self.substitutions > MOST_SUBSTITUTIONS || self.open.len() > expr::DEEPEST {
                return Err(too_large().into());
            }
            self.open.push(name.into());
            let inner = self.text_of(&formula)?;
            self.open.pop();
            let is_number =
                inner.starts_with(|first: char| first.is_ascii_digit()) && inner.parse::<f64>().is_ok();
            Ok(if is_number || is_bare(&inner) { inner } else { format!("({inner})") })
        })
    }
}
