//! Whether what kernels write to a block that is mapped `to` alone is ever used.
//!
//! For the first launches, the device reports reads and writes from their faults. That costs too much for a long
//! loop, so later launches are judged from a few bytes of the block. A launch that changes those has written it, and
//! any other launch that has a pointer to it may have read it.

use std::ops::Range;

use super::explain::Access;
use super::host::memory::View;
use super::protocol::{KernelId, length};

/// How many launches that write the block are followed by their faults.
const FOLLOWED: u32 = 32;

const EXCERPT_BYTES: u64 = 64;
const EXCERPTS: usize = 4;

pub(super) type Excerpts = [[u8; EXCERPT_BYTES as usize]; EXCERPTS];

#[derive(Debug, Default)]
pub(super) struct Writes {
    /// The last write that faulted.
    seen: Option<(KernelId, Access)>,
    times: u32,
    /// The kernel whose writes nothing has used yet.
    unused: Option<KernelId>,
    /// Whether a kernel has got at the block by a way that the host cannot follow.
    pub(super) has_escaped: bool,
}

impl Writes {
    /// Returns whether the device should stop following them.
    pub(super) fn written(&mut self, kernel: KernelId, write: Access) -> bool {
        (self.seen, self.unused) = (Some((kernel, write)), Some(kernel));
        self.times += 1;
        self.times == FOLLOWED
    }

    /// Whether any kernel has written the block.
    pub(super) fn has_any(&self) -> bool {
        self.seen.is_some()
    }

    pub(super) fn used(&mut self) {
        self.unused = None;
    }

    /// The kernel whose write was lost, and that write if it was seen.
    pub(super) fn lost(&self) -> Option<(KernelId, Option<&Access>)> {
        let kernel = self.unused.filter(|_| self.times < FOLLOWED || !self.has_escaped)?;
        Some((kernel, self.seen.as_ref().filter(|(by, _)| *by == kernel).map(|(_, it)| it)))
    }

    /// A few bytes of the block, to compare after the launch. Returns `None` while the device follows the writes.
    pub(super) fn excerpt(&self, bytes: &Range<u64>, view: View) -> Option<Excerpts> {
        let (_, write) = self.seen.as_ref().filter(|_| self.times >= FOLLOWED)?;
        let third = length(bytes) / 3;
        let starts = [write.address, bytes.start, bytes.start + third, bytes.end - third];
        Some(starts.map(|start| {
            let mut excerpt = [0; _];
            view.read(
                start,
                &mut excerpt[..length(&(start..bytes.end)).min(EXCERPT_BYTES) as usize],
            );
            excerpt
        }))
    }

    /// Judges a launch of `kernel` by whether the excerpts have changed.
    pub(super) fn compared(&mut self, kernel: KernelId, has_changed: bool) {
        self.unused = has_changed.then_some(kernel);
    }
}
