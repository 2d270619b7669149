//! A counting semaphore.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offlane_channel::Futex;

use super::Vigil;
use crate::{Error, Heap, Result};

/// A count of permits that any thread of any process gives and takes.
#[derive(Debug)]
#[repr(C)]
pub struct Semaphore {
    permits: AtomicU32,
    vigil: Vigil,
}

impl Semaphore {
    /// A semaphore with this many permits.
    pub fn new(permits: u32) -> Self {
        Self { permits: permits.into(), vigil: Vigil::new() }
    }

    /// Gives one permit.
    pub fn post(&self) -> Result<()> {
        Heap::get()?;
        let added = self.permits.fetch_update(Release, Relaxed, |it| it.checked_add(1));
        added.map_err(|most| Error::limit("permits", most as usize))?;
        self.vigil.bell.ring(&Futex);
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
        let outcome = self.vigil.wait(Heap::get()?, || self.try_wait());
        outcome.map_err(|_| Error::DeviceDied("semaphore".into()))
    }

    /// Lets waits go on despite the crashes so far, which you know owed it nothing.
    pub fn recover(&self) {
        self.vigil.renew();
    }
}
