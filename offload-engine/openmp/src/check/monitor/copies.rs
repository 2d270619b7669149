//! The host memory that a `nowait` directive copies, which the host must leave alone until it has waited.
//!
//! A write races with any such copy. A read races with a copy back that changes the bytes which it reads,
//! since an array that a kernel only reads is often mapped `tofrom`. While the kernel is running, that is
//! not known yet, so reads are logged and checked when the copy is made.

use std::ops::Range;

use super::budget::WatchedItem;
use super::thread::ThreadId;
use crate::check::protocol::{append, overlap};
use crate::check::x86_64::keys::Trap;

/// The log holds the reads of so many instructions, and so many ranges of bytes for each.
const MAX_LOGGED: (usize, usize) = (64, 1024);

pub(super) struct CopyWatch {
    pub(super) task: u32,
    /// The thread that has created the task, until something waits for the task.
    pub(super) thread: Option<ThreadId>,
    pub(super) item: WatchedItem,
    pub(super) bytes: Range<u64>,
    pub(super) copies_back: bool,
    /// Whether the copy back is still to come.
    pub(super) is_pending: bool,
    /// The bytes that it has changed.
    pub(super) changed: Vec<Range<u64>>,
    pub(super) reads: Vec<LoggedRead>,
}

/// What one instruction has read.
pub(super) struct LoggedRead {
    pub(super) calls: Vec<u64>,
    pub(super) size: u64,
    bytes: Vec<Range<u64>>,
}

impl CopyWatch {
    pub(super) fn trap(&self) -> Trap {
        if self.is_pending || !self.changed.is_empty() { Trap::All } else { Trap::Writes }
    }

    pub(super) fn has_changed(&self, bytes: &Range<u64>) -> bool {
        self.changed.iter().any(|changed| !overlap(changed, bytes).is_empty())
    }

    /// Logs that the instruction at `position` has read `bytes`. `calls` gives its stack.
    pub(super) fn log(
        &mut self,
        position: u64,
        bytes: Range<u64>,
        calls: impl FnOnce() -> Vec<u64>,
    ) {
        let is_full = self.reads.len() == MAX_LOGGED.0;
        match self.reads.iter_mut().find(|read| read.calls.first() == Some(&position)) {
            Some(read) if read.bytes.len() < MAX_LOGGED.1 => append(&mut read.bytes, bytes),
            None if !is_full => self.reads.push(LoggedRead {
                calls: calls(),
                size: bytes.end - bytes.start,
                bytes: vec![bytes],
            }),
            _ => {}
        }
    }

    /// Takes the first logged read of a byte that has changed since.
    pub(super) fn take_racing_read(&mut self) -> Option<LoggedRead> {
        let index =
            self.reads.iter().position(|read| read.bytes.iter().any(|it| self.has_changed(it)))?;
        Some(self.reads.remove(index))
    }
}
