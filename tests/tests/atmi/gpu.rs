//! Kernels as tasks: arguments, implementations, memory, dependency modes and faults.

use std::sync::Arc;

use atmi::hsa::sys;
use atmi::{
    Buffer, Call, Cause, DependencyMode, Grain, Kernel, Launch, Local, Place, Profile, Runtime,
    State,
};
use offlane_tests::{MOMENT, assert_contains, assert_fails, eventually};

use crate::{MODES, PROBES, emulated};

fn start(mode: DependencyMode) -> Runtime {
    let runtime = emulated(mode).start().unwrap();
    runtime.load(PROBES).unwrap();
    runtime
}

fn call(
    runtime: &Runtime,
    kernel: &str,
    launch: Launch,
    arguments: &[&dyn atmi::Argument],
) -> atmi::Result<Call> {
    // SAFETY: each test gives its kernels room, or an address that the emulator refuses.
    unsafe { runtime.kernel(kernel)?.call(launch, arguments) }
}

/// Stores `value + 5`.
fn store(runtime: &Runtime, to: &Buffer<u32>, value: u32) -> Call {
    call(runtime, "store", Launch::linear(to.len() as u32), &[to, &value]).unwrap()
}

/// A kernel that runs until the second word of its buffer is set.
fn gate(runtime: &Runtime) -> (Call, Buffer<u32>) {
    let flags = runtime.zeros(2).unwrap();
    (call(runtime, "gate", Launch::linear(1), &[&flags]).unwrap(), flags)
}

#[test]
fn arguments_of_every_kind_arrive() {
    let runtime = start(DependencyMode::Callback);
    let out = runtime.memory(Place::gpu(0)).unwrap().zeros::<i64>(16 * 2).unwrap();
    let launch = Launch::grid([16, 2, 1]).group([8, 1, 1]);
    let mixed = call(
        &runtime,
        "mixed",
        launch,
        &[&-1_i8, &Local(32), &20.0, &300_i16, &Local(64), &[0, 0, 0, 4], &out],
    );
    runtime.scope(|scope| scope.spawn(mixed?)).unwrap();
    let expected = (0..32).map(|item| 22_323 + 101 * (7 - item % 8));
    assert_eq!(out.to_vec().unwrap(), Vec::from_iter(expected));
}

#[test]
fn a_call_that_does_not_fit_says_where() {
    let runtime = start(DependencyMode::Callback);
    let (to, one) = (runtime.zeros::<u32>(1).unwrap(), Launch::linear(1));
    let store =
        |launch, arguments: &[&dyn atmi::Argument]| call(&runtime, "store", launch, arguments);
    assert_fails(store(one, &[&to]), &["takes 2", "`uint value`", "missing"]);
    assert_fails(store(one, &[&to, &1_u64]), &["argument 1 (`uint value`)", "4 bytes", "given 8"]);
    assert_fails(store(one, &[&to, &Local(4)]), &["value", "no `__local` pointer"]);
    assert_fails(store(one.group([16, 16, 2]), &[&to, &1]), &["1 to 256 items", "[16, 16, 2]"]);
    assert_fails(store(one.on(Place::gpu(1)), &[&to, &1]), &["for GPU 1", "0 for the GPUs [0]"]);
    assert_fails(store(one.on(Place::gpu(0).compute_units(0)), &[&to, &1]), &["mask 0x0"]);
    assert_fails(runtime.kernel("stor"), &["no kernel `stor`", r#"["store", "#]);
    let stranger = start(DependencyMode::Callback);
    assert_fails(stranger.group().spawn(store(one, &[&to, &1]).unwrap()), &["another runtime"]);
    runtime.scope(|scope| scope.spawn(store(Launch::linear(0), &[&to, &1])?)).unwrap();
    assert_eq!(to.to_vec().unwrap(), [0]);
}

#[test]
fn implementations_are_chosen_by_id_or_by_place_and_outlive_their_kernel() {
    let runtime = start(DependencyMode::Callback);
    let (mut kernel, code) = (Kernel::new("fill", &[8, 4]), runtime.kernel("store").unwrap());
    for id in [3, 4] {
        let fill = move |item: &atmi::Item<'_>| {
            item.buffer(0)?.write(item.id[0], &[item.value::<u32>(1)? + 100 * id])
        };
        kernel.add_cpu(id, fill).unwrap();
    }
    kernel.add_gpu(7, &code).unwrap();
    assert_fails(kernel.add_gpu(3, &code), &["already has an implementation 3"]);
    assert_fails(
        Kernel::new("wide", &[8, 8]).add_gpu(0, &code),
        &["argument 1 (`value`)", "has 4 bytes"],
    );
    assert_fails(Kernel::new("short", &[8]).add_gpu(0, &code), &["takes 2 arguments"]);
    let all = Launch::linear(70);
    assert_fails(
        kernel.call_on_cpu(all.implementation(7), &[]),
        &["no implementation 7 for CPU 0"],
    );
    assert_fails(kernel.call_on_cpu(all, &[&0_u64, &0_u8]), &["argument 1", "4 bytes"]);
    let masked = Place::gpu(0).compute_units(0b10);
    let runs =
        [(all, 301), (all.implementation(4), 401), (all.implementation(7), 6), (all.on(masked), 6)]
            .map(|(launch, expected)| {
                let to = runtime.zeros::<u32>(70).unwrap();
                // SAFETY: there is an element for each item.
                (unsafe { kernel.call(launch, &[&to, &1]) }.unwrap(), to, expected)
            });
    drop((kernel, code));
    for (call, to, expected) in runs {
        runtime.scope(|scope| scope.spawn(call)).unwrap();
        assert_eq!(to.to_vec().unwrap(), [expected; 70]);
    }
}

#[test]
fn copies_and_variables_take_part_in_a_graph() {
    let runtime = start(DependencyMode::Callback);
    let offset = runtime.variable("offset", Place::gpu(0)).unwrap();
    let memory = runtime.memory(Place::gpu(0)).unwrap();
    assert_eq!(memory.pool().grain(), Grain::Coarse);
    let (there, here, mut old) = (memory.zeros(3).unwrap(), runtime.zeros(4).unwrap(), [0_u32]);
    let outcome = runtime.scope(|scope| {
        let steps = scope.ordered_group();
        steps.spawn(|| offset.read(&mut old).and(offset.write(&[40_u32])))?;
        steps.spawn(store(&runtime, &there, 2))?;
        steps.spawn(|| there.with_mut(|values| values[1] = 0))?;
        steps.spawn(|| here.copy_from(&there))
    });
    outcome.unwrap();
    assert_eq!((old, here.to_vec().unwrap()), ([5], vec![42, 0, 42, 0]));
    assert_fails(there.copy_from(&here), &["4 elements", "buffer of 3"]);
    assert_fails(offset.write(&[0_u64]), &["\"offset\" has 4 bytes"]);
    assert_fails(memory.zeros::<u64>(usize::MAX), &["do not fit"]);
    assert_fails(runtime.load(PROBES), &["already defines the variable `offset`"]);
    assert_fails(runtime.load(&PROBES[..300]), &["cannot load the module"]);
    assert_fails(runtime.load_file("/dev/zero", None), &["/dev/zero", "not a file"]);
}

#[test]
fn only_barrier_packets_dispatch_a_kernel_before_its_predecessors_have_ended() {
    for (mode, state) in MODES.into_iter().zip([State::Waiting, State::Running]) {
        let runtime = start(mode);
        let (group, to) = (runtime.group(), runtime.zeros(1).unwrap());
        let gates = [(); 7].map(|()| gate(&runtime));
        let before = gates.iter().map(|(call, _)| group.spawn(call.clone()).unwrap());
        let last = group.task().after(before).spawn(store(&runtime, &to, 1)).unwrap();
        for (_, flags) in &gates {
            std::thread::sleep(MOMENT / 5);
            assert_eq!((runtime.state(last).unwrap(), to.to_vec().unwrap()), (state, vec![0]));
            flags.write(1, &[1]).unwrap();
        }
        // Nobody waits, so it is the monitor that notices.
        eventually(|| runtime.state(last).unwrap() == State::Finished);
        assert_eq!(to.to_vec().unwrap(), [6]);
    }
}

#[test]
fn a_fault_fails_its_task_and_the_dependents_but_spares_the_rest_of_the_queue() {
    for mode in MODES {
        let runtime = emulated(mode).gpu_queues(1).start().unwrap();
        runtime.load(PROBES).unwrap();
        let (group, (gate, flags)) = (runtime.group(), gate(&runtime));
        let [skipped, spared] = [(); 2].map(|()| runtime.zeros(1).unwrap());
        group.spawn(gate).unwrap();
        let wild = call(&runtime, "store", Launch::linear(1), &[&0x4000_u64, &0]).unwrap();
        let wild = group.task().name("wild").spawn(wild).unwrap();
        let dependent = group.task().after([wild]).spawn(store(&runtime, &skipped, 1)).unwrap();
        let trap = group.spawn(call(&runtime, "trap", Launch::linear(1), &[]).unwrap()).unwrap();
        let innocent = group.spawn(store(&runtime, &spared, 2)).unwrap();
        flags.write(1, &[1]).unwrap();

        let error = runtime.wait(wild).unwrap_err();
        assert_contains(&error, &["task `wild`", "kernel `store`", "0x4000", "page not present"]);
        let Cause::Fault { fault, .. } = &error.failure().unwrap().cause else { panic!("{error}") };
        assert_eq!(fault.memory.unwrap().reasons, sys::HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT);
        assert_fails(runtime.wait(dependent), &["skipped", "`wild`"]);
        assert_fails(runtime.wait(trap), &["task `trap` faulted"]);
        runtime.wait(innocent).unwrap();
        assert_eq!([skipped, spared].map(|buffer| buffer.to_vec().unwrap()[0]), [0, 7]);
    }
}

#[test]
fn kernels_call_host_functions_and_fail_when_there_is_no_answer() {
    for mode in MODES {
        let builder = emulated(mode).gpu_queues(1).host_function(8, |_| panic!("out of reach"));
        let runtime = builder
            .host_function(7, |[own, rest @ ..]| [2 * own, rest.iter().sum()])
            .start()
            .unwrap();
        runtime.load(PROBES).unwrap();
        let (group, skipped) = (runtime.group(), runtime.zeros(1).unwrap());
        let answers = runtime.zeros::<[u64; 2]>(3000).unwrap();
        let ask = |function: u64| {
            call(&runtime, "ask", Launch::linear(3000), &[&function, &answers]).unwrap()
        };
        let [panics, unknown, good] = [8, 9, 7].map(|function| group.spawn(ask(function)).unwrap());
        let dependent = group.task().after([unknown]).spawn(store(&runtime, &skipped, 1)).unwrap();
        assert_fails(runtime.wait(panics), &["task `ask` panicked: out of reach"]);
        assert_fails(runtime.wait(dependent), &["skipped", "called host function 9"]);
        runtime.wait(good).unwrap();
        let expected = (0..3000).map(|own| if own % 2 == 1 { [2 * own, 21] } else { [0, 0] });
        assert!(answers.to_vec().unwrap().into_iter().eq(expected));
        assert_eq!(skipped.to_vec().unwrap(), [0]);
    }
}

#[test]
fn a_kernel_is_timed_by_its_gpu() {
    let (runtime, profile) = (start(DependencyMode::Callback), Arc::new(Profile::default()));
    let (gate, flags) = gate(&runtime);
    let task = runtime.group().task().observe(profile.clone()).spawn(gate).unwrap();
    eventually(|| flags.to_vec().unwrap()[0] == 1);
    std::thread::sleep(MOMENT);
    assert_eq!(profile.state(), State::Running);
    flags.write(1, &[1]).unwrap();
    runtime.wait(task).unwrap();
    let times = profile.times();
    assert!(!times.launched.is_zero() && [times.launched, times.ready, times.started].is_sorted());
    assert!(times.ended - times.started > MOMENT / 2, "{times:?}");
}

#[test]
fn cpu_tasks_launch_kernels_and_wait_for_them_while_the_pools_are_full() {
    for mode in MODES {
        let runtime = emulated(mode).cpu_workers(1).signals(2).queue_size(1).start().unwrap();
        runtime.load(PROBES).unwrap();
        let cells = Vec::from_iter((0..50).map(|_| runtime.zeros(1).unwrap()));
        let outcome = runtime.scope(|scope| {
            let runtime = &runtime;
            cells.iter().zip(0..).try_for_each(|(cell, value)| {
                scope.spawn(store(runtime, &runtime.zeros(1)?, 0))?;
                scope
                    .spawn(move || runtime.wait(scope.spawn(store(runtime, cell, value))?))
                    .map(drop)
            })
        });
        outcome.unwrap();
        assert!(cells.iter().map(|cell| cell.to_vec().unwrap()[0]).eq(5..55));
    }
}
