//! Checks the copies that the runtime makes itself, without a kernel, for races.

use std::sync::Arc;

use offlane_check::{Mode, Work};

use super::call::{Origin, Submission};
use super::{Gpus, Program};
use crate::check::Checks;
use crate::memory::{Extent, GRANULE};

/// GCC maps a kernel's private copies and its own temporaries like any other input, but the host
/// may legally change those straight after the launch. A launch's input of at most this many bytes
/// is assumed to be one of them.
const LARGEST_PRIVATE: u64 = 512;

/// A copy that is part of some work.
pub(crate) struct CheckedCopy {
    checks: Arc<Checks>,
    work: Arc<Work>,
}

impl CheckedCopy {
    /// `None` unless this thread is in a call whose order is followed.
    pub(crate) fn current() -> Option<Self> {
        let work = Program::existing().and_then(|_| Submission::current())?.work_of(true)?;
        Some(Self { checks: Gpus::current()?.checks, work })
    }

    /// Checks one row of the copy, before `length` bytes are copied. `offsets` has the row's
    /// offsets in `to` and in `from`.
    pub(crate) fn row(&self, to: &Extent, from: &Extent, offsets: [u64; 2], length: u64) {
        let [destination, source] = [to.start() + offsets[0], from.start() + offsets[1]];
        Program::existing().inspect(|it| it.watch.earn_by_copy(length));
        self.used(source, length, Mode::Read);
        // As with a kernel's store, a write that does not change memory is not a race.
        let changes =
            |&done: &u64| !to.equals(from, offsets.map(|it| it + done), GRANULE.min(length - done));
        let mut done = 0;
        while let Some(start) = (done..length).step_by(GRANULE as usize).find(changes) {
            let mut later = (start..length).step_by(GRANULE as usize).skip(1);
            done = later.find(|it| !changes(it)).unwrap_or(length);
            self.used(destination + start, done - start, Mode::Write);
        }
    }

    fn used(&self, start: u64, length: u64, mode: Mode) {
        let bytes = start..start + length;
        if let Some(racing) = self.checks.checker.used(&self.work, mode, bytes.clone()) {
            self.checks.report_unordered_copy(&self.work, mode, &racing);
        }
        let Some(Origin { named, used, .. }) = Origin::of(&self.work) else { return };
        let is_at_launch = mode == Mode::Read && !self.work.is_copy;
        let named = named.iter().filter(|it| !is_at_launch || it.end - it.start > LARGEST_PRIVATE);
        let shared = named.map(|it| it.start.max(bytes.start)..it.end.min(bytes.end));
        used.lock().extend(shared.filter(|it| !it.is_empty()).map(|it| (it, mode == Mode::Write)));
    }
}
