//! `libmyo-client.so`: what a host program links or opens. `../include/myo.h` documents it.
//!
//! It starts no process. Its devices are the sinks that the program starts through `libcoi_host`
//! and that have `libmyo-service`.

#![allow(non_snake_case, reason = "the names are MYO's")]
#![allow(unsafe_code)]

mod calls;
mod coi;
mod device;
mod lifecycle;
mod offload;
mod tables;
