//! Measuring what an empty region counts, through the very code that the program's regions run.

use std::hint::black_box;

use rawpmc_model::report::Value;

use super::{Recorder, Row, ZEROS};
use crate::regions::gate;
use crate::regions::names::Names;
use crate::regions::registry::Stop;
use crate::sys::pair::Pair;

/// Enters and leaves one region, with a second inside it if `nested`, as the program's code does.
pub type EmptyRegion = extern "C" fn(nested: bool);

const CALLS: usize = 35;

/// Sets the corrections of a recorder that has seen no region, unless it stops meanwhile.
pub fn calibrate(recorder: Box<Recorder>, empty_region: EmptyRegion) -> Result<Box<Recorder>, Stop> {
    let (empty, recorder) = medians(recorder, empty_region, false)?;
    let (nested, mut recorder) = medians(recorder, empty_region, true)?;
    recorder.baseline = empty;
    recorder.intrusion = std::array::from_fn(|pair| nested[pair].wrapping_sub(empty[pair]));
    Ok(recorder)
}

/// Those of the outer region. The recorder forgets the regions again.
fn medians(
    recorder: Box<Recorder>,
    empty_region: EmptyRegion,
    nested: bool,
) -> Result<(Row, Box<Recorder>), Stop> {
    gate::replace(Some(recorder));
    (0..CALLS).for_each(|_| black_box(empty_region)(nested));
    let mut recorder = gate::replace(None).expect("the recorder is not lent");
    recorder.stop.map_or(Ok(()), Err)?;
    let summary =
        recorder.names.nodes[recorder.frames[1].node].tally.summary_in_any_epoch(recorder.baseline(), &[]);
    let mut row = ZEROS;
    for (pair, lanes) in row.iter_mut().zip(summary.lanes.as_chunks::<2>().0) {
        *pair = Pair::new(lanes.each_ref().map(|lane| {
            let mut value = Value::default();
            if lane.undisturbed.count > 0 { &lane.undisturbed } else { &lane.switched }.describe(&mut value);
            value.median
        }));
    }
    recorder.names = Names::new();
    recorder.ledger.forget_regions();
    Ok((row, recorder))
}
