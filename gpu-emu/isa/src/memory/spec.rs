//! An access with its operands resolved.

use offlane_arch::Atomic;

use crate::state::{Slot, Wave};

#[derive(Clone, Copy)]
pub(crate) struct AccessSpec {
    pub(crate) addressing: Addressing,
    /// Each lane's own part of the address.
    pub(crate) addr: Slot,
    /// The first scalar register of an address or a buffer resource.
    pub(crate) base: u8,
    /// The scalar offset is the OR of a register and a constant.
    pub(crate) soffset_register: u8,
    pub(crate) soffset_constant: u32,
    pub(crate) offset: u32,
    /// The bytes of each lane's item.
    pub(crate) size: u8,
    /// Which word of a wide item in a buffer it moves.
    pub(crate) dword: u8,
    pub(crate) atomic: Atomic,
    pub(crate) data: [Slot; 2],
    pub(crate) dst: Slot,
    /// The first scalar register of the scalar unit's data.
    pub(crate) sdata: u8,
    /// The access's index in the cache of the spans that accesses have last used.
    pub(crate) hint: u8,
}

/// How the operands make an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Addressing {
    /// Each lane has an address.
    Global,
    /// Each lane has an offset from a scalar address.
    Based,
    /// As `Global`, but the apertures lead to LDS and private memory.
    Flat,
    Lds,
    Scratch,
    /// Each lane has an offset into a buffer.
    BufferOffset,
    /// Each lane has an index.
    BufferIndex,
    /// Each lane has an index, and then an offset.
    BufferBoth,
    ScalarGlobal,
    ScalarScratch,
    ScalarBuffer,
}

impl AccessSpec {
    #[inline(always)]
    pub(super) fn soffset(&self, wave: &Wave) -> u32 {
        self.soffset_constant | wave.word(self.soffset_register)
    }

    /// The scalar address plus the constant offset.
    #[inline(always)]
    pub(super) fn origin(&self, wave: &Wave) -> u64 {
        wave.pair(self.base).wrapping_add_signed((self.offset as i32).into())
    }
}
