//! The entry points of compilers before clang 17, which LLVM keeps for the objects that they built.
//!
//! Parameters that always were empty, such as the dependences of the forms with `nowait`, are left out.

use std::ffi::c_void;
use std::ptr::null;

use super::directives::{self, KernelArguments};
use super::entry::guard;
use crate::item::MapType;
use crate::mapper::Arrays;
use crate::runtime;
use crate::source::{Ident, Name, Site};

/// The count of teams and of threads that is passed for a construct without `teams`.
const NO_TEAMS: i32 = -1;

macro_rules! data_directives {
    ($($($name:ident)|* => $current:ident;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            device: i64,
            count: u32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            kinds: *const MapType,
        ) {
            // SAFETY: only the compiler's code calls this.
            unsafe { directives::$current(None, device, count, bases, begins, sizes, kinds, null(), null()) }
        }
    )*)*};
}

data_directives! {
    __tgt_target_data_begin | __tgt_target_data_begin_nowait => __tgt_target_data_begin_mapper;
    __tgt_target_data_end | __tgt_target_data_end_nowait => __tgt_target_data_end_mapper;
    __tgt_target_data_update | __tgt_target_data_update_nowait => __tgt_target_data_update_mapper;
}

/// The forms with `teams` add the counts of teams and threads, which the image applies by itself.
macro_rules! launches {
    ($($plain:ident, $mapper:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $plain(
            device: i64,
            region: usize,
            count: u32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            kinds: *const MapType,
        ) -> i32 {
            // SAFETY: only the compiler's code calls this.
            unsafe { $mapper(None, device, region, count, bases, begins, sizes, kinds, null(), null()) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $mapper(
            ident: Option<&Ident>,
            device: i64,
            region: usize,
            count: u32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            kinds: *const MapType,
            names: *const Name,
            mappers: *const c_void,
        ) -> i32 {
            let arrays = Arrays { bases, begins, sizes, kinds, names, mappers: mappers.cast() };
            let arguments = KernelArguments { version: 1, count, arrays };
            // SAFETY: only the compiler's code calls this.
            unsafe { directives::__tgt_target_kernel(ident, device, NO_TEAMS, NO_TEAMS, region, &arguments) }
        }
    )*};
}

launches! {
    __tgt_target, __tgt_target_mapper;
    __tgt_target_nowait, __tgt_target_nowait_mapper;
    __tgt_target_teams, __tgt_target_teams_mapper;
    __tgt_target_teams_nowait, __tgt_target_teams_nowait_mapper;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_nowait(
    ident: Option<&Ident>,
    device: i64,
    teams: i32,
    threads: i32,
    region: usize,
    arguments: *const KernelArguments,
) -> i32 {
    // SAFETY: only the compiler's code calls this.
    unsafe { directives::__tgt_target_kernel(ident, device, teams, threads, region, arguments) }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: u64) {
    if flags & crate::image::UNIFIED_SHARED_MEMORY != 0 {
        guard(Site::default(), || runtime::require_unified_memory("an object file"));
    }
}

/// A loop's count of iterations was a hint for the size of a GPU's grid.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount() {}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount_mapper() {}
