//! Catching a panic together with its location.
//!
//! Only the panic hook learns the location, and it may run on another thread, as when rayon carries
//! a panic back from a worker. So the hook keeps the last few, and they are matched by message.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parking_lot::Mutex;
use rustix::thread::{Pid, gettid};

use crate::Panic;

const REMEMBERED: usize = 64;

static RECENT: Mutex<VecDeque<(Pid, Panic)>> = Mutex::new(VecDeque::new());

/// Runs `body` in this process, and catches a panic as a device would. It wraps the panic hook.
#[inline]
pub fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Panic> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(identify)
}

fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let panic =
            Panic::new(message_of(info.payload()), info.location().map(ToString::to_string));
        let mut recent = RECENT.lock();
        recent.truncate(REMEMBERED - 1);
        recent.push_front((gettid(), panic));
        drop(recent);
        // It prints the panic, as for any thread. If the panic cannot unwind, that is all there is.
        previous(info);
    }));
}

#[cold]
fn identify(payload: Box<dyn Any + Send>) -> Panic {
    let message = message_of(&*payload);
    // Dropping the payload may panic in turn.
    std::mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
    let mut recent = RECENT.lock();
    let matches = || recent.iter().enumerate().filter(|(_, (_, panic))| panic.message() == message);
    let index = matches()
        .find(|(_, (thread, _))| *thread == gettid())
        .or_else(|| matches().next())
        .map(|(index, _)| index);
    index
        .and_then(|index| recent.remove(index))
        .map_or_else(|| Panic::new(message, None), |(_, panic)| panic)
}

fn message_of(payload: &dyn Any) -> String {
    let text = payload
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(a value that is not text)").into()
}
