//! COI's buffer cache and DMA channels. Here they are the pool of committed memory, and the threads
//! that share a large copy.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use offlane_coi_common::{EventId, Result, Status, guard};

use super::PROCESSES;
use crate::event::order::{Completion, Order};
use crate::handles::Handle;

const MODES: u32 = 0x7;
const ACTIONS: u32 = 0x7_0000;
const GROW_NOW: u32 = 0x2_0000;
const FREE_UNUSED: u32 = 0x4_0000;

/// For the processes that are created from now on. Zero leaves it to the environment.
static CHANNELS: AtomicUsize = AtomicUsize::new(0);

pub(super) fn set_up(sink: &coi::Process, buffer_space: u64) -> Result {
    let chosen = match CHANNELS.load(Relaxed) {
        0 => offlane_settings::coi_copy_threads().map_err(coi::Error::from)?,
        channels => Some(channels),
    };
    // One core cannot use all of the memory's bandwidth, and two nearly halve a large copy.
    let up_to_two = || std::thread::available_parallelism().map_or(1, |cpus| cpus.get().min(2));
    sink.set_copy_threads(chosen.unwrap_or_else(up_to_two))?;
    reserve(sink, buffer_space).map_err(|error| exhausted(error.into()))
}

fn reserve(sink: &coi::Process, bytes: u64) -> coi::Result<()> {
    if bytes == 0 { sink.check() } else { sink.reserve(bytes as usize) }
}

fn exhausted(status: Status) -> Status {
    if status == Status::OutOfMemory { Status::ResourceExhausted } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn COIProcessConfigureDMA(channels: u64, mode: u32) -> Status {
    guard(|| {
        Status::NotSupported.when(!(1..=4).contains(&channels) || mode > 2)?;
        Status::ArgumentMismatch.when((mode == 0) != (channels == 1))?;
        CHANNELS.store(channels as usize, Relaxed);
        Ok(())
    })
}

/// One pool stands for both sizes of page.
#[unsafe(no_mangle)]
unsafe extern "C" fn COIProcessSetCacheSize(
    process: Handle,
    huge_bytes: u64,
    huge_flags: u32,
    small_bytes: u64,
    small_flags: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    guard(|| {
        let process = PROCESSES.get(process)?;
        let (mut wanted, mut trim) = (0_u64, false);
        for (bytes, flags) in [(huge_bytes, huge_flags), (small_bytes, small_flags)] {
            let several = [MODES, ACTIONS].iter().any(|mask| (flags & mask).count_ones() > 1);
            Status::NotSupported.when(several || flags & !(MODES | ACTIONS) != 0)?;
            Status::OutOfRange.when(bytes > coi::limits::BUFFER_BYTES as u64)?;
            wanted += if flags & GROW_NOW != 0 { bytes } else { 0 };
            trim |= flags & FREE_UNUSED != 0;
        }
        // SAFETY: the caller passes `count` events.
        let order = unsafe { Order::new(count, dependencies, completion) }?;
        let resize = move || {
            if trim {
                process.sink.trim_pool()?;
            }
            reserve(&process.sink, wanted)
        };
        order.run(&[], resize).map_err(exhausted)
    })
}
