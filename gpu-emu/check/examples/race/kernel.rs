//! A kernel whose groups all write the same buffer, and how it is run under a checker.

#![allow(unsafe_code)]

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use offlane_check::{Checker, Contents, Grid, Problem, Watch};
use offlane_isa::{Code, Dispatch, Launch, Machine, Progress, Span, Target, WorkGroup, Worker};

/// `words[work-item] = work-group`
const KERNEL: [u32; 5] = [0x2400_0082, 0x7e02_0202, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];

#[repr(align(4096))]
struct Page([AtomicU32; 1024]);

static PAGE: Page = Page([const { AtomicU32::new(0) }; 1024]);

fn address() -> u64 {
    PAGE.0.as_ptr().expose_provenance() as u64
}

struct OnePage(Arc<Code>);

// SAFETY: the only span is a static of atomics.
unsafe impl Machine for OnePage {
    fn span(&mut self, at: u64) -> Option<Span> {
        let (start, end) = (address(), address() + 4096);
        (start..end).contains(&at).then_some(Span { start, end, writable: true })
    }

    fn code(&mut self, _: u64) -> Option<Arc<Code>> {
        Some(self.0.clone())
    }

    fn interrupt(&mut self, _: u32) {}

    fn clock(&mut self) -> u64 {
        0
    }
}

pub(crate) struct Gpu {
    checker: Arc<Checker>,
    worker: Worker<OnePage>,
    group: WorkGroup,
}

impl Gpu {
    /// With a buffer of `words`, which must fit in the page.
    pub(crate) fn new(words: u64) -> Self {
        let checker = Arc::new(Checker::new(Duration::from_secs(1)));
        checker.allocated(address(), 4 * words, Contents::Device);
        let code = Code::new(0, KERNEL.map(u32::to_le_bytes).concat(), Target::Gfx906).watched();
        Self { checker, worker: Worker::new(OnePage(code.into())), group: WorkGroup::default() }
    }

    pub(crate) fn run(&mut self, groups: u32, size: u16) -> Result<Vec<Problem>, Box<dyn Error>> {
        let mut descriptor = [0; 64];
        // The first scalar registers get the address of the arguments, and the group's id.
        (descriptor[52], descriptor[56]) = (2 << 1 | 1 << 7, 1 << 3);
        let (grid, group) = ([groups * u32::from(size), 1, 1], [size, 1, 1]);
        let (entry, group_segment_size, private_segment_size, packet, queue, id) =
            Default::default();
        let kernarg = address();
        let launch = Launch {
            descriptor,
            entry,
            grid,
            group,
            group_segment_size,
            private_segment_size,
            kernarg,
            packet,
            queue,
            id,
        };
        let dispatch = Dispatch::new(&launch)?;
        let grid = Arc::new(Grid::new(self.checker.clone(), &launch, "claim"));
        let mut problems = Vec::new();
        for index in 0..dispatch.groups() {
            let mut watch = Watch::new(grid.clone(), index);
            self.group.start(&dispatch, index)?;
            while self.worker.watch(&mut self.group, 1000, &mut watch)? != Progress::Finished {}
            problems.extend(watch.take_problems());
        }
        Ok(problems)
    }
}
