//! Small allocations in the shared heap and from the system's allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::ptr::NonNull;

use anyhow::Result;
use myo_shim::{Arena, Heap};
use offload_engine::{Device, kernel};

use crate::measure::{interleave, mean};
use crate::table::Table;
use crate::table::Target::TimeAtMost;

const BLOCKS: usize = 200_000;

/// Allocates and touches `live` blocks of 16 to 256 bytes, frees them, and starts again.
fn churn(
    live: usize,
    allocate: impl Fn(Layout) -> NonNull<u8>,
    free: impl Fn(NonNull<u8>, Layout),
) {
    let layouts =
        [16, 24, 64, 40, 256, 32, 96, 160].map(|it| Layout::array::<u64>(it / 8).unwrap());
    let mut blocks = Vec::with_capacity(live);
    for first in (0..BLOCKS).step_by(live) {
        for index in first..first + live {
            let layout = black_box(layouts[index % layouts.len()]);
            let block = black_box(allocate(layout));
            // SAFETY: the block is new, and not empty.
            unsafe { block.write(1) };
            blocks.push((block, layout));
        }
        blocks.drain(..).for_each(|(block, layout)| free(block, layout));
    }
}

#[kernel]
fn churn_shared(arena: Arena, live: usize) {
    let heap = Heap::get().unwrap();
    // SAFETY: each block is freed once, and not used again.
    churn(live, |it| arena.allocate(it).unwrap(), |it, _| unsafe { heap.free(it) }.unwrap());
}

#[kernel]
fn churn_system(live: usize) {
    // SAFETY: no layout is empty.
    let allocate = |layout| NonNull::new(unsafe { System.alloc(layout) }).unwrap();
    // SAFETY: each block is freed once, with its own layout.
    churn(live, allocate, |block, layout| unsafe { System.dealloc(block.as_ptr(), layout) });
}

pub(crate) fn small_blocks(table: &mut Table) -> Result<()> {
    let (arena, device) = (super::arena()?, Device::spawn()?);
    let stream = device.stream()?;
    for (processes, label) in [(1, "one process"), (2, "two processes")] {
        for live in [1, 1000, 100_000] {
            let each = |there, here: &dyn Fn()| {
                let mut there = Some(there).filter(|_| processes == 2);
                let total = mean(1, || {
                    let pending = there.take().map(|call| stream.submit(call)).transpose()?;
                    here();
                    Ok(pending.map_or(Ok(()), |pending| pending.wait())?)
                });
                total.map(|total| total / BLOCKS as f64)
            };
            let [ours, system] = interleave([
                &mut || each(churn_shared(arena, live), &|| churn_shared_body(arena, live)),
                &mut || each(churn_system(live), &|| churn_system_body(live)),
            ])?;
            let work = format!("small allocate and free, {label}, {live} live");
            table.compare(&work, &ours, "the system's", &system, TimeAtMost(2.0));
        }
    }
    Ok(())
}
