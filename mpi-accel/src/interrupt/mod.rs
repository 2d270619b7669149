//! What can interrupt a call on a stream: a signal, or the cancellation of its thread.
//!
//! The kernel acts on both only at the end of a system call, when it holds no lock, and so does
//! this crate. A signal that arrives during a [`call`] is deferred. A wait gives up when it sees a
//! deferred signal, and the handler runs once the call has ended. The handler may therefore use any
//! stream, and need not return.

pub mod cancel;
pub mod handlers;
mod signals;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use rustix::io::Errno;

use signals::Deferred;
pub use signals::Signals;

struct Thread {
    is_in_call: AtomicBool,
    /// Whether the end of the call has anything to do.
    has_work: AtomicBool,
    is_cancelled: AtomicBool,
    deferred: Deferred,
}

thread_local! {
    static THREAD: Thread = const {
        let [is_in_call, has_work, is_cancelled] = [const { AtomicBool::new(false) }; 3];
        Thread { is_in_call, has_work, is_cancelled, deferred: Deferred::new() }
    };
}

impl Thread {
    #[inline(always)]
    fn call<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_nested = self.is_in_call.load(Relaxed);
        self.is_in_call.store(true, Relaxed);
        compiler_fence(SeqCst);
        let result = work();
        compiler_fence(SeqCst);
        self.is_in_call.store(is_nested, Relaxed);
        compiler_fence(SeqCst);
        if self.has_work.load(Relaxed) && !is_nested {
            finish_call();
        }
        result
    }
}

/// Runs `work`, which must not unwind, and then the handlers of the signals that were deferred
/// meanwhile. Those may unwind, or never return.
#[inline(always)]
pub fn call<T>(work: impl FnOnce() -> T) -> T {
    THREAD.with(|thread| thread.call(work))
}

#[cold]
fn finish_call() {
    let own_mask = Signals::ALL.block();
    THREAD.with(|thread| {
        thread.has_work.store(false, Relaxed);
        thread.deferred.raise();
    });
    own_mask.block();
    cancel::restore_type();
}

/// The error with which a wait must give up, if it must. `ERESTART` is for the preloaded library,
/// which ends the call and then makes it again.
pub(crate) fn pending() -> Option<Errno> {
    match THREAD.with(|thread| thread.deferred.first()) {
        Some(_) => Some(Errno::INTR),
        None => THREAD.with(cancel::is_pending).then_some(Errno::RESTART),
    }
}

/// Whether the handler of the signal that has ended a wait has `SA_RESTART`. `None` if no signal
/// was deferred, so that the handler has run already.
pub(crate) fn deferred_handler_restarts() -> Option<bool> {
    THREAD.with(|thread| thread.deferred.first()).map(handlers::restarts)
}

/// Runs the deferred handlers now, under the mask that the program gave to its wait.
/// The thread has blocked all signals, and holds no lock.
pub(crate) fn deliver_under(mask: Signals) {
    THREAD.with(|thread| {
        if thread.deferred.first().is_some() {
            thread.deferred.raise();
            thread.is_in_call.store(false, Relaxed);
            let _ = crate::sys::poll(&mut [], std::time::Duration::ZERO, mask);
            thread.is_in_call.store(true, Relaxed);
        }
    });
}
