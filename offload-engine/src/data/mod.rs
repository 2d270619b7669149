//! The data environment: host memory that has a counterpart on the device.
//!
//! Data regions and variables are entries of one pointer table, which each process of a device has.

mod global;
mod region;
mod table;
mod variables;

pub use global::Global;
pub use region::{HostSide, Map, Mapped};
pub use table::PointerTable;
pub use variables::merge;

use coi::raw::ProcessExt;

use crate::instance::Instance;
use crate::{Device, Element, Error, Result};

impl Device {
    /// Starts a data region: until the guard is dropped, `host` has a copy on the device.
    ///
    /// If it lies inside a slice that is already mapped, that copy is shared. If it overlaps one
    /// only in part, that is an error.
    ///
    /// ```
    /// # use offload_engine::{Device, Map, kernel};
    /// #[kernel]
    /// fn step(cells: &mut [u32]) {
    ///     cells.iter_mut().for_each(|cell| *cell += 1);
    /// }
    ///
    /// let (device, mut cells) = (Device::spawn()?, vec![0; 1000]);
    /// let mut region = device.map(&mut cells[..], Map::TO_FROM)?;
    /// for _ in 0..100 {
    ///     device.run(step(&mut region))?; // nothing is copied
    /// }
    /// region.unmap()?;
    /// assert_eq!(cells[0], 100);
    /// # Ok::<(), offload_engine::Error>(())
    /// ```
    pub fn map<H: HostSide>(&self, host: H, map: Map) -> Result<Mapped<H>> {
        Mapped::enter(self.instance()?, host, map)
    }

    /// The value of this device's copy of `global`. It does not wait for queued calls.
    pub fn read_global<T: Element>(&self, global: &'static Global<T>) -> Result<T> {
        let mut value = T::zeroed();
        self.instance()?.counterpart(global)?.read(0, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// Sets this device's copy of `global`, until a restart. It does not wait for queued calls.
    pub fn write_global<T: Element>(&self, global: &'static Global<T>, value: T) -> Result<()> {
        Ok(self.instance()?.counterpart(global)?.write(0, bytemuck::bytes_of(&value))?)
    }
}

impl Instance {
    fn counterpart<T: Element>(&self, global: &Global<T>) -> Result<coi::Buffer> {
        self.process.check()?;
        let (address, size) = global.extent();
        if size == 0 {
            return Ok(self.process.token());
        }
        let found =
            self.pointers.lock().find(&(address..address + size))?.map(|found| found.copy.clone());
        found.ok_or_else(|| {
            let host = target_main::raw::variables::list(false);
            let name =
                host.iter().find(|listed| listed.1 == address).map_or("?", |listed| listed.0);
            Error::Variable(format!(
                "`{name}` is not on the device; load the image that defines it"
            ))
        })
    }
}
