//! The settings of a device, and starting a process that has them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coi::raw::{ProcessExt, ProgramExt};
use coi::{Engine, Pipeline, PipelineBuilder, Program};
use offlane_settings::{self as settings, Affinity};
use target_main::raw::DeviceIndex;

use crate::argument::sealed::Token;
use crate::instance::{Instance, InstanceKind};
use crate::peer::Peer;
use crate::{Call, Device, Error, Result, Sandbox, output};

/// Runs the initialiser in an instance, or in the host if there is none. The duration is its time
/// limit.
type Initialiser =
    Arc<dyn Fn(Option<&Arc<Instance>>, Option<Duration>) -> Result<()> + Send + Sync>;

/// The settings of a [`Device`]. They apply again at each restart.
///
/// What is not set here comes from the environment variables that the reference lists.
#[derive(Clone, Default)]
#[must_use]
pub struct DeviceBuilder {
    executable: Option<PathBuf>,
    pub(crate) images: Vec<PathBuf>,
    environment: Vec<(OsString, OsString)>,
    memory_limit: Option<usize>,
    ordered_output: Option<bool>,
    shows_output: Option<bool>,
    stack_size: Option<usize>,
    library_path: Option<OsString>,
    reserved_bytes: Option<usize>,
    copy_threads: Option<usize>,
    affinity: Option<Affinity>,
    /// Its engine and its index, if it belongs to a set of devices.
    position: Option<(Engine, DeviceIndex)>,
    single_threaded: bool,
    sandbox: Option<Sandbox>,
    initialiser: Option<Initialiser>,
    /// Set for a member of a pool.
    init_timeout: Option<Duration>,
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

    /// Confines the device, from before its initialiser runs.
    ///
    /// Its environment then has only what [`env`](Self::env) sets, and the search path for libraries.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Runs the call that `make` builds before any other. If it fails, so does the spawn or restart.
    ///
    /// A kernel with no parameters can be given by name: `.init(set_up)`.
    pub fn init<R: Readiness + 'static>(
        self,
        make: impl Fn() -> Call<'static, R> + Send + Sync + 'static,
    ) -> Self {
        let run = move |instance: Option<&Arc<Instance>>, timeout: Option<Duration>| {
            let readiness = match (instance, timeout) {
                (Some(instance), Some(timeout)) => initialise_within(instance, make(), timeout),
                (Some(instance), None) => instance.run(&mut make()),
                (None, _) => make().run_on_host(),
            };
            readiness?.failure(Token).map_or(Ok(()), |it| Err(Error::Init(it)))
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
        Self { stack_size: Some(bytes), ..self }
    }

    /// Faults in `bytes` of the memory that buffers come from at the start, not at their first use.
    pub fn reserve(self, bytes: usize) -> Self {
        Self { reserved_bytes: Some(bytes), ..self }
    }

    /// Shares each copy of several megabytes among `threads` threads. The default is one.
    pub fn copy_threads(self, threads: usize) -> Self {
        Self { copy_threads: Some(threads), ..self }
    }

    /// How [`Device::stream_on`] picks CPUs.
    pub fn affinity(self, affinity: Affinity) -> Self {
        Self { affinity: Some(affinity), ..self }
    }

    /// Folders, separated by colons, that the device searches for libraries before any others.
    pub fn library_path(self, folders: impl Into<OsString>) -> Self {
        Self { library_path: Some(folders.into()), ..self }
    }

    /// With `false`, the device's standard output and error go nowhere.
    pub fn show_output(self, shown: bool) -> Self {
        Self { shows_output: Some(shown), ..self }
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
        Ok(Device::new(self.start(|_| ())?, self))
    }

    pub(crate) fn spawn_at(self, engine: Engine, place: DeviceIndex) -> Result<Device> {
        Self { position: Some((engine, place)), ..self }.spawn()
    }

    /// The settings for a pool's device. It takes one call at a time, so all its calls can run on
    /// the initialiser's thread.
    pub(crate) fn pooled(self, init_timeout: Duration) -> Self {
        Self { init_timeout: Some(init_timeout), ..self.single_threaded() }
    }

    pub(crate) fn engine(&self) -> Result<Engine> {
        match self.position {
            Some((engine, _)) => Ok(engine),
            None => Ok(Engine::get(settings::engines_in_use()?.first().copied().unwrap_or(0))?),
        }
    }

    pub(crate) fn stream_affinity(&self) -> Result<Affinity> {
        Ok(self.affinity.map_or_else(settings::stream_affinity, Ok)?)
    }

    /// Starts a process and gets it ready. `started` sees it before any of the user's code runs.
    pub(crate) fn start(&self, started: impl FnOnce(&Arc<Instance>)) -> Result<Arc<Instance>> {
        let stack_size =
            self.stack_size.map_or_else(settings::stack_size, |size| Ok(Some(size)))?;
        let pipelines =
            stack_size.into_iter().fold(Pipeline::builder(), PipelineBuilder::stack_size);
        let reserved_bytes = self.reserved_bytes.map_or_else(settings::reserved_bytes, Ok)?;
        let copy_threads =
            self.copy_threads.map_or_else(settings::copy_threads, |it| Ok(Some(it)))?;
        // These are used later, but a bad value should be found now.
        self.stream_affinity()?;
        settings::report_level()?;

        let shows_output = self.shows_output.map_or_else(settings::shows_device_output, Ok)?;
        let is_captured = shows_output && output::is_captured();
        let program = self.program(shows_output)?;
        let process =
            if is_captured { program.own_streams() } else { program }.spawn(self.engine()?)?;
        if is_captured {
            process.hold_output()?;
        } else if shows_output && self.sandbox.is_some() {
            process.relay_output()?;
        }
        process.set_copy_threads(copy_threads.unwrap_or(1))?;
        if reserved_bytes > 0 {
            process.reserve(reserved_bytes)?;
        }
        let kind = InstanceKind {
            single_threaded: self.single_threaded,
            is_pooled: self.init_timeout.is_some(),
            is_sandboxed: self.sandbox.is_some(),
            is_captured,
        };
        let instance = Instance::new(process, pipelines, kind);
        started(&instance);

        instance
            .load_modules(&self.images, self.sandbox.as_ref())
            .and_then(|()| Peer(instance.clone()).enlist())
            .and_then(|()| self.initialise(Some(&instance)))
            .inspect_err(|_| instance.close())?;
        Ok(instance)
    }

    pub(crate) fn initialise(&self, instance: Option<&Arc<Instance>>) -> Result<()> {
        self.initialiser
            .as_ref()
            .map_or(Ok(()), |initialise| initialise(instance, self.init_timeout))
    }

    fn program(&self, shows_output: bool) -> Result<Program> {
        let program = match &self.executable {
            Some(path) => Program::file(path),
            None if target_main::can_serve() => Program::current(),
            None => return Err(coi::Error::Invalid(IN_A_LIBRARY.into()).into()),
        };
        let place = self.position.map_or(DeviceIndex::ALONE, |(_, place)| place);
        let mut program = program.role(target_main::ROLE).arg(place.argument());
        if !shows_output {
            program = program.arg(target_main::raw::SILENT).own_streams();
        }
        if self.sandbox.is_some() {
            program = program.for_sandbox();
        }
        let selected =
            settings::device_environment(place.index)?.filter(|_| self.sandbox.is_none());
        if selected.is_some() {
            program = program.clean_env();
        }
        let mut environment: BTreeMap<_, _> =
            selected.into_iter().flatten().chain(self.environment.clone()).collect();
        // The host's own folders stay on the path, since the device is usually the same executable.
        let first = self.library_path.clone().or_else(settings::device_library_path);
        let mut folders: Vec<_> =
            [first, environment.remove(OsStr::new(SEARCH_PATH)), std::env::var_os(SEARCH_PATH)]
                .into_iter()
                .flatten()
                .filter(|it| !it.is_empty())
                .collect();
        folders.dedup();
        environment.extend(
            (!folders.is_empty()).then(|| (SEARCH_PATH.into(), folders.join(OsStr::new(":")))),
        );
        program = environment
            .into_iter()
            .fold(program, |program, (name, value)| program.env(name, value));
        program = self.memory_limit.into_iter().fold(program, Program::memory_limit);
        Ok(self.ordered_output.into_iter().fold(program, Program::ordered_output))
    }
}

fn initialise_within<R: 'static>(
    instance: &Arc<Instance>,
    mut call: Call<'_, R>,
    timeout: Duration,
) -> Result<R> {
    let pending = instance.with_common_port(|port| port.submit(instance, &mut call))?;
    pending.wait_timeout(timeout).unwrap_or_else(|_| {
        instance.process.kill()?;
        Err(Error::Init(format!("it ran for over {timeout:?}; raise the pool's `init_timeout`")))
    })
}

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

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
