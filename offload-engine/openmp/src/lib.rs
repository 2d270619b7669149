//! A libomptarget whose devices are processes.

#![allow(unsafe_code, dead_code)]

mod block;
mod item;
mod source;

#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn offlane_openmp_device() -> i32 {
    2
}
