//! The analyses that follow dispatches, such as the checks of `offlane check`.
//!
//! The runtime knows them only through these traits, and a dispatch that has none pays nothing.

use std::sync::Arc;

use hsa_sys::hsa_agent_t;
use offlane_isa::{Fault, Instrument, Launch, WaveView};
use offlane_profile::Counts;
use parking_lot::Mutex;

use crate::fault::{Failure, Reported};
use crate::loader::Kernel;

/// What [`add_instrument`] has been given.
static ADDED: Mutex<Vec<Arc<dyn Analyser>>> = Mutex::new(Vec::new());

/// Follows all the dispatches of one runtime.
pub(crate) trait Analyser: Send + Sync {
    fn begin(
        self: Arc<Self>,
        kernel: &Arc<Kernel>,
        launch: &Launch,
        agent: hsa_agent_t,
    ) -> Arc<dyn Analysis>;
}

/// Follows one dispatch.
pub(crate) trait Analysis: Send + Sync {
    fn instruments(self: Arc<Self>) -> Vec<Arc<dyn Instrument>> {
        Vec::new()
    }

    /// Whether the checker will not learn what the dispatch writes.
    fn hides_stores(&self) -> bool {
        false
    }

    /// This many more of its work-groups have finished.
    fn groups_finished(&self, _count: u64) {}

    /// A long dispatch still runs, and may have a wave to show. Each worker says so ten times a second.
    fn is_running(&self, _: Option<WaveView<'_>>) {}

    /// A worker has run part of it, and has these counts of it alone. The call is on that worker's thread.
    fn take_counts(&self, _: &mut Counts) {}

    /// The dispatch has used host memory that is no allocation of the runtime's.
    fn reached_host_memory(&self) {}

    /// May tell the user of the fault that ends the dispatch, in better words than the runtime has.
    fn report_fault(&self, _: &Fault) -> Option<Reported> {
        None
    }

    /// The dispatch is over, and its client cannot know that yet.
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
