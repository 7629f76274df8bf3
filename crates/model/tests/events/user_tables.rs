//! Tables that users write.

use std::fs;
use std::path::PathBuf;

use rawpmc_model::events::processor_named;
use rawpmc_model::plan::{Plan, plan};
use rawpmc_model::{Better, Error, Request};

use crate::{assert_says, events, groups, layout};

fn plan_on(model: &str, text: &str, request: Request) -> Result<Plan, Error> {
    let directory = tempfile::tempdir().unwrap();
    let tables = vec![directory.path().join("mine.toml")];
    fs::write(&tables[0], text).unwrap();
    plan(&processor_named(model, &tables)?, &Request { tables, ..request })
}

#[test]
fn a_table_of_format_1_opens() {
    let tables = vec![PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/table-1.toml"))];
    for model in ["sample", "GenuineIntel-6-F1"] {
        let request = Request {
            tables: tables.clone(),
            events: vec!["my.offcore,l2-misses".into()],
            ..groups("sample")
        };
        let plan = plan(&processor_named(model, &tables).unwrap(), &request).unwrap();
        assert_eq!(plan.table, "sample");
        assert_eq!(layout(&plan), "fixed0 fixed1 fixed2 gp0=1b7@1a6 gp1=3f24 gp4=310048402e3 gp5=1e0");
        assert_eq!(plan.assignments[3].extra, Some((0x1a6, 1 << 63 | 1)));
        assert_eq!(plan.selection.formulas[0].expression.to_string(), "100 * mine / instructions");
    }
}

#[test]
fn a_new_event_is_three_lines_and_obeys_the_rules_of_its_code() {
    let text = "\u{feff}[events.pending]\r\nevent = 0x48\r\numask = 0x01\r\n";
    assert_eq!(layout(&plan_on("haswell", text, events("Pending,uops")).unwrap()), "gp2=148 gp0=2c2");
}

#[test]
fn the_nth_unit_mask_goes_with_the_nth_register() {
    let text = "events.a = { event = 0xd6, umask = [1, 2, 4], msr = [0x3e0, 0x3e1, 0x3e2], msr_value = 5 }";
    let plan = plan_on("GenuineIntel-18-9", text, events("a,cpu/a,config1=6/,cpu/a,config1=7/")).unwrap();
    assert_eq!(layout(&plan), "gp0=1d6@3e0 gp1=2d6@3e1 gp2=4d6@3e2");
}

#[test]
fn a_table_for_another_processor_is_not_used() {
    let text = "extends = 'haswell'\nevents.mine.event = 0x48";
    assert_eq!(plan_on("haswell", text, events("mine")).unwrap().table, "haswell");
    assert_says(plan_on("skylake", text, events("mine")).unwrap_err(), "mine.toml is for another processor");
}

#[test]
fn a_malformed_table_gets_file_line_and_cause() {
    for (entry, cause) in [
        ("a = { event = 1, umaks = 2 }", "unknown field `umaks`"),
        ("a = { event = 1, umask = 0x100 }", "8 bits"),
        ("a = { event = 0x1000 }", "12 bits"),
        ("a = { event = -1 }", "not negative"),
        ("a = { event = 1, cmask = 256 }", "256"),
        ("a = { umask = 1 }", "needs `event`"),
        ("a = { event = 0xc0, fixed = 0, cmask = 1 }", "no modifier"),
        ("a = { event = 1, counters = '3-1' }", "list of counters"),
        ("a = { event = [1, 2] }", "one `msr` for each"),
        ("a = { event = 0xb7, msr = 0x1a6 }", "msr_value"),
        ("a = { event = 1, msr = 0xc0000082, msr_value = 1 }", "0xc0000082 is not a register"),
        ("a = { event = 1, msr = 0x1000001a6, msr_value = 1 }", "is not a register"),
        ("a.b = { event = 1 }", "in quotes"),
        ("first = { event = 2 }", "twice"),
        ("read = { event = 2 }", "raw code"),
        ("page-faults = { event = 2 }", "taken"),
        ("a = { event = 0x }", ""),
        ("[metrics.m.formula]", "string"),
    ] {
        let text = format!("[events]\nFIRST = {{ event = 1 }}\n{entry}\n");
        let error = plan_on("skylake", &text, events("cycles")).unwrap_err();
        assert_says(&error, "mine.toml:3: ");
        assert_says(&error, cause);
    }
}

#[test]
fn faults_outside_the_events_are_named_too() {
    for (text, words) in [
        ("\nrules = [{ codes = '24', msr = 0x10 }]", "mine.toml:2: MSR 0x10"),
        ("\nextends = 'skylak'", "mine.toml:2: no built-in table"),
        ("\nmodels = ['Intel-6']", "mine.toml:2: `Intel-6` is not a model"),
        ("\nmetrics.m.formula = '1 +'", "mine.toml:2: the formula"),
        ("format = 2\nnovelty = true", "has format 2"),
        ("groups.g.metrics = ['m']", "no table defines it"),
        ("groups.g.metrics = ['m']\nmetrics.m.formula = 'm + 1'", "through itself"),
        ("groups.g.metrics = ['m']\nmetrics.m.formula = 'cycles-uops'", "no event is called `cycles-uops`"),
    ] {
        assert_says(plan_on("skylake", text, groups("g")).unwrap_err(), words);
    }
}

#[test]
fn a_users_formula_may_hold_raw_events_and_other_metrics() {
    let text = "groups.g.metrics = ['m']\nmetrics.m.formula = '{cpu/event=0x24,umask=1/} / ipc + r0224:k'";
    let plan = plan_on("skylake", text, groups("g")).unwrap();
    assert_eq!(layout(&plan), "fixed0 fixed1 fixed2 gp0=124 gp1=224");
    let expression = "{cpu/event=0x24,umask=1/} / (instructions / cycles) + r0224:k";
    assert_eq!(plan.selection.formulas[0].expression.to_string(), expression);
}

/// The metric `m` of a table with `metrics`, where every event counts 1000.
fn metric_m(metrics: &str) -> Result<Option<f64>, Error> {
    let plan = plan_on("skylake", &format!("groups.g.metrics = ['m']\n[metrics]\n{metrics}"), groups("g"))?;
    Ok(plan.selection.formulas[0].evaluate(&|_| Some(1000.0)))
}

#[test]
fn a_metric_has_the_value_that_arithmetic_gives_it() {
    let many = ["leaf"; 65].join(" + ");
    let chain: String = (0..100).map(|n| format!("m{n}.formula = 'm{} + 1'\n", n + 1)).collect();
    for (metrics, expected) in [
        ("m.formula = 'instructions * 1e-3'".into(), 1.0),
        (format!("m.formula = '{many}'\nleaf.formula = 'cycles'"), 65_000.0),
        (format!("m.formula = 'm0'\n{chain}m100.formula = 'cycles'"), 1100.0),
        ("m.formula = '3 * rest'\nrest.formula = '1001-cycles'".into(), 3.0),
        ("m.formula = '{cycles}-1'".into(), 999.0),
    ] {
        assert_eq!(metric_m(&metrics), Ok(Some(expected)), "{metrics}");
    }
}

#[test]
fn metrics_that_double_at_each_step_are_too_long_and_not_circular() {
    let steps: String = (0..60).map(|n| format!("m{n}.formula = 'm{0} + m{0}'\n", n + 1)).collect();
    assert_says(metric_m(&format!("m.formula = 'm0'\n{steps}m60.formula = '1'")).unwrap_err(), "too long");
}

#[test]
fn a_formula_finds_an_event_of_its_group_by_its_given_name_and_keeps_its_direction() {
    let text = "groups.g = { events = ['cpu/event=0x24,name=mine/'], metrics = ['m'] }
        metrics.m = { formula = '2 * Mine', better = 'higher' }";
    let formula = plan_on("skylake", text, groups("g")).unwrap().selection.formulas.remove(0);
    assert_eq!(
        (&formula.expression.to_string()[..], formula.better),
        ("2 * {cpu/event=0x24,name=mine/}", Some(Better::Higher))
    );
}
