//! Loading modules, from files or memory, on all GPUs or one.

use std::ffi::c_int;

use atmi::{Module, Place, Result, Runtime};

use crate::argument::{Text, list, required};
use crate::place::ComputePlace;
use crate::session::Session;
use crate::status::{Status, refuse, status};

/// Of `atmi_platform_type_t`.
const AMDGCN: u32 = 1;

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_module_register(
    files: *const Text,
    types: *const u32,
    count: c_int,
) -> Status {
    // SAFETY: the header's terms.
    status("atmi_module_register", || unsafe { from_files(files, types, count, None) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_module_register_to_place(
    files: *const Text,
    types: *const u32,
    count: c_int,
    place: ComputePlace,
) -> Status {
    // SAFETY: the header's terms.
    status("atmi_module_register_to_place", || unsafe {
        from_files(files, types, count, Some(place))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_module_register_from_memory(
    modules: *const *const u8,
    sizes: *const usize,
    types: *const u32,
    count: c_int,
) -> Status {
    // SAFETY: the header's terms.
    status("atmi_module_register_from_memory", || unsafe {
        from_memory(modules, sizes, types, count, None)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_module_register_from_memory_to_place(
    modules: *const *const u8,
    sizes: *const usize,
    types: *const u32,
    count: c_int,
    place: ComputePlace,
) -> Status {
    // SAFETY: the header's terms.
    status("atmi_module_register_from_memory_to_place", || unsafe {
        from_memory(modules, sizes, types, count, Some(place))
    })
}

/// # Safety
/// Each array is null, or has `count` items.
unsafe fn from_files(
    files: *const Text,
    types: *const u32,
    count: c_int,
    place: Option<ComputePlace>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (files, types) =
        unsafe { (list("filenames", files, count)?, list("types", types, count)?) };
    register(types, place, |runtime, index, place| {
        runtime.load_file(required("filenames[i]", files[index].get())?, place)
    })
}

/// # Safety
/// Each array is null, or has `count` items, and each module is null or has its size.
unsafe fn from_memory(
    modules: *const *const u8,
    sizes: *const usize,
    types: *const u32,
    count: c_int,
    place: Option<ComputePlace>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (modules, sizes, types) = unsafe {
        let modules = list("modules", modules, count)?;
        (modules, list("module_sizes", sizes, count)?, list("types", types, count)?)
    };
    register(types, place, |runtime, index, place| {
        let (start, size) = (modules[index], sizes[index]);
        if start.is_null() || isize::try_from(size).is_err() {
            refuse!("module {index} cannot be {size} bytes at {start:?}");
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(start, size) };
        place.map_or_else(|| runtime.load(bytes), |place| runtime.load_on(bytes, place))
    })
}

fn register(
    types: &[u32],
    place: Option<ComputePlace>,
    load: impl Fn(&Runtime, usize, Option<Place>) -> Result<Module>,
) -> Result<()> {
    let session = Session::current()?;
    session.check_gpus()?;
    if types.is_empty() {
        refuse!("no module is given");
    }
    if let Some(index) = types.iter().position(|&it| it != AMDGCN) {
        refuse!("module {index} has the platform type {}; only AMDGCN can be loaded", types[index]);
    }
    let gpu = match place {
        Some(place) => {
            Some(place.devices.gpu(&session.runtime)?).filter(|_| !place.devices.is_open())
        }
        None => None,
    };
    (0..types.len()).try_for_each(|index| load(&session.runtime, index, gpu).map(drop))
}
