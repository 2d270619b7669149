//! A program that calls the C++ library in a kernel. Two binaries link it in opposite orders.

use offlane_test_constructed::{constructed_after_hook, last_prime};
use offload_engine::{Device, Result, kernel};

#[kernel]
fn ask() -> (i32, bool) {
    (last_prime(), constructed_after_hook())
}

pub(crate) fn ask_a_device() -> Result<()> {
    println!("{:?}", Device::spawn()?.run(ask())?);
    Ok(())
}
