//! Following one work-group: each access is checked for its bounds, and then line by line.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_isa::AccessKind::{Exchange, Load, Poll, Store, Update};
use offlane_isa::{Access, Event, Observer, Site};

use crate::barrier::Barriers;
use crate::line::{Bytes, LINE, Line, Record};
use crate::order::{Order, Stamp};
use crate::problem::Problems;
use crate::region::Region;
use crate::stall::Stall;
use crate::touch::{Touch, each_lane, each_touch};
use crate::{Contents, Grid, Place, Problem, ProblemKind};

/// The records that a line may hold. With their actors, six are under three times its size.
const GLOBAL_RECORDS: usize = 6;
const LDS_RECORDS: usize = 24;

/// The allocations that a group remembers.
const RECENT: usize = 8;

/// The [`Observer`] of one work-group.
pub struct Watch {
    grid: Arc<Grid>,
    group: u64,
    order: Order,
    lds: Vec<Line>,
    /// Valid for the checker's `generation`.
    recent: Vec<Arc<Region>>,
    generation: u64,
    barriers: Barriers,
    stall: Stall,
    problems: Problems,
    fault: Option<Place>,
}

/// What an access does to the shadow of one line.
type Visit<'a> = &'a mut dyn FnMut(&mut Line, &Touch, bool) -> Bytes;

impl Watch {
    /// For the group of `grid` that has this index, before its first instruction.
    pub fn new(grid: Arc<Grid>, group: u64) -> Self {
        grid.checker.progress.fetch_add(1, Relaxed);
        Self {
            group,
            order: Order::new(group),
            lds: Vec::new(),
            recent: Vec::new(),
            generation: 0,
            barriers: Barriers::default(),
            stall: Stall::default(),
            problems: Problems::default(),
            fault: None,
            grid,
        }
    }

    /// What has been found since this was last called.
    pub fn take_problems(&mut self) -> Vec<Problem> {
        self.problems.take()
    }

    /// Where the wave stood whose fault has ended the group.
    pub fn fault(&self) -> Option<&Place> {
        self.fault.as_ref()
    }

    fn place(&self, at: Site<'_>, lane: Option<u32>) -> Place {
        self.grid.place(self.group, at, lane)
    }

    /// The index in `recent` of the allocation that holds `address`.
    fn find(&mut self, address: u64) -> Option<usize> {
        let generation = self.grid.checker.generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.recent.clear();
        }
        self.recent.iter().position(|region| region.holds(address)).or_else(|| {
            let region = self.grid.checker.region(address)?;
            self.recent.truncate(RECENT - 1);
            self.recent.insert(0, region);
            Some(0)
        })
    }

    /// Gives `visit` each line that `lanes` reach, and says whether it can be uninitialised. The bytes
    /// that `visit` returns are checked for races.
    fn check(
        &mut self,
        at: Site<'_>,
        access: &Access<'_>,
        lanes: u64,
        stamp: &Stamp,
        visit: Visit<'_>,
    ) {
        let mut has_overrun = false;
        each_touch(access, lanes, |touch| {
            let first = access.addresses[touch.lanes.trailing_zeros() as usize % 64];
            let region =
                if access.is_lds { None } else { self.find(first) }.map(|it| &*self.recent[it]);
            let contents = region.map_or(Contents::Host, |region| region.contents);
            if matches!(access.kind, Poll | Exchange)
                && !access.is_lds
                && contents == Contents::Host
            {
                self.stall.progress();
            }
            let (order, room) =
                (&self.order, if access.is_lds { LDS_RECORDS } else { GLOBAL_RECORDS });
            let end = if access.is_lds {
                self.grid.lds_size.into()
            } else {
                region.map_or(u64::MAX, |it| it.end)
            };
            let inside = Bytes::range(0, end.saturating_sub(touch.line).min(LINE));
            let mut enter = |line: &mut Line| {
                // An overrun is reported as that, and not again for what it reads.
                line.written = line.written | !inside;
                let bytes =
                    visit(line, touch, access.is_lds || contents == Contents::Device) & inside;
                let Touch { digest, spacing, .. } = *touch;
                let record = || Record {
                    bytes,
                    stamp: stamp.clone(),
                    kind: if access.kind == Exchange { Update } else { access.kind },
                    pc: at.pc as u32,
                    digest,
                    spacing,
                };
                let follows = |old: &Record| order.follows(stamp, &old.stamp, old.kind);
                if bytes.is_empty() { None } else { line.enter(record(), room, follows) }
            };
            let rival = if access.is_lds {
                let index = (touch.line / LINE) as usize;
                self.lds.resize_with(self.lds.len().max(index + 1), Line::default);
                enter(&mut self.lds[index])
            } else {
                region.and_then(|it| it.with_line(touch.line, Some(self.grid.serial), enter)?)
            };
            if let Some(rival) = rival {
                self.race(at, access, touch, &rival);
            }
            if !(touch.bytes & !inside).is_empty() && !has_overrun {
                has_overrun = self.overrun(at, access, touch, end);
            }
        });
    }

    #[cold]
    fn overrun(&mut self, at: Site<'_>, access: &Access<'_>, touch: &Touch, end: u64) -> bool {
        let Access { kind, size, is_lds, addresses, .. } = *access;
        // Compilers widen a scalar load to a word or a power of two, where alignment makes that safe.
        let checked = u64::from(match size {
            _ if !access.is_scalar || kind != Load => size,
            ..=4 => 1,
            _ => size / 2 + 1,
        });
        let lane = each_lane(touch.lanes).find(|&lane| addresses[lane] + checked > end);
        lane.inspect(|&lane| {
            let kind =
                ProblemKind::Overrun { access: kind, address: addresses[lane], size, end, is_lds };
            self.problems.add(kind, self.place(at, Some(lane as u32)));
        })
        .is_some()
    }

    #[cold]
    fn race(&mut self, at: Site<'_>, access: &Access<'_>, touch: &Touch, rival: &Record) {
        let offset = rival.bytes.offsets().next().unwrap_or(0);
        let pc = at.pc.wrapping_add_signed((rival.pc.wrapping_sub(at.pc as u32) as i32).into());
        let mut site = at;
        (site.pc, site.callers, site.wave) = (pc, &[], rival.stamp.wave());
        let kind = ProblemKind::Race {
            access: access.kind,
            address: touch.line + offset,
            is_lds: access.is_lds,
            earlier: rival.kind,
            other: self.grid.place(rival.stamp.group(), site, rival.spacing.lane_at(offset)),
        };
        self.problems.add(kind, self.place(at, touch.lane_at(access, offset)));
    }

    fn acquire(&mut self, wave: u32, is_lds: bool) {
        self.order.acquire(wave, (!is_lds).then_some(&self.grid.clock));
    }
}

impl Observer for Watch {
    fn read(&mut self, at: Site<'_>, access: &Access<'_>, undefined: &mut [u64; 64]) {
        let stamp = self.order.stamp(at.wave, Load, access.is_lds, &self.grid.clock);
        self.check(at, access, access.lanes, &stamp, &mut |line, touch, may_be_unwritten| {
            if may_be_unwritten && !(touch.bytes & !line.written).is_empty() {
                for (lane, index, offset) in touch.items(access) {
                    undefined[lane] |= u64::from(!line.written.has(offset)) << index;
                }
            }
            if access.kind == Load { touch.bytes } else { Bytes::NONE }
        });
        if access.kind == Poll {
            self.acquire(at.wave, access.is_lds);
        }
    }

    fn write(&mut self, at: Site<'_>, access: &Access<'_>, undefined: &[u64; 64]) {
        let stamp = self.order.stamp(at.wave, access.kind, access.is_lds, &self.grid.clock);
        let leaves_gaps = undefined.iter().fold(0, |all, bytes| all | bytes) != 0;
        if access.changing != 0 {
            self.stall.progress();
        }
        for (lanes, changes) in [(access.lanes & !access.changing, false), (access.changing, true)]
        {
            self.check(at, access, lanes, &stamp, &mut |line, touch, may_be_unwritten| {
                let fresh =
                    if may_be_unwritten { touch.bytes & !line.written } else { Bytes::NONE };
                line.written = line.written | touch.bytes;
                if leaves_gaps {
                    let gaps = touch
                        .items(access)
                        .filter(|&(lane, index, _)| undefined[lane] >> index & 1 != 0);
                    line.written =
                        gaps.fold(line.written, |all, (.., at)| all & !Bytes::range(at, 1));
                }
                // Writing what is there already races with nothing.
                let bytes = if changes { touch.bytes } else { fresh };
                if access.kind == Store {
                    line.rewrite(touch.bytes & !bytes);
                }
                // Plain loads and stores meet a swap in every lock, and at the start of every retry loop.
                if access.kind == Exchange && access.is_swap { Bytes::NONE } else { bytes }
            });
        }
    }

    fn notice(&mut self, at: Site<'_>, event: Event<'_>) {
        match event {
            Event::Drained => self.order.drain(at.wave),
            Event::Exchanged { is_lds } => self.acquire(at.wave, is_lds),
            Event::Timed => self.stall.progress(),
            Event::Arrived { absent } => {
                let place = self.place(at, None);
                if self.grid.has_common_barriers {
                    self.barriers.arrive(&place, absent, &mut self.problems);
                }
                self.stall.stand(at.wave, Some(place));
            }
            Event::Released => {
                self.barriers.release(&mut self.problems);
                self.order.pass_barrier();
                self.lds.iter_mut().for_each(Line::forget_accesses);
            }
            Event::Paused { state } => {
                let place = self.place(at, None);
                if let Some(waves) = self.stall.pause(&self.grid.checker, place, state) {
                    self.problems.add(ProblemKind::Stuck { waves }, self.place(at, None));
                }
            }
            Event::Ended => {
                self.barriers.end_wave();
                self.stall.stand(at.wave, None);
                self.stall.progress();
            }
            Event::Faulted => self.fault = Some(self.place(at, None)),
            Event::Undefined { misuse, lane, origin } => {
                let place = self.place(at, Some(lane));
                self.problems.add(ProblemKind::Uninitialised { misuse, origin }, place);
            }
            _ => {}
        }
    }
}
