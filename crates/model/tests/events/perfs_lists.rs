//! Lists as people give them to `perf stat`. The codes are those that `perf stat -vv` shows.

use rawpmc_model::events::syntax::split;
use rawpmc_model::events::{select, suggestions};
use rawpmc_model::plan::{Core, passes, passes_for_all};
use rawpmc_model::{Breakpoint, Encoding, KernelEvent, Origin, Request, Ring, Selection, Software};

use crate::{assert_says, encoding, events, model};

fn on_skylake(list: &str) -> Selection {
    select(Some(&model("skylake")), &events(list)).unwrap()
}

fn names(selection: &Selection) -> Vec<&str> {
    selection.events.iter().map(|event| &event.name[..]).collect()
}

#[test]
fn braces_give_their_suffix_to_each_member() {
    let selection =
        on_skylake("branches,lead{cycles:k, cpu/event=0x24,umask=0x3f/,cs}:uS,mem:0x1000/8:w,r1a8");
    let expected =
        ["branches", "cycles:k:u", "cpu/event=0x24,umask=0x3f/u", "cs:u", "mem:0x1000/8:w", "r1a8"];
    assert_eq!(names(&selection), expected);
    assert_eq!([1, 2].map(|index| selection.events[index].ring), [Ring::All, Ring::User]);
    for list in
        ["{cycles,branches", "cycles}", "{}", "{cycles,{branches}}", "{cycles}{branches}", "{cycles}u"]
    {
        assert_says(encoding("skylake", list).unwrap_err(), "try: '{cycles,instructions}:u'");
    }
}

#[test]
fn events_in_braces_share_a_pass_on_every_kind_of_core() {
    let list = events("r0124,{r0224,r0324,r0424},r0524,{r0624,r0724},r0824");
    let cores =
        ["alderlake/atom", "alderlake/core"].map(|name| Core { processor: model(name), taken: Vec::new() });
    let split = passes_for_all(&cores, &list, &[]).unwrap();
    assert_eq!(split.len(), 2);
    for set in [&["r0224", "r0324", "r0424"][..], &["r0624", "r0724"]] {
        let has_all = |pass: &Request| set.iter().all(|event| pass.events.iter().any(|it| it == event));
        assert!(split.iter().any(has_all), "{set:?} in {split:?}");
    }
}

#[test]
fn braces_that_do_not_fit_are_refused_unless_they_are_weak() {
    let five = "{r0124,r0224,r0324,r0424,r0524}";
    assert_says(passes(&model("skylake"), &events(five), &[]).unwrap_err(), "between the braces");
    assert_eq!(passes(&model("skylake"), &events(&format!("{five}:W")), &[]).unwrap().len(), 2);
}

#[test]
fn what_takes_no_counter_resolves_with_no_pmu() {
    for (event, source, ring) in [
        ("migrations", Origin::Kernel(KernelEvent::CpuMigrations), Ring::All),
        ("software/config=5/", Origin::Kernel(KernelEvent::MinorFaults), Ring::All),
        ("page-faults:u", Origin::Kernel(KernelEvent::PageFaults), Ring::User),
        ("faults/period=1/k", Origin::Kernel(KernelEvent::PageFaults), Ring::Kernel),
        ("page-faults:uk", Origin::Software(Software::PageFaults), Ring::All),
        ("task-clock:u", Origin::Software(Software::TaskClock), Ring::All),
        ("duration_time", Origin::Kernel(KernelEvent::DurationTime), Ring::All),
        ("sched:sched_switch", Origin::Kernel(KernelEvent::Tracepoint), Ring::All),
        ("tlb:tlb_flush/name=flushes/k", Origin::Kernel(KernelEvent::Tracepoint), Ring::Kernel),
        ("mem:0x1000:rw:u", Origin::Kernel(KernelEvent::Breakpoint), Ring::User),
        ("msr/aperf/", Origin::Kernel(KernelEvent::Register), Ring::All),
    ] {
        let event = select(None, &events(event)).unwrap().events.remove(0);
        assert_eq!((event.source, event.ring), (source, ring), "{}", event.name);
    }
    assert_says(on_skylake("cs:u").notes.concat(), "user mode has none");
}

#[test]
fn a_breakpoint_has_perfs_defaults() {
    let parse = |text| Breakpoint::parse(text).map(|(it, rest)| (it.address, it.length, it.access, rest));
    assert_eq!(parse("mem:0x1000"), Some((0x1000, 4, 3, "")));
    assert_eq!(parse("mem:4096:x:u"), Some((0x1000, 8, 4, "u")));
    assert_eq!(parse("mem:0x1000/2:k"), Some((0x1000, 2, 3, "k")));
    assert_eq!(parse("mem:here"), None);
}

#[test]
fn what_only_sampling_or_scheduling_uses_is_ignored_with_a_note() {
    for event in [
        "branches:ppp",
        "branches:uPSDWbIe",
        "branches/period=1000/",
        "cpu/event=0xc4,freq=99,call-graph=dwarf,no-overwrite/upp",
        "br_inst_retired.all_branches/time=0,percore=1/",
    ] {
        assert_eq!(encoding("skylake", event), Ok(Encoding { config: 0xc4, extra: None }), "{event}");
        assert_says(on_skylake(event).notes.concat(), "is ignored");
    }
}

#[test]
fn a_name_takes_terms_and_a_given_name_may_be_quoted() {
    assert_eq!(encoding("skylake", "L2_RQSTS.MISS/cmask=2,inv/k").unwrap().config, 0x0280_3f24);
    assert_eq!(encoding("amdzen4", "ex_ret_instr/cmask=2/").unwrap().config, 0x0200_00c0);
    let quoted = "cpu/event=0xa8,umask=0x1,cmask=0x1,name='LSD.UOPS_CYCLES:cmask=0x1,a/b'/";
    assert_eq!(split(&format!("{quoted},cycles")).count(), 2);
    assert_eq!(on_skylake(quoted).events[0].label, "LSD.UOPS_CYCLES:cmask=0x1,a/b");
}

#[test]
fn a_letter_that_perf_and_libpfm4_read_differently_is_refused_with_both_readings() {
    assert_says(
        encoding("skylake", "UOPS_ISSUED.STALL_CYCLES:e").unwrap_err(),
        "no other, and libpfm4 as edges",
    );
    assert_says(encoding("skylake", "UOPS_ISSUED.ANY:I").unwrap_err(), "idle, and libpfm4 as an inverted");
    assert_says(encoding("skylake", "r5300c0").unwrap_err(), "libpfm4 obeys and perf drops");
}

#[test]
fn through_perf_an_event_may_name_guests_or_another_kind_of_core() {
    let mut processor = model("alderlake/core");
    processor.pmu.as_mut().unwrap().is_through_perf = true;
    let list = events("cpu_core/branches/,cpu_atom/TOPDOWN_FE_BOUND.ALL/,branches:G,branches:H,branches:GH");
    let selection = select(Some(&processor), &list).unwrap();
    let configs = Vec::from_iter(selection.events.iter().map(|event| event.encoding().unwrap().config));
    let limits = [0, Encoding::NO_RING, Encoding::GUESTS_ONLY, Encoding::HOST_ONLY, 0];
    assert_eq!(configs, limits.map(|limit| limit | 0xc4));
    assert_says(select(Some(&processor), &events("cpu_lowpower/cycles/")).unwrap_err(), "another kind");
    assert_says(encoding("skylake", "cycles:G").unwrap_err(), "only perf tells guests");
}

#[test]
fn a_wildcard_stands_for_the_events_that_it_matches() {
    assert_eq!(names(&on_skylake("l2_rqsts.rfo_*:k")), ["L2_RQSTS.RFO_HIT:k", "L2_RQSTS.RFO_MISS:k"]);
    assert_says(encoding("skylake", "nothing*").unwrap_err(), "matches no event");
}

#[test]
fn linuxs_topdown_events_are_computed_from_plain_ones() {
    let selection = select(Some(&model("icelake")), &events("{slots,cpu/topdown-retiring/}")).unwrap();
    assert_eq!(names(&selection), ["slots", "UOPS_RETIRED.SLOTS"]);
    assert_eq!(selection.formulas[0].name, "topdown-retiring");
    assert_eq!(on_skylake("topdown-total-slots,topdown-recovery-bubbles").formulas.len(), 2);
    assert_eq!(encoding("alderlake/atom", "cpu_atom/topdown-fe-bound/").unwrap().config, 0x71);
}

#[test]
fn no_hint_names_an_event_of_the_opposite_meaning() {
    for (processor, event, opposite) in [
        ("skylake", "stalled-cycles-backend", "front"),
        ("amdzen4", "stalled-cycles-backend", "front"),
        ("amdzen4", "stalled-cycles-bakend", "front"),
        ("amdzen4", "dTLB-store-misses", "load"),
        ("amdzen4", "LLC-loads", "misses"),
        ("skylake", "L2_RQSTS.RFO_HITS", "MISS"),
        ("skylake", "minor-fault", "major"),
    ] {
        let error = encoding(processor, event).unwrap_err();
        assert!(!error.reason().cure.as_ref().unwrap().contains(opposite), "{error}");
    }
    let known = ["syscalls:sys_enter_read", "syscalls:sys_exit_read"];
    assert_eq!(suggestions("syscalls:sys_enter_reed", known.into_iter()).unwrap(), known[0]);
}
