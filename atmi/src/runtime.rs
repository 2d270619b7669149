//! The crate's entry point: a runtime with its devices, its modules, and the ways to launch tasks.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Once};

use bytemuck::Pod;
use offlane_hsa::{AgentKind, Grain, Variable};
use offlane_report::tell;
use offlane_thread::{OWN_STACK_BYTES, Thread};
use parking_lot::Mutex;

use crate::module::{Modules, find_kernel, find_variable};
use crate::raw::RuntimeExt;
use crate::scheduler::{Local, Scheduler};
use crate::{
    Backend, Buffer, Builder, Device, Error, Graph, Group, Kernel, Memory, Module, Place, Result,
    Scope, State, Task,
};

/// Workers for CPU tasks, and queues on each GPU. A process may have any number, at once or in turn.
///
/// Dropping it waits for the tasks that can still run, and fails those that were never activated.
/// If it is never dropped, the program's exit waits for them.
pub struct Runtime {
    scheduler: Arc<Scheduler>,
    backend: Option<Backend>,
    devices: Vec<Device>,
    modules: Mutex<Modules>,
    is_verbose: bool,
    /// Whether the GPU is emulated without the user having asked for that.
    is_fallback: bool,
}

impl Runtime {
    /// Starts a runtime as the environment says.
    pub fn new() -> Result<Self> {
        Self::builder().start()
    }

    /// Begins to describe a runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn assemble(
        scheduler: Arc<Scheduler>,
        backend: Option<Backend>,
        devices: Vec<Device>,
        is_verbose: bool,
        is_fallback: bool,
    ) -> Self {
        let gpus = devices.iter().map(Device::agent).filter(|it| it.kind() == AgentKind::Gpu);
        let identity = scheduler.gpus.identity.clone();
        let modules = Mutex::new(Modules {
            gpus: gpus.cloned().collect(),
            is_emulated: backend == Some(Backend::Emulated),
            identity,
            loaded: Vec::new(),
        });
        Self { scheduler, backend, devices, modules, is_verbose, is_fallback }
    }

    /// Which HSA runtime it uses. One [without GPUs](Builder::without_gpus) may have none.
    pub fn backend(&self) -> Option<Backend> {
        self.backend
    }

    /// The CPUs, then the GPUs, then the DSPs.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The device at `place`.
    pub fn device(&self, place: Place) -> Result<&Device> {
        let peers = self.devices.iter().filter(|device| device.place().kind() == place.kind());
        peers.clone().nth(place.index()).ok_or_else(|| {
            Error::NotFound(format!("there is no {place}: the runtime has {}", peers.count()))
        })
    }

    /// The memory that suits a device's own data: coarse-grained for a GPU that has such, and
    /// otherwise fine-grained.
    pub fn memory(&self, place: Place) -> Result<&Memory> {
        let device = self.device(place)?;
        let own =
            device.memory(Grain::Coarse).ok().filter(|it| it.pool().owner() == device.agent());
        own.filter(|_| place.kind() != AgentKind::Cpu)
            .map_or_else(|| device.memory(Grain::Fine), Ok)
    }

    /// Allocates `len` zeros in the host's memory, where every device can use them.
    pub fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Buffer<T>> {
        self.memory(Place::cpu(0))?.zeros(len)
    }

    /// Allocates a copy of `values` in the host's memory, where every device can use it.
    pub fn upload<T: Pod + Send + Sync>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.memory(Place::cpu(0))?.upload(values)
    }

    /// Loads a code object, or the best one in a bundle or a program, on each GPU that it suits.
    pub fn load(&self, bytes: &[u8]) -> Result<Module> {
        self.load_from("the module", bytes, None)
    }

    /// As [`Self::load`], on one GPU.
    pub fn load_on(&self, bytes: &[u8], place: Place) -> Result<Module> {
        self.load_from("the module", bytes, Some(place))
    }

    /// As [`Self::load`], from a file, and on one GPU if there is a `place`.
    pub fn load_file(&self, path: impl AsRef<Path>, place: Option<Place>) -> Result<Module> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        let refuse =
            |reason: &dyn fmt::Display| Error::Module(format!("cannot load {name}: {reason}"));
        // A device or a pipe might never end.
        if !path.metadata().map_err(|error| refuse(&error))?.is_file() {
            return Err(refuse(&"it is not a file"));
        }
        self.load_from(&name, &std::fs::read(path).map_err(|error| refuse(&error))?, place)
    }

    fn load_from(&self, source: &str, bytes: &[u8], place: Option<Place>) -> Result<Module> {
        if let Some(place) = place
            && self.device(place)?.agent().kind() != AgentKind::Gpu
        {
            return Err(Error::Module(format!("cannot load {source} on {place}; name a GPU")));
        }
        let module = self.modules.lock().load(source, bytes, place.map(Place::index))?;
        if self.is_fallback {
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                tell("no AMD GPU was found, so kernels are emulated; OFFLANE_HSA=emulated silences this");
            });
        }
        if self.is_verbose {
            tell(format_args!("ATMI has loaded {source}, of {} bytes", bytes.len()));
        }
        Ok(module)
    }

    /// As [`Module::kernel`], from the last module that has it on each GPU.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        find_kernel(&self.modules.lock().loaded, name)
    }

    /// As [`Module::variable`], from whichever module has it.
    pub fn variable(&self, name: &str, place: Place) -> Result<Variable> {
        find_variable(&self.modules.lock().loaded, name, place)
    }

    /// Lets device code launch `kernel`, with the implementations that it has now, and returns the
    /// number for that. The numbers count from zero. See [`ENQUEUE_HEADER`](crate::ENQUEUE_HEADER).
    pub fn add_kernel_type(&self, kernel: &Kernel) -> Result<u32> {
        self.scheduler.kernel_types.add(kernel)
    }

    /// Runs `body`, which launches tasks that may borrow, and then waits for all of them.
    ///
    /// It returns the error of `body`, or else the first failure that no [`Group::wait`] has reported.
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        Scope::run(&self.scheduler, body)
    }

    /// Runs each task of a graph once, and returns the first failure.
    pub fn run(&self, graph: &mut Graph<'_>) -> Result<()> {
        graph.run(&self.scheduler)
    }

    /// Makes a group outside any scope, whose tasks run in any order.
    pub fn group(&self) -> Group<'static> {
        Group::unscoped(&self.scheduler, false)
    }

    /// Makes a group outside any scope, in which each task follows the one before.
    pub fn ordered_group(&self) -> Group<'static> {
        Group::unscoped(&self.scheduler, true)
    }

    /// Makes a handle that tasks can wait for before it is known what it stands for.
    /// See [`TaskBuilder::fill`](crate::TaskBuilder::fill).
    pub fn template(&self) -> Result<Task> {
        Local::with(|local| self.scheduler.template(local))
    }

    /// Lets a task go that was [created](crate::TaskBuilder::create).
    pub fn activate(&self, task: Task) -> Result<()> {
        Local::with(|local| self.scheduler.activate(local, task))
    }

    /// Waits until a task has ended, and returns how. A task may wait for another.
    pub fn wait(&self, task: Task) -> Result<()> {
        Local::with(|local| self.scheduler.wait(local, task))?.inspect_err(Error::note_reported)
    }

    /// How far a task has got.
    pub fn state(&self, task: Task) -> Result<State> {
        self.scheduler.state(task)
    }
}

impl RuntimeExt for Runtime {
    fn drain(&self) -> Result<()> {
        self.scheduler.drain();
        self.scheduler.unreported_failure().map_or(Ok(()), Err)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let scheduler = self.scheduler.clone();
        if !scheduler.owns_this_thread() {
            return scheduler.stop();
        }
        // A task has dropped the last reference, and cannot wait for itself, so another thread does
        // the waiting.
        let _ = Thread::start(c"atmi-stop", OWN_STACK_BYTES, move || scheduler.stop());
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("backend", &self.backend).finish_non_exhaustive()
    }
}
