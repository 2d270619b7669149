//! Everything that exists from the first `hsa_init` to the last `hsa_shut_down`.
//!
//! Locks are taken in this order: a grid's, a queue's or a copy engine's; then a signal's; then the
//! scheduler's or the event thread's. The memory table's is taken last, or alone.

use std::path::Path;
use std::sync::Arc;

use hsa_sys::*;

use crate::analysis::{self, Analyser};
use crate::check::Checks;
use crate::copies::Copies;
use crate::events::Events;
use crate::execute::Scheduler;
use crate::handles::Handles;
use crate::image::Image;
use crate::loader::Loader;
use crate::memory::{Memory, VirtualMemory};
use crate::process::{Process, Slabs};
use crate::queue::Queue;
use crate::recording::{Counting, Launches};
use crate::signal::{Signal, Signals};
use crate::status::{Result, refuse};
use crate::topology::Topology;

pub(crate) struct Runtime {
    pub(crate) topology: Topology,
    pub(crate) services: Services,
    /// Keyed by the address of each queue's header.
    pub(crate) queues: Handles<Queue, HSA_STATUS_ERROR_INVALID_QUEUE>,
    pub(crate) signal_groups: Handles<Vec<Signal>, HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP>,
    /// Images and samplers are keyed by the address of their descriptor.
    pub(crate) images: Handles<Image, HSA_STATUS_ERROR_INVALID_ARGUMENT>,
    pub(crate) samplers: Handles<(), HSA_STATUS_ERROR_INVALID_ARGUMENT>,
    pub(crate) loader: Loader,
    pub(crate) copies: Copies,
    pub(crate) virtual_memory: VirtualMemory,
}

/// The parts of the runtime that queues, grids and copies share.
#[derive(Clone)]
pub(crate) struct Services {
    pub(crate) slabs: &'static Slabs,
    pub(crate) memory: Arc<Memory>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) events: Arc<Events>,
    /// Where launches are recorded, if they are.
    pub(crate) trace: Option<&'static Path>,
    /// `Some` under `offlane check`.
    pub(crate) checks: Option<Arc<Checks>>,
    /// `Some` if the command wants counts.
    pub(crate) counting: Option<Arc<Counting>>,
    /// The analysers that observe each dispatch. They include the checks.
    pub(crate) analysers: Arc<[Arc<dyn Analyser>]>,
}

impl Runtime {
    /// Starts no thread: each is started when it first has work.
    pub(crate) fn new(slabs: &'static Slabs) -> Result<Self> {
        let topology = Topology::from_environment().map_err(|it| refuse(HSA_STATUS_ERROR, it))?;
        let trace = offlane_trace::log_for_devices().map_err(|it| refuse(HSA_STATUS_ERROR, it))?;
        let checks = Checks::from_environment().map_err(|it| refuse(HSA_STATUS_ERROR, it))?;
        let memory = checks.as_ref().map_or_else(Arc::default, |it| it.memory.clone());
        let counting = Counting::from_environment(&topology, &memory);
        let counting = counting.map_err(|it| refuse(HSA_STATUS_ERROR, it))?;
        let seed = offlane_settings::seed().map_err(|it| refuse(HSA_STATUS_ERROR, it))?;
        seed.inspect(|_| Process::current().waits.keep());
        let scheduler = Arc::new(Scheduler::new(topology.threads, seed, memory.clone(), slabs));
        let own: [Option<Arc<dyn Analyser>>; _] = [
            checks.clone().map(|it| it as _),
            counting.clone().map(|it| it as _),
            Launches::from_environment(&memory).map(|it| it as _),
        ];
        let analysers = own.into_iter().flatten().chain(analysis::added()).collect();
        Ok(Self {
            topology,
            services: Services {
                slabs,
                memory,
                scheduler,
                events: Arc::default(),
                trace,
                checks,
                counting,
                analysers,
            },
            queues: Handles::default(),
            signal_groups: Handles::default(),
            images: Handles::default(),
            samplers: Handles::default(),
            loader: Loader::default(),
            copies: Copies::default(),
            virtual_memory: VirtualMemory::default(),
        })
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.services.memory
    }

    pub(crate) fn signals(&self) -> &'static Signals {
        &self.services.slabs.signals
    }

    /// Abandons all work, ends the threads and frees what the client has not.
    pub(crate) fn stop(&self) {
        let queues = self.queues.all();
        queues.iter().for_each(|queue| queue.cancel());
        self.services.scheduler.stop();
        // This comes before the event thread is joined, since a callback may be waiting for a queue
        // or a signal.
        queues.iter().for_each(|queue| queue.release());
        self.signals().destroy_all();
        self.services.events.stop();
        self.signals().destroy_all();
        self.memory().clear();
    }
}
