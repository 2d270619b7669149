//! Devices that die at chosen moments, and at random ones.

use std::alloc::Layout;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use myo_shim::{
    Arena, Barrier, Box, Error, Heap, Mutex, Ownership, Result, Semaphore, Shared, Vec,
};
use offlane_tests::{MOMENT, assert_fails, eventually, isolated, process_state, signal};
use offload_engine::{Device, kernel};
use rustix::process::Signal;

use crate::allocator::{Exchange, assert_intact, exchange, random_block};
use crate::arenas::own;
use crate::{arena, device, heap, shared};

#[kernel]
fn keep_guard(number: Shared<u32>, exclusive: bool) -> Result<()> {
    if exclusive {
        number.write().map(std::mem::forget)
    } else {
        number.read().map(std::mem::forget)
    }
}

#[kernel]
fn increment(number: Shared<u32>) -> Result<()> {
    number.write().map(|mut number| *number += 1)
}

/// Kills `device` while `wait` is blocked, and returns how that ends.
fn kill_during<T: Send>(device: &Device, wait: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let waiter = scope.spawn(wait);
        std::thread::sleep(MOMENT);
        assert!(!waiter.is_finished(), "it did not wait");
        device.kill().unwrap();
        waiter.join().unwrap()
    })
}

#[test]
fn dying_with_the_write_guard_poisons_that_arena_for_all_and_no_other() {
    let ([number, other], [victim, witness]) = ([shared(0), shared(0)], [device(), device()]);
    victim.run(keep_guard(number.clone(), true)).unwrap().unwrap();
    let waiting = witness.stream().unwrap().submit(increment(number.clone())).unwrap();
    assert!(!number.arena().is_poisoned());
    let outcome = kill_during(&victim, || number.read().map(drop));
    assert_fails(outcome, &[&format!("arena {} is poisoned", number.arena().id())]);
    assert!(matches!(waiting.wait().unwrap(), Err(Error::Poisoned(_))));
    assert!(matches!(Box::new_in(0, number.arena()), Err(Error::Poisoned(_))));
    witness.run(increment(other.clone())).unwrap().unwrap();
    assert_eq!(*other.read().unwrap(), 1);
}

#[test]
fn dying_as_a_reader_or_while_waiting_to_write_poisons_nothing() {
    let (number, victim) = (shared(0), device());
    victim.run(keep_guard(number.clone(), false)).unwrap().unwrap();
    let _waiting = victim.stream().unwrap().submit(increment(number.clone())).unwrap();
    kill_during(&victim, || increment_body(number.clone())).unwrap();
    // The new process may have the member index of the old one.
    victim.restart().unwrap();
    victim.run(increment(number.clone())).unwrap().unwrap();
    assert_eq!(*number.read().unwrap(), 2);
}

#[test]
fn dying_as_the_owner_poisons_the_arena_which_can_still_be_destroyed() {
    let (arena, victim) = (arena(), device());
    victim.run(own(arena, true)).unwrap().unwrap();
    assert!(matches!(kill_during(&victim, || arena.acquire_ownership()), Err(Error::Poisoned(_))));
    assert!(arena.is_poisoned());
    // SAFETY: it holds nothing.
    unsafe { arena.destroy() }.unwrap();
    assert_eq!(*shared(1).write().unwrap(), 1);
}

#[kernel]
fn keep_locked(mutex: Shared<Mutex<u32>>) -> Result<()> {
    mutex.read()?.lock().map(std::mem::forget)
}

#[test]
fn dying_with_a_mutex_breaks_only_that_mutex() {
    let (mutex, victim) = (shared(Mutex::new(0)), device());
    victim.run(keep_locked(mutex.clone())).unwrap().unwrap();
    assert_fails(
        kill_during(&victim, || mutex.read()?.lock().map(drop)),
        &["device died", "mutex"],
    );
    assert!(matches!(mutex.read().unwrap().try_lock(), Err(Error::DeviceDied(_))));
    *mutex.write().unwrap() = Mutex::new(1);
    assert_eq!(*mutex.read().unwrap().lock().unwrap(), 1);
}

#[kernel]
fn exit_quietly() {
    std::process::exit(0);
}

#[test]
fn a_death_ends_the_waits_at_semaphores_and_barriers() {
    isolated("", || {
        let (victim, meeting) = (device(), shared((Semaphore::new(0), Barrier::new(2))));
        let (semaphore, barrier) = &*meeting.read().unwrap();
        assert_fails(kill_during(&victim, || barrier.wait()), &["device died", "barrier"]);
        assert_fails(barrier.wait(), &["device died"]);
        assert_fails(semaphore.wait(), &["device died", "semaphore"]);
        semaphore.post().and_then(|()| semaphore.wait()).unwrap();

        victim.restart().unwrap();
        semaphore.recover();
        assert_fails(kill_during(&victim, || semaphore.wait()), &["device died"]);

        victim.restart().unwrap();
        let fresh = Semaphore::new(0);
        victim.run(exit_quietly()).unwrap_err();
        assert_fails(fresh.wait(), &["device died"]);
    });
}

#[test]
fn the_seats_of_dead_devices_are_used_again() {
    let (number, device) = (shared(0), device());
    for _ in 0..260 {
        device.kill().and_then(|()| device.restart()).unwrap();
    }
    device.run(increment(number.clone())).unwrap().unwrap();
    assert_eq!(*number.read().unwrap(), 1);
}

#[kernel]
fn stop_at_exit() {
    extern "C" fn stop() {
        signal(std::process::id(), Signal::STOP);
    }
    // SAFETY: the function is in the executable.
    unsafe { libc::atexit(stop) };
}

#[kernel]
fn peek(number: Shared<u32>) -> Result<u32> {
    number.read().map(|number| *number)
}

#[test]
fn a_device_that_is_still_exiting_keeps_its_read_guard() {
    // A wrapper makes the grace long. The handler predates the heap's own, and so runs after it.
    isolated("OFFLOAD_EMUL_RUN=env exec", || {
        let leaver = device();
        leaver.run(stop_at_exit()).unwrap();
        let (number, pid) = (shared(0), leaver.pid().unwrap());
        leaver.run(keep_guard(number.clone(), false)).unwrap().unwrap();
        std::thread::spawn(move || drop(leaver));
        eventually(|| process_state(pid) == Some('T'));
        device().run(peek(number.clone())).unwrap().unwrap();
        let writer = std::thread::spawn(move || increment_body(number));
        std::thread::sleep(MOMENT);
        assert!(!writer.is_finished(), "it did not wait");
        signal(pid, Signal::KILL);
        writer.join().unwrap().unwrap();
    });
}

/// What one round of random kills works on. The last three have an arena each.
#[derive(myo_shim::Shareable)]
struct Battlefield {
    started: AtomicU32,
    /// Only allocated from.
    scratch: Arena,
    /// Changed under the write guard, and whole whenever that is free.
    ledger: Shared<Vec<Vec<u32>>>,
    /// Changed under its mutexes.
    places: Shared<Exchange>,
}

impl Battlefield {
    fn step(&self, kind: u8) -> Result<()> {
        match kind {
            0 => {
                // Sizes of which a thread caches few, so that much of the time goes under the lock.
                let layout =
                    Layout::from_size_align(fastrand::usize(8 << 10..20 << 10), 8).unwrap();
                let blocks = [(); 24].map(|()| self.scratch.allocate(layout));
                // SAFETY: they were never used.
                blocks.into_iter().try_for_each(|block| unsafe { Heap::get()?.free(block?) })
            }
            1 => {
                let (block, mut ledger) =
                    (random_block(self.ledger.arena())?, self.ledger.write()?);
                ledger.insert(0, block)?;
                ledger.truncate(8);
                ledger.iter().for_each(|block| assert_intact(block));
                Ok(())
            }
            _ => {
                let (block, places) = (random_block(self.places.arena())?, self.places.read()?);
                let old = places[fastrand::usize(..places.len())].lock()?.replace(block);
                old.inspect(|block| assert_intact(block));
                Ok(())
            }
        }
    }
}

#[kernel]
fn fight(field: Shared<Battlefield>, kind: u8, steps: u64) -> Result<()> {
    let field = field.read()?;
    field.step(kind)?;
    field.started.fetch_add(1, SeqCst);
    (0..steps).try_for_each(|_| field.step(kind))
}

#[test]
fn random_kills_hang_nobody_and_leave_other_arenas_whole() {
    isolated("", || {
        let (calm, victim, survivor) = (arena(), device(), device());
        let (stream, other) = (victim.stream().unwrap(), survivor.stream().unwrap());
        let (mut kept, mut broken) = (vec![], [0; 3]);
        // It goes on until each kind of lock has been caught held, so that the test tests them.
        for round in 0..3000 {
            if round >= 60 && !broken.contains(&0) {
                break;
            }
            let [scratch, ledger, places] =
                [(); 3].map(|()| heap().arena(Ownership::Ours).unwrap());
            let field = Battlefield {
                started: AtomicU32::new(0),
                scratch,
                ledger: Shared::new_in(Vec::new_in(ledger), ledger).unwrap(),
                places: Shared::new_in(exchange(), places).unwrap(),
            };
            let (field, kind) = (Shared::new_in(field, calm).unwrap(), (round % 3) as u8);
            let doomed = stream.submit(fight(field.clone(), kind, u64::MAX)).unwrap();
            let surviving = other.submit(fight(field.clone(), kind, 100)).unwrap();
            eventually(|| field.read().unwrap().started.load(SeqCst) == 2);
            std::thread::sleep(Duration::from_micros(fastrand::u64(..1000)));
            victim.kill().unwrap();
            assert!(matches!(doomed.wait(), Err(offload_engine::Error::Crashed(_))));

            let outcomes = [fight_body(field.clone(), kind, 200), surviving.wait().unwrap()];
            for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
                assert!(matches!(error, Error::Poisoned(_) | Error::DeviceDied(_)), "{error}");
            }
            broken[usize::from(kind)] += usize::from(outcomes[0].is_err());
            for untouched in (0..3).filter(|&it| it != kind) {
                fight_body(field.clone(), untouched, 20).unwrap();
            }
            kept.extend((0..20).map(|_| random_block(calm).unwrap()));
            victim.restart().unwrap();
            // SAFETY: the victim's handle to the field is never dropped, so neither is the field.
            [scratch, ledger, places]
                .into_iter()
                .try_for_each(|it| unsafe { it.destroy() })
                .unwrap();
        }
        assert!(!broken.contains(&0) && !calm.is_poisoned(), "{broken:?}");
        kept.iter().for_each(|block| assert_intact(block));
    });
}
