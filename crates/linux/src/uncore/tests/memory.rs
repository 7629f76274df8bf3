//! The group `memory` on each family. The codes are those of the vendors' event lists.

use rawpmc_model::{Code, Formula};

use super::*;

#[test]
fn each_xeon_gets_its_own_codes_whatever_sysfs_calls_reads_and_writes() {
    let xeons: [(_, _, &[u64], &[u64]); 6] = [
        ("haswellx", 8, &[0x0304], &[0x0c04]),
        ("cascadelakex", 6, &[0x0304], &[0x0c04]),
        ("icelakex", 12, &[0x0f04], &[0x3004]),
        ("sapphirerapids", 8, &[0xcf05], &[0xf005]),
        ("graniterapids", 12, &[0xcf05, 0xcf06], &[0xf005, 0xf006]),
        ("sierraforest", 8, &[0xcf05, 0xcf06], &[0xf005, 0xf006]),
    ];
    for (model, boxes, reads, writes) in xeons {
        let machine = Machine::xeon(model, boxes);
        // Kernels have had these name one sub-channel of two, or the wrong event, with a wrong scale.
        machine.set("uncore_imc_0", "events/cas_count_read", "event=0x05,umask=0xcf");
        machine.set("uncore_imc_0", "events/cas_count_write", "event=0x04,umask=0x0c");
        machine.set("uncore_imc_0", "events/cas_count_write.scale", "3.814697266e-6");
        let (plan, types) = (machine.memory(), 10..10 + u32::try_from(boxes).unwrap());
        assert_eq!(counters(&plan, "dram-reads"), each(types.clone(), reads, &[0, 18]), "{model}");
        assert_eq!(counters(&plan, "dram-writes-socket1"), each(types, writes, &[18]), "{model}");
    }
}

#[test]
fn a_client_takes_one_of_the_two_pmus_that_see_its_traffic() {
    let mut machine = Machine::new("GenuineIntel-6-97/atom", 1, 4);
    for pmu in ["uncore_imc_0", "uncore_imc_1", "uncore_imc_free_running_0", "uncore_imc_free_running_1"] {
        machine.add(pmu, "0", SERVER_FORMAT);
    }
    let plan = machine.memory();
    assert_eq!(counters(&plan, "dram-reads"), each(12..14, &[0x20ff], &[0]));
    assert_eq!((counters(&plan, "dram-writes"), plan.figures.len()), (each(12..14, &[0x30ff], &[0]), 2));

    let mut haswell = Machine::new("haswell", 1, 4);
    haswell.add("uncore_imc", "0", &SERVER_FORMAT[..1]);
    assert_eq!(counters(&haswell.memory(), "dram-writes"), [(10, 2, 0)]);
}

#[test]
fn an_ice_lake_server_leaves_out_its_free_running_counters() {
    let mut machine = Machine::xeon("icelakex", 12);
    machine.add("uncore_imc_free_running_0", "0,18", SERVER_FORMAT);
    assert_eq!(counters(&machine.memory(), "dram-reads"), each(10..22, &[0x0f04], &[0, 18]));
}

#[test]
fn sub_numa_clusters_are_reported_by_socket() {
    let machine = Machine::xeon("graniterapids", 12);
    for node in 0..6 {
        let cpus = format!("{}-{}\n", 6 * node, 6 * node + 5);
        machine.write(&format!("sys/devices/system/node/node{node}/cpulist"), &cpus);
    }
    let scopes = Vec::from_iter(machine.memory().figures.into_iter().step_by(2).map(|figure| figure.scope));
    assert_eq!(scopes, ["whole machine", "socket 0", "socket 1"]);
}

#[test]
fn each_umc_belongs_to_one_socket_and_an_older_kernel_uses_the_fabric() {
    let plan = Machine::genoa(true).memory();
    assert_eq!(counters(&plan, "dram-reads-socket0"), each(10..16, &[0x10a], &[0]));
    assert_eq!(counters(&plan, "dram-writes-socket1"), each(16..22, &[0x20a], &[8]));

    let fabric = counters(&Machine::genoa(false).memory(), "dram-reads-socket1");
    assert_eq!((fabric.len(), fabric[0], fabric[23]), (24, (10, 0x0700_fe1f, 8), (10, 0x2_0b00_fedf, 8)));
}

#[test]
fn on_amd_the_group_brings_the_misses_of_every_l3() {
    assert_eq!(
        counters(&Machine::genoa(true).memory(), "llc-misses"),
        each(23..24, &[0x104], &[0, 4, 8, 12])
    );
}

#[test]
fn milan_has_bytes_but_no_direction() {
    let mut machine = Machine::new("AuthenticAMD-25-1", 1, 4);
    machine.add("amd_df", "0", &[("event", "config:0-7,32-35,59-60"), ("umask", "config:8-15")]);
    let plan = machine.memory();
    let low = [0x3807, 0x3847, 0x3887, 0x38c7];
    assert_eq!(
        counters(&plan, "dram-accesses"),
        each(10..11, &[low, low.map(|it| it | 1 << 32)].concat(), &[0])
    );
    assert_eq!(why_absent(&plan, "dram-read-bytes").cure.unwrap(), "dram-bytes");
}

#[test]
fn a_gigabyte_is_a_billion_bytes() {
    let formulas = Machine::xeon("skylakex", 6).memory().selection.formulas;
    let counts = |name: &str| Some(if name == "uncore-time" { 2e9 } else { 15_625_000.0 });
    let metric = |name| Formula::find(&formulas, name).unwrap().evaluate(&counts);
    assert_eq!(["dram-read-bytes", "dram-bytes", "dram-gb-per-s"].map(metric), [1e9, 2e9, 1.0].map(Some));
}

#[test]
fn a_machine_that_lacks_a_channel_gets_no_figure() {
    let unreadable = Machine::genoa(true);
    unreadable.set("amd_umc_7", "cpumask", "\n");
    let one_socket = Machine::genoa(true);
    (6..12).for_each(|number| one_socket.set(&format!("amd_umc_{number}"), "cpumask", "0\n"));
    let mut old_kernel = Machine::new("AuthenticAMD-25-61", 1, 2);
    old_kernel.add("amd_df", "0", SERVER_FORMAT);
    for (machine, words) in [
        (old_kernel, "has only amd_df; try: Linux 6.7"),
        (Machine::xeon("icelakex", 8), "8 of 12 memory channels; try: Linux 5.17"),
        (unreadable, "`amd_umc_7` are offline"),
        (one_socket, "no `amd_umc` for socket 1"),
        (Machine::new("skylakex", 1, 2), "sudo modprobe intel_uncore"),
        (Machine::new("amdzen4", 1, 2), "sudo modprobe amd_uncore"),
        (Machine::new("goldmont", 1, 2), "no events of the memory controllers are known"),
    ] {
        let plan = machine.memory();
        let reason = why_absent(&plan, "dram-gb-per-s");
        assert!(!plan.figures.iter().any(|figure| figure.name.starts_with("dram")), "{plan:?}");
        assert!(reason.to_string().contains(words), "{reason}");
        assert_ne!(reason.code, Code::InvalidInput);
    }
}
