//! What can interrupt a call on a stream: a signal, or the cancellation of its thread.
//!
//! The kernel acts on both only at the end of a system call, when it holds no lock. So do we. A
//! signal that arrives during a [`Call`] is deferred, a wait gives up when it sees one, and the
//! handler runs once the call has ended. The handler may therefore use any stream, or never return.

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
    deferred: Deferred,
}

thread_local! {
    static THREAD: Thread = const {
        let [is_in_call, has_work] = [const { AtomicBool::new(false) }; 2];
        Thread { is_in_call, has_work, deferred: Deferred::new() }
    };
}

/// The time for which a thread runs our code.
#[must_use]
pub struct Call {
    is_nested: bool,
}

impl Call {
    /// Starts to defer this thread's signals.
    #[inline]
    pub fn begin() -> Self {
        THREAD.with(|thread| {
            let is_nested = thread.is_in_call.load(Relaxed);
            thread.is_in_call.store(true, Relaxed);
            compiler_fence(SeqCst);
            Self { is_nested }
        })
    }

    /// Runs the handlers of the signals that were deferred. It may unwind, or never return.
    #[inline]
    pub fn end(self) {
        let has_work = THREAD.with(|thread| {
            compiler_fence(SeqCst);
            thread.is_in_call.store(self.is_nested, Relaxed);
            compiler_fence(SeqCst);
            thread.has_work.load(Relaxed)
        });
        if has_work && !self.is_nested {
            finish_call();
        }
    }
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
        None => cancel::is_pending().then_some(Errno::RESTART),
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
