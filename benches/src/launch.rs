//! What an empty launch costs.

use anyhow::Result;
use offload_engine::{Device, kernel};

use crate::measure::{interleave, mean, median};
use crate::partner::Partner;
use crate::rivals::{Bare, Iceoryx};
use crate::table::Table;
use crate::table::Target::{self, SpeedAtLeast, TimeAtMost};

#[kernel]
pub(crate) fn nothing() {}

#[kernel]
fn scale(factor: f32, values: &mut [f32]) -> f32 {
    values.iter_mut().for_each(|value| *value *= factor);
    values[0]
}

pub(crate) fn on_two_cores(table: &mut Table) -> Result<()> {
    let (device, pool) = (Device::spawn()?, procspawn::Pool::new(1)?);
    let (mut spin, mut iceoryx) = (Bare::start("spin")?, Iceoryx::start()?);
    let (mut on_host, mut resident) = ([1.0; 16], device.upload(&[1.0; 16])?);
    let [ours, with_slice, with_buffer, spin, iceoryx, procspawn] = interleave([
        &mut || mean(20_000, || Ok(device.run(nothing())?)),
        &mut || mean(10_000, || Ok(device.run(scale(1.0, &mut on_host)).map(drop)?)),
        &mut || mean(10_000, || Ok(device.run(scale(1.0, &mut resident)).map(drop)?)),
        &mut || spin.round_trips(20_000),
        &mut || iceoryx.round_trips(5_000),
        &mut || mean(100, || Ok(pool.spawn((), |()| ()).join()?)),
    ])?;
    pool.shutdown();
    let work = "empty `run`, two cores";
    table.compare(work, &ours, "bare spin", &spin, TimeAtMost(3.0));
    table.compare(work, &ours, "iceoryx2", &iceoryx, SpeedAtLeast(2.0));
    table.compare(work, &ours, "procspawn pool", &procspawn, SpeedAtLeast(50.0));
    table.compare(
        "`run` with a buffer and a result",
        &with_buffer,
        "bare spin",
        &spin,
        Target::None,
    );
    table.compare(
        "`run` with a 64-byte slice and a result",
        &with_slice,
        "bare spin",
        &spin,
        Target::None,
    );
    Ok(())
}

pub(crate) fn on_one_core(table: &mut Table) -> Result<()> {
    let (device, mut pipe) = (Device::spawn()?, Partner::start(&["pipe"])?);
    let [ours, pipe] =
        interleave([&mut || mean(2_000, || Ok(device.run(nothing())?)), &mut || {
            mean(2_000, || pipe.tell(0))
        }])?;
    table.compare("empty `run`, one core", &ours, "pipe", &pipe, TimeAtMost(1.0));
    Ok(())
}

pub(crate) fn beside_busy_loops(table: &mut Table) -> Result<()> {
    let _loops = [Partner::start(&["busy"])?, Partner::start(&["busy"])?];
    let (device, mut pipe) = (Device::spawn()?, Partner::start(&["pipe"])?);
    let [ours, piped] =
        interleave([&mut || median(2_000, || Ok(device.run(nothing())?)), &mut || {
            median(2_000, || pipe.tell(0))
        }])?;
    table.compare(
        "empty `run` beside two busy loops, median",
        &ours,
        "pipe",
        &piped,
        TimeAtMost(3.0),
    );
    let [ours, piped] =
        interleave([&mut || mean(2_000, || Ok(device.run(nothing())?)), &mut || {
            mean(2_000, || pipe.tell(0))
        }])?;
    table.compare("the same, mean", &ours, "pipe", &piped, Target::None);
    Ok(())
}

pub(crate) fn queued(table: &mut Table) -> Result<()> {
    const DEPTH: usize = 10_000;
    let device = Device::spawn()?;
    let (stream, mut ring, mut pending) = (device.stream()?, Bare::start("ring")?, Vec::new());
    let mut wait_for_each = || {
        for _ in 0..DEPTH {
            pending.push(stream.submit(nothing())?);
        }
        Ok(pending.drain(..).try_for_each(|call| call.wait())?)
    };
    let wait_for_all = || {
        (0..DEPTH).try_for_each(|_| stream.submit(nothing()).map(drop))?;
        Ok(stream.synchronize()?)
    };
    let [each, all, ring] = interleave([
        &mut || Ok(mean(10, &mut wait_for_each)? / DEPTH as f64),
        &mut || Ok(mean(10, wait_for_all)? / DEPTH as f64),
        &mut || ring.messages(50 * DEPTH),
    ])?;
    table.compare(
        "queued empty launch, each waited for",
        &each,
        "bare ring",
        &ring,
        TimeAtMost(10.0),
    );
    table.compare(
        "queued empty launch, one `synchronize`",
        &all,
        "bare ring",
        &ring,
        TimeAtMost(10.0),
    );
    Ok(())
}
