//! Allocating and freeing, from any thread of any process.
//!
//! There are three levels. A small block comes from the thread's `cache`, which is filled from the
//! arena's `free_lists`, which cut their blocks from `chunks`. A large block is a run of whole
//! chunks. Blocks have no headers. The chunk table says which arena an address belongs to, so every
//! pointer can be checked before it is freed.

#![allow(unsafe_code)]

mod block;
mod cache;
mod chunks;
mod classes;
mod free_lists;

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use block::Block;
use chunks::ChunkUse;
pub(crate) use chunks::{Chunk, ChunkPool};
use classes::Class;
pub(crate) use free_lists::FreeLists;

use crate::memory::{CHUNK, Map};
use crate::{Arena, Error, Heap, Result};

impl Arena {
    /// Uninitialised memory for `layout`, at an address that is the same in every process.
    ///
    /// Any process may [free](Heap::free) it. The containers do both for you.
    #[inline]
    pub fn allocate(self, layout: Layout) -> Result<NonNull<u8>> {
        if let Some(class) = Class::of(layout)
            && Heap::mapped().is_some_and(|heap| !heap.is_forked())
            && let Some(block) = cache::pop(self, class)
        {
            return Ok(block.hand_out());
        }
        self.allocate_slowly(layout)
    }

    #[inline(never)]
    fn allocate_slowly(self, layout: Layout) -> Result<NonNull<u8>> {
        let heap @ Heap(map) = Heap::get()?;
        self.check_known_poison()?;
        if let Some(class) = Class::of(layout) {
            let _exposed = self.expose();
            return cache::refill(heap, self, class).map(Block::hand_out);
        }
        let count = layout.size().div_ceil(CHUNK).max(1);
        let first = map.take_run(self.chunk_range(map), count, layout.align());
        let first = first.ok_or_else(|| self.exhausted(map, layout.size()))?;
        self.record_run(map, first, 1, count);
        map.chunks[first].assign(self.index(), ChunkUse::Head);
        NonNull::new(std::ptr::with_exposed_provenance_mut(map.address_of(first)))
            .ok_or(Error::NotOpen)
    }

    /// Notes that the large block at chunk `first` has grown from `old` chunks to `new`.
    fn record_run(self, map: &Map, first: usize, old: usize, new: usize) {
        map.chunks[first + old..first + new]
            .iter()
            .for_each(|it| it.assign(self.index(), ChunkUse::Tail));
        map.chunks[first].extent.store(new as u32, Relaxed);
    }

    /// Makes the caller's block at `address` hold `size` bytes without moving, if it can.
    pub(crate) fn grow_in_place(self, address: usize, size: usize) -> bool {
        let Ok(Heap(map)) = Heap::get() else { return false };
        let Some(first) = map.chunk_of(address) else { return false };
        match map.chunks[first].owner() {
            Some((_, ChunkUse::Blocks(class))) => size <= class.size(),
            Some((_, ChunkUse::Head)) => {
                let (old, new) =
                    (map.chunks[first].extent.load(Relaxed) as usize, size.div_ceil(CHUNK));
                let fits = first + new <= self.chunk_range(map).end;
                let grown = new > old && fits && map.take(first + old..first + new);
                if grown {
                    self.record_run(map, first, old, new);
                }
                grown || new <= old
            }
            _ => false,
        }
    }

    /// The error for a failed allocation of `size` bytes, for a caller that does not have the
    /// original one.
    #[cold]
    pub(crate) fn refusal(self, size: usize) -> Error {
        match Heap::get().and_then(|heap| self.check_known_poison().map(|()| heap)) {
            Ok(heap) => self.exhausted(heap.0, size),
            Err(error) => error,
        }
    }

    #[cold]
    fn exhausted(self, map: &Map, requested: usize) -> Error {
        Error::Exhausted { requested, capacity: self.chunk_range(map).len() * CHUNK }
    }

    /// Returns every chunk to the heap. Nobody may be using the arena.
    pub(crate) fn free_everything(self, map: &Map) {
        let chunk_range = self.chunk_range(map);
        let end = chunk_range.end.min(map.header.chunk_pool.extent.load(Relaxed));
        let is_ours = |it: usize| map.chunks[it].owner().is_some_and(|it| it.0 == self.index());
        let mut next = chunk_range.start;
        while let Some(start) = (next..end).find(|&it| is_ours(it)) {
            next = (start..end).find(|&it| !is_ours(it)).unwrap_or(end);
            map.give_back(start..next);
        }
        self.0.free_lists.clear();
    }
}

impl Heap {
    /// Frees a block that any process [allocated](Arena::allocate), in any arena.
    ///
    /// A pointer that starts no block is [`Error::Foreign`], and a block that is free is
    /// [`Error::DoubleFree`].
    ///
    /// # Safety
    /// If `pointer` starts a block, nothing uses that block any more, and no container owns it.
    #[inline]
    pub unsafe fn free(self, pointer: NonNull<u8>) -> Result<()> {
        let (Self(map), address) = (self, pointer.addr().get());
        if !self.is_forked()
            && !map.plan.protected
            && let Some((arena, class)) = self.small_block(address)
        {
            // SAFETY: it starts a block, which the caller gives up.
            let block = unsafe { self.reclaim(address) }?;
            return match cache::push(arena, class, block) {
                None => Ok(()),
                Some(block) => cache::spill(self, self.arena_at(arena), class, block),
            };
        }
        // SAFETY: the caller's promise.
        unsafe { self.free_slowly(address) }
    }

    /// The arena and class of the small block that starts at `address`.
    #[inline]
    fn small_block(self, address: usize) -> Option<(usize, Class)> {
        let (chunk, offset) = (&self.0.chunks[self.0.chunk_of(address)?], address % CHUNK);
        let (arena, ChunkUse::Blocks(class)) = chunk.owner()? else { return None };
        let is_cut = offset < chunk.extent.load(Relaxed) as usize;
        (is_cut && class.starts_at(offset)).then_some((arena, class))
    }

    /// # Safety
    /// `address` starts an accessible small block that is not in use.
    #[inline]
    unsafe fn reclaim(self, address: usize) -> Result<Block> {
        // SAFETY: if a list has it already, the mark says so, and we let go of it unchanged.
        let block = unsafe { Block::at(address) };
        block.filter(|block| block.mark(self.0)).ok_or_else(|| Error::DoubleFree(address))
    }

    /// # Safety
    /// As for [`free`](Self::free).
    #[inline(never)]
    unsafe fn free_slowly(self, address: usize) -> Result<()> {
        let (Self(map), _) = (self, self.me()?);
        if let Some((arena, class)) = self.small_block(address) {
            let arena = self.arena_at(arena);
            let _exposed = arena.expose();
            // SAFETY: it starts a block, which the caller gives up.
            return cache::spill(self, arena, class, unsafe { self.reclaim(address) }?);
        }
        let first = map.chunk_of(address).ok_or(Error::Foreign(address))?;
        let chunk = &map.chunks[first];
        match chunk.owner() {
            Some((_, ChunkUse::Head)) if address.is_multiple_of(CHUNK) && chunk.clear_owner() => {
                map.give_back(first..first + chunk.extent.load(Relaxed) as usize);
                Ok(())
            }
            // Only a chunk that has held a block has an extent.
            None if chunk.extent.load(Relaxed) > 0 => Err(Error::DoubleFree(address)),
            _ => Err(Error::Foreign(address)),
        }
    }

    /// The arena whose memory `pointer` points into.
    #[inline]
    pub fn arena_of<T: ?Sized>(self, pointer: *const T) -> Option<Arena> {
        let (arena, _) = self.0.chunks[self.0.chunk_of(pointer.addr())?].owner()?;
        Some(self.arena_at(arena))
    }
}
