//! Events count at the rates of a file.

use std::collections::BTreeMap;

use vpmu_model::profiles::{SAPPHIRE_RAPIDS, SKYLAKE, ZEN4};
use vpmu_model::{msr, Cpu, Place, Profile, Rates, Ring, Vendor, Work};

const USER_ENABLED: u64 = 0x41_0000;
const PERF_METRICS: u32 = 1 << 29;

fn sets(text: &str) -> &'static BTreeMap<u64, Rates> {
    Box::leak(Box::new(Rates::parse_sets(text).unwrap()))
}

fn run(cpu: &mut Cpu, instructions: u64) {
    cpu.retire(
        Ring::User,
        Work {
            instructions,
            branches: instructions / 10,
        },
    );
}

/// What `config` counts in 10,000 instructions, which are retired ten at a time.
fn count(profile: &'static Profile, rates: &'static Rates, config: u64, offcore: u64) -> u64 {
    let mut cpu = Cpu::new(profile, Place::ONLY_CPU);
    cpu.set_rates(rates);
    if profile.vendor == Vendor::Intel {
        cpu.wrmsr(msr::OFFCORE_RSP_0, offcore).unwrap();
        cpu.wrmsr(msr::OFFCORE_RSP_1, offcore).unwrap();
        cpu.wrmsr(msr::PERFEVTSEL0, config | USER_ENABLED).unwrap();
    } else {
        cpu.wrmsr(msr::AMD_PERF_CTL0, config | USER_ENABLED)
            .unwrap();
    }
    (0..1000).for_each(|_| run(&mut cpu, 10));
    cpu.rdpmc(0, Ring::User, true).unwrap()
}

fn counting_slots() -> Cpu {
    let mut cpu = Cpu::new(&SAPPHIRE_RAPIDS, Place::ONLY_CPU);
    cpu.wrmsr(msr::FIXED_CTR_CTRL, 0x2000).unwrap();
    cpu.wrmsr(msr::PERF_GLOBAL_CTRL, 1 << 35 | 1 << 48).unwrap();
    cpu
}

fn shares(cpu: &Cpu) -> [u8; 8] {
    cpu.rdpmc(PERF_METRICS, Ring::User, true)
        .unwrap()
        .to_le_bytes()
}

#[test]
fn a_set_has_its_own_lines_and_then_those_of_set_0() {
    let sets = sets("0x20d1 2.5\r\n\nR8D1\t40 # L1 misses\n[1]\n20d1 70\nDefault 1\n");
    let counts =
        |set| [0x20d1, 0x08d1, 0x01d1, 0xc4].map(|config| count(&SKYLAKE, &sets[&set], config, 0));
    assert_eq!(counts(0), [25, 400, 10_000 * 0x1_01d1, 1000]);
    assert_eq!(counts(1), [700, 400, 10, 10]);
}

#[test]
fn instructions_and_cycles_keep_their_rule() {
    let rates = &sets("default 7\nc0 5\n3c 5\n76 5")[&0];
    let intel = [0xc0, 0x3c, 0x13c, 0x1a4].map(|config| count(&SAPPHIRE_RAPIDS, rates, config, 0));
    assert_eq!(intel, [10_000, 30_000, 20_000, 180_000]);
    // Linux's `ref-cycles` is 0x100000120, which is event 0x120 with unit mask 1.
    let amd =
        [0xc0, 0x76, 0x1_0000_0120, 0x1_0000_0020].map(|config| count(&ZEN4, rates, config, 0));
    assert_eq!(amd, [10_000, 30_000, 20_000, 70]);
}

#[test]
fn an_offcore_event_has_its_rate_under_either_code() {
    let rates = &sets("1b7:10001 3\n1b7 9")[&0];
    for config in [0x1b7, 0x1bb] {
        assert_eq!(
            [0x1_0001, 0x1_0002].map(|filter| count(&SKYLAKE, rates, config, filter)),
            [30, 90]
        );
    }
}

#[test]
fn the_metrics_follow_the_plain_events_and_the_reverse() {
    let plain = "2c2 3600\n19c 3600\n2a4 7200\n8a4 3600\n600019c 600\n10a4 7200\ndefault 0";
    let as_metrics = "8000 3600\n8200 3600\n8300 7200\n8500 3600\n8600 3600\n8700 7200\ndefault 0";
    for rates in [&sets(plain)[&0], &sets(as_metrics)[&0]] {
        let mut cpu = counting_slots();
        cpu.set_rates(rates);
        run(&mut cpu, 1000);
        assert_eq!(shares(&cpu), [51, 51, 51, 102, 0, 51, 51, 102]);
        let counts = [0x2a4, 0x600_019c].map(|config| count(&SAPPHIRE_RAPIDS, rates, config, 0));
        assert_eq!(counts, [72_000, 6000]);
    }
}

#[test]
fn the_metrics_cover_all_since_they_were_written() {
    let sets = sets("default 0\n[1]\n2c2 18000\n[2]\n2a4 18000");
    let mut cpu = counting_slots();
    run(&mut cpu, 1000);
    assert_eq!(shares(&cpu), [102, 26, 51, 76, 17, 20, 34, 48]);
    // As Linux restores a thread that has retired in all the slots of 1,000 instructions.
    cpu.wrmsr(msr::FIXED_CTR0 + 3, 18_000).unwrap();
    cpu.wrmsr(msr::PERF_METRICS, 255).unwrap();
    for (set, instructions) in [(1, 1000), (2, 3000)] {
        cpu.set_rates(&sets[&set]);
        run(&mut cpu, instructions);
    }
    assert_eq!(shares(&cpu)[..4], [102, 0, 0, 153]);
}

#[test]
fn a_slow_event_interrupts_on_the_instruction_that_wraps_it() {
    let mut cpu = Cpu::new(&SKYLAKE, Place::ONLY_CPU);
    cpu.set_rates(&sets("c5 0.5")[&0]);
    cpu.wrmsr(msr::PMC0, (-3_i64) as u64).unwrap();
    cpu.wrmsr(msr::PERFEVTSEL0, 0x51_00c5).unwrap();
    run(&mut cpu, 100);
    assert_eq!(cpu.instructions_until_interrupt(), Some(5900));
}

#[test]
fn a_mistake_gets_its_line() {
    for mistake in [
        "c5", "c5 1 2", "c5 1,5", "c5 -1", "c5 nan", "misses 1", "[dram]", "c4 2",
    ] {
        let error = Rates::parse_sets(&format!("c4 1\n{mistake}")).unwrap_err();
        assert!(
            error.starts_with(&format!("line 2: `{mistake}`")),
            "{error}"
        );
    }
}
