//! The settings of a device, and starting a process that has them.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use coi::{Engine, PipelineBuilder, Program};

use crate::argument::sealed::Token;
use crate::instance::Instance;
use crate::{Call, Device, Error, Result};

type Initialiser = Arc<dyn Fn(&Arc<Instance>) -> Result<()> + Send + Sync>;

/// The settings of a [`Device`]. They apply again at each restart.
#[derive(Clone, Default)]
#[must_use]
pub struct DeviceBuilder {
    executable: Option<PathBuf>,
    pub(crate) images: Vec<PathBuf>,
    environment: Vec<(OsString, OsString)>,
    memory_limit: Option<usize>,
    ordered_output: Option<bool>,
    pipelines: PipelineBuilder,
    single_threaded: bool,
    initialiser: Option<Initialiser>,
}

/// What an [initialiser](DeviceBuilder::init) returns: `()`, or a `Result` with a printable error.
pub trait Readiness {
    #[doc(hidden)]
    fn failure(self, _: Token) -> Option<String>;
}

impl Readiness for () {
    fn failure(self, _: Token) -> Option<String> {
        None
    }
}

impl<E: fmt::Display> Readiness for Result<(), E> {
    fn failure(self, _: Token) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}

impl DeviceBuilder {
    /// Runs every call, initialiser and drop on one thread, for libraries that need that.
    pub fn single_threaded(self) -> Self {
        Self { single_threaded: true, ..self }
    }

    /// Runs the call that `make` builds before any other. If it fails, so does the spawn or restart.
    ///
    /// A kernel with no parameters can be given by name: `.init(set_up)`.
    pub fn init<R: Readiness + 'static>(
        self,
        make: impl Fn() -> Call<'static, R> + Send + Sync + 'static,
    ) -> Self {
        let run = move |instance: &Arc<Instance>| {
            instance.run(&mut make())?.failure(Token).map_or(Ok(()), |it| Err(Error::Init(it)))
        };
        Self { initialiser: Some(Arc::new(run)), ..self }
    }

    /// Allows the device `bytes` of buffers and slices, and as much again of its own heap.
    ///
    /// A buffer past the limit is an error. On the heap the allocation fails, which in Rust aborts
    /// the device unless it came from `try_reserve`.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Gives kernels `bytes` of stack. The default is 8 MiB.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { pipelines: self.pipelines.stack_size(bytes), ..self }
    }

    /// Sets an environment variable in the device, which otherwise has the host's.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Whether standard output is flushed around calls: see [`Program::ordered_output`].
    pub fn ordered_output(self, ordered: bool) -> Self {
        Self { ordered_output: Some(ordered), ..self }
    }

    /// Starts the executable at `path` instead of this one, such as the generic `offlane-device`.
    pub fn executable(self, path: impl Into<PathBuf>) -> Self {
        Self { executable: Some(anchored(path.into())), ..self }
    }

    /// Loads an image before the initialiser runs: see [`Device::load_image`].
    pub fn image(mut self, path: impl Into<PathBuf>) -> Self {
        self.images.push(anchored(path.into()));
        self
    }

    /// Starts the device.
    pub fn spawn(self) -> Result<Device> {
        Ok(Device::new(self.start()?, self))
    }

    pub(crate) fn start(&self) -> Result<Arc<Instance>> {
        let mut program = match &self.executable {
            Some(path) => Program::file(path),
            None if target_main::can_serve() => Program::current(),
            None => return Err(coi::Error::Invalid(IN_A_LIBRARY.into()).into()),
        };
        program = self
            .environment
            .iter()
            .fold(program, |program, (name, value)| program.env(name, value));
        program = self.memory_limit.into_iter().fold(program, Program::memory_limit);
        program = self.ordered_output.into_iter().fold(program, Program::ordered_output);
        let process = program.role(target_main::ROLE).spawn(Engine::get(0)?)?;
        self.images.iter().try_for_each(|path| process.load_library(path).map(drop))?;
        let instance = Instance::new(process, self.pipelines.clone(), self.single_threaded);
        if let Some(initialise) = &self.initialiser {
            initialise(&instance).inspect_err(|_| instance.close())?;
        }
        Ok(instance)
    }
}

const IN_A_LIBRARY: &str = "this code is in a shared library, so the running program cannot be its device; \
    use `Device::builder().executable(..).image(..)` with `offlane-device` and this library";

/// Makes the path of a file absolute, so that a restart finds it after a change of directory.
pub(crate) fn anchored(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).ok().filter(|absolute| absolute.exists()).unwrap_or(path)
}

impl fmt::Debug for DeviceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceBuilder").finish_non_exhaustive()
    }
}
