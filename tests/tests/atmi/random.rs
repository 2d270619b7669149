//! Random graphs of CPU and GPU tasks, some of which fail, compared with running one task at a
//! time.

use std::sync::Mutex;

use atmi::{Buffer, DependencyMode, Graph, Kernel, Launch, Node, Place, Runtime, State, Task};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{PROBES, emulated, on_cpu};

#[derive(Clone, Debug)]
struct Step {
    /// Earlier steps. There may be repeats, and more than a barrier packet holds.
    inputs: Vec<u32>,
    place: Place,
    fails: bool,
    /// In a scope: launched at once, created and activated last, or a template that is filled last.
    style: u8,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let inputs = prop_oneof![4 => 0..3_usize, 1 => 6..14_usize]
        .prop_flat_map(|count| prop::collection::vec(any::<Index>(), count));
    let step = (
        inputs,
        prop_oneof![1 => Just(Place::cpu(0)), 3 => Just(Place::gpu(0))],
        prop::bool::weighted(0.03),
        0..8_u8,
    );
    prop::collection::vec(step, 1..60).prop_map(|steps| {
        let step = |(own, (inputs, place, fails, style)): (usize, (Vec<Index>, _, _, _))| {
            let inputs = inputs.iter().filter(|_| own > 0).map(|it| it.index(own) as u32).collect();
            Step { inputs, place, fails, style }
        };
        steps.into_iter().enumerate().map(step).collect()
    })
}

/// What the kernel `combine` does.
fn combine(cells: &mut [u64], inputs: &[u32], own: usize) {
    let mix = |value: u64, &input: &u32| value.wrapping_mul(31).wrapping_add(cells[input as usize]);
    cells[own] = inputs.iter().fold(cells[own].wrapping_add(own as u64 + 1), mix);
}

/// Runs the steps in turn, and returns which of them have failed or been skipped.
fn run_in_turn(steps: &[Step], cells: &mut [u64]) -> Vec<bool> {
    let mut failed = Vec::new();
    for (own, step) in steps.iter().enumerate() {
        failed.push(step.fails || step.inputs.iter().any(|&input| failed[input as usize]));
        if !failed[own] {
            combine(cells, &step.inputs, own);
        }
    }
    failed
}

/// `combine` for both kinds of device.
fn kernel(runtime: &Runtime) -> Kernel {
    let mut kernel = runtime.load(PROBES).unwrap().kernel("combine").unwrap();
    let on_cpu = |item: &atmi::Item<'_>| -> Result<(), atmi::BoxError> {
        let [first, count, own, fails] =
            [2, 3, 4, 5].map(|at| item.value::<u32>(at).unwrap() as usize);
        if fails != 0 {
            return Err("as asked".into());
        }
        let (cells, inputs) = (item.buffer::<u64>(0)?, item.buffer::<u32>(1)?.to_vec()?);
        // Kernels write other cells meanwhile, so only those of this step are touched.
        let (inputs, mut seen) = (&inputs[first..first + count], vec![0; cells.len()]);
        for cell in inputs.iter().map(|&input| input as usize).chain([own]) {
            cells.read(cell, &mut seen[cell..=cell])?;
        }
        combine(&mut seen, inputs, own);
        Ok(cells.write(own, &seen[own..=own])?)
    };
    kernel.add_cpu(1, on_cpu).unwrap();
    kernel
}

fn calls(
    runtime: &Runtime,
    kernel: &Kernel,
    steps: &[Step],
    cells: &Buffer<u64>,
) -> Vec<atmi::Call> {
    let inputs: Vec<_> = steps.iter().flat_map(|step| step.inputs.clone()).collect();
    let (inputs, mut next) = (runtime.upload(&inputs).unwrap(), 0);
    let call = |(step, own): (&Step, u32)| {
        let (first, count, fails) = (next, step.inputs.len() as u32, u32::from(step.fails));
        next += count;
        // SAFETY: a step writes its own cell, and reads those of the steps that it comes after.
        unsafe {
            kernel.call(
                Launch::linear(1).on(step.place),
                &[cells, &inputs, &first, &count, &own, &fails],
            )
        }
        .unwrap()
    };
    steps.iter().zip(0..).map(call).collect()
}

/// Returns which tasks have failed.
fn run_as_tasks(
    runtime: &Runtime,
    steps: &[Step],
    calls: &[atmi::Call],
) -> atmi::Result<Vec<bool>> {
    let (group, mut tasks) = (runtime.group(), Vec::<Task>::new());
    let after = |step: &Step, tasks: &[Task]| {
        group.task().after(step.inputs.iter().map(|&it| tasks[it as usize]))
    };
    for (step, call) in steps.iter().zip(calls) {
        tasks.push(match step.style {
            0 => after(step, &tasks).create(call.clone())?,
            1 => runtime.template()?,
            _ => after(step, &tasks).spawn(call.clone())?,
        });
    }
    for ((step, call), &task) in steps.iter().zip(calls).zip(&tasks).rev() {
        match step.style {
            0 => runtime.activate(task)?,
            1 => _ = after(step, &tasks).fill(task, call.clone())?,
            _ => {}
        }
    }
    let has_failed = group.wait().is_err();
    let failed =
        Vec::from_iter(tasks.iter().map(|&task| runtime.state(task).unwrap() == State::Failed));
    assert_eq!(has_failed, failed.contains(&true));
    Ok(failed)
}

fn connect(graph: &mut Graph<'_>, steps: &[Step], nodes: &[Node]) {
    for (step, &node) in steps.iter().zip(nodes) {
        step.inputs.iter().for_each(|&input| graph.precede(nodes[input as usize], node));
    }
}

fn runner() -> TestRunner {
    let defaults = Config::default();
    // `PROPTEST_CASES` asks for more.
    let cases = if defaults.cases == 256 { 24 } else { defaults.cases };
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..defaults
    })
}

fn check(builder: atmi::Builder) {
    let runtime = builder.cpu_workers(2).start().unwrap();
    let kernel = kernel(&runtime);
    let outcome = runner().run(&steps(), |steps| {
        let (cells, mut expected) = (runtime.zeros(steps.len())?, vec![0; steps.len()]);
        let calls = calls(&runtime, &kernel, &steps, &cells);
        let failed = run_in_turn(&steps, &mut expected);
        prop_assert_eq!(&run_as_tasks(&runtime, &steps, &calls)?, &failed);
        prop_assert_eq!(&cells.to_vec()?, &expected);

        // Added backwards, so that the graph has to find the order.
        let mut graph = Graph::new();
        let mut nodes: Vec<_> =
            calls.into_iter().rev().map(|call| graph.add("step", call)).collect();
        nodes.reverse();
        connect(&mut graph, &steps, &nodes);
        for _ in 0..2 {
            run_in_turn(&steps, &mut expected);
            prop_assert_eq!(runtime.run(&mut graph).is_err(), failed.contains(&true));
            prop_assert_eq!(&cells.to_vec()?, &expected);
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn with_closures_alone() {
    let runtime = on_cpu(3);
    let outcome = runner().run(&steps(), |steps| {
        let (cells, mut expected) = (Mutex::new(vec![0; steps.len()]), vec![0; steps.len()]);
        let (mut graph, cells) = (Graph::new(), &cells);
        let nodes = Vec::from_iter(steps.iter().enumerate().map(|(own, step)| {
            graph.add("step", move || {
                let work = || combine(&mut cells.lock().unwrap(), &step.inputs, own);
                (!step.fails).then(work).ok_or("as asked")
            })
        }));
        connect(&mut graph, &steps, &nodes);
        for _ in 0..10 {
            let failed = run_in_turn(&steps, &mut expected);
            prop_assert_eq!(runtime.run(&mut graph).is_err(), failed.contains(&true));
            prop_assert_eq!(&*cells.lock().unwrap(), &expected);
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn with_callbacks() {
    check(emulated(DependencyMode::Callback));
}

#[test]
fn with_barrier_packets() {
    check(emulated(DependencyMode::BarrierPacket));
}

#[test]
fn with_hardly_any_signals_or_room() {
    check(emulated(DependencyMode::Callback).signals(1).gpu_queues(1).queue_size(1));
    check(emulated(DependencyMode::BarrierPacket).signals(9).gpu_queues(2).queue_size(4));
}
