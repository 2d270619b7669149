//! The files that the host has loaded, and what their symbols and debug information say of its variables.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use offlane_report::findings::{DebugInfo, Declared};

type Query = unsafe extern "C" fn(u64, u64) -> u64;

/// AddressSanitizer's function that finds a forbidden byte, if the program was built with it.
static QUERY: LazyLock<Option<Query>> = LazyLock::new(|| {
    // SAFETY: the sanitizer's public interface gives the function this type, and null is `None`.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__asan_region_is_poisoned".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Query>>(found)
    }
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Module {
    path: PathBuf,
    /// From the file's addresses to the process's.
    bias: u64,
}

impl Module {
    /// Unlike `dladdr`, this does not wait for a `dlclose`, which may be waiting for our device.
    pub(crate) fn holding(address: u64) -> Option<Self> {
        type Search = (u64, Option<Module>);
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
                *found = Some(Module { path: OsStr::from_bytes(name.to_bytes()).into(), bias });
            }
            found.is_some().into()
        }
        let mut search: Search = (address, None);
        // SAFETY: the function expects just this argument.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// A file that cannot be read knows nothing.
    pub(in crate::check) fn read<T>(&self, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        DebugInfo::of_file(&self.path, work)
    }
}

/// What has been read of each module. Each part is read when it is first needed.
#[derive(Debug, Default)]
pub(in crate::check) struct Modules {
    variables: HashMap<Module, Vec<(Range<u64>, String)>>,
    arrays: HashMap<Module, HashMap<Declared, u64>>,
}

impl Modules {
    /// The bytes and the name of the global or static variable that holds `address`.
    pub(in crate::check) fn variable(&mut self, address: u64) -> Option<(Range<u64>, String)> {
        let module = Module::holding(address)?;
        let (bias, within) = (module.bias, address.wrapping_sub(module.bias));
        let variables = self.variables.entry(module).or_insert_with_key(|module| {
            let mut variables = module.read(|info| info.variables());
            variables.sort_unstable_by_key(|(bytes, _)| (bytes.start, bytes.end));
            variables
        });
        let before = &variables[..variables.partition_point(|(bytes, _)| bytes.start <= within)];
        let (bytes, name) = before.last().filter(|(bytes, _)| bytes.contains(&within))?;
        let name = offlane_report::demangle(name).unwrap_or_else(|| name.clone());
        Some((bytes.start.wrapping_add(bias)..bytes.end.wrapping_add(bias), name))
    }

    /// The size of `array`, which `module` declares.
    pub(super) fn array(&mut self, module: Module, array: &Declared) -> Option<u64> {
        let read = |module: &Module| module.read(|info| info.arrays());
        self.arrays.entry(module).or_insert_with_key(read).get(array).copied()
    }
}

/// Asks the dynamic linker for what is needed later, when a device is locked.
pub(in crate::check) fn prepare() {
    LazyLock::force(&QUERY);
}

/// The first byte of `bytes` that AddressSanitizer forbids, if the program was built with it.
pub(super) fn first_forbidden(bytes: &Range<u64>) -> Option<u64> {
    // SAFETY: it takes any range, and reads only the sanitizer's own memory.
    Some(unsafe { (*QUERY)?(bytes.start, bytes.end - bytes.start) }).filter(|&first| first != 0)
}
