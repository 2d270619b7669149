//! The routines that ask about devices and their mappings.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null;
use std::sync::OnceLock;

use coi::DeviceAddress;

use super::entry::guard;
use crate::error::{Error, Result};
use crate::identity::DeviceIdentity;
use crate::runtime::{Destination, Runtime};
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
    DeviceIdentity::current().map_or_else(
        || guard(Site::default(), Runtime::get).count() as i32,
        |identity| identity.count,
    )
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
    DeviceIdentity::current().map_or_else(|| omp_get_initial_device(), |identity| identity.number)
}

#[unsafe(no_mangle)]
extern "C" fn omp_is_initial_device() -> i32 {
    DeviceIdentity::current().is_none().into()
}

/// A device's identifier is its number in this list, which lasts as long as the program.
fn identifiers() -> &'static [CString] {
    static IDENTIFIERS: OnceLock<Vec<CString>> = OnceLock::new();
    IDENTIFIERS.get_or_init(|| {
        let devices = (0..__tgt_get_num_devices()).map(|number| format!("OFFLANE-{number}"));
        devices.chain(["HOST".into()]).flat_map(CString::new).collect()
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_uid_from_device(device: i32) -> *const c_char {
    let number = if device == -1 { omp_get_initial_device() } else { device };
    identifiers().get(number as usize).map_or(null(), |it| it.as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_device_from_uid(identifier: *const c_char) -> i32 {
    const INVALID_DEVICE: i32 = -2;
    // SAFETY: the program passes a string, or null.
    let wanted = (!identifier.is_null()).then(|| unsafe { CStr::from_ptr(identifier) });
    let found = identifiers().iter().position(|it| Some(it.as_c_str()) == wanted);
    found.map_or(INVALID_DEVICE, |number| number as i32)
}

fn mapped_address(name: &str, host: usize, device: i32) -> usize {
    routine(name, 0, || match Destination::of_routine(device)? {
        Destination::Device(device) => device.with_data(|data, _| {
            Ok(data.block_at(host).map_or(0, |block| block.translate(host).get() as usize))
        }),
        Destination::Host | Destination::Unified(_) => Ok(host),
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
        let wanted = match Destination::of_routine(device)? {
            Destination::Device(device) => Some(device.target.number),
            Destination::Host | Destination::Unified(_) => None,
        };
        let ends = [pointer, pointer.saturating_add(size.saturating_sub(1))];
        let is_shared = ends.iter().all(|&end| Runtime::shared_holding(end).is_some());
        Ok((is_shared || pointer != 0 && ends.map(owner) == [wanted; 2]).into())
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
        let is_done = match Destination::of_routine(device)? {
            _ if host == 0 || address == 0 => false,
            Destination::Device(device) => {
                device.with_data(|data, _| Ok(data.associate(host, size, there)))?
            }
            Destination::Unified(_) => true,
            Destination::Host => false,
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
        let is_done = match Destination::of_routine(device)? {
            Destination::Device(device) => {
                device.with_data(|data, _| Ok(data.disassociate(host)))?
            }
            Destination::Unified(_) => true,
            Destination::Host => false,
        };
        is_done.then_some(SUCCESS).ok_or_else(|| {
            Error::Invalid(format!(
                "omp_target_associate_ptr has not been given {host:#x} for device {device}"
            ))
        })
    })
}
