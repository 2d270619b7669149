//! The heap has one address in every process: with devices that start early, late or again, and
//! with images, limits and forks.

use std::ptr::without_provenance_mut;

use myo_shim::{Box, Error, HashMap, Heap, Result, Shareable, Shared, String};
use offlane_tests::{assert_fails, isolated};
use offload_engine::{Device, kernel};

use crate::{arena, committed, device, heap, shared};

/// Where the heap goes if nothing is in the way.
const FIRST_CHOICE: usize = 0x5500 << 32;

#[kernel]
fn bump(number: Shared<u64>) -> Result<usize> {
    *number.write()? += 1;
    Ok(number.as_ptr().addr())
}

#[kernel]
fn capacity() -> Result<usize> {
    Heap::get().map(Heap::capacity)
}

/// Maps a page at `address` with 42 in it, if nothing is there, and returns its first byte.
#[kernel]
fn occupy(address: usize) -> u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    let place = without_provenance_mut(address);
    // SAFETY: it replaces nothing, and the page is ours either way.
    unsafe {
        if libc::mmap(place, 4096, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == place {
            std::ptr::with_exposed_provenance_mut::<u8>(address).write(42);
        }
        std::ptr::with_exposed_provenance::<u8>(address).read()
    }
}

#[test]
fn devices_from_before_and_after_and_restarted_all_see_one_address() {
    isolated("", || {
        let early = device();
        assert!(matches!(early.run(capacity()).unwrap(), Err(Error::NotOpen)));
        let (number, late) = (shared(0), device());
        let address = number.as_ptr().addr();
        assert_eq!(early.run(bump(number.clone())).unwrap().unwrap(), address);
        assert_eq!(late.run(bump(number.clone())).unwrap().unwrap(), address);
        late.kill().and_then(|()| late.restart()).unwrap();
        assert_eq!(late.run(bump(number.clone())).unwrap().unwrap(), address);
        assert_eq!(*number.read().unwrap(), 3);
    });
}

#[test]
fn an_address_that_the_host_or_a_device_uses_is_passed_over() {
    isolated("", || {
        let (device, taken) = (device(), [FIRST_CHOICE + (1 << 20), 0x7e80 << 32]);
        occupy_body(taken[0]);
        device.run(occupy(taken[1])).unwrap();
        let number = shared(0);
        let address = device.run(bump(number.clone())).unwrap().unwrap();
        assert!(taken.iter().all(|it| it.abs_diff(address) > 1 << 40), "{address:#x}");
        assert_eq!((occupy_body(taken[0]), device.run(occupy(taken[1])).unwrap()), (42, 42));
    });
}

#[test]
fn a_later_device_with_no_room_for_it_fails_to_start() {
    isolated(
        "OFFLANE_MYO_HEAP=16G OFFLOAD_EMUL_RUN=\"sh -c 'ulimit -v 4000000; exec \\\"\\$@\\\"' sh\"",
        || {
            heap();
            assert_fails(Device::spawn(), &["cannot map the shared heap", "OFFLANE_MYO_HEAP"]);
        },
    );
}

#[test]
fn it_fits_itself_to_the_limits_of_the_process() {
    isolated("ulimit -v 4000000; ulimit -f 400000;", || {
        assert!((64 << 20..400 << 20).contains(&heap().capacity()));
        assert_eq!(device().run(capacity()).unwrap().unwrap(), heap().capacity());
    });
}

#[test]
fn a_size_that_cannot_be_had_is_refused() {
    isolated("ulimit -v 4000000; OFFLANE_MYO_HEAP=64G", || {
        // SAFETY: there are no devices.
        assert_fails(unsafe { Heap::open() }, &["64", "ulimit -v"]);
    });
}

#[test]
fn memory_is_committed_on_demand_and_given_back() {
    isolated("", || {
        const MIB: u64 = 1 << 20;
        let arena = arena();
        let mut bytes = myo_shim::Vec::with_capacity_in(1 << 30, arena).unwrap();
        assert!(committed() < 2 * MIB);
        bytes.extend_from_slice(&vec![1_u8; 24 << 20]).unwrap();
        let boxes: Vec<_> =
            (0..100_000).map(|_| Box::new_in([1_u8; 240], arena).unwrap()).collect();
        assert!((46 * MIB..50 * MIB).contains(&committed()));
        drop((bytes, boxes));
        assert!(committed() < 6 * MIB);
    });
}

#[test]
fn memory_that_is_needed_again_stays_warm_up_to_a_limit() {
    isolated("", || {
        let arena = arena();
        let kept_after = |mebibytes: usize| {
            let blocks = (0..mebibytes << 4).map(|_| Box::new_in([1_u8; 1 << 16], arena).unwrap());
            drop(Vec::from_iter(blocks));
            committed() >> 20
        };
        assert_eq!([20, 20, 100, 100].map(kept_after), [4, 20, 20, 64]);
    });
}

#[kernel(name = "shared_image::tally")]
fn tally(counts: Shared<HashMap<String, u32>>, word: &str) -> Result<usize>;

#[derive(Shareable)]
#[expect(dead_code, reason = "only its layout matters")]
struct Point(u32, u32);

#[kernel(name = "shared_image::norm")]
fn norm(point: Shared<Point>) -> Result<u64>;

#[test]
fn images_have_it_too_whatever_the_executable_and_however_often_they_are_loaded() {
    let image = std::env::current_exe().unwrap().with_file_name("libshared_image.so");
    let counts = shared(HashMap::new_in(arena()));
    let generic = Device::builder().executable(env!("CARGO_BIN_EXE_generic-device"));
    for device in
        [device(), generic.clone().spawn().unwrap(), generic.image(&image).spawn().unwrap()]
    {
        for word in ["first", "second"] {
            device.load_image(&image).unwrap();
            device.run(tally(counts.clone(), word)).unwrap().unwrap();
            assert_fails(device.run(norm(shared(Point(1, 2)))), &["Point", "differently"]);
            device.unload_image(&image).unwrap();
        }
    }
    let counts = counts.read().unwrap();
    assert_eq!((counts.get("first"), counts.get("second"), counts.len()), (Some(&3), Some(&3), 2));
}

#[test]
fn a_forked_child_is_refused_and_its_drops_change_nothing() {
    isolated("", || {
        let arena = arena();
        let number = Shared::new_in(Box::new_in(7_u64, arena).unwrap(), arena).unwrap();
        let (other, guard) = (Box::new_in(8_u64, arena).unwrap(), number.write().unwrap());
        // SAFETY: the child only uses the heap, and exits without unwinding.
        unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                drop((guard, other));
                let refused = matches!(Box::new_in(0_u64, arena), Err(Error::Forked))
                    && matches!(number.read(), Err(Error::Forked));
                drop(number);
                libc::_exit(if refused { 5 } else { 1 });
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(libc::WEXITSTATUS(status), 5);
        }
        assert_eq!((**guard, *other), (7, 8));
    });
}
