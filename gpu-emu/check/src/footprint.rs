//! Sorting the lanes of an access by the granule that they reach.

use std::ops::Range;

use offlane_isa::each_lane;

use crate::access::SharedAccess;
use crate::granule::{Bytes, GRANULE, Spacing};

/// Lanes that reach one granule.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Footprint {
    /// The address of the granule.
    pub(crate) granule: u64,
    pub(crate) bytes: Bytes,
    pub(crate) lanes: u64,
    pub(crate) digest: u32,
    pub(crate) spacing: Spacing,
}

/// Calls `visit` for `lanes` of `access`. An item that crosses a granule is in two footprints.
pub(crate) fn each_footprint(access: &SharedAccess<'_>, lanes: u64, visit: impl FnMut(&Footprint)) {
    let items = Items {
        addresses: access.addresses,
        digests: access.digests,
        size: access.size.into(),
        lanes,
    };
    match items.stride() {
        Some(stride) => items.by_granule(stride, visit),
        None => items.by_lane(visit),
    }
}

struct Items<'a> {
    addresses: &'a [u64; 64],
    digests: &'a [u32; 64],
    size: u64,
    lanes: u64,
}

fn mix(all: u32, digest: u32) -> u32 {
    (all ^ digest).wrapping_mul(0x9e37_79b9).rotate_left(15)
}

impl Items<'_> {
    fn range(&self) -> Range<usize> {
        self.lanes.trailing_zeros() as usize..64 - self.lanes.leading_zeros() as usize
    }

    /// Zero or the size, if neighbouring lanes have one aligned item or a row of them. Most do.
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

    fn by_granule(&self, stride: u64, mut visit: impl FnMut(&Footprint)) {
        let Range { start: mut lane, end } = self.range();
        while lane < end {
            let (address, left) = (self.addresses[lane], end - lane);
            let offset = address % GRANULE;
            let count =
                (GRANULE - offset).checked_div(stride).map_or(left, |it| left.min(it as usize));
            let items = if stride == 0 { 1 } else { count };
            let mut footprint = Footprint::new(address - offset, lane, offset);
            footprint.bytes = Bytes::range(offset, items as u64 * self.size);
            footprint.lanes = u64::MAX >> (64 - count) << lane;
            footprint.digest = self.digests[lane..lane + items].iter().copied().fold(0, mix);
            footprint.spacing.stride = if items > 1 { stride as i8 } else { 0 };
            visit(&footprint);
            lane += count;
        }
    }

    fn by_lane(&self, mut visit: impl FnMut(&Footprint)) {
        // Scattered lanes often come back to a few granules, as in a histogram.
        let mut open = [const { None::<Footprint> }; 8];
        for lane in each_lane(self.lanes) {
            let (mut address, mut left) = (self.addresses[lane], self.size);
            while left > 0 {
                let (granule, offset) = (address - address % GRANULE, address % GRANULE);
                let current = &mut open[(granule / GRANULE) as usize % open.len()];
                if let Some(footprint) = current.take_if(|footprint| footprint.granule != granule) {
                    visit(&footprint);
                }
                let length = left.min(GRANULE - offset);
                let footprint =
                    current.get_or_insert_with(|| Footprint::new(granule, lane, offset));
                footprint.add(lane, offset, length, self.digests[lane]);
                (address, left) = (address + length, left - length);
            }
        }
        open.iter().flatten().for_each(visit);
    }
}

impl Footprint {
    fn new(granule: u64, lane: usize, offset: u64) -> Self {
        let spacing = Spacing { first_lane: lane as u8, offset: offset as u8, stride: 0 };
        Self { granule, bytes: Bytes::NONE, lanes: 0, digest: 0, spacing }
    }

    #[inline]
    fn add(&mut self, lane: usize, offset: u64, length: u64, digest: u32) {
        self.lanes |= 1 << lane;
        if !self.bytes.add(offset, length) {
            return;
        }
        self.digest = mix(self.digest, digest);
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

    /// The lane whose item holds the byte at `offset`.
    pub(crate) fn lane_at(&self, access: &SharedAccess<'_>, offset: u64) -> Option<u32> {
        let holds = |&lane: &usize| {
            (self.granule + offset).wrapping_sub(access.addresses[lane]) < access.size.into()
        };
        each_lane(self.lanes).find(holds).map(|lane| lane as u32)
    }

    /// Each byte of an item that lies in the granule: its lane, its index in the item, and its offset.
    pub(crate) fn items(
        &self,
        access: &SharedAccess<'_>,
    ) -> impl Iterator<Item = (usize, u64, u64)> {
        let bytes = each_lane(self.lanes)
            .flat_map(|lane| (0..access.size.into()).map(move |index| (lane, index)));
        bytes
            .map(|(lane, index)| {
                (lane, index, (access.addresses[lane] + index).wrapping_sub(self.granule))
            })
            .filter(|&(_, _, offset)| offset < GRANULE)
    }
}

#[test]
fn a_row_gives_the_same_footprints_by_granule_as_by_lane() {
    let digests = &std::array::from_fn(|lane| 7 * lane as u32 + 1);
    for (size, stride) in [(1, 1), (4, 0), (4, 4), (16, 16), (64, 0)] {
        for lanes in [u64::MAX, 1, 1 << 63, 0xffff_ff00] {
            let addresses = &std::array::from_fn(|lane| 0x1000 - size + lane as u64 * stride);
            let (items, mut quick, mut slow) =
                (Items { addresses, digests, size, lanes }, vec![], vec![]);
            items.by_granule(items.stride().unwrap(), |footprint| quick.push(footprint.clone()));
            items.by_lane(|footprint| slow.push(footprint.clone()));
            slow.sort_by_key(|footprint| footprint.granule);
            assert_eq!(quick, slow);
            assert!([0, 0b101].iter().all(|&lanes| Items { lanes, ..items }.stride().is_none()));
        }
    }
}
