//! Raw allocation: alignments, threads, both sides at once, and each way of getting it wrong.

use std::alloc::Layout;
use std::ptr::NonNull;

use myo_shim::{Arena, Box, Error, Heap, Mutex, Result, Shared, Vec};
use offlane_tests::{assert_fails, isolated};
use offload_engine::kernel;

use crate::{arena, committed, device, heap, shared};

fn allocate(arena: Arena, size: usize) -> NonNull<u8> {
    arena.allocate(Layout::from_size_align(size, 1).unwrap()).unwrap()
}

fn free(pointer: NonNull<u8>) -> Result<()> {
    // SAFETY: these tests do not use a block that they have freed.
    unsafe { Heap::get()?.free(pointer) }
}

#[test]
fn every_size_and_alignment_is_honoured_and_nothing_overlaps() {
    let arena = arena();
    let sizes = [0, 1, 16, 17, 255, 1000, 16 << 10, (16 << 10) + 1, 64 << 10, 200_000];
    let mut blocks = std::vec::Vec::new();
    for (size, align) in sizes.into_iter().flat_map(|size| (0..=26).map(move |it| (size, 1 << it)))
    {
        let block = arena.allocate(Layout::from_size_align(size, align).unwrap()).unwrap();
        assert!(block.addr().get().is_multiple_of(align), "{block:?} for {size} at {align}");
        assert_eq!(heap().arena_of(block.as_ptr().wrapping_add(size.max(1) - 1)), Some(arena));
        blocks.push((block, size.max(1)));
    }
    blocks.sort();
    assert!(blocks.windows(2).all(|it| it[0].0.addr().get() + it[0].1 <= it[1].0.addr().get()));
    blocks.into_iter().try_for_each(|(block, _)| free(block)).unwrap();
}

/// Places where threads of any process leave blocks for each other to check and free.
pub(crate) type Exchange = [Mutex<Option<Vec<u32>>>; 64];

pub(crate) fn exchange() -> Exchange {
    std::array::from_fn(|_| Mutex::default())
}

pub(crate) fn random_block(arena: Arena) -> Result<Vec<u32>> {
    let most = if fastrand::u8(..) == 0 { 30_000 } else { 200 };
    let (mut block, length) = (Vec::new_in(arena), fastrand::u32(1..most));
    block.extend_from_slice(&vec![length; length as usize]).map(|()| block)
}

#[track_caller]
pub(crate) fn assert_intact(block: &[u32]) {
    assert!(block == vec![block.len() as u32; block.len()], "a block was overwritten");
}

#[kernel]
fn swap_blocks(places: Shared<Exchange>, rounds: usize) -> Result<()> {
    let (arena, places) = (places.arena(), &*places.read()?);
    let work = || {
        let mut kept = std::vec::Vec::new();
        for _ in 0..rounds {
            let mut place = places[fastrand::usize(..places.len())].lock()?;
            kept.extend(place.replace(random_block(arena)?));
            drop(place);
            if kept.len() > 1500 {
                kept.drain(..).for_each(|block| assert_intact(&block));
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        [scope.spawn(work), scope.spawn(work)].into_iter().try_for_each(|it| it.join().unwrap())
    })
}

#[test]
fn threads_of_three_processes_free_each_others_blocks_and_nothing_leaks() {
    isolated("", || {
        let (places, devices) = (shared(exchange()), [device(), device()]);
        let streams = devices.each_ref().map(|device| device.stream().unwrap());
        let calls =
            streams.each_ref().map(|it| it.submit(swap_blocks(places.clone(), 15_000)).unwrap());
        swap_blocks_body(places, 15_000).unwrap();
        calls.into_iter().for_each(|call| call.wait().unwrap().unwrap());
        // Some 55 MB have passed through. What stays is the warm chunks, and one for each class.
        assert!(committed() < 12 << 20, "{}", committed());
    });
}

#[kernel]
fn free_there(address: usize) -> Result<()> {
    free(NonNull::new(std::ptr::with_exposed_provenance_mut(address)).unwrap())
}

#[test]
fn a_double_free_is_an_error_on_either_side_and_harms_nothing() {
    isolated("", || {
        let (arena, device) = (arena(), device());
        for size in [8, 3000, 1 << 20] {
            let [here, there] = [(); 2].map(|()| allocate(arena, size));
            free(here).unwrap();
            assert_fails(free(here), &["double free", &format!("{here:p}")]);
            let free_on_device = |it: NonNull<u8>| device.run(free_there(it.addr().get())).unwrap();
            assert!(matches!(free_on_device(here), Err(Error::DoubleFree(_))));
            free_on_device(there).unwrap();
            assert!(matches!(free(there), Err(Error::DoubleFree(_))));
            assert_ne!(allocate(arena, size), allocate(arena, size));
        }
    });
}

#[test]
fn a_foreign_pointer_is_an_error() {
    isolated("", || {
        let (arena, mut private) = (arena(), [0_u8; 64]);
        let (small, large) = (allocate(arena, 48), allocate(arena, 1 << 20));
        let offsets = [
            (small, 1),
            (small, 16),
            (small, 48 * 1000),
            (large, 16),
            (large, 64 << 10),
            (large, 8 << 20),
        ];
        let inside = offsets.map(|(block, offset)| block.map_addr(|it| it.saturating_add(offset)));
        for pointer in inside.into_iter().chain([NonNull::from(&mut private).cast()]) {
            assert_fails(
                free(pointer),
                &["not a block of the shared heap", &format!("{pointer:p}")],
            );
        }
        free(small).and(free(large)).unwrap();
    });
}

#[kernel]
fn fill(arena: Arena) -> (usize, Error) {
    let mut boxes = std::vec::Vec::new();
    loop {
        match Box::new_in([0_u8; 1024], arena) {
            Ok(block) => boxes.push(block),
            Err(error) => return (boxes.len(), error),
        }
    }
}

#[test]
fn an_exhausted_heap_is_an_error_and_recovers() {
    isolated("OFFLANE_MYO_HEAP=4M", || {
        let arena = arena();
        let (count, error) = device().run(fill(arena)).unwrap();
        assert_eq!(count, 4096);
        assert_fails(Err::<(), _>(error), &["no room for 1", "of its 4", "OFFLANE_MYO_HEAP"]);
        for count in [5 << 20, usize::MAX / 2, usize::MAX] {
            assert!(matches!(
                Vec::<u8>::with_capacity_in(count, arena),
                Err(Error::Exhausted { .. })
            ));
        }
        let (mut numbers, mut map) = (Vec::new_in(arena), myo_shim::HashMap::new_in(arena));
        assert_fails((0_u64..).try_for_each(|it| map.insert(it, it).map(drop)), &["no room"]);
        assert_fails((0_u64..).try_for_each(|it| numbers.push(it)), &["no room"]);
        assert!(numbers.iter().copied().eq(0..numbers.len() as u64) && map.get(&7) == Some(&7));
    });
}
