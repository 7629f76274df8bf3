//! `run -L`: measuring a command for each combination of its parameters' values, as one result.

mod parameters;
mod result;

use std::ffi::OsString;

use rawpmc_model::Error;
use rawpmc_model::report::Point;

use self::parameters::Parameter;
use crate::run::{self, Measured, RunOptions};
use crate::user::User;

/// A sweep of more points is refused.
const MOST_POINTS: usize = 1000;

// A doc comment here would replace the subcommand's help.
#[derive(Debug, clap::Args)]
pub(crate) struct SweepOptions {
    /// Measure the command for each of the comma-separated VALUES in place of {NAME}. If repeated, for each
    /// combination, up to 1000
    #[arg(short = 'L', long, num_args = 2, value_names = ["NAME", "VALUES"], allow_hyphen_values = true)]
    parameter_list: Vec<String>,
}

/// A command with placeholders, and what it is at each point.
pub(crate) struct Sweep<'a> {
    template: &'a [OsString],
    points: Vec<Point>,
    commands: Vec<Vec<OsString>>,
}

impl SweepOptions {
    /// `None` if there is no parameter.
    pub(crate) fn of<'a>(&self, template: &'a [OsString]) -> Result<Option<Sweep<'a>>, Error> {
        if self.parameter_list.is_empty() {
            return Ok(None);
        }
        let (lists, _) = self.parameter_list.as_chunks();
        let all: Vec<_> =
            lists.iter().map(|[name, list]| Parameter::new(name, list)).collect::<Result<_, _>>()?;
        parameters::check(&all, template)?;
        let count = all.iter().try_fold(1_usize, |count, it| count.checked_mul(it.values.len()));
        if count.is_none_or(|count| count > MOST_POINTS) {
            let sizes = Vec::from_iter(all.iter().map(|it| it.values.len().to_string())).join(" × ");
            return Err(Error::invalid(format!(
                "the sweep has {sizes} points, and the limit is {MOST_POINTS}"
            ))
            .with_cure("fewer values, or several sweeps"));
        }
        let mut sweep = Sweep { template, points: Vec::new(), commands: Vec::new() };
        for values in parameters::combinations(&all) {
            let name =
                Vec::from_iter(values.iter().map(|(name, value)| format!("{name}={value}"))).join(", ");
            if sweep.points.iter().any(|point| point.name == name) {
                return Err(Error::invalid(format!("the sweep has the point `{name}` twice"))
                    .with_cure("each value once, and -r for repeats"));
            }
            let words = Vec::from_iter(template.iter().map(|word| parameters::fill_in(word, &values)));
            let parameters = values.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            sweep.points.push(Point { name, command: run::command_line(&words), parameters });
            sweep.commands.push(words);
        }
        Ok(Some(sweep))
    }
}

impl Sweep<'_> {
    pub(crate) fn measure(&self, options: &RunOptions, user: Option<&User>) -> anyhow::Result<Measured> {
        let measured = run::measure_in_order(&self.commands, options, user)?;
        Ok(result::join(&self.points, measured, run::command_line(self.template)))
    }
}
