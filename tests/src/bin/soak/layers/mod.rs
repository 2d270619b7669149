//! The work of each layer. Every result is compared with one that the host works out for itself.
//!
//! A layer that has processes keeps a *veteran*, which must never fail, beside its *victims*.

mod atmi;
pub(crate) mod coi;
mod engine;
pub(crate) mod mpi;
mod myo;
mod openmp;
mod pair;
mod pool;

use std::fmt::Debug;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;

use crate::Options;
use crate::round::follow;

pub(crate) trait Layer: Sized + Sync {
    /// How many kinds of step there are.
    const KINDS: usize;

    /// `prefix` has the C libraries.
    fn start(prefix: &Path) -> Result<Self>;

    /// Does a little work and checks it, while other threads do too.
    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()>;

    /// Returns to the state in which every round ends.
    fn rest(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Name {
    Engine,
    Coi,
    Myo,
    Atmi,
    Openmp,
    Mpi,
    Pool,
}

impl Name {
    pub(crate) fn follow(self, options: &Options) -> Result<()> {
        match self {
            Self::Engine => follow::<engine::Engine>(options),
            Self::Coi => follow::<coi::Coi>(options),
            Self::Myo => follow::<myo::Myo>(options),
            Self::Atmi => follow::<atmi::Atmi>(options),
            Self::Openmp => follow::<openmp::OpenMp>(options),
            Self::Mpi => follow::<mpi::Mpi>(options),
            Self::Pool => follow::<pool::Pools>(options),
        }
    }
}

/// What most kernels compute. A step that is lost, repeated or out of order changes a chain of them.
fn mix(value: u64, salt: u64) -> u64 {
    value.wrapping_mul(31).wrapping_add(salt)
}

fn expect<T: PartialEq + Debug>(what: &str, actual: T, expected: T) -> Result<()> {
    ensure!(actual == expected, "wrong result: {what} is {actual:?}, and should be {expected:?}");
    Ok(())
}

fn expect_all<T: PartialEq + Debug>(what: &str, actual: &[T], expected: &[T]) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    let at = actual.iter().zip(expected).take_while(|(a, b)| a == b).count();
    expect(&format!("element {at} of {what}"), actual.get(at), expected.get(at))
}

/// From 1 to 2 to the power of `bits`, with every order of magnitude as likely.
fn some_size(bits: u32, rng: &mut Rng) -> usize {
    let most = 1 << rng.u32(..=bits);
    rng.usize(1..=most)
}
