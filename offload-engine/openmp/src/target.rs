//! A device's process: its memory by address, and the threads that run its kernels.
//!
//! It knows nothing of mappings, and any number of threads may use it at once.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coi::raw::{Heap, ProcessExt, ProgramExt};
use coi::{
    Convention, CpuMask, DeviceAddress, Engine, Function, Launch, Pipeline, PipelineBuilder,
    Process, Program, limits,
};
use offlane_channel::SharedMemory;
use offlane_trace::{Transfer, transfer};
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex, RwLock};
use rustix::process::{Resource, getrlimit};

use crate::error::Result;
use crate::image::sanitizer;
use crate::indirect::{self, Redirection};
use crate::runtime::Runtime;
use crate::serve;
use crate::surroundings::Surroundings;

/// A kernel gets the stack that the host's main thread has, within these bounds.
const LEAST_STACK: usize = 8 << 20;
const MOST_STACK: usize = 1 << 30;

/// libomp's own, when nothing sets one.
pub(crate) const NO_THREAD_LIMIT: i32 = i32::MAX;

pub(crate) struct Target {
    pub(crate) number: usize,
    pub(crate) process: Process,
    pub(crate) heap: Heap,
    /// The pages of images that hold variables, by their address in the device.
    exposed: RwLock<BTreeMap<u64, SharedMemory>>,
    surroundings: Surroundings,
    /// Whether any of its images may print, or use files in some other way.
    uses_files: AtomicBool,
    /// Set once it has the memory that it shares with the host.
    has_shared: OnceCell<()>,
    services: Mutex<foldhash::HashMap<&'static str, Function>>,
    lanes: Mutex<Lanes>,
    lane_freed: Condvar,
    lane_settings: PipelineBuilder,
}

/// There are as many as there have been calls at once, so a kernel never waits behind another.
#[derive(Default)]
struct Lanes {
    /// The last is the likeliest to be awake.
    #[expect(clippy::vec_box, reason = "each launch moves one out and back")]
    idle: Vec<Box<Lane>>,
    open: usize,
}

struct Lane {
    pipeline: Pipeline,
    thread_limit: i32,
}

/// The device that has `address` to itself. It takes no lock, and may be asked in a signal handler.
pub(crate) fn device_of(address: DeviceAddress) -> Option<usize> {
    let mut targets = Runtime::existing()?.started().map(|device| &device.target);
    targets.find(|target| target.process.owns(address)).map(|target| target.number)
}

impl Target {
    /// Starts device `number` of `count`.
    pub(crate) fn start(
        executable: &Path,
        engine: Engine,
        (number, count): (usize, usize),
        cpus: Option<CpuMask>,
    ) -> Result<Self> {
        let limit = getrlimit(Resource::Stack).current.map_or(MOST_STACK, |limit| limit as usize);
        let stack = offlane_settings::stack_size()?.unwrap_or(limit.clamp(LEAST_STACK, MOST_STACK));
        let program = Program::file(executable).role(serve::ROLE).c_host();
        let program = program.arg(number.to_string()).arg(count.to_string());
        let program = program.env(offlane_settings::PRELOAD, sanitizer::device_preloads());
        let surroundings = Surroundings::new();
        let process = cpus.into_iter().fold(program, Program::cpus).spawn_apart(engine)?;
        offlane_trace::note_offload();
        Ok(Self {
            number,
            heap: Heap::new(&process)?,
            process,
            exposed: RwLock::default(),
            surroundings,
            uses_files: AtomicBool::new(false),
            has_shared: OnceCell::new(),
            services: Mutex::default(),
            lanes: Mutex::default(),
            lane_freed: Condvar::new(),
            lane_settings: Pipeline::builder().stack_size(stack),
        })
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

    pub(crate) fn conceal(&self, start: DeviceAddress) {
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
            self.surroundings.follow(self)?;
        }
        Ok(())
    }

    /// Runs a kernel, and waits for it.
    #[inline]
    pub(crate) fn run(&self, kernel: &Function, words: &[u64], thread_limit: i32) -> Result {
        self.follow_host()?;
        if let Some(shared) = Runtime::existing().and_then(Runtime::shared) {
            self.has_shared.get_or_try_init(|| shared.map_in(self))?;
        }
        self.with_lane(|lane| {
            if lane.thread_limit != thread_limit {
                let service = self.service(serve::LIMIT_THREADS)?;
                lane.pipeline.run(&service, Launch::new().data(&thread_limit.to_ne_bytes()))?;
                lane.thread_limit = thread_limit;
            }
            let mut launch = Launch::new();
            lane.pipeline.run_with(kernel, launch.data(bytemuck::cast_slice(words)), |_| Ok(()))
        })
    }

    /// Calls one of the services that the device's executable offers.
    pub(crate) fn call(&self, name: &'static str, data: &[u8]) -> Result<Vec<u8>> {
        let service = self.service(name)?;
        self.with_lane(|lane| Ok(lane.pipeline.run(&service, Launch::new().data(data))?))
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
    fn with_lane<T>(&self, work: impl FnOnce(&mut Lane) -> Result<T>) -> Result<T> {
        let idle = self.lanes.lock().idle.pop();
        let mut lane = idle.map_or_else(|| self.another_lane(), Ok)?;
        let result = work(&mut lane);
        self.lanes.lock().idle.push(lane);
        self.lane_freed.notify_one();
        result
    }

    #[cold]
    fn another_lane(&self) -> Result<Box<Lane>> {
        let mut lanes = self.lanes.lock();
        let is_full = |lanes: &mut Lanes| lanes.idle.is_empty() && lanes.open == limits::PIPELINES;
        self.lane_freed.wait_while(&mut lanes, is_full);
        if let Some(lane) = lanes.idle.pop() {
            return Ok(lane);
        }
        lanes.open += 1;
        drop(lanes);
        let pipeline = self.lane_settings.open(&self.process);
        let pipeline = pipeline.inspect_err(|_| self.lanes.lock().open -= 1)?;
        Ok(Box::new(Lane { pipeline, thread_limit: NO_THREAD_LIMIT }))
    }

    /// Lets the device run its destructors and exit, unless a kernel is still running.
    pub(crate) fn close(&self) {
        // For its destructors. A device that has died has none to run.
        let _ = self.follow_host();
        let lanes = self.lanes.lock();
        if lanes.idle.len() < lanes.open {
            let _ = self.process.kill();
        }
        drop(lanes);
        self.process.close();
    }
}
