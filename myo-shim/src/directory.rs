//! The directory of the names of shared variables and functions. It is in the heap, so every device
//! sees a new name at once.
//!
//! It is a hash table that only grows. An entry is written first, and then linked in by one
//! compare-and-swap. So it needs no lock, and a process that dies meanwhile only wastes some words.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::fast::FixedState;

use crate::{Error, Heap, Result};

const BUCKETS: usize = 4096;
const WORDS: usize = 1 << 19;
const NAME_BYTES: usize = 4096;

/// The words of an entry. Its name follows them.
const NEXT: usize = 0;
const VALUE: usize = 1;
const DETAIL: usize = 2;
const KIND_AND_LENGTH: usize = 3;
const NAME: usize = 4;

#[repr(C, align(64))]
pub(crate) struct Directory {
    used: AtomicUsize,
    /// Each link is the index of an entry's first word, plus one.
    buckets: [AtomicU64; BUCKETS],
    words: [AtomicU64; WORDS],
}

/// What a name stands for. Each kind has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A place in the heap.
    Variable,
    /// Code that each process has its own copy of.
    Function,
}

/// An entry in the directory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Entry(&'static AtomicU64);

impl Entry {
    fn words(self, heap: Heap) -> &'static [AtomicU64] {
        let words = &heap.0.header.directory.words;
        &words[(self.address() - words.as_ptr().addr()) / size_of::<u64>()..]
    }

    pub(crate) fn address(self) -> usize {
        std::ptr::from_ref(self.0).addr()
    }

    /// The two words that it was made with.
    pub fn contents(self, heap: Heap) -> [u64; 2] {
        [VALUE, DETAIL].map(|word| self.words(heap)[word].load(Acquire))
    }

    /// Changes the first of those words, if it is still `old`.
    pub(crate) fn replace(self, heap: Heap, old: u64, new: u64) -> bool {
        self.words(heap)[VALUE].compare_exchange(old, new, Release, Relaxed).is_ok()
    }

    pub(crate) fn name(self, heap: Heap) -> String {
        let words = self.words(heap);
        let bytes = words[NAME..].iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
        let length = words[KIND_AND_LENGTH].load(Relaxed) as u32 as usize;
        String::from_utf8_lossy(&bytes.take(length).collect::<Vec<_>>()).into()
    }
}

/// The words of an entry from [`KIND_AND_LENGTH`] on.
fn key(kind: Kind, name: &[u8]) -> impl Iterator<Item = u64> {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    std::iter::once((kind as u64) << 32 | name.len() as u64).chain(name.chunks(8).map(word))
}

impl Directory {
    fn bucket(&self, name: &[u8]) -> &AtomicU64 {
        &self.buckets[FixedState::default().hash_one(name) as usize % BUCKETS]
    }

    fn search(&'static self, first: u64, kind: Kind, name: &[u8]) -> Option<Entry> {
        let follow = |link: u64| self.words.get((link as usize).checked_sub(1)?..);
        let mut entries = std::iter::successors(follow(first), |it| follow(it[NEXT].load(Acquire)));
        let is_wanted = |words: &&[AtomicU64]| {
            key(kind, name).zip(&words[KIND_AND_LENGTH..]).all(|(key, it)| key == it.load(Relaxed))
        };
        entries.find(is_wanted).map(|words| Entry(&words[0]))
    }

    pub(crate) fn find(&'static self, kind: Kind, name: &[u8]) -> Option<Entry> {
        self.search(self.bucket(name).load(Acquire), kind, name)
    }

    /// The entry for `name`, which is given `contents` if it is new, and whether it is.
    pub(crate) fn intern(
        &'static self,
        kind: Kind,
        name: &[u8],
        contents: [u64; 2],
    ) -> Result<(Entry, bool)> {
        if name.len() > NAME_BYTES {
            return Err(Error::limit("bytes in a name", NAME_BYTES));
        }
        if let Some(entry) = self.find(kind, name) {
            return Ok((entry, false));
        }
        let length = NAME + name.len().div_ceil(8);
        let start = self.used.fetch_add(length, Relaxed);
        let words = self.words.get(start..start + length);
        let words = words.ok_or_else(|| Error::limit("bytes of registered names", 8 * WORDS))?;
        let values = contents.into_iter().chain(key(kind, name));
        words[VALUE..].iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        loop {
            let (bucket, link) = (self.bucket(name), start as u64 + 1);
            let first = bucket.load(Acquire);
            if let Some(entry) = self.search(first, kind, name) {
                return Ok((entry, false));
            }
            words[NEXT].store(first, Relaxed);
            if bucket.compare_exchange(first, link, Release, Relaxed).is_ok() {
                return Ok((Entry(&words[0]), true));
            }
        }
    }
}
