//! Prints, as JSON, the instructions that entering and leaving a named region executes in each form.
//! The ruler is a `Metrics` around a loop.

use rawpmc::{Metrics, measure, metrics_end, metrics_start, region, region_start, region_stop};

/// A whole number of the batches in which calls are folded, after enough for the first, larger one.
const CALLS: u64 = 1024;

fn main() -> Result<(), rawpmc::Error> {
    let ruler = &mut Metrics::builder().open()?;
    let costs = serde_json::json!({
        "backend": ruler.backend().name(),
        "guard": cost(ruler, || drop(region("guard"))),
        "closure": cost(ruler, || measure("closure", || ())),
        "by-name": cost(ruler, || {
            region_start("by name");
            region_stop("by name").expect("it is open");
        }),
        "long-name": cost(ruler, || drop(region("a name of 24 characters."))),
        "alternating": cost(ruler, || {
            drop(region("one"));
            drop(region("another"));
        }) / 2,
        "nested": measure("outer", || cost(ruler, || drop(region("inner")))),
    });
    println!("{costs}");
    Ok(())
}

/// Of one `call`, rounded up, with the loop's two instructions left in.
fn cost(ruler: &mut Metrics, call: impl Fn()) -> u64 {
    let once = |_| {
        metrics_start(ruler);
        (0..CALLS).for_each(|_| call());
        metrics_end(ruler);
        ruler.get("instructions").expect("instructions are counted").div_ceil(CALLS)
    };
    // The first round meets the region. Disturbed calls only ever add.
    let costs: Vec<u64> = (0..4).map(once).collect();
    costs[1..].iter().copied().fold(u64::MAX, u64::min)
}
