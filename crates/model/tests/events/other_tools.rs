//! The names of libpfm4, PAPI, LIKWID and Intel. The codes are those that libpfm4 4.13 and LIKWID 5.2 program.

use rawpmc_model::events::select;
use rawpmc_model::uncore::split;
use rawpmc_model::{Encoding, ErrorKind, Origin, Ring, Software};

use crate::{assert_says, encoding, events, groups, model, table};

#[test]
fn each_spelling_has_its_owners_code() {
    let [skylake, zen3, alder_lake] = ["skylake", "amdzen3", "alderlake/core"].map(table);
    for (table, event, config, extra) in [
        (&skylake, "UOPS_ISSUED:ANY:c=1:i", 0x0180_010e, None),
        (&skylake, "skl::uops_issued:c=1:any:e=1", 0x0104_010e, None),
        (&skylake, "fp_arith:scalar_double", 0x01c7, None),
        (&skylake, "FP_ARITH.SCALAR_DOUBLE.c=2", 0x0200_01c7, None),
        (&skylake, "L2_RQSTS:0x41", 0x4124, None),
        (&skylake, "MEM_LOAD_RETIRED:L1_HIT:t", 0x0020_01d1, None),
        (&skylake, "UNHALTED_REFERENCE_CYCLES", 0x0300, None),
        (&skylake, "OFFCORE_RESPONSE_0:DMND_DATA_RD:L3_MISS", 0x01b7, Some(0x3f_8400_0001)),
        (&skylake, "OFFCORE_RESPONSE_0:SNP_HITM:DMND_DATA_RD:L3_MISS", 0x01b7, Some(0x10_0400_0001)),
        (&zen3, "RETIRED_SSE_AVX_FLOPS:ADD_SUB_FLOPS:MULT_FLOPS", 0x0303, None),
        (&alder_lake, "LLC_MISSES", 0x412e, None),
        (&alder_lake, "L2_RQSTS:MISS", 0x3f24, None),
        (&skylake, "perf::CYCLES", 0x3c, None),
        (&skylake, "PERF_COUNT_HW_BRANCH_MISSES", 0xc5, None),
        (&skylake, "perf::PERF_COUNT_HW_CACHE_L1D:READ:MISS", 0x0151, None),
        (&skylake, "PAPI_L2_TCM", 0x4f2e, None),
        (&skylake, "papi_br_msp", 0x01c5, None),
        (&zen3, "PAPI_TOT_CYC", 0x76, None),
        (&alder_lake, "PAPI_TOT_INS", 0xc0, None),
        (&skylake, "L1D_REPLACEMENT:PMC0", 0x0151, None),
        (&skylake, "UOPS_ISSUED_ANY:PMC1:THRESHOLD=10:INVERT:EDGEDETECT", 0x1084_010e, None),
        (&skylake, "CPU_CLK_UNHALTED_CORE:FIXC1", 0x3c, None),
        (&skylake, "GENERIC_EVENT:PMC0:CONFIG=0x24:UMASK=0x3F", 0x3f24, None),
        (&skylake, "OFFCORE_RESPONSE_0_OPTIONS:PMC0:MATCH0=0x1:MATCH1=0x1", 0x01b7, Some(0x1_0001)),
        (&zen3, "RETIRED_MISP_BRANCH_INSTR:PMC2", 0xc3, None),
        (&alder_lake, "L2_RQSTS_MISS:PMC0", 0x3f24, None),
        (&skylake, "UOPS_ISSUED.ANY:c1:i1", 0x0180_010e, None),
        (&skylake, "RS_EVENTS.EMPTY_CYCLES:c1:e1:i0:sa=2000003", 0x0104_015e, None),
        (&skylake, "L2_RQSTS.MISS:u0x21", 0x2124, None),
        (&skylake, "OFFCORE_RESPONSE:ocr_msr_val=0x10001", 0x01b7, Some(0x1_0001)),
        (&skylake, "cpu/tx-abort/", 0x04c9, None),
    ] {
        let resolved = table.resolve(event, Ring::User).unwrap().event;
        assert_eq!((&resolved.name[..], resolved.encoding()), (event, Some(Encoding { config, extra })));
    }
}

#[test]
fn each_tool_has_its_own_words_for_the_rings() {
    let skylake = table("skylake");
    for (event, ring) in [
        ("INST_RETIRED.ANY_P:SUP", Ring::Kernel),
        ("INST_RETIRED.ANY_P:USER", Ring::User),
        ("INST_RETIRED:ANY_P:u=0", Ring::Kernel),
        ("INST_RETIRED:ANY_P:u=1:k=1", Ring::All),
        ("INSTR_RETIRED_ANY:FIXC0:KERNEL", Ring::All),
        ("PAPI_TOT_INS:k", Ring::Kernel),
    ] {
        assert_eq!(skylake.resolve(event, Ring::User).unwrap().event.ring, ring, "{event}");
    }
    let switches = skylake.resolve("perf::PERF_COUNT_SW_CONTEXT_SWITCHES", Ring::User).unwrap().event;
    assert_eq!(switches.source, Origin::Software(Software::ContextSwitches));
}

#[test]
fn what_cannot_be_counted_as_its_owner_does_is_refused_with_what_to_type() {
    let skylake = table("skylake");
    for (event, words) in [
        ("PAPI_L1_TCM", "try: those events: L1D:REPLACEMENT,L2_RQSTS:ALL_CODE_RD"),
        ("PAPI_FP_INS", "no such preset"),
        ("hsw::LLC_MISSES", "not libpfm4's name for this core"),
        ("L2_RQSTS:MISS:CODE_RD_HIT", "not known to combine"),
        ("UOPS_ISSUED:STALL_CYCLES:c=2", "perf replaces and libpfm4 adds to"),
        ("L2_RQSTS:MIS", "try: L2_RQSTS.MISS"),
        ("LLC_MISSES:ANY", "no event is called"),
        ("CAS_COUNT_RD:MBOX0C0", "try: -g memory"),
        ("PWR_PKG_ENERGY:PWR0", "try: --energy"),
        ("DATA_CACHE_ACCESSES", "only on other processors"),
        ("L2-load-misses", "perf reads `L2-load-misses` as LLC-load-misses"),
    ] {
        assert_says(skylake.resolve(event, Ring::User).unwrap_err(), words);
    }
    for event in ["PAPI_TOT_INS", "UOPS_ISSUED:ANY", "L1D_REPLACEMENT:PMC0", "RETIRED_INSTRUCTIONS"] {
        assert_eq!(select(None, &events(event)).unwrap_err().kind(), ErrorKind::Unavailable, "{event}");
    }
}

#[test]
fn a_name_that_libpfm4_and_likwid_encode_differently_needs_its_owners_mark() {
    let code = |text: &str| {
        encoding("westmereep-sp", &text.replace('%', "L1D_CACHE_LOCK_FB_HIT")).map(|it| it.config)
    };
    assert_says(code("%").unwrap_err(), "as r152, and LIKWID as r153");
    assert_eq!([code("wsm::%"), code("%:PMC0")], [Ok(0x152), Ok(0x153)]);
}

#[test]
fn likwids_groups_lead_to_ours() {
    let skylake = model("skylake");
    let formulas = |name| select(Some(&skylake), &groups(name)).unwrap().formulas;
    assert_eq!(formulas("FLOPS_DP"), formulas("flops"));
    assert_says(select(Some(&skylake), &groups("TMA")).unwrap().notes.concat(), "`topdown`");
    assert_says(select(Some(&skylake), &groups("ENERGY")).unwrap_err(), "try: --energy");
    let (cores, others) = split(&skylake.identity, &groups("MEM_DP"), true).unwrap();
    assert!(cores.groups == ["MEM_DP"] && others.memory.is_some());
}
