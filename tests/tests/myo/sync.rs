//! Mutexes, semaphores and barriers among living processes.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use myo_shim::{Barrier, Mutex, Result, Semaphore, Shared};
use offlane_tests::{MOMENT, assert_fails, isolated};
use offload_engine::kernel;

use crate::{device, shared};

#[kernel]
fn add(total: Shared<Mutex<u64>>, rounds: u64) -> Result<bool> {
    let total = total.read()?;
    (0..rounds).try_for_each(|_| total.lock().map(|mut total| *total += 1))?;
    Ok(total.try_lock()?.is_some())
}

#[test]
fn a_mutex_loses_no_update() {
    let (total, devices) = (shared(Mutex::new(0)), [device(), device()]);
    std::thread::scope(|scope| {
        for device in devices.iter().chain(&devices) {
            scope.spawn(|| device.run(add(total.clone(), 50_000)).unwrap().unwrap());
        }
        add_body(total.clone(), 50_000).unwrap();
    });
    let mutex = total.read().unwrap();
    let sum = mutex.lock().unwrap();
    assert_eq!(*sum, 250_000);
    assert!(!devices[0].run(add(total.clone(), 0)).unwrap().unwrap());
}

#[kernel]
fn echo(semaphores: Shared<[Semaphore; 2]>, rounds: u32) -> Result<()> {
    let [ping, pong] = &*semaphores.read()?;
    (0..rounds).try_for_each(|_| ping.wait().and_then(|()| pong.post()))
}

#[test]
fn a_semaphore_counts_and_a_device_that_shuts_down_does_not_break_it() {
    isolated("", || {
        let (semaphores, leaver, stayer) = (shared([2, 0].map(Semaphore::new)), device(), device());
        let echoing = stayer.stream().unwrap().submit(echo(semaphores.clone(), 1002)).unwrap();
        let [ping, pong] = &*semaphores.read().unwrap();
        pong.wait().and(pong.wait()).unwrap();
        drop(leaver);
        let echoing = echoing.wait_timeout(2 * MOMENT).unwrap_err();
        assert!(!pong.try_wait());
        (0..1000).try_for_each(|_| ping.post().and_then(|()| pong.wait())).unwrap();
        echoing.wait().unwrap().unwrap();
        assert_fails(Semaphore::new(u32::MAX).post(), &["too many permits"]);
    });
}

/// Returns how often it was the last to arrive.
#[kernel]
fn march(line: Shared<(Barrier, AtomicU32)>, rounds: u32) -> Result<u32> {
    let ((barrier, steps), mut last) = (&*line.read()?, 0);
    for round in 1..=rounds {
        steps.fetch_add(1, Relaxed);
        last += u32::from(barrier.wait()?);
        assert_eq!(steps.load(Relaxed), 3 * round);
        barrier.wait()?;
    }
    Ok(last)
}

#[test]
fn a_barrier_keeps_three_processes_in_step() {
    isolated("", || {
        let (line, devices) = (shared((Barrier::new(3), AtomicU32::new(0))), [device(), device()]);
        let streams = devices.each_ref().map(|device| device.stream().unwrap());
        let others = streams.each_ref().map(|it| it.submit(march(line.clone(), 500)).unwrap());
        let last = march_body(line, 500).unwrap();
        assert_eq!(last + others.map(|it| it.wait().unwrap().unwrap()).iter().sum::<u32>(), 500);
    });
}
