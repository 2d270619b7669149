//! Carrying undefined bytes between memory and a wave's registers, and noticing where they matter.

use foldhash::HashMap;
use offlane_isa::ir::{Access, Action, Operation, Reg};
use offlane_isa::{Addresses, Context, LANES, Vector, WaveView, each_lane};

use super::idle::{Shuffle, Steered};
use super::probe;
use super::taint::{Taint, Taints};
use crate::access::Gaps;
use crate::problem::{Misuse, Origin};

/// Values from idle lanes are followed for this many operations after the last shuffle that gave one.
const SHUFFLE_REACH: u32 = 2048;

/// What is undefined in one wave.
#[derive(Default)]
pub(crate) struct Undefined {
    taints: Taints,
    /// By the key of its byte of private memory.
    spilled: HashMap<u64, Spilled>,
    /// The address of the instruction whose temporaries may be tainted.
    pc: u64,
    /// Whether the wave is at a shuffle that may read an idle lane.
    is_shuffling: bool,
    /// The operations since the last that did.
    since_shuffle: u32,
    steered: Option<Steered>,
    /// The lanes of the load at hand whose address has come from an idle lane.
    misdirected: Option<(u64, Origin)>,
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
        !self.is_in_registers() && self.spilled.is_empty()
    }

    /// While this is so, every operation must be followed.
    #[inline(always)]
    pub(crate) fn is_in_registers(&self) -> bool {
        !self.taints.is_empty() || self.is_shuffling || self.steered.is_some()
    }

    /// The wave is at a shuffle while some of its lanes are idle.
    pub(crate) fn expect_shuffle(&mut self) {
        self.is_shuffling = true;
    }

    /// Counts an operation towards the end of following what shuffles have given.
    pub(crate) fn age(&mut self) {
        self.since_shuffle = (self.since_shuffle + 1) % SHUFFLE_REACH;
        if self.since_shuffle == 0 {
            self.taints.clear_shuffled();
            self.spilled.retain(|_, it| it.origin.idle_lane.is_none());
            self.steered = None;
        }
    }

    /// `operation` is about to run. If it shuffles, `follows` says whether to follow the lanes that read
    /// an idle one.
    pub(crate) fn operation(
        &mut self,
        wave: &mut Context<'_>,
        operation: &Operation,
        follows: impl FnOnce(&WaveView<'_>, u64) -> bool,
    ) -> Option<Use> {
        if std::mem::replace(&mut self.pc, wave.pc()) != wave.pc() {
            self.taints.clear(Reg::is_temporary);
        }
        self.steered = self.steered.and_then(|it| it.before(wave, operation));
        if let Operation::Access(access) = operation {
            return self.address(wave, access);
        } else if operation.is_indirect() {
            // Registers that M0 chooses are not followed, and forgetting raises no false alarm.
            self.taints.clear(|_| true);
        }
        let followed = probe::follow(&mut self.taints, wave, operation);
        let diverged = followed.map_err(|fault| wave.fail(fault)).ok()?;
        // The others may write lanes that are not their own, as a spill of scalar registers does.
        if let Some(Steered { lanes, origin, .. }) = self.steered
            && let Operation::Lanewise { .. } | Operation::Copy { .. } = operation
        {
            for reg in probe::regs(&operation.results()).filter(|reg| reg.is_vector()) {
                self.taints.set(reg, lanes & wave.exec(), Some(Taint::whole(origin)));
            }
        }
        if self.is_shuffling
            && let Some(Shuffle { dst, lanes, origin }) = Shuffle::of(wave, operation)
        {
            self.is_shuffling = false;
            if lanes != 0 && follows(wave, lanes) {
                self.taints.set(dst, lanes, Some(Taint::whole(origin)));
                self.since_shuffle = 0;
            }
        }
        let (lanes, origin) = diverged?;
        if origin.idle_lane.is_some() && !matches!(operation, Operation::Branch { .. }) {
            let outermost = Steered { lanes, origin, exec: wave.exec(), has_set_exec: false };
            self.steered.get_or_insert(outermost).lanes |= lanes;
            return None;
        }
        Some(Use { misuse: Misuse::Branch, lane: lanes.trailing_zeros(), origin })
    }

    fn address(&mut self, wave: &WaveView<'_>, access: &Access) -> Option<Use> {
        let (lanes, mut first) = (lanes_of(wave, access), None);
        // Of a buffer resource, only the base is an address.
        let base = access.base.regs().take(2);
        for reg in access.addr.regs().chain(base).chain(access.soffset.regs()) {
            if let Some(&taint) = self.taints.get(reg).filter(|it| it.lanes() & lanes != 0) {
                if taint.origin.idle_lane.is_some() && access.action == Action::Load {
                    self.misdirected.get_or_insert((0, taint.origin)).0 |= taint.lanes() & lanes;
                    continue;
                }
                let lane = (taint.lanes() & lanes).trailing_zeros();
                first.get_or_insert(Use { misuse: Misuse::Address, lane, origin: taint.origin });
                self.taints.set(reg, lanes, None);
            }
        }
        first
    }

    /// A store or an update is about to happen, which `copies` its data or else computes with it. Sets
    /// the bytes of shared memory that it `leaves` undefined. Returns the first use of a computed value.
    pub(crate) fn store(
        &mut self,
        access: &Access,
        addresses: &Addresses,
        copies: bool,
        leaves: &mut Gaps,
        in_lds: &mut Computed,
    ) -> Option<Use> {
        let steered = self.steered.take_if(|it| it.lanes & addresses.global != 0);
        let mut first = steered.map(|Steered { lanes, origin, .. }| Use {
            misuse: Misuse::Branch,
            lane: (lanes & addresses.global).trailing_zeros(),
            origin,
        });
        for byte in 0..access.size {
            let taint =
                access.data[0].part(byte / 4, 1).first().and_then(|reg| self.taints.get(reg));
            let spilled = |lane: usize| {
                let Taint { bits, computed, origin } = taint?;
                let bits = (bits[lane] >> (8 * (byte % 4))) as u8;
                let is_computed =
                    computed >> lane & 1 != 0 || !copies || origin.idle_lane.is_some();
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
                    Some(Spilled { is_computed: true, origin, .. }) if is_lds && copies => {
                        leaves.add(lane, byte.into());
                        in_lds.insert(at, origin);
                    }
                    Some(Spilled { is_computed: true, origin, .. }) => {
                        first.get_or_insert(Use {
                            misuse: Misuse::Value,
                            lane: lane as u32,
                            origin,
                        });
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
        first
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
        let (is_defined, misdirected) = (undefined.is_empty(), self.misdirected.take());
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
            if let Some((lanes, origin)) = misdirected {
                self.taints.set(reg, lanes, Some(Taint::whole(origin)));
            }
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
        idle_lane: None,
    }
}
