//! What `offload-engine` needs beyond the stable interface. It may change in any release.

mod place;
pub mod services;
pub mod state;
pub mod variables;

pub use place::Place;

pub use crate::hook::SILENT;
