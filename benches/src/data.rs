//! The cost of moving data to a device, and of working on it there.

use std::hint::black_box;

use anyhow::{Result, ensure};
use offload_engine::{Device, kernel};
use rayon::prelude::*;

use crate::measure::{interleave, mean};
use crate::table::Table;
use crate::table::Target::{SpeedAtLeast, TimeAtMost};

const MIB: usize = 1 << 20;

fn memcpy<T: Copy>(from: &[T], to: &mut [T]) -> Result<()> {
    black_box(to).copy_from_slice(black_box(from));
    Ok(())
}

pub(crate) fn buffers(table: &mut Table) -> Result<()> {
    let device = Device::spawn()?;
    for (mebibytes, count) in [(1, 100), (64, 2)] {
        let [source, mut target, floor_source, mut floor_target] =
            [1, 2, 3, 4].map(|byte: u8| vec![byte; mebibytes * MIB]);
        let buffer = device.upload(&target)?;
        let [write, read, floor] = interleave([
            &mut || mean(count, || Ok(buffer.write(&source)?)),
            &mut || mean(count, || Ok(buffer.read(&mut target)?)),
            &mut || mean(count, || memcpy(&floor_source, &mut floor_target)),
        ])?;
        ensure!(target == source, "the buffer lost its contents");
        table.compare(
            &format!("buffer write, {mebibytes} MiB"),
            &write,
            "memcpy",
            &floor,
            SpeedAtLeast(0.9),
        );
        table.compare(
            &format!("buffer read, {mebibytes} MiB"),
            &read,
            "memcpy",
            &floor,
            SpeedAtLeast(0.9),
        );
    }
    Ok(())
}

#[kernel]
fn increment(values: &mut [u32]) {
    values.iter_mut().for_each(|value| *value = value.wrapping_add(1));
}

pub(crate) fn host_slice(table: &mut Table) -> Result<()> {
    let device = Device::spawn()?;
    let [mut offloaded, mut local, mut copy] = [(); 3].map(|()| vec![1_u32; 16 * MIB]);
    let mut by_hand = || {
        memcpy(&local, &mut copy)?;
        increment_body(&mut copy);
        memcpy(&copy, &mut local)
    };
    let [ours, floor] =
        interleave([&mut || mean(1, || Ok(device.run(increment(&mut offloaded))?)), &mut || {
            mean(1, &mut by_hand)
        }])?;
    ensure!(offloaded == local, "the two disagree");
    table.compare(
        "`run` with a 64 MiB `&mut` slice",
        &ours,
        "two copies and the kernel",
        &floor,
        TimeAtMost(1.2),
    );
    Ok(())
}

#[kernel]
fn smooth(from: &[f32], to: &mut [f32]) {
    const ROW: usize = 4096;
    to.par_chunks_mut(ROW).zip(from.par_chunks(ROW)).for_each(|(to, from)| {
        for (to, near) in to.iter_mut().zip(from.windows(3)) {
            *to = (near[0] * near[0] + near[1] * near[1] + near[2] * near[2]).sqrt();
        }
    });
}

pub(crate) fn rayon(table: &mut Table) -> Result<()> {
    let device = Device::spawn()?;
    let from: Vec<f32> = (0..16 * MIB).map(|index| index as f32).collect();
    let mut to = vec![1.0; from.len()];
    let (resident_from, mut resident_to) = (device.upload(&from)?, device.upload(&to)?);
    let mut on_host = || {
        smooth_body(&from, &mut to);
        Ok(())
    };
    let [ours, floor] = interleave([
        &mut || mean(2, || Ok(device.run(smooth(&resident_from, &mut resident_to))?)),
        &mut || mean(2, &mut on_host),
    ])?;
    let mut result = from;
    resident_to.read(&mut result)?;
    ensure!(result == to, "the two disagree");
    table.compare(
        "rayon kernel on two resident 64 MiB buffers",
        &ours,
        "in the host",
        &floor,
        SpeedAtLeast(0.95),
    );
    Ok(())
}
