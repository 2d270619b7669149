//! What the runtime itself costs: for a packet, a work-group, an allocation, a signal and a load.

#![allow(missing_docs, unsafe_code)]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use offlane_hsa::{Agent, Executable, Grain, Grid, Packet, Queue, Runtime, Signal};

const CODE: &[u8] = include_bytes!("../kernels/collatz.hsaco");

fn gpu() -> Agent {
    // SAFETY: the table is that of an HSA runtime.
    unsafe { Runtime::new(offlane_gpu_runtime::api()) }.unwrap().gpu(0).unwrap()
}

fn launches(criterion: &mut Criterion) {
    let gpu = gpu();
    let nothing = Executable::load(&gpu, CODE).unwrap().kernel("nothing").unwrap();
    let kernarg = gpu.runtime().cpu().unwrap().pool(Grain::Kernarg).unwrap();
    let kernarg = kernarg.zeros::<u8>(256).unwrap();
    let (queue, done) = (Queue::new(&gpu, 1024).unwrap(), Signal::new(gpu.runtime(), 0).unwrap());
    let mut group = criterion.benchmark_group("empty kernels");
    for (name, packets, groups) in
        [("round trip", 1, 1), ("packets", 1000, 1), ("groups", 1, 100_000)]
    {
        let grid = Grid::linear(64 * groups, 64);
        let packet = Packet::dispatch(&nothing, grid, kernarg.address(), 0).in_order();
        group.throughput(Throughput::Elements(u64::from(packets * groups)));
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                done.store(1);
                for left in (0..packets).rev() {
                    let packet = if left == 0 { packet.completing(&done) } else { packet };
                    // SAFETY: the kernel does nothing, and is waited for.
                    unsafe { queue.submit(packet) }.unwrap();
                }
                queue.wait(&done).unwrap();
            });
        });
    }
}

fn objects(criterion: &mut Criterion) {
    let gpu = gpu();
    let memory = gpu.memory().unwrap();
    let mut group = criterion.benchmark_group("make and drop");
    group.bench_function("signal", |it| it.iter(|| Signal::new(gpu.runtime(), 0).unwrap()));
    group.bench_function("page", |it| it.iter(|| memory.zeros::<u8>(4096).unwrap()));
    group.bench_function("untouched GiB", |it| it.iter(|| memory.allocate::<u8>(1 << 30).unwrap()));
    group.bench_function("queue", |it| it.iter(|| Queue::new(&gpu, 64).unwrap()));
    group.bench_function("executable", |it| it.iter(|| Executable::load(&gpu, CODE).unwrap()));
}

criterion_group!(benches, launches, objects);
criterion_main!(benches);
