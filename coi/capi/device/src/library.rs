//! Libraries that the sink loads for itself. They stay until it exits.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use offlane_coi_common::argument::{Out, Text, required};
use offlane_coi_common::loading::{self, Linkage, SearchPath};
use offlane_coi_common::{Result, Status, guard};
use parking_lot::Mutex;

/// The dynamic linker's handles, by name.
static LOADED: Mutex<BTreeMap<OsString, usize>> = Mutex::new(BTreeMap::new());

fn open(path: impl AsRef<OsStr>, flags: i32) -> Result<usize> {
    let path = CString::new(path.as_ref().as_bytes()).map_err(|_| Status::InvalidFile)?;
    // SAFETY: running the library's constructors is what the caller asked for. The message is this
    // thread's, and is read before the next call to the dynamic linker.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), flags);
        if !handle.is_null() {
            return Ok(handle.addr());
        }
        match libc::dlerror() {
            message if message.is_null() => Err(Status::DoesNotExist),
            message => Err(loading::failure(&CStr::from_ptr(message).to_string_lossy())),
        }
    }
}

/// Loads the libraries in `linkage` that can be found only on the path `search`.
fn open_needed(linkage: Linkage, search: &SearchPath, seen: &mut HashSet<String>) -> Result {
    for name in linkage.needed {
        if let Some(path) = search.find(&name)
            && open(&name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_err()
            && seen.insert(name)
        {
            open_needed(Linkage::of(&loading::read(&path)?)?, search, seen)?;
            open(path, libc::RTLD_LAZY)?;
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn COIProcessLoadSinkLibraryFromFile(
    file: Text,
    name: Text,
    search: Text,
    flags: u32,
    library: Out<'_, usize>,
) -> Status {
    guard(|| {
        let (file, library) = (required(file.get())?, required(library)?);
        let (flags, search) = (loading::dlopen_flags(flags)?, SearchPath::new(search.get()));
        let path = search.find(file).ok_or(Status::DoesNotExist)?;
        let linkage = Linkage::of(&loading::read(&path)?)?;
        let soname = linkage.soname.as_deref().map(OsStr::new);
        let name = name.get().or(soname).unwrap_or(file).to_owned();
        if let Some(&handle) = LOADED.lock().get(&name) {
            library.write(handle);
            return Err(Status::AlreadyExists);
        }
        if flags & libc::RTLD_NOLOAD == 0 {
            open_needed(linkage, &search, &mut HashSet::new())?;
        }
        let handle = *library.write(open(path, flags)?);
        LOADED.lock().insert(name, handle);
        Ok(())
    })
}
