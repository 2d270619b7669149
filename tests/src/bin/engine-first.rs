//! `link_order.rs`, with the engine named before the C++ library.

extern crate offload_engine;

extern crate offlane_test_constructed;

#[path = "../link_order.rs"]
mod link_order;

fn main() -> offload_engine::Result<()> {
    link_order::ask_a_device()
}
