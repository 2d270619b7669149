//! Buffer resources: the address that a lane's index and offsets give, and whether it is in range.
//!
//! AMD's manual leaves the scalar offset out of the range check of a raw buffer, but hardware
//! includes it, and Tensile's kernels rely on that. The sum of the lane's offset and the
//! instruction's offset wraps at 32 bits, and no other sum wraps.

use offlane_arch::{Family, WaveSize};

use super::spec::{AccessSpec, Addressing};
use super::window::LiveSpan;
use crate::cpu::Cpu;
use crate::lanes::{LANES, Vector};
use crate::state::{Slot, Table, Wave};

const SWIZZLE_ENABLE: u64 = 1 << 63;
// The fields of the last word.
const DATA_FORMAT: u32 = 15 << 15;
const RDNA_FORMAT: u32 = 127 << 12;
const OOB_SELECT_SHIFT: u32 = 28;
const INDEX_STRIDE_SHIFT: u32 = 21;
const ADD_TID_ENABLE: u32 = 1 << 23;

/// The resource for a wave's private memory at `base`: any number of records, interleaved by lane.
pub(crate) fn scratch_resource(base: u64, size: WaveSize) -> [u64; 2] {
    let last = ADD_TID_ENABLE | (size.lanes() / 8).ilog2() << INDEX_STRIDE_SHIFT;
    [base | SWIZZLE_ENABLE, u64::from(last) << 32 | u64::from(u32::MAX)]
}

#[derive(Clone, Copy)]
pub(super) struct Resource {
    pub(super) base: u64,
    pub(super) stride: u32,
    pub(super) records: u32,
    /// How many records are interleaved, if any are.
    swizzle: Option<u32>,
    /// In a swizzled buffer, the number of a record's bytes that stay together.
    element: u32,
    /// On RDNA, what is checked against the range.
    oob_select: Option<u8>,
    adds_lane: bool,
    /// Whether the resource has a format. Without one, every access is out of range.
    is_bound: bool,
}

impl Resource {
    #[inline(always)]
    pub(super) fn read(wave: &Wave, register: u8) -> Self {
        let (first, last) = (wave.pair(register), wave.word(register + 3));
        let is_rdna = wave.family.is_rdna();
        // From gfx11 on, the two top bits give the size of an element.
        let swizzle = if wave.family >= Family::Gfx11 { first >> 62 } else { first >> 63 };
        Self {
            element: 2 << swizzle,
            oob_select: is_rdna.then_some((last >> OOB_SELECT_SHIFT & 3) as u8),
            base: first << 16 >> 16,
            stride: (first >> 48) as u32 & 0x3fff,
            records: wave.word(register + 2),
            swizzle: (swizzle != 0).then_some(8 << (last >> INDEX_STRIDE_SHIFT & 3)),
            adds_lane: last & ADD_TID_ENABLE != 0,
            is_bound: last & (if is_rdna { RDNA_FORMAT } else { DATA_FORMAT } | ADD_TID_ENABLE)
                != 0,
        }
    }
}

/// The scalar operands of an access to a buffer.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    resource: Resource,
    soffset: u32,
    size: WaveSize,
}

/// Each lane's distance from `origin`, in two words.
pub(super) struct Distances {
    pub(super) origin: u64,
    pub(super) lows: Vector,
    pub(super) highs: Vector,
    pub(super) in_range: u64,
}

impl Buffer {
    #[inline(always)]
    pub(super) fn read(wave: &Wave, spec: &AccessSpec) -> Self {
        Self {
            resource: Resource::read(wave, spec.base),
            soffset: spec.soffset(wave),
            size: wave.size(),
        }
    }

    /// For a raw buffer, returns the address and the size of the part after the scalar offset.
    #[inline(always)]
    pub(super) fn raw(self) -> Option<(u64, u32)> {
        let Resource { base, records, swizzle, oob_select, adds_lane, is_bound, .. } =
            self.resource;
        (is_bound && !adds_lane && swizzle.is_none() && matches!(oob_select, None | Some(3)))
            .then(|| (base + u64::from(self.soffset), records.saturating_sub(self.soffset)))
    }

    pub(super) fn adds_lane(self) -> bool {
        self.resource.adds_lane
    }

    /// If the access is to the wave's `private` memory, what to add to each lane's offset.
    #[inline(always)]
    pub(super) fn private_shift(self, spec: &AccessSpec, private: LiveSpan<'_>) -> Option<u32> {
        // A stack pointer counts the bytes of all lanes.
        let (resource, lanes) = (self.resource, self.size.lanes());
        let is_private = resource.base == private.span().start
            && resource.swizzle == Some(lanes)
            && resource.adds_lane
            && spec.addressing == Addressing::BufferOffset
            && self.soffset & (4 * lanes - 1) == 0;
        let stack = (self.soffset as i32 >> lanes.ilog2()) as u32;
        is_private.then(|| stack.wrapping_add(spec.offset).wrapping_add(4 * u32::from(spec.dword)))
    }

    /// The lanes that are in range where OOB_SELECT does not ask for a raw buffer. `room` is the
    /// first offset at which the item no longer fits its record.
    #[inline(never)]
    fn records_in_range(
        self,
        oob_select: u8,
        indices: &Vector,
        offsets: &Vector,
        room: u32,
    ) -> u64 {
        let records = self.resource.records;
        let is_in_range = |&lane: &usize| match oob_select {
            1 => indices[lane] < records,
            2 => records != 0,
            _ => indices[lane] < records && offsets[lane] < room,
        };
        (0..LANES).filter(is_in_range).map(|lane| 1 << lane).sum()
    }

    #[inline(always)]
    pub(super) fn distances(self, cpu: impl Cpu, spec: &AccessSpec, table: &Table) -> Distances {
        let Resource { base, stride, records, swizzle, element, oob_select, adds_lane, is_bound } =
            self.resource;
        let (indices, offsets) = match spec.addressing {
            Addressing::BufferIndex => (Some(&table[spec.addr]), &table[Slot::ZERO]),
            Addressing::BufferBoth => (Some(&table[spec.addr]), &table[spec.addr.word(1)]),
            _ => (None, &table[spec.addr]),
        };
        let mut lows = Vector::from_fn(
            #[inline(always)]
            |lane| offsets[lane].wrapping_add(spec.offset),
        );
        let (mut highs, mut within) = (Vector::ZERO, 4 * u64::from(spec.dword));
        let end = u64::from(self.soffset) + within + u64::from(spec.size);
        let (checked, limit) = match indices {
            Some(indices) if stride != 0 && oob_select.is_none() => (indices, records),
            _ => (&lows, (u64::from(records) + 1).saturating_sub(end) as u32),
        };
        let in_range = match (is_bound, adds_lane) {
            (false, _) => 0,
            (_, true) => u64::MAX,
            _ if let Some(select) = oob_select
                && (select != 3 || swizzle.is_some() && stride != 0) =>
            {
                let room = (stride + 1).saturating_sub(within as u32 + u32::from(spec.size));
                self.records_in_range(select, indices.unwrap_or(&table[Slot::ZERO]), &lows, room)
            }
            _ => cpu.lanes_where(
                #[inline(always)]
                |lane| checked[lane] < limit,
            ),
        };
        if indices.is_some() || adds_lane || swizzle.is_some() {
            for lane in 0..LANES {
                let index = u64::from(indices.map_or(0, |it| it[lane]))
                    + if adds_lane { lane as u64 } else { 0 };
                let (stride, offset) = (u64::from(stride), u64::from(lows[lane]) + within);
                let distance = match swizzle.map(u64::from) {
                    Some(count) => {
                        let (element, part) = (u64::from(element), offset & u64::from(element - 1));
                        (index / count * stride + offset - part) * count
                            + index % count * element
                            + part
                    }
                    None => index * stride + offset,
                };
                (lows[lane], highs[lane]) = (distance as u32, (distance >> 32) as u32);
            }
            within = 0;
        }
        Distances { origin: base + u64::from(self.soffset) + within, lows, highs, in_range }
    }
}
