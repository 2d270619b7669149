//! The functions that the dynamic linker calls: see rtld-audit(7). The dynamic linker holds its
//! lock meanwhile, so one call runs at a time.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_long, c_uint};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::object::Object;
use crate::process::Process;
use crate::{AUDIT, driver, exec, interpose, restart, search, static_tls, usage, valgrind};

const LA_ACT_CONSISTENT: c_uint = 0;
const LA_SER_ORIG: c_uint = 1;
const LM_ID_BASE: c_long = 0;

/// Whether the libraries that the program links are being loaded.
static IS_STARTING: AtomicBool = AtomicBool::new(false);

/// The last path that `la_objsearch` returned. The dynamic linker has no way to free it.
static ANSWER: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// Nothing here needs more than the first version of the interface.
#[cfg_attr(freestanding, unsafe(no_mangle))]
pub extern "C" fn la_version(_: c_uint) -> c_uint {
    1
}

/// Returns what to open in place of `name`.
///
/// # Safety
///
/// Only the dynamic linker may call it.
#[cfg_attr(freestanding, unsafe(no_mangle))]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    cookie: *const Object,
    flag: c_uint,
) -> *const c_char {
    let Some(process) = Process::current() else { return name };
    // SAFETY: the name is a string, and a cookie that we never change is its object's link map.
    let (asked, requester) = unsafe { (CStr::from_ptr(name).to_bytes(), *cookie) };
    let other = match flag {
        LA_SER_ORIG => search::requested(process, requester, asked),
        _ => search::candidate(process, asked),
    };
    let Some(other) = other.and_then(|path| CString::new(path).ok()) else { return name };
    let other = other.into_raw();
    let earlier = ANSWER.swap(other, Relaxed);
    if !earlier.is_null() {
        // SAFETY: it came from `into_raw`, and the dynamic linker has opened it and is done with it.
        drop(unsafe { CString::from_raw(earlier) });
    }
    other
}

/// Called when `object` has been mapped, and before any symbol is bound to it.
#[cfg_attr(freestanding, unsafe(no_mangle))]
pub extern "C" fn la_objopen(object: Object, namespace: c_long, _: *mut usize) -> c_uint {
    let Some(process) = Process::current() else { return 0 };
    if namespace == LM_ID_BASE && object.is_program() {
        IS_STARTING.store(true, Relaxed);
        // People run the C library to learn its version, and glibc fails an assertion if that is audited.
        if object.defines(b"gnu_get_libc_version") {
            restart::with_variable(process, AUDIT, None);
        }
    } else if namespace == LM_ID_BASE && IS_STARTING.load(Relaxed) {
        static_tls::make_room(process, object);
        if search::file_name(object.path()) == b"libc.so.6" {
            let starters = process.notes.as_ref().and_then(|_| exec::wrappers(object));
            let all = starters.into_iter().flatten().chain(valgrind::wrapper(object));
            let all = all.chain(driver::wrappers(process, object).into_iter().flatten());
            // SAFETY: nothing of the C library has run, and each of ours does what its name promises.
            unsafe { object.redefine(all) };
        }
    }
    if namespace == LM_ID_BASE && process.is_checked() {
        // SAFETY: nothing of the object has run.
        unsafe { interpose::observe(process, object) };
    }
    if process.notes.is_some() {
        usage::observe(process, object);
    }
    // No symbol binding is audited, so the program's calls are not slowed.
    0
}

/// Called just before the program's `main`.
///
/// # Safety
///
/// Only the dynamic linker may call it.
#[cfg_attr(freestanding, unsafe(no_mangle))]
pub unsafe extern "C" fn la_preinit(cookie: *const Object) {
    if let Some(process) = Process::current().filter(|it| it.is_checked()) {
        // SAFETY: a cookie that we never change is its object's link map, and the C library is ready.
        unsafe { interpose::load_checker(process, *cookie) };
    }
}

/// Notices when all the libraries that the program links have been loaded.
#[cfg_attr(freestanding, unsafe(no_mangle))]
pub extern "C" fn la_activity(_: *mut usize, flag: c_uint) {
    if flag == LA_ACT_CONSISTENT {
        IS_STARTING.store(false, Relaxed);
    }
}
