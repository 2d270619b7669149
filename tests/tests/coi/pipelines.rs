//! Calls, replies, and the settings of a pipeline's thread.

use coi::{Convention, CpuMask, Engine, Error, Launch, Pipeline, UserEvent, limits};
use offlane_tests::{assert_contains, assert_fails, entries, eventually};

use crate::{Sink, mixing, number};

#[test]
fn data_and_replies_of_every_size_come_through() {
    let mut sink = Sink::start();
    for size in (0..80).chain([1023, 1024, 1025, 2016, 2017, 70_000, 3 << 20]) {
        let data: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        for room in [0, size] {
            assert_eq!(sink.run("echo", Launch::new().data(&data).reply_room(room)).unwrap(), data);
            assert_eq!(
                sink.submit("echo", Launch::new().data(&data).reply_room(room)).wait().unwrap(),
                data
            );
        }
    }
}

#[test]
fn replies_can_be_collected_in_any_order_and_after_the_pipeline_is_gone() {
    let mut sink = Sink::start();
    let mut calls: Vec<_> =
        (0..5000).map(|index| (index, sink.submit("echo", number(index)))).collect();
    drop(sink.pipeline);
    fastrand::Rng::with_seed(1).shuffle(&mut calls);
    for (index, call) in calls {
        assert_eq!(call.wait().unwrap(), index.to_ne_bytes());
    }
}

#[test]
fn a_long_queue_can_wait_for_an_event_that_its_own_thread_signals() {
    let (mut sink, go) = (Sink::start(), UserEvent::new());
    let (buffer, mix) = (sink.process.buffer(1).unwrap(), sink.function("mix"));
    drop(sink.submit("echo", Launch::new().after(&go.event())));
    (0..20_000).for_each(|salt| drop(sink.pipeline.submit(&mix, mixing(&buffer, salt)).unwrap()));
    go.signal();
    let expected =
        (0..20_000).fold(0_u8, |byte, salt| byte.wrapping_mul(3).wrapping_add(salt as u8));
    assert_eq!(crate::contents(&buffer), [expected]);
}

#[test]
fn mistakes_and_panics_leave_the_process_alive() {
    let mut sink = Sink::start();
    assert_fails(sink.process.function("absent", Convention::Run), &["no function `absent`"]);
    assert_fails(sink.process.function(&"x".repeat(5000), Convention::Run), &["limit is 4096"]);
    assert_fails(sink.run("mix", Launch::new()), &["too few buffers"]);
    assert_fails(sink.run("mix", Launch::new().slice(b"x")), &["passed for reading"]);
    assert_fails(sink.run("panic", Launch::new()), &["on request", "sink.rs"]);
    let mut launch = Launch::new();
    let crowded = (0..=limits::OPERANDS).fold(&mut launch, |launch, _| launch.slice(b"x"));
    assert!(matches!(sink.run("mix", crowded), Err(Error::Limit { .. })));
    assert_eq!(sink.text("echo", "alive"), "alive");
}

#[test]
fn a_call_takes_as_many_operands_as_the_limit_says() {
    let (mut sink, mut target) = (Sink::start(), [0]);
    sink.run(
        "mix",
        (1..limits::OPERANDS)
            .fold(Launch::new().slice_mut(&mut target), |launch, _| launch.slice(&[1])),
    )
    .unwrap();
    assert_eq!(target, [(limits::OPERANDS - 1) as u8]);
}

#[test]
fn a_cpu_mask_takes_effect_or_is_refused() {
    let mut sink = Sink::start();
    for cpu in Engine::get(0).unwrap().info().unwrap().cpus.iter() {
        sink.pipeline =
            Pipeline::builder().cpus(CpuMask::new([cpu]).unwrap()).open(&sink.process).unwrap();
        assert_contains(sink.text("status", ""), &[&format!("Cpus_allowed_list:\t{cpu}\n")]);
        assert_fails(
            Pipeline::builder().cpus(CpuMask::new([cpu, 1023]).unwrap()).open(&sink.process),
            &["1023", "choose from"],
        );
    }
    assert_fails(Pipeline::builder().cpus(CpuMask::default()).open(&sink.process), &["CPUs {}"]);
    assert_fails(CpuMask::new([1024]), &["limit is 1024"]);
}

#[test]
fn a_stack_size_takes_effect() {
    let mut sink = Sink::start();
    sink.pipeline = Pipeline::builder().stack_size(128 << 20).open(&sink.process).unwrap();
    sink.run("use_stack", number(20_000)).unwrap();
    sink.pipeline = Pipeline::builder().stack_size(256 << 10).open(&sink.process).unwrap();
    assert_fails(sink.run("use_stack", number(300)), &["stack overflow"]);
}

#[test]
fn pipelines_are_limited_and_their_threads_end() {
    let sink = Sink::start();
    let open = || Pipeline::builder().stack_size(0).open(&sink.process);
    let mut pipelines: Vec<_> = (1..limits::PIPELINES).map(|_| open().unwrap()).collect();
    assert_fails(open(), &["too many pipelines", "512"]);
    pipelines.pop();
    open().unwrap();
    pipelines.clear();
    eventually(|| entries(format!("/proc/{}/task", sink.process.id())) == 2);
}
