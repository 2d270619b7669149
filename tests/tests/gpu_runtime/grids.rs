//! How a grid's work-groups are spread over threads, and how many of them exist at once.

use std::sync::atomic::Ordering::SeqCst;

use offlane_hsa::Grid;
use offlane_tests::{MOMENT, eventually, isolated};

use crate::{Gpu, of_own_threads, status};

#[test]
fn every_work_item_runs_once_whatever_the_shape() {
    isolated("OFFLANE_GPU_THREADS=5", || {
        let gpu = Gpu::new();
        for (items, group) in [
            ([15, 1, 1], [64, 1, 1]),
            ([100_003, 1, 1], [7, 1, 1]),
            ([3000, 1, 1], [256, 1, 1]),
            ([67, 33, 1], [16, 16, 1]),
            ([9, 70, 11], [1, 64, 4]),
        ] {
            let count = items.iter().product::<u32>() as usize;
            let cells = gpu.zeros(count + 1024);
            gpu.run("visit", Grid { items, group }, &[cells.address()]).unwrap();
            let expected = (0..cells.len()).map(|index| u32::from(index < count));
            assert!(cells.to_vec().unwrap().into_iter().eq(expected), "{items:?} in {group:?}");
        }
    });
}

#[test]
fn one_grid_keeps_every_thread_busy() {
    isolated("OFFLANE_GPU_THREADS=3", || {
        let gpu = Gpu::new();
        let (queue, count) = (gpu.queue(), gpu.counter());
        let launch = gpu.start(&queue, "meet", Grid::linear(3, 1), &[count.0.address(), 4, 0]);
        let ticks = |stat: &String| stat.split(' ').nth(13).unwrap().parse::<u64>().unwrap();
        eventually(|| of_own_threads("stat").iter().filter(|it| ticks(it) >= 3).count() == 3);
        count.fetch_add(1, SeqCst);
        queue.wait(&launch.done).unwrap();
        assert_eq!(of_own_threads("comm").len(), 3);
    });
}

#[test]
fn work_groups_that_wait_for_each_other_finish_on_one_thread() {
    isolated("OFFLANE_GPU_THREADS=1", || {
        let gpu = Gpu::new();
        for (groups, sleeps) in [(12, 0), (320, 1)] {
            let (count, grid) = (gpu.counter(), Grid::linear(64 * groups, 64));
            gpu.run("meet", grid, &[count.0.address(), groups.into(), sleeps]).unwrap();
            assert_eq!(count.load(SeqCst), groups);
        }
    });
}

#[test]
fn a_work_group_may_wait_for_those_before_it_in_a_grid_of_any_size() {
    isolated("OFFLANE_GPU_THREADS=4 OFFLANE_GPU_CUS=1", || {
        let gpu = Gpu::new();
        let turn = gpu.counter();
        gpu.run("relay", Grid::linear(64 * 3000, 64), &[turn.0.address()]).unwrap();
        assert_eq!(turn.load(SeqCst), 3000);
    });
}

#[test]
fn no_more_waves_are_resident_than_the_compute_units_hold() {
    isolated("OFFLANE_GPU_CUS=2", || {
        let gpu = Gpu::new();
        let (queue, count, grid) = (gpu.queue(), gpu.counter(), Grid::linear(256 * 100, 256));
        let launch = gpu.start(&queue, "meet", grid, &[count.0.address(), 1000, 1]);
        eventually(|| count.load(SeqCst) >= 20);
        std::thread::sleep(MOMENT);
        assert_eq!(count.fetch_add(1000, SeqCst), 2 * 40 / 4);
        queue.wait(&launch.done).unwrap();
    });
}

#[test]
fn memory_does_not_grow_with_the_grid() {
    isolated("OFFLANE_GPU_THREADS=2", || {
        let gpu = Gpu::new();
        let peak = |groups: u32| {
            let count = gpu.counter();
            gpu.run("bulky", Grid::linear(64 * groups, 64), &[count.0.address(), 63]).unwrap();
            assert_eq!(count.load(SeqCst), groups);
            status("VmHWM")
        };
        // Each work-group has 32 KiB, so all of them would need 1.5 GiB.
        let (small, large) = (peak(100), peak(50_000));
        assert!(large < small + 2048, "{small} KiB have become {large}");
    });
}
