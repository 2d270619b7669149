//! Sorting the lanes of an access by the line that they reach.

use offlane_isa::Access;

use crate::line::{Bytes, LINE, Spacing};

/// Neighbouring lanes that reach one line.
pub(crate) struct Touch {
    /// The address of the line.
    pub(crate) line: u64,
    pub(crate) bytes: Bytes,
    pub(crate) lanes: u64,
    pub(crate) digest: u32,
    pub(crate) spacing: Spacing,
}

pub(crate) fn each_lane(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % 64)?;
        lanes &= lanes - 1;
        Some(lane)
    })
}

/// Calls `visit` for `lanes` of `access`. An item that crosses a line is in two touches.
pub(crate) fn each_touch(access: &Access<'_>, lanes: u64, mut visit: impl FnMut(&Touch)) {
    let mut current: Option<Touch> = None;
    for lane in each_lane(lanes) {
        let (mut address, mut left) = (access.addresses[lane], u64::from(access.size));
        while left > 0 {
            let (line, offset) = (address - address % LINE, address % LINE);
            if let Some(touch) = current.take_if(|touch| touch.line != line) {
                visit(&touch);
            }
            let length = left.min(LINE - offset);
            let touch = current.get_or_insert_with(|| Touch::new(line, lane, offset));
            touch.add(lane, offset, length, access.digests[lane]);
            (address, left) = (address + length, left - length);
        }
    }
    current.inspect(visit);
}

impl Touch {
    fn new(line: u64, lane: usize, offset: u64) -> Self {
        let spacing = Spacing { first_lane: lane as u8, offset: offset as u8, stride: 0 };
        Self { line, bytes: Bytes::NONE, lanes: 0, digest: 0, spacing }
    }

    #[inline]
    fn add(&mut self, lane: usize, offset: u64, length: u64, digest: u32) {
        self.lanes |= 1 << lane;
        if !self.bytes.add(offset, length) {
            return;
        }
        self.digest = (self.digest ^ digest).wrapping_mul(0x9e37_79b9).rotate_left(15);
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
    pub(crate) fn lane_at(&self, access: &Access<'_>, offset: u64) -> Option<u32> {
        let holds = |&lane: &usize| {
            (self.line + offset).wrapping_sub(access.addresses[lane]) < access.size.into()
        };
        each_lane(self.lanes).find(holds).map(|lane| lane as u32)
    }

    /// Each byte of an item that lies in the line: its lane, its index in the item, and its offset.
    pub(crate) fn items(&self, access: &Access<'_>) -> impl Iterator<Item = (usize, u64, u64)> {
        let bytes = each_lane(self.lanes)
            .flat_map(|lane| (0..access.size.into()).map(move |index| (lane, index)));
        bytes
            .map(|(lane, index)| {
                (lane, index, (access.addresses[lane] + index).wrapping_sub(self.line))
            })
            .filter(|&(_, _, offset)| offset < LINE)
    }
}
