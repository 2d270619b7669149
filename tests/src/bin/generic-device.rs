//! A device with no kernels, like `offlane-device`, which cargo does not build for another package.

use offload_engine as _;

fn main() {}
