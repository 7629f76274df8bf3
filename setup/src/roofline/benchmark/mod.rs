//! Measuring the ceilings, with one pinned thread on each CPU.
//!
//! Several kernels compete for each ceiling, in rounds of short trials. A disturbance can only lower a rate, so
//! the best trial counts. Short trials fit between the turns of other tasks, and the rounds spread each kernel's
//! trials over the whole time.

mod contest;
mod kernels;
mod neighbours;
mod worker;
mod working_sets;

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use rawpmc_linux::affinity;
use rawpmc_linux::topology::Topology;
use rawpmc_model::processor::brand;
use rawpmc_model::{Code, CpuList, Error, Reason};

use self::contest::Contest;
use self::kernels::{Arithmetic, Stream};
use self::neighbours::Ticks;
use self::worker::{Outcome, Task, Trial, Worker};
use self::working_sets::{WorkingSets, check_memory};
use super::ceilings::{Ceilings, Measurement};
use super::roof::{Level, Roof};

/// Rounds go on for at least the first time, and until the second while some ceiling is not settled.
const LEAST_TIME: Duration = Duration::from_secs(4);
const MOST_TIME: Duration = Duration::from_secs(8);
const SHORTEST_TRIAL: Duration = Duration::from_micros(1500);
const LONGEST_TRIAL: Duration = Duration::from_millis(60);
/// How long before a round each of its threads is started.
const TIME_TO_START: Duration = Duration::from_micros(200);

type Contests<'a> = BTreeMap<Roof, Contest<'a>>;

pub(crate) fn measure(cpus: &CpuList) -> Result<Ceilings, Error> {
    let (began, ticks) = (Instant::now(), Ticks::now());
    let (mut workers, why_no_dram) = workers(cpus)?;
    let (arithmetic, streams) = (Arithmetic::supported(), Stream::supported());
    let mut contests = contests(&arithmetic, &streams, &workers);
    loop {
        let round_began = Instant::now();
        make_round(&mut contests, &mut workers)?;
        let is_done = began.elapsed() >= LEAST_TIME && contests.values().all(Contest::is_settled);
        if is_done || began.elapsed() + round_began.elapsed() >= MOST_TIME {
            break;
        }
    }

    let load = ticks.load_beside(cpus);
    let mut rates = BTreeMap::new();
    let mut measurement = Measurement {
        processor: Some(brand()),
        cpus: Some(cpus.to_string()),
        unix_time: UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs()),
        absent: why_no_dram.map(|reason| (Roof::Bandwidth(Level::Dram), reason)).into_iter().collect(),
        ..Measurement::default()
    };
    for roof in Roof::all() {
        let covered = || contests.iter().filter(|(own, _)| roof.covers(**own)).map(|(_, contest)| contest);
        let Some(winner) =
            covered().map(Contest::leader).max_by(|one, other| one.best().total_cmp(&other.best()))
        else {
            continue;
        };
        rates.insert(roof, winner.best());
        let kernel = match winner.task {
            Task::Arithmetic(kernel) => format!("{}, {}", kernel.name, kernel.width),
            Task::Stream(kernel, level) => {
                let bytes = workers.iter().filter_map(|worker| worker.sets.bytes.get(&level));
                measurement.working_sets.insert(roof, bytes.sum());
                kernel.name.clone()
            }
        };
        measurement.kernels.insert(roof, kernel);
        let unsettled = Code::SharedCpu.because("too few trials ran undisturbed and agreed");
        let reason = load.disturbance(roof).or((!covered().all(Contest::is_settled)).then_some(unsettled));
        measurement.disturbed.extend(reason.map(|reason| (roof, reason.with_cure("a quiet machine"))));
    }
    Ok(Ceilings { rates, measurement })
}

/// A worker for each CPU, with its memory. Also gives the reason if there is too little of that to measure DRAM.
fn workers(cpus: &CpuList) -> Result<(Vec<Worker>, Option<Reason>), Error> {
    let mut sets = Vec::from_iter(cpus.iter().map(|cpu| WorkingSets::new(Topology::HERE, cpu, cpus)));
    let why_no_dram = check_memory(sets.iter().map(|sets| sets.bytes[&Level::Dram]).sum()).err();
    if why_no_dram.is_some() {
        sets.iter_mut().for_each(|sets| _ = sets.bytes.remove(&Level::Dram));
    }
    let workers = cpus.iter().zip(sets).map(|(cpu, sets)| Worker::new(cpu, sets));
    let mut workers = workers.collect::<Result<Vec<_>, _>>()?;
    on_each_cpu(&mut workers, Worker::touch_memory)?;
    Ok((workers, why_no_dram))
}

fn contests<'a>(arithmetic: &'a [Arithmetic], streams: &'a [Stream], workers: &[Worker]) -> Contests<'a> {
    let mut contests = Contests::new();
    let roof = |kernel: &Arithmetic| Roof::Arithmetic(kernel.precision, kernel.width);
    for kernels in arithmetic.chunk_by(|one, next| roof(one) == roof(next)) {
        contests
            .insert(roof(&kernels[0]), Contest::new(SHORTEST_TRIAL, kernels.iter().map(Task::Arithmetic)));
    }
    for level in Level::ALL {
        // At a byte a nanosecond, which any core exceeds several times over, a trial replaces all that is cached.
        let cached = |worker: &Worker| Some(worker.sets.cached.min(*worker.sets.bytes.get(&level)?));
        let Some(bytes) = workers.iter().filter_map(cached).max() else { continue };
        let length = Duration::from_nanos(bytes as u64).clamp(SHORTEST_TRIAL, LONGEST_TRIAL);
        for (roof, stores) in [(Roof::Loads(level), false), (Roof::Bandwidth(level), true)] {
            let streams =
                streams.iter().filter(|stream| stream.innermost <= level && stream.stores == stores);
            contests.insert(roof, Contest::new(length, streams.map(|stream| Task::Stream(stream, level))));
        }
    }
    contests
}

/// Gives one more trial to each kernel that may yet win.
fn make_round(contests: &mut Contests<'_>, workers: &mut [Worker]) -> Result<(), Error> {
    let begin = Instant::now() + workers.iter().map(|_| TIME_TO_START).sum::<Duration>();
    let (mut timetable, mut entrants, mut end) = (Vec::new(), Vec::new(), begin);
    for contest in contests.values_mut() {
        let (best, length) = (contest.leader().best(), contest.length);
        for entrant in contest.entrants.iter_mut().filter(|entrant| entrant.may_beat(best)) {
            let start = end + length / 2;
            end = start + length;
            timetable.push(Trial { task: entrant.task, start, length });
            entrants.push(entrant);
        }
    }
    let outcomes = on_each_cpu(workers, |worker| worker.follow(begin, &timetable))?;
    for (trial, entrant) in entrants.into_iter().enumerate() {
        entrant.outcomes.push(Outcome {
            rate: outcomes.iter().map(|own| own[trial].rate).sum(),
            is_undisturbed: outcomes.iter().all(|own| own[trial].is_undisturbed),
        });
    }
    Ok(())
}

fn on_each_cpu<T: Send>(
    workers: &mut [Worker],
    job: impl Fn(&mut Worker) -> T + Sync,
) -> Result<Vec<T>, Error> {
    let pinned = |worker: &mut Worker| affinity::pin(worker.cpu).map(|_pinned| job(worker));
    thread::scope(|scope| {
        let threads =
            workers.iter_mut().map(|worker| thread::Builder::new().spawn_scoped(scope, || pinned(worker)));
        let threads =
            threads.collect::<Result<Vec<_>, _>>().map_err(|cause| Error::io("start a thread", cause))?;
        threads.into_iter().map(|thread| thread.join().expect("a worker does not panic")).collect()
    })
}
