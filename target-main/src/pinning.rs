//! Pinning a stream's thread, and giving it a rayon pool that is pinned too.

use std::cell::OnceCell;

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use rustix::thread::{CpuSet, sched_setaffinity};

thread_local! {
    /// Dropping it, when the stream ends, ends its threads.
    static POOL: OnceCell<ThreadPool> = const { OnceCell::new() };
}

fn pin_to(cpu: usize) -> rustix::io::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set)
}

/// Makes this thread the first worker of a pool with one worker on each of `cpus`.
///
/// Parallel iterators then use that pool, at no cost to a kernel that has none.
pub(crate) fn pin(cpus: Vec<usize>) -> Result<(), String> {
    let first = cpus
        .first()
        .filter(|_| cpus.iter().all(|&cpu| cpu < CpuSet::MAX_CPU))
        .ok_or("bad list of CPUs")?;
    pin_to(*first).map_err(|error| format!("cannot pin a stream to CPU {first}: {error}"))?;
    let builder = ThreadPoolBuilder::new().num_threads(cpus.len()).use_current_thread();
    // The stream's pipeline has been run on all of them, so this fails only if one has gone offline.
    let builder = builder
        .thread_name(|_| "offlane-rayon".into())
        .start_handler(move |index| _ = pin_to(cpus[index]));
    let pool =
        builder.build().map_err(|error| format!("cannot start a stream's rayon pool: {error}"))?;
    POOL.with(|slot| _ = slot.set(pool));
    Ok(())
}
