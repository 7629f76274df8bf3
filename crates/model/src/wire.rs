//! How the command hands a value to the library in a file: in postcard's encoding, sealed with a format
//! number and a checksum. Readers ignore what follows the fields, so a later release can append one.

use rawpmc_read::Refusal;
use rawpmc_read::record::{seal, unseal};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The bytes of a file that holds `value`.
pub fn encode(value: &impl Serialize) -> postcard::Result<Vec<u8>> {
    postcard::to_allocvec(value).map(|fields| seal(&fields))
}

/// The value in the file with these bytes.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    postcard::from_bytes(unseal(bytes)?).map_err(|_| Refusal::Damaged)
}
