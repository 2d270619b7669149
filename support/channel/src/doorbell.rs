//! Going to sleep without missing a wake-up, and waking without a system call if nobody is asleep.
//!
//! A doorbell's state is a counter, which is odd while a thread is asleep or about to sleep. A
//! sleeper makes the state odd and then checks its condition. A ringer makes the condition true and
//! then reads the state. Each has a full fence in between, so at least one of them sees the other.
//! Ringing increments the counter instead of clearing a flag, so a second sleeper cannot restore
//! the value that the first is about to sleep on.

use std::time::Duration;

use crate::atomic::{AtomicU32, Ordering, fence};
use crate::x86_64::cpu_tag;

const ASLEEP: u32 = 1;

/// The means by which a thread sleeps on a [`Doorbell`] and is woken from another process.
pub trait Wakeup {
    /// Blocks while `word` holds `expected`, for at most `limit`. May return early.
    fn sleep(&self, word: &AtomicU32, expected: u32, limit: Option<Duration>);

    /// Wakes everyone who sleeps on `word`, which has just changed.
    fn wake(&self, word: &AtomicU32);
}

/// A place in shared memory where any number of threads sleep. All zeros is its initial state.
///
/// Keep it off the cache lines that carry data: both sides then read it without a transfer.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Doorbell {
    state: AtomicU32,
    ringer_cpu: AtomicU32,
}

impl Doorbell {
    /// Wakes the sleepers, if there are any. Call it after making their condition true.
    #[inline]
    pub fn ring(&self, wakeup: &impl Wakeup) {
        let cpu = cpu_tag();
        if !cfg!(loom) && self.ringer_cpu.load(Ordering::Relaxed) != cpu {
            self.ringer_cpu.store(cpu, Ordering::Relaxed);
        }
        fence(Ordering::SeqCst);
        let state = self.state.load(Ordering::Relaxed);
        if state & ASLEEP != 0 {
            self.wake_sleepers(state, wakeup);
        }
    }

    #[cold]
    fn wake_sleepers(&self, state: u32, wakeup: &impl Wakeup) {
        let next = state.wrapping_add(1);
        // If the exchange fails, another ringer has advanced the counter, and wakes the same
        // sleepers.
        if self.state.compare_exchange(state, next, Ordering::Release, Ordering::Relaxed).is_ok() {
            wakeup.wake(&self.state);
        }
    }

    /// Wakes the sleepers whatever the state says, since a faulty peer may have overwritten it.
    pub fn ring_regardless(&self, wakeup: &impl Wakeup) {
        self.state.fetch_add(2, Ordering::Release);
        wakeup.wake(&self.state);
    }

    /// Marks a sleeper, so that the next ring wakes it, and returns the previous state. Check the
    /// condition after this.
    ///
    /// This is for a thread that sleeps on several doorbells at once, by some means of its own.
    #[inline]
    pub fn arm(&self) -> u32 {
        let state = self.state.fetch_or(ASLEEP, Ordering::Acquire) | ASLEEP;
        fence(Ordering::SeqCst);
        state
    }

    /// Sleeps once, for at most `limit`, unless `poll` has a result first.
    pub fn sleep_unless<T>(
        &self,
        wakeup: &impl Wakeup,
        limit: Option<Duration>,
        poll: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let state = self.arm();
        let result = poll();
        if result.is_none() {
            wakeup.sleep(&self.state, state, limit);
        }
        result
    }

    /// Whether the next ring is likely to make a system call.
    #[inline]
    pub fn has_sleeper(&self) -> bool {
        self.state.load(Ordering::Relaxed) & ASLEEP != 0
    }

    /// Whether the doorbell was last rung from this CPU, in which case spinning would keep the
    /// ringer from running.
    #[inline]
    pub fn ringer_shares_cpu(&self) -> bool {
        self.ringer_cpu.load(Ordering::Relaxed) == cpu_tag()
    }
}
