//! One work-group's accesses to global memory and LDS: each is checked for its bounds, and then a
//! granule at a time for races and for bytes that nothing has written.

use std::sync::Arc;

use offlane_isa::{WaveView, each_lane};

use crate::access::AccessKind::{Exchange, Load, Poll, Store, Update};
use crate::access::SharedAccess;
use crate::allocation::{Allocation, Contents};
use crate::dispatch::Dispatch;
use crate::footprint::{Footprint, each_footprint};
use crate::granule::{Bytes, GRANULE, Granule, Record};
use crate::hang::HangDetector;
use crate::order::{Order, Stamp};
use crate::problem::{Location, ProblemKind, Problems};

/// The records that a granule may hold. With their waves' clocks, six are under three times its size.
const GLOBAL_RECORDS: usize = 6;
const LDS_RECORDS: usize = 24;

/// The allocations that a group remembers.
const RECENT: usize = 8;

/// Kernels mask a lane by giving it an address that is far beyond LDS. An index that is merely out of
/// range stays within this many bytes of it, on either side.
const NEAR_LDS: u32 = 1 << 20;

pub(crate) struct SharedMemory {
    pub(crate) dispatch: Arc<Dispatch>,
    group: [u32; 3],
    pub(crate) order: Order,
    lds: Vec<Granule>,
    /// Valid for the checker's `generation`.
    recent: Vec<Arc<Allocation>>,
    generation: u64,
    pub(crate) hang: HangDetector,
    pub(crate) problems: Problems,
}

/// What an access does to the shadow of one granule.
type Visit<'a> = &'a mut dyn FnMut(&mut Granule, &Footprint, bool) -> Bytes;

impl SharedMemory {
    pub(crate) fn new(dispatch: Arc<Dispatch>, index: u64, group: [u32; 3]) -> Self {
        let (lds, recent, generation, hang, problems) = Default::default();
        Self { dispatch, group, order: Order::new(index), lds, recent, generation, hang, problems }
    }

    pub(crate) fn location(&self, wave: &WaveView<'_>, lane: Option<u32>) -> Location {
        Location::of(wave, self.group, lane)
    }

    pub(crate) fn pass_barrier(&mut self) {
        self.order.pass_barrier();
        self.lds.iter_mut().for_each(Granule::forget_accesses);
    }

    /// The lanes of `access` are beyond the group's LDS, where the hardware drops them. `offset` is the instruction's.
    #[cold]
    pub(crate) fn beyond_lds(
        &mut self,
        wave: &WaveView<'_>,
        access: &SharedAccess<'_>,
        offset: i32,
    ) {
        let is_masked = |address: u32| {
            let is_all_ones = address.wrapping_sub(offset as u32) == u32::MAX && access.size > 1;
            is_all_ones || address.cast_signed().unsigned_abs() >= NEAR_LDS
        };
        if let Some(lane) =
            each_lane(access.lanes).find(|&lane| !is_masked(access.addresses[lane] as u32))
        {
            let (address, end) =
                (access.addresses[lane], self.dispatch.launch.group_segment_size.into());
            let kind = ProblemKind::Overrun {
                access: access.kind,
                address,
                size: access.size,
                end,
                is_lds: true,
            };
            self.problems.add(kind, self.location(wave, Some(lane as u32)));
        }
    }

    /// The index in `recent` of the allocation that holds `address`.
    fn find(&mut self, address: u64) -> Option<usize> {
        let generation = self.dispatch.checker.generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.recent.clear();
        }
        self.recent.iter().position(|allocation| allocation.holds(address)).or_else(|| {
            let allocation = self.dispatch.checker.allocation(address)?;
            self.recent.truncate(RECENT - 1);
            self.recent.insert(0, allocation);
            Some(0)
        })
    }

    /// Gives `visit` each granule that `lanes` reach, and says whether it can be uninitialised. The bytes
    /// that `visit` returns are checked for races.
    fn check(
        &mut self,
        wave: &WaveView<'_>,
        access: &SharedAccess<'_>,
        lanes: u64,
        stamp: &Stamp,
        visit: Visit<'_>,
    ) {
        let mut has_overrun = false;
        each_footprint(access, lanes, |footprint| {
            let first = access.addresses[footprint.lanes.trailing_zeros() as usize % 64];
            let allocation =
                if access.is_lds { None } else { self.find(first) }.map(|it| &*self.recent[it]);
            let contents = allocation.map_or(Contents::Host, |allocation| allocation.contents);
            if matches!(access.kind, Poll | Exchange)
                && !access.is_lds
                && contents == Contents::Host
            {
                self.hang.progress();
            }
            let (order, room) =
                (&self.order, if access.is_lds { LDS_RECORDS } else { GLOBAL_RECORDS });
            let end = if access.is_lds {
                self.dispatch.launch.group_segment_size.into()
            } else {
                allocation.map_or(u64::MAX, |it| it.end)
            };
            let inside = Bytes::range(0, end.saturating_sub(footprint.granule).min(GRANULE));
            let mut enter = |granule: &mut Granule| {
                // An overrun is reported as that, and not again for what it reads.
                granule.written = granule.written | !inside;
                let bytes =
                    visit(granule, footprint, access.is_lds || contents == Contents::Device)
                        & inside;
                let Footprint { digest, spacing, .. } = *footprint;
                let record = || Record {
                    bytes,
                    stamp: stamp.clone(),
                    kind: if access.kind == Exchange { Update } else { access.kind },
                    pc: wave.pc() as u32,
                    digest,
                    spacing,
                };
                let follows = |old: &Record| order.follows(stamp, &old.stamp, old.kind);
                if bytes.is_empty() { None } else { granule.enter(record(), room, follows) }
            };
            let conflict = if access.is_lds {
                let index = (footprint.granule / GRANULE) as usize;
                self.lds.resize_with(self.lds.len().max(index + 1), Granule::default);
                enter(&mut self.lds[index])
            } else {
                allocation.and_then(|it| {
                    it.with_granule(footprint.granule, Some(self.dispatch.serial), enter)?
                })
            };
            if let Some(conflict) = conflict {
                self.race(wave, access, footprint, &conflict);
            }
            if !(footprint.bytes & !inside).is_empty() && !has_overrun {
                has_overrun = self.overrun(wave, access, footprint, end);
            }
        });
    }

    #[cold]
    fn overrun(
        &mut self,
        wave: &WaveView<'_>,
        access: &SharedAccess<'_>,
        footprint: &Footprint,
        end: u64,
    ) -> bool {
        let SharedAccess { kind, size, is_lds, addresses, .. } = *access;
        // Compilers widen a scalar load to a word or a power of two, where alignment makes that safe.
        let checked = u64::from(match size {
            _ if !access.is_scalar || !matches!(kind, Load | Poll) => size,
            ..=4 => 1,
            _ => size / 2 + 1,
        });
        let lane = each_lane(footprint.lanes).find(|&lane| addresses[lane] + checked > end);
        lane.inspect(|&lane| {
            let kind =
                ProblemKind::Overrun { access: kind, address: addresses[lane], size, end, is_lds };
            self.problems.add(kind, self.location(wave, Some(lane as u32)));
        })
        .is_some()
    }

    #[cold]
    fn race(
        &mut self,
        wave: &WaveView<'_>,
        access: &SharedAccess<'_>,
        footprint: &Footprint,
        conflict: &Record,
    ) {
        let offset = conflict.bytes.offsets().next().unwrap_or(0);
        let pc = wave
            .pc()
            .wrapping_add_signed((conflict.pc.wrapping_sub(wave.pc() as u32) as i32).into());
        let (group, lane) = (
            self.dispatch.launch.position(conflict.stamp.group()).id,
            conflict.spacing.lane_at(offset),
        );
        let kind = ProblemKind::Race {
            access: access.kind,
            address: footprint.granule + offset,
            is_lds: access.is_lds,
            earlier: conflict.kind,
            other: Location { pc, callers: Vec::new(), group, wave: conflict.stamp.wave(), lane },
        };
        self.problems.add(kind, self.location(wave, footprint.lane_at(access, offset)));
    }

    pub(crate) fn acquire(&mut self, wave: u32, is_lds: bool) {
        self.order.acquire(wave, (!is_lds).then_some(&self.dispatch.clock));
    }

    /// A load has happened, or an update is about to. Sets the bit of each byte that is undefined.
    pub(crate) fn read(
        &mut self,
        wave: &WaveView<'_>,
        access: &SharedAccess<'_>,
        undefined: &mut [u64; 64],
    ) {
        let stamp = self.order.stamp(wave.number(), Load, access.is_lds, &self.dispatch.clock);
        self.check(
            wave,
            access,
            access.lanes,
            &stamp,
            &mut |granule, footprint, may_be_unwritten| {
                if may_be_unwritten && !(footprint.bytes & !granule.written).is_empty() {
                    for (lane, index, offset) in footprint.items(access) {
                        undefined[lane] |= u64::from(!granule.written.has(offset)) << index;
                    }
                }
                // A flag's store has been seen once it is polled, although nothing has released it.
                if access.kind == Poll {
                    granule.rewrite(footprint.bytes);
                }
                if access.kind == Load { footprint.bytes } else { Bytes::NONE }
            },
        );
        if access.kind == Poll {
            self.acquire(wave.number(), access.is_lds);
        }
    }

    /// A store or an update is about to happen, and leaves these bytes undefined.
    pub(crate) fn write(
        &mut self,
        wave: &WaveView<'_>,
        access: &SharedAccess<'_>,
        undefined: &[u64; 64],
    ) {
        let stamp =
            self.order.stamp(wave.number(), access.kind, access.is_lds, &self.dispatch.clock);
        let leaves_gaps = undefined.iter().fold(0, |all, bytes| all | bytes) != 0;
        if access.changing != 0 {
            self.hang.progress();
        }
        for (lanes, changes) in [(access.lanes & !access.changing, false), (access.changing, true)]
        {
            self.check(wave, access, lanes, &stamp, &mut |granule, footprint, may_be_unwritten| {
                let fresh =
                    if may_be_unwritten { footprint.bytes & !granule.written } else { Bytes::NONE };
                granule.written = granule.written | footprint.bytes;
                if leaves_gaps {
                    let gaps = footprint
                        .items(access)
                        .filter(|&(lane, index, _)| undefined[lane] >> index & 1 != 0);
                    granule.written =
                        gaps.fold(granule.written, |all, (.., at)| all & !Bytes::range(at, 1));
                }
                // Writing what is there already races with nothing.
                let bytes = if changes { footprint.bytes } else { fresh };
                if access.kind == Store {
                    granule.rewrite(footprint.bytes & !bytes);
                }
                // Plain loads and stores meet a swap in every lock, and at the start of every retry loop.
                if access.kind != Store && access.is_swap { Bytes::NONE } else { bytes }
            });
        }
    }
}
