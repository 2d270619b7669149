//! The items of a directive's clauses, as the compiler describes them.

#![allow(unsafe_code)]

use std::ops::Range;

use crate::source::Name;

bitflags::bitflags! {
    /// What is to be done with an item.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub(crate) struct MapType: u64 {
        const TO = 0x1;
        const FROM = 0x2;
        const ALWAYS = 0x4;
        const DELETE = 0x8;
        /// `base` is the address of a pointer, which is to be attached to the item.
        const POINTER_AND_OBJECT = 0x10;
        /// The kernel has a parameter for it.
        const PARAMETER = 0x20;
        /// The program wants its device address back.
        const RETURN = 0x40;
        const PRIVATE = 0x80;
        /// `base` is a value, and no address.
        const LITERAL = 0x100;
        /// No clause names it.
        const IMPLICIT = 0x200;
        const PRESENT = 0x1000;
        /// It has a count of its own, which `delete` leaves alone.
        const HOLD = 0x2000;
        /// Maps nothing: the pointer at `base` is to be attached to whatever holds `begin`.
        const ATTACH = 0x4000;
        /// If it is not mapped, its device address is null.
        const NULL_IF_ABSENT = 0x8000;
        /// Ours: a mapper has replaced it with the parts before it, and only its address is wanted.
        const REPLACED = 1 << 40;
        /// Ours: a mapper made it.
        const PART = 1 << 41;
        /// `begin` points to `size` dimensions.
        const STRIDED = 1 << 44;
        /// The position of the enclosing item in its directive, counted from one.
        const MEMBER_OF = 0xffff << 48;
    }
}

/// The items of one directive.
pub(crate) type Items = smallvec::SmallVec<[Item; 8]>;

/// One item, or one of the parts that a user's mapper has made of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Item {
    pub(crate) base: usize,
    pub(crate) begin: usize,
    pub(crate) size: usize,
    pub(crate) kind: MapType,
    pub(crate) name: Name,
}

impl Item {
    #[inline]
    pub(crate) fn range(&self) -> Range<usize> {
        self.begin..self.begin.saturating_add(self.size)
    }

    /// The place in its directive of the struct that it is a member of, unless a mapper made it.
    #[inline]
    pub(crate) fn parent(&self) -> Option<usize> {
        ((self.kind.bits() >> MapType::MEMBER_OF.bits().trailing_zeros()) as usize).checked_sub(1)
    }

    /// Whether it stands for host memory that is counted in the data environment.
    #[inline]
    pub(crate) fn is_mapped(&self) -> bool {
        let others = MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH | MapType::REPLACED;
        !(self.kind.intersects(others) || self.is_query())
    }

    /// Whether it only asks for a device address.
    #[inline]
    pub(crate) fn is_query(&self) -> bool {
        self.size == 0 && self.kind.contains(MapType::RETURN)
    }

    /// Whether `base` is where a pointer to it is kept.
    #[inline]
    pub(crate) fn has_pointer(&self) -> bool {
        self.kind.intersects(MapType::POINTER_AND_OBJECT | MapType::ATTACH)
    }

    /// The host address that the program indexes from: element zero, for an array section.
    #[inline]
    pub(crate) fn origin(&self) -> usize {
        if !self.has_pointer() {
            return self.base;
        }
        // SAFETY: the program has just read this pointer, to work out `begin`.
        unsafe { std::ptr::with_exposed_provenance::<usize>(self.base).read_unaligned() }
    }
}
