//! Task graphs on CPU workers and on emulated GPUs. The kernels are committed, so no clang is needed.

#![allow(unsafe_code)]

mod cpu;
mod exit;
mod gpu;
mod held;
mod machine;
mod random;
mod types;

use std::sync::atomic::{AtomicBool, Ordering};

use atmi::{Backend, Builder, DependencyMode, Runtime};
use offlane_tests::eventually;

const PROBES: &[u8] = include_bytes!("probes.hsaco");
const MODES: [DependencyMode; 2] = [DependencyMode::Callback, DependencyMode::BarrierPacket];

fn emulated(mode: DependencyMode) -> Builder {
    Runtime::builder().backend(Backend::Emulated).dependency_mode(mode)
}

fn on_cpu(workers: usize) -> Runtime {
    Runtime::builder().without_gpus().cpu_workers(workers).start().unwrap()
}

/// Keeps a task running until it is opened.
#[derive(Default)]
struct Gate(AtomicBool);

impl Gate {
    fn open(&self) {
        self.0.store(true, Ordering::Release);
    }

    fn pass(&self) {
        eventually(|| self.0.load(Ordering::Acquire));
    }
}
