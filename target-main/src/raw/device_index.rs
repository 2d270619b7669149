//! Which of its host's devices this process is. The host says so on the command line, where `ps`
//! shows it and the device's own children do not inherit it.

use std::sync::OnceLock;

const FLAG: &str = "--offlane-device=";

static PLACE: OnceLock<DeviceIndex> = OnceLock::new();

/// A device's index, and the number of devices in its set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DeviceIndex {
    /// From zero.
    pub index: usize,
    /// At least one.
    pub count: usize,
}

impl DeviceIndex {
    /// The place of a device that belongs to no set.
    pub const ALONE: Self = Self { index: 0, count: 1 };

    /// This process's place, if it is a device.
    pub fn current() -> Option<Self> {
        PLACE.get().copied()
    }

    /// The argument that gives a device this place.
    pub fn argument(self) -> String {
        format!("{FLAG}{}/{}", self.index, self.count)
    }

    pub(crate) fn from_arguments() -> Self {
        let parse = |argument: std::ffi::OsString| {
            let (index, count) = argument.to_str()?.strip_prefix(FLAG)?.split_once('/')?;
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        };
        std::env::args_os().find_map(parse).unwrap_or(Self::ALONE)
    }

    pub(crate) extern "C" fn take_up(self) {
        PLACE.get_or_init(|| self);
    }
}
