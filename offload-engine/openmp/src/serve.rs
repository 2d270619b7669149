//! The device's executable.
//!
//! It exports every function that the library does, and so stands in front of both the library and
//! libomp. That is how a kernel learns which device it is on.

#![allow(unsafe_code)]

use coi::device::Server;
use coi::raw::ServerExt;

use crate::identity::DeviceIdentity;
use crate::target::{LIMIT_THREADS, ROLE, limit_threads};
use crate::{bindings, check, descriptors, indirect, input_and_directory, shared};

/// The executable's `main`.
#[unsafe(no_mangle)]
extern "C" fn offlane_openmp_device() -> i32 {
    descriptors::reserve();
    let numbers: Vec<i32> =
        std::env::args_os().skip(1).filter_map(|it| it.to_str()?.parse().ok()).collect();
    let (&[number, count], Some(server)) = (&numbers[..], Server::connect_as(ROLE)) else {
        offlane_report::tell("this is the device of OpenMP programs; start one with `offlane run`");
        return 2;
    };
    DeviceIdentity { number, count }.make_current();
    let server = server
        .service(LIMIT_THREADS, limit_threads)
        .service(bindings::SERVICE, bindings::serve)
        .service(descriptors::SHARE, descriptors::share)
        .service(shared::MAP, shared::map)
        .service(input_and_directory::REPLACE, input_and_directory::replace)
        .service(indirect::REDIRECT, indirect::redirect);
    if check::device::offer(server).serve().is_err() {
        // The host is gone or has been told. Kernels may be running, so destructors must not.
        // SAFETY: ends the process without running any more of its code.
        unsafe { libc::_exit(1) }
    }
    0
}
