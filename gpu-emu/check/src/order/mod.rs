//! Whether one access happens before another.
//!
//! A wave's own accesses are in order, and a barrier orders those of its group. Otherwise the earlier
//! wave must have *released* the access, and the later one must have *acquired* since it was made:
//!
//! - Any store or update releases what came before it, since an atomic store looks like any other.
//!   But another group sees a store only if the wave waited for it, which is what a fence does, and
//!   then wrote to global memory.
//! - A load that polls acquires, and so does an update that returns the old value.
//! - A barrier passes both on to the whole group.
//!
//! Which address carried the release is not asked. That keeps the state of a wave to a few numbers
//! where vector clocks would grow with the grid, and orders more than is really ordered, never less.

mod grid;

use std::sync::Arc;

pub(crate) use self::grid::GridOrder;
use self::grid::{Chunk, Releases};
use crate::access::AccessKind;

const WAVES: u32 = offlane_isa::MOST_WAVES;
/// A tick or a number that runs out of bits can only seem more ordered than it is.
const LAST_TICK: u64 = (u32::MAX / WAVES) as u64;

/// Who made an access, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// The low half of its group's index.
    group: u32,
    /// Its group numbers the accesses. Loads share a number while nothing could order one and not another.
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

    /// Whether any wave of the grid had acquired through global memory by then.
    #[inline(always)]
    pub(crate) fn has_ticked(&self) -> bool {
        self.tick() != 0
    }

    /// Whether the wave that has got `other` has got it too.
    #[inline(always)]
    pub(crate) fn is_of_wave(&self, other: Self) -> bool {
        (self.group, self.wave()) == (other.group, other.wave())
    }

    /// The same wave's, and no later than `other` by either measure.
    #[inline(always)]
    pub(crate) fn not_after(self, other: Self) -> Self {
        let tick_and_wave = self.tick().min(other.tick()) as u32 * WAVES + self.wave();
        Self { number: self.number.min(other.number), tick_and_wave, ..self }
    }

    /// The same wave's, and no earlier than `other` by either measure.
    #[inline(always)]
    pub(crate) fn not_before(self, other: Self) -> Self {
        let tick_and_wave = self.tick().max(other.tick()) as u32 * WAVES + self.wave();
        Self { number: self.number.max(other.number), tick_and_wave, ..self }
    }
}

#[derive(Clone, Copy, Default)]
struct WaveOrder {
    releases: Releases,
    /// Its last accesses to global memory, which are all that other groups will ask about.
    last: Releases,
    /// The group's last access when it last waited for its stores, and when it last acquired.
    drained: u32,
    acquired: u32,
    /// It has acquired what other groups did before this tick.
    tick: u64,
}

/// What one group knows.
pub(crate) struct Order {
    grid: Arc<GridOrder>,
    /// Where other groups find its waves' releases.
    chunk: Arc<Chunk>,
    group: u32,
    /// Those that have done anything, and all below them.
    waves: Vec<WaveOrder>,
    now: Now,
}

#[derive(Default)]
struct Now {
    /// The number of the last access, and whether a load can have it too.
    latest: u32,
    is_shared: bool,
    /// That number at the last barrier, and at the last ones that any write and a global one have followed.
    barrier: u32,
    barrier_releases: Releases,
    /// The greatest of the waves' ticks.
    tick: u64,
}

impl Order {
    pub(crate) fn new(grid: Arc<GridOrder>, group: u64) -> Self {
        let (group, waves, now) = (group as u32, Vec::new(), Now::default());
        Self { chunk: grid.open(group), grid, group, waves, now }
    }

    /// Becomes that of another group.
    pub(crate) fn restart(&mut self, group: u64) {
        (self.group, self.now) = (group as u32, Now::default());
        self.waves.clear();
        if !self.chunk.has(self.group) {
            self.chunk = self.grid.open(self.group);
        }
    }

    /// The group has ended.
    pub(crate) fn finish(&mut self) {
        // Saying "all" where that is so makes most groups alike, and then the grid keeps only one.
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
        let new = WaveOrder { tick: self.now.tick, ..WaveOrder::default() };
        self.waves.resize(last as usize + 1, new);
    }

    /// Numbers an access. One that writes is a release, so call this before others can see it.
    #[inline(always)]
    pub(crate) fn stamp(&mut self, wave: u32, kind: AccessKind, is_lds: bool) -> Stamp {
        let writes = !matches!(kind, AccessKind::Load | AccessKind::Poll);
        let before = self.now.latest;
        let number = before.saturating_add((writes || !self.now.is_shared).into());
        // An update releases itself, and with that its number.
        (self.now.latest, self.now.is_shared) = (number, !writes || kind == AccessKind::Store);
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
        let Now { barrier, barrier_releases: old, .. } = self.now;
        let new = Releases { accesses: barrier, stores: if is_lds { old.stores } else { barrier } };
        if new != old {
            self.now.barrier_releases = new;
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

    #[inline(always)]
    pub(crate) fn drain(&mut self, wave: u32) {
        self.wave(wave).drained = self.now.latest;
    }

    /// Call it after the access.
    pub(crate) fn acquire(&mut self, wave: u32, is_lds: bool) {
        self.wave(wave);
        if !is_lds {
            self.now.tick = self.grid.advance();
        }
        self.now.is_shared = false;
        let wave = &mut self.waves[wave as usize];
        (wave.acquired, wave.tick) = (self.now.latest, self.now.tick);
    }

    pub(crate) fn pass_barrier(&mut self) {
        (self.now.barrier, self.now.is_shared) = (self.now.latest, false);
        self.waves.iter_mut().for_each(|wave| wave.tick = self.now.tick);
    }

    /// Whether what the wave that has just got `now` does comes after an `earlier` access of `kind`.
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

    /// Whether it is this group's, and a barrier has come since.
    #[inline(always)]
    pub(crate) fn is_before_barrier(&self, stamp: &Stamp) -> bool {
        stamp.group == self.group && stamp.number <= self.now.barrier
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

    /// Whether its wave has released it to other groups.
    pub(crate) fn is_published(&self, stamp: Stamp, kind: AccessKind) -> bool {
        let releases = match self.chunk.has(stamp.group) {
            true => self.chunk.get(stamp.group, stamp.wave()),
            false => self.grid.releases(stamp.group, stamp.wave()),
        };
        stamp.number <= if kind == AccessKind::Store { releases.stores } else { releases.accesses }
    }

    /// Whether every wave of its group has released what it did up to then.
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
