//! The order of packets, within a queue and between queues.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use offlane_hsa::{Condition, Grid, Packet, Signal};
use offlane_tests::{MOMENT, PATIENCE, eventually, isolated};

use crate::{Gpu, ONE, figure, of_own_threads, submit};

#[track_caller]
fn assert_waits(signal: &Signal) {
    assert_eq!(signal.wait(Condition::DONE, Some(MOMENT)), None);
}

#[test]
fn a_barrier_waits_for_all_or_for_any_and_holds_up_its_queue() {
    let gpu = Gpu::new();
    for needs_all in [true, false] {
        let (queue, cell) = (gpu.queue(), gpu.zeros(1));
        let signals = [(); 5].map(|()| gpu.signal(1));
        let barrier = if needs_all { Packet::barrier_and } else { Packet::barrier_or };
        submit(&queue, barrier(&signals));
        let behind = gpu.start(&queue, "store", ONE, &[cell.address(), 1]);
        if needs_all {
            signals[..4].iter().for_each(|signal| signal.store(0));
        }
        signals[4].store(-1);
        assert_waits(&behind.done);
        assert_eq!(cell.to_vec().unwrap(), [0]);
        signals[4].store(0);
        queue.wait(&behind.done).unwrap();
        assert_eq!(cell.to_vec().unwrap(), [1]);
    }
}

#[test]
fn only_the_barrier_bit_keeps_a_packet_behind_a_running_kernel() {
    let gpu = Gpu::new();
    let (queue, count, cell) = (gpu.queue(), gpu.counter(), gpu.zeros(1));
    let running = gpu.start(&queue, "meet", ONE, &[count.0.address(), 2, 1]);
    queue.wait(&gpu.start(&queue, "store", ONE, &[cell.address(), 1]).done).unwrap();
    let (packet, ordered) = gpu.prepare("copy", ONE, &[cell.address(), count.0.address()]);
    submit(&queue, packet.in_order());
    assert_waits(&ordered.done);
    count.fetch_add(1, SeqCst);
    queue.wait(&ordered.done).unwrap();
    assert_eq!((running.done.load(), cell.to_vec().unwrap()), (0, vec![2]));
}

#[test]
fn queues_run_side_by_side_even_on_one_thread() {
    isolated("OFFLANE_GPUS=2 OFFLANE_GPU_THREADS=1", || {
        let gpus = [0, 1].map(Gpu::number);
        for sleeps in [0, 1] {
            let count = gpus[0].counter();
            let launches = [0, 0, 1, 1].map(|index| {
                let (gpu, queue) = (&gpus[index], gpus[index].queue());
                (gpu.start(&queue, "meet", ONE, &[count.0.address(), 4, sleeps]), queue)
            });
            for (launch, _) in &launches {
                assert_eq!(launch.done.wait(Condition::DONE, Some(PATIENCE)), Some(0));
            }
        }
        assert_eq!(of_own_threads("comm"), ["offlane-gpu\n"]);
    });
}

#[test]
fn idle_and_blocked_queues_have_no_threads_and_wake_nobody() {
    isolated("OFFLANE_GPU_THREADS=2", || {
        let gpu = Gpu::new();
        let (never, cell) = (gpu.signal(1), gpu.zeros(1));
        let queues = [(); 100].map(|()| gpu.queue());
        for queue in &queues {
            queue.wait(&gpu.start(queue, "store", ONE, &[cell.address(), 1]).done).unwrap();
        }
        queues[..50].iter().for_each(|queue| submit(queue, Packet::barrier_and([&never])));
        assert!((1..=2).contains(&of_own_threads("comm").len()));
        let sleeps = || {
            let threads = of_own_threads("status");
            let each = threads.iter().map(|it| figure(it, "voluntary_ctxt_switches"));
            threads.iter().all(|it| it.contains("(sleeping)")).then(|| each.sum::<u64>())
        };
        eventually(|| {
            let before = sleeps();
            thread::sleep(6 * MOMENT);
            before.is_some() && before == sleeps()
        });
    });
}

#[test]
fn several_producers_go_round_a_small_ring() {
    let gpu = Gpu::new();
    let (queue, cells) = (gpu.queue(), gpu.zeros(100));
    let (packet, launch) = gpu.prepare("visit", Grid::linear(100, 32), &[cells.address()]);
    launch.done.store(4 * 500);
    thread::scope(|scope| {
        for packet in [packet, packet, packet, packet.in_order()] {
            let queue = &queue;
            scope.spawn(move || (0..500).for_each(|_| submit(queue, packet)));
        }
    });
    queue.wait(&launch.done).unwrap();
    assert_eq!(cells.to_vec().unwrap(), [4 * 500; 100]);
}

#[test]
fn a_running_kernel_and_the_host_signal_each_other() {
    let gpu = Gpu::new();
    let (queue, call, reply) = (gpu.queue(), gpu.signal(5), gpu.signal(0));
    let launch = thread::scope(|scope| {
        let sleeper = scope.spawn(|| call.wait(Condition::Equal(4), None));
        thread::sleep(MOMENT);
        let launch = gpu.start(&queue, "call_host", ONE, &[call.raw().handle, reply.raw().handle]);
        eventually(|| sleeper.is_finished());
        launch
    });
    assert_eq!(launch.done.load(), 1);
    reply.store(1);
    queue.wait(&launch.done).unwrap();
}

#[test]
fn timestamps_span_the_kernel_on_the_systems_clock() {
    let gpu = Gpu::new();
    let (queue, count, now) = (gpu.queue(), gpu.counter(), || gpu.agent.runtime().now().unwrap());
    queue.set_profiling(true).unwrap();
    let before = now();
    let launch = gpu.start(&queue, "meet", ONE, &[count.0.address(), 2, 1]);
    eventually(|| count.load(SeqCst) == 1);
    let during = now();
    count.fetch_add(1, SeqCst);
    queue.wait(&launch.done).unwrap();
    let time = launch.done.dispatch_time(&gpu.agent).unwrap();
    assert!([before, time.start, during, time.end, now()].is_sorted(), "{time:?}");
}

#[test]
fn destroying_a_queue_ends_a_kernel_that_never_would() {
    let gpu = Gpu::new();
    for sleeps in [0, 1] {
        let (queue, count) = (gpu.queue(), gpu.counter());
        let grid = Grid::linear(1 << 20, 64);
        let launch = gpu.start(&queue, "meet", grid, &[count.0.address(), u64::MAX, sleeps]);
        eventually(|| count.load(SeqCst) > 4);
        drop(queue);
        let arrived = count.load(SeqCst);
        assert_waits(&launch.done);
        assert_eq!(count.load(SeqCst), arrived);
    }
}
