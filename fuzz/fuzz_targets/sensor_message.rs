//! No datagram yields a pid that the kernel would take for the caller, or an overlong name.
#![no_main]

#[path = "../../setup/src/sensor/message.rs"]
mod message;

use message::{LONGEST_NAME, Message, parse};

libfuzzer_sys::fuzz_target!(|datagram: &[u8]| {
    match parse(datagram) {
        Ok(Message::Start { pid, name }) => assert!(pid > 0 && (1..=LONGEST_NAME).contains(&name.len())),
        Ok(_) => {}
        Err(why) => assert!(!why.to_string().is_empty()),
    }
});
