//! Everything that the host and the device must agree on. Nothing here is ever stored.
//!
//! Change [`VERSION`] with any of it: a device from another build is then refused at start-up.

pub(crate) mod control;
pub(crate) mod fault;
pub(crate) mod pipeline;
pub(crate) mod record;

pub(crate) const VERSION: u32 = 7;

/// The environment variable that makes a process a device. Its value is `DESCRIPTOR:INODE:ROLE`,
/// where the first two identify the control socket.
///
/// The device's own children inherit the variable but not the socket, which they can tell by the
/// inode.
pub(crate) const MARKER: &str = "OFFLANE_DEVICE";
