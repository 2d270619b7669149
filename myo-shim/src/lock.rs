//! Waiting for other processes, and the lock that everything in this crate is built on.
//!
//! A lock's word holds the member number of the process that has it, so one atomic step both takes
//! the lock and records its holder. If the holder dies, its number stays there. A poisoned lock is
//! simply one whose holder is dead.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

use offlane_channel::{Doorbell, Futex, Waiter};

use crate::Heap;
use crate::members::Member;

/// The longest that a sleeper takes to notice a death, or a wake-up that a dying process failed to
/// send.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// The wait was given up, because a process that could have ended it has died.
#[derive(Debug)]
pub(crate) struct Abandoned;

/// Waits until `ready`. After each sleep it gives up if `can_never_end` says so.
pub(crate) fn wait(
    doorbell: &Doorbell,
    mut ready: impl FnMut() -> bool,
    can_never_end: impl Fn() -> bool,
) -> Result<(), Abandoned> {
    static WAITER: LazyLock<Waiter> = LazyLock::new(Waiter::default);
    let mut sleep = Duration::from_millis(1);
    while WAITER.wait(doorbell, &Futex, Some(sleep), || ready().then_some(())).is_none() {
        if can_never_end() {
            return if ready() { Ok(()) } else { Err(Abandoned) };
        }
        sleep = LONGEST_SLEEP.min(2 * sleep);
    }
    Ok(())
}

#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Lock {
    holder: AtomicU32,
    pub(crate) doorbell: Doorbell,
}

impl Lock {
    #[inline]
    pub(crate) fn holder(&self) -> Option<Member> {
        Member::new(self.holder.load(SeqCst))
    }

    #[inline]
    pub(crate) fn try_lock(&self, me: Member) -> bool {
        self.holder().is_none()
            && self.holder.compare_exchange(0, me.get(), SeqCst, Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn lock(&self, heap: Heap, me: Member) -> Result<(), Abandoned> {
        if self.try_lock(me) {
            return Ok(());
        }
        wait(&self.doorbell, || self.try_lock(me), || self.is_abandoned(heap))
    }

    #[inline]
    pub(crate) fn unlock(&self) {
        self.holder.store(0, Release);
        self.doorbell.ring(&Futex);
    }

    /// Takes the lock from a holder that has died, and says whether there was one.
    pub(crate) fn take_over(&self, heap: Heap, me: Member) -> bool {
        let dead = self.holder().filter(|it| heap.is_gone(it.get()));
        dead.is_some_and(|it| {
            self.holder.compare_exchange(it.get(), me.get(), SeqCst, SeqCst).is_ok()
        })
    }

    /// The lock is read twice, because its holder may have released it and then died.
    pub(crate) fn is_abandoned(&self, heap: Heap) -> bool {
        self.holder().is_some_and(|it| heap.is_gone(it.get()) && self.holder() == Some(it))
    }
}
