//! Allocating memory: on a device, or where the host and every device can use it.
//!
//! libomp calls LLVM's routines here for `omp_alloc`, with the `llvm_omp_target_*_mem_alloc` allocators.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use coi::DeviceAddress;

use super::entry::guard;
use super::routines::routine;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::runtime::{Destination, Runtime};
use crate::source::Site;
use crate::target::device_of;

fn on_device(device: &Device, size: usize) -> Result<u64> {
    Ok(device.with_data(|data, target| data.allocate(target, size))?.get())
}

fn shared(device: &Device, size: usize) -> Result<u64> {
    Runtime::get()?.shared_or_new(device.target)?.allocate(device.target, size)
}

macro_rules! allocators {
    ($($name:ident => $allocate:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(size: usize, device: i32) -> *mut c_void {
            routine(stringify!($name), null_mut(), || {
                Ok(match Destination::of_routine(device)? {
                    _ if size == 0 => null_mut(),
                    Destination::Device(device) => with_exposed_provenance_mut($allocate(device, size)? as usize),
                    // SAFETY: any size may be asked for.
                    Destination::Host | Destination::Unified(_) => unsafe { libc::malloc(size) },
                })
            })
        }
    )*};
}

allocators! {
    omp_target_alloc => on_device,
    llvm_omp_target_alloc_device => on_device,
    llvm_omp_target_alloc_host => shared,
    llvm_omp_target_alloc_shared => shared,
}

/// # Safety
/// If `device` is not a process, `pointer` is null or from one of the allocators.
unsafe fn free(pointer: *mut c_void, device: i32) {
    let address = DeviceAddress::new(pointer.addr() as u64);
    guard(Site::default(), || {
        if let Some(shared) = Runtime::shared_holding(pointer.addr()) {
            let refusal = Error::NotAllocated { address, device: device as usize };
            return shared.free(address.get()).then_some(()).ok_or(refusal);
        }
        match (!pointer.is_null()).then(|| Destination::of_routine(device)).transpose()? {
            Some(Destination::Device(device)) => {
                device.with_data(|data, target| data.free(target, address))?
            }
            // SAFETY: the caller says that it is from an allocator, and so from `malloc`.
            _ => unsafe { libc::free(pointer) },
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_free(pointer: *mut c_void, device: i32) {
    // SAFETY: the program vouches for its pointer.
    unsafe { free(pointer, device) }
}

/// `omp_free` passes these the default device, which may have changed since the allocation.
macro_rules! deallocators {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(pointer: *mut c_void, device: i32) {
            let owner = device_of(DeviceAddress::new(pointer.addr() as u64));
            // SAFETY: the program vouches for its pointer.
            unsafe { free(pointer, owner.map_or(device, |it| it as i32)) }
        }
    )*};
}

deallocators!(llvm_omp_target_free_device, llvm_omp_target_free_host, llvm_omp_target_free_shared);

/// Locking makes a GPU's copies faster. Ours are plain copies of memory, so there is nothing to lock.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_lock_mem(
    pointer: *mut c_void,
    size: usize,
    device: i32,
) -> *mut c_void {
    routine("llvm_omp_target_lock_mem", null_mut(), || {
        Destination::of_routine(device).map(|_| if size == 0 { null_mut() } else { pointer })
    })
}

#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_unlock_mem(_: *mut c_void, device: i32) {
    routine("llvm_omp_target_unlock_mem", (), || Destination::of_routine(device).map(drop));
}

/// A team's dynamic shared memory, which only a GPU has. LLVM's host device answers with null too.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> *mut c_void {
    null_mut()
}
