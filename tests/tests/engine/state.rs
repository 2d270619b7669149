//! Values that stay on the device, initialisers, and the memory limit.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offlane_tests::{MOMENT, PATIENCE, assert_contains, assert_fails, eventually};
use offload_engine::{Device, Error, Handle, kernel};
use tempfile::tempdir;

use crate::kernels::{add, until_exists};
use crate::{crash_of, device};

static ALIVE: AtomicU32 = AtomicU32::new(0);

/// Neither serialisable nor `Sync`.
struct Decoder(RefCell<u32>);

impl Drop for Decoder {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}

#[kernel]
fn open(start: &str) -> Result<Handle<Decoder>, String> {
    let position = start.parse().map_err(|_| format!("bad header {start}"))?;
    ALIVE.fetch_add(1, Relaxed);
    Ok(Handle::new(Decoder(RefCell::new(position))))
}

#[kernel]
fn advance(decoder: &mut Decoder, by: u32) {
    *decoder.0.get_mut() += by;
}

#[kernel]
fn position(decoder: &Decoder) -> u32 {
    *decoder.0.borrow()
}

#[kernel]
fn alive() -> u32 {
    ALIVE.load(Relaxed)
}

#[test]
fn a_value_stays_is_borrowed_from_any_thread_and_is_dropped_there() {
    for device in [device(), Device::builder().single_threaded().spawn().unwrap()] {
        assert_eq!(device.run(open("x")).unwrap().unwrap_err(), "bad header x");
        let mut decoder = device.run(open("5")).unwrap().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| device.run(advance(&mut decoder, 2)).unwrap()).join().unwrap()
        });
        assert_eq!((device.run(position(&decoder)).unwrap(), device.run(alive()).unwrap()), (7, 1));
        drop(decoder);
        assert_eq!(device.run(alive()).unwrap(), 0);
    }
}

#[test]
fn a_value_outlives_its_handle_until_its_last_call() {
    let (device, folder) = (device(), tempdir().unwrap());
    let (stream, file) = (device.stream().unwrap(), folder.path().join("go"));
    let decoder = device.run(open("1")).unwrap().unwrap();
    drop(stream.submit(until_exists(file.clone())).unwrap());
    let queued = stream.submit(position(&decoder)).unwrap();
    drop(decoder);
    std::thread::sleep(MOMENT);
    assert_eq!(device.run(alive()).unwrap(), 1);
    std::fs::write(file, "").unwrap();
    assert_eq!(queued.wait().unwrap(), 1);
    eventually(|| device.run(alive()).unwrap() == 0);
}

#[test]
fn a_handle_in_a_result_that_nobody_wants_is_dropped() {
    let device = device();
    let stream = device.stream().unwrap();
    (0..10).for_each(|_| drop(stream.submit(open("1")).unwrap()));
    stream.synchronize().unwrap();
    eventually(|| device.run(alive()).unwrap() == 0);
}

#[test]
fn shared_borrows_of_a_sync_value_run_at_the_same_time() {
    #[kernel]
    fn barrier() -> Handle<Barrier> {
        Handle::new(Barrier::new(2))
    }
    #[kernel]
    fn meet(barrier: &Barrier) {
        barrier.wait();
    }
    let device = device();
    let barrier = device.run(barrier()).unwrap();
    for call in [(); 2].map(|()| device.stream().unwrap().submit(meet(&barrier)).unwrap()) {
        call.wait_timeout(PATIENCE).unwrap().unwrap();
    }
}

#[test]
fn a_pinned_value_needs_its_own_thread() {
    #[kernel]
    fn pin() -> Handle<Rc<u8>> {
        Handle::pinned(Rc::new(4))
    }
    #[kernel]
    fn get(value: &Rc<u8>) -> u8 {
        **value
    }
    let from_a_stream = |device: Device| device.stream()?.submit(get(&device.run(pin())?))?.wait();
    assert_eq!(from_a_stream(Device::builder().single_threaded().spawn().unwrap()).unwrap(), 4);
    assert_fails(from_a_stream(device()), &["pinned to another thread", "single_threaded"]);
}

#[test]
fn a_handle_works_only_on_the_process_that_made_it() {
    let (device, other) = (device(), device());
    let decoder = device.run(open("1")).unwrap().unwrap();
    assert!(matches!(other.run(position(&decoder)), Err(Error::Foreign)));
    device.kill().unwrap();
    device.restart().unwrap();
    let fresh = device.run(open("2")).unwrap().unwrap();
    assert!(matches!(device.run(position(&decoder)), Err(Error::Foreign)));
    drop(decoder);
    assert_eq!(device.run(position(&fresh)).unwrap(), 2);

    let local = open_body("3").unwrap();
    assert_fails(device.run(position(&local)), &["made in this process"]);
    assert_eq!(position_body(&local.into_local().unwrap()), 3);
}

#[test]
fn an_initialiser_runs_first_and_again_at_each_restart() {
    #[kernel]
    fn set_up(count: u32) -> Result<(), String> {
        ALIVE.fetch_add(count, Relaxed);
        if count == 0 { Err("nothing to set up".into()) } else { Ok(()) }
    }
    let device = Device::builder().init(|| set_up(3)).spawn().unwrap();
    assert_eq!(device.run(alive()).unwrap(), 3);
    device.kill().unwrap();
    device.restart().unwrap();
    assert_eq!(device.run(alive()).unwrap(), 3);
    assert_fails(
        Device::builder().init(|| set_up(0)).spawn(),
        &["initialiser failed: nothing to set up"],
    );
}

#[test]
fn a_memory_limit_holds_for_buffers_and_for_the_heap() {
    #[kernel]
    fn reserve(bytes: usize, politely: bool) -> bool {
        if politely {
            Vec::<u8>::new().try_reserve(bytes).is_ok()
        } else {
            !std::hint::black_box(vec![1_u8; bytes]).is_empty()
        }
    }
    let device = Device::builder().memory_limit(32 << 20).spawn().unwrap();
    // Stacks are not part of the limit, or these would use it up.
    let streams: Vec<_> = (0..8).map(|_| device.stream().unwrap()).collect();
    assert_eq!(streams[7].submit(add(1, 1)).unwrap().wait().unwrap(), 2);
    assert_fails(device.zeros::<u8>(33 << 20), &["memory limit of 32 MiB"]);
    assert!(device.run(reserve(24 << 20, false)).unwrap());
    assert!(!device.run(reserve(48 << 20, true)).unwrap());
    assert_contains(
        crash_of(device.run(reserve(48 << 20, false))),
        &["SIGABRT", "memory limit of 32 MiB"],
    );
}
