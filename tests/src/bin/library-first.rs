//! `link_order.rs`, with the C++ library named before the engine.

extern crate offlane_test_constructed;
extern crate offload_engine;

#[path = "../link_order.rs"]
mod link_order;

fn main() -> offload_engine::Result<()> {
    link_order::ask_a_device()
}
