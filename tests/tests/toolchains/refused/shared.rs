//! Types that cannot be shared, and functions that cannot be remote.

use myo_shim::{Arena, Shareable, Shared, remote};
use offload_engine::kernel;

#[derive(Shareable)]
struct Private {
    boxed: Box<u32>,
    text: String,
    nested: myo_shim::Vec<Vec<u8>>,
}

#[derive(Shareable)]
enum Addresses {
    Reference(&'static str),
    Raw(*const u8),
    Function(fn()),
    Object(myo_shim::Box<Box<dyn Send + Sync>>),
}

#[derive(Shareable)]
struct Borrowing<'a>(&'a u8);

#[derive(Shareable)]
struct Wrapper<T>(T);

fn smuggle(arena: Arena) {
    let _ = Shared::new_in(Wrapper(std::sync::Arc::new(1)), arena);
}

#[remote]
fn no_kernel(_: u8) {}

#[remote]
#[kernel]
fn two_parameters(_: u8, _: u8) {}

fn main() {}
