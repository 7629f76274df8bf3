//! Regions on several threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rawpmc::{region, region_start, regions_report, regions_reset};

use crate::{alone, found, has_note, passes, time};

#[test]
fn each_thread_has_its_own_region_and_all_have_a_sum() {
    thread::scope(|scope| {
        for calls in 1..=4 {
            let worker = thread::Builder::new().name(format!("worker {calls}"));
            worker.spawn_scoped(scope, move || (0..calls).for_each(|_| drop(region("shared")))).unwrap();
        }
    });
    let each = [1, 2, 3, 4].map(|calls| found(&format!("shared [worker {calls}]")));
    assert_eq!((each.each_ref().map(|it| it.calls()), found("shared").calls()), ([1, 2, 3, 4], 10));
    let ticks = |region: &crate::RegionReport<'_>| region.value("tsc").unwrap().total;
    assert_eq!(ticks(&found("shared")), each.iter().map(ticks).sum::<u64>());
}

#[test]
fn a_running_thread_can_be_read_and_its_calls_never_go_back() {
    let is_done = AtomicBool::new(false);
    let calls = thread::scope(|scope| {
        let worker = scope
            .spawn(|| (0..).take_while(|_| !is_done.load(Relaxed)).map(|_| drop(region("busy"))).count());
        let (mut calls, mut is_sound) = (0, true);
        while calls < 20_000 && is_sound {
            if let Some(busy) = regions_report().region("busy") {
                let time = time(&busy);
                is_sound = busy.calls() >= calls
                    && time.calls == busy.calls()
                    && [time.min, time.median, time.p99, time.max, Some(time.total)]
                        .map(Option::unwrap)
                        .is_sorted();
                calls = busy.calls();
            }
            thread::yield_now();
        }
        is_done.store(true, Relaxed);
        assert!(is_sound, "at call {calls}");
        worker.join().unwrap()
    });
    assert_eq!(found("busy").calls(), calls as u64);
}

#[test]
fn a_region_that_is_open_when_its_thread_ends_is_told_of() {
    thread::spawn(|| region_start("never stopped")).join().unwrap();
    assert!(has_note("`never stopped` was still open"));
}

#[test]
fn a_reset_forgets_finished_and_running_threads_and_keeps_open_regions() {
    if let Some(mut command) =
        alone("threads::a_reset_forgets_finished_and_running_threads_and_keeps_open_regions")
    {
        return drop(passes(&mut command));
    }
    thread::spawn(|| drop(region("finished"))).join().unwrap();
    (0..2000).for_each(|_| drop(region("running")));
    let open = region("open");
    thread::spawn(regions_reset).join().unwrap();
    assert_eq!(regions_report().regions().len(), 0);
    drop(open);
    drop(region("running"));
    assert_eq!((found("open").calls(), found("running").calls()), (1, 1));
}

#[test]
fn hundreds_of_short_threads_are_added_up_and_lose_no_call() {
    if let Some(mut command) = alone("threads::hundreds_of_short_threads_are_added_up_and_lose_no_call") {
        return drop(passes(&mut command));
    }
    (0..300).for_each(|_| thread::spawn(|| drop(region("request"))).join().unwrap());
    assert_eq!((found("request").calls(), found("request [later threads]").calls()), (300, 44));
    let json: serde_json::Value = serde_json::from_str(&regions_report().to_json()).unwrap();
    assert_eq!(json["regions"][0]["values"]["tsc"]["across_threads"]["results"], 300);
}
