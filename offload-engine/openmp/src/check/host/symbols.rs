//! What the symbols and the debug information of the host's files say of its variables.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use offlane_report::findings::{Declared, LoadedFile};

type Query = unsafe extern "C" fn(u64, u64) -> u64;

/// AddressSanitizer's function that finds a forbidden byte, if the program was built with it.
static QUERY: LazyLock<Option<Query>> = LazyLock::new(|| {
    // SAFETY: the sanitizer's public interface gives the function this type, and null is `None`.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__asan_region_is_poisoned".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Query>>(found)
    }
});

/// What has been read from each file. Each part is read when it is first needed.
#[derive(Debug, Default)]
pub(in crate::check) struct Symbols {
    variables: HashMap<LoadedFile, Vec<(Range<u64>, String)>>,
    arrays: HashMap<LoadedFile, HashMap<Declared, u64>>,
}

impl Symbols {
    /// The bytes and the name of the global or static variable that holds `address`.
    pub(in crate::check) fn variable(&mut self, address: u64) -> Option<(Range<u64>, String)> {
        let loaded_file = LoadedFile::holding(address)?;
        let (bias, within) = (loaded_file.bias, address.wrapping_sub(loaded_file.bias));
        let variables = self.variables.entry(loaded_file).or_insert_with_key(|loaded_file| {
            let mut variables = loaded_file.read(|info| info.variables());
            variables.sort_unstable_by_key(|(bytes, _)| (bytes.start, bytes.end));
            variables
        });
        let before = &variables[..variables.partition_point(|(bytes, _)| bytes.start <= within)];
        let (bytes, name) = before.last().filter(|(bytes, _)| bytes.contains(&within))?;
        let name = offlane_report::demangle(name).unwrap_or_else(|| name.clone());
        Some((bytes.start.wrapping_add(bias)..bytes.end.wrapping_add(bias), name))
    }

    /// The size of `array`, which `loaded_file` declares.
    pub(super) fn array(&mut self, loaded_file: LoadedFile, array: &Declared) -> Option<u64> {
        let read = |loaded_file: &LoadedFile| loaded_file.read(|info| info.arrays());
        self.arrays.entry(loaded_file).or_insert_with_key(read).get(array).copied()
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
