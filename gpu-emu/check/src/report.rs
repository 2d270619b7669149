//! Turns what the shadow memory has found wrong with an access into problems, which name lanes and
//! locations.

use offlane_isa::{Context, Launch, each_lane};

use crate::access::AccessKind::{Load, Poll};
use crate::access::SharedAccess;
use crate::lost_update::StoreInputs;
use crate::problem::{Location, ProblemKind, Problems};
use crate::shadow::{Conflict, Footprint, Found, Record};

/// Some kernels mask a lane off by giving it an address far beyond LDS, which is no mistake. An
/// address within this many bytes of zero, on either side, is taken for a wrong index instead.
const NEAR_LDS: u32 = 1 << 20;

/// Reports the problems of one access.
pub(crate) struct Reporter<'a> {
    pub(crate) wave: &'a Context<'a>,
    pub(crate) access: &'a SharedAccess<'a>,
    pub(crate) launch: &'a Launch,
    pub(crate) group: [u32; 3],
    pub(crate) problems: &'a mut Problems,
}

impl Reporter<'_> {
    fn add(&mut self, kind: ProblemKind, lane: Option<u32>) {
        self.problems.add(kind, Location::of(self.wave, self.group, lane));
    }

    #[cold]
    pub(crate) fn report(&mut self, found: &mut Vec<Found>, inputs: &mut StoreInputs) {
        let (mut has_overrun, mut has_lost_update) = (false, false);
        for found in found.drain(..) {
            match found {
                Found::Overrun { lanes, end } => {
                    has_overrun = has_overrun || self.overrun(lanes, end)
                }
                Found::Collision { lanes, reader } => {
                    has_lost_update = has_lost_update || self.collision(lanes, reader, inputs)
                }
                Found::Conflict(footprint, Conflict::Race(earlier)) => {
                    self.race(&footprint, &earlier)
                }
                Found::Unordered(footprint, racing) => {
                    let lane = footprint.lane_at(self.access, racing.address - footprint.granule);
                    self.add(ProblemKind::Unordered { access: self.access.kind, racing }, lane)
                }
                Found::Conflict(_, Conflict::Undecided(pcs)) => self
                    .add(ProblemKind::Undecided { earlier: pcs.map(|it| self.whole_pc(it)) }, None),
            }
        }
    }

    /// Reports lanes that access memory beyond the group's LDS, which the hardware silently drops.
    /// `offset` is the instruction's constant offset.
    #[cold]
    pub(crate) fn beyond_lds(&mut self, offset: i32) {
        let SharedAccess { lanes, size, addresses, .. } = *self.access;
        let is_masked = |address: u32| {
            let is_all_ones = address.wrapping_sub(offset as u32) == u32::MAX && size > 1;
            is_all_ones || address.cast_signed().unsigned_abs() >= NEAR_LDS
        };
        if let Some(lane) = each_lane(lanes).find(|&lane| !is_masked(addresses.lane(lane) as u32)) {
            self.lane_overruns(lane, self.launch.group_segment_size.into());
        }
    }

    /// Reports the first of `lanes` that goes beyond `end`, and returns whether there is one.
    fn overrun(&mut self, lanes: u64, end: u64) -> bool {
        let SharedAccess { kind, size, is_scalar, addresses, .. } = *self.access;
        // Compilers widen a scalar load to a word or a power of two, where alignment makes that
        // safe. So only the bytes that the source must have asked for are checked.
        let checked = u64::from(match size {
            _ if !is_scalar || !matches!(kind, Load | Poll) => size,
            ..=4 => 1,
            _ => size / 2 + 1,
        });
        let lane = each_lane(lanes).find(|&lane| addresses.lane(lane) + checked > end);
        lane.inspect(|&lane| self.lane_overruns(lane, end)).is_some()
    }

    fn lane_overruns(&mut self, lane: usize, end: u64) {
        let SharedAccess { kind: access, size, is_lds, addresses, .. } = *self.access;
        let address = addresses.lane(lane);
        self.add(ProblemKind::Overrun { access, address, size, end, is_lds }, Some(lane as u32));
    }

    /// Restores a full `pc` from its `low` half, by choosing the one nearest to this access's `pc`.
    fn whole_pc(&self, low: u32) -> u64 {
        let pc = self.access.pc;
        pc.wrapping_add_signed(low.wrapping_sub(pc as u32).cast_signed().into())
    }

    /// Reports a lost update if the collision of these `lanes` is one, and returns whether it is.
    fn collision(&mut self, lanes: [u8; 2], reader: Option<u32>, inputs: &mut StoreInputs) -> bool {
        let (SharedAccess { pc, is_lds, addresses, .. }, [first, second]) = (*self.access, lanes);
        let Some(pc) = self.wave.function().and_then(|it| inputs.find(it, pc, reader)) else {
            return false;
        };
        let load = Location { pc, ..Location::of(self.wave, self.group, Some(first.into())) };
        let (address, is_stack) = (addresses.lane(first.into()), self.access.is_stack);
        self.add(ProblemKind::LostUpdate { address, is_lds, is_stack, load }, Some(second.into()));
        true
    }

    fn race(&mut self, footprint: &Footprint, earlier: &Record) {
        let (access, offset) = (self.access, earlier.bytes.offsets().next().unwrap_or(0));
        let other = Location {
            pc: self.whole_pc(earlier.pc),
            callers: Vec::new(),
            group: self.launch.position(earlier.stamp.group()).id,
            wave: earlier.stamp.wave(),
            lane: earlier.spacing.lane_at(offset),
        };
        let kind = ProblemKind::Race {
            access: access.kind,
            address: footprint.granule + offset,
            is_lds: access.is_lds,
            is_stack: access.is_stack,
            earlier: earlier.kind,
            other,
        };
        self.add(kind, footprint.lane_at(access, offset));
    }
}
