//! The images that one device has loaded, with their kernels and variables.

use std::ops::Range;
use std::sync::Arc;

use coi::raw::{FunctionExt, LibraryExt};
use coi::{Convention, DeviceAddress, Function, Library};
use offload_engine::raw::merge;

use super::{Image, Module, Variable, registry};
use crate::bindings;
use crate::block::{Block, Purpose};
use crate::data::Environment;
use crate::error::{Error, Result};
use crate::indirect::Redirection;
use crate::item::Item;
use crate::source::Site;
use crate::target::Target;

/// An image's symbols are global, so that a later one finds the device's copy of a library's variable.
const FLAGS: i32 = libc::RTLD_NOW | libc::RTLD_GLOBAL;

#[derive(Default)]
pub(crate) struct Images {
    /// What [`registry::additions`] was when they were last brought up to date.
    additions: u64,
    loaded: Vec<DeviceImage>,
    /// Those that have been launched, by region.
    kernels: foldhash::HashMap<usize, Arc<LoadedKernel>>,
}

struct DeviceImage {
    module: Arc<Module>,
    /// `None` if the module has no image for this device.
    library: Option<Library>,
    /// The starts of the pages that the host has a view of.
    exposed: Vec<DeviceAddress>,
}

/// A kernel in the device. Each launch holds a reference, and so keeps the image loaded.
pub(crate) struct LoadedKernel {
    pub(crate) function: Function,
    pub(crate) symbol: &'static str,
    pub(crate) uses_descriptors: bool,
}

impl Images {
    /// Loads the images that have been registered since the last call, which runs their constructors.
    #[inline]
    pub(crate) fn catch_up(&mut self, target: &Target, data: &mut Environment) -> Result {
        if self.additions == registry::additions() { Ok(()) } else { self.load_new(target, data) }
    }

    #[cold]
    fn load_new(&mut self, target: &Target, data: &mut Environment) -> Result {
        let additions = registry::additions();
        for module in registry::modules() {
            if self.loaded.iter().all(|loaded| loaded.module.key != module.key) {
                self.loaded.push(DeviceImage::new(module, target, data)?);
            }
        }
        self.additions = additions;
        Ok(())
    }

    #[inline]
    pub(crate) fn kernel(&mut self, region: usize) -> Result<Arc<LoadedKernel>> {
        match self.kernels.get(&region) {
            Some(entry) => Ok(entry.clone()),
            None => self.find_kernel(region),
        }
    }

    #[cold]
    fn find_kernel(&mut self, region: usize) -> Result<Arc<LoadedKernel>> {
        let (loaded, &symbol) = (self.loaded.iter())
            .find_map(|loaded| Some((loaded, loaded.module.kernels.get(&region)?)))
            .ok_or(Error::UnknownRegion)?;
        let uses_descriptors = loaded.module.image()?.imports.uses_descriptors;
        let library = loaded.library.as_ref().ok_or(Error::UnknownRegion)?;
        let entry = Arc::new(LoadedKernel {
            function: library.function(symbol, Convention::Words)?.unguarded(),
            symbol,
            uses_descriptors,
        });
        self.kernels.insert(region, entry.clone());
        Ok(entry)
    }

    /// Unloads the image of `module`, which runs its destructors.
    pub(crate) fn unload(
        &mut self,
        module: &Module,
        target: &Target,
        data: &mut Environment,
    ) -> Result {
        let Some(loaded) = self.loaded.extract_if(.., |it| it.module.key == module.key).next()
        else {
            return Ok(());
        };
        let kernels: Vec<_> =
            module.kernels.keys().filter_map(|region| self.kernels.remove(region)).collect();
        for variable in module.variables.iter().chain(&module.indirect) {
            data.undeclare(target, variable.host)?;
        }
        loaded.exposed.iter().for_each(|&start| target.unexpose(start));
        let revoke = |it: &Variable| Redirection { host: it.host as u64, size: 0, device: 0 };
        target.redirect(&Vec::from_iter(module.indirect.iter().map(revoke)))?;
        target.follow_host()?;
        // An exit does not wait for the kernels of other threads.
        let is_running = kernels.iter().any(|entry| Arc::strong_count(entry) > 1);
        Ok(loaded.library.filter(|_| !is_running).map_or(Ok(()), |library| library.unload())?)
    }
}

impl DeviceImage {
    fn new(module: Arc<Module>, target: &Target, data: &mut Environment) -> Result<Self> {
        let Ok(image) = &module.image else {
            return Ok(Self { module, library: None, exposed: Vec::new() });
        };
        if image.imports.uses_files {
            target.expect_file_use()?;
        }
        for path in &image.libraries {
            target.process.load_library_with(path, libc::RTLD_LAZY | libc::RTLD_GLOBAL)?;
        }
        let addresses = match image.imports.needs_bindings() {
            true => target.call(bindings::SERVICE, &[image.imports.counts_threads.into()])?,
            false => Vec::new(),
        };
        let contents = image.contents(&bytemuck::pod_collect_to_vec(&addresses));
        let library =
            target.process.load_library_from_memory_with(&module.file, &contents, FLAGS)?;
        let relocate = |address: usize| library.relocate(address as u64);

        let variables = image.locate(&module.variables)?;
        let mut exposed = Vec::new();
        for pages in &image.writable {
            let inside = variables.iter().filter(|(_, address)| pages.contains(address));
            if let Some(pages) = pages_of(inside.map(|(variable, at)| *at..at + variable.size)) {
                target.expose(relocate(pages.start), pages.len())?;
                exposed.push(relocate(pages.start));
            }
        }
        for (variable, address) in variables {
            data.declare(target, variable.block(relocate(address)));
        }

        let mut redirections = Vec::new();
        for entry in &module.indirect {
            let Some(&(pointer, _)) = image.symbols.get(entry.symbol) else { continue };
            let mut device = [0; 8];
            target.read(relocate(pointer), &mut device)?;
            let device = u64::from_ne_bytes(device);
            // So a pointer to it is translated when a region captures it, like any other.
            data.declare_indirect(entry.block(DeviceAddress::new(device)));
            redirections.push(Redirection {
                host: entry.host as u64,
                size: entry.size as u64,
                device,
            });
        }
        target.redirect(&redirections)?;
        Ok(Self { module, library: Some(library), exposed })
    }
}

impl Image {
    /// Each of `variables` that it defines, with its address in the file. `variables` is sorted.
    pub(crate) fn locate(&self, variables: &[Variable]) -> Result<Vec<(Variable, usize)>> {
        let host = variables.iter().map(|it| (it.symbol, it.host, it.size)).collect();
        let device = variables.iter().filter_map(|variable| {
            // A sanitizer's padding counts towards the size of a symbol.
            let &(at, size) = self.symbols.get(variable.symbol)?;
            Some((variable.symbol, at, size.min(variable.size)))
        });
        let merged =
            merge(host, device.collect()).map_err(|error| Error::Variable(error.into()))?;
        let variable_at = |host| variables[variables.partition_point(|it| it.host < host)];
        Ok(merged.into_iter().map(|(host, address)| (variable_at(host.start), address)).collect())
    }
}

impl Variable {
    fn block(&self, address: DeviceAddress) -> Block {
        let &Self { host, size, name, .. } = self;
        let item = Item { base: host, begin: host, size, name, ..Item::default() };
        Block { address, ..Block::new(&item, Site::default(), Purpose::Variable) }
    }
}

/// The whole pages from the first of `ranges` to the last.
fn pages_of(ranges: impl Iterator<Item = Range<usize>>) -> Option<Range<usize>> {
    use offlane_channel::PAGE;
    let all = ranges.reduce(|all, range| all.start.min(range.start)..all.end.max(range.end))?;
    Some(all.start / PAGE * PAGE..all.end.next_multiple_of(PAGE))
}
