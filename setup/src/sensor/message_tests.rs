use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::message::{Malformed, Message, parse};

#[test]
fn each_command_has_its_fields_and_the_path_its_default() {
    let default = Path::new("./report.json");
    assert_eq!(parse(b"start 41 main"), Ok(Message::Start { pid: 41, name: "main" }));
    assert_eq!(parse(b"  stop   main  spare"), Ok(Message::Stop { name: "main" }));
    assert_eq!(parse(b"report"), Ok(Message::Report { path: default }));
    assert_eq!(parse(b"report a/b.json\r\n"), Ok(Message::Report { path: Path::new("a/b.json") }));
    assert_eq!(parse(b"read main\n"), Ok(Message::Read { name: "main", path: default }));
    assert_eq!(parse(b"read main x"), Ok(Message::Read { name: "main", path: Path::new("x") }));
}

#[test]
fn only_a_positive_pid_is_one() {
    for pid in ["0", "-1", "x", "12x", "0x10", "2147483648", "4294967297"] {
        assert_eq!(parse(format!("start {pid} a").as_bytes()), Err(Malformed::BadPid), "{pid}");
    }
}

#[test]
fn limits_hold_to_the_byte() {
    let fault = |start: &str, length| parse((start.to_owned() + &"x".repeat(length)).as_bytes()).err();
    assert_eq!((fault("stop ", 1024), fault("stop ", 1025)), (None, Some(Malformed::NameTooLong)));
    assert_eq!((fault("report ", 1993), fault("report ", 1994)), (None, Some(Malformed::TooLong)));
}

/// Mostly the protocol's own words, so that parsing gets past the first.
fn datagram() -> impl Strategy<Value = Vec<u8>> {
    let words =
        proptest::sample::select(&["start ", "stop ", "report ", "read ", " ", "7 ", "\0", "\n", "é"][..]);
    let piece = prop_oneof![3 => words.prop_map(Vec::from), 1 => vec(any::<u8>(), 0..8)];
    vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4096,
        rng_seed: RngSeed::Fixed(2000),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_after_a_nul_matters(text in datagram(), tail in datagram()) {
        let padded = [&text[..], &[0], &tail].concat();
        prop_assert_eq!(parse(&padded), parse(&text));
    }

    #[test]
    fn a_name_is_one_whole_field_of_the_datagram(text in datagram()) {
        if let Ok(Message::Start { name, .. } | Message::Stop { name } | Message::Read { name, .. }) = parse(&text) {
            let mut fields = text.split(|byte| b" \0".contains(byte));
            prop_assert!(!name.is_empty());
            prop_assert!(fields.any(|field| field.trim_ascii_end() == name.as_bytes().trim_ascii_end()));
        }
    }

    #[test]
    fn a_start_is_read_as_it_was_written(pid in 1..=i32::MAX, name in "[^\\s\0]{1,40}", gap in " {1,3}") {
        let text = format!("start{gap}{pid}{gap}{name}");
        prop_assert_eq!(parse(text.as_bytes()), Ok(Message::Start { pid, name: &name }));
    }
}
