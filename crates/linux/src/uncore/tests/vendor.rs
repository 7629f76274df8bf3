//! The vendors' names and metrics. The codes are those of their own lists.

use rawpmc_model::Code;
use rawpmc_model::events::table_names;
use rawpmc_model::uncore::list;

use super::*;

fn sapphire_rapids() -> Machine {
    let mut machine = Machine::xeon("sapphirerapids", 2);
    let format = [("event", "config:0-7"), ("umask", "config:8-15,32-63"), ("thresh", "config:24-31")];
    (0..3).for_each(|number| machine.add(&format!("uncore_cha_{number}"), "0,18", &format));
    machine
}

fn metrics(names: &str) -> Request {
    Request { metrics: vec![names.into()], ..Request::default() }
}

#[test]
fn a_vendors_event_is_counted_in_every_box_of_its_unit() {
    for (name, expected) in [
        ("unc_m_cas_count.rd", each(10..12, &[0xcf05], &[0, 18])),
        ("UNC_CHA_TOR_INSERTS.IA_MISS_DRD", each(12..15, &[0x00c8_17fe_0000_0135], &[0, 18])),
        ("cha_1/UNC_CHA_TOR_INSERTS.IA_MISS_DRD,thresh=1/", each(13..14, &[0x00c8_17fe_0100_0135], &[0, 18])),
    ] {
        assert_eq!(counters(&sapphire_rapids().events(name).unwrap(), name), expected);
    }
    assert!(sapphire_rapids().events("uncore_cha/UNC_M_CAS_COUNT.RD/").is_err());
}

#[test]
fn a_metric_brings_its_events_and_knows_the_boxes_and_sockets() {
    let plan = sapphire_rapids().plan(&metrics("Uncore_Frequency,tma_retiring")).unwrap();
    // Three boxes in each of two sockets tick at 2 GHz for a second.
    let count = |name: &str| Some(if name == "uncore-time" { 1e9 } else { 12e9 });
    assert_eq!((plan.figures.len(), plan.selection.formulas[0].evaluate(&count)), (1, Some(2.0)));

    let plan = sapphire_rapids().plan(&metrics("upi_data_transmit_bw")).unwrap();
    assert_eq!(
        (plan.selection.formulas.len(), why_absent(&plan, "upi_data_transmit_bw").code),
        (0, Code::NoPmu)
    );
}

#[test]
fn the_cores_keep_the_rest_of_a_request() {
    let (events, groups) =
        (vec!["cycles,UNC_M_CAS_COUNT.RD,cpu/event=1,umask=2/".into()], vec!["memory, ipc".into()]);
    let request = Request { events, groups, ..metrics("tma_retiring,memory_bandwidth_read") };
    let (cores, _) = split(&sapphire_rapids().identity, &request, true).unwrap();
    assert_eq!(
        [cores.events, cores.groups, cores.metrics].concat(),
        ["cycles", "cpu/event=1,umask=2/", "ipc", "tma_retiring"]
    );
}

#[test]
fn every_listed_event_parses_and_every_metric_names_only_events_that_it_brings() {
    let mut checked = 0;
    for table in table_names() {
        let Ok(processor) = processor_named(table, &[]) else { continue };
        let listed = list(&processor.identity);
        for event in listed.iter().filter(|it| it.kind == "vendor") {
            event.definition.parse::<rawpmc_model::uncore::Spec>().unwrap();
        }
        let names = Vec::from_iter(listed.iter().filter(|it| it.kind == "metric").map(|it| &it.name[..]));
        let (_, wanted) = split(&processor.identity, &metrics(&names.join(",")), true).unwrap();
        for formula in wanted.formulas(2, |_| 4) {
            let is_known =
                |name: &str| name == "uncore-time" || wanted.events.iter().any(|it| it.name == name);
            let is_sound = !formula.expression.is_malformed() && formula.expression.names().all(is_known);
            assert!(is_sound, "{table}: {formula:?}");
            checked += 1;
        }
    }
    assert!(checked > 300, "{checked}");
}
