//! The traits for analyses that observe dispatches, such as the checks of `offlane check`.
//!
//! The runtime knows analyses only through these traits. A dispatch without any pays nothing.

use std::sync::Arc;

use hsa_sys::hsa_agent_t;
use offlane_isa::{Fault, Instrument, Launch, WaveView};
use offlane_profile::Counts;
use parking_lot::Mutex;

use crate::fault::{Failure, Reported};
use crate::loader::Kernel;

/// One analyser for each call of [`add_instrument`].
static ADDED: Mutex<Vec<Arc<dyn Analyser>>> = Mutex::new(Vec::new());

/// Creates an [`Analysis`] for each dispatch of one runtime.
pub(crate) trait Analyser: Send + Sync {
    fn begin(
        self: Arc<Self>,
        kernel: &Arc<Kernel>,
        launch: &Launch,
        agent: hsa_agent_t,
    ) -> Arc<dyn Analysis>;
}

/// Observes one dispatch.
pub(crate) trait Analysis: Send + Sync {
    fn instruments(self: Arc<Self>) -> Vec<Arc<dyn Instrument>> {
        Vec::new()
    }

    /// Whether the dispatch's stores are invisible to the checker.
    fn hides_stores(&self) -> bool {
        false
    }

    /// This many more of its work-groups have finished.
    fn groups_finished(&self, _count: u64) {}

    /// Each worker calls this ten times a second during a long dispatch, with a running wave if it
    /// has one.
    fn is_running(&self, _: Option<WaveView<'_>>) {}

    /// Takes the counts that a worker has gathered for this dispatch. It is called on that worker's
    /// thread.
    fn take_counts(&self, _: &mut Counts) {}

    /// The dispatch has accessed host memory that the runtime did not allocate.
    fn reached_host_memory(&self) {}

    /// Lets the analysis report the fault that ends the dispatch, in place of the runtime's less
    /// detailed message.
    fn report_fault(&self, _: &Fault) -> Option<Reported> {
        None
    }

    /// The dispatch has ended. This is called before the client can observe that.
    fn end(&self, _: Option<&Failure>, _is_cancelled: bool) {}
}

/// Has `instrument` observe every dispatch of each runtime that is started from now on. So call this
/// before the first `hsa_init`.
pub fn add_instrument(instrument: Arc<dyn Instrument>) {
    ADDED.lock().push(Arc::new(Added(instrument)));
}

pub(crate) fn added() -> Vec<Arc<dyn Analyser>> {
    ADDED.lock().clone()
}

struct Added(Arc<dyn Instrument>);

impl Analyser for Added {
    fn begin(self: Arc<Self>, _: &Arc<Kernel>, _: &Launch, _: hsa_agent_t) -> Arc<dyn Analysis> {
        self
    }
}

impl Analysis for Added {
    fn instruments(self: Arc<Self>) -> Vec<Arc<dyn Instrument>> {
        vec![self.0.clone()]
    }
}
