//! Letting a layer above look for a deadlock between a host thread and the call that it waits for.

use std::sync::OnceLock;

/// It is given the id of the device's thread, and a way to ask whether the wait is still going on.
type Observer = fn(u32, &dyn Fn() -> bool);

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Has each thread that waits for a call without a limit run `observer` a few times a second.
pub fn observe_long_waits(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

pub(crate) fn report(thread: u32, is_waiting: &dyn Fn() -> bool) {
    OBSERVER.get().inspect(|observer| observer(thread, is_waiting));
}
