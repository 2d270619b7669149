//! Which team and which device a kernel's thread belongs to.
//!
//! libomp starts most of those threads, so a thread-local variable cannot say. But each inherits OpenMP's
//! default device, which means nothing inside a target region. A leader puts the index of its entry in a
//! table there, beside the device's number.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::identity::DeviceIdentity;
use crate::libomp::Libomp;

/// Marks a default device that holds an index. No device has such a number.
const MARK: c_int = 1 << 30;
const DEVICE_BITS: u32 = 8;
const _: () = assert!(offlane_settings::MAX_ENGINES < 1 << DEVICE_BITS);

/// Each is zero if it is free, and otherwise a [`Team`]. libomp's barriers order a leader's store before
/// its threads' loads.
static ENTRIES: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; _];

#[derive(Clone, Copy)]
pub(super) struct Team {
    pub(super) number: u32,
    /// How many there are in its league.
    pub(super) count: u32,
}

/// A leader's entry. While it lasts, the thread and those that it starts are in a team.
pub(super) struct Membership {
    libomp: &'static Libomp,
    index: usize,
    previous: c_int,
}

fn index_in(default_device: c_int) -> Option<usize> {
    (default_device >= MARK).then(|| ((default_device - MARK) >> DEVICE_BITS) as usize)
}

/// Under unified shared memory, a launch makes its device the default for as long as its kernel runs.
pub(crate) extern "C" fn device_num() -> c_int {
    DeviceIdentity::current()
        .map_or_else(|| default_device(Libomp::of_kernel()), |identity| identity.number)
}

/// This thread's default device, without the index that a leader may have stored beside it.
#[inline]
pub(crate) fn default_device(libomp: &Libomp) -> c_int {
    let default_device = (libomp.default_device)();
    if default_device >= MARK { default_device % (1 << DEVICE_BITS) } else { default_device }
}

impl Team {
    pub(super) fn current() -> Option<Self> {
        let entry = ENTRIES.get(index_in((Libomp::of_kernel().default_device)())?)?.load(Relaxed);
        Some(Self { number: (entry >> 32) as u32, count: entry as u32 })
    }
}

impl Membership {
    pub(super) fn new(libomp: &'static Libomp, device: u8) -> Self {
        let claim = |entry: &AtomicU64| entry.compare_exchange(0, 1, Relaxed, Relaxed).is_ok();
        let index = loop {
            match ENTRIES.iter().position(|entry| entry.load(Relaxed) == 0 && claim(entry)) {
                Some(index) => break index,
                None => std::thread::yield_now(),
            }
        };
        let previous = (libomp.default_device)();
        (libomp.set_default_device)(MARK | (index as c_int) << DEVICE_BITS | c_int::from(device));
        Self { libomp, index, previous }
    }

    pub(super) fn join(&self, Team { number, count }: Team) {
        ENTRIES[self.index].store(u64::from(number) << 32 | u64::from(count), Relaxed);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        (self.libomp.set_default_device)(self.previous);
        ENTRIES[self.index].store(0, Relaxed);
    }
}
