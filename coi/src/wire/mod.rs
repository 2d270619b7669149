//! Everything that the host and the device must agree on. Nothing here is ever stored.
//!
//! Change [`VERSION`] with any of it: a device from another build is then refused at start-up.

pub(crate) mod control;
pub(crate) mod fault;
pub(crate) mod lane;
pub(crate) mod record;

pub(crate) const VERSION: u32 = 7;

/// The variable that makes a process a device: `DESCRIPTOR:INODE:ROLE` of its control socket.
///
/// The inode gives it away as stale in the device's own children, which do not have the socket.
pub(crate) const MARKER: &str = "OFFLANE_DEVICE";
