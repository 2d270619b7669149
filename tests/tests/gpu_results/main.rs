//! What the emulated GPU computes, against oracles that share no code with it.
//!
//! `OFFLANE_TEST_SEEDS=100..200` tries those seeds instead of the usual one, and with them every
//! compiler, `-O` level and architecture instead of a few.

mod instructions;
mod libm;
mod number;
mod programs;

use std::ops::Range;

use offlane_arch::Target;

/// The setting for a GPU of each architecture.
fn gpus() -> String {
    format!("OFFLANE_GPUS={}", Vec::from_iter(Target::models().map(|it| it.name)).join(","))
}

#[track_caller]
fn assert_none(failures: &[String]) {
    let first = failures[..failures.len().min(500)].join("\n");
    assert!(failures.is_empty(), "{} results are wrong:\n{first}", failures.len());
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("OFFLANE_TEST_SEEDS").ok()?;
    let ends =
        text.split_once("..").and_then(|(start, end)| start.parse().ok().zip(end.parse().ok()));
    let seeds = ends.map(|(start, end)| start..end).filter(|seeds| !seeds.is_empty());
    Some(seeds.expect("OFFLANE_TEST_SEEDS should be a range, such as 100..200"))
}

fn seeds() -> Range<u64> {
    chosen_seeds().unwrap_or(0..1)
}
