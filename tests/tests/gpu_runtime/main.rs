//! The emulated HSA runtime: through the safe layer, and as a C library in place of AMD's.
//! The kernels are committed, so the former needs no clang.

#![allow(unsafe_code)]

#[cfg(feature = "toolchains")]
mod c_library;
mod faults;
mod grids;
mod instruments;
mod machine;
mod memory;
mod queues;

use std::process::Command;
use std::sync::atomic::AtomicU32;

use offlane_hsa::{Agent, Buffer, Executable, Grain, Grid, Packet, Queue, Result, Runtime, Signal};

const KERNELS: &[u8] = include_bytes!("kernels.hsaco");

/// One work-item.
const ONE: Grid = Grid { items: [1; 3], group: [1; 3] };

fn open() -> Result<Runtime> {
    // SAFETY: the table is that of an HSA runtime.
    unsafe { Runtime::new(offlane_gpu_runtime::api()) }
}

/// A GPU with the kernels loaded. It checks every access, which makes any launch safe here.
struct Gpu {
    agent: Agent,
    code: Executable,
}

/// A kernel that has been submitted.
struct Launch {
    done: Signal,
    _arguments: Buffer<u64>,
}

impl Gpu {
    fn new() -> Self {
        Self::number(0)
    }

    fn number(index: usize) -> Self {
        let agent = open().unwrap().gpu(index).unwrap();
        Self { code: Executable::load(&agent, KERNELS).unwrap(), agent }
    }

    fn pool(&self, grain: Grain) -> offlane_hsa::Pool {
        self.agent.runtime().cpu().unwrap().pool(grain).unwrap()
    }

    fn queue(&self) -> Queue {
        Queue::new(&self.agent, 64).unwrap()
    }

    fn signal(&self, value: i64) -> Signal {
        Signal::new(self.agent.runtime(), value).unwrap()
    }

    fn zeros(&self, count: usize) -> Buffer<u32> {
        self.agent.memory().unwrap().zeros(count).unwrap()
    }

    /// A count that the host and running kernels share.
    fn counter(&self) -> Counter {
        Counter(self.pool(Grain::Fine).zeros(1).unwrap())
    }

    fn run(&self, kernel: &str, grid: Grid, arguments: &[u64]) -> Result<()> {
        let queue = self.queue();
        queue.wait(&self.start(&queue, kernel, grid, arguments).done)
    }

    fn start(&self, queue: &Queue, kernel: &str, grid: Grid, arguments: &[u64]) -> Launch {
        let (packet, launch) = self.prepare(kernel, grid, arguments);
        submit(queue, packet);
        launch
    }

    fn prepare(&self, kernel: &str, grid: Grid, arguments: &[u64]) -> (Packet, Launch) {
        let (mut block, done) = (self.pool(Grain::Kernarg).zeros(64).unwrap(), self.signal(1));
        block.write(0, arguments).unwrap();
        let packet = Packet::dispatch(&self.code.kernel(kernel).unwrap(), grid, block.address(), 0);
        (packet.completing(&done), Launch { done, _arguments: block })
    }
}

fn submit(queue: &Queue, packet: Packet) {
    // SAFETY: the emulated GPU touches only what is allocated, and refuses what is not.
    unsafe { queue.submit(packet) }.unwrap();
}

struct Counter(Buffer<u32>);

impl std::ops::Deref for Counter {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        // SAFETY: the buffer is the host's, and kernels reach it only by atomic operations.
        unsafe { AtomicU32::from_ptr(self.0.as_ptr()) }
    }
}

/// Runs `command` to a successful end, and returns what it wrote to standard error.
#[track_caller]
fn said_by(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}:\n{said}", output.status);
    said.into()
}

/// A figure of `/proc/self/status`, such as `VmRSS` in KiB.
fn status(key: &str) -> u64 {
    figure(&std::fs::read_to_string("/proc/self/status").unwrap(), key)
}

fn figure(status: &str, key: &str) -> u64 {
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// A file of `/proc` for each of the runtime's threads.
fn of_own_threads(file: &str) -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let is_ours = |task: &std::path::PathBuf| {
        std::fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with("offlane-"))
    };
    tasks.filter(is_ours).filter_map(|task| std::fs::read_to_string(task.join(file)).ok()).collect()
}
