//! The cost of an empty task, launched as it comes and as part of a graph that is built first.

#![allow(missing_docs, unsafe_code)]

use atmi::hsa::{Grain, Grid, Packet, Queue, Signal};
use atmi::raw::KernelExt;
use atmi::{DependencyMode, Graph, Launch, Place, Runtime};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

const SIDE: usize = 316;
const TASKS: usize = SIDE * SIDE;

/// The tasks that a task waits for.
type Shape = fn(usize) -> [Option<usize>; 2];

const SHAPES: [(&str, Shape); 3] = [
    ("independent", |_| [None, None]),
    ("chain", |task| [task.checked_sub(1), None]),
    ("wavefront", |task| [task.checked_sub(SIDE), (task % SIDE > 0).then(|| task - 1)]),
];

fn launch(runtime: &Runtime, shape: Shape) -> atmi::Result<()> {
    runtime.scope(|scope| {
        let mut tasks = Vec::with_capacity(TASKS);
        for task in 0..TASKS {
            let before = shape(task).into_iter().flatten().map(|before| tasks[before]);
            tasks.push(scope.task().after(before).spawn(|| ())?);
        }
        Ok(())
    })
}

fn build_and_run(runtime: &Runtime, shape: Shape) -> atmi::Result<()> {
    let (mut graph, mut nodes) = (Graph::new(), Vec::with_capacity(TASKS));
    for task in 0..TASKS {
        nodes.push(graph.add("empty", || ()));
        shape(task).into_iter().flatten().for_each(|it| graph.precede(nodes[it], nodes[task]));
    }
    runtime.run(&mut graph)
}

fn cpu(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("cpu");
    group.throughput(Throughput::Elements(TASKS as u64));
    for workers in [1, 2] {
        let runtime = Runtime::builder().without_gpus().cpu_workers(workers).start().unwrap();
        for (name, shape) in SHAPES {
            group.bench_function(format!("scope/{name}/{workers}"), |bencher| {
                bencher.iter(|| launch(&runtime, shape).unwrap());
            });
            group.bench_function(format!("graph/{name}/{workers}"), |bencher| {
                bencher.iter(|| build_and_run(&runtime, shape).unwrap());
            });
        }
    }
}

fn gpu(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("gpu");
    for mode in [DependencyMode::Callback, DependencyMode::BarrierPacket] {
        let runtime = Runtime::builder().dependency_mode(mode).start().unwrap();
        let module = runtime.load(include_bytes!("../kernels/saxpy.hsaco")).unwrap();
        let (nothing, tasks) = (module.kernel("nothing").unwrap(), runtime.ordered_group());
        // SAFETY: the kernel does nothing.
        let spawn = || tasks.spawn(unsafe { nothing.call(Launch::linear(1), &[]) }?);
        group.bench_function(format!("round trip/{mode:?}"), |bencher| {
            bencher.iter(|| runtime.wait(spawn().unwrap()).unwrap());
        });
        group.bench_function(format!("chain of 1000/{mode:?}"), |bencher| {
            bencher
                .iter(|| (0..1000).try_for_each(|_| spawn().map(drop)).and(tasks.wait()).unwrap());
        });
        if mode == DependencyMode::Callback {
            let gpu = runtime.device(Place::gpu(0)).unwrap();
            let (queue, done) = (
                Queue::new(gpu.agent(), 64).unwrap(),
                Signal::new(gpu.agent().runtime(), 1).unwrap(),
            );
            let kernarg = gpu.memory(Grain::Kernarg).unwrap().zeros::<u8>(4096).unwrap();
            let code = &nothing.gpu_code(None, gpu.place()).unwrap().loaded;
            let packet = Packet::dispatch(code, Grid::linear(1, 64), kernarg.address(), 0);
            group.bench_function("round trip/bare dispatch", |bencher| {
                bencher.iter(|| {
                    done.store(1);
                    // SAFETY: the kernel does nothing, and is waited for.
                    unsafe { queue.submit(packet.completing(&done)) }.unwrap();
                    queue.wait(&done).unwrap();
                });
            });
        }
    }
}

criterion_group!(benches, cpu, gpu);
criterion_main!(benches);
