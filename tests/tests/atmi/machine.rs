//! Machines of every kind, the environment variables that configure a runtime, and its trace.

use atmi::{Backend, DependencyMode, DeviceKind, Grain, Launch, Place, Runtime};
use offlane_tests::{alone, assert_contains, assert_fails, entries, is_alone, isolated};
use serde_json::Value;

use crate::{MODES, PROBES, emulated};

#[test]
fn each_kind_of_device_is_found_and_runs_what_suits_it() {
    isolated("OFFLANE_GPUS=dsp,dgpu,igpu,dgpu:gfx900", || {
        use DeviceKind::*;
        let runtime = emulated(DependencyMode::BarrierPacket).start().unwrap();
        let found = runtime.devices().iter().map(|device| (device.kind(), device.place().index()));
        assert!(found.eq([
            (Cpu, 0),
            (DiscreteGpu, 0),
            (IntegratedGpu, 1),
            (DiscreteGpu, 2),
            (Dsp, 0)
        ]));
        for device in runtime.devices() {
            let buffer = runtime.memory(device.place()).unwrap().upload(&[1, 2]).unwrap();
            assert_eq!(buffer.to_vec().unwrap(), [1, 2]);
            assert!(device.memory(Grain::Fine).is_ok() && device.memory(Grain::Kernarg).is_ok());
        }
        assert_fails(runtime.load_on(PROBES, Place::gpu(2)), &["gfx906", "gfx900"]);
        assert_fails(runtime.load_on(PROBES, Place::dsp(0)), &["on DSP 0"]);
        assert_fails(runtime.load_on(PROBES, Place::gpu(3)), &["no GPU 3", "has 3"]);

        // Each GPU has its own copy of a variable.
        for gpu in [1, 0] {
            assert_fails(runtime.variable("offset", Place::gpu(gpu)), &["no variable `offset`"]);
            let module = runtime.load_on(PROBES, Place::gpu(gpu)).unwrap();
            module.variable("offset", Place::gpu(gpu)).unwrap().write(&[10 + gpu as u32]).unwrap();
        }
        let store = runtime.kernel("store").unwrap();
        let store = |gpu, to: &dyn atmi::Argument| {
            // SAFETY: each destination has room for one item, and is left alone meanwhile.
            unsafe { store.call(Launch::linear(1).on(Place::gpu(gpu)), &[to, &0]) }
        };
        let (own, mut on_stack) =
            (runtime.memory(Place::gpu(0)).unwrap().zeros::<u32>(1).unwrap(), 0_u32);
        assert_fails(store(1, &own), &["argument 0", "another device's memory"]);
        assert_fails(store(2, &0_u64), &["for GPU 2", "the GPUs [0, 1]"]);
        let address = (&raw mut on_stack).expose_provenance();
        let outcome = runtime.scope(|scope| {
            let first = scope.spawn(store(0, &own)?)?;
            scope.task().after([first]).spawn(store(1, &address)?)
        });
        outcome.unwrap();
        assert_eq!((own.to_vec().unwrap()[0], on_stack), (10, 11));
    });
}

#[test]
fn starting_and_stopping_leaves_nothing_behind() {
    isolated("", || {
        let cycle = |mode| {
            let runtime = emulated(mode).start().unwrap();
            let (store, to) = (
                runtime.load(PROBES).unwrap().kernel("store").unwrap(),
                runtime.zeros::<u32>(1).unwrap(),
            );
            // SAFETY: there is an element for the item.
            runtime
                .group()
                .spawn(unsafe { store.call(Launch::linear(1), &[&to, &1]) }.unwrap())
                .unwrap();
            drop(runtime);
            assert_eq!(to.to_vec().unwrap(), [6]);

            let runtime = emulated(mode).without_gpus().start().unwrap();
            assert_eq!(runtime.devices().len(), 1);
            assert_fails(runtime.load(PROBES), &["no GPU"]);
        };
        cycle(MODES[0]);
        let threads = entries("/proc/self/task");
        (0..10).for_each(|round| cycle(MODES[round % 2]));
        offlane_tests::eventually(|| entries("/proc/self/task") <= threads);
    });
}

#[test]
fn the_variables_steer_a_runtime_that_says_what_it_uses() {
    let run = |variables: &str| {
        let output = alone(variables, || match Runtime::new() {
            Ok(runtime) => {
                runtime.load(PROBES).unwrap();
                runtime.scope(|scope| scope.task().name("rest").spawn(|| ())).unwrap();
            }
            Err(error) => eprintln!("{error}"),
        })
        .output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    if is_alone() {
        run("");
    }
    let all = "ATMI_DEBUG=1 ATMI_HELP=1 ATMI_PROFILE=1 ATMI_DEPENDENCY_SYNC_TYPE=ATMI_SYNC_BARRIER_PKT \
               ATMI_DEVICE_CPU_WORKERS=3 ATMI_DEVICE_GPU_WORKERS=-1 ATMI_MAX_HSA_SIGNALS=7 \
               ATMI_MAX_HSA_QUEUE_SIZE=64 OFFLANE_HSA=emulated";
    let used =
        ["the emulated HSA runtime", "3 CPU workers", "BarrierPacket", "7 signals", "64 packets"];
    let said = run(all);
    assert_contains(&said, &used);
    assert_contains(
        &said,
        &["GPU 0 is the discrete GPU gfx906", "ATMI_MAX_KERNEL_TYPES", "\nrest "],
    );
    assert_eq!(run("OFFLANE_HSA=emulated"), "");
    assert_contains(run("ATMI_MAX_HSA_SIGNALS=0"), &["ATMI_MAX_HSA_SIGNALS is \"0\"", "from 1"]);
    assert_fails(Runtime::builder().cpu_workers(0).start(), &["0 CPU workers", "1 to 1024"]);
    if !std::path::Path::new("/dev/kfd").exists() {
        assert_contains(run(""), &["no AMD GPU was found, so kernels are emulated"]);
        assert_fails(Runtime::builder().backend(Backend::System).start(), &["use the emulated"]);
    }
}

#[test]
fn the_trace_has_each_task_and_an_arrow_for_each_dependency() {
    let folder = (!is_alone()).then(|| tempfile::tempdir().unwrap());
    let path = folder.as_ref().map(|folder| folder.path().join("trace.json")).unwrap_or_default();
    isolated(&format!("OFFLANE_TRACE={}", path.display()), || {
        let runtime = emulated(DependencyMode::BarrierPacket).start().unwrap();
        let (store, to) = (
            runtime.load(PROBES).unwrap().kernel("store").unwrap(),
            runtime.zeros::<u32>(1).unwrap(),
        );
        let outcome = runtime.scope(|scope| {
            let first = scope.task().name("\"first\"").spawn(|| ())?;
            let kernels = scope.group();
            // SAFETY: there is an element for the item.
            let call = unsafe { store.call(Launch::linear(1), &[&to, &1]) }?;
            kernels.task().after([first]).spawn(call)?;
            scope.task().name("last").after([first]).after_group(&kernels).spawn(|| ())?;
            (0..100).try_for_each(|n| scope.task().name(format!("n{n}")).spawn(|| ()).map(drop))
        });
        outcome.unwrap();
    });
    let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let with =
        |key: &'static str, value: &'static str| events.iter().filter(move |it| it[key] == value);
    assert!(
        (0..100)
            .all(|n| with("cat", "task").filter(|it| it["name"] == format!("n{n}")).count() == 1)
    );
    let time = |event: &Value, key: &str| event[key].as_f64().unwrap();
    let task_at = |end: &Value| {
        let holds = |it: &&Value| {
            it["tid"] == end["tid"]
                && (0.0..=time(it, "dur")).contains(&(time(end, "ts") - time(it, "ts")))
        };
        with("cat", "task").find(holds).unwrap()["name"].as_str().unwrap()
    };
    let arrow = |start: &Value| {
        (task_at(start), task_at(with("ph", "f").find(|it| it["id"] == start["id"]).unwrap()))
    };
    let mut arrows: Vec<_> = with("ph", "s").map(arrow).collect();
    arrows.sort_unstable();
    assert_eq!(arrows, [("\"first\"", "last"), ("\"first\"", "store"), ("store", "last")]);
}
