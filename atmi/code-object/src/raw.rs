//! What Offlane's other crates need beyond the stable interface. It may change in any release.

pub use crate::scan::{has_directive_section, has_offload_section};
