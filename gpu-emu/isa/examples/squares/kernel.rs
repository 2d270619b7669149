//! A kernel of four instructions, and the least that is needed to run it.

#![allow(unsafe_code)]

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use offlane_isa::{Code, Dispatch, Launch, Machine, Progress, Span, Target, WorkGroup, Worker};

/// Each work-item stores the square of its id, among the words that its arguments' address names.
pub(crate) const SQUARES: [u32; 6] =
    [0xd285_0001, 0x0002_0100, 0x2400_0082, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];

pub(crate) static RESULTS: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];

/// Code is never read as data here, so any address will do.
const ENTRY: u64 = 0x1000;

struct OneBuffer(Arc<Code>);

fn results() -> Span {
    let start = RESULTS.as_ptr().expose_provenance() as u64;
    Span { start, end: start + size_of_val(&RESULTS) as u64, writable: true }
}

// SAFETY: the only span is a static of atomics.
unsafe impl Machine for OneBuffer {
    fn span(&mut self, address: u64) -> Option<Span> {
        Some(results()).filter(|span| (span.start..span.end).contains(&address))
    }

    fn code(&mut self, _: u64) -> Option<Arc<Code>> {
        Some(self.0.clone())
    }

    fn interrupt(&mut self, _: u32) {}

    fn clock(&mut self) -> u64 {
        0
    }
}

pub(crate) fn code() -> Code {
    Code::new(ENTRY, bytemuck::cast_slice(&SQUARES).to_vec(), Target::Gfx906)
}

/// Runs `groups` work-groups of `size` work-items.
pub(crate) fn run(code: Code, groups: u32, size: u16) -> Result<(), Box<dyn Error>> {
    let mut descriptor = [0; 64];
    // Two scalar registers are the user's, and they get the address of the arguments.
    (descriptor[52], descriptor[56]) = (2 << 1, 1 << 3);
    let dispatch = Dispatch::new(&Launch {
        descriptor,
        entry: ENTRY,
        grid: [groups * u32::from(size), 1, 1],
        group: [size, 1, 1],
        group_segment_size: 0,
        private_segment_size: 0,
        kernarg: results().start,
        packet: 0,
        queue: 0,
        id: 0,
    })?;
    let (mut worker, mut group) = (Worker::new(OneBuffer(Arc::new(code))), WorkGroup::default());
    for index in 0..dispatch.groups() {
        group.start(&dispatch, index)?;
        while worker.run(&mut group, 1000)? != Progress::Finished {}
    }
    Ok(())
}
