//! Carrying out memory accesses.
//!
//! `route` sorts a wave's lanes into *batches*, each of which lies within one span of valid memory,
//! and a `Transfer` moves the data of each batch. No byte is touched before its lane's address has
//! been checked.

mod atomic;
mod base;
mod buffer;
mod bus;
mod locate;
mod private;
mod route;
pub(crate) mod scalar;
mod spec;
mod transfer;
mod window;

pub(crate) use base::Base;
pub(crate) use buffer::scratch_resource;
pub(crate) use bus::{Bus, SpanCache, hint_offset};
pub(crate) use locate::changing;
pub(crate) use route::transfer;
pub(crate) use spec::{AccessSpec, Addressing};
pub(crate) use transfer::{Load, Store, Update};
pub(crate) use window::LiveSpan;
