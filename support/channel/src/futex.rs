//! Sleeping and waking with futexes, for processes that run under the same Linux kernel.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

use crate::Wakeup;

/// Sleeps and wakes with a process-shared [`futex(2)`](https://man7.org/linux/man-pages/man2/futex.2.html).
#[derive(Clone, Copy, Debug)]
pub struct Futex;

impl Wakeup for Futex {
    fn sleep(&self, word: &AtomicU32, expected: u32, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // A timeout, a signal and a changed word all mean the same to the caller: look again.
        let _ = futex::wait(word, Flags::empty(), expected, limit.as_ref());
    }

    fn wake(&self, word: &AtomicU32) {
        // Fails only for a bad address, which a reference cannot be.
        let _ = futex::wake(word, Flags::empty(), i32::MAX.cast_unsigned());
    }
}
