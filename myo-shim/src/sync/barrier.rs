//! A barrier that can be used round after round. One count of all arrivals says which round it is.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use offlane_channel::Futex;

use super::CrashAwareWait;
use crate::{Error, Heap, Result};

/// A place where a fixed number of threads, in any processes, wait for each other.
#[derive(Debug)]
#[repr(C)]
pub struct Barrier {
    parties: u64,
    arrivals: AtomicU64,
    waiters: CrashAwareWait,
}

impl Barrier {
    /// A barrier for this many threads. For none or one, it stops nobody.
    pub fn new(parties: u32) -> Self {
        Self {
            parties: parties.max(1).into(),
            arrivals: AtomicU64::new(0),
            waiters: CrashAwareWait::new(),
        }
    }

    /// Waits until all have arrived, and tells the last of them so.
    ///
    /// It fails for good once any device has crashed or been killed since the barrier was made.
    pub fn wait(&self) -> Result<bool> {
        let (heap, broken) = (Heap::get()?, || Error::DeviceDied("barrier".into()));
        if self.waiters.is_broken(heap) {
            return Err(broken());
        }
        let arrivals = self.arrivals.fetch_add(1, AcqRel) + 1;
        let all = arrivals.next_multiple_of(self.parties);
        if arrivals == all {
            self.waiters.doorbell.ring(&Futex);
            return Ok(true);
        }
        self.waiters.wait(heap, || self.arrivals.load(Acquire) >= all).map_err(|_| broken())?;
        Ok(false)
    }
}
