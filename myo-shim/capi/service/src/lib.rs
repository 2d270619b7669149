//! `libmyo-service.so`: what a sink program links. `../include/myo.h` documents it.
//!
//! It has no thread of its own. The host reaches it through one COI run function, first to hand
//! over the heap and then for each remote call.

#![allow(non_snake_case, reason = "the names are MYO's")]
#![allow(unsafe_code)]

mod lifecycle;
mod serve;
mod tables;
