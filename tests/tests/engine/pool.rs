//! Pools: the queue, crashes and time-outs, replacement, dropped futures and shutdown.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, scope, sleep};
use std::time::Duration;

use offlane_tests::{
    MOMENT, PATIENCE, alone, assert_contains, assert_fails, entries, eventually, isolated,
    process_state, signal,
};
use offload_engine::{Blame, Device, Error, Handle, Pool, PoolBuilder, kernel};
use pollster::block_on;
use rustix::process::Signal;
use tempfile::tempdir;

use crate::kernels::{add, fill, for_ever, give_up, segfault, thread_id, until_exists};
use crate::{crash_of, device};

fn of_size(size: usize) -> PoolBuilder {
    Pool::builder().size(size)
}

/// Polls a future once, which puts its call in the queue or on a device.
#[track_caller]
fn begun<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

#[kernel]
fn pid() -> u32 {
    std::process::id()
}

#[kernel]
fn append(file: PathBuf, byte: u8) {
    File::options().append(true).create(true).open(file).unwrap().write_all(&[byte]).unwrap();
}

/// Counts its runs in `file`, and aborts in the first `crashes` of them.
#[kernel]
fn flaky(file: PathBuf, crashes: usize, values: &mut [u8]) {
    values.iter_mut().for_each(|value| *value += 1);
    append_body(file.clone(), 0);
    if runs(&file) <= crashes {
        std::process::abort();
    }
}

/// Counts its runs in `folder`, and does what the files there say.
#[kernel]
fn set_up(folder: PathBuf) {
    append_body(folder.join("runs"), 0);
    if folder.join("crash").exists() {
        std::process::abort();
    }
    eventually(|| !folder.join("hold").exists());
}

fn initialised(size: usize, folder: &Path) -> PoolBuilder {
    let folder = folder.to_owned();
    of_size(size).each(Device::builder().init(move || set_up(folder.clone())))
}

fn runs(file: &Path) -> usize {
    fs::read(file).unwrap_or_default().len()
}

#[test]
fn a_crash_a_time_out_or_a_panic_fails_only_its_own_call() {
    // Printing a backtrace could take longer than the time-out.
    let each = Device::builder().env("RUST_BACKTRACE", "0");
    let pool = of_size(1).timeout(20 * MOMENT).each(each).build().unwrap();
    let (mut scratch, mut other) = ([0; 4], [0; 4]);
    let hung = begun(pool.run_async(for_ever()));
    let crashing = begun(pool.run_async(segfault(&mut scratch)));
    let innocent = begun(pool.run_async(fill(&mut other, 9)));
    let (hung, crashed) = scope(|scope| {
        let (hung, crashing) = (scope.spawn(|| block_on(hung)), scope.spawn(|| block_on(crashing)));
        // It waits for longer than the time-out, which counts only its own running.
        block_on(innocent).unwrap();
        (hung.join().unwrap(), crash_of(crashing.join().unwrap()))
    });
    assert!(matches!(hung, Err(Error::TimedOut { timeout, .. }) if timeout == 20 * MOMENT));
    assert_fails(hung, &["for_ever", "of 1s"]);
    assert_eq!((crashed.blame(), scratch, other), (Blame::Guilty, [0; 4], [9; 4]));
    assert_contains(crashed, &["SIGSEGV", "kernels.rs:", "made at tests/tests/engine/pool.rs"]);

    let before = pool.run(pid()).unwrap();
    assert!(matches!(pool.run(give_up(&mut scratch, "no")), Err(Error::Panicked(_))));
    assert_eq!(pool.run(pid()).unwrap(), before);
    assert!(matches!(pool.run(for_ever()), Err(Error::TimedOut { .. })));
    assert_ne!(pool.run(pid()).unwrap(), before);
}

#[test]
fn calls_run_in_the_order_of_their_arrival_and_the_queue_can_be_limited() {
    let (pool, folder) = (of_size(1).queue_limit(20).build().unwrap(), tempdir().unwrap());
    let (go, log) = (folder.path().join("go"), folder.path().join("log"));
    let first = begun(pool.run_async(until_exists(go.clone())));
    let mut queued = Vec::from_iter((0..20).map(|n| begun(pool.run_async(append(log.clone(), n)))));
    assert_fails(pool.run(add(1, 2)), &["limit of 20 calls"]);
    fs::write(go, "").unwrap();
    block_on(first).unwrap();
    while !queued.is_empty() {
        // The last to arrive is always asked first.
        for index in (0..queued.len()).rev() {
            let context = &mut Context::from_waker(Waker::noop());
            if let Poll::Ready(result) = queued[index].as_mut().poll(context) {
                drop((result.unwrap(), queued.remove(index)));
            }
        }
    }
    assert_eq!(fs::read(log).unwrap(), Vec::from_iter(0..20));
}

#[test]
fn a_call_that_has_begun_runs_again_only_as_often_as_is_allowed() {
    let folder = tempdir().unwrap();
    for (retries, crashes, succeeds) in [(0, 1, false), (2, 2, true), (2, 3, false)] {
        let pool = of_size(2).retries(retries).build().unwrap();
        for is_async in [false, true] {
            let file = folder.path().join(format!("{retries} {crashes} {is_async}"));
            let mut values = [5; 3];
            let call = flaky(file.clone(), crashes, &mut values);
            let result = if is_async { block_on(pool.run_async(call)) } else { pool.run(call) };
            assert_eq!((result.is_ok(), runs(&file)), (succeeds, retries as usize + 1));
            assert_eq!(values, [5 + u8::from(succeeds); 3]);
        }
    }
}

#[test]
fn a_death_from_outside_fails_a_call_only_if_it_has_begun() {
    #[kernel]
    fn wait_up_to(file: PathBuf) {
        append_body(file, 0);
        sleep(PATIENCE);
    }
    let (pool, folder) = (of_size(3).build().unwrap(), tempdir().unwrap());
    let kill_all = || pool.pids().into_iter().for_each(|pid| signal(pid, Signal::KILL));
    kill_all();
    assert_eq!(pool.run(add(1, 2)).unwrap(), 3);

    // A call that is in the ring of a stopped device has not begun.
    let pool = of_size(1).build().unwrap();
    let (stopped, mut values) = (pool.run(pid()).unwrap(), [0; 2]);
    pool.run(fill(&mut values, 1)).unwrap();
    signal(stopped, Signal::STOP);
    eventually(|| is_stopped(stopped));
    let call = begun(pool.run_async(fill(&mut values, 2)));
    signal(stopped, Signal::KILL);
    block_on(call).unwrap();
    assert_eq!(values, [2; 2]);

    let file = folder.path().join("runs");
    let call = begun(pool.run_async(wait_up_to(file.clone())));
    eventually(|| runs(&file) == 1);
    signal(pool.pids()[0], Signal::KILL);
    assert_contains(crash_of(block_on(call)), &["killed from outside"]);
    assert_eq!(runs(&file), 1);
}

fn is_stopped(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let mut ids = threads.map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap());
    ids.all(|thread| process_state(thread) == Some('T'))
}

#[test]
fn a_device_is_replaced_in_the_background_and_after_so_many_calls() {
    #[kernel]
    fn note_thread() {
        INITIALISED_ON.store(thread_id_body().cast_unsigned(), SeqCst);
    }
    #[kernel]
    fn is_on_that_thread() -> bool {
        INITIALISED_ON.load(SeqCst) == thread_id_body().cast_unsigned()
    }
    use crate::kernels::thread_id_body;
    static INITIALISED_ON: AtomicU32 = AtomicU32::new(0);

    let pool =
        of_size(1).replace_after(3).each(Device::builder().init(note_thread)).build().unwrap();
    let pids = [(); 7].map(|()| pool.run(pid()).unwrap());
    assert_eq!(Vec::from_iter(pids.chunk_by(u32::eq).map(<[_]>::len)), [3, 3, 1]);
    assert_eq!(process_state(pids[0]), None);
    assert!(pool.run(is_on_that_thread()).unwrap() && pool.run(thread_id()).is_ok());

    let last = pool.run(pid()).unwrap();
    crash_of(pool.run(segfault(&mut [])));
    eventually(|| pool.pids().first().is_some_and(|&pid| pid != last));
}

#[test]
fn a_dropped_future_never_starts_its_call_or_lets_it_finish_unseen() {
    let (pool, folder) = (of_size(1).build().unwrap(), tempdir().unwrap());
    let (go, log) = (folder.path().join("go"), folder.path().join("log"));
    let before = pool.run(pid()).unwrap();
    drop(begun(pool.run_async(until_exists(go.clone()))));
    let queued = begun(pool.run_async(append(log.clone(), 1)));
    let offered = begun(pool.run_async(append(log.clone(), 2)));
    drop(queued);
    fs::write(go, "").unwrap();
    sleep(MOMENT);
    drop(offered);
    assert_eq!((pool.run(pid()).unwrap(), runs(&log)), (before, 0));
}

#[test]
fn an_abandoned_call_is_cut_short_when_it_holds_up_others_and_its_crash_is_told() {
    #[kernel]
    fn crash_later(file: PathBuf) {
        crate::kernels::until_exists_body(file);
        std::process::abort();
    }
    let mut command = alone("exec", || {
        let (pool, folder) = (of_size(1).build().unwrap(), tempdir().unwrap());
        drop(begun(pool.run_async(for_ever())));
        assert_eq!(pool.run(add(1, 2)).unwrap(), 3);
        drop(begun(pool.run_async(crash_later(folder.path().join("go")))));
        fs::write(folder.path().join("go"), "").unwrap();
        assert_eq!(pool.run(add(1, 2)).unwrap(), 3);
        drop(begun(pool.run_async(for_ever())));
    });
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    assert_eq!(errors.matches("since its future was dropped").count(), 2, "{errors}");
    assert_contains(errors, &["SIGABRT in kernel `engine::pool::"]);
}

#[test]
fn futures_that_are_not_polled_hold_up_no_one_and_lose_nothing() {
    let (pool, folder) = (of_size(1).build().unwrap(), tempdir().unwrap());
    let running = begun(pool.run_async(until_exists(folder.path().join("go"))));
    let queued = Vec::from_iter((0..1000).map(|n| begun(pool.run_async(add(n, 1)))));
    fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(pool.run(add(1, 2)).unwrap(), 3);
    assert!(queued.into_iter().map(|call| block_on(call).unwrap()).eq(1..=1000));
    block_on(running).unwrap();
}

#[test]
fn only_the_latest_waker_is_woken_and_only_when_a_device_is_free() {
    let (pool, folder) = (of_size(1).build().unwrap(), tempdir().unwrap());
    let _running = begun(pool.run_async(until_exists(folder.path().join("go"))));
    let mut queued = pin!(pool.run_async(add(1, 2)));
    let flags = [(); 2].map(|()| Arc::new(Flag(false.into(), thread::current())));
    for flag in &flags {
        assert!(queued.as_mut().poll(&mut Context::from_waker(&flag.clone().into())).is_pending());
    }
    let woken = || flags.each_ref().map(|flag| flag.0.load(SeqCst));
    assert_eq!(woken(), [false; 2]);
    fs::write(folder.path().join("go"), "").unwrap();
    eventually(|| woken() == [false, true]);
}

#[test]
fn a_task_that_makes_only_short_calls_still_yields() {
    let pool = of_size(1).build().unwrap();
    let mut calls = pin!(async {
        for _ in 0..100 {
            pool.run_async(add(1, 2)).await.unwrap();
        }
    });
    assert!(calls.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    block_on(calls);
}

#[test]
fn an_initialiser_that_keeps_failing_is_an_error_and_the_pool_recovers_with_it() {
    let folder = tempdir().unwrap();
    let (crash, log) = (folder.path().join("crash"), folder.path().join("runs"));
    let pool = initialised(1, folder.path()).build().unwrap();
    fs::write(&crash, "").unwrap();
    crash_of(pool.run(segfault(&mut [])));
    assert_contains(crash_of(pool.run(add(1, 2))), &["SIGABRT", "set_up"]);
    // Nothing is tried while nobody calls.
    let tried = runs(&log);
    sleep(10 * MOMENT);
    assert_eq!(runs(&log), tried);
    assert_contains(crash_of(block_on(pool.run_async(add(1, 2)))), &["set_up"]);
    assert_contains(crash_of(initialised(3, folder.path()).build()), &["set_up"]);
    fs::remove_file(crash).unwrap();
    eventually(|| pool.run(add(1, 2)).is_ok());

    fs::write(folder.path().join("hold"), "").unwrap();
    assert_fails(initialised(2, folder.path()).init_timeout(MOMENT).build(), &["`init_timeout`"]);
    let panicking = Device::builder().init(|| -> offload_engine::Call<'static, ()> { panic!() });
    assert_fails(of_size(1).each(panicking).build(), &["`init` panicked"]);
}

#[test]
fn shutdown_finishes_the_queue_even_through_a_restart_and_refuses_more() {
    let folder = tempdir().unwrap();
    let (pool, hold) = (initialised(1, folder.path()).build().unwrap(), folder.path().join("hold"));
    fs::write(&hold, "").unwrap();
    crash_of(pool.run(segfault(&mut [])));
    let queued = Vec::from_iter((0..10).map(|_| begun(pool.run_async(pid()))));
    let pids = scope(|scope| {
        let calls =
            scope.spawn(|| Vec::from_iter(queued.into_iter().map(|it| block_on(it).unwrap())));
        scope.spawn(|| pool.shutdown());
        eventually(|| {
            let context = &mut Context::from_waker(Waker::noop());
            matches!(pin!(pool.run_async(pid())).poll(context), Poll::Ready(Err(Error::ShutDown)))
        });
        fs::remove_file(hold).unwrap();
        calls.join().unwrap()
    });
    assert_eq!((process_state(pids[9]), pool.pids()), (None, vec![]));
    assert_fails(pool.run(add(1, 2)), &["shut down"]);
}

#[test]
fn a_stuck_restart_does_not_hold_up_the_drop() {
    let folder = tempdir().unwrap();
    let pool = initialised(1, folder.path()).init_timeout(2 * PATIENCE).build().unwrap();
    fs::write(folder.path().join("hold"), "").unwrap();
    crash_of(pool.run(segfault(&mut [])));
    eventually(|| runs(&folder.path().join("runs")) == 2);
    let start = std::time::Instant::now();
    drop(pool);
    assert!(start.elapsed() < PATIENCE / 2);
}

#[test]
fn a_pool_can_be_dropped_by_its_own_thread() {
    /// A task that only its waker keeps, as some executors have it.
    struct Task(parking_lot::Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }
    let folder = tempdir().unwrap();
    let (pool, hold) = (initialised(1, folder.path()).build().unwrap(), folder.path().join("hold"));
    fs::write(&hold, "").unwrap();
    crash_of(pool.run(segfault(&mut [])));
    let (alive, gone) = std::sync::mpsc::channel::<()>();
    let task = Arc::new(Task(None.into()));
    let mut future = Box::pin(async move {
        let owned = (pool, alive);
        owned.0.run_async(add(1, 2)).await.unwrap();
    });
    assert!(future.as_mut().poll(&mut Context::from_waker(&task.clone().into())).is_pending());
    *task.0.lock() = Some(future);
    drop(task);
    fs::remove_file(hold).unwrap();
    assert_eq!(gone.recv_timeout(PATIENCE), Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn what_a_pool_cannot_do_is_refused_with_advice() {
    #[kernel]
    fn keep() -> Option<Handle<u8>> {
        Some(Handle::new(1))
    }
    let (pool, device) = (of_size(1).build().unwrap(), device());
    assert_fails(pool.run(keep()), &["pool", "static", "`Device`"]);
    assert!(matches!(pool.run(fill(&mut device.zeros(1).unwrap(), 1)), Err(Error::Foreign)));
    assert_fails(of_size(0).build(), &["`size` is zero"]);
    assert_fails(of_size(129).build(), &["129", "128"]);
    assert_fails(of_size(1).timeout(Duration::ZERO).build(), &["`timeout` is zero"]);
    assert_fails(of_size(1).replace_after(0).build(), &["`replace_after` is zero"]);
    assert_eq!(of_size(1).timeout(Duration::MAX).build().unwrap().run(add(1, 2)).unwrap(), 3);
}

/// Says that a future has been woken, and wakes the thread that polls it.
struct Flag(AtomicBool, thread::Thread);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
        self.1.unpark();
    }
}

/// Polls each future only when it has been woken, so a lost wake-up is a failure. Some are dropped.
fn run_all<F: Future<Output = ()>>(futures: impl Iterator<Item = F>, random: &mut fastrand::Rng) {
    let task = |future| (Box::pin(future), Arc::new(Flag(true.into(), thread::current())));
    let mut tasks = Vec::from_iter(futures.map(task));
    while !tasks.is_empty() {
        let start = std::time::Instant::now();
        while !tasks.iter().any(|(_, flag)| flag.0.load(SeqCst)) {
            assert!(start.elapsed() < PATIENCE, "{} futures were never woken", tasks.len());
            thread::park_timeout(PATIENCE);
        }
        tasks.retain_mut(|(future, flag)| {
            let mut poll = || future.as_mut().poll(&mut Context::from_waker(&flag.clone().into()));
            !flag.0.swap(false, SeqCst)
                || (random.u8(..32) > 0 && poll().is_pending() && random.u8(..32) > 0)
        });
    }
}

#[test]
fn under_stress_every_call_gets_its_own_outcome_and_runs_once_and_nothing_leaks() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    const CALLS: u64 = 300;

    /// Of each 300 calls, three crash, one hangs, and one ends just as its time does.
    #[kernel]
    fn work(log: PathBuf, number: u64, out: &mut [u64]) -> u64 {
        let mut log = File::options().append(true).open(log).unwrap();
        log.write_all(&number.to_ne_bytes()).unwrap();
        out.fill(number);
        match number % CALLS {
            7 | 107 | 207 => std::process::abort(),
            50 => sleep(PATIENCE),
            150 => sleep(TIMEOUT + Duration::from_millis(number / CALLS * 5)),
            _ => sleep(Duration::from_micros(number % 3 * 50)),
        }
        !number
    }
    fn check(number: u64, result: Result<u64, Error>, out: [u64; 3]) {
        match (number % CALLS, result) {
            (7 | 107 | 207, Err(Error::Crashed(_))) | (50 | 150, Err(Error::TimedOut { .. })) => {
                assert_eq!(out, [0; 3]);
            }
            (_, result) => assert_eq!((result.unwrap(), out), (!number, [number; 3])),
        }
    }
    isolated("exec", || {
        let log = tempfile::NamedTempFile::new().unwrap();
        let counts = || (entries("/proc/self/fd"), entries("/proc/self/task"));
        let before = counts();
        let pool = of_size(4).timeout(TIMEOUT).replace_after(100).build().unwrap();
        let (shared, path) = (&pool, log.path());
        scope(|scope| {
            for thread in 0..10 {
                let numbers = thread * CALLS..(thread + 1) * CALLS;
                let call = async move |number| {
                    let mut out = [0; 3];
                    let result = shared.run_async(work(path.into(), number, &mut out)).await;
                    check(number, result, out);
                };
                scope.spawn(move || match thread % 2 {
                    0 => run_all(numbers.map(&call), &mut fastrand::Rng::with_seed(thread)),
                    _ => numbers.for_each(|number| {
                        let mut out = [0; 3];
                        check(number, shared.run(work(path.into(), number, &mut out)), out);
                    }),
                });
            }
        });
        drop(pool);
        let mut ran: Vec<u64> = bytemuck::pod_collect_to_vec(&fs::read(path).unwrap());
        ran.sort_unstable();
        assert!(ran.len() as u64 > 8 * CALLS && ran.array_windows().all(|[a, b]| a != b));
        eventually(|| counts() == before);
    });
}
