//! What the compiler calls: registration, `target`, and the data directives.
//!
//! libomp runs a directive with `nowait` as a task, once its dependences are met. So each of these
//! simply blocks, on whichever thread it is called.

use std::ffi::c_void;

use super::entry::guard;
use crate::check::Directive;
use crate::data::Environment;
use crate::device::Construct;
use crate::error::{Error, Result};
use crate::identity::DeviceIdentity;
use crate::image::Descriptor;
use crate::item::{Item, Items, MapType};
use crate::libomp::Libomp;
use crate::mapper::Arrays;
use crate::runtime::{self, Destination, Runtime};
use crate::source::{Ident, Name, Site};
use crate::target::{NO_THREAD_LIMIT, Target};
use crate::{info, unified};

/// The newest version of `KernelArgsTy` that is known. Older versions start with the same fields, but their kernels
/// have no parameter for a launch environment.
const ARGUMENTS_VERSION: u32 = 3;

const OFFLOADED: i32 = 0;
/// This result makes the program run its own copy of the region.
const RUN_ON_HOST: i32 = 1;

/// The start of `KernelArgsTy`. The rest is for GPUs: the image itself sizes its teams.
#[repr(C)]
pub(super) struct KernelArguments {
    pub(super) version: u32,
    pub(super) count: u32,
    pub(super) arrays: Arrays,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: &Descriptor) {
    // A device registers nothing. There, the caller is the host's version of a library that an image uses.
    if DeviceIdentity::current().is_none() {
        // SAFETY: only the compiler's constructors call this.
        guard(Site::default(), || unsafe { runtime::register(descriptor) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: &Descriptor) {
    guard(Site::default(), || {
        runtime::unregister(descriptor);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn __tgt_target_kernel(
    ident: Option<&Ident>,
    device: i64,
    _teams: i32,
    threads: i32,
    region: usize,
    arguments: *const KernelArguments,
) -> i32 {
    let site = Site::new(ident);
    guard(site, || {
        // SAFETY: every version starts with its number.
        let found = unsafe { arguments.cast::<u32>().read() };
        if !(1..=ARGUMENTS_VERSION).contains(&found) {
            return Err(Error::UnknownAbi {
                what: "block of kernel arguments",
                found,
                known: ARGUMENTS_VERSION,
            });
        }
        let (destination, mut items) = (Destination::of_directive(device)?, Items::new());
        // SAFETY: the compiler made the block, and its version is known.
        unsafe { (*arguments).arrays.expand((*arguments).count as usize, &mut items) };
        let (thread_limit, has_environment) = (thread_limit(threads), found == ARGUMENTS_VERSION);
        let construct = Construct { site, region, items: &items, thread_limit, has_environment };
        match destination {
            Destination::Host => {
                Directive::skip();
                return Ok(RUN_ON_HOST);
            }
            Destination::Unified(device) => {
                Directive::skip();
                unified::launch(construct, device)?
            }
            Destination::Device(device) => {
                let _directive = Directive::begin(site, device.target.number, &items, true);
                device.launch(construct, Runtime::existing().and_then(Runtime::shared))?
            }
        }
        Ok(OFFLOADED)
    })
}

/// The `thread_limit` clause of `target` itself, which the compiler applies only to the host's task.
#[inline]
fn thread_limit(threads: i32) -> i32 {
    let is_clause =
        threads > 0 && Libomp::get().is_some_and(|libomp| libomp.thread_limit() == threads);
    if is_clause { threads } else { NO_THREAD_LIMIT }
}

/// A data directive's work, given the compiler's array of bases.
type Work = unsafe fn(&mut Environment, &Target, Site, &[Item], *mut usize) -> Result;

/// Leaves in `bases` the addresses that `use_device_ptr` and `use_device_addr` ask for.
unsafe fn begin(
    data: &mut Environment,
    target: &Target,
    site: Site,
    items: &[Item],
    bases: *mut usize,
) -> Result {
    data.enter(target, site, items)?;
    // SAFETY: passed on to the caller.
    unsafe { return_addresses(items, bases, |item| data.device_origin(item) as usize) };
    Ok(())
}

/// # Safety
/// `items` were made from the array `bases`.
unsafe fn return_addresses(items: &[Item], bases: *mut usize, address_of: impl Fn(&Item) -> usize) {
    let listed = items.iter().filter(|item| !item.kind.contains(MapType::PART)).enumerate();
    for (index, item) in listed.filter(|(_, item)| item.kind.contains(MapType::RETURN)) {
        // SAFETY: each element of the array has given one item that is no part.
        unsafe { bases.add(index).write(address_of(item)) };
    }
}

/// # Safety
/// The compiler made `arrays`, for `count` items.
unsafe fn data_directive(
    site: Site,
    device: i64,
    count: u32,
    arrays: Arrays,
    work: Work,
    begins: bool,
) {
    guard(site, || {
        let (destination, mut items) = (Destination::of_directive(device)?, Items::new());
        // SAFETY: passed on to the caller.
        unsafe {
            arrays.expand(count as usize, &mut items);
            match destination {
                Destination::Device(device) => {
                    let _directive = Directive::begin(site, device.target.number, &items, false);
                    device.with_data(|data, target| {
                        work(data, target, site, &items, arrays.bases)?;
                        info::directive(target.number, site, &items, || data.mappings());
                        Ok(())
                    })?
                }
                _ if begins => return_addresses(&items, arrays.bases, Item::origin),
                _ => {}
            }
        }
        Ok(())
    });
}

/// The forms with `nowait` have further parameters, which are always empty.
macro_rules! data_directives {
    ($($($name:ident)|* => $work:expr, $begins:literal;)*) => {$($(
        #[unsafe(no_mangle)]
        pub(super) unsafe extern "C" fn $name(
            ident: Option<&Ident>,
            device: i64,
            count: u32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            kinds: *const MapType,
            names: *const Name,
            mappers: *const c_void,
        ) {
            let arrays = Arrays { bases, begins, sizes, kinds, names, mappers: mappers.cast() };
            // SAFETY: only the compiler's code calls this.
            unsafe { data_directive(Site::new(ident), device, count, arrays, $work, $begins) }
        }
    )*)*};
}

data_directives! {
    __tgt_target_data_begin_mapper | __tgt_target_data_begin_nowait_mapper => begin, true;
    __tgt_target_data_end_mapper | __tgt_target_data_end_nowait_mapper =>
        |data, target, site, items, _| data.exit(target, site, items), false;
    __tgt_target_data_update_mapper | __tgt_target_data_update_nowait_mapper =>
        |data, target, site, items, _| data.update(target, site, items), false;
}

/// libomp polls a `nowait` directive with this, and each has finished by then.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_nowait_query(_handle: *mut c_void) {}
