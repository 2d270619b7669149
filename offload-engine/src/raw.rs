//! What `myo-shim` and the OpenMP library need beyond the stable interface. It may change in any release.

pub use target_main::raw::services;
pub use target_main::{KERNELS, Kernel, linkme};

pub use crate::codec::{Argument, Codec, describe_state};
pub use crate::data::{PointerTable, merge};
pub use crate::owner::Owner;
pub use crate::peer::Peer;
