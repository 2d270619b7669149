//! `offload-engine`: calls, streams, slices, buffers, handles and panics.

use std::path::Path;

use anyhow::{Result, bail};
use fastrand::Rng;
use offload_engine::{Device, Devices, Error, Handle, kernel};

use super::pair::{Pair, VETERAN};
use super::{Layer, expect, expect_all, mix, some_size};
use crate::counts::Count;
use crate::limits;
use crate::sabotage::skewed;

#[kernel]
fn mix_one(value: u64, salt: u64) -> u64 {
    mix(value, salt)
}

#[kernel]
fn mix_all(values: &mut [u64], salt: u64) {
    values.iter_mut().for_each(|value| *value = mix(*value, salt));
}

struct Kept(Vec<u64>);

#[kernel]
fn keep(values: Vec<u64>) -> Handle<Kept> {
    Handle::new(Kept(values))
}

#[kernel]
fn copy_of(kept: &Kept) -> Vec<u64> {
    kept.0.clone()
}

#[kernel]
fn spoil(values: &mut [u64]) {
    values.fill(0);
    // Unlike `panic!`, this prints nothing.
    std::panic::resume_unwind(Box::new("on purpose"));
}

const LONGEST_QUEUE: u64 = if cfg!(debug_assertions) { 1000 } else { 20_000 };

type Work = fn(&Device, &mut Rng) -> Result<()>;

const WORK: [Work; 6] = [calls, burst, slices, buffers, handles, panics];

pub(super) struct Engine {
    devices: Devices,
    pair: Pair,
}

impl Layer for Engine {
    const KINDS: usize = 2 * WORK.len() + 1;

    fn start(_: &Path) -> Result<Self> {
        let devices = Devices::builder().count(2).build()?;
        Ok(Self { pair: Pair::new(&devices)?, devices })
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        match WORK.get(kind / 2) {
            Some(work) if kind.is_multiple_of(2) => work(self.devices.get(VETERAN)?, rng),
            Some(work) => self.pair.risk(&self.devices, |device| {
                // It may or may not fit under a low limit.
                let _ballast =
                    device.zeros::<u8>(if limits::is_low() { some_size(28, rng) } else { 0 })?;
                work(device, rng)
            }),
            None => self.pair.crash(&self.devices, rng),
        }
    }

    fn rest(&self) -> Result<()> {
        self.pair.rest(&self.devices)
    }
}

fn some_values(rng: &mut Rng) -> Vec<u64> {
    (0..some_size(15, rng)).map(|_| rng.u64(..)).collect()
}

fn calls(device: &Device, rng: &mut Rng) -> Result<()> {
    for _ in 0..some_size(6, rng) {
        let (value, salt) = (rng.u64(..), rng.u64(..));
        expect("a call", device.run(mix_one(skewed(value), salt))?, mix(value, salt))?;
        Count::Launches.add(1);
    }
    Ok(())
}

/// Enough queued calls to make the ring grow.
fn burst(device: &Device, rng: &mut Rng) -> Result<()> {
    let (stream, salt) = (device.stream()?, rng.u64(..));
    for _ in 0..rng.u8(1..16) {
        let submit = |value| stream.submit(mix_one(skewed(value), salt));
        let pending = (0..rng.u64(1..LONGEST_QUEUE)).map(submit).collect::<Result<Vec<_>, _>>()?;
        let count = pending.len() as u64;
        for (pending, value) in pending.into_iter().zip(0..) {
            expect("a queued call", pending.wait()?, mix(value, salt))?;
        }
        Count::Launches.add(count);
    }
    Ok(())
}

fn slices(device: &Device, rng: &mut Rng) -> Result<()> {
    let (mut expected, salt) = (some_values(rng), rng.u64(..));
    let mut values = expected.clone();
    let outcome = device.run(mix_all(&mut values, salt));
    if outcome.is_ok() {
        mix_all_body(&mut expected, salt);
    }
    expect_all("a slice", &values, &expected)?;
    outcome?;
    Count::Launches.add(1);
    Ok(())
}

/// Two streams write parts of one buffer, and only the buffer orders them.
fn buffers(device: &Device, rng: &mut Rng) -> Result<()> {
    let (streams, mut expected) = ([device.stream()?, device.stream()?], some_values(rng));
    let (mut buffer, count) = (device.upload(&expected)?, rng.u64(1..32));
    for _ in 0..count {
        let (start, salt) = (rng.usize(..expected.len()), rng.u64(..));
        drop(streams[rng.usize(..2)].submit(mix_all(buffer.slice_mut(start..)?, salt))?);
        mix_all_body(&mut expected[start..], salt);
    }
    let mut values = vec![0; expected.len()];
    buffer.read(&mut values)?;
    expect_all("a buffer", &values, &expected)?;
    Count::Launches.add(count);
    Ok(())
}

fn handles(device: &Device, rng: &mut Rng) -> Result<()> {
    let values = some_values(rng);
    let handle = device.run(keep(values.clone()))?;
    expect_all("a handle's value", &device.run(copy_of(&handle))?, &values)?;
    Count::Launches.add(2);
    Ok(())
}

fn panics(device: &Device, _: &mut Rng) -> Result<()> {
    let mut values = [7; 100];
    match device.run(spoil(&mut values)) {
        Ok(()) => bail!("wrong result: a call that panics has returned"),
        Err(Error::Panicked(_)) => Count::Faults.add(1),
        Err(error) => return Err(error.into()),
    }
    expect_all("a slice after a panic", &values, &[7; 100])
}
