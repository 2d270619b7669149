//! Mutexes, semaphores and barriers that work across processes. Each is used as a field of shared
//! data.
//!
//! A mutex knows its holder, so only that process's death breaks it. A semaphore or a barrier
//! cannot know which process was going to post or arrive, so any crash since it was created makes
//! its waits fail.

mod barrier;
mod mutex;
mod semaphore;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use barrier::Barrier;
pub use mutex::{Mutex, MutexGuard};
use offlane_channel::Doorbell;
pub use semaphore::Semaphore;

use crate::Heap;
use crate::lock::{Abandoned, wait};

/// A place to wait for any other process. A wait fails once any process has crashed.
#[derive(Debug)]
#[repr(C)]
struct CrashAwareWait {
    doorbell: Doorbell,
    /// How many crashes had happened when it was created.
    crashes: AtomicU64,
}

impl CrashAwareWait {
    fn new() -> Self {
        let waiters = Self { doorbell: Doorbell::default(), crashes: AtomicU64::new(0) };
        waiters.renew();
        waiters
    }

    fn renew(&self) {
        self.crashes.store(Heap::get().map_or(0, Heap::count_crashes), Relaxed);
    }

    /// Whether a crash has been noticed already. This takes no system call.
    fn is_broken(&self, heap: Heap) -> bool {
        heap.known_crashes() > self.crashes.load(Relaxed)
    }

    fn wait(&self, heap: Heap, ready: impl FnMut() -> bool) -> Result<(), Abandoned> {
        wait(&self.doorbell, ready, || heap.count_crashes() > self.crashes.load(Relaxed))
    }
}
