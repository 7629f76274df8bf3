//! Names, tables, groups and plans, for processors that need not be present.

#![cfg(feature = "tables")]

mod builtin;
mod generic;
mod groups;
mod metrics;
mod models;
mod names;
mod other_tools;
mod passes;
mod perfs_lists;
mod placing;
mod syntax;
mod user_tables;

use rawpmc_model::events::{Table, processor_named, select};
use rawpmc_model::plan::{Plan, plan};
use rawpmc_model::processor::Processor;
use rawpmc_model::{Encoding, Error, Origin, Request};

fn model(name: &str) -> Processor {
    processor_named(name, &[]).unwrap()
}

fn table(name: &str) -> Table {
    Table::load(Some(&model(name)), &[]).unwrap()
}

fn events(list: &str) -> Request {
    Request { events: vec![list.into()], ..Request::default() }
}

fn groups(list: &str) -> Request {
    Request { groups: vec![list.into()], with_fixed: true, ..Request::default() }
}

fn encoding(processor: &str, event: &str) -> Result<Encoding, Error> {
    match select(Some(&model(processor)), &events(event))?.events[0].source {
        Origin::Hardware(encoding) => Ok(encoding),
        Origin::Software(_) | Origin::Kernel(_) => panic!("{event} is a software event"),
    }
}

/// Each assignment as `gp0=1b7@1a6`: counter, selector and second register.
fn layout(plan: &Plan) -> String {
    let places = plan.assignments.iter().map(|assignment| {
        let config = assignment.config.map(|config| format!("={config:x}")).unwrap_or_default();
        let msr = assignment.extra.map(|(msr, _)| format!("@{msr:x}")).unwrap_or_default();
        format!("{}{config}{msr}", assignment.counter)
    });
    places.collect::<Vec<_>>().join(" ")
}

/// The layout, or the error.
fn placed(processor: &Processor, list: &str) -> String {
    plan(processor, &events(list)).map_or_else(|error| error.to_string(), |plan| layout(&plan))
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected `{words}` in: {text}");
}
