//! Whether what kernels write to a block that is mapped `to` alone is ever used.
//!
//! At first the device says so, from faults. Those cost too much for a long loop, so later a few samples
//! do: a launch that changes them has written, and any other that has a pointer to the block may have read.

use std::ops::Range;

use super::explain::Access;
use super::host::memory::View;
use super::protocol::{KernelId, length};

/// So many launches that write are followed by their faults.
const FOLLOWED: u32 = 32;

const SAMPLE: u64 = 64;
const SAMPLES: usize = 4;

pub(super) type Samples = [[u8; SAMPLE as usize]; SAMPLES];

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

    pub(super) fn used(&mut self) {
        self.unused = None;
    }

    /// The kernel that wrote in vain, and its write if it was seen.
    pub(super) fn lost(&self) -> Option<(KernelId, Option<&Access>)> {
        let kernel = self.unused.filter(|_| self.times < FOLLOWED || !self.has_escaped)?;
        Some((kernel, self.seen.as_ref().filter(|(by, _)| *by == kernel).map(|(_, it)| it)))
    }

    /// Nothing, while the device follows the writes.
    pub(super) fn sample(&self, bytes: &Range<u64>, view: View) -> Option<Samples> {
        let (_, write) = self.seen.as_ref().filter(|_| self.times >= FOLLOWED)?;
        let third = length(bytes) / 3;
        let starts = [write.address, bytes.start, bytes.start + third, bytes.end - third];
        Some(starts.map(|start| {
            let mut sample = [0; _];
            view.read(start, &mut sample[..length(&(start..bytes.end)).min(SAMPLE) as usize]);
            sample
        }))
    }

    /// Judges a launch of `kernel` by whether the samples have changed.
    pub(super) fn sampled(&mut self, kernel: KernelId, has_changed: bool) {
        self.unused = has_changed.then_some(kernel);
    }
}
