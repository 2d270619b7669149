//! Ports: a pipeline, with the functions that have been looked up for it.
//!
//! Each host thread keeps one port for each device that it calls. It takes the port out of its
//! list while it uses it, so a call from inside a call, or from a dying thread, just opens another.

use std::cell::RefCell;
use std::sync::Arc;

use coi::{Convention, Function, Launch, Library, Pipeline};
use target_main::state::RELEASE_KERNEL;

use crate::call::Target;
use crate::handle::Owner;
use crate::instance::Instance;
use crate::{Call, Pending, Result};

pub(crate) struct Port {
    pub(crate) pipeline: Pipeline,
    /// By [`Target::slot`].
    functions: Vec<Option<Function>>,
}

impl Port {
    pub(crate) fn open(instance: &Instance) -> Result<Self> {
        Ok(Self { pipeline: instance.pipelines.open(&instance.process)?, functions: Vec::new() })
    }

    /// The pipeline, and the function for `call`.
    #[inline(always)]
    fn prepare<R>(
        &mut self,
        instance: &Instance,
        call: &Call<'_, R>,
    ) -> Result<(&mut Pipeline, &Function)> {
        call.check()?;
        let slot = call.target.slot();
        if slot >= self.functions.len() {
            self.functions.resize(slot + 1, None);
        }
        let function = match &mut self.functions[slot] {
            Some(function) => function,
            unknown => find(instance, call.target, unknown)?,
        };
        Ok((&mut self.pipeline, function))
    }

    #[inline]
    pub(crate) fn run<R>(&mut self, instance: &Arc<Instance>, call: &mut Call<'_, R>) -> Result<R> {
        let (pipeline, function) = self.prepare(instance, call)?;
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
        let owner = call.reply.may_hold_handles.then(|| Box::new(Owner::of(instance, function)));
        Ok(Pending::new(
            pipeline.submit(function, &mut call.launch)?,
            call.target,
            call.reply,
            owner,
        ))
    }

    /// Submits `launch` to the kernel that drops the values of `library`, or of the executable.
    pub(crate) fn release(
        &mut self,
        instance: &Instance,
        library: Option<&Library>,
        launch: &mut Launch<'static>,
    ) -> Result<coi::Pending<'static>> {
        let (name, convention) = (RELEASE_KERNEL.0, Convention::Typed(RELEASE_KERNEL.1.into()));
        let function = match library {
            Some(library) => library.function(name, convention),
            None => instance.process.function(name, convention),
        };
        Ok(self.pipeline.submit(&function?, launch)?)
    }
}

#[cold]
fn find<'f>(
    instance: &Instance,
    target: &Target,
    cache: &'f mut Option<Function>,
) -> Result<&'f Function> {
    Ok(cache.insert(
        instance.process.function((target.name)(), Convention::Typed((target.signature)()))?,
    ))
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
        Ok(Box::new(Self { port: Port::open(&instance)?, instance }))
    }

    #[inline]
    pub(crate) fn put_back(self: Box<Self>) {
        let _ = PORTS.try_with(|ports| ports.borrow_mut().push(self));
    }

    /// Closes this thread's ports to instances that have ended.
    pub(crate) fn forget_dead() {
        let dead = |own: &mut Box<Self>| own.instance.process.check().is_err();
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
