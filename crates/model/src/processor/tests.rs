//! The CPUID values are those of real processors, from the InstLatx64 collection.

use std::collections::BTreeMap;

use super::*;

const HYBRID: u32 = 1 << 15;
const P_CORE: u32 = 0x4000_0001;
const GRACEMONT: u32 = 0x2000_0001;
const CRESTMONT: u32 = 0x2000_0002;
const SKYMONT: u32 = 0x2000_0003;

struct Dump(BTreeMap<(u32, u32), Leaf>);

impl Dump {
    fn intel(signature: u32, leaf_a: Leaf) -> Self {
        Self(BTreeMap::new())
            .with(0, 0, [0x23, 0x756E_6547, 0x6C65_746E, 0x4965_6E69])
            .with(1, 0, [signature, 0, 0, 0])
            .with(0xA, 0, leaf_a)
    }

    fn amd(signature: u32, leaf_22: Leaf) -> Self {
        Self(BTreeMap::new())
            .with(0, 0, [0x10, 0x6874_7541, 0x444D_4163, 0x6974_6E65])
            .with(1, 0, [signature, 0, 0, 0])
            .with(0x8000_0000, 0, [0x8000_0028, 0, 0, 0])
            .with(0x8000_0001, 0, [signature, 0, 0x75C2_37FF, 0])
            .with(0x8000_0022, 0, leaf_22)
    }

    fn hybrid(self, core: u32) -> Self {
        self.with(7, 0, [2, 0, 0, HYBRID]).with(0x1A, 0, [core, 0, 0, 0])
    }

    fn leaf_23(self, features: u32, general: u32, fixed: u32) -> Self {
        self.with(7, 1, [1 << 8, 0, 0, 0]).with(0x23, 0, [0b11, features, 0, 0]).with(
            0x23,
            1,
            [general, fixed, 0, 0],
        )
    }

    fn with(mut self, leaf: u32, subleaf: u32, answer: Leaf) -> Self {
        self.0.insert((leaf, subleaf), answer);
        self
    }

    fn ask<T>(&self, question: impl Fn(&Cpuid<'_>) -> T) -> T {
        question(&Cpuid::new(&|leaf, subleaf| self.0.get(&(leaf, subleaf)).copied().unwrap_or_default()))
    }

    fn processor(&self) -> Processor {
        self.ask(|cpuid| cpuid.processor(0, &kernel(&[])))
    }

    fn pmu(&self) -> Pmu {
        self.processor().pmu.unwrap()
    }
}

fn kernel(files: &[(&str, &str)]) -> KernelView {
    KernelView::read(&|path| {
        files.iter().find(|(name, _)| path.ends_with(name)).map(|(_, text)| (*text).into())
    })
}

fn skylake() -> Dump {
    Dump::intel(0x506E3, [0x0730_0404, 0, 0, 0x603])
}

fn alder_lake(core: u32) -> Dump {
    Dump::intel(0x90672, [0x0730_0605, 0, 7, 0x8603]).hybrid(core)
}

fn meteor_lake(core: u32) -> Dump {
    Dump::intel(0xA06A4, [0x0730_0805, 0, 7, 0x8603]).hybrid(core)
}

fn lunar_lake(core: u32) -> Dump {
    Dump::intel(0xB06D1, [0x0D30_0806, 0x280, 7, 0x8603]).hybrid(core)
}

fn arrow_lake_h(core: u32) -> Dump {
    Dump::intel(0xC0652, [0x0730_0805, 0, 7, 0x8603]).hybrid(core)
}

#[test]
fn skylake_has_four_general_and_three_fixed_counters() {
    let Processor { identity, pmu } = skylake().processor();
    assert_eq!((identity.vendor, identity.kind), (Vendor::Intel, None));
    assert_eq!((identity.family, identity.model, identity.stepping), (6, 0x5E, 3));
    let expected = Pmu {
        version: 4,
        general: 0xF,
        fixed: 0x7,
        general_width: 48,
        fixed_width: 48,
        architectural_events: 0x7F,
        any_thread: true,
        smt: true,
        ..Pmu::default()
    };
    assert_eq!(pmu, Some(expected));
}

#[test]
fn sapphire_rapids_has_slots_and_no_any_thread() {
    let pmu = Dump::intel(0x806F8, [0x0830_0805, 0, 0xF, 0x8604]).pmu();
    assert_eq!((pmu.general, pmu.fixed, pmu.architectural_events, pmu.any_thread), (0xFF, 0xF, 0xFF, false));
}

#[test]
fn tsx_takes_counter_3_unless_transactions_always_abort() {
    let clobbers = |edx| skylake().with(7, 0, [0, 0, 0, edx]).pmu().tsx_clobbers_counter_3;
    assert_eq!([clobbers(0), clobbers(1 << 13), clobbers(1 << 13 | 1 << 11)], [false, true, false]);
}

#[test]
fn alder_lake_p_cores_have_more_than_leaf_a_says() {
    let (p, e) = (alder_lake(P_CORE).pmu(), alder_lake(GRACEMONT).pmu());
    assert_eq!(
        [(p.general, p.fixed, p.smt), (e.general, e.fixed, e.smt)],
        [(0xFF, 0xF, true), (0x3F, 7, false)]
    );
}

#[test]
fn alder_lake_without_e_cores_gains_nothing_and_still_has_a_kind() {
    let sold_so = Dump::intel(0x90675, [0x0830_0805, 0, 0xF, 0x8604]);
    assert_eq!(sold_so.processor().identity.kind, Some(CoreKind::Core));
    let off_in_firmware = sold_so.hybrid(P_CORE).pmu();
    assert_eq!((off_in_firmware.general, off_in_firmware.fixed), (0xFF, 0xF));
}

#[test]
fn the_counters_deduced_for_a_kind_of_core_are_those_that_it_reports() {
    let cores = [
        (meteor_lake(P_CORE), CoreKind::Core, 0, 0xFF, 0xF),
        (meteor_lake(CRESTMONT), CoreKind::Atom, 0, 0xFF, 0x7),
        (lunar_lake(P_CORE), CoreKind::Core, 3, 0x3FF, 0xF),
        (lunar_lake(SKYMONT), CoreKind::Atom, 3, 0xFF, 0x77),
        (arrow_lake_h(P_CORE), CoreKind::Core, 3, 0x3FF, 0xF),
        (arrow_lake_h(SKYMONT), CoreKind::Atom, 3, 0xFF, 0x77),
        (arrow_lake_h(CRESTMONT), CoreKind::LowPower, 0, 0xFF, 0x7),
    ];
    for (dump, kind, features, general, fixed) in cores {
        let deduced = dump.processor();
        assert_eq!(deduced.identity.kind, Some(kind));
        assert_eq!(deduced, dump.leaf_23(features, general, fixed).processor());
    }
}

#[test]
fn leaf_23_describes_a_model_that_is_not_known() {
    let future =
        Dump::intel(0x30_0F10, [0x0D30_0806, 0x280, 7, 0x8603]).hybrid(SKYMONT).leaf_23(1, 0x2FF, 0x77);
    let pmu = future.pmu();
    assert_eq!(future.processor().identity.family, 18);
    assert_eq!((pmu.general, pmu.fixed, pmu.umask2, pmu.equal), (0x2FF, 0x77, true, false));
    assert_eq!(pmu.architectural_events, 0x1D7F);
}

#[test]
fn zen_has_six_counters_and_from_zen_4_a_global_control() {
    let (zen3, zen4) = (Dump::amd(0xA2_0F10, [0; 4]), Dump::amd(0xA6_0F12, [3, 0x84106, 0, 0]));
    let identity = zen4.processor().identity;
    assert_eq!((identity.vendor, identity.family, identity.model), (Vendor::Amd, 0x19, 0x61));
    let shape = |pmu: Pmu| (pmu.version, pmu.general, pmu.fixed, pmu.general_width);
    assert_eq!([shape(zen3.pmu()), shape(zen4.pmu())], [(1, 0x3F, 0, 48), (2, 0x3F, 0, 48)]);
}

#[test]
fn hygon_and_amd_before_zen_have_counters_for_perf() {
    let hygon = Dump::amd(0x90_0F01, [0; 4]).with(0, 0, [0xD, 0x6F67_7948, 0x656E_6975, 0x6E65_476E]);
    let k10 = Dump::amd(0x10_0F42, [0; 4]).with(0x8000_0001, 0, [0x10_0F42, 0, 0x37FF, 0]);
    for (dump, family, general) in
        [(hygon, 0x18, 0x3F), (Dump::amd(0x60_0F20, [0; 4]), 0x15, 0x3F), (k10, 0x10, 0xF)]
    {
        let Processor { identity, pmu } = through_perf(&dump);
        assert_eq!((identity.vendor, identity.family, pmu.unwrap().general), (Vendor::Amd, family, general));
    }
}

fn through_perf(dump: &Dump) -> Processor {
    dump.ask(|cpuid| groups_of(cpuid, &kernel(&[("cpu/type", "4\n")]).with_probe(|_, _| None)))
        .remove(0)
        .processor
}

#[test]
fn perf_gets_leaf_23_where_all_cores_are_alike() {
    let clearwater_forest = Dump::intel(0xD06D0, [0x0D30_0806, 0x280, 7, 0x8603]).with(7, 0, [2, 0, 0, 0]);
    let pmu = through_perf(&clearwater_forest.leaf_23(3, 0xFF, 0x77)).pmu.unwrap();
    assert_eq!((pmu.fixed, pmu.umask2, pmu.equal), (0x77, true, true));
}

#[test]
fn only_a_virtual_machine_is_probed() {
    let guest = skylake().with(1, 0, [0x506E3, 0, 1 << 31, 0]);
    assert_eq!(
        [skylake(), guest].map(|dump| through_perf(&dump).pmu.unwrap().probe.is_some()),
        [false, true]
    );
}

#[test]
fn a_hidden_pmu_is_absent() {
    assert_eq!(Dump::intel(0x50654, [0; 4]).processor().pmu, None);
    assert_eq!(Dump::amd(0xA2_0F10, [0; 4]).with(0x8000_0001, 0, [0; 4]).processor().pmu, None);
    let few_leaves = skylake().with(0, 0, [2, 0x756E_6547, 0x6C65_746E, 0x4965_6E69]);
    assert_eq!(few_leaves.processor().pmu, None);
}

#[test]
fn groups_do_not_depend_on_the_core_that_asks() {
    let kernel = kernel(&[
        ("cpu_core/type", "4\n"),
        ("cpu_core/cpus", "0-15\n"),
        ("cpu_core/caps/pmu_name", "alderlake_hybrid\n"),
        ("cpu_atom/type", "10\n"),
        ("cpu_atom/cpus", "16-23\n"),
    ]);
    let groups = alder_lake(GRACEMONT).ask(|cpuid| groups_of(cpuid, &kernel));
    assert_eq!(groups, alder_lake(P_CORE).ask(|cpuid| groups_of(cpuid, &kernel)));
    let shape = |group: &CoreGroup| (group.perf_type, group.processor.pmu.as_ref().unwrap().general);
    assert_eq!(groups.iter().map(shape).collect::<Vec<_>>(), [(4, 0xFF), (10, 0x3F)]);
    assert_eq!(groups[0].processor.identity.pmu_name.as_deref(), Some("alderlake_hybrid"));
    assert_eq!(kernel.pmu_of(16).unwrap().kind, Some(CoreKind::Atom));
}

#[test]
fn a_hybrid_that_the_kernel_does_not_know_is_one_mixed_group() {
    let kernel = kernel(&[("cpu/type", "4\n"), ("cpu/caps/pmu_name", "generic_arch_v5+\n")]);
    assert!(alder_lake(P_CORE).ask(|cpuid| groups_of(cpuid, &kernel))[0].is_mixed);
    assert!(!skylake().ask(|cpuid| groups_of(cpuid, &kernel))[0].is_mixed);
}

#[test]
fn a_pmu_with_no_cpu_is_no_group() {
    let kernel = kernel(&[("cpu_atom/type", "10\n"), ("cpu_atom/cpus", "\n"), ("smt/control", "forceoff\n")]);
    assert_eq!(kernel, KernelView { pmus: Vec::new(), smt: false });
}

#[test]
fn this_machine_is_what_the_kernel_says() {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let value = |key| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.trim() == key).unwrap().1.trim()
    };
    assert_eq!(identity().family.to_string(), value("cpu family"));
    assert_eq!(identity().model.to_string(), value("model"));
    assert_eq!(brand(), value("model name"));
}
