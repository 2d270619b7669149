//! Code in a device process: shared libraries, and functions that are found by name.
//!
//! Each library has a *token*, which is an empty buffer, and a call into the library counts as a
//! read of that token. So the rules that order work on buffers also make an unload wait for those
//! calls, and refuse later ones.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use crate::process::Link;
use crate::raw::FunctionExt;
use crate::raw::LibraryExt;
use crate::wire::control::{Request, Response, Source};
use crate::{Buffer, DeviceAddress, Error, Result, elf, limits, output};

/// How a function takes its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Convention {
    /// A Rust function that the device [registered](crate::device::Server::function), or else an
    /// exported C function with COI's signature:
    ///
    /// ```c
    /// void f(uint32_t count, void **buffers, uint64_t *lengths,
    ///        void *data, uint16_t data_length, void *reply, uint16_t reply_length);
    /// ```
    Run,
    /// An exported C function of integers and pointers. It gets the address of each buffer and
    /// slice, then each 64-bit word of the data. Its reply is the 64-bit register that it returns.
    Words,
    /// An entry in one of the device's [tables](crate::raw::Table), with this signature.
    Typed(String),
}

/// A function in a device process.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) process: u64,
    pub(crate) index: u32,
    pub(crate) library: Option<Library>,
}

impl Function {
    /// The library that holds the function, unless the executable does.
    #[inline]
    pub fn library(&self) -> Option<&Library> {
        self.library.as_ref()
    }

    /// Looks in the library `within`, or everywhere. Also gives the library that it was found in.
    pub(crate) fn find(
        link: &Link,
        within: Option<u32>,
        name: &str,
        convention: Convention,
    ) -> Result<(Self, Option<u32>)> {
        limits::check("bytes in a function's name", name.len(), limits::NAME_BYTES)?;
        if let Convention::Typed(signature) = &convention {
            limits::check("bytes in a function's signature", signature.len(), limits::NAME_BYTES)?;
        }
        let request = Request::Find { library: within, name: name.into(), convention };
        let Response::Found { index, library } = link.request(request, None)? else {
            return Err(link.kill_as_corrupt());
        };
        link.function_names.lock().insert(index, name.into());
        Ok((Self { process: link.id, index, library: None }, library))
    }
}

impl FunctionExt for Function {
    fn unguarded(self) -> Self {
        Self { library: None, ..self }
    }
}

/// A shared library in a device process. It stays loaded until [`unload`](Self::unload).
#[derive(Clone, Debug)]
pub struct Library {
    pub(crate) id: u32,
    pub(crate) token: Buffer,
    bias: DeviceAddress,
}

impl Library {
    pub(crate) fn from_file(link: &Arc<Link>, path: &Path, flags: i32) -> Result<Self> {
        let name = path.display().to_string();
        limits::check("bytes in a library's path", name.len(), limits::NAME_BYTES)?;
        // A bare name that is no file here is left to the device's search path.
        let path = if path.exists() || name.contains('/') {
            let checked =
                File::open(path).map_err(|error| error.to_string()).and_then(|it| elf::check(&it));
            checked.map_err(|reason| unloadable(&name, &reason))?;
            std::path::absolute(path).map_err(Error::os("find the working directory"))?
        } else {
            path.into()
        };
        Self::load(link, name, Source::Path(path.into_os_string()), flags, None)
    }

    pub(crate) fn from_memory(
        link: &Arc<Link>,
        name: &str,
        image: &[u8],
        flags: i32,
    ) -> Result<Self> {
        limits::check("bytes in a library's name", name.len(), limits::NAME_BYTES)?;
        let file = elf::file_from(name, image, |reason| unloadable(name, &reason))?;
        Self::load(link, name.into(), Source::Descriptor, flags, Some(Arc::new(file)))
    }

    fn load(
        link: &Arc<Link>,
        name: String,
        source: Source,
        flags: i32,
        file: Option<Arc<File>>,
    ) -> Result<Self> {
        link.check()?;
        output::flush_c();
        // Registered first, so that a crash in the library's constructors can be symbolised.
        link.images.lock().extend(file.clone().map(|file| (None, file)));
        let response = link
            .request(Request::Load { name, source, flags }, file.as_ref().map(|file| file.as_fd()));
        let loaded = match response {
            Ok(Response::Loaded { library, bias }) => Some((library, DeviceAddress::new(bias))),
            _ => None,
        };
        if let Some(file) = file {
            let mut images = link.images.lock();
            images.retain(|(_, other)| !Arc::ptr_eq(other, &file));
            images.extend(loaded.map(|(id, _)| (Some(id), file)));
        }
        response?;
        let (id, bias) = loaded.ok_or_else(|| link.kill_as_corrupt())?;
        Ok(Self { id, token: Buffer::token(link), bias })
    }

    /// Finds a function in this library, or in one that it links.
    pub fn function(&self, name: &str, convention: Convention) -> Result<Function> {
        let (function, _) = Function::find(self.token.link(), Some(self.id), name, convention)?;
        Ok(Function { library: Some(self.clone()), ..function })
    }

    /// Waits for the calls into this library, and unloads it. Its functions are refused afterwards.
    pub fn unload(&self) -> Result<()> {
        let link = self.token.link();
        self.token.revoke()?;
        output::flush_c();
        link.request(Request::Unload { library: self.id }, None)?;
        link.images.lock().retain(|(id, _)| *id != Some(self.id));
        Ok(())
    }
}

impl LibraryExt for Library {
    fn relocate(&self, address: u64) -> DeviceAddress {
        self.bias.add(address as usize)
    }
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && Arc::ptr_eq(self.token.link(), other.token.link())
    }
}

fn unloadable(name: &str, reason: &str) -> Error {
    Error::Invalid(format!("cannot load {name}: {reason}"))
}
