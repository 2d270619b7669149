//! From each lane's address to the memory that it means.
//!
//! A wave's private memory is interleaved: word `n` of all 64 lanes, then word `n + 1`.

use std::marker::PhantomData;

use super::window::{Batch, Item, Live};
use super::{Bus, Registers, Transfer, misaligned};
use crate::cpu::Cpu;
use crate::registers::{LANES, Slot, Vector, each_lane};
use crate::step::{Outcome, Step};
use crate::wave::Wave;
use crate::{FaultKind, PRIVATE_APERTURE, SHARED_APERTURE};

/// How a step's first source, first scalar and `immediate` make an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    /// Each lane has an address.
    Global,
    /// Each lane has an offset from a scalar address.
    Based,
    /// As `Global`, but the apertures lead to LDS and private memory.
    Flat,
    Lds,
    Private,
    /// The scalar unit's access, which has no route.
    Scalar,
    /// The first scalar is a descriptor, and the second an offset. The source is an index, an
    /// offset, or both in that order.
    Buffer {
        indexed: bool,
        offset: bool,
    },
}

const SHARED: u32 = (SHARED_APERTURE >> 32) as u32;
const PRIVATE: u32 = (PRIVATE_APERTURE >> 32) as u32;
/// The bytes of one private word of every lane.
const LAYER: u32 = 4 * LANES as u32;

static LANE_WORDS: Vector = {
    let (mut offsets, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        offsets[lane] = 4 * lane as u32;
        lane += 1;
    }
    Vector(offsets)
};

/// Lanes whose address is `origin` plus a value of their own.
#[derive(Clone, Copy)]
pub(super) struct Addresses<'a> {
    pub(super) origin: u64,
    pub(super) lows: &'a Vector,
    pub(super) highs: &'a Vector,
    pub(super) lanes: u64,
}

pub(super) struct Route<X, T, const WRITE: bool>(PhantomData<(X, T)>);

impl<X: Transfer<T, WRITE>, T: Item, const WRITE: bool> Route<X, T, WRITE> {
    #[inline(always)]
    pub(super) fn follow(
        cpu: impl Cpu,
        wave: &mut Wave,
        step: &Step,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        match Self::regular(cpu, wave, step, bus) {
            Some(outcome) => outcome,
            None => cpu.apart(
                #[inline(always)]
                move || Self::general(cpu, wave, step, bus),
            ),
        }
    }

    /// The usual access, which is worth a short path: rows of neighbours in one piece of memory.
    #[inline(always)]
    fn regular(cpu: impl Cpu, wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Option<Outcome> {
        let (lanes, base) = (wave.exec(), wave.read(step.scalars[0], 2));
        let (table, result) = wave.vectors.split();
        let lows = &table[step.sources[0]];
        let high = match step.space {
            Space::Lds | Space::Based => 0,
            Space::Global | Space::Flat => cpu.uniform(&table[step.sources[0].word(1)])?,
            _ => return None,
        };
        let window = if step.space == Space::Lds {
            bus.lds.shifted_window(step.immediate)?
        } else {
            let own = u64::from(high) << 32 | u64::from(lows[0]);
            let address =
                base.wrapping_add_signed((step.immediate as i32).into()).wrapping_add(own);
            bus.hinted(step).window(address, lows[0])?
        };
        let batch = window.regular(cpu, lows, lanes)?;
        Some(Self::apply(bus, &mut Registers { table, step, result, lanes }, &batch))
    }

    #[inline(always)]
    fn general(cpu: impl Cpu, wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
        if let Space::Private | Space::Buffer { .. } = step.space {
            return cpu.apart(
                #[inline(always)]
                || Self::private_or_buffer(cpu, wave, step, bus),
            );
        }
        let (lanes, number, source) = (wave.exec(), wave.number, step.sources[0]);
        let origin =
            wave.read(step.scalars[0], 2).wrapping_add_signed((step.immediate as i32).into());
        let (table, result) = wave.vectors.split();
        let registers = &mut Registers { table, step, result, lanes };
        if step.space == Space::Lds {
            return Self::lds(cpu, bus, registers, &table[source], lanes);
        }
        let highs = &table[if step.space == Space::Based { Slot::ZERO } else { source.word(1) }];
        Self::linear(
            cpu,
            bus,
            registers,
            number,
            Addresses { origin, lows: &table[source], highs, lanes },
        )
    }

    #[inline(always)]
    fn apply(
        bus: &mut Bus<'_>,
        registers: &mut Registers<'_>,
        batch: &Batch<'_, T, WRITE>,
    ) -> Outcome {
        X::apply(batch, registers).map_err(|culprit| misaligned(bus, T::SIZE, culprit))
    }

    #[inline(always)]
    fn lds(
        cpu: impl Cpu,
        bus: &mut Bus<'_>,
        registers: &mut Registers<'_>,
        offsets: &Vector,
        lanes: u64,
    ) -> Outcome {
        let shift = registers.step.immediate;
        match bus.lds.shifted_window(shift).map(
            #[inline(always)]
            |window| window.select(cpu, offsets, None, lanes),
        ) {
            Some(batch) if batch.lanes() == lanes => Self::apply(bus, registers, &batch),
            _ if lanes == 0 => Ok(()),
            batch => {
                let lane = (lanes & !batch.map_or(0, |batch| batch.lanes())).trailing_zeros();
                let offset = offsets[lane as usize % LANES].wrapping_add(shift);
                let limit = (bus.lds.span().end - bus.lds.span().start) as u32;
                Err(bus.fail(FaultKind::Lds { offset, size: T::SIZE, write: WRITE, limit, lane }))
            }
        }
    }

    /// The first lane that is left finds its allocation, and takes along all others that are in it.
    #[inline(always)]
    pub(super) fn linear(
        cpu: impl Cpu,
        bus: &mut Bus<'_>,
        registers: &mut Registers<'_>,
        wave: u32,
        Addresses { origin, lows, highs, mut lanes }: Addresses<'_>,
    ) -> Outcome {
        let step = registers.step;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % LANES;
            let (low, high) = (lows[lane], highs[lane]);
            if matches!(high, SHARED | PRIVATE) && step.space == Space::Flat {
                lanes &= !cpu.apart(
                    #[inline(always)]
                    || {
                        let alike = lanes
                            & cpu.lanes_where(
                                #[inline(always)]
                                |lane| highs[lane] == high,
                            );
                        match high {
                            SHARED => Self::lds(cpu, bus, registers, lows, alike),
                            _ => Self::private(
                                cpu,
                                bus,
                                registers,
                                bus.block(wave),
                                lows,
                                step.immediate,
                                alike,
                            ),
                        }
                        .map(|()| alike)
                    },
                )?;
                continue;
            }
            let address = origin.wrapping_add(u64::from(high) << 32 | u64::from(low));
            let memory = bus.around(step, address);
            let Some(window) = memory.window(address, low) else {
                return Err(bus.refuse(memory, address, T::SIZE, WRITE, lane));
            };
            let batch = window.select(cpu, lows, Some((highs, high)), lanes);
            Self::apply(bus, registers, &batch)?;
            lanes &= !batch.lanes();
        }
        Ok(())
    }

    /// Each lane's item is at its offset plus `shift` in its own part of `block`.
    #[inline(always)]
    fn private(
        cpu: impl Cpu,
        bus: &mut Bus<'_>,
        registers: &mut Registers<'_>,
        block: Live<'_>,
        offsets: &Vector,
        shift: u32,
        lanes: u64,
    ) -> Outcome {
        let (start, limit) =
            (block.span().start, ((block.span().end - block.span().start) / LANES as u64) as u32);
        let offset = |lane: usize| offsets[lane].wrapping_add(shift);
        let room = limit.saturating_sub(T::SIZE - 1);
        // Most private accesses are to a variable or a spill, which is one layer.
        let first = lanes.trailing_zeros() as usize % LANES;
        if T::SIZE <= 4
            && lanes == registers.lanes
            && offset(first) < room
            && offset(first) % 4 + T::SIZE <= 4
            && (std::ptr::eq(offsets, &registers.table[Slot::ZERO])
                || lanes
                    & cpu.lanes_where(
                        #[inline(always)]
                        |lane| offsets[lane] != offsets[first],
                    )
                    == 0)
            && let Some(window) = block.shifted_window(interleaved(offset(first), 0))
        {
            return match window.regular(cpu, &LANE_WORDS, lanes) {
                Some(batch) => Self::apply(bus, registers, &batch),
                None => Self::apply(bus, registers, &window.select(cpu, &LANE_WORDS, None, lanes)),
            };
        }
        let outside = lanes
            & cpu.lanes_where(
                #[inline(always)]
                |lane| offset(lane) >= room,
            );
        if outside != 0 {
            return Err(bus.fail(FaultKind::Scratch {
                write: WRITE,
                limit,
                lane: outside.trailing_zeros(),
            }));
        }
        let is_scattered = T::SIZE > 4
            || lanes
                & cpu.lanes_where(
                    #[inline(always)]
                    |lane| offset(lane) % 4 + T::SIZE > 4,
                )
                != 0;
        // Items that do not lie in one word are gathered here, side by side.
        let mut gathered = None;
        if is_scattered {
            gathered = Some([Vector::ZERO; 4]);
        }
        let (memory, places) = match &mut gathered {
            Some(buffer) => {
                let bytes = bytemuck::must_cast_slice_mut(buffer);
                each_piece(bytes, T::SIZE, offset, lanes, |place, piece| {
                    block.read(start + place, piece)
                });
                (Live::of_bytes(bytes), Vector::from_fn(|lane| lane as u32 * T::SIZE))
            }
            None => (
                block,
                Vector::from_fn(
                    #[inline(always)]
                    |lane| interleaved(offset(lane), lane),
                ),
            ),
        };
        if let Some(window) = memory.shifted_window(0) {
            Self::apply(bus, registers, &window.select(cpu, &places, None, lanes))?;
        }
        if WRITE && let Some(buffer) = &mut gathered {
            let bytes = bytemuck::must_cast_slice_mut(buffer);
            each_piece(bytes, T::SIZE, offset, lanes, |place, piece| {
                block.write(start + place, piece)
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn private_or_buffer(
        cpu: impl Cpu,
        wave: &mut Wave,
        step: &Step,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        let (lanes, number, source) = (wave.exec(), wave.number, step.sources[0]);
        let (block, scalar_offset) = (bus.block(number), wave.read(step.scalars[1], 1) as u32);
        let buffer = Descriptor::read(wave, step.scalars[0].register);
        let (table, result) = wave.vectors.split();
        let registers = &mut Registers { table, step, result, lanes };
        let (indices, offsets, private_shift) = match step.space {
            Space::Buffer { indexed, offset } => {
                // A stack pointer counts the bytes of all lanes.
                let is_private = buffer.is_private(block) && !indexed && scalar_offset % LAYER == 0;
                let offsets = if offset { source.word(indexed.into()) } else { Slot::ZERO };
                let shift = is_private.then_some((scalar_offset as i32 / LANES as i32) as u32);
                (indexed.then(|| &table[source]), &table[offsets], shift)
            }
            _ => (None, &table[source], Some(scalar_offset)),
        };
        if let Some(shift) = private_shift {
            return Self::private(
                cpu,
                bus,
                registers,
                block,
                offsets,
                shift.wrapping_add(step.immediate),
                lanes,
            );
        }
        let (mut lows, mut highs) = (Vector::ZERO, Vector::ZERO);
        let lanes = lanes & buffer.locate(indices, offsets, step.immediate, &mut lows, &mut highs);
        // Lanes that are out of range read zero, and write nothing.
        registers.result.iter_mut().take(T::WORDS).for_each(|word| **word = Vector::ZERO);
        let origin = buffer.base + u64::from(scalar_offset);
        Self::linear(
            cpu,
            bus,
            registers,
            number,
            Addresses { origin, lows: &lows, highs: &highs, lanes },
        )
    }
}

#[inline(always)]
fn interleaved(offset: u32, lane: usize) -> u32 {
    (offset / 4).wrapping_mul(LAYER) | (4 * lane as u32) | (offset % 4)
}

/// Calls `copy` with each run of bytes of each lane's item: its place in the block, and in `items`.
#[inline(always)]
fn each_piece(
    items: &mut [u8],
    size: u32,
    offset: impl Fn(usize) -> u32,
    lanes: u64,
    copy: impl Fn(u64, &mut [u8]) -> Option<()>,
) {
    for lane in each_lane(lanes) {
        let item = &mut items[lane * size as usize..][..size as usize];
        let place = |index: usize| interleaved(offset(lane) + index as u32, lane).into();
        if (offset(lane) | size).is_multiple_of(4) {
            item.as_chunks_mut::<4>()
                .0
                .iter_mut()
                .enumerate()
                .for_each(|(word, it)| _ = copy(place(4 * word), it));
        } else {
            item.as_chunks_mut::<1>()
                .0
                .iter_mut()
                .enumerate()
                .for_each(|(byte, it)| _ = copy(place(byte), it));
        }
    }
}

/// A buffer resource.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pub(super) base: u64,
    pub(super) stride: u32,
    pub(super) records: u32,
    /// How many records are interleaved, if any are.
    swizzle: Option<u32>,
    adds_lane: bool,
}

impl Descriptor {
    #[inline(always)]
    pub(super) fn read(wave: &Wave, register: u8) -> Self {
        let (first, last) = (wave.pair(register), wave.word(register + 3));
        Self {
            base: first << 16 >> 16,
            stride: (first >> 48) as u32 & 0x3fff,
            records: wave.word(register + 2),
            swizzle: (first >> 63 != 0).then_some(8 << (last >> 21 & 3)),
            adds_lane: last >> 23 & 1 != 0,
        }
    }

    fn is_private(self, block: Live<'_>) -> bool {
        self.base == block.span().start && self.swizzle == Some(LANES as u32) && self.adds_lane
    }

    /// Works out each lane's distance from the base, and returns the lanes that are in range.
    fn locate(
        self,
        indices: Option<&Vector>,
        offsets: &Vector,
        shift: u32,
        lows: &mut Vector,
        highs: &mut Vector,
    ) -> u64 {
        let mut in_range = 0;
        for lane in 0..LANES {
            let (index, offset) =
                (indices.map_or(0, |it| it[lane]), offsets[lane].wrapping_add(shift));
            let checked = if indices.is_some() && self.stride != 0 { index } else { offset };
            in_range |= u64::from(self.adds_lane || checked < self.records) << lane;
            let index = u64::from(index) + if self.adds_lane { lane as u64 } else { 0 };
            let (stride, offset) = (u64::from(self.stride), u64::from(offset));
            let distance = match self.swizzle.map(u64::from) {
                Some(count) => {
                    (index / count * stride + (offset & !3)) * count
                        + index % count * 4
                        + offset % 4
                }
                None => index * stride + offset,
            };
            (lows[lane], highs[lane]) = (distance as u32, (distance >> 32) as u32);
        }
        in_range
    }
}
