//! `COIProcessLoadLibrary*` in both versions, and unloading.

use std::ffi::{OsStr, OsString};

use coi::{Error, Library};
use offlane_coi_common::argument::{Out, Text, filled, required};
use offlane_coi_common::loading::{self, Linkage, SearchPath};
use offlane_coi_common::{Result, Status, guard};

use super::{PROCESSES, Process, registry};
use crate::handles::{HANDLES, Handle};

/// `COI_LOADLIBRARY_V1_FLAGS`.
const V1_FLAGS: u32 = (libc::RTLD_GLOBAL | libc::RTLD_NOW).cast_unsigned();

pub(super) struct Loaded {
    handle: Handle,
    name: OsString,
    /// The libraries that were loaded because it needs them, and then the library itself.
    libraries: Vec<Library>,
}

fn failure(error: Error) -> Status {
    match error {
        Error::Refused(message) | Error::Invalid(message) => loading::failure(&message),
        other => other.into(),
    }
}

fn unload(libraries: &[Library]) -> Result {
    Ok(libraries.iter().rev().try_for_each(Library::unload)?)
}

impl Process {
    /// Loads an image with `open`, after what it links, unless one of that name is loaded.
    fn load(
        &self,
        (name, linkage): (OsString, Linkage),
        search: &SearchPath,
        flags: u32,
        out: Out<'_, Handle>,
        open: impl FnOnce(&str, i32) -> coi::Result<Library>,
    ) -> Result {
        let (out, flags, mut loaded) =
            (required(out)?, loading::dlopen_flags(flags)?, self.libraries.lock());
        if let Some(library) = loaded.iter().find(|library| library.name == name) {
            out.write(library.handle);
            return Err(Status::AlreadyExists);
        }
        Status::DoesNotExist.when(flags & libc::RTLD_NOLOAD != 0)?;
        let (needed, mut libraries) = (registry::needed(linkage, search)?, Vec::new());
        let dependencies = needed.iter().map(|library| {
            let present =
                self.sink.load_library_with(&library.name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            present.or_else(|_| self.sink.load_library_with(&library.path, libc::RTLD_LAZY))
        });
        for library in
            dependencies.chain(std::iter::once_with(|| open(&name.to_string_lossy(), flags)))
        {
            libraries.push(library.map_err(failure).inspect_err(|_| _ = unload(&libraries))?);
        }
        loaded.push(Loaded { handle: *out.write(HANDLES.issue()), name, libraries });
        drop(loaded);
        self.announce();
        Ok(())
    }
}

/// Names an image as the caller does, or by its soname, or by its file.
fn identify(image: &[u8], name: &Text, file: Option<&OsStr>) -> Result<(OsString, Linkage)> {
    let linkage = Linkage::of(image)?;
    let name = name.get().or(linkage.soname.as_deref().map(OsStr::new)).or(file);
    Ok((name.ok_or(Status::ArgumentMismatch)?.into(), linkage))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIProcessLoadLibraryFromMemory(
    process: Handle,
    image: *const u8,
    length: u64,
    name: Text,
    search: Text,
    _origin: Text,
    _origin_offset: u64,
    flags: u32,
    library: Out<'_, Handle>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes `length` bytes.
        let (process, image) = (PROCESSES.get(process)?, unsafe { filled(image, length) }?);
        let open =
            |name: &str, flags| process.sink.load_library_from_memory_with(name, image, flags);
        process.load(
            identify(image, &name, None)?,
            &SearchPath::new(search.get()),
            flags,
            library,
            open,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIProcessLoadLibraryFromFile(
    process: Handle,
    file: Text,
    name: Text,
    search: Text,
    flags: u32,
    library: Out<'_, Handle>,
) -> Status {
    guard(|| {
        let (process, file) = (PROCESSES.get(process)?, required(file.get())?);
        let search = SearchPath::new(search.get());
        let path = search.find(file).ok_or(Status::DoesNotExist)?;
        let identity = identify(&loading::read(&path)?, &name, Some(file))?;
        process.load(identity, &search, flags, library, |_, flags| {
            process.sink.load_library_with(&path, flags)
        })
    })
}

unsafe extern "C" fn from_memory_v1(
    process: Handle,
    image: *const u8,
    length: u64,
    name: Text,
    search: Text,
    origin: Text,
    offset: u64,
    library: Out<'_, Handle>,
) -> Status {
    // SAFETY: the two versions ask the same of their caller.
    unsafe {
        COIProcessLoadLibraryFromMemory(
            process, image, length, name, search, origin, offset, V1_FLAGS, library,
        )
    }
}

extern "C" fn from_file_v1(
    process: Handle,
    file: Text,
    name: Text,
    search: Text,
    library: Out<'_, Handle>,
) -> Status {
    COIProcessLoadLibraryFromFile(process, file, name, search, V1_FLAGS, library)
}

/// `.symver` needs its symbol to be in the same object file, so each function gets a stub next to
/// it.
macro_rules! version_1 {
    ($name:literal = $function:ident) => {
        std::arch::global_asm!(
            concat!(".globl v1_", $name),
            concat!(".type v1_", $name, ", @function"),
            concat!("v1_", $name, ": jmp {}"),
            concat!(".symver v1_", $name, ", ", $name, "@COI_1.0"),
            sym $function,
        );
    };
}

version_1!("COIProcessLoadLibraryFromMemory" = from_memory_v1);
version_1!("COIProcessLoadLibraryFromFile" = from_file_v1);

#[unsafe(no_mangle)]
extern "C" fn COIProcessUnloadLibrary(process: Handle, library: Handle) -> Status {
    guard(|| {
        let process = PROCESSES.get(process)?;
        let loaded =
            process.libraries.lock().extract_if(.., |loaded| loaded.handle == library).next();
        let outcome = unload(&loaded.ok_or(Status::InvalidHandle)?.libraries);
        process.functions.lock().by_name.clear();
        process.announce();
        outcome
    })
}
