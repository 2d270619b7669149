//! Acquire and release, ownership, and the end of an arena.

use myo_shim::{Arena, Box, Error, Heap, Ownership, Result, Shared};
use offlane_tests::{MOMENT, assert_fails, isolated};
use offload_engine::kernel;

use crate::{arena, committed, device, heap, shared};

/// Keeps the two equal, except while it has the guard.
#[kernel]
fn count(pair: Shared<[u64; 2]>, rounds: u64) -> Result<u64> {
    for _ in 0..rounds {
        let mut both = pair.write()?;
        both[0] += 1;
        *std::hint::black_box(&mut both[1]) += 1;
        drop(both);
        let both = pair.read()?;
        assert_eq!(both[0], *std::hint::black_box(&both[1]));
    }
    Ok(pair.read()?[0])
}

#[test]
fn a_writer_excludes_readers_and_writers_of_every_process() {
    let (pair, devices) = (shared([0; 2]), [device(), device()]);
    std::thread::scope(|scope| {
        for device in devices.iter().chain(&devices) {
            scope.spawn(|| device.run(count(pair.clone(), 5000)).unwrap().unwrap());
        }
        count_body(pair.clone(), 5000).unwrap();
    });
    assert_eq!(*pair.read().unwrap(), [25_000; 2]);
}

#[test]
fn a_reader_holds_back_a_writer_but_not_another_reader() {
    let (pair, device) = (shared([0; 2]), device());
    let guard = pair.read().unwrap();
    let writing = device.stream().unwrap().submit(count(pair.clone(), 1)).unwrap();
    let writing = writing.wait_timeout(MOMENT).unwrap_err();
    assert_eq!(device.run(count(pair.clone(), 0)).unwrap().unwrap(), 0);
    drop(guard);
    assert_eq!(writing.wait().unwrap().unwrap(), 1);
}

#[test]
fn waiting_for_ones_own_guard_is_refused() {
    let pair = shared([0; 2]);
    let guard = pair.write().unwrap();
    assert!(matches!(pair.read(), Err(Error::Deadlock(_))));
    assert_fails(device().run(count(pair.clone(), 1)), &["holds a guard on arena", "drop it"]);
    drop(guard);
    let _readers = (pair.read().unwrap(), pair.read().unwrap());
    assert!(matches!(pair.write(), Err(Error::Deadlock(_))));
}

#[test]
fn a_guard_opens_the_other_values_of_its_arena_and_no_others() {
    let (first, foreign) = (shared(1), shared(3));
    let second = Shared::new_in(2, first.arena()).unwrap();
    let mut guard = first.arena().acquire().unwrap();
    *guard.get_mut(&second).unwrap() += *guard.get(&first).unwrap();
    assert_fails(guard.get(&foreign), &["acquire the value's arena"]);
    drop(guard);
    assert_eq!(*first.read().unwrap().sibling(&second).unwrap(), 3);
}

#[kernel]
fn panic_while_writing(pair: Shared<[u64; 2]>) {
    let _guard = pair.write();
    panic!("on purpose");
}

#[test]
fn a_panic_releases_the_arena() {
    let pair = shared([0; 2]);
    assert_fails(device().run(panic_while_writing(pair.clone())), &["on purpose"]);
    assert_eq!(count_body(pair, 1).unwrap(), 1);
}

#[kernel]
pub(crate) fn own(arena: Arena, owned: bool) -> Result<()> {
    if owned { arena.acquire_ownership() } else { arena.release_ownership() }
}

#[kernel]
fn make_own_arena() -> Shared<u8> {
    Heap::get().and_then(|it| Shared::new_in(9, it.arena(Ownership::Mine)?)).unwrap()
}

#[test]
fn only_the_owner_acquires_until_ownership_is_handed_over() {
    let (arena, device) = (heap().arena(Ownership::Mine).unwrap(), device());
    let pair = Shared::new_in([0; 2], arena).unwrap();
    count_body(pair.clone(), 1).unwrap();
    assert!(matches!(device.run(count(pair.clone(), 0)).unwrap(), Err(Error::NotOwner(_))));
    assert!(matches!(device.run(own(arena, false)).unwrap(), Err(Error::NotOwner(_))));

    let asking = device.stream().unwrap().submit(own(arena, true)).unwrap();
    let asking = asking.wait_timeout(MOMENT).unwrap_err();
    arena.release_ownership().unwrap();
    asking.wait().unwrap().unwrap();
    assert_eq!(device.run(count(pair.clone(), 1)).unwrap().unwrap(), 2);
    assert_fails(pair.read(), &[&format!("arena {}", arena.id()), "release the ownership"]);
    device.run(own(arena, false)).unwrap().unwrap();
    assert_eq!(*pair.read().unwrap(), [2; 2]);

    let theirs = device.run(make_own_arena()).unwrap();
    assert!(matches!(theirs.read(), Err(Error::NotOwner(_))));
}

#[test]
fn destroying_an_arena_frees_its_memory_and_its_slot() {
    isolated("", || {
        let (first, kept) = (arena(), shared(Box::new_in(5, arena()).unwrap()));
        (0..4000).for_each(|_| std::mem::forget(Box::new_in([1_u8; 5000], first).unwrap()));
        let (before, id) = (committed(), first.id());
        // SAFETY: nothing in it is used again, and the default arena is refused.
        unsafe {
            first.destroy().unwrap();
            assert_fails(heap().default_arena().destroy(), &["default arena"]);
        }
        assert!(committed() + (15 << 20) < before);
        let arenas: Vec<_> = std::iter::from_fn(|| heap().arena(Ownership::Ours).ok()).collect();
        assert_eq!(arenas.len(), 4096 - 3);
        assert_fails(heap().arena(Ownership::Ours), &["too many arenas", "4096"]);
        // It has the old slot, and must not be given the blocks that this thread had cached.
        let block = Box::new_in([2_u8; 5000], arenas[0]).unwrap();
        assert_ne!(arenas[0].id(), id);
        assert_eq!((heap().arena_of(&*block), **kept.read().unwrap()), (Some(arenas[0]), 5));
    });
}
