//! Measuring what an empty region counts, through the very code that the program's regions run.

use std::hint::black_box;

use rawpmc_model::report::Value;

use super::log::Stop;
use super::names::Names;
use super::{Recorder, Row, ZEROS, thread_slot};
use crate::sys::pair::Pair;

/// Enters and leaves one region, with a second inside it if `nested`, as the program's code does.
pub type EmptyRegion = extern "C" fn(nested: bool);

const CALLS: usize = 35;

/// Sets the `baseline` and `nesting_cost` of a new recorder. It fails if the recorder stops meanwhile.
pub(in crate::regions) fn calibrate(
    recorder: Box<Recorder>,
    empty_region: EmptyRegion,
) -> Result<Box<Recorder>, Stop> {
    let (empty, recorder) = medians(recorder, empty_region, false)?;
    let first_account = recorder.simulation.as_ref().map(|simulation| simulation.outermost);
    let (nested, mut recorder) = medians(recorder, empty_region, true)?;
    if let Some((simulation, first)) = recorder.simulation.as_mut().zip(first_account) {
        // Only `rawpmc run` will know what these two calls counted, so it does the subtracting.
        simulation.calibration = Some([first, simulation.outermost]);
        recorder.log.entries().baseline = vec![0; 2 * recorder.pairs];
        return Ok(recorder);
    }
    recorder.baseline = empty;
    recorder.log.entries().baseline = empty[..recorder.pairs].iter().flat_map(|pair| pair.lanes()).collect();
    recorder.nesting_cost = std::array::from_fn(|pair| nested[pair].wrapping_sub(empty[pair]));
    Ok(recorder)
}

/// Runs `empty_region` many times, and returns the median counts of its outer region. The recorder then
/// forgets these regions.
fn medians(
    recorder: Box<Recorder>,
    empty_region: EmptyRegion,
    nested: bool,
) -> Result<(Row, Box<Recorder>), Stop> {
    thread_slot::replace(Some(recorder));
    (0..CALLS).for_each(|_| black_box(empty_region)(nested));
    let mut recorder = thread_slot::replace(None).expect("the recorder is not borrowed");
    recorder.stop.map_or(Ok(()), Err)?;
    let calls = &recorder.names.nodes[recorder.frames[1].node].calls;
    let summary = calls.summary_in_any_epoch(&vec![0; 2 * recorder.pairs], &[]);
    let mut row = ZEROS;
    for (pair, lanes) in row.iter_mut().zip(summary.lanes.as_chunks::<2>().0) {
        *pair = Pair::new(lanes.each_ref().map(|lane| {
            let mut value = Value::default();
            if lane.undisturbed.count > 0 { &lane.undisturbed } else { &lane.switched }.describe(&mut value);
            value.median
        }));
    }
    recorder.names = Names::new();
    recorder.log.entries().regions.clear();
    Ok((row, recorder))
}
