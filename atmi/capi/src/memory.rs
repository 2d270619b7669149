//! Allocations and copies. A copy keeps the allocations that it touches, even if they are freed.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use atmi::{Error, Result, hsa};
use parking_lot::RwLock;

use crate::argument::{Out, required};
use crate::parameters::CopyParameters;
use crate::place::MemoryPlace;
use crate::session::Session;
use crate::status::{Status, refuse, status, task_handle};

type Allocation = Arc<hsa::Buffer<u8>>;

/// By address.
#[derive(Default)]
pub(crate) struct Allocations(RwLock<BTreeMap<usize, Allocation>>);

/// One end of a copy.
struct End {
    address: usize,
    /// `None` for the program's own memory, and for a module's variable.
    _allocation: Option<Allocation>,
}

impl Allocations {
    fn locate(&self, name: &str, address: usize, size: usize) -> Result<End> {
        if (address == 0 && size > 0) || address.checked_add(size).is_none() {
            refuse!("`{name}` cannot be {size} bytes at {address:#x}");
        }
        let all = self.0.read();
        let before = all.range(..=address).next_back().map(|(start, it)| (address - start, it));
        let around = before.filter(|(offset, it)| *offset < it.len().max(1));
        if let Some((offset, len)) = around.map(|(offset, it)| (offset, it.len()))
            && size > len - offset
        {
            refuse!("`{name}` is {size} bytes at offset {offset} of an allocation of {len}");
        }
        Ok(End { address, _allocation: around.map(|(_, it)| it.clone()) })
    }
}

/// Checks a copy, and returns a closure that performs it.
///
/// # Safety
/// Both ranges must be valid when the closure runs.
unsafe fn plan(
    session: &Session,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> Result<impl FnOnce() -> Result<()> + Send + use<>> {
    let to = session.allocations.locate("dest", to.expose_provenance(), size)?;
    let from = session.allocations.locate("src", from.expose_provenance(), size)?;
    let distance = to.address.abs_diff(from.address);
    if (1..size).contains(&distance) {
        refuse!("`dest` and `src` overlap: they are {distance} bytes apart, and have {size}");
    }
    let api = session.runtime.device(atmi::Place::cpu(0))?.agent().runtime().api();
    Ok(move || {
        let (to, from) = (to, from);
        if size == 0 || distance == 0 {
            return Ok(());
        }
        let [to, from] = [&to, &from].map(|end| with_exposed_provenance_mut(end.address));
        // SAFETY: the caller's promise. The session's runtime is open while its tasks run.
        match unsafe { (api.hsa_memory_copy)(to, from, size) } {
            hsa::sys::HSA_STATUS_SUCCESS => Ok(()),
            code => refuse!("HSA refuses to copy {size} bytes from {from:?} to {to:?}: {code:#x}"),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_malloc(pointer: Out<'_, *mut u8>, size: usize, place: MemoryPlace) -> Status {
    status("atmi_malloc", || {
        let pointer = required("ptr", pointer)?.write(std::ptr::null_mut());
        let session = Session::current()?;
        let allocation = place.find(&session.runtime)?.pool().allocate(size)?;
        *pointer = allocation.as_ptr();
        session.allocations.0.write().insert(pointer.addr(), Arc::new(allocation));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_free(pointer: *mut c_void) -> Status {
    status("atmi_free", || {
        let freed = Session::current()?.allocations.0.write().remove(&pointer.addr());
        if freed.is_none() && !pointer.is_null() {
            let reason = format!("{pointer:?} is not from atmi_malloc, or has been freed already");
            return Err(Error::NotFound(reason));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_memcpy(to: *mut c_void, from: *const c_void, size: usize) -> Status {
    status("atmi_memcpy", || {
        let session = Session::current()?;
        // SAFETY: the header's terms.
        let copy = unsafe { plan(&session, to, from, size) }?;
        copy()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_memcpy_async(
    parameters: Option<&CopyParameters>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> u64 {
    task_handle("atmi_memcpy_async", || {
        let (session, parameters) = (Session::current()?, required("cparm", parameters)?);
        // SAFETY: the header's terms.
        let (request, copy) =
            unsafe { (parameters.request(&session)?, plan(&session, to, from, size)?) };
        request.conclude(&session, request.describe(&session)?.name("atmi_memcpy").spawn(copy)?)
    })
}
