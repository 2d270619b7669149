//! What a call through the table costs, on the emulator's quickest function.

#![allow(unsafe_code)]

use std::hint::black_box;

use criterion::Criterion;
use hsa_sys::{HSA_STATUS_SUCCESS, hsa_signal_t};

fn main() {
    let (api, mut signal) = (offlane_gpu_runtime::api(), hsa_signal_t::default());
    // SAFETY: the runtime is started first, and an empty list of consumers may be null.
    let statuses = unsafe {
        [(api.hsa_init)(), (api.hsa_signal_create)(1, 0, std::ptr::null(), &raw mut signal)]
    };
    assert_eq!(statuses, [HSA_STATUS_SUCCESS; 2]);
    let mut criterion = Criterion::default().configure_from_args();
    criterion.bench_function("table/load a signal", |bencher| {
        // SAFETY: the signal is never destroyed.
        bencher.iter(|| unsafe { (black_box(api).hsa_signal_load_scacquire)(signal) })
    });
    criterion.final_summary();
}
