//! Kernels that several groups of tests use.

use std::path::PathBuf;
use std::time::Duration;

use offload_engine::kernel;

#[kernel]
pub(crate) fn add(a: u64, b: u64) -> u64 {
    a + b
}

#[kernel]
pub(crate) fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
}

#[kernel]
pub(crate) fn fill(values: &mut [u8], value: u8) {
    values.fill(value);
}

#[kernel]
pub(crate) fn bytes(length: usize) -> Vec<u8> {
    vec![7; length]
}

#[kernel]
pub(crate) fn thread_id() -> i32 {
    rustix::thread::gettid().as_raw_pid()
}

#[kernel]
pub(crate) fn for_ever() -> ! {
    loop {
        std::thread::sleep(Duration::MAX);
    }
}

/// Holds its stream until the test creates `file`.
#[kernel]
pub(crate) fn until_exists(file: PathBuf) {
    offlane_tests::eventually(|| file.exists());
}

#[kernel]
pub(crate) fn give_up(scratch: &mut [u8], reason: &str) {
    scratch.fill(0xff);
    panic!("gave up: {reason}"); // the panicking line
}

#[kernel]
#[allow(unsafe_code)]
pub(crate) fn segfault(scratch: &mut [u8]) {
    scratch.fill(0xff);
    // SAFETY: none; the fault is the purpose.
    unsafe { std::ptr::with_exposed_provenance_mut::<u8>(0xbad).write_volatile(1) } // the faulting line
}
