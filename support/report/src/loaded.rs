//! Asking the dynamic linker about this process.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The executable or library that holds `address`, as the dynamic linker calls it.
pub fn file_holding(address: usize) -> Option<PathBuf> {
    let address = std::ptr::without_provenance::<c_void>(address);
    // SAFETY: the address is only compared. Zeros are a valid `Dl_info`, which names a file on success.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}
