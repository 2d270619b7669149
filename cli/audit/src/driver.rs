//! Showing the emulated GPUs to the tools that ask Linux's GPU driver for a list.
//!
//! In those tools, the C library's functions that open files are replaced by wrappers. These
//! redirect the driver's paths to a folder that our HSA library fills. Other programs are left
//! alone, since they would go on to use the driver itself.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use core::ffi::{CStr, c_char};
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::object::{Definition, Object};
use crate::process::Process;
use crate::search;

/// The prefixes of the tools' names. Debian appends LLVM's release to some.
const TOOLS: [&[u8]; 3] = [b"rocminfo", b"amdgpu-arch", b"offload-arch"];

/// The prefixes of the driver's paths.
const PATHS: [&[u8]; 3] = [b"/dev/kfd", b"/sys/module/amdgpu/", b"/sys/devices/virtual/kfd/"];

/// How the `rocminfo` of ROCm 5.2 looks for the driver.
const LIST_MODULES: &CStr = c"lsmod | grep amdgpu";

const RTLD_NOW: usize = 2;

/// On x86-64 it stands for any function whose arguments and result are at most three integers or pointers.
type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

/// The functions of the C library that are used here. The first five take a path as their first
/// argument.
const NAMES: [&[u8]; 8] =
    [b"open", b"open64", b"fopen", b"fopen64", b"opendir", b"popen", b"dlopen", b"dlsym"];
const POPEN: usize = 5;
const DLOPEN: usize = 6;
const DLSYM: usize = 7;

static ORIGINALS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// The wrappers for the functions of `libc`, if this process is one of the tools.
pub(crate) fn wrappers(process: &Process, libc: Object) -> Option<[Definition; 6]> {
    let program = search::file_name(process.arguments.iter().next()?.to_bytes());
    TOOLS.into_iter().find(|tool| program.starts_with(tool))?;
    for (name, original) in NAMES.into_iter().zip(&ORIGINALS) {
        original.store(libc.address_of(name)?, Relaxed);
    }
    let ours: [Function; 6] = [open::<0>, open::<1>, open::<2>, open::<3>, open::<4>, popen];
    Some(core::array::from_fn(|index| (NAMES[index], ours[index] as usize)))
}

/// # Safety
///
/// The arguments must suit function number `original`.
unsafe fn call(original: usize, a: usize, b: usize, c: usize) -> usize {
    // SAFETY: `wrappers` has found the function, and the caller vouches for its arguments.
    unsafe { transmute::<usize, Function>(ORIGINALS[original].load(Relaxed))(a, b, c) }
}

unsafe extern "C" fn open<const ORIGINAL: usize>(path: usize, b: usize, c: usize) -> usize {
    // SAFETY: the caller meant to call the original function, whose first argument is a string.
    unsafe {
        let ours = (path != 0).then(|| redirected(CStr::from_ptr(path as _).to_bytes())).flatten();
        call(ORIGINAL, ours.as_ref().map_or(path, |it| it.as_ptr() as usize), b, c)
    }
}

unsafe extern "C" fn popen(line: usize, mode: usize, _: usize) -> usize {
    // SAFETY: the caller meant to call `popen`, whose first argument is a string.
    unsafe {
        let asks_for_driver = CStr::from_ptr(line as _) == LIST_MODULES;
        call(POPEN, if asks_for_driver { c"echo amdgpu".as_ptr() as usize } else { line }, mode, 0)
    }
}

/// Our file for `path`, if that is one of the driver's.
fn redirected(path: &[u8]) -> Option<CString> {
    PATHS.into_iter().find(|start| path.starts_with(start))?;
    let library = CString::new(Process::current()?.in_lib(&[search::HSA])).ok()?;
    let found = |address: usize| Some(address).filter(|&it| it != 0);
    // SAFETY: the arguments are strings and a handle. Our function returns null or a lasting string.
    let folder = unsafe {
        let library = found(call(DLOPEN, library.as_ptr() as usize, RTLD_NOW, 0))?;
        let function = found(call(DLSYM, library, c"offlane_driver_files".as_ptr() as usize, 0))?;
        CStr::from_ptr(transmute::<usize, extern "C" fn() -> *const c_char>(function)().as_ref()?)
    };
    CString::new([folder.to_bytes(), path].concat()).ok()
}
