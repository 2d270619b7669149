//! The default arena after a crash, and waits for a guard that would otherwise never end.

use std::alloc::Layout;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use myo_shim::{Error, Heap, Result, Shared};
use offlane_tests::{MOMENT, assert_fails, isolated};
use offload_engine::kernel;

use crate::allocator::{assert_intact, random_block};
use crate::{device, heap, shared};

#[kernel]
fn bump(number: Shared<u64>) -> Result<()> {
    number.write().map(|mut number| *number += 1)
}

#[kernel]
fn die_holding(number: Shared<u64>, what: &str) {
    let arena = number.arena();
    match what {
        "the value" => std::mem::forget(number.write()),
        "the arena" => std::mem::forget(arena.acquire()),
        _ => arena.acquire_ownership().unwrap(),
    }
    std::process::abort();
}

#[test]
fn after_a_restart_only_what_may_be_half_changed_stays_poisoned() {
    for prefix in ["ulimit -c 0; exec", "ulimit -c 0; OFFLANE_MYO_DEBUG=1 exec"] {
        isolated(prefix, || {
            let (arena, device) = (heap().default_arena(), device());
            for what in ["the value", "the arena", "the ownership", "the value"] {
                let [victim, bystander] = [1, 2].map(|it| Shared::new_in(it, arena).unwrap());
                heap().register_variable("count", &victim).unwrap();
                device.run(die_holding(victim.clone(), what)).unwrap_err();
                assert!(arena.is_poisoned());
                device.restart().unwrap();

                assert!(!arena.is_poisoned() && victim.is_poisoned());
                assert!(matches!(victim.read(), Err(Error::Poisoned(1))));
                assert!(matches!(arena.acquire().unwrap().get(&victim), Err(Error::Poisoned(1))));
                assert!(matches!(device.run(bump(victim)).unwrap(), Err(Error::Poisoned(1))));
                assert_eq!(bystander.read().map(|it| *it).ok(), (what == "the value").then_some(2));
                let fresh = Shared::new_in(7, arena).unwrap();
                device.run(bump(fresh.clone())).unwrap().unwrap();
                assert_eq!(*fresh.read().unwrap(), 8);
            }
        });
    }
}

#[test]
fn the_default_arena_allocates_again_after_a_death_in_its_allocator() {
    /// Sizes of which a thread caches few, so that much of the time goes under the lock.
    #[kernel]
    fn churn(rounds: u64) -> Result<()> {
        let heap = Heap::get()?;
        (0..rounds).try_for_each(|_| {
            let layout = Layout::from_size_align(fastrand::usize(8 << 10..16 << 10), 8).unwrap();
            let blocks = [(); 24].map(|()| heap.default_arena().allocate(layout));
            // SAFETY: they were never used.
            blocks.into_iter().try_for_each(|block| unsafe { heap.free(block?) })
        })
    }
    isolated("exec", || {
        let (arena, device, mut kept, mut caught) = (heap().default_arena(), device(), vec![], 0);
        let (stream, number) = (device.stream().unwrap(), Shared::new_in(5, arena).unwrap());
        while caught < 5 {
            stream.submit(churn(10)).unwrap().wait().unwrap().unwrap();
            drop(stream.submit(churn(u64::MAX)).unwrap());
            std::thread::sleep(Duration::from_micros(fastrand::u64(..2000)));
            device.kill().unwrap();
            caught += usize::from(arena.is_poisoned());
            device.restart().unwrap();
            churn_body(10).unwrap();
            kept.extend((0..20).map(|_| random_block(arena).unwrap()));
        }
        kept.iter().for_each(|block| assert_intact(block));
        assert_eq!(*number.read().unwrap(), 5);
    });
}

#[test]
fn a_kernel_that_waits_for_its_callers_guard_fails_instead_of_hanging() {
    let (number, device) = (shared(0), device());
    let (stream, guard) = (device.stream().unwrap(), number.read().unwrap());
    assert_fails(device.run(bump(number.clone())).unwrap(), &["its caller holds a guard"]);
    // A caller that is not waiting may yet let go.
    let pending =
        stream.submit(bump(number.clone())).unwrap().wait_timeout(6 * MOMENT).unwrap_err();
    drop(guard);
    pending.wait().unwrap().unwrap();
    assert_eq!(*number.read().unwrap(), 1);
}

#[test]
fn readers_that_always_overlap_do_not_starve_a_writer() {
    let (number, is_over) = (shared(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let _guard = number.read().unwrap();
                    std::thread::sleep(Duration::from_micros(fastrand::u64(1000..3000)));
                }
            });
        }
        std::thread::sleep(MOMENT);
        let writer = scope.spawn(|| bump_body(number.clone()));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            offlane_tests::eventually(|| writer.is_finished())
        }));
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
}
