//! A layer's process: a round of work for each line of input, and then a line of counts.
//!
//! From that line to the next order is a quiet point, at which no work is under way and every limit is
//! as it was.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::counts::{self, Count};
use crate::layers::Layer;
use crate::limits::{self, Squeeze};
use crate::{Options, chaos, fail, sabotage};

/// How a line of counts starts.
pub(crate) const REPLY: &str = "counts: ";

const THREADS: usize = 4;

/// Obeys the supervisor, whose orders are the lengths of rounds in milliseconds, until it has no more.
pub(crate) fn follow<L: Layer>(options: &Options) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    options.sabotage.inspect(|sabotage| sabotage.choose());
    let mut rng = Rng::with_seed(options.seed.context("a layer needs a seed")?);
    let layer = L::start(options.prefix.as_ref().context("a layer needs a prefix")?)?;
    for (round, order) in (0..).zip(io::stdin().lines()) {
        let end = Instant::now() + Duration::from_millis(order?.parse()?);
        play(&layer, round, end, &mut rng)?;
        layer.rest().context("at a quiet point")?;
        sabotage::leak(round)?;
        println!("{REPLY}{}", counts::so_far().map(|count| count.to_string()).join(" "));
    }
    Ok(())
}

fn play<L: Layer>(layer: &L, round: u64, end: Instant, rng: &mut Rng) -> Result<()> {
    // The soak's own threads start before the limit falls, and work only after it has.
    let gate = &Barrier::new(THREADS + 1);
    let _squeeze = thread::scope(|scope| {
        for thread in 0..THREADS {
            let mut rng = rng.fork();
            scope.spawn(move || {
                gate.wait();
                gate.wait();
                // So even the shortest run takes every kind of step.
                let first = (round as usize * THREADS + thread) % L::KINDS;
                work(layer, first, end, &mut rng).unwrap_or_else(|error| fail(&error));
            });
        }
        gate.wait();
        let squeeze = Squeeze::in_round(round, rng);
        gate.wait();
        chaos::rage(end, &mut rng.fork());
        squeeze
    })?;
    Ok(())
}

fn work<L: Layer>(layer: &L, mut kind: usize, end: Instant, rng: &mut Rng) -> Result<()> {
    loop {
        match layer.step(kind, &mut rng.fork()) {
            Err(error) if limits::excuses(&error) => {
                Count::Refusals.add(1);
                thread::sleep(Duration::from_millis(1));
            }
            outcome => outcome.with_context(|| format!("in a step of kind {kind}"))?,
        }
        if Instant::now() >= end {
            return Ok(());
        }
        kind = rng.usize(..L::KINDS);
    }
}
