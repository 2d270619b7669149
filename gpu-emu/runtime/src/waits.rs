//! The signals that the client's threads are waiting for. Only a seeded schedule needs to know.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::handles;
use crate::signal::{Condition, Signal};

#[derive(Default)]
pub(crate) struct Waits {
    is_kept: AtomicBool,
    /// How many threads wait for all work.
    pub(crate) for_all: AtomicUsize,
    /// The signals of each wait in progress, keyed by a number that is unique to the wait.
    all: Mutex<HashMap<u64, Vec<(Signal, Condition)>>>,
}

impl Waits {
    pub(crate) fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    /// Calls `wait`, which waits for any of the `signals`.
    #[inline]
    pub(crate) fn during<T>(&self, signals: &[(Signal, Condition)], wait: impl FnOnce() -> T) -> T {
        if !self.is_kept.load(Relaxed) {
            return wait();
        }
        let number = handles::fresh();
        self.all.lock().insert(number, signals.into());
        let result = wait();
        self.all.lock().remove(&number);
        result
    }

    /// Whether a thread waits for work that has not completed.
    pub(crate) fn is_for_work(&self) -> bool {
        self.for_all.load(Relaxed) > 0 || self.all.lock().values().flatten().any(is_for_work)
    }
}

/// Whether a wait is for work to complete, which brings a signal down to zero. In contrast, a
/// thread that serves `printf` waits for any change.
pub(crate) fn is_for_work(&(signal, condition): &(Signal, Condition)) -> bool {
    condition.holds(0) && !condition.holds(i64::MAX - 1) && !condition.holds(signal.load())
}
