//! A sink's shared functions and variables. Each stays in a list until it can be bound, which needs
//! the heap or the host's entry for it.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use myo_shim::Heap;
use myo_shim::raw::{self, Kind};
use offlane_myo_common::argument::{Name, PointerCell, required, table};
use offlane_myo_common::thunks::{Thunks, Wrapper};
use offlane_myo_common::{Result, Status, guard};
use parking_lot::Mutex;

enum Unbound {
    Function { function: Wrapper, wrapper: Wrapper, thunk: Option<PointerCell> },
    Variable(PointerCell),
}

static UNBOUND: Mutex<Vec<(Vec<u8>, Unbound)>> = Mutex::new(Vec::new());

/// Whether that list has anything, so that a call need not take its lock.
static ANY_UNBOUND: AtomicBool = AtomicBool::new(false);

impl Unbound {
    /// Says whether it could be bound yet.
    fn bind(&self, heap: Heap, name: &[u8]) -> Result<bool> {
        match *self {
            Self::Function { function, wrapper, thunk } => {
                let address =
                    Thunks::get()?.bind(name, function as usize, Some(wrapper))?.address();
                thunk.inspect(|slot| slot.set(address));
                Ok(true)
            }
            Self::Variable(slot) => {
                let entry = raw::find(heap, Kind::Variable, name);
                Ok(entry.map(|entry| slot.set(entry.contents(heap)[0] as usize)).is_some())
            }
        }
    }
}

/// Binds whatever can be. An entry that fails is dropped.
#[inline]
pub(crate) fn bind() -> Result {
    if ANY_UNBOUND.load(Acquire) { register(Vec::new()) } else { Ok(()) }
}

fn register(entries: Vec<(Vec<u8>, Unbound)>) -> Result {
    let (mut unbound, mut outcome) = (UNBOUND.lock(), Ok(()));
    unbound.extend(entries);
    if let Ok(heap) = Heap::get() {
        unbound.retain(|(name, entry)| {
            entry.bind(heap, name).inspect_err(|&status| outcome = Err(status)) == Ok(false)
        });
    }
    ANY_UNBOUND.store(!unbound.is_empty(), Release);
    outcome
}

/// Binds what was registered before the heap came, or while it did.
pub(crate) fn bind_after_joining() -> Result {
    Thunks::get().and_then(|_| register(Vec::new()))
}

/// `MyoiTargetSharedFptrEntry`.
#[repr(C)]
struct FunctionEntry {
    name: Name,
    function: Option<Wrapper>,
    wrapper: Option<Wrapper>,
    thunk: Option<PointerCell>,
}

impl FunctionEntry {
    fn read(&self) -> Result<(Vec<u8>, Unbound)> {
        let function = required(self.function.or(self.wrapper), "a shared function")?;
        let (wrapper, thunk) = (self.wrapper.unwrap_or(function), self.thunk);
        Ok((self.name.get()?.into(), Unbound::Function { function, wrapper, thunk }))
    }
}

/// `MyoiMicSharedVarEntry`.
#[repr(C)]
struct VariableEntry {
    name: Name,
    pointer: Option<PointerCell>,
}

impl VariableEntry {
    fn read(&self) -> Result<(Vec<u8>, Unbound)> {
        let slot = required(self.pointer, "the address of a shared variable's pointer")?;
        Ok((self.name.get()?.into(), Unbound::Variable(slot)))
    }
}

#[unsafe(no_mangle)]
extern "C" fn myoiRemoteFuncRegister(function: Option<Wrapper>, name: Name) -> Status {
    guard(|| register(vec![FunctionEntry { name, function, wrapper: None, thunk: None }.read()?]))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoiTargetFptrTableRegister(
    first: *const FunctionEntry,
    count: c_int,
    _sorted: c_int,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes `count` entries.
        let entries = unsafe { table(first, count) }?.iter().take_while(|it| !it.name.is_null());
        register(entries.map(FunctionEntry::read).collect::<Result<_>>()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn myoiVarRegister(pointer: Option<PointerCell>, name: Name) -> Status {
    guard(|| register(vec![VariableEntry { name, pointer }.read()?]))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoiMicVarTableRegister(first: *const VariableEntry, count: c_int) -> Status {
    guard(|| {
        // SAFETY: the caller passes `count` entries.
        let entries = unsafe { table(first, count) }?.iter().take_while(|it| !it.name.is_null());
        register(entries.map(VariableEntry::read).collect::<Result<_>>()?)
    })
}
