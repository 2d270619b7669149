//! An *instance*: one process of a device, from a spawn or a restart until that process ends.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use coi::raw::ProcessExt;
use coi::{Convention, Function, Launch, Library, PipelineBuilder, Process};
use parking_lot::Mutex;
use target_main::raw::services::{RELEASE, SIGNATURE};

use crate::data::PointerTable;
use crate::images::Module;
use crate::output::Output;
use crate::port::{self, OwnPort, Port};
use crate::{Call, Result};

/// How long closing waits for another thread that is submitting.
const GRACE: Duration = Duration::from_secs(1);

/// What kind of device an instance is.
pub(crate) struct InstanceKind {
    pub(crate) single_threaded: bool,
    pub(crate) is_pooled: bool,
    pub(crate) is_sandboxed: bool,
    pub(crate) is_captured: bool,
}

pub(crate) struct Instance {
    /// Unique in this process.
    pub(crate) id: u64,
    pub(crate) process: Process,
    pub(crate) pipelines: PipelineBuilder,
    pub(crate) single_threaded: bool,
    pub(crate) is_pooled: bool,
    pub(crate) is_sandboxed: bool,
    pub(crate) output: Output,
    pub(crate) modules: Mutex<Vec<Module>>,
    /// The images that have been unloaded at some time.
    pub(crate) unloaded: Mutex<HashSet<PathBuf>>,
    /// How many images have been unloaded. Each unload invalidates the functions that ports have
    /// cached.
    pub(crate) unloads: AtomicU64,
    pub(crate) pointers: Mutex<PointerTable<coi::Buffer>>,
    pub(crate) hook_progress: Mutex<usize>,
    /// The port for every call of a single-threaded device. Other devices use it only for drops
    /// that have to wait.
    common_port: Mutex<Option<Port>>,
    /// The kernel that drops values, for each module that has made any.
    releasers: Mutex<Vec<Function>>,
    replaced: AtomicBool,
}

impl Instance {
    pub(crate) fn new(
        process: Process,
        pipelines: PipelineBuilder,
        kind: InstanceKind,
    ) -> Arc<Self> {
        let InstanceKind { single_threaded, is_pooled, is_sandboxed, is_captured } = kind;
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let instance = Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            process,
            pipelines,
            single_threaded,
            is_pooled,
            is_sandboxed,
            output: Output::new(is_captured),
            modules: Mutex::default(),
            unloaded: Mutex::default(),
            unloads: AtomicU64::new(0),
            pointers: Mutex::default(),
            hook_progress: Mutex::default(),
            common_port: Mutex::default(),
            releasers: Mutex::default(),
            replaced: AtomicBool::new(false),
        });
        let weak = Arc::downgrade(&instance);
        instance
            .process
            .after_closing(move || weak.upgrade().iter().for_each(|it| it.flush_output()));
        if single_threaded {
            let weak = Arc::downgrade(&instance);
            instance
                .process
                .before_closing(move || weak.upgrade().iter().for_each(|it| it.release_all()));
        }
        instance
    }

    /// `work` must not wait for a call, or it would keep other threads from submitting.
    pub(crate) fn with_common_port<T>(
        &self,
        work: impl FnOnce(&mut Port) -> Result<T>,
    ) -> Result<T> {
        if let forked @ Err(coi::Error::Forked) = self.process.check() {
            forked?;
        }
        match &mut *self.common_port.lock() {
            Some(port) => work(port),
            closed => work(closed.insert(Port::open(self, &[])?)),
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

    /// Finds one of the [services](target_main::raw::services) of `library`, or of the executable.
    pub(crate) fn service(&self, library: Option<&Library>, name: &str) -> Result<Function> {
        let convention = Convention::Typed(SIGNATURE.into());
        Ok(match library {
            Some(library) => library.function(name, convention),
            None => self.process.function(name, convention),
        }?)
    }

    /// On a pipeline of its own, so that it waits for no kernel.
    pub(crate) fn call_service(&self, service: &Function, data: &[u8]) -> Result<Vec<u8>> {
        Ok(self.process.pipeline()?.run(service, Launch::new().data(data))?)
    }

    /// Looks up the kernel that drops the values of `library`. Calling that kernel on the common
    /// port then needs no answer from the device, so a destructor can do it.
    pub(crate) fn releaser(&self, library: Option<&Library>) -> Result<Function> {
        let mut releasers = self.releasers.lock();
        if let Some(known) = releasers.iter().find(|releaser| releaser.library() == library) {
            return Ok(known.clone());
        }
        self.with_common_port(|_| Ok(self.process.reserve(1)?))?;
        Ok(releasers.push_mut(self.service(library, RELEASE)?).clone())
    }

    /// Drops every value on the common port's thread. Otherwise the device would drop them on its
    /// main thread.
    fn release_all(&self) {
        if let (Some(releasers), Some(mut port)) =
            (self.releasers.try_lock_for(GRACE), self.common_port.try_lock_for(GRACE))
            && let Some(port) = port.as_mut()
        {
            releasers
                .iter()
                .rev()
                .for_each(|releaser| drop(port.pipeline.submit(releaser, Launch::new())));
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
