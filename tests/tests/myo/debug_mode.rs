//! `OFFLANE_MYO_DEBUG`: correct programs run, and an access outside a guard is reported.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use myo_shim::{Ownership, ParallelFor, Result, Shared, Vec};
use offlane_tests::{alone, assert_contains, assert_fails, isolated};
use offload_engine::kernel;

use crate::{device, heap, shared};

const DEBUG: &str = "ulimit -c 0; OFFLANE_MYO_DEBUG=1";

#[kernel]
fn append(numbers: Shared<Vec<u32>>, count: u32) -> Result<()> {
    numbers.write()?.extend(0..count)
}

#[kernel]
fn count(work: ParallelFor<Shared<AtomicU64>, u64>) -> Result<()> {
    let total = &*work.closure().read()?;
    work.run(|piece| _ = total.fetch_add(piece.end - piece.start, Relaxed));
    Ok(())
}

#[test]
fn a_correct_program_runs() {
    isolated(DEBUG, || {
        let (device, arena) = (device(), heap().default_arena());
        let guard = arena.acquire().unwrap();
        let numbers = Shared::new_in(Vec::from_iter_in([7], arena).unwrap(), arena).unwrap();
        drop(guard);
        device.run(append(numbers.clone(), 100_000)).unwrap().unwrap();
        assert_eq!(numbers.read().unwrap().last(), Some(&99_999));
        drop(numbers);

        let total = shared(AtomicU64::new(0));
        device.run(count(ParallelFor::new_in(0..100, 1, &total, arena).unwrap())).unwrap().unwrap();
        assert_eq!(total.read().unwrap().load(Relaxed), 100);
        assert_fails((0..64).try_for_each(|_| heap().arena(Ownership::Ours).map(drop)), &["64"]);
    });
}

#[kernel]
fn write_after_release(number: Shared<u32>, other: Shared<u32>) {
    let pointer = std::ptr::from_mut(&mut *number.write().unwrap());
    let _wrong_arena = other.write();
    // SAFETY: the value is alive, and nobody else is using it.
    unsafe { pointer.write_volatile(1) }
}

#[test]
fn an_access_in_a_device_is_reported_and_crashes_it() {
    let output = alone(DEBUG, || {
        let (number, other) = (shared(0), shared(0));
        println!("wrote {:p} in arena {} outside", number.as_ptr(), number.arena().id());
        let crash = device().run(write_after_release(number.clone(), other));
        assert_fails(crash, &["SIGSEGV", "write_after_release"]);
        assert_eq!(*number.read().unwrap(), 0);
    })
    .output()
    .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{stderr}");
    let expected = &stdout[stdout.find("wrote").unwrap()..];
    assert_contains(stderr, &[expected.lines().next().unwrap()]);
}

#[test]
fn an_access_in_the_host_is_reported() {
    let output = alone(&format!("{DEBUG} exec"), || {
        // SAFETY: the value is alive, and nobody else is using it.
        unsafe { shared(0_u32).as_ptr().read_volatile() };
    })
    .output()
    .unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    assert_contains(
        String::from_utf8_lossy(&output.stderr),
        &["read 0x", "in arena 2 outside acquire"],
    );
}

#[test]
fn a_fault_that_the_program_handles_does_not_end_the_reports() {
    use std::ptr::null_mut;
    extern "C" fn make_readable(_: libc::c_int, info: &libc::siginfo_t, _: usize) {
        // SAFETY: the page is the test's own, or else the process ends.
        unsafe {
            if info.si_addr().addr() != PAGE.load(Relaxed) as usize {
                libc::_exit(7);
            }
            libc::mprotect(info.si_addr(), 4096, libc::PROT_READ);
        }
    }
    static PAGE: AtomicU64 = AtomicU64::new(0);
    let output = alone(&format!("{DEBUG} exec"), || {
        // SAFETY: zeros are a valid action, and the handler deals with both faults.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (make_readable as *const () as usize, libc::SA_SIGINFO);
            libc::sigaction(libc::SIGSEGV, &action, null_mut());
            let number = shared(0_u32);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let page = libc::mmap(null_mut(), 4096, libc::PROT_NONE, flags, -1, 0);
            PAGE.store(page.addr() as u64, Relaxed);
            page.cast::<u8>().read_volatile();
            number.as_ptr().read_volatile();
        }
    })
    .output()
    .unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert_contains(String::from_utf8_lossy(&output.stderr), &["in arena 2 outside acquire"]);
}

#[test]
fn a_one_shot_handler_of_the_program_runs_once_and_does_not_end_the_reports() {
    use std::ptr::null_mut;
    extern "C" fn make_readable(_: libc::c_int, info: &libc::siginfo_t, _: usize) {
        // SAFETY: it only widens the rights of the page, which is mapped.
        unsafe {
            libc::mprotect(info.si_addr().map_addr(|it| it & !4095), 4096, libc::PROT_READ);
        }
    }
    let output = alone(&format!("{DEBUG} exec"), || {
        // SAFETY: zeros are a valid action. The handler mends the first fault, and the second is fatal.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (make_readable as *const () as usize, libc::SA_SIGINFO | libc::SA_RESETHAND);
            libc::sigaction(libc::SIGSEGV, &action, null_mut());
            let number = shared(0_u32);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let page = libc::mmap(null_mut(), 4096, libc::PROT_NONE, flags, -1, 0);
            page.cast::<u8>().read_volatile();
            number.as_ptr().read_volatile();
        }
    })
    .output()
    .unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    assert_contains(String::from_utf8_lossy(&output.stderr), &["in arena 2 outside acquire"]);
}
