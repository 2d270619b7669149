//! One life of a device: its process, from a spawn or a restart until it ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use coi::{PipelineBuilder, Process};
use parking_lot::Mutex;

use crate::port::{self, OwnPort, Port};
use crate::{Call, Result};

pub(crate) struct Instance {
    /// Unique in this process.
    pub(crate) id: u64,
    pub(crate) process: Process,
    pub(crate) pipelines: PipelineBuilder,
    pub(crate) single_threaded: bool,
    /// Takes every call of a single-threaded device. On others, only drops that have to wait.
    common_port: Mutex<Option<Port>>,
    replaced: AtomicBool,
}

impl Instance {
    pub(crate) fn new(
        process: Process,
        pipelines: PipelineBuilder,
        single_threaded: bool,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            process,
            pipelines,
            single_threaded,
            common_port: Mutex::default(),
            replaced: AtomicBool::new(false),
        })
    }

    /// `work` must not wait for a call, or it would keep other threads from submitting.
    pub(crate) fn with_common_port<T>(
        &self,
        work: impl FnOnce(&mut Port) -> Result<T>,
    ) -> Result<T> {
        self.process.check()?;
        match &mut *self.common_port.lock() {
            Some(port) => work(port),
            closed => work(closed.insert(Port::open(self)?)),
        }
    }

    #[inline(never)]
    pub(crate) fn run<R: 'static>(self: &Arc<Self>, call: &mut Call<'_, R>) -> Result<R> {
        if self.single_threaded {
            self.with_common_port(|port| port.submit(self, call))?.wait()
        } else {
            port::with_own(self, |port| port.run(self, call))
        }
    }

    /// Ends the process. Other threads drop their ports to it when they next open one, or end.
    pub(crate) fn close(&self) {
        self.process.close();
        OwnPort::forget_dead();
    }

    pub(crate) fn mark_replaced(&self) {
        self.replaced.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_replaced(&self) -> bool {
        self.replaced.load(Ordering::Relaxed)
    }
}
