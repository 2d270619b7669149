//! An arena's stock of small blocks, which threads visit in batches under its lock.
//!
//! A chunk is on its class's list exactly while it has a block to give. When all its blocks are
//! back it returns to the heap, unless it is the only one on the list.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::block::{Block, Stack};
use super::chunks::{Chunk, Role};
use super::classes::{CLASSES, Class};
use crate::lock::Lock;
use crate::memory::{CHUNK, Map};
use crate::{Arena, Heap, Result};

/// Cutting blocks touches their pages, so no more than this is cut before it is needed.
const CUT_BYTES: usize = 8 << 10;

#[repr(C, align(64))]
pub(crate) struct Stock {
    pub(crate) lock: Lock,
    /// For each class, the first chunk with room, as its index plus one.
    with_room: [AtomicU32; CLASSES],
}

impl Stock {
    pub(super) fn clear(&self) {
        self.with_room.iter().for_each(|first| first.store(0, Relaxed));
    }
}

impl Arena {
    /// Rebuilds the lists, whose lock has been taken over from a process that died changing them.
    ///
    /// The blocks that had come back leak, and so do their chunks, whose counts cannot be believed.
    pub(crate) fn repair_stock(self, map: &'static Map) {
        /// No number of blocks that come and go takes it to zero, or past its end.
        const NEVER_EMPTY: u16 = 1 << 15;
        let visit = std::mem::ManuallyDrop::new(Visit { map, arena: self });
        self.0.stock.clear();
        for (index, chunk) in
            map.chunks[..map.header.supply.extent.load(Relaxed)].iter().enumerate()
        {
            if let Some((arena, Role::Blocks(class))) = chunk.tenant()
                && arena == self.index()
            {
                chunk.returned.store(0, Relaxed);
                chunk.lent.store(NEVER_EMPTY, Relaxed);
                if has_room(chunk, class) {
                    visit.link(class, index);
                }
            }
        }
    }
}

/// Holds the lock of an arena's stock.
pub(super) struct Visit {
    map: &'static Map,
    arena: Arena,
}

impl Visit {
    pub(super) fn begin(heap: Heap, arena: Arena) -> Result<Self> {
        arena.0.stock.lock.lock(heap, heap.me()?).map_err(|_| arena.poison())?;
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
        let index = self.map.take_run(self.arena.territory(self.map), 1, CHUNK);
        let index = index.ok_or_else(|| self.arena.exhausted(self.map, class.size()))?;
        let chunk = &self.map.chunks[index];
        chunk.extent.store(0, Relaxed);
        chunk.returned.store(0, Relaxed);
        chunk.lent.store(0, Relaxed);
        chunk.assign(self.arena.index(), Role::Blocks(class));
        self.link(class, index);
        Ok(index)
    }

    fn first(&self, class: Class) -> &AtomicU32 {
        &self.arena.0.stock.with_room[class.index()]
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

impl Drop for Visit {
    fn drop(&mut self) {
        self.arena.0.stock.lock.unlock();
    }
}

fn has_room(chunk: &Chunk, class: Class) -> bool {
    chunk.returned.load(Relaxed) != 0 || chunk.extent.load(Relaxed) as usize + class.size() <= CHUNK
}

/// Only for a [`Visit`] to the chunk's arena.
fn with_returned<T>(chunk: &Chunk, work: impl FnOnce(&mut Stack) -> T) -> T {
    // SAFETY: the word is zero or was stored below, and the arena's lock keeps others out.
    let mut returned = unsafe { Stack::from_address(chunk.returned.load(Relaxed)) };
    let result = work(&mut returned);
    chunk.returned.store(returned.into_address(), Relaxed);
    result
}
