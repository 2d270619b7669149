//! The operations for which the device must trust the host: running foreign code, and copying or
//! sharing memory by address.
//!
//! If the host names the wrong library, calling convention or address, the device may crash.
//! Containing such a crash is why the device is a separate process.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, with_exposed_provenance_mut};
use std::sync::Arc;

use libloading::os::unix::{Library, RTLD_NOW};
use offlane_channel::PAGE;
use rustix::mm::{MapFlags, ProtFlags};
use smallvec::SmallVec;

use super::{Handler, Invocation, holds, x86_64};

/// The most arguments of a call. More could overflow the smallest stack.
const MAX_WORDS: usize = 1024;

type RunFunction = unsafe extern "C" fn(u32, *mut u64, *mut u64, *const u8, u16, *mut u8, u16);

/// The head of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
}

/// Code that the dynamic linker has loaded.
pub(super) struct Module {
    library: Library,
    /// The file that was loaded, and what was added to its addresses.
    pub(super) location: (PathBuf, usize),
    /// Dropped after the library.
    _file: Option<Backing>,
}

/// The anonymous file that a library was loaded from, by the path of its descriptor.
struct Backing(Option<File>, PathBuf);

impl Module {
    pub(super) fn executable() -> Self {
        Self { library: Library::this(), location: Default::default(), _file: None }
    }

    pub(super) fn open(path: &Path, flags: i32) -> Result<Self, String> {
        // SAFETY: running the library's constructors is what the host asked for.
        let library = unsafe { Library::open(Some(path), flags) };
        let describe = |error: libloading::Error| {
            std::error::Error::source(&error).unwrap_or(&error).to_string()
        };
        let handle = library.map_err(describe)?.into_raw();
        let mut map = ptr::null::<LinkMap>();
        // SAFETY: the handle is open, and is wrapped again. On success `map` points to the linker's
        // record, which has a path and lives as long as the library.
        unsafe {
            let library = Library::from_raw(handle);
            if libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
                return Err("the dynamic linker does not know where it is".into());
            }
            let path = OsStr::from_bytes(CStr::from_ptr((*map).path).to_bytes());
            Ok(Self { library, location: (path.into(), (*map).bias), _file: None })
        }
    }

    pub(super) fn open_file(file: File, flags: i32) -> Result<Self, String> {
        // By pid, so that a debugger can open it too.
        let pid = std::fs::read_link("/proc/self").map_err(|error| error.to_string())?;
        let path = Path::new("/proc").join(pid).join(format!("fd/{}", file.as_raw_fd()));
        let module = Self::open(&path, flags)?;
        Ok(Self { _file: Some(Backing(Some(file), path)), ..module })
    }

    fn symbol(&self, name: &str) -> Option<usize> {
        // SAFETY: the symbol is taken as a bare address.
        let symbol = unsafe { self.library.get::<*mut c_void>(name) }.ok()?;
        Some(symbol.into_raw().expose_provenance()).filter(|&address| address != 0)
    }

    /// The file that defines the symbol `name`, as the dynamic linker calls it.
    pub(super) fn file_of(&self, name: &str) -> Option<PathBuf> {
        offlane_report::file_holding(self.symbol(name)?)
    }

    pub(super) fn run_function(&self, name: &str) -> Option<Handler> {
        let address = with_exposed_provenance_mut::<c_void>(self.symbol(name)?);
        // SAFETY: the host says that the symbol has this type.
        let function = unsafe { std::mem::transmute::<*mut c_void, RunFunction>(address) };
        Some(Arc::new(move |invocation| {
            let (Ok(data_length), Ok(room)) =
                (u16::try_from(invocation.data().len()), u16::try_from(invocation.room()))
            else {
                return invocation
                    .refuse("a C run function takes at most 65,535 bytes of data and of reply");
            };
            // Filled in place: collecting would copy both arrays, even when they are empty.
            let (mut addresses, mut lengths) =
                (SmallVec::<[u64; 8]>::new(), SmallVec::<[u64; 8]>::new());
            for (address, length) in invocation.operands() {
                addresses.push(address);
                lengths.push(length);
            }
            let data = if data_length == 0 { ptr::null() } else { invocation.data().as_ptr() };
            let reply = if room == 0 { ptr::null_mut() } else { invocation.reply_in_place() };
            if !addresses.is_empty() {
                holds::set_operands(&addresses);
            }
            // SAFETY: every pointer covers the length that goes with it, until the call returns.
            unsafe {
                function(
                    addresses.len() as u32,
                    addresses.as_mut_ptr(),
                    lengths.as_mut_ptr(),
                    data,
                    data_length,
                    reply,
                    room,
                )
            }
            if !addresses.is_empty() {
                holds::set_operands(&[]);
            }
        }))
    }

    pub(super) fn word_function(&self, name: &str) -> Option<Handler> {
        let function = self.symbol(name)?;
        Some(Arc::new(move |invocation: &mut Invocation<'_>| {
            let (data, rest) = invocation.data().as_chunks();
            let addresses = invocation.operands().map(|(address, _)| address);
            let words: SmallVec<[u64; 16]> =
                addresses.chain(data.iter().copied().map(u64::from_ne_bytes)).collect();
            if !rest.is_empty() || words.len() > MAX_WORDS {
                return invocation
                    .refuse("a function of words takes whole 64-bit words, and at most 1,024");
            }
            // SAFETY: the host says that the symbol is a function of this many words.
            invocation.reply(&unsafe { x86_64::call_with_words(function, &words) }.to_ne_bytes());
        }))
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        // The linker knows libraries by path. If this one refused to unload, closing its descriptor
        // would let the next image get the same path, and be mistaken for it.
        // SAFETY: with `RTLD_NOLOAD` no code runs.
        if unsafe { Library::open(Some(&self.1), RTLD_NOW | libc::RTLD_NOLOAD) }.is_ok() {
            std::mem::forget(self.0.take());
        }
    }
}

/// Copies through the kernel, which reports a bad address instead of faulting.
pub(super) fn copy(from: u64, to: u64, length: usize) -> Result<(), String> {
    let [source, target] = [from, to].map(|at| libc::iovec {
        iov_base: with_exposed_provenance_mut(at as usize),
        iov_len: length,
    });
    // SAFETY: the host says that the target may be overwritten.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &target, 1, &source, 1, 0) };
    if copied < 0
        && matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM))
    {
        // SAFETY: as above. Where a container forbids the system call, a bad address is a crash.
        unsafe { source.iov_base.copy_to(target.iov_base, length) };
    } else if copied != length.cast_signed() {
        return Err(format!(
            "cannot copy {length} bytes from {from:#x} to {to:#x} in the device: not all are mapped"
        ));
    }
    Ok(())
}

/// Puts `file` in the place of as many pages at `address`, with their bytes in it.
pub(super) fn expose(file: &File, address: u64) -> io::Result<()> {
    let start = with_exposed_provenance_mut::<[u8; PAGE]>(address as usize);
    let length = file.metadata()?.len() as usize;
    // SAFETY: the host says that the pages are readable, and that no thread is using them.
    let pages = unsafe { std::slice::from_raw_parts(start, length / PAGE) };
    // Pages of zeros are skipped, so that a large empty array still takes no memory. The C library
    // is not called, because a sanitizer would report its reads of padding.
    for (index, page) in pages.iter().enumerate() {
        if page.iter().fold(0, |all, byte| all | byte) != 0 {
            rustix::io::pwrite(file, page, (index * PAGE) as u64)?;
        }
    }
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
    // SAFETY: the new pages hold the same bytes as those that they replace.
    unsafe { rustix::mm::mmap(start.cast(), length, access, flags, file, 0) }?;
    Ok(())
}
