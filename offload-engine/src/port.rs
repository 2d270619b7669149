//! A *port* is a pipeline to a device, together with a cache of the functions that have been looked
//! up for it.
//!
//! Each host thread keeps one port for each device that it calls. It takes the port out of its list
//! while it uses it. So a nested call, or a call from a thread that is ending, simply opens another
//! port.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use coi::raw::{PipelineExt, ProcessExt};
use coi::{Convention, CpuMask, Function, Launch, Library, Pipeline};
use target_main::raw::services::PIN;

use crate::call::Target;
use crate::instance::Instance;
use crate::owner::Owner;
use crate::{Call, Error, Pending, Result};

pub(crate) struct Port {
    pub(crate) pipeline: Pipeline,
    /// By [`Target::slot`].
    functions: Vec<Option<Function>>,
    /// The instance's count of unloads when `functions` was started.
    unloads: u64,
    /// The CPUs that are reserved for it, if any.
    cpus: Vec<usize>,
    /// The modules whose rayon pool has been pinned to `cpus`. Each module has its own copy of
    /// rayon.
    pinned: Vec<Option<Library>>,
}

impl Port {
    pub(crate) fn open(instance: &Instance, cpus: &[usize]) -> Result<Self> {
        let mut settings = instance.pipelines.clone();
        if !cpus.is_empty() {
            settings = settings.cpus(CpuMask::new(cpus.iter().copied())?);
        }
        Ok(Self {
            pipeline: settings.open(&instance.process)?,
            functions: Vec::new(),
            unloads: 0,
            cpus: cpus.into(),
            pinned: Vec::new(),
        })
    }

    /// The pipeline, and the function for `call`.
    #[inline(always)]
    fn prepare<R>(
        &mut self,
        instance: &Instance,
        call: &Call<'_, R>,
    ) -> Result<(&mut Pipeline, &Function)> {
        call.check(instance.is_sandboxed)?;
        let slot = call.target.slot();
        if !matches!(self.functions.get(slot), Some(Some(_)))
            || self.unloads != instance.unloads.load(Ordering::Acquire)
        {
            self.find(instance, call.target)?;
        }
        let Some(Some(function)) = self.functions.get(slot) else { return Err(Error::Foreign) };
        Ok((&mut self.pipeline, function))
    }

    #[cold]
    fn find(&mut self, instance: &Instance, target: &Target) -> Result<()> {
        let (slot, unloads) = (target.slot(), instance.unloads.load(Ordering::Acquire));
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.functions.clear();
        }
        let function =
            instance.process.function((target.name)(), Convention::Typed((target.signature)()))?;
        let module = function.library().cloned();
        if !self.cpus.is_empty() && !self.pinned.contains(&module) {
            let cpus =
                postcard::to_stdvec(&self.cpus).map_err(|error| Error::Value(error.to_string()))?;
            // Waiting for this would mean waiting for the whole stream. `synchronize` reports a
            // failure.
            drop(
                self.pipeline
                    .submit(&instance.service(module.as_ref(), PIN)?, Launch::new().data(&cpus))?,
            );
            self.pinned.push(module);
        }
        self.functions.resize(self.functions.len().max(slot + 1), None);
        self.functions[slot] = Some(function);
        Ok(())
    }

    #[inline]
    pub(crate) fn run<R>(&mut self, instance: &Arc<Instance>, call: &mut Call<'_, R>) -> Result<R> {
        let (pipeline, function) = self.prepare(instance, call)?;
        let _scope = instance.begin_call()?;
        let owner = call.reply.may_hold_handles.then(|| Owner::of(instance, function));
        pipeline.run_with(function, &mut call.launch, |bytes| {
            call.reply.read(call.target, bytes, owner.as_ref())
        })
    }

    #[inline]
    pub(crate) fn submit<'a, R: 'static>(
        &mut self,
        instance: &Arc<Instance>,
        call: &mut Call<'a, R>,
    ) -> Result<Pending<'a, R>> {
        let (pipeline, function) = self.prepare(instance, call)?;
        let scope = instance.begin_call()?;
        let owner = call.reply.may_hold_handles.then(|| Box::new(Owner::of(instance, function)));
        Ok(Pending::new(
            pipeline.submit(function, &mut call.launch)?,
            call.target,
            call.reply,
            owner,
            scope,
        ))
    }

    /// Like [`submit`](Self::submit), and leaves `call` whole: see [`Pending::wait_into`].
    #[inline]
    pub(crate) fn start<'a, R: 'static>(
        &mut self,
        instance: &Arc<Instance>,
        call: &Call<'a, R>,
    ) -> Result<Pending<'a, R>> {
        let (pipeline, function) = self.prepare(instance, call)?;
        let scope = instance.begin_call()?;
        let owner = call.reply.may_hold_handles.then(|| Box::new(Owner::of(instance, function)));
        Ok(Pending::new(
            pipeline.start(function, &call.launch)?,
            call.target,
            call.reply,
            owner,
            scope,
        ))
    }
}

/// A port that is not shared, with the instance that it leads to.
pub(crate) struct OwnPort {
    pub(crate) instance: Arc<Instance>,
    pub(crate) port: Port,
}

thread_local! {
    #[expect(clippy::vec_box, reason = "every call moves one out and back")]
    static PORTS: RefCell<Vec<Box<OwnPort>>> = const { RefCell::new(Vec::new()) };
}

impl OwnPort {
    /// Takes this thread's port to the instance with this id, if it has one.
    #[inline]
    pub(crate) fn take(id: u64) -> Option<Box<Self>> {
        let take = |ports: &RefCell<Vec<Box<Self>>>| {
            let mut ports = ports.borrow_mut();
            let index = ports.iter().rposition(|own| own.instance.id == id)?;
            Some(ports.swap_remove(index))
        };
        PORTS.try_with(take).ok()?
    }

    #[cold]
    pub(crate) fn open(instance: Arc<Instance>) -> Result<Box<Self>> {
        Self::forget_dead();
        Ok(Box::new(Self { port: Port::open(&instance, &[])?, instance }))
    }

    #[inline]
    pub(crate) fn put_back(self: Box<Self>) {
        let _ = PORTS.try_with(|ports| ports.borrow_mut().push(self));
    }

    /// Closes this thread's ports to instances that have ended.
    pub(crate) fn forget_dead() {
        let dead = |own: &mut Box<Self>| !own.instance.process.is_usable();
        let _dropped_unborrowed =
            PORTS.try_with(|ports| ports.borrow_mut().extract_if(.., dead).collect::<Vec<_>>());
    }
}

/// Runs `work` on this thread's port to `instance`.
pub(crate) fn with_own<T>(
    instance: &Arc<Instance>,
    work: impl FnOnce(&mut Port) -> Result<T>,
) -> Result<T> {
    let mut own = OwnPort::take(instance.id).map_or_else(|| OwnPort::open(instance.clone()), Ok)?;
    let result = work(&mut own.port);
    own.put_back();
    result
}
