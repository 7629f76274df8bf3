use super::*;

#[test]
fn a_region_across_a_wrap_is_right() {
    for source in [Interface::Msr, Interface::Powercap] {
        let host = skylake();
        let mut meter = Meter::new(sensors(&host, &[source]));
        host.state().now = WRAP - SECOND;
        assert_right(&measure(&mut meter, || host.sleep(2 * SECOND)).energy[0], 80.0, 0.05);
    }
}

#[test]
fn an_unpolled_region_of_three_wraps_is_marked() {
    for source in [Interface::Msr, Interface::Powercap] {
        let host = skylake();
        let mut meter = Meter::new(sensors(&host, &[source]));
        assert_marked(&measure(&mut meter, || host.sleep(3 * WRAP + SECOND)).energy[0], "wrap unseen");
        assert_right(&measure(&mut meter, || host.sleep(SECOND)).energy[0], 40.0, 0.05);
    }
}

#[test]
fn with_perf_regions_of_any_length_are_right_for_one_read_per_domain_at_each_end() {
    let host = skylake();
    host.state().offers_perf = true;
    let mut meter = meter(&host);
    for (pause, length) in [(SECOND, 3 * WRAP), (5 * WRAP, SECOND), (WRAP, 2 * WRAP), (SECOND, SECOND)] {
        host.sleep(pause);
        host.state().reads = 0;
        let region = measure(&mut meter, || host.sleep(length));
        assert_right(&region.energy[0], 40.0 * length.as_secs_f64(), 0.05);
        assert_eq!((region.energy.len(), host.state().reads), (5, 10));
    }
}

#[test]
fn perf_is_not_trusted_for_long_on_a_socket_that_may_outdraw_the_kernels_timer() {
    for sources in [Interface::ALL, &[Interface::Perf]] {
        let host = ModelHost::new(&SKYLAKE_SERVER, 64, 1);
        host.state().offers_perf = true;
        let mut meter = Meter::new(sensors(&host, sources));
        assert_right(&measure(&mut meter, || host.sleep(100 * SECOND)).energy[0], 4000.0, 0.05);
        assert_marked(&measure(&mut meter, || host.sleep(1000 * SECOND)).energy[0], "wrap unseen");
    }
}

#[test]
fn a_counter_that_is_reset_or_fails_gives_no_value() {
    for value in [Some(1), None] {
        let host = skylake();
        let mut meter = meter(&host);
        let region = measure(&mut meter, || {
            host.sleep(SECOND);
            host.state().tamper =
                Some(Box::new(move |at, real, _| if at == PKG_ENERGY_STATUS { value } else { real }));
        });
        assert!(reason(&region, "package").contains("could not be read, or was reset"));
        assert_eq!(watts(&region), "cores=25 graphics=3 dram=7 platform=65");
    }
}

#[test]
fn a_long_region_across_a_suspend_gives_no_value() {
    let host = skylake();
    let region = measure(&mut meter(&host), || {
        host.sleep(60 * SECOND);
        host.state().suspended += 10 * SECOND;
    });
    assert!(reason(&region, "package").contains("was reset"));
}

#[test]
fn nested_regions_sum_their_calls_and_keep_the_outer_one_right() {
    let host = skylake();
    let mut sensors = sensors(&host, &[Interface::Msr]);
    let (mut outer, mut inner, mut tiny) = (sensors.totals(), sensors.totals(), sensors.totals());
    let [mut first, mut start, mut end] = [(); 3].map(|()| sensors.slot());
    sensors.read(&mut first);
    for _ in 0..100 {
        for (totals, length) in [(&mut inner, 200 * SECOND), (&mut tiny, MILLISECOND)] {
            sensors.read(&mut start);
            host.sleep(length);
            sensors.read(&mut end);
            totals.add(&start, &end);
        }
    }
    outer.add(&first, &end);
    assert_right(&inner.get("package").unwrap(), 800_000.0, 4.0);
    assert_right(&outer.get("package").unwrap(), 800_004.0, 0.2);
    assert_marked(&tiny.get("package").unwrap(), "below resolution");
}

#[test]
fn all_packages_are_given_in_perfs_unit_unless_a_wrap_may_be_missing() {
    let host = ModelHost::new(&SKYLAKE, 4, 2);
    host.state().latency = Duration::ZERO;
    let mut sensors = Sensors::on(Arc::new(host.clone()), &SensorRequest::PACKAGES_WITHOUT_MSR);
    let mut energy_over = |length| {
        let (mut start, mut end, mut totals) = (sensors.slot(), sensors.slot(), sensors.totals());
        sensors.read(&mut start);
        host.sleep(length);
        sensors.read(&mut end);
        totals.add(&start, &end);
        totals.all_packages().map(|energy| u64::try_from(energy.0 / Quantity::PERF_UNIT.0).unwrap())
    };
    assert!(energy_over(SECOND).unwrap().abs_diff(120 << 32) < 1 << 22);
    assert_eq!(energy_over(WRAP), None);
}
