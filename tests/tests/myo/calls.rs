//! The tables, remote calls, device numbers and parallel-for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use myo_shim::{
    Error, Heap, Mutex, ParallelFor, Remote, Result, Shareable, Shared, Thunk, Vec, remote,
};
use offlane_tests::{assert_fails, eventually, isolated};
use offload_engine::{Device, Devices, device_index, kernel};

use crate::{arena, device, heap, shared};

fn devices(count: usize) -> Remote {
    heap();
    Remote::new(Devices::builder().count(count).build().unwrap())
}

#[kernel]
fn swap_variable(name: &str, value: u32) -> Result<u32> {
    let variable = Heap::get()?.variable::<u32>(name)?;
    Ok(std::mem::replace(&mut *variable.write()?, value))
}

#[kernel]
fn define_variable(name: &str, value: u32) -> Result<()> {
    let heap = Heap::get()?;
    heap.register_variable(name, &Shared::new_in(value, heap.default_arena())?)
}

#[test]
fn variables_reach_every_process_whenever_and_wherever_they_are_registered() {
    heap().register_variable("before", &shared(1_u32)).unwrap();
    let device = device();
    heap().register_variable("after", &shared(2_u32)).unwrap();
    device.run(define_variable("from a device", 3)).unwrap().unwrap();
    for (name, value) in [("before", 1), ("after", 2), ("from a device", 3)] {
        assert_eq!(device.run(swap_variable(name, 9)).unwrap().unwrap(), value);
        assert_eq!(swap_variable_body(name, 0).unwrap(), 9);
    }
    assert_fails(device.run(swap_variable("befor", 0)).unwrap(), &["no shared variable `befor`"]);
    assert_fails(define_variable_body("after", 0), &["`after` already"]);
    assert_fails(heap().variable::<i32>("after"), &["`after` is not a `i32`"]);
    assert_fails(define_variable_body(&"n".repeat(5000), 0), &["bytes in a name", "4096"]);
}

type Log = Vec<(u32, u32)>;

#[kernel]
fn sign(mark: u32) -> Result<()> {
    Heap::get()?.variable::<Log>("log")?.write()?.push((std::process::id(), mark))
}

#[test]
fn initialisers_run_once_and_in_order_in_each_process() {
    isolated("", || {
        let (log, early) = (shared(Log::new_in(arena())), device());
        heap().register_variable("log", &log).unwrap();
        heap().register_initialiser(|| sign(1)).unwrap();
        let late = Device::builder().init(|| sign(9)).spawn().unwrap();
        heap().register_initialiser(|| sign(2)).unwrap();
        let marks = |device: &Device| -> std::vec::Vec<_> {
            let pid = device.pid().unwrap();
            log.read().unwrap().iter().filter(|it| it.0 == pid).map(|it| it.1).collect()
        };
        assert_eq!((marks(&early), marks(&late)), (vec![1, 2], vec![1, 9, 2]));
        late.kill().and_then(|()| late.restart()).unwrap();
        assert_eq!(marks(&late), [1, 2, 9]);

        assert_fails(heap().register_initialiser(|| define_variable("log", 0)), &["`log` already"]);
        assert_fails(Device::spawn(), &["initialiser failed", "`log` already"]);
    });
}

#[remote]
#[kernel]
fn whereabouts(_: ()) -> Option<usize> {
    device_index()
}

#[test]
fn numbers_pick_devices_and_only_minus_two_allows_the_host() {
    let place = |remote: &Remote, number| {
        let blocking = remote.run_named::<(), Option<usize>>(number, "whereabouts", ());
        let handled = remote.submit(number, whereabouts(())).and_then(|call| call.wait());
        assert_eq!(format!("{blocking:?}"), format!("{handled:?}"));
        blocking
    };
    let (three, none) = (devices(3), devices(0));
    let places = [-2, -1, 0, 1, 2, 3, 7, i32::MAX].map(|it| place(&three, it).unwrap().unwrap());
    assert_eq!(places, [0, 0, 0, 1, 2, 0, 1, 1]);
    assert_eq!(place(&none, -2).unwrap(), None);
    for number in [-1, 0, 5] {
        assert_fails(place(&none, number), &[&format!("no device for number {number}")]);
    }
    for (remote, number) in [(&three, -3), (&none, -3), (&three, i32::MIN)] {
        assert_fails(place(remote, number), &[&format!("{number} is not a device number")]);
    }
}

#[remote(name = "twice")]
#[kernel]
fn double(number: Shared<u32>) -> Result<()> {
    number.write().map(|mut number| *number *= 2)
}

#[kernel]
fn square(number: u32) -> u32 {
    number * number
}

#[test]
fn functions_are_called_by_name_and_a_wrong_name_or_type_is_an_error() {
    let (remote, number) = (devices(1), shared(3_u32));
    let twice = |name| remote.run_named::<_, Result<()>>(0, name, number.clone());
    twice("twice").unwrap().unwrap();
    remote
        .submit_named::<_, Result<()>>(0, "twice", number.clone())
        .unwrap()
        .wait()
        .unwrap()
        .unwrap();
    assert_eq!(*number.read().unwrap(), 12);
    assert_fails(twice("double"), &["no remote function `double`"]);
    assert_fails(remote.run_named::<u8, ()>(0, "twice", 1), &["`twice` is not a `fn(u8) -> ()`"]);

    let thunk = heap().register_function("square", square).unwrap();
    assert_eq!(remote.run(0, thunk.bind(5).unwrap()).unwrap(), 25);
    assert_eq!(remote.run_named::<u32, u32>(0, "square", 6).unwrap(), 36);
    assert_fails(heap().register_function("twice", square), &["`twice` already"]);
}

type Step = Thunk<Shared<u32>, Result<()>>;

#[kernel]
fn interpret(program: Shared<[Step; 3]>, number: Shared<u32>) -> Result<()> {
    program.read()?.iter().try_for_each(|step| step.call_here(number.clone())?)
}

#[test]
fn a_thunk_in_shared_data_works_in_every_process() {
    let (program, number) = (shared([heap().thunk("twice").unwrap(); 3]), shared(1));
    device().run(interpret(program.clone(), number.clone())).unwrap().unwrap();
    interpret_body(program, number.clone()).unwrap();
    assert_eq!(*number.read().unwrap(), 64);
}

#[kernel]
fn meet(arrivals: Shared<AtomicU32>, parties: u32) -> Result<()> {
    let arrivals = arrivals.read()?;
    arrivals.fetch_add(1, Relaxed);
    eventually(|| arrivals.load(Relaxed) >= parties);
    Ok(())
}

#[test]
fn calls_with_handles_run_together_and_keep_their_device_reserved() {
    let (remote, arrivals) = (devices(2), shared(AtomicU32::new(0)));
    let start = || remote.submit(1, meet(arrivals.clone(), 4)).unwrap();
    drop(start());
    let calls = [start(), start()];
    assert_eq!([0, 1].map(|index| remote.reservations(index)), [0, 2]);
    assert!(!calls[0].is_done());
    remote.run(3, meet(arrivals.clone(), 4)).unwrap().unwrap();
    calls.into_iter().for_each(|call| call.wait().unwrap().unwrap());

    remote.devices().get(1).unwrap().kill().unwrap();
    assert!(matches!(
        remote.run(1, square(1)),
        Err(Error::Engine(offload_engine::Error::Crashed(_)))
    ));
    assert_eq!(remote.reservations(1), 0);
}

/// Its clone is not a copy of its bytes.
#[derive(Shareable)]
struct Recorder {
    generation: u32,
    pieces: Shared<Mutex<Vec<(u64, u64)>>>,
}

impl Clone for Recorder {
    fn clone(&self) -> Self {
        Self { generation: self.generation + 1, pieces: self.pieces.clone() }
    }
}

#[kernel]
fn record(work: ParallelFor<Recorder, u64>) -> Result<u32> {
    let pieces = &*work.closure().pieces.read()?;
    work.run(|piece| {
        // Only a loop of one piece stays on the calling thread.
        assert!(rayon::current_thread_index().is_some() || piece == (0..3));
        pieces.lock().and_then(|mut it| it.push((piece.start, piece.end))).unwrap();
    });
    Ok(work.closure().generation)
}

#[test]
fn a_parallel_for_covers_its_range_once_in_pieces_within_the_grain() {
    let top = u64::MAX;
    let cases = [
        (0..0, 4),
        (0..3, 4),
        (5..1005, 7),
        (0..9000, 0),
        (top - 9..top, 1),
        (0..1 << 40, 1 << 33),
    ];
    for remote in [devices(1), devices(0)] {
        for (range, grain) in cases.clone() {
            let recorder =
                Recorder { generation: 0, pieces: shared(Mutex::new(Vec::new_in(arena()))) };
            let work = ParallelFor::new_in(range.clone(), grain, &recorder, arena()).unwrap();
            assert_eq!(remote.run(-2, record(work)).unwrap().unwrap(), 1);
            let mut pieces = recorder.pieces.read().unwrap().lock().unwrap().to_vec();
            pieces.sort();
            let end = pieces.iter().fold(range.start, |next, &(start, end)| {
                assert!(
                    start == next
                        && (1..=if grain == 0 { 2048 } else { grain }).contains(&(end - start))
                );
                end
            });
            assert_eq!(end, range.end);
        }
    }
}

#[derive(Clone, Copy, Shareable)]
struct Weight(u64);

#[kernel]
fn weigh(work: ParallelFor<Weight, u32>) -> u64 {
    let total = AtomicU64::new(0);
    work.run(|piece| _ = total.fetch_add(piece.len() as u64 * work.closure().0, Relaxed));
    total.into_inner()
}

#[test]
fn a_parallel_for_spans_all_of_32_bits_with_a_closure_of_plain_bytes() {
    let work = ParallelFor::new_in(0..u32::MAX, 1 << 24, &Weight(3), arena()).unwrap();
    assert_eq!(devices(1).run(-1, weigh(work)).unwrap(), 3 * u64::from(u32::MAX));
}

#[test]
fn a_sandboxed_device_gets_no_heap_and_can_name_nothing_in_it() {
    /// As a ticket for a handle is written.
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Claim(#[serde(serialize_with = "forge")] Option<Shared<u32>>);

    fn forge<S: serde::Serializer>(_: &Option<Shared<u32>>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_some(&[1_u64; 4])
    }
    #[kernel]
    fn has_heap() -> bool {
        Heap::get().is_ok()
            || std::fs::read_to_string("/proc/self/maps").unwrap().contains("offlane-myo")
    }
    #[kernel]
    fn take(_value: Shared<u32>) {}
    #[kernel]
    fn give() -> Shared<u32> {
        shared(1)
    }
    #[kernel]
    fn claim() -> Claim {
        Claim(None)
    }
    let value = shared(1_u32);
    let sandbox = offload_engine::Sandbox::new().read("/proc");
    let sandboxed = Device::builder().sandbox(sandbox).spawn().unwrap();
    assert!(device().run(has_heap()).unwrap() && !sandboxed.run(has_heap()).unwrap());
    for refused in [
        sandboxed.run(take(value)),
        sandboxed.run(give()).map(drop),
        sandboxed.run(claim()).map(drop),
    ] {
        assert_fails(refused, &["a sandboxed device has no shared heap"]);
    }
}
