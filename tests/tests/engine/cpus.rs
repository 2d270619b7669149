//! Streams with CPUs of their own, on whatever this machine has, and the limit on pipelines.

use offlane_tests::{assert_fails, entries, eventually, isolated};
use offload_engine::coi::Engine;
use offload_engine::{Affinity, Device, Error, kernel};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::device;
use crate::images::image;
use crate::kernels::add;

#[kernel]
fn allowed() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

#[kernel]
fn allowed_in_pool() -> Vec<Vec<usize>> {
    rayon::broadcast(|_| allowed_body())
}

#[kernel(name = "test_image::pool_size")]
fn pool_size() -> usize;

#[test]
fn a_stream_and_its_pool_are_pinned_to_cpus_that_come_back() {
    let all = allowed_body();
    let spare = all.len() - 1;
    assert!(spare > 0, "this test needs two CPUs");
    for affinity in [Affinity::Compact, Affinity::Scatter] {
        let device = Device::builder().affinity(affinity).image(image()).spawn().unwrap();
        for count in [spare, 1, spare] {
            let stream = device.stream_on(count).unwrap();
            let own: Vec<_> = stream.cpus().iter().map(|&cpu| vec![cpu]).collect();
            assert!(own.len() == count && !stream.cpus().contains(&all[0]));
            assert_eq!(stream.submit(allowed()).unwrap().wait().unwrap(), own[0]);
            assert_eq!(stream.submit(allowed_in_pool()).unwrap().wait().unwrap(), own);
            assert_eq!(stream.submit(pool_size()).unwrap().wait().unwrap(), count);
            stream.synchronize().unwrap();
            let free = spare - count;
            assert_fails(device.stream_on(free + 1), &[&format!("{free} are free")]);
        }
        eventually(|| entries(format!("/proc/{}/task", device.pid().unwrap())) <= 2);
        assert_eq!(device.run(allowed()).unwrap(), all);
    }
}

#[test]
fn a_reservation_outlasts_a_restart() {
    let device = device();
    let stream = device.stream_on(1).unwrap();
    device.kill().unwrap();
    device.restart().unwrap();
    assert_eq!(stream.submit(allowed_in_pool()).unwrap().wait().unwrap(), [stream.cpus()]);
}

#[test]
fn on_one_core_only_a_stream_with_no_reservation_works() {
    let mut last = CpuSet::new();
    last.set(Engine::get(0).unwrap().info().unwrap().cpus.iter().last().unwrap());
    sched_setaffinity(None, &last).unwrap();
    let device = device();
    assert!(matches!(device.stream_on(1), Err(Error::TooFewCpus { wanted: 1, free: 0, .. })));
    assert_eq!(device.stream_on(0).unwrap().submit(add(1, 2)).unwrap().wait().unwrap(), 3);
}

#[test]
fn a_thread_past_the_limit_of_pipelines_gets_an_error_until_one_is_free() {
    isolated("exec", || {
        let device = device();
        let mut streams: Vec<_> = std::iter::from_fn(|| device.stream().ok()).take(600).collect();
        let in_a_thread = || std::thread::scope(|it| it.spawn(|| device.run(add(1, 2))).join());
        assert_fails(in_a_thread().unwrap(), &["pipelines", "512"]);
        streams.pop();
        (0..3).for_each(|_| assert_eq!(in_a_thread().unwrap().unwrap(), 3));
    });
}
