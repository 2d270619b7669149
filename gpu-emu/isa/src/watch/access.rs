//! Showing a memory step to the observer, and carrying undefined bytes between memory and registers.

use super::taint::{Register, Taint};
use super::{Access, AccessKind, Event, Misuse, Origin, Watched};
use crate::memory::{self, Atomic, Bus, Space};
use crate::registers::{LANES, Slot, Vector, each_lane};
use crate::step::{Outcome, Step};
use crate::wave::Wave;
use crate::{FaultKind, PRIVATE_APERTURE};

/// From one word of a lane's private memory to its next.
const LAYER: u64 = 4 * LANES as u64;

/// An undefined byte of private memory.
#[derive(Clone, Copy)]
pub(super) struct Spilled {
    bits: u8,
    is_computed: bool,
    origin: Origin,
}

/// Where the lanes of a step go.
struct Places {
    /// The host's addresses, but offsets for the lanes in `lds`.
    addresses: [u64; LANES],
    global: u64,
    lds: u64,
    private: u64,
    /// Those private lanes whose words lie a layer apart.
    interleaved: u64,
    digests: Vector,
}

impl Places {
    /// `None` if the step is going to fault.
    fn of(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Option<Self> {
        let addresses = memory::addresses(wave, step, bus)?;
        let mut places = Self {
            addresses,
            global: 0,
            lds: 0,
            private: 0,
            interleaved: 0,
            digests: Vector::ZERO,
        };
        let (lds, scratch) = bus.own_spans();
        for (lane, address) in places.addresses.iter_mut().enumerate() {
            if lds.contains(*address) {
                *address -= lds.start;
                places.lds |= 1 << lane;
            } else if scratch.contains(*address) {
                places.private |= 1 << lane;
            } else if *address != 0 {
                places.global |= 1 << lane;
            }
        }
        let highs = &wave.vectors[step.sources[0].word(1)];
        let is_interleaved = |&lane: &usize| match step.space {
            Space::Flat => u64::from(highs[lane]) << 32 == PRIVATE_APERTURE,
            space => matches!(space, Space::Private | Space::Buffer { .. }),
        };
        places.interleaved =
            each_lane(places.private).filter(is_interleaved).map(|it| 1 << it).sum();
        Some(places)
    }

    /// The host's address of one byte of a private item.
    fn byte(&self, lane: usize, index: u64) -> u64 {
        let address = self.addresses[lane];
        if self.interleaved >> lane & 1 == 0 {
            return address + index;
        }
        let offset = address % 4 + index;
        address - address % 4 + offset / 4 * LAYER + offset % 4
    }

    fn accesses(
        &self,
        step: &Step,
        kind: AccessKind,
        changing: u64,
    ) -> impl Iterator<Item = Access<'_>> {
        let (is_scalar, size) = (step.space == Space::Scalar, step.size.into());
        let parts = [(false, self.global), (true, self.lds)].into_iter().filter(|part| part.1 != 0);
        parts.map(move |(is_lds, lanes)| Access {
            kind,
            is_lds,
            is_scalar,
            is_swap: is_swap(step.atomic),
            size,
            lanes,
            changing: changing & lanes,
            digests: &self.digests,
            addresses: &self.addresses,
        })
    }
}

/// The first word of what a step stores, and of what it loads.
fn data_and_result(step: &Step) -> [Register; 2] {
    match step.space {
        Space::Scalar => [Register::Scalar(step.scalar_result); 2],
        _ => [step.sources[1], step.result].map(Register::Vector),
    }
}

impl Watched<'_> {
    pub(super) fn access(
        &mut self,
        kind: AccessKind,
        wave: &mut Wave,
        step: &Step,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        let lanes = if step.space == Space::Scalar { u64::MAX } else { wave.exec() };
        self.check_address(step, lanes);
        let Some(mut places) = Places::of(wave, step, bus) else {
            return step.handler.call(wave, step, bus);
        };
        self.check_private(kind, &places, wave, step, bus)?;
        let mut undefined = [0; LANES];
        if let AccessKind::Load | AccessKind::Poll = kind {
            step.handler.call(wave, step, bus)?;
            self.read(kind, &places, step, &mut undefined);
            self.taint_result(&places, step, lanes, &undefined);
            return Ok(());
        }
        let is_shared = places.global | places.lds != 0;
        let changing = if is_shared { memory::changing(wave, step, kind, bus) } else { 0 };
        places.digests = digests(wave, step);
        let left = self.leave(kind, &places, step);
        if kind != AccessKind::Store {
            self.read(kind, &places, step, &mut undefined);
            self.check_update(&places, step, &mut undefined);
        }
        for access in places.accesses(step, kind, changing) {
            self.observer.write(self.wave.site(step.address), &access, &left);
        }
        step.handler.call(wave, step, bus)?;
        if kind == AccessKind::Exchange {
            self.taint_result(&places, step, lanes, &undefined);
            for Access { is_lds, .. } in places.accesses(step, kind, 0) {
                self.notice(step.address, Event::Exchanged { is_lds });
            }
        }
        Ok(())
    }

    fn read(
        &mut self,
        kind: AccessKind,
        places: &Places,
        step: &Step,
        undefined: &mut [u64; LANES],
    ) {
        for access in places.accesses(step, kind, 0) {
            self.observer.read(self.wave.site(step.address), &access, undefined);
        }
    }

    fn check_address(&mut self, step: &Step, lanes: u64) {
        if self.wave.taints.is_empty() {
            return;
        }
        let own = Register::Vector(step.sources[0]);
        let [base, offset] = step.scalars.map(|scalar| Register::Scalar(scalar.register));
        let high = matches!(step.space, Space::Global | Space::Flat).then(|| own.word(1));
        for register in [own, base, base.word(1), offset].into_iter().chain(high) {
            if let Some(&taint) =
                self.wave.taints.get(register).filter(|it| it.lanes() & lanes != 0)
            {
                self.misuse(step, Misuse::Address, taint.lanes() & lanes, taint.origin);
                self.wave.taints.set(register, lanes, None);
            }
        }
    }

    /// The hardware allots a little more than the kernel has asked for.
    fn check_private(
        &self,
        kind: AccessKind,
        places: &Places,
        wave: &Wave,
        step: &Step,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        let (start, limit) = (bus.block_start(wave.number), self.private_size);
        for lane in each_lane(places.interleaved) {
            let last = places.byte(lane, u64::from(step.size) - 1).wrapping_sub(start);
            if last / LAYER * 4 + last % 4 >= limit.into() {
                let write = !matches!(kind, AccessKind::Load | AccessKind::Poll);
                return Err(bus.fail(FaultKind::Scratch { write, limit, lane: lane as u32 }));
            }
        }
        Ok(())
    }

    /// The bytes that a store leaves undefined. What has been computed is reported instead, unless it
    /// only goes to private memory.
    fn leave(&mut self, kind: AccessKind, places: &Places, step: &Step) -> [u64; LANES] {
        let mut undefined = [0; LANES];
        if self.wave.taints.is_empty() && self.wave.spilled.is_empty() {
            return undefined;
        }
        let copies = kind == AccessKind::Store || is_swap(step.atomic);
        let mut culprit = None;
        for byte in 0..u64::from(step.size) {
            let taint = self.wave.taints.get(data_and_result(step)[0].word(byte as usize / 4));
            let spilled = |lane: usize| {
                let Taint { bits, computed, origin } = taint?;
                let bits = (bits[lane] >> (8 * (byte % 4))) as u8;
                let is_computed = computed >> lane & 1 != 0 || !copies;
                (bits != 0).then_some(Spilled { bits, is_computed, origin: *origin })
            };
            for lane in each_lane(places.private) {
                match spilled(lane) {
                    Some(it) => self.wave.spilled.insert(places.byte(lane, byte), it),
                    None => self.wave.spilled.remove(&places.byte(lane, byte)),
                };
            }
            for lane in each_lane(places.global | places.lds) {
                match spilled(lane) {
                    Some(it) if it.is_computed => _ = culprit.get_or_insert((lane, it.origin)),
                    // A byte with a bit-field that is set counts as defined.
                    Some(it) if it.bits == u8::MAX => undefined[lane] |= 1 << byte,
                    _ => {}
                }
            }
        }
        if let Some((lane, origin)) = culprit {
            self.misuse(step, Misuse::Value, 1 << lane, origin);
        }
        undefined
    }

    /// Arithmetic on an item that is wholly undefined stores a value computed from it. One that is
    /// only partly undefined is how a byte is updated.
    fn check_update(&mut self, places: &Places, step: &Step, undefined: &mut [u64; LANES]) {
        let whole = (1 << step.size) - 1;
        let culprit = undefined.iter().position(|&bytes| bytes == whole);
        if let Some(lane) = culprit.filter(|_| !is_swap(step.atomic)) {
            self.misuse(step, Misuse::Value, 1 << lane, origin(places, step, lane, whole));
            *undefined = [0; LANES];
        }
    }

    fn taint_result(&mut self, places: &Places, step: &Step, lanes: u64, undefined: &[u64; LANES]) {
        let is_defined = undefined.iter().fold(0, |all, bytes| all | bytes) == 0;
        if is_defined && self.wave.taints.is_empty() && self.wave.spilled.is_empty() {
            return;
        }
        for word in 0..usize::from(step.size.div_ceil(4)) {
            let (mut bits, mut computed, mut first) = (Vector::ZERO, 0, None);
            for byte in (4 * word as u64..step.size.into()).take(4) {
                for lane in each_lane(if is_defined { 0 } else { places.global | places.lds }) {
                    if undefined[lane] >> byte & 1 != 0 {
                        bits[lane] |= 0xff << (8 * (byte % 4));
                        first.get_or_insert(origin(places, step, lane, 1 << byte));
                    }
                }
                for lane in each_lane(places.private) {
                    if let Some(it) = self.wave.spilled.get(&places.byte(lane, byte)) {
                        bits[lane] |= u32::from(it.bits) << (8 * (byte % 4));
                        computed |= u64::from(it.is_computed) << lane;
                        first.get_or_insert(it.origin);
                    }
                }
            }
            if step.space == Space::Scalar {
                bits = Vector([bits[0]; LANES]);
            }
            let taint = first.map(|origin| Taint { bits, computed, origin });
            let register = data_and_result(step)[1].word(word);
            let is_temporary =
                matches!(register, Register::Vector(slot) if Slot::number(slot).is_none());
            self.wave.taints.set(register, if is_temporary { u64::MAX } else { lanes }, taint);
        }
    }
}

fn digests(wave: &Wave, step: &Step) -> Vector {
    let (mut digests, mask) = (Vector::ZERO, u32::MAX >> (32 - 8 * step.size.min(4)));
    for word in 0..step.size.div_ceil(4) {
        let data = match data_and_result(step)[0].word(word.into()) {
            Register::Vector(slot) => wave.vectors[slot],
            Register::Scalar(number) => Vector([wave.word(number); LANES]),
        };
        digests =
            Vector::from_fn(|lane| digests[lane].wrapping_mul(0x9e37_79b9) ^ data[lane] & mask);
    }
    digests
}

fn is_swap(operation: Atomic) -> bool {
    matches!(operation, Atomic::Swap | Atomic::CompareSwap | Atomic::CompareSwapFloat)
}

fn origin(places: &Places, step: &Step, lane: usize, bytes: u64) -> Origin {
    let address = places.addresses[lane] + u64::from(bytes.trailing_zeros());
    Origin { pc: step.address, address, is_lds: places.lds >> lane & 1 != 0 }
}
