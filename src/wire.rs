//! How the command hands a value to the library in a file.
//!
//! Every program links the reader, so it is postcard, at a tenth of the size of a JSON parser: the
//! format's number, then the fields in the order of their declaration. Readers ignore what follows,
//! so a later release can append a field. Any other change to such a type needs a new format.

use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u32 = 1;

/// Why bytes gave no value.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Damaged,
    /// They are of a release that writes this format.
    Format(u32),
}

pub(crate) fn encode(value: &impl Serialize) -> postcard::Result<Vec<u8>> {
    postcard::to_allocvec(&(FORMAT, value))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    match postcard::take_from_bytes(bytes) {
        Ok((FORMAT, rest)) => postcard::from_bytes(rest).map_err(|_| Unreadable::Damaged),
        Ok((other, _)) => Err(Unreadable::Format(other)),
        Err(_) => Err(Unreadable::Damaged),
    }
}
