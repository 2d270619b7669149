//! Storage for objects whose handle is their address, and whose bytes kernels and clients may
//! write.
//!
//! All objects of a slab lie in one reserved address range, so checking a handle takes arithmetic
//! and no lock. Each object also has a private part, which kernels cannot access, for the state
//! that the runtime must be able to trust.

use std::collections::VecDeque;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::memory::reserve_for_ever;

/// The private parts are allocated this many at a time.
const BLOCK: usize = 256;

/// A slot is not used again until this many others are free, so that most stale handles are noticed.
const QUARANTINE: usize = 256;

/// Up to `CAPACITY` objects, each of `WORDS` shared words and a private `T`.
pub(crate) struct Slab<T, const WORDS: usize, const CAPACITY: usize> {
    words: &'static [[AtomicU64; WORDS]],
    blocks: Box<[OnceLock<Block<T>>]>,
    free: Mutex<Free>,
}

type Block<T> = Box<[Entry<T>]>;

#[derive(Default)]
#[repr(align(64))]
struct Entry<T> {
    is_live: AtomicBool,
    private: T,
}

#[derive(Default)]
struct Free {
    /// No slot from here on has been used.
    fresh: usize,
    returned: VecDeque<usize>,
}

/// One object, live or not.
pub(crate) struct Slot<T: 'static, const WORDS: usize> {
    words: &'static [AtomicU64; WORDS],
    entry: &'static Entry<T>,
}

impl<T: Default, const WORDS: usize, const CAPACITY: usize> Slab<T, WORDS, CAPACITY> {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            words: reserve_for_ever(CAPACITY * WORDS)?.as_chunks().0,
            blocks: (0..CAPACITY.div_ceil(BLOCK)).map(|_| OnceLock::new()).collect(),
            free: Mutex::default(),
        })
    }

    /// A live slot whose words are zero. Its private part is as its last user left it.
    pub(crate) fn take(&'static self) -> Option<Slot<T, WORDS>> {
        let mut free = self.free.lock();
        let index = if free.returned.len() > QUARANTINE || free.fresh == CAPACITY {
            free.returned.pop_front()?
        } else {
            free.fresh += 1;
            free.fresh - 1
        };
        self.blocks[index / BLOCK].get_or_init(|| (0..BLOCK).map(|_| Entry::default()).collect());
        let slot = self.at(index)?;
        slot.words.iter().for_each(|word| word.store(0, Relaxed));
        slot.entry.is_live.store(true, Release);
        Some(slot)
    }

    /// Says whether the slot was live.
    pub(crate) fn give_back(&self, slot: Slot<T, WORDS>) -> bool {
        let was_live = slot.entry.is_live.swap(false, Release);
        if was_live {
            self.free.lock().returned.push_back(self.index(slot.address()));
        }
        was_live
    }

    /// The slot that starts at `address`.
    #[inline]
    pub(crate) fn get(&'static self, address: u64) -> Option<Slot<T, WORDS>> {
        self.holding(address).filter(|slot| slot.address() == address)
    }

    #[inline]
    pub(crate) fn holding(&'static self, address: u64) -> Option<Slot<T, WORDS>> {
        self.at(self.index(address))
    }

    /// The addresses of all slots, used or not.
    pub(crate) fn range(&self) -> std::ops::Range<u64> {
        let all = self.words.as_ptr_range();
        all.start.addr() as u64..all.end.addr() as u64
    }

    pub(crate) fn live(&'static self) -> impl Iterator<Item = Slot<T, WORDS>> {
        let used = self.free.lock().fresh;
        (0..used).filter_map(|index| self.at(index)).filter(|slot| slot.is_live())
    }

    #[inline]
    fn index(&self, address: u64) -> usize {
        (address as usize).wrapping_sub(self.words.as_ptr().addr()) / (WORDS * 8)
    }

    #[inline]
    fn at(&'static self, index: usize) -> Option<Slot<T, WORDS>> {
        let entry = &self.blocks.get(index / BLOCK)?.get()?[index % BLOCK];
        Some(Slot { words: self.words.get(index)?, entry })
    }
}

impl<T, const WORDS: usize> Slot<T, WORDS> {
    pub(crate) fn address(self) -> u64 {
        self.words.as_ptr().expose_provenance() as u64
    }

    pub(crate) fn range(self) -> std::ops::Range<u64> {
        self.address()..self.address() + 8 * WORDS as u64
    }

    pub(crate) fn is_live(self) -> bool {
        self.entry.is_live.load(Acquire)
    }

    /// The shared word that holds the byte at `offset`.
    pub(crate) fn word(self, offset: usize) -> &'static AtomicU64 {
        &self.words[offset / 8]
    }

    pub(crate) fn private(self) -> &'static T {
        &self.entry.private
    }
}

impl<T, const WORDS: usize> Copy for Slot<T, WORDS> {}

impl<T, const WORDS: usize> Clone for Slot<T, WORDS> {
    fn clone(&self) -> Self {
        *self
    }
}

#[test]
fn a_full_slab_reuses_its_oldest_slot_and_knows_its_own_addresses() {
    let slab = &*Box::leak(Box::new(Slab::<(), 8, 3>::new().unwrap()));
    let [first, second, _] = [(); 3].map(|()| slab.take().unwrap());
    assert!(slab.take().is_none());
    assert!(slab.give_back(second) && slab.give_back(first) && !slab.give_back(first));
    assert_eq!(slab.take().unwrap().address(), second.address());
    assert_eq!(slab.holding(first.address() + 63).unwrap().address(), first.address());
    for stranger in [0, first.address() + 8, first.address() - 64, first.address() + 3 * 64] {
        assert!(slab.get(stranger).is_none());
    }
}
