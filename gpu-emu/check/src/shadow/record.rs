//! The record that a history keeps of an access.
//!
//! A record stands for all lanes of one instruction, so a wave that reads its memory in order makes
//! one record for a granule and not 64.

use super::bytes::Bytes;
use crate::access::AccessKind;
use crate::order::Stamp;

/// Tells which lane accessed which bytes, if the lanes' addresses are evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spacing {
    pub(crate) first_lane: u8,
    pub(crate) offset: u8,
    /// The distance between neighbouring lanes' items. It is zero for a single item, and
    /// `IRREGULAR` if the spacing is uneven.
    pub(crate) stride: i8,
}

impl Spacing {
    pub(crate) const IRREGULAR: i8 = i8::MIN;

    pub(crate) fn lane_at(self, offset: u64) -> Option<u32> {
        let (distance, stride) = (offset as i32 - i32::from(self.offset), i32::from(self.stride));
        let steps = match self.stride {
            Self::IRREGULAR => return None,
            0 => 0,
            _ => distance.div_euclid(stride.abs()) * stride.signum(),
        };
        u32::from(self.first_lane).checked_add_signed(steps)
    }
}

/// What one instruction did to one granule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub(crate) bytes: Bytes,
    pub(crate) stamp: Stamp,
    /// A load, a store or an update.
    pub(crate) kind: AccessKind,
    /// The low half of the instruction's address.
    pub(crate) pc: u32,
    /// A hash of what a store wrote and where, or zero if that is not known.
    pub(crate) digest: u32,
    pub(crate) spacing: Spacing,
}

impl Record {
    pub(super) const NONE: Self = Self {
        bytes: Bytes::NONE,
        stamp: Stamp::FIRST,
        kind: AccessKind::Load,
        pc: 0,
        digest: 0,
        spacing: Spacing { first_lane: 0, offset: 0, stride: 0 },
    };
}

// The bound on the checker's memory depends on this size.
const _: () = assert!(size_of::<Record>() == 56);

#[test]
fn lanes_are_found_from_their_bytes_in_either_direction() {
    let lane = |stride, at| Spacing { first_lane: 10, offset: 100, stride }.lane_at(at);
    assert_eq!(
        [lane(4, 103), lane(4, 108), lane(-4, 103), lane(-4, 99)],
        [10, 12, 10, 11].map(Some)
    );
    assert_eq!([lane(0, 102), lane(Spacing::IRREGULAR, 100)], [Some(10), None]);
}
