//! The shared heap, used as its page in the manual says. This test binary is also the device.
//!
//! A process has one heap, and any device's crash breaks its semaphores and barriers. So a test that
//! minds either runs in a process of its own.

#![allow(unsafe_code)]

mod allocator;
mod arenas;
mod c_programs;
mod calls;
mod containers;
mod deaths;
mod debug_mode;
mod heap;
mod recovery;
mod sync;

use myo_shim::{Arena, Heap, Ownership, Shareable, Shared};
use offload_engine::Device;

fn heap() -> Heap {
    // SAFETY: every device is this program or one of its fixtures.
    unsafe { Heap::open() }.unwrap()
}

fn arena() -> Arena {
    heap().arena(Ownership::Ours).unwrap()
}

/// `value`, in an arena of its own.
fn shared<T: Shareable>(value: T) -> Shared<T> {
    Shared::new_in(value, arena()).unwrap()
}

fn device() -> Device {
    Device::spawn().unwrap()
}

/// The bytes of memory that the heap's file has.
fn committed() -> u64 {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().map(|it| it.unwrap().path());
    let is_heap = |path: &std::path::PathBuf| {
        path.read_link().is_ok_and(|it| it.to_string_lossy().contains("offlane-myo"))
    };
    let file = descriptors.into_iter().find(is_heap).unwrap();
    512 * std::os::unix::fs::MetadataExt::blocks(&file.metadata().unwrap())
}
