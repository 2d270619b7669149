//! Carries undefined bytes between memory and a wave's registers, and finds the uses of them that
//! must be reported.

use foldhash::HashMap;
use offlane_isa::ir::{Access, Action, Operation, Reg};
use offlane_isa::{Addresses, Context, LANES, Vector, WaveView, each_lane};

use super::idle::{Shuffle, TaintedBranch};
use super::probe;
use super::taint::{Taint, Taints};
use crate::access::UndefinedBytes;
use crate::problem::{Misuse, Origin};

/// Values from idle lanes are tracked for this many operations after the last shuffle that gave
/// one.
const SHUFFLE_REACH: u32 = 2048;

/// What is undefined in one wave.
#[derive(Default)]
pub(crate) struct Undefined {
    taints: Taints,
    /// The undefined bytes of private memory, by their [`key`].
    spilled: HashMap<u64, Spilled>,
    /// The address of the instruction whose temporaries may be tainted.
    pc: u64,
    /// Whether the wave is at a shuffle that may read an idle lane.
    is_shuffling: bool,
    /// The operations since the last shuffle that read an idle lane.
    since_shuffle: u32,
    tainted_branch: Option<TaintedBranch>,
    /// The lanes of the current load whose address was computed from an idle lane's value.
    tainted_addresses: Option<(u64, Origin)>,
}

/// An undefined byte of private memory.
#[derive(Clone, Copy)]
struct Spilled {
    bits: u8,
    is_computed: bool,
    origin: Origin,
}

/// The bytes of a group's LDS that were computed from undefined data, each with that data's origin.
/// Lanes whose results are dropped often leave such values in LDS, so the values are reported only
/// if they are used further.
pub(crate) type ComputedInLds = HashMap<u64, Origin>;

/// A use of undefined data by `lane`, which must be reported.
pub(crate) struct UndefinedUse {
    pub(crate) misuse: Misuse,
    pub(crate) lane: u32,
    pub(crate) origin: Origin,
}

impl Undefined {
    /// Whether nothing in the wave is undefined, so that only a load can bring undefined data in.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        !self.is_in_registers() && self.spilled.is_empty()
    }

    /// Whether registers have undefined data, or may be about to get some. If so, every operation
    /// must be traced.
    #[inline(always)]
    pub(crate) fn is_in_registers(&self) -> bool {
        !self.taints.is_empty() || self.is_shuffling || self.tainted_branch.is_some()
    }

    /// Notes that the wave is at a shuffle while some of its lanes are idle.
    pub(crate) fn expect_shuffle(&mut self) {
        self.is_shuffling = true;
    }

    /// Counts an operation, and stops tracking values from idle lanes after `SHUFFLE_REACH` of
    /// them.
    pub(crate) fn age(&mut self) {
        self.since_shuffle = (self.since_shuffle + 1) % SHUFFLE_REACH;
        if self.since_shuffle == 0 {
            self.taints.clear_shuffled();
            self.spilled.retain(|_, it| it.origin.idle_lane.is_none());
            self.tainted_branch = None;
        }
    }

    /// Tracks an `operation` that is about to run. For a shuffle, `should_track` decides whether to
    /// track the lanes that read an idle lane.
    pub(crate) fn operation(
        &mut self,
        wave: &mut Context<'_>,
        operation: &Operation,
        should_track: impl FnOnce(&WaveView<'_>, u64) -> bool,
    ) -> Option<UndefinedUse> {
        if std::mem::replace(&mut self.pc, wave.pc()) != wave.pc() {
            self.taints.clear(Reg::is_temporary);
        }
        self.tainted_branch = self.tainted_branch.and_then(|it| it.before(wave, operation));
        if let Operation::Access(access) = operation {
            return self.address(wave, access);
        } else if operation.is_indirect() {
            // Registers that M0 indexes are not tracked, so forget all taints. That can hide a
            // problem, but not invent one.
            self.taints.clear(|_| true);
        }
        let propagated = probe::propagate(&mut self.taints, wave, operation);
        let diverged = propagated.map_err(|fault| wave.fail(fault)).ok()?;
        // Other kinds of operation are left out, because they may write any lane, as a spill of
        // scalar registers does.
        if let Some(TaintedBranch { lanes, origin, .. }) = self.tainted_branch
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
            if lanes != 0 && should_track(wave, lanes) {
                self.taints.set(dst, lanes, Some(Taint::whole(origin)));
                self.since_shuffle = 0;
            }
        }
        let (lanes, origin) = diverged?;
        if origin.idle_lane.is_some() && !matches!(operation, Operation::Branch { .. }) {
            let outermost = TaintedBranch { lanes, origin, exec: wave.exec(), has_set_exec: false };
            self.tainted_branch.get_or_insert(outermost).lanes |= lanes;
            return None;
        }
        Some(UndefinedUse { misuse: Misuse::Branch, lane: lanes.trailing_zeros(), origin })
    }

    fn address(&mut self, wave: &WaveView<'_>, access: &Access) -> Option<UndefinedUse> {
        let (lanes, mut first) = (lanes_of(wave, access), None);
        // Of a buffer resource, only the base is an address.
        let base = access.base.regs().take(2);
        for reg in access.addr.regs().chain(base).chain(access.soffset.regs()) {
            if let Some(&taint) = self.taints.get(reg).filter(|it| it.lanes() & lanes != 0) {
                if taint.origin.idle_lane.is_some() && access.action == Action::Load {
                    self.tainted_addresses.get_or_insert((0, taint.origin)).0 |=
                        taint.lanes() & lanes;
                    continue;
                }
                let lane = (taint.lanes() & lanes).trailing_zeros();
                first.get_or_insert(UndefinedUse {
                    misuse: Misuse::Address,
                    lane,
                    origin: taint.origin,
                });
                self.taints.set(reg, lanes, None);
            }
        }
        first
    }

    /// Tracks a store or an update that is about to happen. `copies` says that it puts its data in
    /// memory unchanged. The bytes of shared memory that it leaves undefined are added to
    /// `undefined_stored`. Returns the first use of undefined data that must be reported.
    pub(crate) fn store(
        &mut self,
        access: &Access,
        addresses: &Addresses,
        copies: bool,
        undefined_stored: &mut UndefinedBytes,
        in_lds: &mut ComputedInLds,
    ) -> Option<UndefinedUse> {
        let tainted_branch = self.tainted_branch.take_if(|it| it.lanes & addresses.global != 0);
        let mut first = tainted_branch.map(|TaintedBranch { lanes, origin, .. }| UndefinedUse {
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
                        undefined_stored.add(lane, byte.into());
                        in_lds.insert(at, origin);
                    }
                    Some(Spilled { is_computed: true, origin, .. }) => {
                        first.get_or_insert(UndefinedUse {
                            misuse: Misuse::Value,
                            lane: lane as u32,
                            origin,
                        });
                    }
                    // Only a wholly undefined byte stays undefined, since a byte in which one
                    // bit-field has been set is in use.
                    Some(Spilled { bits: u8::MAX, .. }) => {
                        undefined_stored.add(lane, byte.into());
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

    /// Tracks an access that has put its result in registers. `undefined` has the undefined bytes
    /// of shared memory that it read.
    pub(crate) fn load(
        &mut self,
        wave: &WaveView<'_>,
        access: &Access,
        addresses: &Addresses,
        undefined: &UndefinedBytes,
        in_lds: &ComputedInLds,
    ) {
        let (is_defined, tainted_addresses) = (undefined.is_empty(), self.tainted_addresses.take());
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
            if let Some((lanes, origin)) = tainted_addresses {
                self.taints.set(reg, lanes, Some(Taint::whole(origin)));
            }
        }
    }
}

impl UndefinedUse {
    /// Finds an atomic update of an item that is wholly undefined, which stores a value computed
    /// from undefined data. A partly undefined item is allowed, because a single byte is updated
    /// through its whole word. Once reported, the `old` bytes count as defined.
    pub(crate) fn of_update(
        wave: &WaveView<'_>,
        access: &Access,
        addresses: &Addresses,
        old: &mut UndefinedBytes,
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

/// Identifies a byte of private memory, either by its host address or by its lane and offset. The
/// second form has the top bit set, so the two never coincide.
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
