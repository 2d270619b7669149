//! What it costs to watch a group's stores, and to follow a copy.

#![allow(missing_docs)]

#[path = "../examples/race/kernel.rs"]
mod kernel;

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use offlane_check::{Checker, Contents};

const MIB: u64 = 1 << 20;

fn checking(criterion: &mut Criterion) {
    let mut gpu = kernel::Gpu::new(1024);
    criterion.bench_function("a dispatch of 16 waves that store", |bencher| {
        bencher.iter(|| assert!(gpu.run(1, 1024).unwrap().is_empty()))
    });
    let checker = Checker::new(Duration::ZERO);
    [MIB, 4 * MIB].into_iter().for_each(|start| checker.allocated(start, MIB, Contents::Device));
    criterion.bench_function("a copy of 1 MiB", |bencher| {
        bencher.iter(|| checker.copied(MIB, Some(4 * MIB), MIB))
    });
}

criterion_group!(benches, checking);
criterion_main!(benches);
