//! The event syntax, on generated text.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rawpmc_model::events::syntax::{parse, split};
use rawpmc_model::{ErrorKind, Ring};

const PIECES: [&str; 24] = [
    "cpu",
    "/",
    ",",
    ":",
    "=",
    " ",
    "event",
    "umask",
    "cmask",
    "config",
    "inv",
    "0x",
    "ff",
    "1",
    "r",
    "u",
    "k",
    "c",
    "é",
    "A.B",
    "\n",
    "request",
    "name",
    "99999999999999999999",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_spelling_of_a_selector_gives_its_bits(
        (event, umask, cmask) in (0..0x1000_u64, 0..256_u64, 0..256_u64),
        (edge, invert, upper_case) in any::<(bool, bool, bool)>(),
    ) {
        // The layout of PERF_CTL in AMD's manual; Intel's is the same below bit 32.
        let code = event & 0xff | umask << 8 | event >> 8 << 32;
        let expected = code | u64::from(edge) << 18 | u64::from(invert) << 23 | cmask << 24;
        let flags = format!("{}{}", if edge { ":e" } else { "" }, if invert { ":i" } else { "" });
        let (edge, invert) = (u8::from(edge), u8::from(invert));
        for text in [
            format!("r{expected:x}:k"),
            format!("r{code:04x}:c={cmask}{flags}:k"),
            format!("cpu/config={expected:#x}/k"),
            format!(" cpu/inv={invert}, umask={umask},edge={edge},cmask={cmask:#x},event={event:#x}/:k "),
        ] {
            let spec = parse(&if upper_case { text.to_uppercase() } else { text }).unwrap();
            prop_assert_eq!((spec.bits, spec.ring, spec.name), (expected, Some(Ring::Kernel), None));
        }
    }

    #[test]
    fn a_list_splits_into_what_was_joined(
        entries in prop::collection::vec(prop::sample::select(vec!["a", "B.c:u", "r1", "cpu/event=1,umask=2/", "cpu/a,inv/k"]), 0..8),
        separator in prop::sample::select(vec![",", " , ", ",,", "\r\n"]),
    ) {
        let list = entries.join(separator);
        prop_assert_eq!(split(&list).collect::<Vec<_>>(), entries);
    }

    #[test]
    fn any_text_parses_or_is_invalid_with_a_cure(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..12)) {
        let text = pieces.concat();
        for entry in split(&text).chain([text.as_str()]) {
            match parse(entry) {
                Ok(spec) => prop_assert!(spec.bits & !spec.mask == 0 && (spec.name.is_some() || spec.mask != 0)),
                Err(error) => prop_assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("try:")),
            }
        }
    }
}

#[test]
fn a_value_that_does_not_fit_or_contradicts_another_is_refused() {
    for text in [
        "cpu/event=0x1000/",
        "cpu/event=1,cmask=256/",
        "cpu/event=1,inv=2/",
        "cpu/event=1,event=2/",
        "cpu/event=3f/",
        "cpu/umask=1/",
        "cpu/event=1",
        "cpu/event=1,speed=5/",
        "uncore_imc/event=1/",
        "r1000024:c=2",
        "r10000000000000024",
        "r8000000000000024",
        "cycles:",
        "cycles:c=-1",
        "cycles instructions",
    ] {
        assert!(parse(text).is_err(), "{text}");
    }
}
