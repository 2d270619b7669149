//! Streams, pending calls, and many threads.

use std::collections::HashSet;
use std::time::Duration;

use offlane_tests::{MOMENT, PATIENCE, assert_fails, entries, eventually};
use offload_engine::{Buffer, Device, Error, Handle, Pending, Stream, kernel};
use rayon::prelude::*;
use tempfile::tempdir;

use crate::device;
use crate::kernels::{add, fill, give_up, saxpy, thread_id, until_exists};

#[test]
fn a_pending_call_can_be_polled_timed_out_and_awaited() {
    let (device, folder, mut values) = (device(), tempdir().unwrap(), [0; 2]);
    let (stream, file) = (device.stream().unwrap(), folder.path().join("go"));
    let held = stream.submit(until_exists(file.clone())).unwrap();
    let behind = stream.submit(fill(&mut values, 3)).unwrap();
    let held = held.wait_timeout(MOMENT).unwrap_err();
    assert!(!held.is_done() && !behind.is_done());
    std::thread::scope(|scope| {
        let awaiting = scope.spawn(|| pollster::block_on(behind));
        std::thread::sleep(MOMENT);
        std::fs::write(file, "").unwrap();
        awaiting.join().unwrap().unwrap();
    });
    assert!(held.is_done());
    held.wait_timeout(Duration::MAX).unwrap().unwrap();
    assert_eq!(values, [3; 2]);
}

#[test]
fn slices_are_copied_in_at_submit_and_out_only_at_wait() {
    let (device, mut values) = (device(), [0; 2]);
    let stream = device.stream().unwrap();
    drop(stream.submit(fill(&mut values, 1)).unwrap());
    std::mem::forget(stream.submit(fill(&mut values, 2)).unwrap());
    stream.synchronize().unwrap();
    assert_eq!(values, [0; 2]);
}

#[test]
fn streams_order_themselves_through_buffers_and_keep_them_alive() {
    let (device, folder) = (device(), tempdir().unwrap());
    let ([first, second], file) =
        ([(); 2].map(|()| device.stream().unwrap()), folder.path().join("go"));
    let (mut x, mut y) = (device.upload(&[1.0_f32]).unwrap(), device.zeros::<f32>(1).unwrap());
    drop(first.submit(until_exists(file.clone())).unwrap());
    drop(first.submit(saxpy(2.0, &[1.0], &mut x)).unwrap());
    let reader = second.submit(saxpy(10.0, &x, &mut y)).unwrap();
    drop(x);
    let reader = reader.wait_timeout(MOMENT).unwrap_err();
    assert_eq!(device.run(add(1, 2)).unwrap(), 3);
    std::fs::write(file, "").unwrap();
    let mut result = [0.0];
    y.read(&mut result).unwrap();
    assert!(result == [30.0] && reader.is_done());
}

#[test]
fn calls_on_separate_parts_of_a_buffer_do_not_wait_for_each_other() {
    let (device, folder) = (device(), tempdir().unwrap());
    let ([held, free], file) =
        ([(); 2].map(|()| device.stream().unwrap()), folder.path().join("go"));
    let mut buffer = device.zeros::<u8>(2).unwrap();
    drop(held.submit(until_exists(file.clone())).unwrap());
    let waiting = held.submit(fill(buffer.slice_mut(..1).unwrap(), 1)).unwrap();
    free.submit(fill(buffer.slice_mut(1..).unwrap(), 2)).unwrap().wait().unwrap();
    assert!(!waiting.is_done());
    std::fs::write(file, "").unwrap();
    waiting.wait().unwrap();
}

#[test]
fn calls_that_cross_two_buffers_from_two_threads_never_deadlock() {
    let device = device();
    let (mut a, mut b) = (device.zeros::<f32>(1).unwrap(), device.zeros::<f32>(1).unwrap());
    let forward: Vec<_> = (0..5000).map(|_| saxpy(1.0, &a, &mut b)).collect();
    let backward: Vec<_> = (0..5000).map(|_| saxpy(1.0, &b, &mut a)).collect();
    std::thread::scope(|scope| {
        for calls in [forward, backward] {
            let stream = device.stream().unwrap();
            scope.spawn(move || {
                let last = calls.into_iter().fold(None, |_, call| stream.submit(call).ok());
                last.unwrap().wait_timeout(PATIENCE).unwrap().unwrap();
            });
        }
    });
}

#[test]
fn synchronizing_reports_a_panic_that_nobody_waited_for_once() {
    #[kernel]
    fn no_handle() -> Handle<u8> {
        panic!("none today");
    }
    let device = device();
    let stream = device.stream().unwrap();
    drop(stream.submit(give_up(&mut [], "first")).unwrap());
    drop(stream.submit(give_up(&mut [], "second")).unwrap());
    assert_fails(stream.synchronize(), &["gave up: first"]);
    stream.synchronize().unwrap();
    drop(stream.submit(no_handle()).unwrap());
    assert_fails(stream.synchronize(), &["none today"]);
}

#[test]
fn each_host_thread_has_a_device_thread_for_as_long_as_it_lives() {
    let (device, together) = (device(), std::sync::Barrier::new(8));
    let work = |index: u64| {
        let id = device.run(thread_id()).unwrap();
        together.wait();
        (0..2000).for_each(|step| assert_eq!(device.run(add(index, step)).unwrap(), index + step));
        assert_eq!(device.run(thread_id()).unwrap(), id);
        id
    };
    let ids: HashSet<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), 8);
    eventually(|| entries(format!("/proc/{}/task", device.pid().unwrap())) == 1);
}

#[test]
fn a_single_threaded_device_runs_everything_on_one_thread() {
    let device = Device::builder().single_threaded().spawn().unwrap();
    let ids = [
        device.run(thread_id()).unwrap(),
        device.stream().unwrap().submit(thread_id()).unwrap().wait().unwrap(),
        std::thread::scope(|scope| {
            scope.spawn(|| device.run(thread_id()).unwrap()).join().unwrap()
        }),
    ];
    assert_eq!(ids, [ids[0]; 3]);
}

#[test]
fn rayon_has_the_devices_cores_and_its_panics_come_back() {
    #[kernel]
    fn squares(values: &mut [u64], fail_at: usize) -> usize {
        values.par_iter_mut().enumerate().for_each(|(index, value)| {
            assert!(index != fail_at, "at {index}");
            *value = (index * index) as u64;
        });
        rayon::current_num_threads()
    }
    let (device, mut values) = (device(), vec![0; 10_000]);
    assert_eq!(device.run(squares(&mut values, usize::MAX)).unwrap(), rayon::current_num_threads());
    assert!(values.iter().copied().eq((0..10_000).map(|index| index * index)));
    let Err(Error::Panicked(panic)) = device.run(squares(&mut values, 9000)) else {
        panic!("no panic")
    };
    assert!(panic.message() == "at 9000" && panic.location().unwrap().contains("streams.rs"));
}

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Stream, Buffer<u8>, Handle<*mut u8>, Pending<'static, u8>, Error)>();
};
