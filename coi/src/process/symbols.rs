//! Naming the code at a device's addresses, while it runs or after its death.

use offlane_report::{AddressSpace, Frame, symbolise};

use super::Process;

impl Process {
    /// The frames at `addresses` in the device, innermost first. Each must lie inside an instruction.
    ///
    /// A device that ended without a fault has left no map, and its frames have only addresses.
    #[doc(hidden)]
    pub fn symbolise(&self, addresses: &[u64]) -> Vec<Frame> {
        let maps = offlane_os::maps::read(self.id()).unwrap_or_default();
        let images = self.link.images.lock().iter().map(|(_, file)| file.clone()).collect();
        match self.link.death() {
            Some(death) => symbolise(&death.space, addresses),
            None => symbolise(&AddressSpace::parse(&maps, images), addresses),
        }
    }
}
