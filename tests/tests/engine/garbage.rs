//! A device that overwrites the memory that it shares with the host.

#![allow(unsafe_code)]

use std::path::PathBuf;

use offlane_tests::{MOMENT, PATIENCE, assert_contains, eventually};
use offload_engine::kernel;
use tempfile::tempdir;

use crate::kernels::{add, bytes, fill, until_exists};
use crate::{crash_of, device};

/// Calls `damage` with each mapping whose name contains `name`.
pub(crate) fn for_each_mapping(name: &str, mut damage: impl FnMut(&mut [u8])) {
    for line in std::fs::read_to_string("/proc/self/maps").unwrap().lines() {
        if line.contains(name) && line.contains(" rw-s ") {
            let mut bounds =
                line.split(['-', ' ']).map(|digits| usize::from_str_radix(digits, 16).unwrap());
            let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
            // SAFETY: none; the damage is the purpose.
            damage(unsafe {
                std::slice::from_raw_parts_mut(
                    std::ptr::with_exposed_provenance_mut(start),
                    end - start,
                )
            });
        }
    }
}

#[test]
fn overwriting_everything_is_an_error_whatever_is_written() {
    #[kernel]
    fn flood(byte: u8, scratch: &mut [u8]) {
        scratch.fill(1);
        for_each_mapping("memfd:offlane", |bytes| bytes.fill(byte));
    }
    let device = device();
    for byte in [0, 1, 0x55, 0xff] {
        let mut scratch = [0; 8];
        let crash = crash_of(device.run(flood(byte, &mut scratch)));
        assert_contains(&crash, &["corrupted the memory"]);
        assert!(crash.is_culprit() && scratch == [0; 8]);
        device.restart().unwrap();
    }
}

#[test]
fn a_call_that_is_erased_from_the_ring_is_not_waited_for_for_ever() {
    #[kernel]
    fn erase_queue(file: PathBuf) {
        crate::kernels::until_exists_body(file);
        for_each_mapping("offlane-ring", |bytes| bytes[2048..].fill(0));
    }
    let (device, folder) = (device(), tempdir().unwrap());
    let (stream, file) = (device.stream().unwrap(), folder.path().join("go"));
    let (eraser, erased) =
        (stream.submit(erase_queue(file.clone())).unwrap(), stream.submit(add(1, 2)).unwrap());
    std::fs::write(file, "").unwrap();
    eraser.wait().unwrap();
    eventually(|| (0..100).any(|_| erased.is_done()));
    assert_contains(
        crash_of(erased.wait()),
        &["corrupted the memory", "not known to be the culprit"],
    );
}

#[test]
fn a_count_that_is_lowered_to_a_believable_one_is_not_waited_on_for_ever() {
    /// The count of finished calls is stored scrambled at this offset; flipping bits flips them in it.
    #[kernel]
    fn lower_counts(from: u8) {
        for_each_mapping("offlane-ring", |bytes| {
            if bytes[512] ^ 0x15 == from {
                bytes[512] ^= 1;
            }
        });
    }
    let (device, folder) = (device(), tempdir().unwrap());
    let (stream, file) = (device.stream().unwrap(), folder.path().join("go"));
    let calls = [(); 5].map(|()| stream.submit(until_exists(file.clone())).unwrap());
    std::fs::write(file, "").unwrap();
    std::thread::sleep(10 * MOMENT);
    device.run(lower_counts(5)).unwrap();
    let [.., last] = calls;
    assert_contains(crash_of(last.wait_timeout(PATIENCE).unwrap()), &["corrupted the memory"]);
}

#[test]
fn stray_writes_at_random_never_hang_or_hurt_the_host() {
    /// Goes on writing to the busiest parts of each mapping, and then dies.
    #[kernel]
    fn vandalise(seed: u64) {
        std::thread::spawn(move || {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..200 {
                for_each_mapping("memfd:offlane", |bytes| {
                    let reach = [640, 4096, bytes.len()][random.usize(..3)];
                    bytes[random.usize(..reach)] = random.u8(..);
                });
            }
            std::process::abort();
        });
    }
    let device = device();
    for seed in 0..60 {
        let work = || -> offload_engine::Result<()> {
            let (stream, mut values) = (device.stream()?, [0; 100]);
            device.run(vandalise(seed))?;
            loop {
                let calls = (stream.submit(bytes(2000))?, stream.submit(fill(&mut values, 1))?);
                device.run(add(1, 2))?;
                calls
                    .0
                    .wait_timeout(PATIENCE)
                    .unwrap()
                    .and(calls.1.wait_timeout(PATIENCE).unwrap())?;
            }
        };
        // A damaged argument can make a kernel fail in any way, so any error will do.
        work().unwrap_err();
        device.kill().unwrap();
        device.restart().unwrap();
    }
    assert_eq!(device.run(add(1, 2)).unwrap(), 3);
}
