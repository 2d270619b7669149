//! What `offload-engine` needs beyond the stable interface. It may change in any release.

mod device_index;
pub mod services;
pub mod state;
pub mod variables;

pub use device_index::DeviceIndex;

pub use crate::hook::SILENT;
