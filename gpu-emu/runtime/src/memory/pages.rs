//! The address space behind allocations.
//!
//! Pages are committed on first touch. Small allocations are cut from a chunk one after another,
//! with a gap between, and their addresses are not used again while the chunk lives. So an overrun
//! or a stale pointer meets no other allocation, yet there is not a kernel mapping for each.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::{Mutex, RwLock};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::{GRANULE, SharedFile};

const CHUNK: u64 = 64 << 20;
pub(super) const GAP: u64 = 64 << 10;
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

/// A mapping, which it unmaps when it is dropped.
struct Chunk {
    start: u64,
    size: u64,
    bounds: Arc<Bounds>,
}

/// Zeroed pages, which stay mapped until this is dropped.
pub(crate) struct Pages {
    chunk: Arc<Chunk>,
    offset: u64,
    length: u64,
    /// Whether a file has been mapped over any of them.
    has_file: AtomicBool,
    /// Locked for writing while their contents move to a file.
    moving: RwLock<()>,
}

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const ON_DEMAND: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

pub(super) fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Zeroed words that are never unmapped.
pub(crate) fn reserve_for_ever(words: usize) -> io::Result<&'static [AtomicU64]> {
    let mapping = MmapOptions::new().len(8 * words).no_reserve_swap().map_anon()?;
    let mapping = std::mem::ManuallyDrop::new(MmapRaw::from(mapping));
    // SAFETY: the mapping is aligned, that long and leaked, and any bits are a valid atomic.
    Ok(unsafe { std::slice::from_raw_parts(mapping.as_ptr().cast(), words) })
}

impl Space {
    pub(super) fn with_quarantine() -> Self {
        Self { quarantine: Some(Mutex::default()), ..Self::default() }
    }

    /// At least `bytes`, at `hint` if that is free and not zero. The alignment is a power of two,
    /// and both it and `bytes` must be far below 2⁶⁴.
    pub(super) fn take_aligned(&self, bytes: u64, alignment: u64, hint: u64) -> io::Result<Pages> {
        let length = bytes.next_multiple_of(GRANULE);
        if hint != 0 && hint.is_multiple_of(alignment) {
            let chunk = self.map_new(length, hint).ok().filter(|it| it.start == hint);
            if let Some(chunk) = chunk {
                return Ok(Pages::new(chunk, 0, length));
            }
        }
        if length < LARGE && alignment <= GRANULE {
            return self.cut(length);
        }
        let alignment = alignment.max(HUGE_PAGE);
        let chunk = self.map(length + alignment + 2 * GAP)?;
        let offset = (chunk.start + GAP).next_multiple_of(alignment) - chunk.start;
        chunk.use_huge_pages(length >= LARGE);
        Ok(Pages::new(chunk, offset, length))
    }

    fn cut(&self, length: u64) -> io::Result<Pages> {
        let mut current = self.current.lock();
        let (chunk, offset) = match current.take() {
            Some((chunk, offset)) if offset + length + GAP <= CHUNK => (chunk, offset),
            _ => {
                let chunk = self.map(CHUNK)?;
                // Or each small allocation could commit the gaps around it.
                chunk.use_huge_pages(false);
                (chunk, GAP)
            }
        };
        *current = Some((chunk.clone(), offset + length + GAP));
        Ok(Pages::new(chunk, offset, length))
    }

    fn map(&self, bytes: u64) -> io::Result<Arc<Chunk>> {
        let Some(quarantine) = &self.quarantine else { return self.map_new(bytes, 0) };
        let (chunks, total) = &mut *quarantine.lock();
        let chunk = self.map_new(bytes, 0).or_else(|_| {
            (*chunks, *total) = Default::default();
            self.map_new(bytes, 0)
        })?;
        chunks.push_back(chunk.clone());
        *total += bytes;
        while chunks.len() > QUARANTINE.0 || *total > QUARANTINE.1 {
            *total -= chunks.pop_front().map_or(0, |it| it.size);
        }
        Ok(chunk)
    }

    fn map_new(&self, size: u64, hint: u64) -> io::Result<Arc<Chunk>> {
        let mut bounds = self.bounds.write();
        // SAFETY: without `MAP_FIXED` the mapping replaces nothing.
        let start =
            unsafe { mm::mmap_anonymous(pointer(hint), size as usize, READ_WRITE, ON_DEMAND) }?;
        let start = start.expose_provenance() as u64;
        bounds.insert(start, start + size);
        Ok(Arc::new(Chunk { start, size, bounds: self.bounds.clone() }))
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

impl Chunk {
    /// Only advice, which a kernel without huge pages refuses.
    fn use_huge_pages(&self, may: bool) {
        let advice = if may { Advice::LinuxHugepage } else { Advice::LinuxNoHugepage };
        // SAFETY: the advice changes no bytes.
        let _ = unsafe { mm::madvise(pointer(self.start), self.size as usize, advice) };
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut bounds = self.bounds.write();
        // SAFETY: the mapping is ours, and all pages that were cut from it have gone.
        let _ = unsafe { mm::munmap(pointer(self.start), self.size as usize) };
        bounds.remove(&self.start);
    }
}

impl Pages {
    fn new(chunk: Arc<Chunk>, offset: u64, length: u64) -> Self {
        Self { chunk, offset, length, has_file: false.into(), moving: RwLock::default() }
    }

    /// The addresses of their whole chunk, none of which is the client's.
    pub(super) fn surroundings(&self) -> Range<u64> {
        self.chunk.start..self.chunk.start + self.chunk.size
    }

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

    /// Puts `file`, from `offset` on, in the place of `part` of them.
    pub(super) fn map_file(
        &self,
        part: Range<u64>,
        file: &SharedFile,
        offset: u64,
    ) -> io::Result<()> {
        let (start, length) = self.locate(part);
        assert!(offset + length as u64 <= file.size(), "a mapping must lie within its file");
        self.has_file.store(true, Relaxed);
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the addresses are ours, and stay readable and writable since the file cannot shrink.
        // Shared pages are reached only by atomics and raw copies, so their bytes may change.
        unsafe { mm::mmap(start, length, READ_WRITE, flags, file.as_file(), offset) }?;
        Ok(())
    }

    /// Puts fresh pages in the place of `part` of them.
    pub(super) fn map_zeros(&self, part: Range<u64>) -> io::Result<()> {
        let (start, length) = self.locate(part);
        // SAFETY: as in `map_file`.
        unsafe { mm::mmap_anonymous(start, length, READ_WRITE, ON_DEMAND | MapFlags::FIXED) }?;
        Ok(())
    }

    fn locate(&self, part: Range<u64>) -> (*mut c_void, usize) {
        let all = self.range();
        assert!(all.start <= part.start && part.start < part.end && part.end <= all.end);
        (pointer(part.start), (part.end - part.start) as usize)
    }

    /// Moves their contents to `file`, which is empty and as long, and maps that in their place.
    /// No kernel may run meanwhile, or its writes would be lost.
    pub(super) fn move_to(&self, file: &SharedFile) -> io::Result<()> {
        const STEP: usize = 64 << 10;
        let (_no_copies, mut buffer) = (self.moving.write(), vec![0; STEP]);
        let zeros = buffer.clone();
        for offset in (0..self.length).step_by(STEP) {
            let bytes = &mut buffer[..STEP.min((self.length - offset) as usize)];
            let from = pointer(self.range().start + offset).cast();
            // SAFETY: that many bytes are mapped there, and the buffer is private.
            unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(from, bytes.len()) };
            // What has never been touched stays uncommitted.
            if *bytes != zeros[..bytes.len()] {
                file.as_file().write_all_at(bytes, offset)?;
            }
        }
        self.map_file(self.range(), file, 0)
    }

    /// They are not moved to a file while the result lives.
    pub(super) fn keep_in_place(&self) -> impl Sized {
        self.moving.read()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let chunk_stays = self.length < LARGE || Arc::strong_count(&self.chunk) > 1;
        if chunk_stays && *self.has_file.get_mut() {
            let _ = self.map_zeros(self.range());
        } else if chunk_stays {
            let (start, length) = self.locate(self.range());
            // SAFETY: these pages were ours alone, and nothing refers to them any more.
            let _ = unsafe { mm::madvise(start, length, Advice::LinuxDontNeed) };
        }
    }
}

#[test]
fn a_quarantine_keeps_the_addresses_of_what_has_gone() {
    let space = Space::with_quarantine();
    let first = space.take_aligned(LARGE, GRANULE, 0).unwrap().range();
    assert!(space.foreign(first.start).is_none());
    assert!(!space.take_aligned(LARGE, GRANULE, 0).unwrap().range().contains(&first.start));
}

#[test]
fn pages_keep_their_distance_and_their_chunk_goes_with_the_last_of_them() {
    let space = Space::default();
    let [small, next, large] =
        [1, GRANULE + 1, LARGE].map(|bytes| space.take_aligned(bytes, GRANULE, 0).unwrap());
    assert_eq!(next.range(), small.range().end + GAP..small.range().end + GAP + 2 * GRANULE);
    let Range { start, end } = large.range();
    assert!(start.is_multiple_of(HUGE_PAGE));
    assert!(space.foreign(start - 1).is_none() && space.foreign(end).is_none());
    drop(large);
    assert!(space.foreign(start).is_some_and(|(range, _)| range.contains(&end)));
}
