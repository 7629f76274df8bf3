//! How the command hands a value to the library in a file.
//!
//! Every program links the reader, so it is postcard, a fraction of the size of a JSON parser: the
//! format's number, the Adler-32 of the rest, then the fields in the order of their declaration. Readers
//! ignore what follows, so a later release can append a field. Any other change needs a new format.

use adler2::adler32_slice;
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u8 = 1;

/// Why bytes gave no value.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Damaged,
    /// They are of a release that writes this format.
    Format(u8),
}

pub(crate) fn encode(value: &impl Serialize) -> postcard::Result<Vec<u8>> {
    postcard::to_allocvec(value).map(|fields| seal(&fields))
}

/// `fields` behind the header.
pub fn seal(fields: &[u8]) -> Vec<u8> {
    [&[FORMAT][..], &adler32_slice(fields).to_le_bytes(), fields].concat()
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    postcard::from_bytes(unseal(bytes)?).map_err(|_| Unreadable::Damaged)
}

/// The first five bytes mean the same in every format.
fn unseal(bytes: &[u8]) -> Result<&[u8], Unreadable> {
    let (&[format, ref sum @ ..], fields) = bytes.split_first_chunk::<5>().ok_or(Unreadable::Damaged)?;
    match format {
        _ if u32::from_le_bytes(*sum) != adler32_slice(fields) => Err(Unreadable::Damaged),
        FORMAT => Ok(fields),
        other => Err(Unreadable::Format(other)),
    }
}
