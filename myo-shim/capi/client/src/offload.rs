//! The entry points that a compiler calls for `_Cilk_shared` and `_Cilk_offload`.
//!
//! They initialise the library themselves. Where the original ended the process on an error, these
//! explain it and return it.

use std::alloc::Layout;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use myo_shim::{Arena, Error, Ownership, raw};
use offlane_myo_common::argument::{Procedure, required};
use offlane_myo_common::loops::{Body, Index, Loop};
use offlane_myo_common::protocol::Operation;
use offlane_myo_common::thunks::Thunks;
use offlane_myo_common::{Result, Status, guard, guard_or, heap};

use crate::calls::{Callee, Reserved, call};
use crate::lifecycle;
use crate::tables::{self, FunctionEntry, VariableEntry};

/// `MYO_OFFLOAD_HOST` and `MYO_OFFLOAD_FAILED`.
const HOST: c_int = -1;
const FAILED: c_int = -2;

/// A copy of the entries before the one whose first field is null.
///
/// # Safety
/// `first` is null, or points to a table that has such an end.
unsafe fn entries<T: Copy>(first: *const T) -> Vec<T> {
    let places = (0..).map(|index| first.wrapping_add(index));
    // SAFETY: the caller's promise. Of the last entry, only the first field is read.
    unsafe {
        places
            .take_while(|it| !it.is_null() && it.cast::<usize>().read() != 0)
            .map(|it| it.read())
            .collect()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_myoRegisterTables(
    initialisers: *const Procedure,
    variables: *const VariableEntry,
    functions: *const FunctionEntry,
) -> Status {
    // SAFETY: each table has its end, and until now a variable's address is its allocator.
    guard(|| unsafe {
        let (allocators, functions) = (entries(variables), entries(functions));
        if allocators.is_empty() && functions.is_empty() {
            return Ok(());
        }
        for entry in allocators {
            let allocator = std::mem::transmute::<usize, Option<Procedure>>(entry.address);
            required(allocator, "a shared variable's allocator")?();
        }
        tables::register(&functions)?;
        entries(initialisers).iter().for_each(|initialise| initialise());
        // Read again, since each allocator has replaced itself with the address.
        tables::propagate(&entries(variables))
    })
}

#[unsafe(no_mangle)]
extern "C" fn __offload_myoIsAvailable(number: c_int) -> c_int {
    guard_or(FAILED, || {
        lifecycle::start()?;
        let Some((index, device)) = lifecycle::choose(number)? else { return Ok(HOST) };
        device.reservations.fetch_add(1, Relaxed);
        Ok(index as c_int)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __offload_myoiRemoteIThunkCall(
    thunk: usize,
    argument: usize,
    index: c_int,
) -> Status {
    guard(|| {
        let device = lifecycle::start().and_then(|()| Reserved::device(index))?;
        // The call's own reservation takes over from that of `__offload_myoIsAvailable`.
        let _ =
            device.0.reservations.fetch_update(Relaxed, Relaxed, |count| Some(count.max(2) - 1));
        call(&device.0, Operation::Call, Callee::thunk(thunk)?, argument)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __offload_myoFini() {
    lifecycle::myoiLibFini();
}

/// The arena for the closures of loops. No device allocates in it, so a device's death cannot
/// poison it. Debug mode does not protect it.
fn arena_for_loops() -> Result<Arena> {
    static ARENA: OnceLock<Result<Arena>> = OnceLock::new();
    *ARENA
        .get_or_init(|| Ok(heap()?.arena(Ownership::Ours).inspect(|&arena| raw::exempt(arena))?))
}

/// The object that a loop's body is given.
struct Closure {
    object: *mut c_void,
    size: c_int,
    copy: Option<extern "C" fn(*mut c_void, *mut c_void)>,
}

/// # Safety
/// The closure's object has its size.
unsafe fn offload<I: Index>(
    number: c_int,
    closure: Closure,
    body: Option<Body<I>>,
    [iterations, grain]: [I; 2],
) -> Result {
    let mut work = Loop { body: required(body, "a loop's body")?, iterations, grain };
    let size =
        usize::try_from(closure.size).ok().filter(|&size| size == 0 || !closure.object.is_null());
    let size = size.ok_or_else(|| {
        Error::Invalid(format!("{:p} is no closure of {} bytes", closure.object, closure.size))
    })?;
    lifecycle::start()?;
    let Some((_, device)) = lifecycle::choose(number)? else {
        work.run(closure.object);
        return Ok(());
    };
    let (device, thunks, address) = (Reserved::new(device), Thunks::get()?, work.body as usize);
    let thunk = thunks.at(address).or_else(|| thunks.leading_to(address));
    let thunk = thunk.ok_or_else(|| Error::Unknown(format!("shared function at {address:#x}")))?;

    // The closure comes straight after the loop, and is aligned as the strictest vectors are.
    const CLOSURE_AT: usize = 64;
    let layout =
        Layout::from_size_align(CLOSURE_AT + size, CLOSURE_AT).map_err(|_| Status::OutOfMemory)?;
    let block = arena_for_loops()?.allocate(layout)?;
    // SAFETY: the thunk leads to the body. The block has room for both parts, and is freed only once
    // the device has finished with it or died.
    unsafe {
        work.body = std::mem::transmute::<usize, Body<I>>(thunk.address());
        let copy = block.add(CLOSURE_AT).cast::<c_void>();
        let argument = copy.cast::<Loop<I>>().sub(1);
        argument.write(work);
        match closure.copy {
            Some(construct) => construct(copy.as_ptr(), closure.object),
            None => copy.as_ptr().copy_from_nonoverlapping(closure.object, size),
        }
        let outcome =
            call(&device.0, Operation::Call, Callee::Named(I::FUNCTION), argument.addr().get());
        outcome.and(heap()?.free(block).map_err(Status::from))
    }
}

macro_rules! loops {
    ($($name:ident: $index:ty,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            size: c_int,
            copy: Option<extern "C" fn(*mut c_void, *mut c_void)>,
            number: c_int,
            body: Option<Body<$index>>,
            object: *mut c_void,
            iterations: $index,
            grain: $index,
        ) -> Status {
            // SAFETY: the header asks the same of the caller.
            guard(|| unsafe { offload(number, Closure { object, size, copy }, body, [iterations, grain]) })
        }
    )*};
}

loops! {
    __intel_cilk_for_32_offload: u32,
    __intel_cilk_for_64_offload: u64,
}
