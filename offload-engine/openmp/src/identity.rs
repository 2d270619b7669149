//! Whether this process is a device, and if so which one.

use std::sync::OnceLock;

#[derive(Clone, Copy)]
pub(crate) struct DeviceIdentity {
    /// The number that the host has for this device.
    pub(crate) number: i32,
    /// How many devices the host has.
    pub(crate) count: i32,
}

static IDENTITY: OnceLock<DeviceIdentity> = OnceLock::new();

impl DeviceIdentity {
    /// Returns `None` in a host.
    #[inline]
    pub(crate) fn current() -> Option<Self> {
        IDENTITY.get().copied()
    }

    /// The device's executable calls this once, at its start.
    pub(crate) fn make_current(self) {
        IDENTITY.get_or_init(|| self);
    }
}
