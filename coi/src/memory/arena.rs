//! The pool of shared memory from which buffers and staging blocks are allocated.
//!
//! The pool consists of *chunks*, each of which is one mapping, and hands out *blocks* of them.
//!
//! Invariants:
//! - The free list is keyed by host address. A guard page follows each chunk, so no free range
//!   spans two chunks.
//! - A [`Block`] keeps its chunk mapped, even after the process is gone.
//! - The lock is never held during a request to the device, so dropping a block cannot hang.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use offlane_channel::{CACHE_LINE, PAGE, SharedMemory};
use offlane_report::Size;
use parking_lot::Mutex;

use super::{FreeList, Region, copy};
use crate::process::Link;
use crate::wire::control::Request;
use crate::{DeviceAddress, Error, Result, limits};

/// The pool doubles between these sizes of chunk. A larger block gets a chunk of its own size.
const CHUNK_SIZES: Range<usize> = 1 << 20..64 << 20;

/// Unused chunks keep their pages, up to this many bytes in all.
const IDLE_BYTES: usize = 512 << 20;

/// Where a buffer is put.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// In memory that is already mapped and warm, beside other buffers.
    #[default]
    Pooled,
    /// In a mapping of its own, ending at a guard page: an overrun by one byte is a crash report.
    Guarded,
}

/// What a block is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The user's data, which counts towards the memory limit.
    Data,
    Bookkeeping,
}

/// An alignment that suits any array of `size` bytes, since a type's size is a multiple of its own.
pub(crate) fn alignment_for(size: usize) -> usize {
    if size >= PAGE { PAGE } else { (size & size.wrapping_neg()).max(CACHE_LINE) }
}

#[derive(Debug)]
pub(crate) struct Arena {
    pool: Mutex<Pool>,
    pub(crate) limit: Option<usize>,
    data_bytes: AtomicUsize,
    pub(crate) copy_threads: AtomicUsize,
}

#[derive(Debug, Default)]
struct Pool {
    chunks: BTreeMap<u64, Arc<Chunk>>,
    free: FreeList,
    /// The unused bytes that the user has asked to keep.
    reserved: usize,
}

#[derive(Debug)]
struct Chunk {
    region: Region,
    link: Weak<Link>,
    placement: Placement,
    /// No block has yet reached past this offset, so what follows is untouched zeros.
    frontier: AtomicUsize,
}

impl Chunk {
    fn span(&self) -> Range<u64> {
        let start = self.region.memory.address();
        start..start + self.region.memory.size() as u64
    }
}

impl Arena {
    pub(crate) fn new(limit: Option<usize>) -> Self {
        Self {
            pool: Mutex::default(),
            limit,
            data_bytes: AtomicUsize::new(0),
            copy_threads: AtomicUsize::new(1),
        }
    }

    /// Faults in `size` bytes of the pool, and keeps at least that much from now on.
    pub(crate) fn reserve(link: &Arc<Link>, size: usize) -> Result<()> {
        let block = Self::allocate(link, size, Purpose::Bookkeeping, Placement::Pooled)?;
        block.warm();
        let region = block.chunk.region.address.get();
        link.request(Request::Warm { region, offset: block.offset, length: size }, None)?;
        let reserved = &mut link.arena.pool.lock().reserved;
        *reserved = block.chunk.region.memory.size().max(*reserved);
        Ok(())
    }

    /// A block of `size` bytes, with whatever its last user left in it.
    pub(crate) fn allocate(
        link: &Arc<Link>,
        size: usize,
        purpose: Purpose,
        placement: Placement,
    ) -> Result<Block> {
        limits::check("bytes in a buffer", size, limits::BUFFER_BYTES)?;
        let arena = &link.arena;
        // A call that nobody waits for keeps its blocks until somebody notices that it has
        // finished.
        let charge = if purpose == Purpose::Data { size } else { 0 };
        arena.charge(charge).or_else(|_| {
            link.sweep();
            arena.charge(charge)
        })?;
        let found = match placement {
            Placement::Pooled => Self::pooled(link, size),
            Placement::Guarded => Self::guarded(link, size),
        };
        if found.is_err() {
            arena.data_bytes.fetch_sub(charge, Relaxed);
        }
        found.map(|mut block| {
            block.charge = charge;
            block
        })
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let update = |used: usize| used.checked_add(bytes).filter(|&total| total <= limit);
        self.data_bytes.fetch_update(Relaxed, Relaxed, update).map(drop).map_err(|used| {
            let (used, limit) = (Size(used as u64), Size(limit as u64));
            Error::out_of_memory(bytes, format!("{used} of its memory limit of {limit} are in use"))
        })
    }

    fn pooled(link: &Arc<Link>, size: usize) -> Result<Block> {
        let (pool, align) = (&link.arena.pool, alignment_for(size));
        let size = size.max(1).next_multiple_of(CACHE_LINE);
        if let Some(block) = pool.lock().take(size, align) {
            return Ok(block);
        }
        link.sweep();
        if let Some(block) = pool.lock().take(size, align) {
            return Ok(block);
        }
        let roomy = pool.lock().mapped().clamp(CHUNK_SIZES.start, CHUNK_SIZES.end).max(size);
        let chunk = Self::new_chunk(link, roomy, Placement::Pooled).or_else(|_| {
            // Memory is short, so release the idle chunks and ask for no more than is needed.
            pool.lock().trim(0);
            Self::new_chunk(link, size, Placement::Pooled)
        })?;
        let (span, mut pool) = (chunk.span(), pool.lock());
        pool.free.give(span.start + size as u64..span.end);
        pool.chunks.insert(span.start, chunk.clone());
        Ok(Block::new(chunk, 0, size))
    }

    fn guarded(link: &Arc<Link>, size: usize) -> Result<Block> {
        let chunk = Self::new_chunk(link, size, Placement::Guarded)?;
        let offset = chunk.region.memory.size() - size;
        Ok(Block::new(chunk, offset, size))
    }

    fn new_chunk(link: &Arc<Link>, size: usize, placement: Placement) -> Result<Arc<Chunk>> {
        if size > CHUNK_SIZES.start {
            let promised = link.arena.pool.lock().mapped();
            super::check_supply(size, promised)?;
        }
        let region =
            Region::share(link, "offlane-arena", size, |_| (), Request::Map).map_err(|error| {
                match error {
                    Error::Os { .. } | Error::Refused(_) => Error::out_of_memory(size, error),
                    other => other,
                }
            })?;
        Ok(Arc::new(Chunk {
            region,
            link: Arc::downgrade(link),
            placement,
            frontier: AtomicUsize::new(0),
        }))
    }

    /// Releases the chunks that no block is in, reserved or not.
    pub(crate) fn trim(&self) {
        let mut pool = self.pool.lock();
        pool.reserved = 0;
        pool.trim(0);
    }

    /// Lets go of every chunk. Each is unmapped when its last block is dropped.
    pub(crate) fn close(&self) {
        *self.pool.lock() = Pool::default();
    }
}

impl Pool {
    fn take(&mut self, size: usize, align: usize) -> Option<Block> {
        let address = self.free.take(size as u64, align as u64)?;
        let (start, chunk) = self.chunks.range(..=address).next_back()?;
        Some(Block::new(chunk.clone(), (address - start) as usize, size))
    }

    fn mapped(&self) -> usize {
        self.chunks.values().map(|chunk| chunk.region.memory.size()).sum()
    }

    fn give(&mut self, chunk: &Chunk, offset: usize, size: usize) {
        let span = chunk.span();
        let start = span.start + offset as u64;
        if self.chunks.contains_key(&span.start)
            && self.free.give(start..start + size as u64) == span
        {
            self.trim(IDLE_BYTES + self.reserved);
        }
    }

    /// Releases the unused chunks that do not fit in `budget` bytes.
    fn trim(&mut self, mut budget: usize) {
        self.chunks.retain(|_, chunk| {
            if !self.free.contains(&chunk.span()) {
                return true;
            }
            if let Some(rest) = budget.checked_sub(chunk.region.memory.size()) {
                budget = rest;
                return true;
            }
            self.free.remove(&chunk.span());
            chunk.region.memory.discard();
            false
        });
    }
}

/// Bytes in the arena. Dropping it frees them, so keep it until the device is done with them.
#[derive(Debug)]
pub(crate) struct Block {
    chunk: Arc<Chunk>,
    offset: usize,
    size: usize,
    /// How many leading bytes have been handed out before.
    reused: usize,
    charge: usize,
}

impl Block {
    fn new(chunk: Arc<Chunk>, offset: usize, size: usize) -> Self {
        let reused =
            chunk.frontier.fetch_max(offset + size, Relaxed).saturating_sub(offset).min(size);
        Self { chunk, offset, size, reused, charge: 0 }
    }

    /// Cuts the last `size` bytes off as a block of their own.
    pub(crate) fn split_off(&mut self, size: usize) -> Self {
        self.size -= size;
        Self {
            chunk: self.chunk.clone(),
            offset: self.offset + self.size,
            size,
            reused: size,
            charge: 0,
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub(crate) fn address(&self) -> DeviceAddress {
        self.chunk.region.address.add(self.offset)
    }

    /// The mapping that the block is in, and its offset there.
    #[inline]
    pub(crate) fn place(&self) -> (&Arc<SharedMemory>, usize) {
        (&self.chunk.region.memory, self.offset)
    }

    #[inline]
    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) {
        self.chunk.region.memory.write(self.offset + offset, bytes);
    }

    /// Like [`write`](Self::write), for the user's data: it is traced, and may be shared among threads.
    #[inline]
    pub(crate) fn upload(&self, offset: usize, bytes: &[u8]) {
        copy::upload(&self.chunk.region.memory, self.offset + offset, bytes, || {
            self.copy_threads()
        });
    }

    /// Like [`upload`](Self::upload), the other way.
    #[inline]
    pub(crate) fn download(&self, offset: usize, bytes: &mut [u8]) {
        copy::download(&self.chunk.region.memory, self.offset + offset, bytes, || {
            self.copy_threads()
        });
    }

    fn copy_threads(&self) -> usize {
        self.chunk.link.upgrade().map_or(1, |link| link.arena.copy_threads.load(Relaxed))
    }

    /// Zeroes a new block, except for the pages that have never been used, which are zeros already.
    pub(crate) fn clear(&self) {
        self.chunk.region.memory.zero(self.offset, self.reused);
    }

    /// Faults in the pages of a new block that is about to be filled.
    pub(crate) fn warm(&self) {
        if self.size - self.reused > PAGE {
            self.chunk.region.memory.populate(self.offset + self.reused, self.size - self.reused);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(link) = self.chunk.link.upgrade().filter(|link| link.origin.is_here()) else {
            return;
        };
        link.arena.data_bytes.fetch_sub(self.charge, Relaxed);
        match self.chunk.placement {
            Placement::Pooled => link.arena.pool.lock().give(&self.chunk, self.offset, self.size),
            Placement::Guarded => self.chunk.region.memory.discard(),
        }
    }
}
