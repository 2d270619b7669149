//! Computes the addresses and the effect of an access in advance, for instruments. Nothing here
//! touches memory or changes a register.

use offlane_arch::Atomic;

use super::buffer::Buffer;
use super::bus::Bus;
use super::route::{PRIVATE, SHARED};
use super::spec::{AccessSpec, Addressing};
use super::{atomic, scalar};
use crate::addresses::{Addresses, LaneAddresses, common};
use crate::cpu::Cpu;
use crate::ir::Action;
use crate::lanes::{Vector, each_lane};
use crate::state::{Slot, Wave};

impl Addresses {
    /// Fills in the addresses of an access. `self` must come from [`Self::none`]. This works in
    /// place, because returning a copy would double the cost.
    #[inline(always)]
    pub(crate) fn locate(&mut self, cpu: impl Cpu, wave: &Wave, spec: &AccessSpec, bus: &Bus<'_>) {
        self.route(cpu, wave, spec, bus);
        let ((least, greatest), of) = (self.of.bounds(), &self.of);
        let (start, size) = (bus.scratch.span().start, bus.scratch.size());
        if self.global != 0 && size != 0 && start <= greatest && least < start + size {
            self.scratch = among(self.global, |lane| of.lane(lane).wrapping_sub(start) < size);
            self.global &= !self.scratch;
        }
        let room = (bus.lds.size() + 1).saturating_sub(spec.size.into());
        if self.lds != 0 && greatest >= room {
            let offsets = of.low_words();
            self.beyond_lds = self.lds
                & cpu.lanes_where(
                    #[inline(always)]
                    |lane| offsets[lane] >= room as u32,
                );
        }
    }

    #[inline(always)]
    fn route(&mut self, cpu: impl Cpu, wave: &Wave, spec: &AccessSpec, bus: &Bus<'_>) {
        let (table, lanes) = (&*wave.vectors, wave.exec());
        let lows = &table[spec.addr];
        // All accesses with near addresses share the one call of `set_words` below, which keeps
        // this code small.
        let (memory, origin, own, shift) = match spec.addressing {
            Addressing::Lds => (&mut self.lds, 0, lows, spec.offset),
            Addressing::Scratch => {
                (&mut self.private, 0, lows, spec.soffset(wave).wrapping_add(spec.offset))
            }
            Addressing::Based => (&mut self.global, spec.origin(wave), lows, 0),
            Addressing::Global | Addressing::Flat => {
                let (highs, is_flat) =
                    (&table[spec.addr.word(1)], spec.addressing == Addressing::Flat);
                match common(highs, lanes) {
                    Some(SHARED) if is_flat => (&mut self.lds, 0, lows, spec.offset),
                    Some(PRIVATE) if is_flat => (&mut self.private, 0, lows, spec.offset),
                    Some(high) => {
                        let origin = spec.origin(wave).wrapping_add(u64::from(high) << 32);
                        (&mut self.global, origin, lows, 0)
                    }
                    None => return self.route_each_lane(wave, spec, lows, highs),
                }
            }
            Addressing::BufferOffset | Addressing::BufferIndex | Addressing::BufferBoth => {
                let buffer = Buffer::read(wave, spec);
                let Some(shift) = buffer.private_shift(spec, bus.private) else {
                    let it = buffer.distances(cpu, spec, table);
                    self.global = lanes & it.in_range;
                    return self.of.set_pairs(it.origin, &it.lows, &it.highs, self.global);
                };
                (&mut self.private, 0, lows, shift)
            }
            Addressing::ScalarGlobal | Addressing::ScalarScratch | Addressing::ScalarBuffer => {
                let (address, size) = scalar::locate(wave, spec, spec.size.into());
                (self.of.origin, self.global) = (address, (size == spec.size.into()).into());
                return;
            }
        };
        *memory = lanes;
        self.of.set_words(origin, own, shift, lanes);
    }

    /// The slow path for lanes whose addresses differ in the upper word. They may even go to
    /// different kinds of memory.
    #[cold]
    fn route_each_lane(&mut self, wave: &Wave, spec: &AccessSpec, lows: &Vector, highs: &Vector) {
        if spec.addressing == Addressing::Flat {
            self.lds = among(wave.exec(), |lane| highs[lane] == SHARED);
            self.private = among(wave.exec(), |lane| highs[lane] == PRIVATE);
        }
        self.global = wave.exec() & !(self.lds | self.private);
        let origin = spec.origin(wave);
        let address = |lane: usize| match self.global >> lane & 1 {
            0 => lows[lane].wrapping_add(spec.offset).into(),
            _ => origin.wrapping_add(u64::from(highs[lane]) << 32 | u64::from(lows[lane])),
        };
        self.of = LaneAddresses::new(&std::array::from_fn(address), wave.exec());
    }
}

fn among(lanes: u64, test: impl Fn(usize) -> bool) -> u64 {
    each_lane(lanes).filter(|&lane| test(lane)).map(|lane| 1 << lane).sum()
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
    let is_sum = matches!(action, Action::Update(Atomic::Add | Atomic::Subtract | Atomic::Xor));
    if let Action::Update(operation) = action
        && !is_sum
    {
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
            // A sum changes any value, unless it adds zero.
            let old = if is_sum { Slot::ZERO } else { old.word(word) };
            let (old, new) = (&table[old], &table[spec.data[0].word(word)]);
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
