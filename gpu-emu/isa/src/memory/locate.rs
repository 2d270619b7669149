//! What an access is going to do, for an observer. Nothing here touches memory or changes a register.

use offlane_arch::Atomic;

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
    pub of: LaneAddresses,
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

/// An address for each lane that takes part in an access.
///
/// As a rule they are *near*: each is a word's distance from the least. Two accesses of the same shape
/// then have equal distances, wherever they go and whatever their idle lanes hold.
#[derive(Clone, Debug)]
pub struct LaneAddresses {
    origin: u64,
    /// The greatest distance, if they are near.
    extent: u32,
    lows: Vector,
    highs: Option<Vector>,
}

impl LaneAddresses {
    /// Those of `lanes`, among any `addresses`.
    pub fn new(addresses: &[u64; LANES], lanes: u64) -> Self {
        let [lows, highs] =
            [0, 32].map(|at| Vector::from_fn(|lane| (addresses[lane] >> at) as u32));
        let mut of = Addresses::none().of;
        of.set_pairs(0, &lows, &highs, lanes);
        of
    }

    /// That of one lane.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u64 {
        let high = self.highs.as_ref().map_or(0, |highs| highs[lane]);
        self.origin.wrapping_add(u64::from(high) << 32 | u64::from(self.lows[lane])) & !MIRROR
    }

    /// If they are near, the least of them and each lane's distance from it.
    #[inline(always)]
    pub fn near(&self) -> Option<(u64, &Vector)> {
        self.highs.is_none().then_some((self.origin & !MIRROR, &self.lows))
    }

    /// The low word of each.
    #[inline(always)]
    pub fn low_words(&self) -> Vector {
        Vector::from_fn(
            #[inline(always)]
            |lane| self.lows[lane].wrapping_add(self.origin as u32),
        )
    }

    /// A range that holds them all.
    #[inline(always)]
    pub fn bounds(&self) -> (u64, u64) {
        match self.near() {
            Some((least, _)) => (least, least.saturating_add(self.extent.into())),
            None => (0, u64::MAX),
        }
    }

    /// Each of `lanes` gets `origin` plus the sum of its `own` word and `shift`, which wraps.
    #[inline(always)]
    fn set_words(&mut self, origin: u64, own: &Vector, shift: u32, lanes: u64) {
        if lanes & lanes.wrapping_sub(1) == 0 {
            let only = own[lanes.trailing_zeros() as usize % LANES].wrapping_add(shift);
            self.origin = origin.wrapping_add(only.into());
            return;
        }
        let mut filled;
        let own = if lanes == u64::MAX {
            own
        } else {
            filled = Vector([own[lanes.trailing_zeros() as usize % LANES]; LANES]);
            filled.blend(own, lanes);
            &filled
        };
        let (mut least, mut greatest) = (u32::MAX, 0);
        for word in &own.0 {
            (least, greatest) =
                (least.min(word.wrapping_add(shift)), greatest.max(word.wrapping_add(shift)));
        }
        for lane in 0..LANES {
            self.lows[lane] = own[lane].wrapping_add(shift.wrapping_sub(least));
        }
        (self.origin, self.extent) = (origin.wrapping_add(least.into()), greatest - least);
    }

    /// Each of `lanes` gets `origin` plus its own pair of words.
    #[inline(always)]
    fn set_pairs(&mut self, origin: u64, lows: &Vector, highs: &Vector, lanes: u64) {
        match common(highs, lanes) {
            Some(high) => {
                self.set_words(origin.wrapping_add(u64::from(high) << 32), lows, 0, lanes)
            }
            None => (self.origin, self.lows, self.highs) = (origin, *lows, Some(*highs)),
        }
    }
}

/// The word that all of `lanes` have, if there is one.
#[inline(always)]
fn common(words: &Vector, lanes: u64) -> Option<u32> {
    let first = words[lanes.trailing_zeros() as usize % LANES];
    let differ = |words: &Vector| words.iter().fold(0, |all, word| all | word ^ first) != 0;
    if lanes & lanes.wrapping_sub(1) != 0 && differ(words) {
        let mut filled = Vector([first; LANES]);
        filled.blend(words, lanes);
        return (!differ(&filled)).then_some(first);
    }
    Some(first)
}

impl Addresses {
    #[inline(always)]
    pub(crate) fn none() -> Self {
        Self {
            of: LaneAddresses { origin: 0, extent: 0, lows: Vector::ZERO, highs: None },
            global: 0,
            lds: 0,
            beyond_lds: 0,
            private: 0,
            scratch: 0,
            changing: u64::MAX,
        }
    }

    /// Fills in what was [`Self::none`]. It works in place, since a copy would cost as much again.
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
        // Every near access ends in the one call below, which keeps this code small.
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

    /// For lanes whose upper words differ, which may even go to different kinds of memory.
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
