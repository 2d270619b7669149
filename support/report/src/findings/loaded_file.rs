//! The executable and the shared libraries that this process has loaded.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::debug_info::DebugInfo;

/// The executable, or one shared library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoadedFile {
    path: PathBuf,
    /// From the file's addresses to the process's.
    pub bias: u64,
}

impl LoadedFile {
    /// The one that holds `address`. Unlike `dladdr`, this does not wait for a `dlclose`, which may be
    /// waiting for a device.
    pub fn holding(address: u64) -> Option<Self> {
        type Search = (u64, Option<LoadedFile>);
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader's record has its headers and a name, and `search` is the one below.
            let (bias, headers, name, (address, found)) = unsafe {
                let info = &*info;
                let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                (
                    info.dlpi_addr,
                    headers,
                    CStr::from_ptr(info.dlpi_name),
                    &mut *search.cast::<Search>(),
                )
            };
            let mut segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
            if segments.any(|it| address.wrapping_sub(bias).wrapping_sub(it.p_vaddr) < it.p_memsz) {
                let name = if name.is_empty() { c"/proc/self/exe" } else { name };
                *found = Some(LoadedFile { path: OsStr::from_bytes(name.to_bytes()).into(), bias });
            }
            found.is_some().into()
        }
        let mut search: Search = (address, None);
        // SAFETY: the function expects just this argument.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// Whether the file's name, without its folder, starts with `start`.
    pub fn is_named(&self, start: &str) -> bool {
        self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
    }

    /// Runs `work` on the file's debug information, which is empty if the file cannot be read.
    pub fn read<T>(&self, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        DebugInfo::of_file(&self.path, work)
    }
}
