//! Globals that cannot work.

use offload_engine::global;

#[global]
static mut MUTABLE: u32 = 0;

#[global]
static NO_VALUE: u32;

#[global]
const CONSTANT: u32 = 0;

#[global]
static NOT_PLAIN: Option<u32> = None;

fn main() {}
