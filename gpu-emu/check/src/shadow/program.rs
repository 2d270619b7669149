//! The parts of the shadow memory that look beyond one dispatch: races with other work and with the
//! host, and the blocks of pools.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::allocation::{Allocation, Contents, PAGE};
use super::bytes::{Bytes, GRANULE};
use super::footprint::Footprint;
use super::visit::{Found, Visit};
use crate::access::AccessKind::{Exchange, Poll, Store};
use crate::order::Order;
use crate::program::{Clock, Mode, RacingAccess, Uses, Work};

impl<const WRITES: bool> Visit<'_, WRITES> {
    /// Notes that `work` has made this access, and looks for a race with other work. `bytes` are
    /// the bytes of `footprint` that can race.
    #[inline(always)]
    pub(super) fn note_use(
        &mut self,
        uses: &mut Uses,
        work: &Arc<Work>,
        allocation: &Allocation,
        footprint: &Footprint,
        bytes: Bytes,
        order: &Order,
    ) {
        let (access, address) = (self.access, self.base.wrapping_add(footprint.granule));
        let is_host_memory = allocation.contents == Contents::Host;
        let Work { has_polled_host, has_polled_other_work, .. } = &**work;
        if matches!(access.kind, Poll | Exchange) && !has_polled_other_work.load(Relaxed) {
            if uses.is_written_by_other_work(work, (address, footprint.bytes)) {
                has_polled_other_work.store(true, Relaxed);
            } else if is_host_memory {
                has_polled_host.store(true, Relaxed);
            }
        }
        let (mode, bytes) = match WRITES {
            _ if !allocation.is_followed_for(work) => return,
            false => (Mode::Read, bytes),
            true if access.kind == Store => (Mode::Write, bytes),
            true if access.is_swap => (Mode::Swap, footprint.split(self.base, access).0),
            true => (Mode::Update, bytes),
        };
        if !bytes.is_empty()
            && let Some(racing) = uses.add(work, mode, (address, bytes), access.pc, is_host_memory)
            // Kernels that run side by side may order themselves with a flag or a lock.
            && !((has_polled_host.load(Relaxed) || has_polled_other_work.load(Relaxed)) && order.has_ever_acquired(access.wave))
        {
            self.found.push(Found::Unordered(footprint.at(self.base), racing));
        }
    }

    /// Notes an overrun if any lane of `footprints` lies outside the pool's blocks that are in use.
    #[inline(never)]
    pub(super) fn check_blocks(&mut self, allocation: &Allocation, footprints: &[Footprint]) {
        let lanes = footprints.iter().fold(0, |all, it| all | it.lanes);
        let lanes = allocation.ownership.blocks.read().lanes_outside(self.access, lanes);
        if lanes != 0 {
            self.found.push(Found::Overrun { lanes, end: 0 });
        }
    }
}

/// Splits `range` at every multiple of `unit`.
fn split(range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = (range.start - range.start % unit..range.end).step_by(unit as usize);
    starts.map(move |start| start.max(range.start)..range.end.min(start + unit))
}

/// The address of each granule that `range` reaches, with its bytes there.
fn granules(range: Range<u64>) -> impl Iterator<Item = (u64, Bytes)> {
    split(range, GRANULE).map(|Range { start, end }| {
        (start - start % GRANULE, Bytes::range(start % GRANULE, end - start))
    })
}

impl Allocation {
    #[inline(always)]
    pub(crate) fn is_followed_for(&self, work: &Work) -> bool {
        self.ownership.is_followed.load(Relaxed)
            && (work.follows_variables || self.contents != Contents::Image)
    }

    /// Notes that `work` uses `range` without running a kernel, and returns the first access that
    /// races with this use.
    pub(crate) fn note_use(
        &self,
        work: &Arc<Work>,
        mode: Mode,
        range: Range<u64>,
    ) -> Option<RacingAccess> {
        let (is_host_memory, mut first) = (self.contents == Contents::Host, None);
        for part in split(range.start..range.end.min(self.end), PAGE) {
            let uses = &mut self.page(part.start)?.lock().uses;
            if part.end - part.start == PAGE
                && uses.add_page(work, mode, part.start, is_host_memory)
            {
                continue;
            }
            for granule in granules(part) {
                let racing = uses.add(work, mode, granule, 0, is_host_memory);
                first = first.or(racing);
            }
        }
        first
    }

    /// Returns the first access that races with the host's own access to `range`.
    pub(crate) fn against_host(
        &self,
        range: Range<u64>,
        writes: bool,
        completed: &Clock,
    ) -> Option<RacingAccess> {
        split(range.start..range.end.min(self.end), PAGE).find_map(|part| {
            let uses = &self.existing_page(part.start)?.lock().uses;
            granules(part).find_map(|granule| uses.against_host(granule, writes, completed))
        })
    }

    pub(crate) fn forget_uses(&self) {
        let pages = split(self.start..self.end, PAGE).filter_map(|it| self.existing_page(it.start));
        pages.for_each(|page| page.lock().uses = Uses::default());
    }

    /// From now on, `range` counts as uninitialised.
    pub(crate) fn forget_contents(&self, range: Range<u64>) {
        for part in split(range, PAGE) {
            let Some(mut page) = self.existing_page(part.start).map(|it| it.lock()) else {
                continue;
            };
            for (address, bytes) in granules(part) {
                let granule = page.granule(address);
                granule.written = granule.written & !bytes;
            }
        }
    }
}
