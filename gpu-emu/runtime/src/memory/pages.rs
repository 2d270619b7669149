//! The address space behind allocations.
//!
//! Pages are committed on first touch. Small allocations are cut from a chunk one after another,
//! with a gap between, and their addresses are not used again while the chunk lives. So an overrun
//! or a stale pointer meets no other allocation, yet there is not a kernel mapping for each.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use parking_lot::{Mutex, RwLock};

use super::GRANULE;

const CHUNK: u64 = 64 << 20;
const GAP: u64 = 64 << 10;
const HUGE_PAGE: u64 = 2 << 20;

/// From this size on, an allocation has a chunk of its own, with huge pages. It is aligned to one
/// as on hardware, which `malloc` in a HIP kernel relies on to find the start of a slab.
pub(super) const LARGE: u64 = HUGE_PAGE;

/// A quarantine holds at most this many chunks, and this many bytes of addresses.
const QUARANTINE: (usize, u64) = (4096, 1 << 40);

/// The end of each chunk, by its start. None is mapped or unmapped while this is locked.
type Bounds = RwLock<BTreeMap<u64, u64>>;

#[derive(Default)]
pub(super) struct Space {
    /// The chunk that is being cut up, and the offset of what is left of it.
    current: Mutex<Option<(Arc<Chunk>, u64)>>,
    bounds: Arc<Bounds>,
    /// The latest chunks and their sizes' sum. They keep their addresses after their last use.
    quarantine: Option<Mutex<(VecDeque<Arc<Chunk>>, u64)>>,
}

struct Chunk {
    /// `None` only while it is dropped.
    mapping: Option<MmapRaw>,
    start: u64,
    size: u64,
    bounds: Arc<Bounds>,
}

/// Zeroed pages, which stay mapped until this is dropped.
pub(crate) struct Pages {
    chunk: Arc<Chunk>,
    offset: u64,
    length: u64,
}

fn reserve(bytes: u64) -> io::Result<MmapRaw> {
    Ok(MmapOptions::new().len(bytes as usize).no_reserve_swap().map_anon()?.into())
}

/// Zeroed words that are never unmapped.
pub(crate) fn reserve_for_ever(words: usize) -> io::Result<&'static [AtomicU64]> {
    let mapping = std::mem::ManuallyDrop::new(reserve(8 * words as u64)?);
    // SAFETY: the mapping is aligned, that long and leaked, and any bits are a valid atomic.
    Ok(unsafe { std::slice::from_raw_parts(mapping.as_ptr().cast(), words) })
}

impl Space {
    pub(super) fn with_quarantine() -> Self {
        Self { quarantine: Some(Mutex::default()), ..Self::default() }
    }

    /// At least `bytes`, which must be far below the size of the address space.
    pub(super) fn take(&self, bytes: u64) -> io::Result<Pages> {
        let length = bytes.next_multiple_of(GRANULE);
        if length >= LARGE {
            let chunk = self.map(length + HUGE_PAGE + 2 * GAP)?;
            let offset = (chunk.start + GAP).next_multiple_of(HUGE_PAGE) - chunk.start;
            // Only advice, which a kernel without huge pages refuses.
            let _ = chunk.mapping.as_ref().map(|it| it.advise(Advice::HugePage));
            return Ok(Pages { chunk, offset, length });
        }
        let mut current = self.current.lock();
        let (chunk, offset) = match current.take() {
            Some((chunk, offset)) if offset + length + GAP <= CHUNK => (chunk, offset),
            _ => {
                let chunk = self.map(CHUNK)?;
                // Or each small allocation could commit the gaps around it.
                let _ = chunk.mapping.as_ref().map(|it| it.advise(Advice::NoHugePage));
                (chunk, GAP)
            }
        };
        *current = Some((chunk.clone(), offset + length + GAP));
        Ok(Pages { chunk, offset, length })
    }

    fn map(&self, bytes: u64) -> io::Result<Arc<Chunk>> {
        let Some(quarantine) = &self.quarantine else { return self.map_new(bytes) };
        let (chunks, total) = &mut *quarantine.lock();
        let chunk = self.map_new(bytes).or_else(|_| {
            (*chunks, *total) = Default::default();
            self.map_new(bytes)
        })?;
        chunks.push_back(chunk.clone());
        *total += bytes;
        while chunks.len() > QUARANTINE.0 || *total > QUARANTINE.1 {
            *total -= chunks.pop_front().map_or(0, |it| it.size);
        }
        Ok(chunk)
    }

    fn map_new(&self, bytes: u64) -> io::Result<Arc<Chunk>> {
        let mut bounds = self.bounds.write();
        let mapping = reserve(bytes)?;
        let start = mapping.as_ptr().expose_provenance() as u64;
        bounds.insert(start, start + bytes);
        Ok(Arc::new(Chunk {
            mapping: Some(mapping),
            start,
            size: bytes,
            bounds: self.bounds.clone(),
        }))
    }

    /// The addresses around `address` that belong to no chunk, and that none takes while the
    /// guard is held. `None` if it is in a chunk.
    pub(super) fn foreign(&self, address: u64) -> Option<(Range<u64>, impl Sized)> {
        let bounds = self.bounds.read();
        let start = bounds.range(..=address).next_back().map_or(0, |(_, &end)| end);
        let end = bounds.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
        (start <= address).then_some((start..end, bounds))
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut bounds = self.bounds.write();
        self.mapping = None;
        bounds.remove(&self.start);
    }
}

impl Pages {
    pub(crate) fn range(&self) -> Range<u64> {
        let start = self.chunk.start + self.offset;
        start..start + self.length
    }

    /// Kernels and clients may write them at any time, so they are reached only as atomics.
    pub(crate) fn words(&self) -> &[AtomicU64] {
        let start = std::ptr::with_exposed_provenance(self.range().start as usize);
        // SAFETY: the pages are mapped for as long as `self` lives, and any bits are a valid atomic.
        unsafe { std::slice::from_raw_parts(start, self.length as usize / 8) }
    }

    /// For filling them before they are shared.
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.range().start as usize);
        // SAFETY: they are mapped, and only shared pages are ever published to kernels.
        unsafe { std::slice::from_raw_parts_mut(start, self.length as usize) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let chunk_stays = self.length < LARGE || Arc::strong_count(&self.chunk) > 1;
        if let Some(mapping) = self.chunk.mapping.as_ref().filter(|_| chunk_stays) {
            let (offset, length) = (self.offset as usize, self.length as usize);
            // SAFETY: these pages were ours alone, and nothing refers to them any more.
            let _ = unsafe {
                mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, length)
            };
        }
    }
}

#[test]
fn a_quarantine_keeps_the_addresses_of_what_has_gone() {
    let space = Space::with_quarantine();
    let first = space.take(LARGE).unwrap().range();
    assert!(space.foreign(first.start).is_none());
    assert!(!space.take(LARGE).unwrap().range().contains(&first.start));
}

#[test]
fn pages_keep_their_distance_and_their_chunk_goes_with_the_last_of_them() {
    let space = Space::default();
    let [small, next, large] = [1, GRANULE + 1, LARGE].map(|bytes| space.take(bytes).unwrap());
    assert_eq!(next.range(), small.range().end + GAP..small.range().end + GAP + 2 * GRANULE);
    let Range { start, end } = large.range();
    assert!(start.is_multiple_of(HUGE_PAGE));
    assert!(space.foreign(start - 1).is_none() && space.foreign(end).is_none());
    drop(large);
    assert!(space.foreign(start).is_some_and(|(range, _)| range.contains(&end)));
}
