//! The host's variables and functions. They go into the heap's directory, where every device looks.

use std::ffi::c_int;
use std::num::NonZeroUsize;

use myo_shim::Error;
use myo_shim::raw::{self, Kind};
use offlane_myo_common::argument::{Name, PointerCell, required, table};
use offlane_myo_common::protocol::{Operation, Request};
use offlane_myo_common::thunks::Thunks;
use offlane_myo_common::{Result, Status, guard, heap};

use crate::device;

/// `MyoiSharedVarEntry`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct VariableEntry {
    pub(crate) name: Name,
    pub(crate) address: usize,
}

impl VariableEntry {
    fn publish(&self) -> Result {
        let (heap, name, address) = (heap()?, self.name.get()?, self.address);
        let about = format!("shared variable `{}`", name.escape_ascii());
        if heap.arena_of(std::ptr::without_provenance::<u8>(address)).is_none() {
            // The variable's allocator function may have called `myoiVarRegister`, and left the
            // entry unchanged.
            let outside = Error::Invalid(format!(
                "the {about} is at {address:#x}; allocate it in the shared heap"
            ));
            return Ok(raw::find(heap, Kind::Variable, name).map(drop).ok_or(outside)?);
        }
        let [known, _] = raw::intern(heap, Kind::Variable, name, address as u64)?.contents(heap);
        if known == address as u64 { Ok(()) } else { Err(Error::Duplicate(about).into()) }
    }
}

/// Sets every device's pointers to these variables before it returns.
pub(crate) fn propagate(entries: &[VariableEntry]) -> Result {
    let entries = entries.iter().take_while(|entry| !entry.name.is_null());
    let outcome = entries.map(VariableEntry::publish).fold(Ok(()), Result::and);
    let message = Request::from(Operation::BindVariables).with(&[]);
    // A dead device has no pointers to set.
    device::all().iter().for_each(|device| _ = device.ask::<1>(&message));
    outcome
}

/// `MyoiHostSharedFptrEntry`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct FunctionEntry {
    name: Name,
    function: Option<NonZeroUsize>,
    thunk: Option<PointerCell>,
}

pub(crate) fn register(entries: &[FunctionEntry]) -> Result {
    entries.iter().take_while(|entry| !entry.name.is_null()).try_for_each(|entry| {
        let function = required(entry.function, "a shared function")?;
        let thunk = Thunks::get()?.bind(entry.name.get()?, function.get(), None)?;
        entry.thunk.inspect(|slot| slot.set(thunk.address()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoiHostVarTablePropagate(
    first: *const VariableEntry,
    count: c_int,
) -> Status {
    // SAFETY: the caller passes `count` entries.
    guard(|| propagate(unsafe { table(first, count) }?))
}

#[unsafe(no_mangle)]
extern "C" fn myoiVarRegister(pointer: Option<PointerCell>, name: Name) -> Status {
    guard(|| {
        let address = required(pointer, "the address of a shared variable's pointer")?.get();
        name.get().and_then(|_| propagate(&[VariableEntry { name, address }]))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoiHostFptrTableRegister(
    first: *const FunctionEntry,
    count: c_int,
    _sorted: c_int,
) -> Status {
    // SAFETY: the caller passes `count` entries. They are copied, since a slot may be in the table.
    guard(|| register(&Vec::from(unsafe { table(first, count) }?)))
}
