//! The shared heap against serialising, against a plain launch, and against the system's allocator.

#![allow(unsafe_code)]

pub(crate) mod allocation;
pub(crate) mod records;

use anyhow::Result;
use myo_shim::{Arena, Heap, Ownership, Remote, Shared, remote};
use offload_engine::{Devices, kernel};

use crate::launch::nothing;
use crate::measure::{interleave, mean};
use crate::table::Table;
use crate::table::Target::TimeAtMost;

fn arena() -> Result<Arena> {
    // SAFETY: every device is this program.
    Ok(unsafe { Heap::open() }?.arena(Ownership::Ours)?)
}

type Bytes = Shared<myo_shim::Vec<u8>>;

#[remote]
#[kernel]
fn ignore(_data: Bytes) {}

pub(crate) fn calls(table: &mut Table) -> Result<()> {
    let (arena, remote) = (arena()?, Remote::new(Devices::builder().count(1).build()?));
    let (device, thunk) = (remote.devices().get(0)?, Heap::get()?.thunk::<Bytes, ()>("ignore")?);
    let data = Shared::new_in(myo_shim::Vec::new_in(arena), arena)?;
    for (size, label) in [(0, "an empty heap"), (1 << 30, "1 GiB in the heap")] {
        data.write()?.resize(size, 1)?;
        let [by_name, by_thunk, floor] = interleave([
            &mut || mean(20_000, || Ok(remote.run_named(0, "ignore", data.clone())?)),
            &mut || mean(20_000, || Ok(remote.run(0, thunk.bind(data.clone())?)?)),
            &mut || mean(20_000, || Ok(device.run(nothing())?)),
        ])?;
        for (way, ours) in [("name", by_name), ("thunk", by_thunk)] {
            let work = format!("empty remote call by {way}, {label}");
            table.compare(&work, &ours, "empty `run`", &floor, TimeAtMost(1.5));
        }
    }
    Ok(())
}
