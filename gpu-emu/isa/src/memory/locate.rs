//! What an access is going to do, for an observer. Nothing here touches memory or changes a register.

use super::buffer::Buffer;
use super::bus::Bus;
use super::route::{PRIVATE, SHARED};
use super::spec::{AccessSpec, Addressing};
use super::{atomic, scalar};
use crate::cpu::Cpu;
use crate::ir::Action;
use crate::lanes::{LANES, Vector, each_lane};
use crate::machine::MIRROR;
use crate::state::{Slot, Wave};

/// Where the lanes of one access go. The scalar unit counts as lane 0.
///
/// No lane is in two of `global`, `lds`, `private` and `scratch`. One that is out of a buffer's range is in none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Addresses {
    /// For each lane, the first byte of its item. The masks say what that means.
    pub of: [u64; LANES],
    /// The lanes that have an address of the host's.
    pub global: u64,
    /// The lanes that have an offset into LDS.
    pub lds: u64,
    /// Those of `lds` that are beyond what the group has, and so read zero and write nothing.
    pub beyond_lds: u64,
    /// The lanes that have an offset into their own private memory.
    pub private: u64,
    /// The lanes that have the host's address of some of the group's private memory, as GCC's stacks do.
    pub scratch: u64,
    /// The lanes of a store or an update that would change what is there now. Unless a hook has asked
    /// for [`CHANGES`](crate::Hooks::CHANGES), that is taken to be all of them.
    pub changing: u64,
}

#[inline(always)]
pub(crate) fn locate(cpu: impl Cpu, wave: &Wave, spec: &AccessSpec, bus: &Bus<'_>) -> Addresses {
    let (global, lds, beyond_lds, private, scratch) = Default::default();
    let mut found =
        Addresses { of: [0; LANES], global, lds, beyond_lds, private, scratch, changing: u64::MAX };
    let (table, lanes) = (&*wave.vectors, wave.exec());
    let lows = &table[spec.addr];
    match spec.addressing {
        Addressing::Lds => found.lds = found.offsets(lows, spec.offset, lanes),
        Addressing::Scratch => {
            found.private = found.offsets(lows, spec.soffset(wave).wrapping_add(spec.offset), lanes)
        }
        Addressing::Based => found.linear(spec.origin(wave), lows, &table[Slot::ZERO], lanes),
        Addressing::Global => {
            found.linear(spec.origin(wave), lows, &table[spec.addr.word(1)], lanes)
        }
        Addressing::Flat => {
            let highs = &table[spec.addr.word(1)];
            found.lds = lanes
                & cpu.lanes_where(
                    #[inline(always)]
                    |lane| highs[lane] == SHARED,
                );
            found.private = lanes
                & cpu.lanes_where(
                    #[inline(always)]
                    |lane| highs[lane] == PRIVATE,
                );
            found.linear(spec.origin(wave), lows, highs, lanes & !(found.lds | found.private));
            for lane in each_lane(found.lds | found.private) {
                found.of[lane] = lows[lane].wrapping_add(spec.offset).into();
            }
        }
        Addressing::BufferOffset | Addressing::BufferIndex | Addressing::BufferBoth => {
            let buffer = Buffer::read(wave, spec);
            match buffer.private_shift(spec, bus.private) {
                Some(shift) => found.private = found.offsets(lows, shift, lanes),
                None => {
                    let distances = &buffer.distances(cpu, spec, table);
                    found.linear(
                        distances.origin,
                        &distances.lows,
                        &distances.highs,
                        lanes & distances.in_range,
                    );
                }
            }
        }
        Addressing::ScalarGlobal | Addressing::ScalarScratch | Addressing::ScalarBuffer => {
            let (address, size) = scalar::locate(wave, spec, spec.size.into());
            (found.of[0], found.global) = (address & !MIRROR, (size == spec.size.into()).into());
        }
    }
    let (start, size, of) = (bus.scratch.span().start, bus.scratch.size(), &found.of);
    if found.global != 0 && size != 0 {
        found.scratch = found.global
            & cpu.lanes_where(
                #[inline(always)]
                |lane| of[lane].wrapping_sub(start) < size,
            );
        found.global &= !found.scratch;
    }
    if found.lds != 0 {
        let room = (bus.lds.size() as u32 + 1).saturating_sub(spec.size.into());
        found.beyond_lds = found.lds
            & cpu.lanes_where(
                #[inline(always)]
                |lane| of[lane] as u32 >= room,
            );
    }
    found
}

impl Addresses {
    #[inline(always)]
    fn offsets(&mut self, own: &Vector, shift: u32, lanes: u64) -> u64 {
        for lane in 0..LANES {
            self.of[lane] = own[lane].wrapping_add(shift).into();
        }
        lanes
    }

    #[inline(always)]
    fn linear(&mut self, origin: u64, lows: &Vector, highs: &Vector, lanes: u64) {
        for lane in 0..LANES {
            self.of[lane] =
                origin.wrapping_add(u64::from(highs[lane]) << 32 | u64::from(lows[lane])) & !MIRROR;
        }
        self.global = lanes;
    }
}

/// The lanes whose store or update would change the values that have been loaded into `old`.
#[inline(always)]
pub(crate) fn changing(
    cpu: impl Cpu,
    wave: &Wave,
    spec: &AccessSpec,
    action: Action,
    old: Slot,
) -> u64 {
    let (table, size) = (&wave.vectors, u32::from(spec.size));
    let mut differences = Vector::ZERO;
    if let Action::Update(operation) = action {
        let mask = u64::MAX >> (64 - 8 * size);
        for lane in each_lane(wave.exec()) {
            let [old, data, extra] = [old, spec.data[0], spec.data[1]].map(|slot| {
                (u64::from(table[slot.word(1)][lane]) << 32 | u64::from(table[slot][lane])) & mask
            });
            differences[lane] =
                (atomic::apply(operation, size, old, data, extra) & mask != old).into();
        }
    } else {
        let mask = u32::MAX >> (32 - 8 * size.min(4));
        for word in 0..size.div_ceil(4) as usize {
            let (old, new) = (&table[old.word(word)], &table[spec.data[0].word(word)]);
            differences = Vector::from_fn(
                #[inline(always)]
                |lane| differences[lane] | (old[lane] ^ new[lane]) & mask,
            );
        }
    }
    cpu.lanes_where(
        #[inline(always)]
        |lane| differences[lane] != 0,
    )
}
