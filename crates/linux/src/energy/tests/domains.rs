use super::*;

#[test]
fn each_model_has_its_domains_in_their_own_units() {
    for (profile, expected) in [
        (&SKYLAKE, "package=40 cores=25 graphics=3 dram=7 platform=65"),
        (&SKYLAKE_SERVER, "package=40 dram=7"),
        (&SAPPHIRE_RAPIDS, "package=40 dram=7 platform=65"),
        (&ZEN4, "package=40 core=5"),
    ] {
        let host = ModelHost::new(profile, 4, 1);
        let region = measure(&mut meter(&host), || host.sleep(10 * SECOND));
        assert_eq!(watts(&region), expected);
        assert!(region.energy.iter().all(|energy| energy.mark().is_none()), "{region:?}");
    }
}

#[test]
fn silvermont_counts_in_microjoules() {
    let silvermont = Identity { model: 0x37, ..skylake().identity() };
    assert_eq!(Domain::Package.step(&silvermont, 5).joules(), 32e-6);
}

#[test]
fn a_missing_or_unwired_domain_is_absent_with_the_reason() {
    let host = ModelHost::new(&SKYLAKE_SERVER, 4, 1);
    let mut meter = meter(&host);
    let region = measure(&mut meter, || host.sleep(SECOND));
    assert!(reason(&region, "cores").contains("always zero"));
    assert!(reason(&region, "graphics").contains("does not meter"));
    assert_eq!(meter.joules("cores"), None);
}

#[test]
fn a_machine_without_rapl_says_so() {
    let error = sensors(&ModelHost::new(&NO_PMU, 4, 1), &[Interface::Msr]).required().unwrap_err();
    assert!(error.to_string().contains("no RAPL"), "{error}");
}

#[test]
fn a_counter_that_is_stuck_is_absent_and_not_zero() {
    let host = skylake();
    host.state().tamper =
        Some(Box::new(|at, value, _| if at == DRAM_ENERGY_STATUS { Some(7) } else { value }));
    assert!(reason(&measure(&mut meter(&host), || host.sleep(SECOND)), "dram").contains("did not move"));
}

#[test]
fn package_is_the_threads_socket_and_every_socket_has_a_number() {
    let host = ModelHost::new(&SAPPHIRE_RAPIDS, 4, 2);
    host.state().cpu = 3;
    let mut meter = meter(&host);
    let region = measure(&mut meter, || host.sleep(10 * SECOND));
    assert_eq!(watts(&region), "package=80 dram=14 platform=65 package-0=40 dram-0=7");
    assert!(region.energy.iter().all(|energy| energy.mark().is_none()), "{region:?}");
    assert_eq!(meter.joules("Package-1").map(f64::round), Some(800.0));
    assert_eq!(meter.joules("package-2"), None);
}

#[test]
fn dies_are_added_on_intel_and_share_one_counter_on_amd() {
    for (profile, expected) in [(&SKYLAKE_SERVER, "package=80 dram=14"), (&ZEN4, "package=40 core=5")] {
        let mut host = ModelHost::new(profile, 4, 1);
        host.places.iter_mut().for_each(|place| place.die = place.cpu / 2);
        assert_eq!(watts(&measure(&mut meter(&host), || host.sleep(SECOND))), expected);
    }
}

#[test]
fn amds_core_is_marked_when_the_thread_leaves_it() {
    let host = ModelHost::new(&ZEN4, 4, 1);
    let region = measure(&mut meter(&host), || {
        host.sleep(SECOND);
        host.state().cpu = 2;
    });
    assert_right(&region.energy[0], 40.0, 0.1);
    assert_marked(&region.energy[1], "covers only CPU 0");
}

#[test]
fn filtering_is_reported() {
    let host = skylake();
    host.state().tamper = Some(Box::new(|address, value, _| match address {
        0x10A => Some(0b11 << 10),
        0xBC => Some(1),
        _ => value,
    }));
    assert_marked(&measure(&mut meter(&host), || host.sleep(SECOND)).energy[0], "filtering");
}

#[test]
fn a_region_too_short_for_the_updates_or_the_unit_has_no_value() {
    let host = ModelHost::new(&SAPPHIRE_RAPIDS, 4, 1);
    let mut meter = meter(&host);
    // Some of these hold an update, and most do not.
    for _ in 0..100 {
        let region = measure(&mut meter, || host.sleep(Duration::from_micros(20)));
        assert_eq!((&region.energy[..], meter.joules("package")), (&[][..], None));
        assert!(reason(&region, "package").contains("below resolution"));
        assert_eq!(meter.mark("package"), region.why_absent("package").map(ToString::to_string));
    }
    let region = measure(&mut meter, || host.sleep(50 * MILLISECOND));
    assert_right(&region.energy[0], 2.0, 0.04);
    assert!(reason(&region, "platform").contains("fewer than 10 steps"));
}

#[test]
fn many_calls_that_are_too_short_have_a_sum() {
    let host = skylake();
    let mut sensors = sensors(&host, Interface::ALL);
    let (mut start, mut end, mut totals) = (sensors.slot(), sensors.slot(), sensors.totals());
    for _ in 0..5000 {
        sensors.read(&mut start);
        host.sleep(Duration::from_micros(50));
        sensors.read(&mut end);
        totals.add(&start, &end);
        host.sleep(Duration::from_micros(137));
    }
    let package = totals.get("package").unwrap();
    assert!((package.watts - 40.0).abs() < 2.0, "{package:?}");
    assert_marked(&package, "an estimate");
}

#[test]
fn the_platform_counts_whole_joules_on_the_models_for_which_turbostat_says_so() {
    let joules = |(family, model)| {
        Domain::Platform.step(&Identity { family, model, ..skylake().identity() }, 14).joules()
    };
    assert_eq!([(6, 0x8F), (6, 0xCF), (6, 0xAD), (6, 0xAE), (19, 1)].map(joules), [1.0; 5]);
    assert_eq!([(6, 0x5E), (6, 0xAF)].map(joules), [1.0 / 16_384.0; 2]);
}

#[test]
fn a_reading_that_was_held_up_is_marked() {
    let host = skylake();
    let region = measure(&mut meter(&host), || {
        host.sleep(20 * MILLISECOND);
        host.state().latency = 4 * MILLISECOND;
    });
    assert_marked(&region.energy[4], "disturbed");
}

#[test]
fn the_idle_baseline_stands_beside_the_result() {
    let host = skylake();
    let mut meter = meter(&host);
    meter.calibrate(&MeterOptions { aligned: false, idle_baseline: Some(SECOND) });
    let region = measure(&mut meter, || host.sleep(SECOND));
    assert_eq!(region.energy[1].idle_watts.map(f64::round), Some(25.0));
}

#[test]
fn an_end_without_a_start_gives_nothing() {
    let mut meter = meter(&skylake());
    meter.end();
    assert_eq!(meter.joules("package"), None);
}

#[test]
fn powercap_zones_are_found_by_name() {
    let root = tempfile::tempdir().unwrap();
    for (zone, name) in [
        ("intel-rapl-mmio:0", "package-0"),
        ("intel-rapl:0", "psys"),
        ("intel-rapl:1", "package-1-die-0"),
        ("intel-rapl:2", "package-1-die-1"),
        ("intel-rapl:2/intel-rapl:2:0", "dram"),
    ] {
        fs::create_dir(root.path().join(zone)).unwrap();
        fs::write(root.path().join(zone).join("name"), format!("{name}\n")).unwrap();
    }
    let zone =
        |domain, package, die| host::zone(root.path(), domain, Place { cpu: 0, package, die, core: 0 });
    assert_eq!(zone(Domain::Dram, 1, 1), Some(root.path().join("intel-rapl:2/intel-rapl:2:0")));
    assert_eq!(zone(Domain::Platform, 1, 1), Some(root.path().join("intel-rapl:0")));
    assert_eq!(zone(Domain::Dram, 1, 0), None);
    assert_eq!(zone(Domain::Package, 0, 0), None);
}
