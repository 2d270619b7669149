//! LLVM's own routines for starting and debugging its runtime, and its interfaces for tools.

use std::ffi::{CString, c_char, c_uint, c_void};
use std::ptr::null;

use super::entry::guard;
use super::routines::{FAILURE, routine};
use crate::error::Error;
use crate::identity::DeviceIdentity;
use crate::runtime::{Destination, Runtime};
use crate::source::Site;
use crate::{check, info};

/// The library starts at its first use, and ends with the process.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}

/// Starts every device and loads its images, so that no later directive has to.
#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    guard(Site::default(), || {
        (0..Runtime::get()?.count() as i32).try_for_each(|number| {
            match Destination::of_routine(number)? {
                Destination::Device(device) => device.with_data(|_, _| Ok(())),
                Destination::Host | Destination::Unified(_) => Ok(()),
            }
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(flags: u32) {
    info::set(flags);
}

#[unsafe(no_mangle)]
extern "C" fn ompx_dump_mapping_tables() {
    guard(Site::default(), || {
        Runtime::existing().into_iter().flat_map(Runtime::started).try_for_each(|device| {
            device.with_data(|data, target| {
                info::tell_table(target.number, data.mappings());
                Ok(())
            })
        })
    });
}

/// Returns whether it has printed anything.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: i64) -> i32 {
    routine("__tgt_print_device_info", 0, || {
        let what = match Destination::of_routine(number.try_into().unwrap_or(i32::MAX))? {
            Destination::Host => "the host".into(),
            Destination::Unified(_) => {
                "part of the host's process, for unified shared memory".into()
            }
            Destination::Device(device) => format!("process {}", device.target.process.id()),
        };
        let line =
            CString::new(format!("Offlane's device {number} is {what}.")).unwrap_or_default();
        // SAFETY: the line is a string. It goes through C's buffer, to stay in order with the program's.
        Ok((unsafe { libc::puts(line.as_ptr()) } >= 0).into())
    })
}

/// libomp asks for a tool with this. The checker is one, unless the program has a tool of its own.
#[unsafe(no_mangle)]
extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *const check::Tool {
    type Start = unsafe extern "C" fn(c_uint, *const c_char) -> *const check::Tool;
    if DeviceIdentity::current().is_some() {
        return null();
    }
    // SAFETY: OMPT gives every function of this name that type, and the arguments are libomp's own.
    let linked = unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Start>>(next)
            .map_or(null(), |next| next(version, runtime))
    };
    // libomp loads the tools that the variable names only if it gets none here.
    let is_named = std::env::var_os("OMP_TOOL_LIBRARIES").is_some_and(|it| !it.is_empty());
    if linked.is_null() && !is_named {
        offlane_ffi::catch(check::tool).unwrap_or(null())
    } else {
        linked
    }
}

/// libomp offers a tool's callbacks through this. None is ever called for a device.
#[unsafe(no_mangle)]
extern "C" fn ompt_libomptarget_connect() {}

/// What only a GPU can do fails with its name.
macro_rules! unsupported {
    ($($($name:ident)|* => $what:literal,)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i32 {
            routine(stringify!($name), FAILURE, || {
                Err(Error::Invalid(concat!("a device process cannot ", $what).into()))
            })
        }
    )*)*};
}

unsupported! {
    __tgt_activate_record_replay | __tgt_target_kernel_replay => "record or replay kernels",
    llvmLaunchKernel | __llvmPushCallConfiguration | __llvmPopCallConfiguration => "run CUDA's kernels",
}
