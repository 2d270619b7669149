//! Carrying undefined bytes between memory and a wave's registers, and noticing where they matter.

use foldhash::HashMap;
use offlane_isa::ir::{Access, Operation, Reg};
use offlane_isa::{Addresses, Context, LANES, Vector, WaveView, each_lane};

use super::probe;
use super::taint::{Taint, Taints};
use crate::access::Gaps;
use crate::problem::{Misuse, Origin};

/// What is undefined in one wave.
#[derive(Default)]
pub(crate) struct Undefined {
    taints: Taints,
    /// By the key of its byte of private memory.
    spilled: HashMap<u64, Spilled>,
    /// The address of the instruction whose temporaries may be tainted.
    pc: u64,
}

/// An undefined byte of private memory.
#[derive(Clone, Copy)]
struct Spilled {
    bits: u8,
    is_computed: bool,
    origin: Origin,
}

/// The bytes of a group's LDS that were computed from undefined data, with where that came from. Idle
/// lanes often leave such values there, so they matter only if they get further.
pub(crate) type Computed = HashMap<u64, Origin>;

/// Undefined data has mattered to `lane`.
pub(crate) struct Use {
    pub(crate) misuse: Misuse,
    pub(crate) lane: u32,
    pub(crate) origin: Origin,
}

impl Undefined {
    /// Whether nothing is undefined, so that only a load of undefined data needs to be followed.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.taints.is_empty() && self.spilled.is_empty()
    }

    /// While this is so, every operation must be followed.
    pub(crate) fn is_in_registers(&self) -> bool {
        !self.taints.is_empty()
    }

    /// `operation` is about to run.
    pub(crate) fn operation(
        &mut self,
        wave: &mut Context<'_>,
        operation: &Operation,
    ) -> Option<Use> {
        if std::mem::replace(&mut self.pc, wave.pc()) != wave.pc() {
            self.taints.clear(Reg::is_temporary);
        }
        if let Operation::Access(access) = operation {
            return self.address(wave, access);
        } else if operation.is_indirect() {
            // Registers that M0 chooses are not followed, and forgetting raises no false alarm.
            self.taints.clear(|_| true);
        }
        let followed = probe::follow(&mut self.taints, wave, operation);
        let (lane, origin) = followed.map_err(|fault| wave.fail(fault)).ok()??;
        Some(Use { misuse: Misuse::Branch, lane, origin })
    }

    fn address(&mut self, wave: &WaveView<'_>, access: &Access) -> Option<Use> {
        let (lanes, mut first) = (lanes_of(wave, access), None);
        // Of a buffer resource, only the base is an address.
        let base = access.base.regs().take(2);
        for reg in access.addr.regs().chain(base).chain(access.soffset.regs()) {
            if let Some(&taint) = self.taints.get(reg).filter(|it| it.lanes() & lanes != 0) {
                let lane = (taint.lanes() & lanes).trailing_zeros();
                first.get_or_insert(Use { misuse: Misuse::Address, lane, origin: taint.origin });
                self.taints.set(reg, lanes, None);
            }
        }
        first
    }

    /// A store or an update is about to happen, which `copies` its data or else computes with it. Sets
    /// the bytes of shared memory that it `leaves` undefined. Returns the first use of a computed value
    /// in global memory, and the first in LDS.
    pub(crate) fn store(
        &mut self,
        access: &Access,
        addresses: &Addresses,
        copies: bool,
        leaves: &mut Gaps,
        in_lds: &mut Computed,
    ) -> [Option<Use>; 2] {
        let mut uses = [None, None];
        for byte in 0..access.size {
            let taint =
                access.data[0].part(byte / 4, 1).first().and_then(|reg| self.taints.get(reg));
            let spilled = |lane: usize| {
                let Taint { bits, computed, origin } = taint?;
                let bits = (bits[lane] >> (8 * (byte % 4))) as u8;
                let is_computed = computed >> lane & 1 != 0 || !copies;
                (bits != 0).then_some(Spilled { bits, is_computed, origin: *origin })
            };
            for lane in each_lane(addresses.private | addresses.scratch) {
                match spilled(lane) {
                    Some(it) => self.spilled.insert(key(addresses, lane, byte), it),
                    None => self.spilled.remove(&key(addresses, lane, byte)),
                };
            }
            for lane in each_lane(addresses.global | addresses.lds & !addresses.beyond_lds) {
                let (is_lds, at) =
                    (addresses.lds >> lane & 1 != 0, addresses.of.lane(lane) + u64::from(byte));
                match spilled(lane) {
                    Some(Spilled { is_computed: true, origin, .. }) => {
                        let is_kept = is_lds && copies;
                        uses[usize::from(is_kept)].get_or_insert(Use {
                            misuse: Misuse::Value,
                            lane: lane as u32,
                            origin,
                        });
                        if is_kept {
                            leaves.add(lane, byte.into());
                            in_lds.insert(at, origin);
                        }
                    }
                    // A byte with a bit-field that is set counts as defined.
                    Some(Spilled { bits: u8::MAX, .. }) => {
                        leaves.add(lane, byte.into());
                        if is_lds {
                            in_lds.remove(&at);
                        }
                    }
                    _ => {}
                }
            }
        }
        uses
    }

    /// An access has put its result in registers, and found these bytes of shared memory `undefined`.
    pub(crate) fn load(
        &mut self,
        wave: &WaveView<'_>,
        access: &Access,
        addresses: &Addresses,
        undefined: &Gaps,
        in_lds: &Computed,
    ) {
        let is_defined = undefined.is_empty();
        self.pc = wave.pc();
        for (word, reg) in (0..).zip(access.dst.regs()) {
            let (mut bits, mut computed, mut first) = (Vector::ZERO, 0, None);
            for byte in (4 * word..access.size).take(4) {
                for lane in each_lane(if is_defined { 0 } else { addresses.global | addresses.lds })
                {
                    if undefined.has(lane, byte.into()) {
                        bits[lane] |= 0xff << (8 * (byte % 4));
                        let own = origin(wave, addresses, lane, byte);
                        let earlier = in_lds.get(&own.address).filter(|_| own.is_lds);
                        computed |= u64::from(earlier.is_some()) << lane;
                        first.get_or_insert(*earlier.unwrap_or(&own));
                    }
                }
                for lane in each_lane(addresses.private | addresses.scratch) {
                    if let Some(it) = self.spilled.get(&key(addresses, lane, byte)) {
                        bits[lane] |= u32::from(it.bits) << (8 * (byte % 4));
                        computed |= u64::from(it.is_computed) << lane;
                        first.get_or_insert(it.origin);
                    }
                }
            }
            if !reg.is_vector() {
                bits = Vector([bits[0]; LANES]);
            }
            let lanes = if reg.is_temporary() { u64::MAX } else { lanes_of(wave, access) };
            self.taints.set(reg, lanes, first.map(|origin| Taint { bits, computed, origin }));
        }
    }
}

impl Use {
    /// Arithmetic on an item that is wholly undefined stores a value computed from it. One that is only
    /// partly undefined is how a byte is updated. What has been reported counts as defined.
    pub(crate) fn of_update(
        wave: &WaveView<'_>,
        access: &Access,
        addresses: &Addresses,
        old: &mut Gaps,
    ) -> Option<Self> {
        let lane = old.whole(access.size)?;
        old.clear();
        Some(Self {
            misuse: Misuse::Value,
            lane: lane as u32,
            origin: origin(wave, addresses, lane, 0),
        })
    }
}

fn lanes_of(wave: &WaveView<'_>, access: &Access) -> u64 {
    if access.space.is_scalar() { u64::MAX } else { wave.exec() }
}

/// Names a byte of a private item: by the host's address, or by a lane and an offset, which no such address equals.
fn key(addresses: &Addresses, lane: usize, byte: u8) -> u64 {
    let own = (addresses.private >> lane & 1) * (1 << 63 | (lane as u64) << 40);
    (addresses.of.lane(lane) + u64::from(byte)) | own
}

fn origin(wave: &WaveView<'_>, addresses: &Addresses, lane: usize, byte: u8) -> Origin {
    Origin {
        pc: wave.pc(),
        address: addresses.of.lane(lane) + u64::from(byte),
        is_lds: addresses.lds >> lane & 1 != 0,
    }
}
