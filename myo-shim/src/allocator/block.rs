//! Small blocks while they are free.
//!
//! A free block's first word links it to the next. Its second word holds a mark that depends on its
//! address and on the heap's random secret. If a block that is being freed already has that mark,
//! it is a double free.

#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::ptr::{NonNull, with_exposed_provenance_mut};

use crate::memory::Map;

/// A free block that the holder of this value owns.
pub(super) struct Block(NonZeroUsize);

impl Block {
    /// # Safety
    /// `address` is zero, or starts a block that is accessible and that nobody else will use.
    #[inline]
    pub(super) unsafe fn at(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    #[inline]
    pub(super) fn address(&self) -> usize {
        self.0.get()
    }

    #[inline]
    fn word(&self, index: usize) -> *mut u64 {
        with_exposed_provenance_mut::<u64>(self.address()).wrapping_add(index)
    }

    #[inline]
    fn read(&self, index: usize) -> u64 {
        // SAFETY: the block is ours, and has two aligned words. They may be padding to the program,
        // but they are bytes of a file, which a volatile read takes as they are.
        unsafe { self.word(index).read_volatile() }
    }

    #[inline]
    fn write(&self, index: usize, value: u64) {
        // SAFETY: the block is ours, and has two aligned words.
        unsafe { self.word(index).write(value) }
    }

    /// Marks it as free, and says whether it was not already.
    #[inline]
    pub(super) fn mark(&self, map: &Map) -> bool {
        let (mark, before) = (map.plan.secret ^ self.address() as u64, self.read(1));
        self.write(1, mark);
        before != mark
    }

    #[inline]
    pub(super) fn hand_out(self) -> NonNull<u8> {
        self.write(1, 0);
        NonNull::with_exposed_provenance(self.0)
    }
}

/// A stack of free blocks.
#[derive(Default)]
pub(super) struct Stack(Option<Block>);

impl Stack {
    /// # Safety
    /// `address` came from [`into_address`](Self::into_address), and is used once.
    pub(super) unsafe fn from_address(address: usize) -> Self {
        // SAFETY: the stack that gave up the address possessed the block.
        Self(unsafe { Block::at(address) })
    }

    pub(super) fn into_address(self) -> usize {
        self.0.map_or(0, |block| block.address())
    }

    #[inline]
    pub(super) fn push(&mut self, block: Block) {
        block.write(0, self.0.as_ref().map_or(0, Block::address) as u64);
        self.0 = Some(block);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Block> {
        let block = self.0.take()?;
        // SAFETY: `push` wrote that word, about a block that this stack possesses.
        self.0 = unsafe { Block::at(block.read(0) as usize) };
        Some(block)
    }
}
