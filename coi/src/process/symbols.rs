//! Naming the code at a device's addresses, while it runs or after its death.

use offlane_report::{AddressSpace, Frame, symbolise};

use super::Process;

impl Process {
    /// See [`ProcessExt::symbolise`](crate::raw::ProcessExt::symbolise).
    pub(crate) fn symbolise(&self, addresses: &[u64]) -> Vec<Frame> {
        let maps = offlane_os::maps::read(self.id()).unwrap_or_default();
        let images = self.link.images.lock().iter().map(|(_, file)| file.clone()).collect();
        match self.link.death() {
            Some(death) => symbolise(&death.space, addresses),
            None => symbolise(&AddressSpace::parse(&maps, images), addresses),
        }
    }
}
