//! Sorts the lanes of an access by the granule that each touches.
//!
//! A *footprint* is the part of an access that lies in one granule.

use std::ops::Range;

use offlane_isa::each_lane;

use super::bytes::{Bytes, GRANULE};
use super::record::Spacing;
use crate::access::SharedAccess;

/// The lanes and the bytes of an access that lie in one granule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Footprint {
    pub(crate) bytes: Bytes,
    /// The address of the granule. In a cached pattern, it is relative to a base address.
    pub(crate) granule: u64,
    pub(crate) lanes: u64,
    /// The lanes that touch a byte which no lower lane touches.
    pub(crate) leaders: u64,
    pub(crate) spacing: Spacing,
}

/// The items of `size` bytes that `lanes` reach.
pub(super) struct Items<'a> {
    pub(super) addresses: &'a [u64; 64],
    pub(super) size: u64,
    pub(super) lanes: u64,
}

impl Items<'_> {
    /// Fills `list` with the footprints. An item that crosses into another granule is in two of
    /// them.
    #[inline(always)]
    pub(super) fn footprints(&self, list: &mut Vec<Footprint>) {
        list.clear();
        match self.stride() {
            Some(stride) => self.by_granule(stride, list),
            None => self.by_lane(list),
        }
    }

    fn range(&self) -> Range<usize> {
        self.lanes.trailing_zeros() as usize..64 - self.lanes.leading_zeros() as usize
    }

    /// The distance between neighbouring lanes' items, if the active lanes are consecutive and
    /// access either one aligned item or consecutive aligned items. Most accesses are like that.
    #[inline(always)]
    fn stride(&self) -> Option<u64> {
        let addresses = self.addresses.get(self.range())?;
        let first = *addresses.first()?;
        let stride = addresses.get(1).map_or(0, |second| second.wrapping_sub(first));
        let is_plain = addresses.len() == self.lanes.count_ones() as usize
            && self.size.is_power_of_two()
            && first & (self.size - 1) == 0
            && (stride == 0 || stride == self.size);
        let stray = |all, pair: &[u64]| all | (pair[1].wrapping_sub(pair[0]) ^ stride);
        (is_plain && addresses.windows(2).fold(0, stray) == 0).then_some(stride)
    }

    fn by_granule(&self, stride: u64, list: &mut Vec<Footprint>) {
        let Range { start: mut lane, end } = self.range();
        while lane < end {
            let (address, left) = (self.addresses[lane], end - lane);
            let offset = address % GRANULE;
            let count =
                (GRANULE - offset).checked_div(stride).map_or(left, |it| left.min(it as usize));
            let items = if stride == 0 { 1 } else { count };
            let length = items as u64 * self.size;
            let mut footprint = Footprint::of_item(address - offset, lane, offset, length);
            footprint.lanes = u64::MAX >> (64 - count) << lane;
            footprint.leaders = u64::MAX >> (64 - items) << lane;
            footprint.spacing.stride = if items > 1 { stride as i8 } else { 0 };
            list.push(footprint);
            lane += count;
        }
    }

    #[inline(always)]
    fn by_lane(&self, list: &mut Vec<Footprint>) {
        // Scattered lanes often come back to a few granules, as in a histogram. So a small hash
        // table remembers each granule's index in `list`.
        let mut open = [u8::MAX; 64];
        for lane in each_lane(self.lanes) {
            let (mut address, mut left) = (self.addresses[lane], self.size);
            while left > 0 {
                let (granule, offset) = (address - address % GRANULE, address % GRANULE);
                let length = left.min(GRANULE - offset);
                let index = &mut open[(granule / GRANULE) as usize % 64];
                match list.get_mut(usize::from(*index)) {
                    Some(known) if known.granule == granule => known.add(lane, offset, length),
                    _ => {
                        *index = list.len() as u8;
                        list.push(Footprint::of_item(granule, lane, offset, length));
                    }
                }
                (address, left) = (address.wrapping_add(length), left - length);
            }
        }
    }
}

impl Footprint {
    #[inline(always)]
    pub(super) fn of_item(granule: u64, lane: usize, offset: u64, length: u64) -> Self {
        let spacing = Spacing { first_lane: lane as u8, offset: offset as u8, stride: 0 };
        let (bytes, lanes) = (Bytes::range(offset, length), 1 << lane);
        Self { bytes, granule, lanes, leaders: lanes, spacing }
    }

    #[inline(always)]
    fn add(&mut self, lane: usize, offset: u64, length: u64) {
        let item = Bytes::range(offset, length);
        self.lanes |= 1 << lane;
        self.leaders |= u64::from(!(item & !self.bytes).is_empty()) << lane;
        self.bytes = self.bytes | item;
        if self.spacing.stride == Spacing::IRREGULAR || self.leaders >> lane & 1 == 0 {
            return;
        }
        let Spacing { first_lane, offset: first, stride } = &mut self.spacing;
        let (steps, distance) =
            (lane as i32 - i32::from(*first_lane), offset as i32 - i32::from(*first));
        if *stride == 0 && steps > 0 {
            *stride = (distance / steps).try_into().unwrap_or(Spacing::IRREGULAR);
        }
        if distance != steps * i32::from(*stride) {
            *stride = Spacing::IRREGULAR;
        }
    }

    /// This footprint, with its relative `granule` made absolute by adding `base`.
    pub(super) fn at(&self, base: u64) -> Self {
        Self { granule: base.wrapping_add(self.granule), ..*self }
    }

    /// The bytes of the lanes that change memory, and those of the lanes that write the value which
    /// is already there.
    #[inline(always)]
    pub(super) fn split(&self, base: u64, access: &SharedAccess<'_>) -> (Bytes, Bytes) {
        let (changing, same) = (self.lanes & access.changing, self.lanes & !access.changing);
        if same == 0 {
            return (self.bytes, Bytes::NONE);
        } else if changing == 0 {
            return (Bytes::NONE, self.bytes);
        }
        let granule = base.wrapping_add(self.granule);
        let are_apart = self.bytes.count() == self.lanes.count_ones() * access.size;
        let is_same_fewer = same.count_ones() < changing.count_ones();
        let fewer = bytes_of(if is_same_fewer { same } else { changing }, granule, access);
        let more = match are_apart {
            true => self.bytes & !fewer,
            false => bytes_of(if is_same_fewer { changing } else { same }, granule, access),
        };
        if is_same_fewer { (more, fewer) } else { (fewer, more) }
    }

    /// The lane whose item holds the byte at `offset`.
    pub(crate) fn lane_at(&self, access: &SharedAccess<'_>, offset: u64) -> Option<u32> {
        let holds = |&lane: &usize| {
            (self.granule + offset).wrapping_sub(access.addresses.lane(lane)) < access.size.into()
        };
        each_lane(self.lanes).find(holds).map(|lane| lane as u32)
    }

    /// Lists each accessed byte in the granule as its lane, its index in the lane's item, and its
    /// offset in the granule.
    pub(super) fn items(
        &self,
        access: &SharedAccess<'_>,
    ) -> impl Iterator<Item = (usize, u64, u64)> {
        let bytes = each_lane(self.lanes)
            .flat_map(|lane| (0..access.size.into()).map(move |index| (lane, index)));
        bytes
            .map(|(lane, index)| {
                (lane, index, (access.addresses.lane(lane) + index).wrapping_sub(self.granule))
            })
            .filter(|&(_, _, offset)| offset < GRANULE)
    }
}

/// The bytes that `lanes` access in `granule`. Each of the lanes must touch that granule.
#[inline(always)]
fn bytes_of(lanes: u64, granule: u64, access: &SharedAccess<'_>) -> Bytes {
    let mut bytes = Bytes::NONE;
    for lane in each_lane(lanes) {
        let start = access.addresses.lane(lane).wrapping_sub(granule) as i64;
        let length = i64::from(access.size) + start.min(0);
        bytes = bytes | Bytes::range(start.max(0) as u64, length as u64);
    }
    bytes
}

#[test]
fn a_row_gives_the_same_footprints_by_granule_as_by_lane() {
    for (size, stride) in [(1, 1), (4, 0), (4, 4), (16, 16), (64, 0)] {
        for lanes in [u64::MAX, 1, 1 << 63, 0xffff_ff00] {
            let addresses = &std::array::from_fn(|lane| 0x1000 - size + lane as u64 * stride);
            let (items, mut quick, mut slow) = (Items { addresses, size, lanes }, vec![], vec![]);
            items.by_granule(items.stride().unwrap(), &mut quick);
            items.by_lane(&mut slow);
            assert_eq!(quick, slow);
            assert!([0, 0b101].iter().all(|&lanes| Items { lanes, ..items }.stride().is_none()));
        }
    }
}
