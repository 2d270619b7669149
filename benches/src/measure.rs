//! Timing contestants in turns, so that the machine's other load affects them all alike.

use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const ROUNDS: usize = 41;

/// Runs one batch, and returns nanoseconds for each operation in it.
pub(crate) type Batch<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// One contestant's results.
pub(crate) struct Samples {
    pub(crate) median: f64,
    /// The tenth and ninetieth percentile of its ratio to itself, from two batches in each round.
    pub(crate) spread: (f64, f64),
}

/// Gives every contestant two turns in each round, after a round that is not counted.
pub(crate) fn interleave<const N: usize>(contestants: [Batch<'_>; N]) -> Result<[Samples; N]> {
    interleave_for(ROUNDS, contestants)
}

/// The same with fewer rounds, for long batches.
pub(crate) fn interleave_for<const N: usize>(
    rounds: usize,
    mut contestants: [Batch<'_>; N],
) -> Result<[Samples; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..2 * (rounds + 1) {
        for (batch, times) in contestants.iter_mut().zip(&mut times) {
            times.push(batch()?);
        }
    }
    Ok(times.map(|mut times| {
        let times = &mut times[2..];
        let mut ratios: Vec<_> = times.chunks(2).map(|pair| pair[0] / pair[1]).collect();
        Samples {
            median: percentile(times, 50),
            spread: (percentile(&mut ratios, 10), percentile(&mut ratios, 90)),
        }
    }))
}

pub(crate) fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) * percent + 49) / 100]
}

/// Operations that are not timed at the start of a batch of `count`, while the other side wakes up.
pub(crate) const fn warm_up(count: usize) -> usize {
    count / 10
}

/// The mean time of `count` operations.
pub(crate) fn mean(count: usize, mut operation: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..warm_up(count)).try_for_each(|_| operation())?;
    let start = Instant::now();
    (0..count).try_for_each(|_| operation())?;
    Ok(start.elapsed().as_nanos() as f64 / count as f64)
}

/// The median time of `count` operations, each timed by itself.
pub(crate) fn median(count: usize, mut operation: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..warm_up(count)).try_for_each(|_| operation())?;
    let mut times = (0..count).map(|_| mean(1, &mut operation)).collect::<Result<Vec<_>>>()?;
    Ok(percentile(&mut times, 50))
}

/// Confines this thread, and what it starts, to `count` physical cores. Zero leaves it free.
pub(crate) fn on_cores(count: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (before, cores) = (sched_getaffinity(None)?, coi::Engine::get(0)?.info()?.cores);
    ensure!(cores.len() >= count, "this group needs {count} cores, and there are {}", cores.len());
    if count > 0 {
        let mut set = CpuSet::new();
        cores[..count].iter().filter_map(|core| core.iter().next()).for_each(|cpu| set.set(cpu));
        sched_setaffinity(None, &set)?;
    }
    work()?;
    Ok(sched_setaffinity(None, &before)?)
}
