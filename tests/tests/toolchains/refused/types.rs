//! Types that cannot cross.

use offload_engine::kernel;

struct Opaque;

#[kernel]
fn argument(_value: Opaque) {}

#[kernel]
fn result() -> std::fs::File {
    loop {}
}

#[kernel]
fn elements(_flags: &[bool]) {}

fn main() {}
