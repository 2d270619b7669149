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

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use crate::access::AccessKind;

const WAVES: u64 = offlane_isa::MOST_WAVES as u64;

/// A wave as others see it. Its group numbers its accesses, and these are the last that are released.
#[derive(Default)]
struct WaveClock {
    /// Its group's index and its number.
    name: u64,
    released: AtomicU64,
    /// As `released`, for stores and other groups.
    published: AtomicU64,
}

/// Who made an access, and when.
#[derive(Clone)]
pub(crate) struct Stamp {
    owner: Arc<WaveClock>,
    /// Its number within the group, above the low `TICK_BITS`, which hold the grid's clock.
    time: u64,
}

const TICK_BITS: u32 = 28;
const LAST_TICK: u64 = (1 << TICK_BITS) - 1;

impl Stamp {
    pub(crate) fn group(&self) -> u64 {
        self.owner.name / WAVES
    }

    pub(crate) fn wave(&self) -> u32 {
        (self.owner.name % WAVES) as u32
    }
}

#[derive(Default)]
struct WaveOrder {
    owner: Arc<WaveClock>,
    /// The group's last access when it last waited for its stores, and when it last acquired.
    drained: u64,
    acquired: u64,
    /// It has acquired what other groups did before this tick.
    tick: u64,
}

/// What one group knows.
#[derive(Default)]
pub(crate) struct Order {
    group: u64,
    waves: Vec<WaveOrder>,
    /// The number of the last access.
    latest: u64,
    /// The same at the last barrier, and at the last ones that any write and a global one have followed.
    barrier: u64,
    released_barrier: u64,
    published_barrier: u64,
    /// The greatest of the waves' ticks.
    tick: u64,
}

impl Order {
    pub(crate) fn new(group: u64) -> Self {
        Self { group, ..Self::default() }
    }

    fn wave(&mut self, wave: u32) -> &mut WaveOrder {
        for number in self.waves.len() as u64..=wave.into() {
            let owner = Arc::new(WaveClock {
                name: self.group.wrapping_mul(WAVES) + number,
                ..WaveClock::default()
            });
            self.waves.push(WaveOrder { owner, tick: self.tick, ..WaveOrder::default() });
        }
        &mut self.waves[wave as usize]
    }

    /// Numbers an access. One that writes is a release, so call this before others can see it.
    pub(crate) fn stamp(
        &mut self,
        wave: u32,
        kind: AccessKind,
        is_lds: bool,
        clock: &AtomicU64,
    ) -> Stamp {
        self.latest += 1;
        let (latest, barrier) = (self.latest, self.barrier);
        if !matches!(kind, AccessKind::Load | AccessKind::Poll) {
            if std::mem::replace(&mut self.released_barrier, barrier) != barrier {
                self.waves.iter().for_each(|wave| wave.owner.released.store(barrier, Release));
            }
            if !is_lds && std::mem::replace(&mut self.published_barrier, barrier) != barrier {
                self.waves.iter().for_each(|wave| wave.owner.published.store(barrier, Release));
            }
            let WaveOrder { owner, drained, .. } = self.wave(wave);
            owner.released.store(latest - u64::from(kind == AccessKind::Store), Release);
            if !is_lds {
                owner.published.store(barrier.max(*drained), Release);
            }
        }
        // Either part can only seem earlier than it is when it runs out of bits.
        let time = latest << TICK_BITS | clock.load(SeqCst).min(LAST_TICK);
        Stamp { owner: self.wave(wave).owner.clone(), time }
    }

    pub(crate) fn drain(&mut self, wave: u32) {
        self.wave(wave).drained = self.latest;
    }

    /// Call it after the access. `clock` is the grid's, unless the access was to LDS.
    pub(crate) fn acquire(&mut self, wave: u32, clock: Option<&AtomicU64>) {
        self.wave(wave);
        self.tick = clock.map_or(self.tick, |clock| clock.fetch_add(1, SeqCst) + 1);
        let known = (self.latest, self.tick);
        let wave = self.wave(wave);
        (wave.acquired, wave.tick) = known;
    }

    pub(crate) fn pass_barrier(&mut self) {
        self.barrier = self.latest;
        self.waves.iter_mut().for_each(|wave| wave.tick = self.tick);
    }

    /// Whether what the wave that has just got `now` does comes after an `earlier` access of `kind`.
    pub(crate) fn follows(&self, now: &Stamp, earlier: &Stamp, kind: AccessKind) -> bool {
        let (wave, owner) = (&self.waves[now.wave() as usize], &earlier.owner);
        let (number, tick) = (earlier.time >> TICK_BITS, earlier.time & LAST_TICK);
        if earlier.group() == now.group() {
            earlier.wave() == now.wave()
                || number <= self.barrier
                || number <= wave.acquired && number <= owner.released.load(Acquire)
        } else {
            let released =
                if kind == AccessKind::Store { &owner.published } else { &owner.released };
            tick < wave.tick && number <= released.load(Acquire)
        }
    }
}

#[test]
fn another_group_sees_a_store_only_after_a_fence_a_global_update_and_an_acquire() {
    use AccessKind::{Load, Store, Update};
    for steps in 0..8 {
        let (clock, [mut writer, mut reader]) = (AtomicU64::new(0), [0, 1].map(Order::new));
        let store = writer.stamp(0, Store, false, &clock);
        if steps & 1 != 0 {
            writer.drain(0);
        }
        writer.stamp(0, Update, steps & 2 == 0, &clock);
        if steps & 4 != 0 {
            reader.acquire(0, Some(&clock));
        }
        reader.pass_barrier();
        let load = reader.stamp(3, Load, false, &clock);
        assert_eq!(reader.follows(&load, &store, Store), steps == 7, "{steps:03b}");
    }
}

#[test]
fn the_last_wave_of_a_full_group_is_in_that_group() {
    let (clock, mut group) = (AtomicU64::new(0), Order::new(5));
    let store = group.stamp(31, AccessKind::Store, false, &clock);
    assert_eq!((store.group(), store.wave()), (5, 31));
    for is_past_barrier in [false, true] {
        let load = group.stamp(0, AccessKind::Load, false, &clock);
        assert_eq!(group.follows(&load, &store, AccessKind::Store), is_past_barrier);
        group.pass_barrier();
    }
}
