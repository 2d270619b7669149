//! Decides whether one access of a dispatch happens before another.
//!
//! A wave's own accesses are in order, and a barrier orders those of its group. Otherwise the earlier
//! wave must have *released* the access, and the later one must have *acquired* since it was made:
//!
//! - Any store or update releases the wave's earlier accesses, since an atomic store looks like any
//!   other. But another group sees a store only if the wave waited for that store, as a fence does,
//!   and then wrote to global memory.
//! - A load that polls acquires, and so does an update that returns the old value.
//! - A barrier extends what any wave has released or acquired to the whole group.
//!
//! The address through which a wave released or acquired is ignored. That keeps the state of a wave
//! to a few numbers, whereas vector clocks would grow with the grid. It can order accesses that are
//! not really ordered, but never the reverse, so it can miss a race but not invent one.
//!
//! Time has two measures. Each group gives its accesses increasing *numbers*, and the grid's clock
//! *ticks* whenever a wave acquires through global memory.

mod grid;

use std::sync::Arc;

pub(crate) use self::grid::GridOrder;
use self::grid::{Chunk, Releases};
use crate::access::AccessKind;

const WAVES: u32 = offlane_isa::MOST_WAVES;
/// Ticks and numbers saturate, which can only make accesses seem more ordered than they are.
const LAST_TICK: u64 = (u32::MAX / WAVES) as u64;

/// Who made an access, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// The low half of its group's index.
    group: u32,
    /// The access's number within its group. Consecutive loads share a number as long as nothing
    /// could order one of them and not the others.
    number: u32,
    /// The grid's clock, times `WAVES`, plus the wave's number.
    tick_and_wave: u32,
}

impl Stamp {
    pub(crate) const FIRST: Self = Self { group: 0, number: 0, tick_and_wave: 0 };

    #[inline(always)]
    pub(crate) fn group(&self) -> u64 {
        self.group.into()
    }

    #[inline(always)]
    pub(crate) fn wave(&self) -> u32 {
        self.tick_and_wave % WAVES
    }

    #[inline(always)]
    fn tick(&self) -> u64 {
        (self.tick_and_wave / WAVES).into()
    }

    /// Whether any wave of the grid had acquired through global memory before this access.
    #[inline(always)]
    pub(crate) fn has_ticked(&self) -> bool {
        self.tick() != 0
    }

    /// Whether both accesses were made by the same wave.
    #[inline(always)]
    pub(crate) fn is_of_wave(&self, other: Self) -> bool {
        (self.group, self.wave()) == (other.group, other.wave())
    }

    /// This stamp, with its number and its tick each lowered to that of `other` if that is lower.
    #[inline(always)]
    pub(crate) fn not_after(self, other: Self) -> Self {
        let tick_and_wave = self.tick().min(other.tick()) as u32 * WAVES + self.wave();
        Self { number: self.number.min(other.number), tick_and_wave, ..self }
    }

    /// This stamp, with its number and its tick each raised to that of `other` if that is higher.
    #[inline(always)]
    pub(crate) fn not_before(self, other: Self) -> Self {
        let tick_and_wave = self.tick().max(other.tick()) as u32 * WAVES + self.wave();
        Self { number: self.number.max(other.number), tick_and_wave, ..self }
    }
}

#[derive(Clone, Copy, Default)]
struct WaveOrder {
    releases: Releases,
    /// The numbers of the wave's last accesses to global memory. Other groups ask about no others.
    last: Releases,
    /// The number of the group's last access when the wave last waited for its stores.
    drained: u32,
    /// The number of the group's last access when the wave last acquired.
    acquired: u32,
    /// The wave has acquired what other groups released before this tick.
    tick: u64,
}

/// The order of accesses as one group sees it.
pub(crate) struct Order {
    grid: Arc<GridOrder>,
    /// Where this group publishes its waves' releases for other groups.
    chunk: Arc<Chunk>,
    group: u32,
    /// Indexed by the wave's number, up to the highest wave that has done anything.
    waves: Vec<WaveOrder>,
    state: GroupState,
}

#[derive(Default)]
struct GroupState {
    /// The number of the group's last access.
    latest: u32,
    /// Whether the next load can share that number.
    is_shared: bool,
    /// The value of `latest` at the last barrier.
    barrier: u32,
    /// The value of `barrier` at the group's last write, and at its last write to global memory.
    barrier_releases: Releases,
    /// The greatest of the waves' ticks.
    tick: u64,
}

impl Order {
    pub(crate) fn new(grid: Arc<GridOrder>, group: u64) -> Self {
        let (group, waves, state) = (group as u32, Vec::new(), GroupState::default());
        Self { chunk: grid.open(group), grid, group, waves, state }
    }

    /// Prepares for another group of the same grid.
    pub(crate) fn restart(&mut self, group: u64) {
        (self.group, self.state) = (group as u32, GroupState::default());
        self.waves.clear();
        if !self.chunk.has(self.group) {
            self.chunk = self.grid.open(self.group);
        }
    }

    /// Publishes the final releases of the group, which has ended.
    pub(crate) fn finish(&mut self) {
        // A wave that has released all its accesses publishes `u32::MAX`. Most groups then end with
        // the same releases, which the grid stores only once.
        let settled = |released, last| if released >= last { u32::MAX } else { released };
        let waves = self.waves.iter().copied().chain(std::iter::repeat(WaveOrder::default()));
        let releases = waves.map(|WaveOrder { releases, last, .. }| Releases {
            accesses: settled(releases.accesses, last.accesses),
            stores: settled(releases.stores, last.stores),
        });
        self.grid.finish(&self.chunk, self.group, releases);
    }

    #[inline(always)]
    fn wave(&mut self, wave: u32) -> &mut WaveOrder {
        if self.waves.len() <= wave as usize {
            self.add_waves(wave);
        }
        &mut self.waves[wave as usize]
    }

    #[inline(never)]
    fn add_waves(&mut self, last: u32) {
        let new = WaveOrder { tick: self.state.tick, ..WaveOrder::default() };
        self.waves.resize(last as usize + 1, new);
    }

    /// Gives an access its stamp. A write is also a release, so call this before other waves can
    /// see the write.
    #[inline(always)]
    pub(crate) fn stamp(&mut self, wave: u32, kind: AccessKind, is_lds: bool) -> Stamp {
        let writes = !matches!(kind, AccessKind::Load | AccessKind::Poll);
        let before = self.state.latest;
        let number = before.saturating_add((writes || !self.state.is_shared).into());
        // An update releases itself, so a later load must not share its number.
        (self.state.latest, self.state.is_shared) = (number, !writes || kind == AccessKind::Store);
        let last = &mut self.wave(wave).last;
        match kind {
            _ if is_lds => {}
            AccessKind::Store => last.stores = number,
            _ => last.accesses = number,
        }
        if writes {
            self.release(wave, if kind == AccessKind::Store { before } else { number }, is_lds);
        }
        let tick_and_wave = self.grid.tick().min(LAST_TICK) as u32 * WAVES + wave;
        Stamp { group: self.group, number, tick_and_wave }
    }

    #[inline(always)]
    fn release(&mut self, wave: u32, number: u32, is_lds: bool) {
        let GroupState { barrier, barrier_releases: old, .. } = self.state;
        let new = Releases { accesses: barrier, stores: if is_lds { old.stores } else { barrier } };
        if new != old {
            self.state.barrier_releases = new;
            for (wave, WaveOrder { releases, .. }) in (0..).zip(&mut self.waves) {
                releases.accesses = releases.accesses.max(new.accesses);
                releases.stores = releases.stores.max(new.stores);
                self.chunk.set(self.group, wave, *releases);
            }
        }
        let WaveOrder { releases, drained, .. } = &mut self.waves[wave as usize];
        releases.accesses = number;
        if !is_lds {
            releases.stores = barrier.max(*drained);
        }
        self.chunk.set(self.group, wave, *releases);
    }

    /// Notes that `wave` has waited for all its stores.
    #[inline(always)]
    pub(crate) fn drain(&mut self, wave: u32) {
        self.wave(wave).drained = self.state.latest;
    }

    /// Notes that `wave` has acquired. Call this after the access that acquires.
    pub(crate) fn acquire(&mut self, wave: u32, is_lds: bool) {
        self.wave(wave);
        if !is_lds {
            self.state.tick = self.grid.advance();
        }
        self.state.is_shared = false;
        let wave = &mut self.waves[wave as usize];
        (wave.acquired, wave.tick) = (self.state.latest, self.state.tick);
    }

    pub(crate) fn pass_barrier(&mut self) {
        (self.state.barrier, self.state.is_shared) = (self.state.latest, false);
        self.waves.iter_mut().for_each(|wave| wave.tick = self.state.tick);
    }

    /// Whether the access that was just stamped `now` happens after an `earlier` access of `kind`.
    #[inline(always)]
    pub(crate) fn follows(&self, now: &Stamp, earlier: &Stamp, kind: AccessKind) -> bool {
        if earlier.group != now.group {
            return self.has_acquired(now, earlier) && self.is_published(*earlier, kind);
        }
        earlier.wave() == now.wave()
            || self.is_before_barrier(earlier)
            || earlier.number <= self.waves[now.wave() as usize].acquired
                && (self.waves.get(earlier.wave() as usize))
                    .is_some_and(|wave| earlier.number <= wave.releases.accesses)
    }

    /// Whether the access of `stamp` was made by this group before its last barrier.
    #[inline(always)]
    pub(crate) fn is_before_barrier(&self, stamp: &Stamp) -> bool {
        stamp.group == self.group && stamp.number <= self.state.barrier
    }

    /// Whether the wave of `now` has acquired through global memory since `earlier`.
    #[inline(always)]
    pub(crate) fn has_acquired(&self, now: &Stamp, earlier: &Stamp) -> bool {
        earlier.tick() < self.waves[now.wave() as usize].tick
    }

    /// Whether `wave` has ever acquired through global memory.
    pub(crate) fn has_ever_acquired(&self, wave: u32) -> bool {
        self.waves.get(wave as usize).is_some_and(|it| it.tick != 0)
    }

    /// Whether the wave of `stamp` has released that access to other groups.
    pub(crate) fn is_published(&self, stamp: Stamp, kind: AccessKind) -> bool {
        let releases = match self.chunk.has(stamp.group) {
            true => self.chunk.get(stamp.group, stamp.wave()),
            false => self.grid.releases(stamp.group, stamp.wave()),
        };
        stamp.number <= if kind == AccessKind::Store { releases.stores } else { releases.accesses }
    }

    /// Whether every wave in the group of `stamp` has released its accesses up to that one.
    pub(crate) fn is_published_by_all(&self, stamp: &Stamp, kind: AccessKind) -> bool {
        let of = |wave| Stamp { tick_and_wave: wave, ..*stamp };
        (0..self.grid.waves).all(|wave| self.is_published(of(wave), kind))
    }
}

#[test]
fn another_group_sees_a_store_only_after_a_fence_a_global_update_and_an_acquire() {
    use AccessKind::{Load, Store, Update};
    for steps in 0..8 {
        let grid = Arc::new(GridOrder::new(4));
        let [mut writer, mut reader] = [0, 1].map(|group| Order::new(grid.clone(), group));
        let store = writer.stamp(0, Store, false);
        if steps & 1 != 0 {
            writer.drain(0);
        }
        writer.stamp(0, Update, steps & 2 == 0);
        if steps & 4 != 0 {
            reader.acquire(0, false);
        }
        reader.pass_barrier();
        let load = reader.stamp(3, Load, false);
        assert_eq!(reader.follows(&load, &store, Store), steps == 7, "{steps:03b}");
    }
}

#[test]
fn the_last_wave_of_a_full_group_is_in_that_group() {
    let mut group = Order::new(Arc::new(GridOrder::new(32)), 5);
    let store = group.stamp(31, AccessKind::Store, false);
    assert_eq!((store.group(), store.wave()), (5, 31));
    for is_past_barrier in [false, true] {
        let load = group.stamp(0, AccessKind::Load, false);
        assert_eq!(group.follows(&load, &store, AccessKind::Store), is_past_barrier);
        group.pass_barrier();
    }
}

#[test]
fn groups_that_have_ended_alike_take_no_memory_and_an_odd_one_is_still_known() {
    use AccessKind::{Load, Store, Update};
    let (grid, odd) = (Arc::new(GridOrder::new(2)), 700);
    let mut order = Order::new(grid.clone(), 0);
    let run = |group| {
        order.restart(group);
        (0..group % 5).for_each(|_| _ = order.stamp(0, Update, false));
        let store = order.stamp(1, Store, false);
        if group != odd {
            order.drain(1);
        }
        order.stamp(1, Update, false);
        order.finish();
        store
    };
    let stores = Vec::from_iter((0..1024).map(run));
    assert_eq!(grid.chunks(), 1);
    order.restart(1024);
    order.acquire(0, false);
    let load = order.stamp(0, Load, false);
    for (group, store) in (0..).zip(&stores) {
        assert_eq!(order.follows(&load, store, Store), group != odd, "{group}");
    }
}
