//! The `raw` back end gives right counts, cheaply.

use std::collections::HashMap;
use std::process::Command;

use hardware_tests::*;
use rawpmc::{Backend, Metrics, metrics_end, metrics_start};

/// The default events beyond the first three, with the vendor's encodings for this CPU.
fn default_encodings(profile: &str, cpu: usize) -> Vec<(&'static str, u64)> {
    let (llc, misses, references) = ("LLC (L3) Misses", "L2 Misses", "L1 Misses (L2 References)");
    match profile {
        "zen3" | "zen4" => vec![(misses, 0x964), (references, 0xf960)],
        "alder-lake" if cpu > 1 => vec![(llc, 0x412e), (misses, 0x124), (references, 0x24)],
        _ => vec![(llc, 0x412e), (misses, 0x3f24), (references, 0xff24)],
    }
}

fn rows(table: &str) -> HashMap<&str, u64> {
    let row = |line| {
        str::rsplit_once(line, "  ").and_then(|(label, count)| Some((label.trim(), count.parse().ok()?)))
    };
    table.lines().filter_map(row).collect()
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_ordinary_user_counts_a_sort_on_each_kind_of_core() {
    let machine = Machine::take();
    for cpu in machine.cpu_of_each_kind() {
        rawpmc(&format!("setup -c {cpu}")).succeeds();
        let mut sort = Command::new("taskset");
        let table = sort
            .args(["-c", &cpu.to_string()])
            .arg(built("examples/sort"))
            .arg("20000")
            .as_nobody()
            .succeeds()
            .stdout;
        assert!(
            table.starts_with("Performance Event") && table.contains(&format!("raw, CPU {cpu}, ring user")),
            "{table}"
        );
        let counts = rows(&table);
        let instructions = counts["Instructions Retired"];
        assert!((200_000..20_000_000).contains(&instructions), "{table}");
        let Some(profile) = machine.profile() else { continue };
        assert_eq!(counts["Core Cycles"], 3 * instructions);
        assert_eq!(counts.get("TSC Reference Cycles"), (profile != "zen3").then_some(&(2 * instructions)));
        for (label, config) in default_encodings(&profile, cpu) {
            assert_eq!(counts[label], signature(config, 0) * instructions, "{label}");
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_empty_region_counts_0_and_a_thousand_nops_1000() {
    let machine = Machine::take();
    for cpu in machine.cpu_of_each_kind() {
        rawpmc(&format!("setup -c {cpu}")).succeeds();
        as_nobody(|_| {
            move_to(cpu);
            let mut metrics = Metrics::new().unwrap();
            assert_eq!(metrics.backend(), Backend::Raw, "{metrics}");
            assert_eq!(median_of(&mut metrics, "instructions", || {}), 0);
            assert_eq!(median_of(&mut metrics, "INSTRUCTIONS", thousand_nops), 1000);
            assert!(metrics.uncorrected("instructions") > Some(1000));
        });
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_costs_at_most_90_instructions_in_both_rings_and_fewer_counters_cost_less() {
    let _machine = Machine::take();
    // Kernel mode is counted, so a system call would show.
    rawpmc("setup -c 1 --ring all").succeeds();
    as_nobody(|_| {
        let mut ruler = Metrics::builder().pin(1).open().unwrap();
        let mut cost =
            |mut inner: Metrics| median_of(&mut ruler, "instructions", || measure(&mut inner, || {}));
        let all = cost(Metrics::new().unwrap());
        let two = cost(Metrics::builder().events("instructions,cycles").open().unwrap());
        assert!(two < all && all <= 90, "{two} for two counters, {all} for all");
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_test_of_an_if_is_not_counted_when_both_arms_begin_a_region() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        let metrics = &mut Metrics::builder().pin(1).open().unwrap();
        let once = |round: u32| {
            if std::hint::black_box(round) == 100 {
                metrics_start(metrics);
                spin::<7>();
                metrics_end(metrics);
            } else {
                metrics_start(metrics);
                thousand_nops();
                metrics_end(metrics);
            }
            metrics.get("instructions")
        };
        assert_eq!((0..20).filter_map(once).min(), Some(1000));
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_number_of_counters_is_read_in_its_order_on_raw_and_perf() {
    let mut machine = Machine::take();
    let cpus = match machine.profile().as_deref() {
        Some("sapphire-rapids") => [1, 2],
        // Here perf's routines are those for two kinds of core.
        Some("alder-lake") => [1, 0],
        _ => skip!("it needs the emulator's rule, and eight general counters"),
    };
    machine.set("/proc/sys/kernel/nmi_watchdog", "0");
    // Codes from 0x90 up may use any counter.
    let configs: Vec<u64> = (1..=8).map(|umask| umask << 8 | 0xa6).collect();
    let names: Vec<_> = configs.iter().map(|config| format!("r{config:x}")).collect();
    rawpmc(&format!("setup -c 1 -e {}", names.join(","))).succeeds();
    for (backend, cpu) in [Backend::Raw, Backend::Perf].into_iter().zip(cpus) {
        for general in 0..=names.len() {
            let events = format!("{},cycles,ref-cycles,instructions", names[..general].join(","));
            let builder = Metrics::builder().backend(backend).events(&events).pin(cpu);
            let metrics = &mut builder.open().unwrap();
            assert_eq!(median_of(metrics, "instructions", thousand_nops), 1000, "{events} on {backend}");
            for (name, &config) in names.iter().zip(&configs).take(general) {
                assert_eq!(median_of(metrics, name, thousand_nops), 1000 * signature(config, 0), "{name}");
            }
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn overlapping_regions_each_count_their_own_stretch() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    as_nobody(|_| {
        move_to(1);
        let (mut first, mut second) = (Metrics::new().unwrap(), Metrics::new().unwrap());
        let counts = (0..100).find_map(|_| {
            metrics_start(&mut first);
            spin::<5_000>();
            metrics_start(&mut second);
            spin::<10_000>();
            metrics_end(&mut first);
            spin::<20_000>();
            metrics_end(&mut second);
            (first.is_clean() && second.is_clean())
                .then(|| [&first, &second].map(|m| m.get("instructions").unwrap()))
        });
        // Each also counts one reading of the other.
        let [first, second] = counts.expect("some pair is clean");
        assert!((30_000..30_100).contains(&first) && (60_000..60_100).contains(&second), "{first} {second}");
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn counters_that_wrap_or_are_a_day_old_give_clean_and_right_counts() {
    const DAY_OF_CYCLES: u64 = 86_400 * 3_000_000_000;
    let machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let (instructions, others) = if machine.is_intel() {
        (0x309, [0x30a, 0x30b, 0x4c1])
    } else {
        (0xc001_0201, [0xc001_0203, 0xc001_0205, 0xc001_0207])
    };
    let mut metrics = Metrics::builder().pin(1).open().unwrap();
    // From CPU 0, so that the tool's own instructions do not move CPU 1's counters.
    let write = |address, value| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                move_to(0);
                wrmsr(1, address, value);
            });
        });
    };
    for address in others.into_iter().chain([instructions]) {
        write(address, DAY_OF_CYCLES);
    }
    assert_eq!(median_of(&mut Metrics::new().unwrap(), "instructions", thousand_nops), 1000);
    measure_clean(&mut metrics, thousand_nops);

    write(instructions, (1 << 48) - 1_000_000);
    measure(&mut metrics, spin::<1_000_000>);
    assert!(rdmsr(1, instructions) < 1 << 40, "the counter has wrapped");
    let count = metrics.get("instructions").unwrap();
    assert!(count.abs_diff(2_000_001) < 100 || (count > 2_000_000 && !metrics.is_clean()), "{metrics}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn what_is_asked_for_by_name_is_had_or_is_an_error() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    rawpmc("setup -c 1 -e branches").succeeds();
    as_nobody(|_| {
        let unpinned = Metrics::builder().backend(Backend::Raw).open().unwrap_err();
        assert!(unpinned.to_string().contains("taskset -c 1"), "{unpinned}");
        let lacking = Metrics::builder().events("branches,branch-misses").pin(1).open().unwrap_err();
        assert!(lacking.to_string().contains("not set up for `branch-misses`"), "{lacking}");
        assert!(lacking.to_string().contains("-e 'branches,branch-misses'"), "{lacking}");
        let blank = Metrics::builder().events(" ,").pin(1).open().unwrap();
        assert!(blank.backend() == Backend::Raw && blank.to_string().contains("instructions"));
        drop(blank);
        let mut metrics = Metrics::builder().events("Branch-Instructions,page-faults").pin(1).open().unwrap();
        assert_eq!(metrics.backend(), Backend::Raw);
        assert_eq!(median_of(&mut metrics, "branch-instructions", spin::<700>), 700);
        assert_eq!((metrics.get("page-faults"), metrics.get("cycles")), (Some(0), None));
    });
}

#[test]
#[ignore = "needs a machine with no PMU"]
fn no_pmu_gives_the_time_and_says_what_is_missing() {
    let sort = || {
        let mut sort = Command::new(built("examples/sort"));
        sort.arg("1000").as_nobody();
        sort
    };
    let table = sort().succeeds().stdout;
    assert!(table.contains("clock") && table.contains("Time: ") && table.contains("no PMU"), "{table}");
    for backend in ["raw", "perf"] {
        sort().env("RAWPMC_BACKEND", backend).fails_saying("no PMU");
    }
}
