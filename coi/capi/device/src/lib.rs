//! `libcoi_device.so.0`: what a sink program links. The headers in `../include/sink` document it.

#![allow(non_snake_case, reason = "the names are COI's")]
#![allow(unsafe_code)]

mod library;
mod serving;

use coi::{DeviceAddress, raw};
use offlane_coi_common::argument::{Out, required};
use offlane_coi_common::{DEVICE_TYPE, EventId, Status, guard};

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

#[unsafe(no_mangle)]
extern "C" fn COIPipelineStartExecutingRunFunctions() -> Status {
    guard(serving::start)
}

#[unsafe(no_mangle)]
extern "C" fn COIProcessWaitForShutdown() -> Status {
    guard(|| serving::start().and_then(|()| serving::wait()))
}

#[unsafe(no_mangle)]
extern "C" fn COIEngineGetIndex(kind: Out<'_, u32>, index: Out<'_, u32>) -> Status {
    guard(|| {
        let (kind, index) = (required(kind)?, required(index)?);
        index.write(serving::engine()?);
        kind.write(DEVICE_TYPE);
        Ok(())
    })
}

fn count(address: u64, change: fn(DeviceAddress) -> bool) -> Status {
    guard(|| {
        Status::InvalidPointer.when(address == 0)?;
        Status::InvalidHandle.when(!change(DeviceAddress::new(address)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferAddRef(address: u64) -> Status {
    count(address, raw::hold)
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferReleaseRef(address: u64) -> Status {
    count(address, raw::release)
}

#[unsafe(no_mangle)]
extern "C" fn COIEventSignalUserEvent(event: EventId) -> Status {
    guard(|| {
        Status::InvalidHandle.when(event.owner != EventId::USER)?;
        serving::engine()?;
        raw::notify(event.serial).map_err(|_| Status::Error)
    })
}

/// The sink writes to the host's own descriptors, so only its own buffers need flushing.
#[unsafe(no_mangle)]
extern "C" fn COIProcessProxyFlush() -> Status {
    // SAFETY: glibc never frees its standard streams.
    guard(|| Status::Error.when(unsafe { libc::fflush(stdout) | libc::fflush(stderr) } != 0))
}
