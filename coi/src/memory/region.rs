//! One mapping that the host and a device share.

use std::os::fd::AsFd;
use std::sync::{Arc, Weak};

use offlane_channel::{PAGE, SharedMemory};

use crate::process::Link;
use crate::wire::control::{Request, Response};
use crate::{DeviceAddress, Error, Result};

/// The device unmaps it at the first request after it is dropped.
#[derive(Debug)]
pub(crate) struct Region {
    pub(crate) memory: Arc<SharedMemory>,
    pub(crate) address: DeviceAddress,
    link: Weak<Link>,
}

impl Region {
    /// Shares `size` bytes. `prepare` fills them in before `request` shows them to the device.
    pub(crate) fn share(
        link: &Arc<Link>,
        name: &str,
        size: usize,
        prepare: impl FnOnce(&SharedMemory),
        request: Request,
    ) -> Result<Self> {
        let (memory, file) =
            SharedMemory::create(name, size).map_err(Error::os("create shared memory"))?;
        prepare(&memory);
        match link.request(request, Some(file.as_fd()))? {
            Response::Mapped { address } if address.is_multiple_of(PAGE as u64) => Ok(Self {
                memory: Arc::new(memory),
                address: DeviceAddress::new(address),
                link: Arc::downgrade(link),
            }),
            _ => Err(link.kill_as_corrupt()),
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(link) = self.link.upgrade() {
            link.unmap_later(self.address);
        }
    }
}
