//! How the command hands a selection of events to the library in a file: in postcard's encoding, sealed with
//! a format number and a checksum. Readers ignore what follows the fields that they know, so a later release
//! can append one.

use rawpmc_read::Refusal;
use rawpmc_read::record::{seal, unseal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::event::Selection;
use crate::formula::{Better, Share};
use crate::reason::Code;

/// What a [`Selection`] has gained since format 1. It follows the other fields, unless it says nothing. Each
/// formula's [`Share`] follows it in turn, if any has one.
#[derive(Default, Serialize, Deserialize)]
struct Appendix {
    /// Which way each formula is better.
    directions: Vec<Option<Better>>,
    /// The code of each absent event.
    codes: Vec<Option<Code>>,
}

/// The bytes of a file that holds `value`, whose selection is `selection`.
pub fn encode(value: &impl Serialize, selection: &Selection) -> postcard::Result<Vec<u8>> {
    let directions = Vec::from_iter(selection.formulas.iter().map(|formula| formula.better));
    let codes = selection.absent.iter().map(|absent| absent.reason.code);
    let codes = Vec::from_iter(codes.map(|code| (code != Code::Unknown).then_some(code)));
    let mut fields = postcard::to_allocvec(value)?;
    let shares = Vec::from_iter(selection.formulas.iter().map(|formula| &formula.share));
    let has_shares = shares.iter().any(|share| share.is_some());
    if has_shares || directions.iter().any(Option::is_some) || codes.iter().any(Option::is_some) {
        fields.extend(postcard::to_allocvec(&Appendix { directions, codes })?);
    }
    if has_shares {
        fields.extend(postcard::to_allocvec(&shares)?);
    }
    Ok(seal(&fields))
}

/// The value in the file with these bytes. `selection_of` finds the value's selection.
pub fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    selection_of: fn(&mut T) -> &mut Selection,
) -> Result<T, Refusal> {
    let (mut value, rest) = postcard::take_from_bytes(unseal(bytes)?).map_err(|_| Refusal::Damaged)?;
    let (Appendix { directions, codes }, rest) = postcard::take_from_bytes(rest).unwrap_or_default();
    let shares: Vec<Option<Share>> = postcard::from_bytes(rest).unwrap_or_default();
    let Selection { formulas, absent, .. } = selection_of(&mut value);
    formulas.iter_mut().zip(directions).for_each(|(formula, better)| formula.better = better);
    formulas.iter_mut().zip(shares).for_each(|(formula, share)| formula.share = share);
    absent.iter_mut().zip(codes).for_each(|(absent, code)| absent.reason.code = code.unwrap_or_default());
    Ok(value)
}
