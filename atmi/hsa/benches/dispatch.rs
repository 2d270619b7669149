//! The round trip of an empty kernel and of a barrier packet, on the emulated runtime.

#![allow(missing_docs, unsafe_code)]

use criterion::{Criterion, criterion_group, criterion_main};
use offlane_hsa::{Executable, Grain, Grid, Packet, Queue, Runtime, Signal};

fn round_trips(criterion: &mut Criterion) {
    // SAFETY: the table is that of an HSA runtime.
    let runtime = unsafe { Runtime::new(offlane_gpu_runtime::api()) }.unwrap();
    let gpu = runtime.gpu(0).unwrap();
    let code = Executable::load(&gpu, include_bytes!("../../kernels/saxpy.hsaco")).unwrap();
    let nothing = code.kernel("nothing").unwrap();
    let kernarg = runtime.cpu().unwrap().pool(Grain::Kernarg).unwrap().zeros::<u8>(4096).unwrap();
    let (queue, done) = (Queue::new(&gpu, 64).unwrap(), Signal::new(&runtime, 1).unwrap());
    let dispatch = Packet::dispatch(&nothing, Grid::linear(1, 64), kernarg.address(), 0);
    for (name, packet) in [("empty kernel", dispatch), ("barrier", Packet::barrier_and([]))] {
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                done.store(1);
                // SAFETY: the packet does nothing, and is waited for.
                unsafe { queue.submit(packet.completing(&done)) }.unwrap();
                queue.wait(&done).unwrap();
            });
        });
    }
}

criterion_group!(benches, round_trips);
criterion_main!(benches);
