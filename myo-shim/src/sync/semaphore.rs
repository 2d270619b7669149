//! A counting semaphore.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offlane_channel::Futex;

use super::CrashAwareWait;
use crate::{Error, Heap, Result};

/// A count of permits that any thread of any process gives and takes.
#[derive(Debug)]
#[repr(C)]
pub struct Semaphore {
    permits: AtomicU32,
    waiters: CrashAwareWait,
}

impl Semaphore {
    /// A semaphore with this many permits.
    pub fn new(permits: u32) -> Self {
        Self { permits: permits.into(), waiters: CrashAwareWait::new() }
    }

    /// Gives one permit.
    pub fn post(&self) -> Result<()> {
        Heap::get()?;
        let added = self.permits.fetch_update(Release, Relaxed, |it| it.checked_add(1));
        added.map_err(|most| Error::limit("permits", most as usize))?;
        self.waiters.doorbell.ring(&Futex);
        Ok(())
    }

    /// Takes a permit, if there is one.
    pub fn try_wait(&self) -> bool {
        self.permits.fetch_update(Acquire, Relaxed, |it| it.checked_sub(1)).is_ok()
    }

    /// Waits for a permit, and takes it.
    ///
    /// If there is none, and any device has crashed or been killed since the semaphore was made or
    /// [recovered](Self::recover), it fails instead: that device may have been the one to post.
    pub fn wait(&self) -> Result<()> {
        let outcome = self.waiters.wait(Heap::get()?, || self.try_wait());
        outcome.map_err(|_| Error::DeviceDied("semaphore".into()))
    }

    /// Lets waits succeed again despite the crashes so far. Call it if you know that none of the
    /// dead devices was going to post.
    pub fn recover(&self) {
        self.waiters.renew();
    }
}
