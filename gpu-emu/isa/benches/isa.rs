//! What it costs to decode an instruction, to translate a function, and to start and run a short
//! wave.

#![allow(missing_docs)]

use std::hint::black_box;
use std::sync::atomic::AtomicU32;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use offlane_arch::{GFX906, KernelAbi, decode};
use offlane_isa::{Backend, BufferMachine, Code, Dispatch, Launch, Worker};

/// Each work-item stores the square of its id in the array that s[0:1] points to.
const SQUARES: [u32; 6] =
    [0xd285_0001, 0x0002_0100, 0x2400_0082, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];
const GROUPS: u32 = 10_000;

fn code() -> Code {
    Code::new(0, bytemuck::cast_slice(&SQUARES).to_vec(), GFX906)
}

fn translating(criterion: &mut Criterion) {
    let (bytes, code, abi) = (bytemuck::cast_slice(&SQUARES), code(), KernelAbi::default());
    criterion.bench_function("decode", |bencher| {
        bencher.iter(|| decode(black_box(bytes), GFX906).unwrap())
    });
    criterion.bench_function("lower", |bencher| {
        bencher.iter(|| code.function(0, abi.mode, abi.wave_size))
    });
}

fn waves(criterion: &mut Criterion) {
    let squares = [const { AtomicU32::new(0) }; 256];
    let abi = KernelAbi { kernarg_segment_ptr: Some(0), ..KernelAbi::default() };
    let mut group = criterion.benchmark_group("waves");
    group.throughput(Throughput::Elements(4 * u64::from(GROUPS)));
    for backend in Backend::ALL {
        let machine = BufferMachine::new(code().with_backend(backend), &squares);
        let name = format!("{:?}, compiled {:?}", backend.simd, backend.compile);
        let launch =
            Launch { kernarg: machine.address(), ..Launch::linear(GFX906, abi, GROUPS, 256) };
        let (mut worker, dispatch) = (Worker::new(machine), Dispatch::new(&launch).unwrap());
        group.bench_function(name, |bencher| bencher.iter(|| worker.run_all(&dispatch).unwrap()));
    }
}

criterion_group!(benches, translating, waves);
criterion_main!(benches);
