//! A device's process: its memory by address, and the threads that run its kernels.
//!
//! It knows nothing of mappings, and any number of threads may use it at once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coi::device::Invocation;
use coi::raw::{Heap, ProcessExt, ProgramExt};
use coi::{
    Convention, CpuMask, DeviceAddress, Engine, Function, Launch, Pipeline, PipelineBuilder,
    Process, Program, limits,
};
use offlane_channel::{SharedMemory, fork_count};
use offlane_trace::{Transfer, transfer};
use parking_lot::{Condvar, Mutex, RwLock};
use rustix::process::{Resource, getrlimit};

use crate::error::Result;
use crate::indirect::{self, Redirection};
use crate::input_and_directory::InputAndDirectory;
use crate::libomp::Libomp;

pub(crate) const ROLE: &str = "openmp";

/// The service that sets `thread_limit` for the later kernels of its pipeline.
pub(crate) const LIMIT_THREADS: &str = "limit threads";

/// A kernel gets the stack that the host's main thread has, within these bounds.
const LEAST_STACK: usize = 8 << 20;
const MOST_STACK: usize = 1 << 30;

/// The thread limit that libomp has when nothing sets one.
pub(crate) const NO_THREAD_LIMIT: i32 = i32::MAX;

/// The first target that was started. Targets are never freed, so the list can be read without a lock.
static FIRST: OnceLock<&'static Target> = OnceLock::new();

pub(crate) struct Target {
    pub(crate) number: usize,
    pub(crate) process: Process,
    pub(crate) heap: Heap,
    /// The pages of images that hold variables, by their address in the device.
    exposed: RwLock<BTreeMap<u64, SharedMemory>>,
    input_and_directory: InputAndDirectory,
    /// Whether any of its images may print, or use files in some other way.
    uses_files: AtomicBool,
    services: Mutex<foldhash::HashMap<&'static str, Function>>,
    pool: Mutex<PipelinePool>,
    pipeline_freed: Condvar,
    pipeline_settings: PipelineBuilder,
    /// The host's [`fork_count`] at the start. A forked child does not own its parent's devices.
    forks: u32,
    /// The next target in the list that starts at [`FIRST`].
    next: OnceLock<&'static Target>,
}

/// The pipelines that run kernels. There are as many as there have been calls at once, so a kernel never waits behind
/// another.
#[derive(Default)]
struct PipelinePool {
    /// The last one was used most recently, so its thread in the device is the likeliest to be awake.
    #[expect(clippy::vec_box, reason = "each launch moves one out and back")]
    idle: Vec<Box<LaunchPipeline>>,
    open: usize,
}

struct LaunchPipeline {
    inner: Pipeline,
    thread_limit: i32,
}

/// The targets that this very process has started.
fn started() -> impl Iterator<Item = &'static Target> {
    let all = std::iter::successors(FIRST.get(), |target| target.next.get());
    all.copied().filter(|target| target.forks == fork_count())
}

pub(crate) fn numbered(number: usize) -> Option<&'static Target> {
    started().find(|target| target.number == number)
}

/// The number of the device that owns `address`. It takes no lock, so a signal handler may call it.
pub(crate) fn device_of(address: DeviceAddress) -> Option<usize> {
    Some(started().find(|target| target.process.owns(address))?.number)
}

impl Target {
    /// Starts device `number` of `count`.
    pub(crate) fn start(
        executable: &Path,
        engine: Engine,
        (number, count): (usize, usize),
        cpus: Option<CpuMask>,
        preloads: OsString,
    ) -> Result<&'static Self> {
        let limit = getrlimit(Resource::Stack).current.map_or(MOST_STACK, |limit| limit as usize);
        let stack = offlane_settings::stack_size()?.unwrap_or(limit.clamp(LEAST_STACK, MOST_STACK));
        let program = Program::file(executable).role(ROLE).c_host();
        let program = program.arg(number.to_string()).arg(count.to_string());
        let program = program.env(offlane_settings::PRELOAD, preloads);
        let input_and_directory = InputAndDirectory::new();
        let process = cpus.into_iter().fold(program, Program::cpus).spawn_apart(engine)?;
        offlane_trace::note_offload();
        let target = &*Box::leak(Box::new(Self {
            number,
            heap: Heap::new(&process)?,
            process,
            exposed: RwLock::default(),
            input_and_directory,
            uses_files: AtomicBool::new(false),
            services: Mutex::default(),
            pool: Mutex::default(),
            pipeline_freed: Condvar::new(),
            pipeline_settings: Pipeline::builder().stack_size(stack),
            forks: fork_count(),
            next: OnceLock::new(),
        }));
        let mut link = &FIRST;
        while link.set(target).is_err() {
            link = &link.wait().next;
        }
        Ok(target)
    }

    /// Where the host sees these bytes, if they are in the heap or are an image's variables.
    #[inline]
    pub(crate) fn view(&self, address: DeviceAddress, length: usize) -> Option<*mut u8> {
        let within = |memory: &SharedMemory, start: u64| {
            let offset = address.get().checked_sub(start)? as usize;
            (offset.checked_add(length)? <= memory.size()).then(|| memory.pointer(offset, length))
        };
        within(self.heap.memory(), self.heap.addresses().start).or_else(|| {
            let exposed = self.exposed.read();
            let (&start, memory) = exposed.range(..=address.get()).next_back()?;
            within(memory, start)
        })
    }

    /// Gives the host a [`view`](Self::view) of the pages at `start`.
    pub(crate) fn expose(&self, start: DeviceAddress, size: usize) -> Result {
        let memory = self.process.expose(start, size)?;
        self.exposed.write().insert(start.get(), memory);
        Ok(())
    }

    pub(crate) fn unexpose(&self, start: DeviceAddress) {
        self.exposed.write().remove(&start.get());
    }

    /// Copies from any address. Without a view it is the device that copies, which is slower.
    #[inline]
    #[expect(unsafe_code)]
    pub(crate) fn read(&self, address: DeviceAddress, bytes: &mut [u8]) -> Result {
        let length = bytes.len();
        let Some(view) = self.view(address, length) else {
            return Ok(self.process.wrap_device(address, length)?.read(0, bytes)?);
        };
        // SAFETY: the view covers the length, and no reference points into it.
        transfer(Transfer::FromDevice, length, || unsafe {
            view.copy_to(bytes.as_mut_ptr(), length)
        });
        Ok(())
    }

    /// Like [`read`](Self::read), the other way.
    #[inline]
    #[expect(unsafe_code)]
    pub(crate) fn write(&self, address: DeviceAddress, bytes: &[u8]) -> Result {
        let length = bytes.len();
        let Some(view) = self.view(address, length) else {
            return Ok(self.process.wrap_device(address, length)?.write(0, bytes)?);
        };
        // SAFETY: as for `read`.
        transfer(Transfer::ToDevice, length, || unsafe { view.copy_from(bytes.as_ptr(), length) });
        Ok(())
    }

    /// An image that may use files is about to be loaded.
    pub(crate) fn expect_file_use(&self) -> Result {
        self.uses_files.store(true, Relaxed);
        self.follow_host()
    }

    #[inline]
    pub(crate) fn uses_files(&self) -> bool {
        self.uses_files.load(Relaxed)
    }

    /// Gives the device the standard streams and the working directory that the host has now, if its code could
    /// use them. Asking costs more than a launch.
    #[inline]
    pub(crate) fn follow_host(&self) -> Result {
        if self.uses_files() {
            self.process.follow_streams()?;
            self.input_and_directory.follow(&self.process, |name, data| self.call(name, data))?;
        }
        Ok(())
    }

    /// Runs a kernel, and waits for it.
    #[inline]
    pub(crate) fn run(&self, kernel: &Function, words: &[u64], thread_limit: i32) -> Result {
        self.follow_host()?;
        self.with_pipeline(|pipeline| {
            if pipeline.thread_limit != thread_limit {
                let service = self.service(LIMIT_THREADS)?;
                pipeline.inner.run(&service, Launch::new().data(&thread_limit.to_ne_bytes()))?;
                pipeline.thread_limit = thread_limit;
            }
            let mut launch = Launch::new();
            pipeline.inner.run_with(kernel, launch.data(bytemuck::cast_slice(words)), |_| Ok(()))
        })
    }

    /// Calls one of the services that the device's executable offers.
    pub(crate) fn call(&self, name: &'static str, data: &[u8]) -> Result<Vec<u8>> {
        let service = self.service(name)?;
        self.with_pipeline(|pipeline| Ok(pipeline.inner.run(&service, Launch::new().data(data))?))
    }

    pub(crate) fn redirect(&self, changes: &[Redirection]) -> Result {
        if !changes.is_empty() {
            self.call(indirect::REDIRECT, bytemuck::cast_slice(changes))?;
        }
        Ok(())
    }

    fn service(&self, name: &'static str) -> Result<Function> {
        let mut services = self.services.lock();
        if let Some(function) = services.get(name) {
            return Ok(function.clone());
        }
        let function = self.process.function(name, Convention::Run)?;
        services.insert(name, function.clone());
        Ok(function)
    }

    #[inline]
    fn with_pipeline<T>(&self, work: impl FnOnce(&mut LaunchPipeline) -> Result<T>) -> Result<T> {
        let idle = self.pool.lock().idle.pop();
        let mut pipeline = idle.map_or_else(|| self.another_pipeline(), Ok)?;
        let result = work(&mut pipeline);
        self.pool.lock().idle.push(pipeline);
        self.pipeline_freed.notify_one();
        result
    }

    #[cold]
    fn another_pipeline(&self) -> Result<Box<LaunchPipeline>> {
        let mut pool = self.pool.lock();
        let is_full =
            |pool: &mut PipelinePool| pool.idle.is_empty() && pool.open == limits::PIPELINES;
        self.pipeline_freed.wait_while(&mut pool, is_full);
        if let Some(pipeline) = pool.idle.pop() {
            return Ok(pipeline);
        }
        pool.open += 1;
        drop(pool);
        let pipeline = self.pipeline_settings.open(&self.process);
        let pipeline = pipeline.inspect_err(|_| self.pool.lock().open -= 1)?;
        Ok(Box::new(LaunchPipeline { inner: pipeline, thread_limit: NO_THREAD_LIMIT }))
    }

    /// Lets the device run its destructors and exit, unless a kernel is still running.
    pub(crate) fn close(&self) {
        // The device's destructors may use the host's files. A device that has died has none to run.
        let _ = self.follow_host();
        let pool = self.pool.lock();
        if pool.idle.len() < pool.open {
            let _ = self.process.kill();
        }
        drop(pool);
        self.process.close();
    }
}

/// In the device: the service [`LIMIT_THREADS`].
pub(crate) fn limit_threads(invocation: &mut Invocation<'_>) -> Result<(), String> {
    let limit =
        bytemuck::try_pod_read_unaligned(invocation.data()).map_err(|error| error.to_string())?;
    if let Some(libomp) = Libomp::get() {
        libomp.set_thread_limit(limit);
    }
    Ok(())
}
