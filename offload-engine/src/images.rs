//! The images that are loaded in one process of a device, and keeping the pointer table up to date
//! with their variables.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use coi::raw::ProcessExt;
use coi::{DeviceAddress, Library};
use target_main::raw::services::LIST_VARIABLES;
use target_main::raw::variables::{self, Listed};

use crate::data::merge;
use crate::instance::Instance;
use crate::{Error, Result, Sandbox};

/// The executable, or an image.
pub(crate) struct Module {
    image: Option<(PathBuf, Library)>,
    /// As the device listed them.
    variables: Vec<u8>,
}

impl Module {
    pub(crate) fn library(&self) -> Option<&Library> {
        self.image.as_ref().map(|(_, library)| library)
    }
}

impl Instance {
    /// Loads `images`, enters `sandbox`, and adds the variables of the executable and of each image
    /// to the pointer table.
    ///
    /// The images are loaded first because the sandbox would keep the dynamic linker from opening
    /// them. No kernel runs before the sandbox is entered.
    pub(crate) fn load_modules(&self, images: &[PathBuf], sandbox: Option<&Sandbox>) -> Result<()> {
        let mut loaded: Vec<(PathBuf, Library)> = Vec::new();
        for path in images {
            if loaded.iter().all(|(other, _)| other != path) {
                loaded.push((path.clone(), self.process.load_library(path)?));
            }
        }
        if let Some(Sandbox { readable, writable }) = sandbox {
            self.process.restrict(readable, writable)?;
        }
        let mut all = [None].into_iter().chain(loaded.into_iter().map(Some));
        all.try_for_each(|image| self.add_module(&mut self.modules.lock(), image))
    }

    /// Does nothing if it is loaded already.
    pub(crate) fn load_image(&self, path: &Path) -> Result<()> {
        self.process.check()?;
        let mut modules = self.modules.lock();
        if position(&modules, path).is_some() {
            return Ok(());
        }
        let library = self.reload(path).map_or_else(|| self.process.load_library(path), Ok);
        let library = library.map_err(|error| match error {
            coi::Error::Refused(reason) if self.is_sandboxed => coi::Error::Refused(format!(
                "{reason}; a sandboxed device can load only what it may read, or what its builder's `image` names"
            )),
            error => error,
        })?;
        self.add_module(&mut modules, Some((path.into(), library.clone())))
            .inspect_err(|_| drop(self.unload(path, &library)))
    }

    /// Loads an image that was unloaded earlier, from a copy of its file.
    ///
    /// The dynamic linker keeps an unloaded library while any thread has a destructor in it.
    /// Loading the same path would return that library, with its old code and statics. If the copy
    /// cannot find the libraries that it links, then those have been unloaded, and so has the old
    /// image.
    fn reload(&self, path: &Path) -> Option<Library> {
        let bytes = self.unloaded.lock().contains(path).then(|| std::fs::read(path))?.ok()?;
        self.process.load_library_from_memory(&path.to_string_lossy(), &bytes).ok()
    }

    fn add_module(
        &self,
        modules: &mut Vec<Module>,
        image: Option<(PathBuf, Library)>,
    ) -> Result<()> {
        let library = image.as_ref().map(|(_, library)| library);
        let variables = match (!variables::VARIABLES.is_empty())
            .then(|| self.service(library, LIST_VARIABLES))
        {
            // With no variables in the host there is nothing to match, and a C library has no table.
            None | Some(Err(Error::Coi(coi::Error::Refused(_)))) => Vec::new(),
            Some(list) => self.call_service(&list?, &[])?,
        };
        self.output.events.note_new_module();
        modules.push(Module { image, variables });
        self.merge_variables(modules).inspect_err(|_| drop(modules.pop()))
    }

    /// Waits for the calls into the image, and unloads it. Does nothing if it is not loaded.
    pub(crate) fn unload_image(&self, path: &Path) -> Result<()> {
        self.process.check()?;
        let mut modules = self.modules.lock();
        let Some((_, library)) =
            position(&modules, path).and_then(|index| modules.remove(index).image)
        else {
            return Ok(());
        };
        self.merge_variables(&modules)?;
        self.unload(path, &library)
    }

    fn unload(&self, path: &Path, library: &Library) -> Result<()> {
        let unloaded = library.unload();
        self.unloaded.lock().insert(path.into());
        self.unloads.fetch_add(1, Ordering::Release);
        Ok(unloaded?)
    }

    fn merge_variables(&self, modules: &[Module]) -> Result<()> {
        let mut device = Vec::new();
        for Module { variables, .. } in modules.iter().filter(|module| !module.variables.is_empty())
        {
            let listed = postcard::from_bytes::<Vec<Listed<'_>>>(variables);
            device.extend(
                listed.map_err(|_| Error::Variable("table of the device cannot be read".into()))?,
            );
        }
        let wrap = |(host, address): (std::ops::Range<usize>, usize)| {
            Ok((
                host.clone(),
                self.process.wrap_device(DeviceAddress::new(address as u64), host.len())?,
            ))
        };
        let merged =
            merge(variables::list(false), device)?.into_iter().map(wrap).collect::<Result<_>>()?;
        self.pointers.lock().set_variables(merged);
        Ok(())
    }
}

fn position(modules: &[Module], path: &Path) -> Option<usize> {
    modules
        .iter()
        .position(|module| module.image.as_ref().is_some_and(|(loaded, _)| loaded == path))
}
