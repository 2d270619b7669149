//! Task graphs on CPU workers and on emulated GPUs. The kernels are committed, so no clang is needed.

#![allow(unsafe_code)]

mod cpu;
mod held;

use std::sync::atomic::{AtomicBool, Ordering};

use atmi::Runtime;
use offlane_tests::eventually;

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
