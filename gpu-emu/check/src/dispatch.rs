//! What the work-groups of one dispatch share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_isa::Launch;

use crate::checker::Checker;
use crate::order::GridOrder;
use crate::problem::Problem;
use crate::shadow::Reserve;

pub(crate) type Report = Box<dyn Fn(Problem) + Send + Sync>;

pub(crate) struct Dispatch {
    pub(crate) checker: Arc<Checker>,
    pub(crate) launch: Launch,
    pub(crate) report: Report,
    /// Tells it from every other, and is never zero.
    pub(crate) serial: u64,
    pub(crate) order: Arc<GridOrder>,
    pub(crate) reserve: Reserve,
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
            reserve: Reserve::new(checker.is_bounded),
            checker,
            launch: launch.clone(),
            report,
            order: Arc::new(GridOrder::new(launch.position(0).waves)),
            has_common_barriers: !is_directive,
        }
    }
}
