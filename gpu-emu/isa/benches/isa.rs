//! What it costs to decode an instruction, and to start and run a short wave.

#![allow(missing_docs)]

#[path = "../examples/squares/kernel.rs"]
mod kernel;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use offlane_isa::{Target, decode};

const GROUPS: u32 = 10_000;

fn decoding(criterion: &mut Criterion) {
    let bytes = bytemuck::cast_slice(&kernel::SQUARES);
    criterion.bench_function("decode", |bencher| {
        bencher.iter(|| decode(black_box(bytes), Target::Gfx906).unwrap())
    });
}

fn waves(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("waves");
    group.throughput(Throughput::Elements(4 * u64::from(GROUPS)));
    group.bench_function("vectorised", |bencher| {
        bencher.iter(|| kernel::run(kernel::code(), GROUPS, 256).unwrap())
    });
    group.bench_function("portable", |bencher| {
        bencher.iter(|| kernel::run(kernel::code().portable(), GROUPS, 256).unwrap())
    });
}

criterion_group!(benches, decoding, waves);
criterion_main!(benches);
