//! What the work-groups of one dispatch share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use offlane_isa::Launch;

use crate::checker::Checker;
use crate::problem::Problem;

pub(crate) type Report = Box<dyn Fn(Problem) + Send + Sync>;

pub(crate) struct Dispatch {
    pub(crate) checker: Arc<Checker>,
    pub(crate) launch: Launch,
    pub(crate) report: Report,
    /// Tells it from every other, and is never zero.
    pub(crate) serial: u64,
    /// Ticks whenever one of its waves acquires through global memory.
    pub(crate) clock: AtomicU64,
    /// Whether all work-items are meant to meet at each barrier.
    pub(crate) has_common_barriers: bool,
}

impl Dispatch {
    pub(crate) fn new(
        checker: Arc<Checker>,
        launch: &Launch,
        kernel: &str,
        report: Report,
    ) -> Self {
        // The runtimes of OpenMP and OpenACC park threads at barriers, and let one lane stand for
        // its wave. GCC's are known by their shape.
        let is_directive = kernel.starts_with("__omp_offloading_") || launch.group[..2] == [1, 64];
        Self {
            serial: checker.dispatches.fetch_add(1, Relaxed) + 1,
            checker,
            launch: launch.clone(),
            report,
            clock: AtomicU64::new(0),
            has_common_barriers: !is_directive,
        }
    }
}
