//! Measures what it costs to check a work-group's stores, and to track a copy.

#![allow(missing_docs)]

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use offlane_arch::{GFX906, KernelAbi};
use offlane_check::{Checker, Contents, DispatchChecker};
use offlane_isa::{BufferMachine, Code, Dispatch, Launch, WorkGroup, Worker};

/// `words[work-item] = s2`
const KERNEL: [u32; 5] = [0x2400_0082, 0x7e02_0202, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];
const MIB: u64 = 1 << 20;

fn checking(criterion: &mut Criterion) {
    let words = [const { AtomicU32::new(0) }; 1024];
    let machine =
        BufferMachine::new(Code::new(0, KERNEL.map(u32::to_le_bytes).concat(), GFX906), &words);
    let abi = KernelAbi { kernarg_segment_ptr: Some(0), ..KernelAbi::default() };
    let launch = Launch { kernarg: machine.address(), ..Launch::linear(GFX906, abi, 1, 1024) };
    let checker = Arc::new(Checker::new(Duration::from_secs(1)));
    checker.allocated(machine.address(), 4096, Contents::Device);
    let (mut worker, mut group) = (Worker::new(machine), WorkGroup::default());
    criterion.bench_function("a dispatch of 16 waves that store", |bencher| {
        bencher.iter(|| {
            let instrument =
                DispatchChecker::new(checker.clone(), &launch, "claim", |it| panic!("{it:?}"));
            let mut dispatch = Dispatch::new(&launch).unwrap();
            dispatch.add_instrument(Arc::new(instrument)).unwrap();
            group.start(&dispatch, 0).unwrap();
            worker.run(&mut group, 1000).unwrap()
        })
    });
    let checker = Checker::new(Duration::ZERO);
    [MIB, 4 * MIB].into_iter().for_each(|start| checker.allocated(start, MIB, Contents::Device));
    criterion.bench_function("a copy of 1 MiB", |bencher| {
        bencher.iter(|| checker.copied(MIB, Some(4 * MIB), MIB))
    });
}

criterion_group!(benches, checking);
criterion_main!(benches);
