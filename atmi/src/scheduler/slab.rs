//! A slab of numbered entries that never move and are never freed, shared by every runtime in the
//! process.
//!
//! So a stale number can always be read safely, and the slab grows to the largest number of entries
//! that were ever live at once. Threads exchange free numbers in batches, so taking or returning
//! one needs no synchronisation.

use std::thread;
use std::time::{Duration, Instant};

use once_cell::race::OnceRef;
use parking_lot::Mutex;

use crate::{Error, Result};

const CHUNK: usize = 1024;
const BATCH: usize = 128;

/// Once this many entries are in use, a thread that may wait first waits for free ones, instead of
/// growing the slab.
const FIRST_PAUSE: usize = 16 * CHUNK;

/// How long it waits before it concludes that the live tasks cannot finish until more are launched.
const PATIENCE: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_micros(100);

struct Spare {
    free: Vec<u32>,
    made: usize,
    /// How often waiting has failed to free entries. Each failure doubles the size at which threads
    /// start to wait.
    failed_waits: u32,
}

pub(super) struct Slab<T: 'static, const CHUNKS: usize> {
    chunks: [OnceRef<'static, [T; CHUNK]>; CHUNKS],
    spare: Mutex<Spare>,
}

impl<T: Default + Sync, const CHUNKS: usize> Slab<T, CHUNKS> {
    pub(super) const fn new() -> Self {
        let spare = Spare { free: Vec::new(), made: 0, failed_waits: 0 };
        Self { chunks: [const { OnceRef::new() }; CHUNKS], spare: Mutex::new(spare) }
    }

    #[inline]
    pub(super) fn get(&self, index: u32) -> Option<&'static T> {
        Some(&self.chunks.get(index as usize / CHUNK)?.get()?[index as usize % CHUNK])
    }

    /// Makes sure that `cache` has `count` numbers. A `patient` thread waits for free entries
    /// before it grows the slab.
    #[inline]
    pub(super) fn fill_cache(
        &self,
        cache: &mut Vec<u32>,
        count: usize,
        patient: bool,
    ) -> Result<()> {
        while cache.len() < count {
            self.refill(cache, patient)?;
        }
        Ok(())
    }

    #[cold]
    fn refill(&self, cache: &mut Vec<u32>, patient: bool) -> Result<()> {
        let (mut spare, mut since) = (self.spare.lock(), None);
        while patient && spare.free.is_empty() && spare.made >= FIRST_PAUSE << spare.failed_waits {
            if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                spare.failed_waits += 1;
            }
            parking_lot::MutexGuard::unlocked(&mut spare, || thread::sleep(POLL));
        }
        if spare.free.is_empty() {
            let first = spare.made;
            let chunk = self.chunks.get(first / CHUNK).ok_or(Error::TooManyTasks)?;
            let slots: Box<[T]> = (0..CHUNK).map(|_| T::default()).collect();
            let _ = chunk.set(Box::leak(slots).first_chunk().expect("a whole chunk"));
            spare.made += CHUNK;
            spare.free.extend((first as u32..(first + CHUNK) as u32).rev());
        }
        let kept = spare.free.len().saturating_sub(BATCH);
        cache.extend(spare.free.drain(kept..));
        Ok(())
    }

    #[inline]
    pub(super) fn give(&self, cache: &mut Vec<u32>, index: u32) {
        cache.push(index);
        if cache.len() >= 2 * BATCH {
            self.give_back(cache, BATCH);
        }
    }

    /// Makes all but `kept` of `cache` available to other threads.
    #[cold]
    pub(super) fn give_back(&self, cache: &mut Vec<u32>, kept: usize) {
        self.spare.lock().free.extend(cache.drain(kept..));
    }
}

#[test]
fn a_full_slab_refuses_and_recovers() {
    static SLAB: Slab<u8, 2> = Slab::new();
    let (mut cache, mut other) = (Vec::new(), Vec::new());
    SLAB.fill_cache(&mut cache, 2 * CHUNK, false).unwrap();
    assert!(matches!(SLAB.fill_cache(&mut other, 1, false), Err(Error::TooManyTasks)));
    SLAB.give_back(&mut cache, 0);
    SLAB.fill_cache(&mut other, 1, false).unwrap();
    assert!(SLAB.get(other[0]).is_some() && SLAB.get(2 * CHUNK as u32).is_none());
}
