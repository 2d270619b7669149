//! Numbered slots that never move and are never freed, shared by every runtime of the process.
//!
//! So a stale number can always be looked at, and the slab grows to the most that were ever live at
//! once. Threads trade free numbers in batches, and take or give one without any synchronisation.

use std::thread;
use std::time::{Duration, Instant};

use once_cell::race::OnceRef;
use parking_lot::Mutex;

use crate::{Error, Result};

const CHUNK: usize = 1024;
const BATCH: usize = 128;

/// A patient thread first waits for slots once this many are taken.
const FIRST_PAUSE: usize = 16 * CHUNK;

/// How long it waits before it concludes that the live tasks need more to be launched.
const PATIENCE: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_micros(100);

struct Spare {
    free: Vec<u32>,
    made: usize,
    /// How often waiting has been in vain. Each time doubles the size at which it starts.
    disappointments: u32,
}

pub(super) struct Slab<T: 'static, const CHUNKS: usize> {
    chunks: [OnceRef<'static, [T; CHUNK]>; CHUNKS],
    spare: Mutex<Spare>,
}

impl<T: Default + Sync, const CHUNKS: usize> Slab<T, CHUNKS> {
    pub(super) const fn new() -> Self {
        let spare = Spare { free: Vec::new(), made: 0, disappointments: 0 };
        Self { chunks: [const { OnceRef::new() }; CHUNKS], spare: Mutex::new(spare) }
    }

    #[inline]
    pub(super) fn get(&self, index: u32) -> Option<&'static T> {
        Some(&self.chunks.get(index as usize / CHUNK)?.get()?[index as usize % CHUNK])
    }

    /// Sees that `stock` has `count` numbers. A `patient` thread would rather wait than grow the slab.
    #[inline]
    pub(super) fn stock_up(&self, stock: &mut Vec<u32>, count: usize, patient: bool) -> Result<()> {
        while stock.len() < count {
            self.refill(stock, patient)?;
        }
        Ok(())
    }

    #[cold]
    fn refill(&self, stock: &mut Vec<u32>, patient: bool) -> Result<()> {
        let (mut spare, mut since) = (self.spare.lock(), None);
        while patient && spare.free.is_empty() && spare.made >= FIRST_PAUSE << spare.disappointments
        {
            if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                spare.disappointments += 1;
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
        stock.extend(spare.free.drain(kept..));
        Ok(())
    }

    #[inline]
    pub(super) fn give(&self, stock: &mut Vec<u32>, index: u32) {
        stock.push(index);
        if stock.len() >= 2 * BATCH {
            self.hand_in(stock, BATCH);
        }
    }

    /// Makes all but `kept` of `stock` available to other threads.
    #[cold]
    pub(super) fn hand_in(&self, stock: &mut Vec<u32>, kept: usize) {
        self.spare.lock().free.extend(stock.drain(kept..));
    }
}

#[test]
fn a_full_slab_refuses_and_recovers() {
    static SLAB: Slab<u8, 2> = Slab::new();
    let (mut stock, mut other) = (Vec::new(), Vec::new());
    SLAB.stock_up(&mut stock, 2 * CHUNK, false).unwrap();
    assert!(matches!(SLAB.stock_up(&mut other, 1, false), Err(Error::TooManyTasks)));
    SLAB.hand_in(&mut stock, 0);
    SLAB.stock_up(&mut other, 1, false).unwrap();
    assert!(SLAB.get(other[0]).is_some() && SLAB.get(2 * CHUNK as u32).is_none());
}
