//! The state that the work-groups of one dispatch share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use offlane_isa::Launch;

use crate::checker::Checker;
use crate::order::GridOrder;
use crate::problem::Problem;
use crate::program::Work;
use crate::shadow::Reserve;

pub(crate) type Report = Box<dyn Fn(Problem) + Send + Sync>;

pub(crate) struct DispatchState {
    pub(crate) checker: Arc<Checker>,
    pub(crate) launch: Launch,
    pub(crate) report: Report,
    /// Identifies the dispatch within its process, and is never zero.
    pub(crate) serial: u64,
    /// How many of its groups have not ended.
    unfinished: AtomicU64,
    pub(crate) order: Arc<GridOrder>,
    pub(crate) reserve: Reserve,
    /// The launch or copy that the dispatch is part of, if that is known.
    pub(crate) work: Option<Arc<Work>>,
    /// Whether the kernel is one with which a runtime copies or fills memory.
    pub(crate) is_copy: bool,
    /// Whether all work-items are meant to meet at each barrier.
    pub(crate) has_common_barriers: bool,
    /// The size in bytes of each wave's stack, if GCC compiled the kernel.
    pub(crate) stack_size: Option<u64>,
}

impl DispatchState {
    pub(crate) fn new(
        checker: Arc<Checker>,
        launch: &Launch,
        kernel: &str,
        report: Report,
    ) -> Self {
        // The runtimes of OpenMP and OpenACC park threads at barriers, and let one lane stand for
        // its wave. GCC's kernels are recognised by the shape of their work-groups.
        let is_directive = kernel.starts_with("__omp_offloading_") || launch.group[..2] == [1, 64];
        let serial = checker.dispatches.fetch_add(1, Relaxed) + 1;
        let groups = launch.group_counts().map(u64::from).into_iter().fold(1, u64::saturating_mul);
        checker.running.begin(serial);
        Self {
            serial,
            unfinished: AtomicU64::new(groups),
            reserve: Reserve::new(checker.is_bounded),
            work: None,
            is_copy: false,
            checker,
            launch: launch.clone(),
            report,
            order: Arc::new(GridOrder::new(launch.position(0).waves)),
            has_common_barriers: !is_directive,
            stack_size: None,
        }
    }

    /// Notes that a group has ended. The dispatch ends with its last group and not when it is
    /// dropped, because the queue's next dispatch may begin in between.
    pub(crate) fn finish_group(&self) {
        if self.unfinished.fetch_sub(1, Relaxed) == 1 {
            self.checker.running.end(self.serial);
        }
    }
}

impl Drop for DispatchState {
    fn drop(&mut self) {
        self.checker.running.end(self.serial);
    }
}
