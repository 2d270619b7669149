//! What the runtime does under `offlane check`. Without it, nothing here exists or is called.

mod arguments;
mod faults;
mod scene;

use std::sync::Arc;

use offlane_isa::{Fault, Launch};
use offlane_report::findings::Recorder;

use self::scene::Scene;
use crate::loader::Kernel;
use crate::memory::Memory;

/// The checks of one runtime.
pub(crate) struct Checks {
    recorder: &'static Recorder,
    memory: Arc<Memory>,
}

/// The checks of one dispatch.
pub(crate) struct Inquiry {
    checks: Arc<Checks>,
    kernel: Arc<Kernel>,
    launch: Launch,
}

impl Checks {
    pub(crate) fn new(recorder: &'static Recorder, memory: Arc<Memory>) -> Self {
        Self { recorder, memory }
    }

    pub(crate) fn begin(self: &Arc<Self>, kernel: &Arc<Kernel>, launch: &Launch) -> Box<Inquiry> {
        Box::new(Inquiry { checks: self.clone(), kernel: kernel.clone(), launch: launch.clone() })
    }
}

impl Inquiry {
    /// Reports `fault` if it is the kernel's mistake. Says whether the user has now heard of it.
    pub(crate) fn report_fault(&self, fault: &Fault) -> bool {
        let finding = Scene::with(self, |scene| scene.fault(fault, &[]));
        finding.is_some_and(|it| !self.checks.recorder.report(it).is_suppressed)
    }
}
