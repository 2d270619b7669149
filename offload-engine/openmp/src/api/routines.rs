//! The routines that ask about devices and their mappings, and that allocate device memory.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use coi::DeviceAddress;

use crate::error::{Error, Result};
use crate::fatal::guard;
use crate::runtime::{Place, Runtime};
use crate::serve::seat;
use crate::source::Site;

pub(super) const SUCCESS: i32 = 0;
pub(super) const FAILURE: i32 = -1;

/// Runs the body of a routine that has a result for failure. Since few programs look at that, the
/// reason is printed as well.
pub(super) fn routine<T>(name: &str, failure: T, body: impl FnOnce() -> Result<T>) -> T {
    guard(Site::default(), || match body() {
        Err(
            error @ (Error::Coi(coi::Error::Start { .. } | coi::Error::Setting(_))
            | Error::Variable(_)),
        ) => Err(error),
        Err(error) => {
            match error {
                Error::NoRoom { cause, .. } => {
                    offlane_report::tell(format_args!("{name} fails: {cause}"))
                }
                error => offlane_report::tell(format_args!("{name} fails: {error}")),
            }
            Ok(failure)
        }
        success => success,
    })
}

/// libomp answers `omp_get_num_devices` and `omp_get_initial_device` with this.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> i32 {
    seat().map_or_else(|| guard(Site::default(), Runtime::get).count() as i32, |seat| seat.count)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> i32 {
    __tgt_get_num_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> i32 {
    __tgt_get_num_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> i32 {
    seat().map_or_else(|| omp_get_initial_device(), |seat| seat.number)
}

#[unsafe(no_mangle)]
extern "C" fn omp_is_initial_device() -> i32 {
    seat().is_none().into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_alloc(size: usize, device: i32) -> *mut c_void {
    routine("omp_target_alloc", null_mut(), || {
        Ok(match Place::of_routine(device)? {
            _ if size == 0 => null_mut(),
            Place::Device(device) => {
                let address = device.with_data(|data, target| data.allocate(target, size))?;
                with_exposed_provenance_mut(address.get() as usize)
            }
            // SAFETY: any size may be asked for.
            Place::Host | Place::Unified => unsafe { libc::malloc(size) },
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_free(pointer: *mut c_void, device: i32) {
    if pointer.is_null() {
        return;
    }
    guard(Site::default(), || {
        match Place::of_routine(device)? {
            Place::Device(device) => {
                device.with_data(|data, target| {
                    data.free(target, DeviceAddress::new(pointer.addr() as u64))
                })?;
            }
            // SAFETY: the program says that it is from `omp_target_alloc`, and so from `malloc`.
            Place::Host | Place::Unified => unsafe { libc::free(pointer) },
        }
        Ok(())
    });
}

fn mapped_address(name: &str, host: usize, device: i32) -> usize {
    routine(name, 0, || match Place::of_routine(device)? {
        Place::Device(device) => device.with_data(|data, _| {
            Ok(data.block_at(host).map_or(0, |block| block.translate(host).get() as usize))
        }),
        Place::Host | Place::Unified => Ok(host),
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(host: usize, device: i32) -> usize {
    mapped_address("omp_get_mapped_ptr", host, device)
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(host: usize, device: i32) -> i32 {
    (mapped_address("omp_target_is_present", host, device) != 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(pointer: usize, size: usize, device: i32) -> i32 {
    routine("omp_target_is_accessible", 0, || {
        let owner = |address: usize| crate::target::device_of(DeviceAddress::new(address as u64));
        let wanted = match Place::of_routine(device)? {
            Place::Device(device) => Some(device.target.number),
            Place::Host | Place::Unified => None,
        };
        let ends = [pointer, pointer.saturating_add(size.saturating_sub(1))];
        Ok((pointer != 0 && ends.map(owner) == [wanted; 2]).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_associate_ptr(
    host: usize,
    address: u64,
    size: usize,
    offset: u64,
    device: i32,
) -> i32 {
    routine("omp_target_associate_ptr", FAILURE, || {
        let there = DeviceAddress::new(address.wrapping_add(offset));
        let is_done = match Place::of_routine(device)? {
            _ if host == 0 || address == 0 => false,
            Place::Device(device) => {
                device.with_data(|data, _| Ok(data.associate(host, size, there)))?
            }
            Place::Unified => true,
            Place::Host => false,
        };
        is_done.then_some(SUCCESS).ok_or_else(|| {
            Error::Invalid(format!(
                "{size} bytes at {host:#x} cannot be associated with {there} on device {device}; \
                 they must be unmapped, and the device must not be the host"
            ))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_disassociate_ptr(host: usize, device: i32) -> i32 {
    routine("omp_target_disassociate_ptr", FAILURE, || {
        let is_done = match Place::of_routine(device)? {
            Place::Device(device) => device.with_data(|data, _| Ok(data.disassociate(host)))?,
            Place::Unified => true,
            Place::Host => false,
        };
        is_done.then_some(SUCCESS).ok_or_else(|| {
            Error::Invalid(format!(
                "omp_target_associate_ptr has not been given {host:#x} for device {device}"
            ))
        })
    })
}
