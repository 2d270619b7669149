//! The *shadow memory*, which records what has happened to each byte of global memory and of LDS.
//!
//! Memory is divided into *granules* of 256 aligned bytes. An access is split into a [`Footprint`]
//! for each granule that it touches. Each footprint is checked for its bounds, for bytes that
//! nothing has written, and for races, with a few operations on sets of bytes.

mod allocation;
mod bytes;
mod footprint;
mod forgotten;
mod history;
mod junk;
mod lds;
mod patterns;
mod program;
mod record;
mod regions;
mod reserve;
mod running;
#[cfg(test)]
mod tests;
mod victim;
mod visit;

pub(crate) use self::allocation::Allocation;
pub use self::allocation::Contents;
pub(crate) use self::allocation::PAGE;
pub(crate) use self::bytes::{Bytes, GRANULE};
pub(crate) use self::footprint::Footprint;
pub(crate) use self::history::Conflict;
use self::history::ROOM;
pub use self::junk::JunkWords;
use self::lds::Lds;
use self::patterns::Patterns;
pub(crate) use self::record::Record;
pub(crate) use self::regions::Region;
use self::regions::Regions;
pub(crate) use self::reserve::Reserve;
pub(crate) use self::running::RunningDispatches;
pub(crate) use self::visit::Found;
use self::visit::Visit;
use crate::access::{AccessKind, SharedAccess, UndefinedBytes};
use crate::dispatch::DispatchState;
use crate::order::{Order, Stamp};
use crate::simd::Simd;

/// An access with more footprints than this spends most of its time on cache misses.
const SCATTERED: usize = 8;

/// What one group needs to check its accesses. It is reused for later groups of the same dispatch.
pub(crate) struct Shadow {
    pub(crate) order: Order,
    simd: Simd,
    lds: Lds,
    /// The shadow of the waves' private memory. Like LDS, only this group can access that memory.
    stacks: Lds,
    regions: Regions,
    /// The first granule of the last access that was prefetched, by a hash of its allocation.
    prefetched: [u64; 7],
    /// The cached patterns of the thread that is running the group.
    patterns: Option<Box<Patterns>>,
    /// The undefined bytes that the current access has read.
    pub(crate) undefined_read: UndefinedBytes,
    /// The undefined bytes that the current access stores.
    pub(crate) undefined_stored: UndefinedBytes,
    /// What is wrong with the current access.
    pub(crate) found: Vec<Found>,
}

impl Shadow {
    pub(crate) fn new(dispatch: &DispatchState, group: u64) -> Self {
        let (lds, stacks, regions, prefetched, patterns, undefined_read, undefined_stored, found) =
            Default::default();
        let order = Order::new(dispatch.order.clone(), group);
        Self {
            order,
            simd: Simd::detect(),
            lds,
            stacks,
            regions,
            prefetched,
            patterns,
            undefined_read,
            undefined_stored,
            found,
        }
    }

    pub(crate) fn restart(&mut self, group: u64) {
        self.order.restart(group);
        self.lds.restart();
        self.stacks.pass_barrier();
    }

    pub(crate) fn pass_barrier(&mut self) {
        self.order.pass_barrier();
        self.lds.pass_barrier();
        self.stacks.pass_barrier();
    }

    /// Returns the cached patterns to this thread, because the group may continue on another.
    pub(crate) fn leave_thread(&mut self) {
        self.patterns.take().into_iter().for_each(Patterns::give_back);
    }

    /// Checks a load that has just happened, or with `WRITES` a store or an update that is about to
    /// happen. Returns whether the access touches memory that the host can write.
    #[inline(always)]
    pub(crate) fn access<const WRITES: bool>(
        &mut self,
        dispatch: &DispatchState,
        access: &SharedAccess<'_>,
    ) -> bool {
        let (stamp, simd) = (self.order.stamp(access.wave, access.kind, access.is_lds), self.simd);
        let (end, mut reaches_host) = (dispatch.launch.group_segment_size.into(), false);
        if !dispatch.checker.has_shadow()
            && let Some(reaches_host) = self.check_bounds(dispatch, access, end)
        {
            return reaches_host;
        } else if !access.is_lds {
            // Every wave begins by loading its arguments, which are not checked.
            let (least, greatest) = access.addresses.bounds();
            let region = access.is_scalar.then(|| self.regions.find(&dispatch.checker, least));
            reaches_host = region
                .is_some_and(|it| it.allocation.is_none() && greatest < it.range.end)
                || simd.run(
                    #[inline(always)]
                    || self.global::<WRITES>(dispatch, access, stamp),
                );
        } else if access.kind != AccessKind::Load || !self.lds.log(access, stamp, end) {
            simd.run(
                #[inline(always)]
                || self.lds::<WRITES>(dispatch, access, stamp),
            );
        }
        if access.kind == AccessKind::Poll {
            self.order.acquire(access.wave, access.is_lds);
        }
        if !dispatch.checker.finds_uninitialised {
            self.undefined_read.clear();
        }
        reaches_host
    }

    /// Like [`Self::access`], for the group's private memory, which begins at `start`. This looks
    /// only for races.
    #[inline(always)]
    pub(crate) fn access_stack<const WRITES: bool>(
        &mut self,
        dispatch: &DispatchState,
        access: &SharedAccess<'_>,
        start: u64,
    ) {
        let Self { order, stacks, patterns, undefined_read, undefined_stored, found, .. } = self;
        let (stamp, mut conflict) = (order.stamp(access.wave, access.kind, true), None);
        let (base, footprints) = patterns.get_or_insert_with(Patterns::take).find(access);
        let mut visit =
            Visit::<WRITES> { access, base, stamp, undefined_read, undefined_stored, found };
        for footprint in footprints {
            let shadow =
                stacks.granule(base.wrapping_add(footprint.granule) - (start - start % PAGE));
            let new = visit.record(&mut shadow.granule, footprint, u64::MAX, false);
            if !new.bytes.is_empty() {
                shadow.enter_stack(&new, order, dispatch.reserve.is_bounded, &mut conflict);
                visit.note(footprint, &mut conflict);
            }
        }
        if access.kind == AccessKind::Poll {
            order.acquire(access.wave, true);
        }
    }

    /// Checks only the bounds of `access`. Returns `None` if a lane may overrun, and otherwise
    /// whether the access touches memory that the host can write.
    #[inline(always)]
    fn check_bounds(
        &mut self,
        dispatch: &DispatchState,
        access: &SharedAccess<'_>,
        lds_size: u64,
    ) -> Option<bool> {
        let (least, greatest) = access.addresses.bounds();
        let end = greatest.checked_add(access.size.into())?;
        if access.is_lds {
            return (end <= lds_size).then_some(false);
        }
        let region = self.regions.find(&dispatch.checker, least);
        match &region.allocation {
            Some(it) => {
                (end <= it.end && !it.is_divided()).then_some(it.contents == Contents::Host)
            }
            None => (end <= region.range.end).then_some(true),
        }
    }

    #[inline(always)]
    fn lds<const WRITES: bool>(
        &mut self,
        dispatch: &DispatchState,
        access: &SharedAccess<'_>,
        stamp: Stamp,
    ) {
        let Self { order, lds, patterns, undefined_read, undefined_stored, found, simd, .. } = self;
        let (patterns, is_bounded) =
            (patterns.get_or_insert_with(Patterns::take), dispatch.reserve.is_bounded);
        if WRITES {
            lds.before_write(!undefined_stored.is_empty());
        }
        if lds.has_log() && dispatch.checker.finds_races {
            simd.run(
                #[inline(always)]
                || lds.enter_log(patterns, order, is_bounded),
            );
        }
        let (base, footprints) = patterns.find(access);
        let mut visit =
            Visit::<WRITES> { access, base, stamp, undefined_read, undefined_stored, found };
        let (end, mut conflict) = (dispatch.launch.group_segment_size.into(), None);
        for footprint in footprints {
            let shadow = lds.granule(base.wrapping_add(footprint.granule));
            let new = visit.record(&mut shadow.granule, footprint, end, true);
            if !new.bytes.is_empty() && dispatch.checker.finds_races {
                shadow.enter(&new, order, is_bounded, &mut conflict);
                visit.note(footprint, &mut conflict);
            }
        }
    }

    #[inline(always)]
    fn global<const WRITES: bool>(
        &mut self,
        dispatch: &DispatchState,
        access: &SharedAccess<'_>,
        stamp: Stamp,
    ) -> bool {
        let Self {
            order,
            regions,
            prefetched,
            patterns,
            undefined_read,
            undefined_stored,
            found,
            ..
        } = self;
        let (base, mut footprints) = patterns.get_or_insert_with(Patterns::take).find(access);
        let mut visit =
            Visit::<WRITES> { access, base, stamp, undefined_read, undefined_stored, found };
        let (mut reaches_host, mut conflict) = (false, None);
        let address = |footprint: &Footprint| base.wrapping_add(footprint.granule);
        while let [first, others @ ..] = footprints {
            let lane = usize::from(first.spacing.first_lane) % offlane_isa::LANES;
            let region = regions.find(&dispatch.checker, access.addresses.lane(lane));
            let count = others.iter().take_while(|it| region.range.contains(&address(it))).count();
            let within = footprints.split_off(..=count).unwrap_or_default();
            let Some(allocation) = &region.allocation else {
                reaches_host = true;
                continue;
            };
            if WRITES && allocation.is_gap() {
                continue;
            }
            reaches_host |= allocation.contents == Contents::Host;
            let may_be_unwritten = allocation.may_be_unwritten();
            if allocation.is_divided() && !dispatch.is_copy {
                visit.check_blocks(allocation, within);
            }
            if count > 0 && address(first).abs_diff(address(&within[count])) > PAGE {
                // If each lane walks along its own row, the access comes back to granules that are
                // still in the cache. So only an access that has moved on is prefetched.
                let last = &mut prefetched[(allocation.start / PAGE % 7) as usize];
                if std::mem::replace(last, address(first)) != address(first) {
                    allocation.prefetch(within.iter().map(address), within.len() > SCATTERED);
                }
            }
            // Footprints in one page are visited under one lock.
            for run in within.chunk_by(|one, other| address(one) / PAGE == address(other) / PAGE) {
                let last = address(&run[run.len() - 1]);
                let Some(page) = allocation.page(last) else {
                    run.iter().for_each(|footprint| _ = visit.inside(footprint, allocation.end));
                    continue;
                };
                let mut page = page.lock();
                page.enter(dispatch.serial, last, &dispatch.checker.running);
                for footprint in run {
                    let (granule, uses) = page.granule_and_uses(address(footprint));
                    allocation.notice_host_stores(granule, address(footprint), footprint.bytes);
                    let new = visit.record(granule, footprint, allocation.end, may_be_unwritten);
                    if let Some(work) = &dispatch.work {
                        visit.note_use(uses, work, allocation, footprint, new.bytes, order);
                    }
                    let history = &mut granule.history;
                    if new.bytes.is_empty() || !dispatch.checker.finds_races {
                        continue;
                    } else if !history.is_harmless_to(new.kind) {
                        history.compare(&new, order, &mut conflict);
                        visit.note(footprint, &mut conflict);
                    } else if history.absorb(&new, order) {
                        continue;
                    }
                    if history.len() >= ROOM << history.doublings
                        && !dispatch.reserve.extend(history, allocation, address(footprint), stamp)
                    {
                        history.forget_one(stamp, order);
                    }
                    history.push(&new);
                }
            }
        }
        reaches_host
    }
}
