//! A device image: an ordinary shared object, linked against every library that the host is.
//!
//! The device loads only those that the image uses. The others would cost time, and would run the
//! host's constructors a second time. Each is loaded from the file that the host has it from,
//! since a path from `$ORIGIN` means nothing to an image in memory.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use goblin::elf::Elf;
use goblin::elf::dynamic::{DT_DEBUG, DT_NEEDED};
use goblin::elf::header::EM_X86_64;
use goblin::elf::program_header::{PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD};
use offlane_channel::PAGE;

use super::{Imports, Module, sanitizer};

const DYNAMIC_ENTRY_BYTES: usize = 16;

pub(crate) struct Image {
    bytes: &'static [u8],
    /// The address and the size of each symbol that it defines.
    pub(crate) symbols: foldhash::HashMap<&'static str, (usize, usize)>,
    pub(crate) imports: Imports,
    /// The pages that stay writable once it is loaded, by segment.
    pub(crate) writable: Vec<Range<usize>>,
    /// The libraries that it uses, where the host has them.
    pub(crate) libraries: Vec<PathBuf>,
    /// The runtime of the sanitizer that it was built with.
    pub(super) sanitizer: Option<PathBuf>,
    /// Where in `bytes` it asks for a library that is unused, or that it will find loaded.
    dropped: Vec<usize>,
}

impl Image {
    /// The one of `candidates` that runs here, or else the machines that they are for.
    pub(super) fn choose(
        candidates: &[&'static [u8]],
        earlier: &[Arc<Module>],
    ) -> Result<Result<Self, Vec<u16>>, String> {
        let machine = |bytes: &&[u8]| Elf::parse_header(bytes).ok().map(|header| header.e_machine);
        match candidates.iter().find(|bytes| machine(bytes) == Some(EM_X86_64)) {
            Some(bytes) => Self::parse(bytes, earlier).map(Ok).map_err(|error| error.to_string()),
            None => Ok(Err(candidates.iter().filter_map(machine).collect())),
        }
    }

    fn parse(bytes: &'static [u8], earlier: &[Arc<Module>]) -> goblin::error::Result<Self> {
        let elf = Elf::parse(bytes)?;
        let (mut symbols, mut unversioned) = (foldhash::HashMap::default(), Vec::new());
        for (index, symbol) in elf.dynsyms.iter().enumerate().skip(1) {
            let name = elf.dynstrtab.get_at(symbol.st_name).unwrap_or_default();
            let version = elf.versym.as_ref().and_then(|versions| versions.get_at(index));
            let mut others = earlier.iter().filter_map(|module| module.image.as_ref().ok());
            if symbol.st_shndx != 0 {
                symbols.insert(name, (symbol.st_value as usize, symbol.st_size as usize));
            } else if version.is_none_or(|version| version.is_local() || version.is_global())
                && !others.any(|image| image.symbols.contains_key(name))
            {
                unversioned.extend(CString::new(name));
            }
        }
        let (writable, libraries, dropped) = (writable_pages(&elf), Vec::new(), Vec::new());
        let imports = Imports::of(&elf);
        let mut image =
            Self { bytes, symbols, imports, writable, libraries, sanitizer: None, dropped };
        image.sort_out_libraries(&elf, &unversioned);
        Ok(image)
    }

    /// `imports` are the symbols that it needs and that name no library by their version.
    fn sort_out_libraries(&mut self, elf: &Elf<'_>, imports: &[CString]) {
        let table = elf.program_headers.iter().find(|header| header.p_type == PT_DYNAMIC);
        let Some((table, dynamic)) = table.zip(elf.dynamic.as_ref()) else { return };
        let versioned: Vec<_> = (elf.verneed.iter().flatten())
            .filter_map(|need| elf.dynstrtab.get_at(need.vn_file))
            .collect();
        for (index, entry) in
            dynamic.dyns.iter().enumerate().filter(|(_, it)| it.d_tag == DT_NEEDED)
        {
            let name = elf.dynstrtab.get_at(entry.d_val as usize).unwrap_or_default();
            // If the host does not have it, nothing is known, and the device looks for itself.
            let Some(library) = HostLibrary::find(name) else { continue };
            let is_versioned = versioned.contains(&name);
            if sanitizer::is_runtime(name.as_ref()) {
                // A sanitizer's runtime also defines much of the C library, which is no reason to load it.
                self.sanitizer = library.path().filter(|_| imports.iter().any(sanitizer::is_hook));
            } else if is_versioned || imports.iter().any(|symbol| library.has(symbol)) {
                self.libraries.extend(library.path());
            }
            // A library without a soname would not be recognised as loaded if the image asked for it by name.
            if !is_versioned {
                self.dropped.push(table.p_offset as usize + index * DYNAMIC_ENTRY_BYTES);
            }
        }
    }

    /// The file to load, in a process that has our [bindings](crate::bindings) at `addresses`.
    pub(crate) fn contents(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.bytes.to_vec();
        self.imports.bind(&mut bytes, addresses);
        for &entry in &self.dropped {
            // A tag that means nothing in a library.
            bytes[entry..][..size_of_val(&DT_DEBUG)].copy_from_slice(&DT_DEBUG.to_le_bytes());
        }
        bytes
    }
}

fn writable_pages(elf: &Elf<'_>) -> Vec<Range<usize>> {
    let headers = |kind| elf.program_headers.iter().filter(move |header| header.p_type == kind);
    let frozen = headers(PT_GNU_RELRO).map(|header| header.vm_range().end).max().unwrap_or(0);
    (headers(PT_LOAD).filter(|header| header.is_write()).map(|header| header.vm_range()))
        .filter(|range| range.end > frozen)
        .map(|range| range.start.max(frozen) / PAGE * PAGE..range.end.next_multiple_of(PAGE))
        .collect()
}

/// A library that this process has loaded.
struct HostLibrary(*mut c_void);

impl HostLibrary {
    fn find(name: &str) -> Option<Self> {
        let name = CString::new(name).ok()?;
        // SAFETY: with `RTLD_NOLOAD` nothing is loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Self(handle))
    }

    fn has(&self, symbol: &CStr) -> bool {
        // SAFETY: the handle is open.
        !unsafe { libc::dlsym(self.0, symbol.as_ptr()) }.is_null()
    }

    /// Absolute, since the program may change its directory before a device starts.
    fn path(&self) -> Option<PathBuf> {
        // glibc's `struct link_map` starts with the bias and the path.
        let mut map = std::ptr::null::<[*const c_char; 2]>();
        // SAFETY: the handle is open, and on success `map` points to the linker's record.
        let path = unsafe {
            let found = libc::dlinfo(self.0, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
            found.then(|| CStr::from_ptr((*map)[1]))?
        };
        std::path::absolute(OsStr::from_bytes(path.to_bytes())).ok()
    }
}

impl Drop for HostLibrary {
    fn drop(&mut self) {
        // SAFETY: gives up only the reference that `find` took, and the error of a failed look-up.
        unsafe {
            libc::dlclose(self.0);
            libc::dlerror();
        }
    }
}
