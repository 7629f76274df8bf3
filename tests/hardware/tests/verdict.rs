//! Whatever disturbs a `raw` region shows in its verdict, and never ends in a signal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;
use std::{fs, thread};

use hardware_tests::*;
use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::gettid;
use rawpmc::{Backend, Metrics, Verdict, metrics_end, metrics_start};
use rawpmc_model::record::{Record, record_path};
use rawpmc_read::Condition;
use rawpmc_read::set_up::SetUp;
use rawpmc_read::sys::{Reader, SyscallReadings};

fn open_on(cpu: usize) -> Metrics {
    move_to(cpu);
    let metrics = Metrics::new().unwrap();
    assert_eq!(metrics.backend(), Backend::Raw, "{metrics}");
    metrics
}

#[track_caller]
fn assert_invalid(metrics: &Metrics, words: &str) {
    assert_eq!((metrics.verdict(), metrics.get("instructions")), (Verdict::Invalid, None), "{metrics}");
    assert!(metrics.reason().unwrap().contains(words), "{metrics}");
}

struct NoSystemCalls;

impl SyscallReadings for NoSystemCalls {
    fn before(&mut self) {}
    fn after(&mut self) {}
}

/// Counts regions of a thousand nops until `stop`. Each is exact, or is marked.
fn count_until(metrics: &mut Metrics, stop: &AtomicBool) {
    while !stop.load(Relaxed) {
        measure(metrics, thousand_nops);
        // On silicon, an interrupt adds about one instruction.
        assert!(!metrics.is_clean() || metrics.get("instructions").unwrap().abs_diff(1000) < 5, "{metrics}");
    }
}

/// Does `disturb` while nobody's regions run in a tight loop on CPU 1.
/// It returns the verdict of one more region.
fn against_a_tight_loop(disturb: impl FnOnce()) -> Verdict {
    let stop = AtomicBool::new(false);
    let (tell, told) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            as_nobody(|_| {
                let mut metrics = open_on(1);
                tell.send(()).unwrap();
                count_until(&mut metrics, &stop);
                measure(&mut metrics, thousand_nops);
                metrics.verdict()
            })
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            told.recv_timeout(Duration::from_secs(60)).unwrap();
            disturb();
        }));
        stop.store(true, Relaxed);
        outcome.unwrap();
        reader.join().unwrap()
    })
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_sleep_marks_its_region_and_those_around_it_but_not_the_next() {
    let mut machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    for paranoid in [2, 3] {
        machine.set_paranoid(paranoid);
        as_nobody(|_| {
            let (mut outer, mut inner) = (open_on(1), open_on(1));
            let sleep = || thread::sleep(Duration::from_millis(20));
            measure(&mut outer, || measure(&mut inner, sleep));
            assert_eq!((outer.verdict(), inner.verdict()), (Verdict::Switched, Verdict::Switched));
            measure(&mut outer, || {
                sleep();
                measure_clean(&mut inner, thousand_nops);
            });
            assert_eq!(outer.verdict(), Verdict::Switched);
            measure_clean(&mut outer, || measure(&mut inner, thousand_nops));
        });
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn without_rseq_a_switch_is_still_seen() {
    let mut machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    for paranoid in [2, 3] {
        machine.set_paranoid(paranoid);
        let mut napper = Command::new(built("napper"));
        let verdicts = napper.env("GLIBC_TUNABLES", "glibc.pthread.rseq=0").as_nobody().succeeds().stdout;
        assert_eq!(verdicts, "raw switched clean 1000\n");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_that_shared_its_cpu_with_a_busy_task_has_no_counts() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        let mut metrics = open_on(1);
        let (started, rival_ran) = (AtomicBool::new(false), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !started.load(Relaxed) {
                    std::hint::spin_loop()
                }
                spin::<5_000_000>();
                rival_ran.store(true, Relaxed);
            });
            measure(&mut metrics, || {
                started.store(true, Relaxed);
                while !rival_ran.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        });
        assert_invalid(&metrics, "other tasks had more than 1 %");
        measure(&mut metrics, || drop(Command::new("true").succeeds()));
        assert_invalid(&metrics, "other tasks had more than 1 %");
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_that_slept_on_an_idle_cpu_keeps_its_counts() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        let mut metrics = open_on(1);
        let mut nap = || {
            measure(&mut metrics, || {
                spin::<100_000>();
                thread::sleep(Duration::from_millis(20));
            });
            metrics.get("instructions").filter(|_| metrics.verdict() == Verdict::Switched)
        };
        // Some other task may well wake on the CPU in one try.
        let count = (0..5).find_map(|_| nap());
        assert!(count.is_some_and(|count| (200_001..201_000).contains(&count)), "{count:?}");
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_is_switched_only_if_the_kernel_switched_its_thread() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    rawpmc("setup -c 1").succeeds();
    let switches = || {
        let usage = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
        usage.voluntary_context_switches() + usage.involuntary_context_switches()
    };
    as_nobody(|_| {
        let (mut metrics, mut undisturbed) = (open_on(1), 0);
        for _ in 0..50 {
            // The last use of a mapped file leaves the kernel work to do, which also clears rseq's pointer.
            // This file is in memory, since closing one on a network file system would sleep.
            let file = tempfile::tempfile_in("/dev/shm").unwrap();
            let mapped = rawpmc_read::sys::Pages::of(&file, 1).unwrap();
            drop(file);
            let before = switches();
            measure(&mut metrics, || drop(mapped));
            if switches() == before {
                undisturbed += 1;
                assert!(metrics.is_clean(), "{metrics}");
            }
        }
        assert!(undisturbed > 0);
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_on_another_cpu_has_no_counts() {
    let machine = Machine::take();
    let other = machine.cpu_of_each_kind().into_iter().max().filter(|&cpu| cpu != 1).unwrap_or(0);
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        let mut metrics = open_on(1);
        measure(&mut metrics, || move_to(other));
        assert_invalid(&metrics, &format!("ran on CPU {other}"));
        measure(&mut metrics, || move_to(1));
        assert_invalid(&metrics, &format!("ran on CPU {other}"));
        measure(&mut metrics, || [other, 1].into_iter().for_each(move_to));
        assert_invalid(&metrics, "on another CPU than 1");
        measure_clean(&mut metrics, || {});
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn being_moved_in_mid_read_to_a_core_that_lacks_the_counter_raises_no_signal() {
    let machine = Machine::take();
    let [_, atom] = machine.cpu_of_each_kind()[..] else { skip!("not a hybrid") };
    rawpmc("setup -c 1 -e r0148,r0151,r0111,r0112,r02c2,r01a6,r01ae,r01b1").succeeds();
    let (hits, thread_id, stop) = (AtomicU32::new(0), OnceLock::new(), AtomicBool::new(false));
    let read_in_a_loop = || {
        move_to(1);
        let every_counter = Vec::from_iter(0..8);
        let (routines, checks) = SetUp::of(1).unwrap().open(&every_counter, |_| unreachable!()).unwrap();
        let mut reader = Reader::new(routines, NoSystemCalls, false);
        thread_id.get_or_init(gettid);
        while !stop.load(Relaxed) {
            reader.start();
            reader.end();
            // The kernel aborted the routine at the end, and its second try found the thread on another CPU.
            let (start, end) = reader.readings();
            if start.refusal().is_none() && start.token >> 63 == 1 && end.refusal().is_some() {
                assert_eq!(checks.judge(start, end, &mut [0; 16]), Condition::Moved(atom));
                hits.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        let reader = scope.spawn(read_in_a_loop);
        let is_unfinished = |_: &usize| hits.load(Relaxed) < 10 && !reader.is_finished();
        for cpu in [1, atom].repeat(2000).into_iter().take_while(is_unfinished) {
            thread_id.get().into_iter().for_each(|&reader| move_thread(reader, cpu));
            thread::sleep(Duration::from_millis(2));
        }
        stop.store(true, Relaxed);
    });
    assert!(hits.load(Relaxed) >= 10, "only {hits:?} moves landed inside the routine");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_across_a_second_setup_or_a_reset_has_no_counts() {
    let _machine = Machine::take();
    for change in ["setup -c 1 -e branches", "reset"] {
        rawpmc("setup -c 1").succeeds();
        as_nobody(|root| {
            let (mut before, mut outer, mut inner) = (open_on(1), open_on(1), open_on(1));
            measure_clean(&mut before, thousand_nops);
            measure(&mut outer, || measure(&mut inner, || root.run(rawpmc(change))));
            assert_invalid(&inner, "set up again or reset");
            assert_invalid(&outer, "set up again or reset");
            assert!(before.is_clean(), "a finished region keeps its result");
            measure(&mut before, || {});
            assert_invalid(&before, "set up again or reset");
        });
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn reset_against_a_tight_loop_raises_no_signal() {
    let _machine = Machine::take();
    for reset in ["reset", "reset --force"] {
        rawpmc("setup -c 1").succeeds();
        assert_eq!(against_a_tight_loop(|| drop(rawpmc(reset).succeeds())), Verdict::Invalid);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpu_that_goes_offline_under_a_tight_loop_gives_no_wrong_count() {
    let mut machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let verdict = against_a_tight_loop(|| machine.set("/sys/devices/system/cpu/cpu1/online", "0"));
    fs::write("/sys/devices/system/cpu/cpu1/online", "1").unwrap();
    assert_eq!(verdict, Verdict::Invalid);
}

#[test]
#[ignore = "needs root and a PMU"]
fn another_tool_that_stops_or_reloads_a_counter_is_noticed_by_open_regions_and_by_the_next_open() {
    let machine = Machine::take();
    let (control, count) = if machine.is_intel() { (0x38D, 0x309) } else { (0xC001_0200, 0xC001_0201) };
    for (register, value) in [(control, 0), (count, 0x8000_0000_0001)] {
        rawpmc("setup -c 1 -e instructions,branches --force").succeeds();
        let mut metrics = open_on(1);
        wrmsr(1, register, value);
        measure(&mut metrics, thousand_nops);
        assert_invalid(&metrics, "by another tool");
        let next = Metrics::new().unwrap();
        assert!(next.backend() == Backend::Clock && next.to_string().contains("by another tool"), "{next}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_record_from_another_boot_is_not_believed() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let record =
        Record { boot_id: "another".into(), ..rawpmc_linux::set_up::load_record(1).unwrap().unwrap() };
    fs::write(record_path(1), record.to_bytes()).unwrap();
    let error = Metrics::builder().backend(Backend::Raw).pin(1).open().unwrap_err();
    assert!(error.to_string().contains("not set up"), "{error}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_forked_child_gets_no_value_from_old_counters_and_can_open_new_ones() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        let mut metrics = open_on(1);
        metrics_start(&mut metrics);
        in_forked_child(|| {
            metrics_end(&mut metrics);
            assert_invalid(&metrics, "parent");
            measure(&mut metrics, || {});
            assert_invalid(&metrics, "parent");
            metrics = open_on(1);
            assert_eq!(median_of(&mut metrics, "instructions", thousand_nops), 1000);
        });
        metrics_end(&mut metrics);
        assert_invalid(&metrics, "other tasks");
    });
}
