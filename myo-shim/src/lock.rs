//! Waiting for other processes, and the lock that everything here is built on.
//!
//! A lock is the number of the member that holds it, so taking it and signing for it are one step.
//! A holder's death leaves its number there, and that is all that poisoning is.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

use offlane_channel::{Doorbell, Futex, Waiter};

use crate::Heap;
use crate::roster::Member;

/// The longest that a sleeper takes to notice a death, or a wake-up that died with its sender.
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// The wait was given up, because a process that could have ended it has died.
#[derive(Debug)]
pub(crate) struct Abandoned;

/// Waits until `ready`, and between naps asks whether it is `hopeless`.
pub(crate) fn wait(
    bell: &Doorbell,
    mut ready: impl FnMut() -> bool,
    hopeless: impl Fn() -> bool,
) -> Result<(), Abandoned> {
    static WAITER: LazyLock<Waiter> = LazyLock::new(Waiter::default);
    let mut nap = Duration::from_millis(1);
    while WAITER.wait(bell, &Futex, Some(nap), || ready().then_some(())).is_none() {
        if hopeless() {
            return if ready() { Ok(()) } else { Err(Abandoned) };
        }
        nap = LONGEST_NAP.min(2 * nap);
    }
    Ok(())
}

#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Lock {
    holder: AtomicU32,
    pub(crate) bell: Doorbell,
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
        wait(&self.bell, || self.try_lock(me), || self.is_abandoned(heap))
    }

    #[inline]
    pub(crate) fn unlock(&self) {
        self.holder.store(0, Release);
        self.bell.ring(&Futex);
    }

    /// Takes the lock from a holder that has died, and says whether there was one.
    pub(crate) fn take_over(&self, heap: Heap, me: Member) -> bool {
        let dead = self.holder().filter(|it| heap.is_gone(it.get()));
        dead.is_some_and(|it| {
            self.holder.compare_exchange(it.get(), me.get(), SeqCst, SeqCst).is_ok()
        })
    }

    /// The second look is for a holder that let go and then died.
    pub(crate) fn is_abandoned(&self, heap: Heap) -> bool {
        self.holder().is_some_and(|it| heap.is_gone(it.get()) && self.holder() == Some(it))
    }
}
