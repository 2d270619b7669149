//! The device's executable.
//!
//! It exports every function that the library does, and so stands in front of both the library and
//! libomp. That is how a kernel learns which device it is on.

#![allow(unsafe_code)]

use std::sync::OnceLock;

use coi::device::{Invocation, Server};
use coi::raw::ServerExt;

use crate::libomp::Libomp;
use crate::{bindings, check, descriptors, indirect, shared, surroundings};

pub(crate) const ROLE: &str = "openmp";

/// The service that sets `thread_limit` for the later kernels of its pipeline.
pub(crate) const LIMIT_THREADS: &str = "limit threads";

/// Which device this process is.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) number: i32,
    pub(crate) count: i32,
}

static SEAT: OnceLock<Seat> = OnceLock::new();

/// `None` in a host.
#[inline]
pub(crate) fn seat() -> Option<Seat> {
    SEAT.get().copied()
}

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
    SEAT.get_or_init(|| Seat { number, count });
    let server = server
        .service(LIMIT_THREADS, limit_threads)
        .service(bindings::SERVICE, bindings::serve)
        .service(descriptors::LEND, descriptors::lend)
        .service(shared::MAP, shared::map)
        .service(surroundings::REPLACE, surroundings::replace)
        .service(indirect::REDIRECT, indirect::redirect);
    if check::device::offer(server).serve().is_err() {
        // The host is gone or has been told. Kernels may be running, so destructors must not.
        // SAFETY: ends the process without running any more of its code.
        unsafe { libc::_exit(1) }
    }
    0
}

fn limit_threads(invocation: &mut Invocation<'_>) -> Result<(), String> {
    let limit =
        bytemuck::try_pod_read_unaligned(invocation.data()).map_err(|error| error.to_string())?;
    if let Some(libomp) = Libomp::get() {
        libomp.set_thread_limit(limit);
    }
    Ok(())
}
