//! What a thread has learnt about how it polls. This affects only speed, never correctness.
//!
//! An MPI library waits by polling with no timeout, millions of times a second. Two things help
//! such a caller: making fewer system calls for its other descriptors, and yielding the CPU when
//! there are more ranks than cores.

use std::cell::Cell;

use crate::stream::LOOK_EVERY;
use crate::x86_64::{MICROSECOND, Ticks};

/// After this many consecutive polls of the kernel that found nothing, the caller is taken to be
/// spinning.
const SPINNING_AFTER: u32 = 64;

/// A spinning caller may learn late that a descriptor is ready. The delay is this fraction of the
/// time for which nothing has happened, up to this limit.
const LATENESS: (u64, u64) = (32, 30 * MICROSECOND);

/// A caller that leaves a longer gap between polls has work of its own, so it does not yield.
const BUSY_GAP: u64 = 10 * MICROSECOND;

/// How long a caller spins before it yields, by how long its last yield took.
const fn patience(yield_took: u64) -> u64 {
    match yield_took / MICROSECOND {
        // Nobody else wanted the CPU.
        0 => 20 * MICROSECOND,
        // Another thread ran briefly and gave the CPU back, so it is probably a rank that is
        // waiting too.
        1..500 => 0,
        // Another thread kept the CPU for long, so yielding is expensive.
        _ => 100 * MICROSECOND,
    }
}

#[derive(Clone, Copy, Default)]
struct Idling {
    since: Ticks,
    last: Ticks,
    yield_took: u64,
}

thread_local! {
    static FRUITLESS: Cell<u32> = const { Cell::new(0) };
    static SPINNING_SINCE: Cell<Ticks> = const { Cell::new(Ticks(0)) };
    static IDLING: Cell<Idling> =
        const { Cell::new(Idling { since: Ticks(0), last: Ticks(0), yield_took: 0 }) };
}

/// When the kernel was last asked about one set of descriptors.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asked(Ticks);

impl Asked {
    pub(crate) const NEVER: Self = Self(Ticks(0));

    /// Whether to ask now. `for_others` says that the set holds more than moved streams.
    #[inline]
    pub(crate) fn is_due(&mut self, for_others: bool) -> bool {
        let now = Ticks::now();
        if FRUITLESS.get() < SPINNING_AFTER {
            SPINNING_SINCE.set(now);
        }
        let every = match for_others {
            true => (now.since(SPINNING_SINCE.get()) / LATENESS.0).min(LATENESS.1),
            false => LOOK_EVERY,
        };
        let is_due = now.since(self.0) >= every;
        if is_due {
            self.0 = now;
            FRUITLESS.set(FRUITLESS.get().saturating_add(1));
        }
        is_due
    }
}

/// Notes that a descriptor which is the kernel's was used or ready, so that more may follow.
#[inline]
pub(crate) fn note_other_traffic() {
    FRUITLESS.set(0);
}

#[inline]
pub(crate) fn note_progress() {
    IDLING.set(Idling { last: Ticks(0), ..IDLING.get() });
}

/// Notes a call that found nothing to do and may not wait. Yields if there has been a run of them.
#[inline]
pub(crate) fn note_idle() {
    let (mut idling, now) = (IDLING.get(), Ticks::now());
    let was_busy = now.since(idling.last) > BUSY_GAP;
    idling.last = now;
    if was_busy {
        idling.since = now;
    } else if now.since(idling.since) > patience(idling.yield_took) {
        std::thread::yield_now();
        let back = Ticks::now();
        idling = Idling { since: back, last: back, yield_took: back.since(now) };
    }
    IDLING.set(idling);
}
