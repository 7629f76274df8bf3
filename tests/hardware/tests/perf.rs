//! The `perf` back end, as an ordinary user.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use hardware_tests::*;
use nix::sched::sched_getaffinity;
use nix::unistd::Pid;
use rawpmc::{Backend, Metrics, Ring, Target, Verdict};

fn machine_at(paranoid: i32) -> Machine {
    let mut machine = Machine::take();
    machine.set_paranoid(paranoid);
    machine
}

fn open(events: &str) -> Metrics {
    Metrics::builder().events(events).backend(Backend::Perf).open().unwrap()
}

#[track_caller]
fn assert_near(count: Option<u64>, expected: u64, percent: u64) {
    assert!(
        count.is_some_and(|count| count.abs_diff(expected) * 100 <= expected * percent),
        "{count:?}, not {expected}"
    );
}

fn sort_counts_through_perf() {
    let _machine = machine_at(2);
    let table = Command::new(built("examples/sort")).arg("20000").as_nobody().succeeds().stdout;
    for words in ["Instructions Retired", "Core Cycles", "L2 Misses", "Back end perf", "rawpmc setup"] {
        assert!(table.contains(words), "{table}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_unchanged_example_counts_through_perf() {
    sort_counts_through_perf();
}

#[test]
#[ignore = "needs root, a PMU and lockdown"]
fn locked_down_kernels_count_through_perf() {
    sort_counts_through_perf();
}

#[test]
#[ignore = "needs root and a PMU"]
fn counts_are_exact_on_each_kind_of_core_and_across_switches() {
    let machine = machine_at(2);
    let (cpus, is_emulated) = (machine.cpu_of_each_kind(), machine.profile().is_some());
    as_nobody(|_| {
        let mut metrics = Metrics::new().unwrap();
        assert_eq!(metrics.backend(), Backend::Perf);
        for &cpu in &cpus {
            move_to(cpu);
            assert_eq!(median_of(&mut metrics, "instructions", || {}), 0);
            assert_eq!(median_of(&mut metrics, "instructions", thousand_nops), 1000);
        }
        let mut tour = |through| {
            move_to(0);
            measure(&mut metrics, || {
                spin::<100_000>();
                move_to(through);
                spin::<100_000>();
            });
            (metrics.verdict(), metrics.get("instructions").unwrap())
        };
        let (stayed, moved) = (tour(0).1, tour(*cpus.last().unwrap()));
        assert_eq!(moved.0, Verdict::Switched);
        assert!(moved.1.abs_diff(stayed) <= if is_emulated { 0 } else { 20 }, "{stayed} {moved:?}");
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_known_loop_agrees_with_raw_and_with_perf_stat() {
    let machine = machine_at(2);
    let on_cpu_1 = |program: &[&str], argument: &[&str]| {
        let mut command = Command::new("taskset");
        command.args(["-c", "1"]).args(program).arg(built("known-loop")).args(argument).as_nobody().succeeds()
    };
    let by_stat = |argument| {
        let stat =
            on_cpu_1(&["perf", "stat", "-x,", "--no-scale", "-e", "instructions:u"], &[argument]).stderr;
        stat.lines().find_map(|line| line.split(',').next()?.parse::<u64>().ok()).expect(&stat)
    };
    assert!((by_stat("alone") - by_stat("idle")).abs_diff(50_000_001) < 50_000);
    if machine.profile().is_none() {
        skip!("on silicon, each interrupt adds to the count");
    }
    assert_eq!(on_cpu_1(&[], &[]).stdout, "perf Some(50000001)\n");
    rawpmc("setup -c 1").succeeds();
    for (backend, cpu) in [(Backend::Raw, 1), (Backend::Perf, 0)] {
        let mut metrics = Metrics::builder().backend(backend).pin(cpu).open().unwrap();
        measure_clean(&mut metrics, spin::<100_000>);
        assert_eq!(metrics.get("instructions"), Some(200_001), "{backend}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn three_counters_cost_at_most_160_instructions_and_no_system_call() {
    let _machine = machine_at(1);
    as_nobody(|_| {
        let mut ruler = Metrics::builder().events("instructions").ring(Ring::All).open().unwrap();
        let mut inner = open("instructions,cycles,branches");
        let cost = median_of(&mut ruler, "instructions", || measure(&mut inner, || {}));
        assert!(cost <= 160, "{cost}");
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn with_rdpmc_off_it_reads_by_system_call() {
    let mut machine = machine_at(2);
    let pmu = if machine.cpu_of_each_kind().len() > 1 { "cpu_core" } else { "cpu" };
    machine.set(&format!("/sys/bus/event_source/devices/{pmu}/rdpmc"), "0");
    as_nobody(|_| {
        let mut metrics = open("instructions,branches");
        assert_eq!(median_of(&mut metrics, "instructions", thousand_nops), 1000);
        measure(&mut metrics, || thread::sleep(Duration::from_millis(20)));
        assert_eq!(metrics.verdict(), Verdict::Switched);
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn nested_regions_share_their_counters() {
    let _machine = machine_at(2);
    as_nobody(|_| {
        let mut all: Vec<Metrics> = (0..12).map(|_| open("branches,branch-misses")).collect();
        for metrics in &mut all {
            measure_clean(metrics, spin::<500>);
            assert_eq!(metrics.get("branches"), Some(500));
        }
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn more_events_than_counters_are_estimates_or_absent() {
    let _machine = machine_at(2);
    as_nobody(|_| {
        let names: Vec<String> =
            (1..=11).map(|cmask| format!("branch-misses:c={cmask}")).chain(["branches".into()]).collect();
        let mut metrics = open(&names.join(","));
        let has_all = |metrics: &Metrics| names.iter().all(|name| metrics.get(name).is_some());
        assert!((0..20).any(|_| {
            measure(&mut metrics, || {});
            !has_all(&metrics)
        }));
        assert!((0..20).any(|_| {
            measure(&mut metrics, spin::<20_000_000>);
            has_all(&metrics)
        }));
        assert_eq!(metrics.verdict(), Verdict::Unchecked);
        let result: serde_json::Value = serde_json::from_str(&metrics.report("loop").to_json()).unwrap();
        assert_eq!(result["regions"][0]["values"]["branches"]["estimated"], true);
        assert_near(metrics.get("branches"), 20_000_000, 70);
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_visit_to_a_kind_of_core_that_lacks_the_event_gives_no_count_and_no_signal() {
    let machine = machine_at(2);
    let [core, atom] = machine.cpu_of_each_kind()[..] else { skip!("not a hybrid") };
    as_nobody(|_| {
        assert!(Metrics::builder().events("TOPDOWN.SLOTS").open().is_err());
        move_to(core);
        let mut metrics = open("TOPDOWN.SLOTS");
        measure_clean(&mut metrics, thousand_nops);
        for tour in [[atom, core], [atom, atom]] {
            measure(&mut metrics, || tour.into_iter().for_each(move_to));
            assert_eq!(metrics.verdict(), Verdict::Invalid, "{metrics}");
        }
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn it_keeps_off_a_cpu_that_is_set_up() {
    let _machine = machine_at(2);
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        let may_use_cpu_1 = || sched_getaffinity(Pid::from_raw(0)).unwrap().is_set(1).unwrap();
        let metrics = Metrics::new().unwrap();
        assert!(
            metrics.backend() == Backend::Perf && metrics.to_string().contains("taskset -c 1"),
            "{metrics}"
        );
        assert!(!may_use_cpu_1());
        assert!(Metrics::builder().pin(1).open().unwrap_err().to_string().contains("gets no counter"));
        drop(metrics);
        assert!(may_use_cpu_1());
        let refusal = Metrics::builder().backend(Backend::Perf).pin(1).open().unwrap_err();
        assert!(refusal.to_string().contains("gets no counter"), "{refusal}");
        assert!(Metrics::builder().events("cycles").open_for(Target::ThreadOnCpu(1)).is_err());
    });
    rawpmc("status -c 1").succeeds();
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_refusal_names_the_paranoid_level() {
    let mut machine = machine_at(2);
    let refusal = |ring| as_nobody(|_| Metrics::builder().events("cycles").ring(ring).open().map(drop));
    assert!(refusal(Ring::All).unwrap_err().to_string().contains("perf_event_paranoid=1"));
    if machine.profile().is_none() {
        skip!("only some kernels have level 3");
    }
    machine.set_paranoid(3);
    let error = refusal(Ring::User).unwrap_err();
    assert!(error.to_string().contains("perf_event_paranoid is 3"), "{error}");
    let table = as_nobody(|_| Metrics::new().unwrap().to_string());
    assert!(table.contains("clock") && table.contains("perf_event_paranoid=2"), "{table}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_forked_child_survives_old_counters_and_can_open_new_ones() {
    let _machine = machine_at(2);
    as_nobody(|_| {
        let mut metrics = open("instructions");
        in_forked_child(|| {
            measure(&mut metrics, || {});
            assert_eq!(metrics.get("instructions"), None);
            metrics = open("instructions");
            assert_eq!(median_of(&mut metrics, "instructions", thousand_nops), 1000);
        });
        assert_eq!(median_of(&mut metrics, "instructions", thousand_nops), 1000);
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn four_inherited_threads_total_four_times_one_when_stopped_from_another() {
    let machine = machine_at(2);
    let cpus = machine.cpu_of_each_kind();
    as_nobody(|_| {
        let mut counters =
            Metrics::builder().events("instructions").open_for(Target::ThreadAndChildren).unwrap();
        counters.start();
        thread::scope(|scope| {
            for &cpu in cpus.iter().cycle().take(4) {
                scope.spawn(move || {
                    move_to(cpu);
                    spin::<2_500_000>();
                });
            }
        });
        thread::scope(|scope| scope.spawn(|| counters.stop()).join().unwrap());
        assert_near(counters.get("instructions"), 20_000_000, 1);
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thread_on_one_cpu_counts_nothing_elsewhere() {
    let _machine = machine_at(2);
    as_nobody(|_| {
        move_to(0);
        let mut counters =
            Metrics::builder().events("instructions").open_for(Target::ThreadOnCpu(1)).unwrap();
        counters.start();
        spin::<1_000_000>();
        counters.stop();
        assert_eq!((counters.get("instructions"), counters.verdict()), (Some(0), Verdict::Clean));
        counters.start();
        for cpu in [1, 0] {
            move_to(cpu);
            spin::<1_000_000>();
        }
        counters.stop();
        assert_near(counters.get("instructions"), 2_000_000, 1);
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn another_process_is_counted_only_if_it_is_the_same_users() {
    let _machine = machine_at(2);
    let mut shell = Command::new("sh");
    shell.args(["-c", "echo; read go; \"$0\" alone"]).arg(built("known-loop"));
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).as_nobody().spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let builder = || Metrics::builder().events("instructions");
    let mut counters = as_nobody(|_| {
        assert!(builder().open_for(Target::Process(1)).unwrap_err().to_string().contains("could trace"));
        builder().open_for(Target::Process(child.id())).unwrap()
    });
    counters.start();
    writeln!(child.stdin.take().unwrap()).unwrap();
    assert!(child.wait().unwrap().success());
    counters.stop();
    assert_near(counters.get("instructions"), 50_000_000, 3);
}
