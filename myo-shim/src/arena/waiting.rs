//! The word in which a thread marks that it has been waiting for an arena for some time.
//!
//! Readers use the mark to let a writer in. A host thread uses it to see that its own guard blocks
//! the call that it is waiting for. Waiters overwrite each other's marks, so each sets its own
//! again after every sleep.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A flag in the mark, above the id of the waiting thread.
const WRITER: u32 = 1 << 30;
const DEADLOCKED: u32 = 1 << 31;

#[repr(transparent)]
pub(super) struct Waiting(AtomicU32);

impl Waiting {
    pub(super) fn begin(&self, is_writer: bool) -> Wait<'_> {
        Wait { word: &self.0, is_writer, mark: Cell::new(0), is_deadlocked: Cell::new(false) }
    }

    /// The mark of a writer that is waiting, or was when it died.
    #[inline]
    pub(super) fn writer(&self) -> Option<u32> {
        Some(self.0.load(Relaxed)).filter(|mark| mark & WRITER != 0)
    }

    pub(super) fn clear(&self, mark: u32) {
        let _ = self.0.compare_exchange(mark, 0, SeqCst, Relaxed);
    }

    /// Fails the wait of `thread`, if it is waiting and `can_never_end` then says so.
    pub(super) fn fail(&self, thread: u32, can_never_end: &dyn Fn() -> bool) {
        let mark = self.0.load(SeqCst);
        if mark != 0 && mark & !WRITER == thread && can_never_end() {
            let _ = self.0.compare_exchange(mark, mark | DEADLOCKED, SeqCst, Relaxed);
        }
    }
}

/// One thread's wait. It sets no mark until its first sleep.
pub(super) struct Wait<'a> {
    word: &'a AtomicU32,
    is_writer: bool,
    mark: Cell<u32>,
    pub(super) is_deadlocked: Cell<bool>,
}

impl Wait<'_> {
    /// Sets the mark again, and returns whether another thread has made the wait fail.
    pub(super) fn after_sleep(&self) -> bool {
        let thread = rustix::thread::gettid().as_raw_pid().cast_unsigned();
        self.mark.set(thread | if self.is_writer { WRITER } else { 0 });
        self.is_deadlocked
            .set(self.word.swap(self.mark.get(), SeqCst) == self.mark.get() | DEADLOCKED);
        self.is_deadlocked.get()
    }
}

impl Drop for Wait<'_> {
    #[inline]
    fn drop(&mut self) {
        let mark = self.mark.get();
        if mark != 0 {
            let _ = self
                .word
                .fetch_update(SeqCst, SeqCst, |it| (it & !DEADLOCKED == mark).then_some(0));
        }
    }
}
