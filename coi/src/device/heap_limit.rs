//! A limit on the device's own allocations, through `RLIMIT_DATA`.
//!
//! That counts all private writable memory, so the program's statics and the stacks of pipelines
//! are allowed on top of the limit. Shared buffers do not count: the host limits those.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::machine::memory::{field, read_text};

/// A thread's signal stack and first heap.
const THREAD_OVERHEAD: u64 = 512 << 10;

pub(super) struct HeapLimit {
    inherited: Rlimit,
    without_stacks: u64,
    /// Never lowered, because glibc keeps the stacks of ended threads for reuse.
    stacks: u64,
}

impl HeapLimit {
    pub(super) fn impose(bytes: usize) -> io::Result<Self> {
        let in_use = field(&read_text("/proc/self/status")?, "VmData:").unwrap_or(0) << 10;
        let limit = Self {
            inherited: getrlimit(Resource::Data),
            without_stacks: in_use.saturating_add(bytes as u64),
            stacks: 0,
        };
        limit.apply()?;
        Ok(limit)
    }

    pub(super) fn allow_stacks(&mut self, sizes: impl Iterator<Item = usize>) {
        self.stacks = self.stacks.max(sizes.map(|size| size as u64 + THREAD_OVERHEAD).sum());
        // If this fails, so does starting the thread, with an error of its own.
        let _ = self.apply();
    }

    fn apply(&self) -> io::Result<()> {
        let limit = self
            .without_stacks
            .saturating_add(self.stacks)
            .min(self.inherited.current.unwrap_or(u64::MAX));
        Ok(setrlimit(Resource::Data, Rlimit { current: Some(limit), ..self.inherited })?)
    }
}
