//! Writes a table: one line for each event or metric, with codes in hex as the manuals have them.

use anyhow::Result;
use rawpmc_model::events::format::{Definition, FORMAT, VendorDefinition};
use rawpmc_model::events::values::Numbers;
use serde::Serialize;
use toml::Value;
use toml::ser::ValueSerializer;

use super::target::Processors;

pub(super) fn table<'a>(
    target: &Processors,
    source: &str,
    events: impl Iterator<Item = (&'a str, Definition)>,
) -> String {
    let mut lines = vec![
        "# Written by `rawpmc import`. Put changes in a table of their own.".into(),
        format!("format = {FORMAT}"),
        format!("name = {}", Value::from(target.name.as_str())),
        format!("source = {}", Value::from(source)),
    ];
    lines.extend(target.vendor.map(|vendor| format!("vendor = {}", Value::from(vendor))));
    lines.extend(target.extends.map(|table| format!("extends = {}", Value::from(table))));
    if !target.models.is_empty() {
        lines.push(format!("models = {}", Value::from(target.models.clone())));
    }
    lines.push("\n[events]".into());
    lines.extend(events.map(|(name, event)| format!("{} = {{ {} }}", Value::from(name), fields(&event))));
    lines.join("\n") + "\n"
}

/// The section of the vendor's metrics, or nothing if there is none.
pub(super) fn metrics(metrics: impl Iterator<Item = (String, VendorDefinition)>) -> Result<String> {
    let mut lines = String::new();
    for (name, metric) in metrics {
        lines += &format!("{} = ", Value::from(name));
        metric.serialize(ValueSerializer::new(&mut lines))?;
        lines += "\n";
    }
    Ok(if lines.is_empty() { lines } else { format!("\n[vendor_metrics]\n{lines}") })
}

fn fields(event: &Definition) -> String {
    let flag = |set: bool| set.then(|| "true".to_owned());
    let text = |text: &Option<String>| text.as_deref().map(|text| Value::from(text).to_string());
    let fields = [
        ("fixed", event.fixed.map(|index| index.to_string())),
        ("event", hex(&event.event)),
        ("umask", hex(&event.umask).filter(|_| event.umask.0 != [0])),
        ("umask2", (event.umask2 != 0).then(|| format!("{:#04x}", event.umask2))),
        ("cmask", (event.cmask != 0).then(|| event.cmask.to_string())),
        ("edge", flag(event.edge)),
        ("invert", flag(event.invert)),
        ("any_thread", flag(event.any_thread)),
        ("equal", flag(event.equal)),
        ("msr", hex(&event.msr)),
        ("msr_value", hex(&event.msr_value)),
        ("counters", event.counters.map(|set| format!("\"{set}\""))),
        ("counters_smt_off", event.counters_smt_off.map(|set| format!("\"{set}\""))),
        ("alone", flag(event.alone)),
        ("deprecated", flag(event.deprecated)),
        ("errata", text(&event.errata)),
        ("description", text(&event.description)),
    ];
    let present = fields.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
    present.collect::<Vec<_>>().join(", ")
}

/// A TOML integer is signed, so a value with bit 63 set is a string.
fn hex(numbers: &Numbers) -> Option<String> {
    let one =
        |&value: &u64| if value >> 63 == 0 { format!("{value:#04x}") } else { format!("\"{value:#x}\"") };
    match numbers.0.as_slice() {
        [] => None,
        [only] => Some(one(only)),
        several => Some(format!("[{}]", several.iter().map(one).collect::<Vec<_>>().join(", "))),
    }
}
