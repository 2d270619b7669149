//! The `interop` construct. A device process has no foreign runtime, so every object is `omp_interop_none`,
//! as OpenMP prescribes for such a device. The construct still waits for its dependences.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use crate::libomp::{Dependence, Libomp, Location};

type Interop = *mut c_void;

/// `omp_irc_empty`: the object is `omp_interop_none`.
const EMPTY: i32 = -1;

/// The name and the type of each property, from `omp_ipr_fr_id`, which is -1, downwards.
const PROPERTIES: [(&CStr, &CStr); 9] = [
    (c"fr_id", c"omp_intptr_t"),
    (c"fr_name", c"const char *"),
    (c"vendor", c"int"),
    (c"vendor_name", c"const char *"),
    (c"device_num", c"int"),
    (c"platform", c"void *"),
    (c"device", c"void *"),
    (c"device_context", c"void *"),
    (c"targetsync", c"void *"),
];

/// The dependences of a construct, since LLVM 22.
#[repr(C)]
struct Dependences {
    count: i32,
    unaliased_count: i32,
    list: *mut Dependence,
    unaliased: *mut Dependence,
}

/// # Safety
/// The compiler made `dependences`.
unsafe fn wait_for(dependences: Option<&Dependences>) {
    let Some((libomp, dependences)) = Libomp::get().zip(dependences) else { return };
    // SAFETY: passed on to the caller.
    unsafe {
        libomp.wait_for(dependences.count, dependences.list);
        libomp.wait_for(dependences.unaliased_count, dependences.unaliased);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_init(
    location: Location,
    thread: i32,
    interop: &mut Interop,
    _kind: i32,
    device: i32,
    count: i32,
    list: *mut Dependence,
) {
    // SAFETY: only the compiler's code calls this.
    unsafe { __tgt_interop_destroy(location, thread, interop, device, count, list) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use(
    _: Location,
    _thread: i32,
    _: &mut Interop,
    _device: i32,
    count: i32,
    list: *mut Dependence,
) {
    // SAFETY: only the compiler's code calls this.
    unsafe {
        wait_for(Some(&Dependences { count, list, unaliased_count: 0, unaliased: null_mut() }))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_destroy(
    location: Location,
    thread: i32,
    interop: &mut Interop,
    device: i32,
    count: i32,
    list: *mut Dependence,
) {
    // SAFETY: only the compiler's code calls this.
    unsafe { __tgt_interop_use(location, thread, interop, device, count, list) };
    *interop = null_mut();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_get(
    _: Location,
    _kind: i32,
    _device: i64,
    _preference_count: i32,
    _preferences: *const c_void,
    _context: *const c_void,
    dependences: Option<&Dependences>,
) -> Interop {
    // SAFETY: only the compiler's code calls this.
    unsafe { wait_for(dependences) };
    null_mut()
}

macro_rules! uses {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            _: Location,
            _: Interop,
            _context: *const c_void,
            dependences: Option<&Dependences>,
        ) -> i32 {
            // SAFETY: only the compiler's code calls this.
            unsafe { wait_for(dependences) };
            super::routines::SUCCESS
        }
    )*};
}

uses!(__tgt_interop_use60, __tgt_interop_release);

macro_rules! getters {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Interop, _property: i32, status: Option<&mut i32>) -> usize {
            status.into_iter().for_each(|status| *status = EMPTY);
            0
        }
    )*};
}

getters!(omp_get_interop_int, omp_get_interop_ptr, omp_get_interop_str);

fn property(number: i32) -> Option<&'static (&'static CStr, &'static CStr)> {
    PROPERTIES.get(usize::try_from(!number).ok()?)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_name(_: Interop, number: i32) -> *const c_char {
    property(number).map_or(null(), |(name, _)| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_type_desc(_: Interop, number: i32) -> *const c_char {
    property(number).map_or(null(), |(_, kind)| kind.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn ompx_interop_add_completion_callback() -> i32 {
    EMPTY
}

/// libomp calls this to wait for a task's implicit objects, and there are none.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_sync() {}
