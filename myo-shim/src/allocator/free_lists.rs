//! An arena's lists of free small blocks. Threads take and return blocks in batches, under the
//! lists' lock.
//!
//! A chunk is on the list of its size class exactly while it has a free block. When all its blocks
//! are free it returns to the heap, unless it is the only chunk on the list.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::block::{Block, Stack};
use super::chunks::{Chunk, ChunkUse};
use super::classes::{CLASSES, Class};
use crate::lock::Lock;
use crate::memory::{CHUNK, Map};
use crate::{Arena, Heap, Result};

/// Cutting blocks touches their pages, so no more than this is cut before it is needed.
const CUT_BYTES: usize = 8 << 10;

#[repr(C, align(64))]
pub(crate) struct FreeLists {
    pub(crate) lock: Lock,
    /// For each class, the first chunk with room, as its index plus one.
    with_room: [AtomicU32; CLASSES],
}

impl FreeLists {
    pub(super) fn clear(&self) {
        self.with_room.iter().for_each(|first| first.store(0, Relaxed));
    }
}

impl Arena {
    /// Rebuilds the lists after their lock has been taken over from a process that died while
    /// changing them.
    ///
    /// The blocks that were free are leaked, and so are their chunks, whose counts cannot be
    /// trusted.
    pub(crate) fn repair_free_lists(self, map: &'static Map) {
        /// A count of used blocks that can never reach zero or overflow, so that the chunk is never
        /// freed.
        const NEVER_EMPTY: u16 = 1 << 15;
        let lists = std::mem::ManuallyDrop::new(LockedLists { map, arena: self });
        self.0.free_lists.clear();
        for (index, chunk) in
            map.chunks[..map.header.chunk_pool.extent.load(Relaxed)].iter().enumerate()
        {
            if let Some((arena, ChunkUse::Blocks(class))) = chunk.owner()
                && arena == self.index()
            {
                chunk.returned.store(0, Relaxed);
                chunk.lent.store(NEVER_EMPTY, Relaxed);
                if has_room(chunk, class) {
                    lists.link(class, index);
                }
            }
        }
    }
}

/// Holds the lock of an arena's free lists.
pub(super) struct LockedLists {
    map: &'static Map,
    arena: Arena,
}

impl LockedLists {
    pub(super) fn begin(heap: Heap, arena: Arena) -> Result<Self> {
        arena.0.free_lists.lock.lock(heap, heap.me()?).map_err(|_| arena.poison())?;
        Ok(Self { map: heap.0, arena })
    }

    /// Gives `receive` between one and `wanted` blocks, with the lowest of any new ones last.
    pub(super) fn take(
        &self,
        class: Class,
        wanted: usize,
        mut receive: impl FnMut(Block),
    ) -> Result<()> {
        let index = match self.first(class).load(Relaxed) {
            0 => self.add_chunk(class)?,
            link => link as usize - 1,
        };
        let (chunk, size) = (&self.map.chunks[index], class.size());
        let mut count = with_returned(chunk, |returned| {
            std::iter::from_fn(|| returned.pop()).take(wanted).map(&mut receive).count()
        });
        if count == 0 {
            let cut = chunk.extent.load(Relaxed) as usize;
            count = wanted.min(CUT_BYTES.div_ceil(size)).min((CHUNK - cut) / size);
            chunk.extent.store((cut + count * size) as u32, Relaxed);
            let addresses = (0..count).rev().map(|it| self.map.address_of(index) + cut + it * size);
            // SAFETY: these were beyond the chunk's extent, so nobody has them.
            for block in addresses.filter_map(|address| unsafe { Block::at(address) }) {
                block.mark(self.map);
                receive(block);
            }
        }
        chunk.lent.store(chunk.lent.load(Relaxed) + count as u16, Relaxed);
        if !has_room(chunk, class) {
            self.unlink(class, chunk);
        }
        Ok(())
    }

    pub(super) fn put(&self, class: Class, block: Block) {
        let index = (block.address() - self.map.data) / CHUNK;
        let chunk = &self.map.chunks[index];
        if !has_room(chunk, class) {
            self.link(class, index);
        }
        with_returned(chunk, |returned| returned.push(block));
        let lent = chunk.lent.load(Relaxed) - 1;
        chunk.lent.store(lent, Relaxed);
        if lent == 0 && (chunk.previous.load(Relaxed), chunk.next.load(Relaxed)) != (0, 0) {
            self.unlink(class, chunk);
            self.map.give_back(index..index + 1);
        }
    }

    fn add_chunk(&self, class: Class) -> Result<usize> {
        let index = self.map.take_run(self.arena.chunk_range(self.map), 1, CHUNK);
        let index = index.ok_or_else(|| self.arena.exhausted(self.map, class.size()))?;
        let chunk = &self.map.chunks[index];
        chunk.extent.store(0, Relaxed);
        chunk.returned.store(0, Relaxed);
        chunk.lent.store(0, Relaxed);
        chunk.assign(self.arena.index(), ChunkUse::Blocks(class));
        self.link(class, index);
        Ok(index)
    }

    fn first(&self, class: Class) -> &AtomicU32 {
        &self.arena.0.free_lists.with_room[class.index()]
    }

    fn linked(&self, link: u32) -> Option<&Chunk> {
        self.map.chunks.get((link as usize).checked_sub(1)?)
    }

    fn link(&self, class: Class, index: usize) {
        let (chunk, link) = (&self.map.chunks[index], index as u32 + 1);
        let next = self.first(class).swap(link, Relaxed);
        chunk.previous.store(0, Relaxed);
        chunk.next.store(next, Relaxed);
        if let Some(next) = self.linked(next) {
            next.previous.store(link, Relaxed);
        }
    }

    fn unlink(&self, class: Class, chunk: &Chunk) {
        let (previous, next) = (chunk.previous.load(Relaxed), chunk.next.load(Relaxed));
        self.linked(previous).map_or(self.first(class), |it| &it.next).store(next, Relaxed);
        if let Some(next) = self.linked(next) {
            next.previous.store(previous, Relaxed);
        }
    }
}

impl Drop for LockedLists {
    fn drop(&mut self) {
        self.arena.0.free_lists.lock.unlock();
    }
}

fn has_room(chunk: &Chunk, class: Class) -> bool {
    chunk.returned.load(Relaxed) != 0 || chunk.extent.load(Relaxed) as usize + class.size() <= CHUNK
}

/// Only for a [`LockedLists`] to the chunk's arena.
fn with_returned<T>(chunk: &Chunk, work: impl FnOnce(&mut Stack) -> T) -> T {
    // SAFETY: the word is zero or was stored below, and the arena's lock keeps others out.
    let mut returned = unsafe { Stack::from_address(chunk.returned.load(Relaxed)) };
    let result = work(&mut returned);
    chunk.returned.store(returned.into_address(), Relaxed);
    result
}
