//! Mutexes, semaphores and barriers that work across processes. Each is a field of shared data.
//!
//! A mutex knows its holder, so only that process's death breaks it. A semaphore or a barrier cannot
//! know which process was going to come, so any crash since it was made ends its waits.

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

/// A place to wait for any process, for as long as none crashes.
#[derive(Debug)]
#[repr(C)]
struct Vigil {
    bell: Doorbell,
    /// The crashes that had happened when it began.
    crashes: AtomicU64,
}

impl Vigil {
    fn new() -> Self {
        let vigil = Self { bell: Doorbell::default(), crashes: AtomicU64::new(0) };
        vigil.renew();
        vigil
    }

    fn renew(&self) {
        self.crashes.store(Heap::get().map_or(0, Heap::count_crashes), Relaxed);
    }

    /// By what is known already, which takes no system call.
    fn is_broken(&self, heap: Heap) -> bool {
        heap.known_crashes() > self.crashes.load(Relaxed)
    }

    fn wait(&self, heap: Heap, ready: impl FnMut() -> bool) -> Result<(), Abandoned> {
        wait(&self.bell, ready, || heap.count_crashes() > self.crashes.load(Relaxed))
    }
}
