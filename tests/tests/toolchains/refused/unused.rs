//! A call that is never made.

#![forbid(unused_must_use, unsafe_code)]

#[offload_engine::kernel]
fn work() {}

fn main() {
    work();
}
