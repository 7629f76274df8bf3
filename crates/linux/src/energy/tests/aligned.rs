use super::*;

/// Makes the package draw 60 W more from now on, for `length`, and lets that time pass.
fn burst(host: &ModelHost, length: Duration) {
    let (from, earlier) = (host.now(), host.state().tamper.take());
    host.state().tamper = Some(Box::new(move |address, value, now| {
        let value = earlier.as_ref().map_or(value, |earlier| earlier(address, value, now));
        let updated = now.as_nanos() * 1024 / 1_000_000_000 * 1_000_000_000 / 1024;
        let nanoseconds = updated.saturating_sub(from.as_nanos()).min(length.as_nanos());
        let extra = u64::try_from((nanoseconds * 60 * 16_384) / 1_000_000_000).unwrap();
        value.map(|value| if address == PKG_ENERGY_STATUS { value + extra } else { value })
    }));
    host.sleep(length);
}

#[test]
fn a_3_ms_burst_is_right_at_every_phase() {
    let host = skylake();
    let mut meter = meter(&host);
    meter.calibrate(&ALIGNED);
    for _ in 0..21 {
        host.sleep(Duration::from_micros(137));
        let region = measure(&mut meter, || burst(&host, 3 * MILLISECOND));
        assert_right(&region.energy[0], 0.3, 0.003);
        assert_right(&region.energy[1], 0.075, 0.001);
    }
}

#[test]
fn a_20_us_region_still_has_no_value() {
    let host = skylake();
    let mut meter = meter(&host);
    meter.calibrate(&ALIGNED);
    let region = measure(&mut meter, || host.sleep(Duration::from_micros(20)));
    assert!(region.energy.is_empty() && reason(&region, "package").contains("needs 1 ms"), "{region:?}");
}

#[test]
fn polls_too_slow_to_see_an_update_end_in_a_mark() {
    let host = skylake();
    let mut meter = meter(&host);
    meter.calibrate(&ALIGNED);
    let region = measure(&mut meter, || {
        host.sleep(3 * MILLISECOND);
        host.state().latency = 2 * MILLISECOND;
    });
    assert_marked(&region.energy[0], "not aligned");
}

#[test]
fn a_coarse_counter_is_not_waited_for() {
    let host = ModelHost::new(&SAPPHIRE_RAPIDS, 4, 1);
    let mut meter = meter(&host);
    meter.calibrate(&ALIGNED);
    let before = host.now();
    let region = measure(&mut meter, || host.sleep(3 * MILLISECOND));
    assert!(host.now() - before < 5 * MILLISECOND);
    assert_right(&region.energy[0], 0.12, 0.001);
    assert!(reason(&region, "platform").contains("below resolution"));
}
