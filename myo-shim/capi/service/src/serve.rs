//! The run function that answers the host.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::slice;

use myo_shim::Heap;
use myo_shim::raw::{self, Step};
use offlane_myo_common::loops::{Index, Loop};
use offlane_myo_common::protocol::{Operation, Outcome, Request};
use offlane_myo_common::thunks::Thunks;
use offlane_myo_common::{Result, guard, guard_or};

use crate::{lifecycle, tables};

#[unsafe(no_mangle)]
unsafe extern "C" fn offlane_myo_serve(
    _count: u32,
    _buffers: *const c_void,
    _lengths: *const c_void,
    message: *const u8,
    length: u16,
    reply: *mut u8,
    room: u16,
) {
    guard(|| {
        // SAFETY: only the client calls this, always with a message and with room for a reply.
        let (message, reply) = unsafe {
            (
                slice::from_raw_parts(message, length.into()),
                slice::from_raw_parts_mut(reply, room.into()),
            )
        };
        let Some((request, rest)) = Request::split(message) else { return Ok(()) };
        reply[0] = match request.operation {
            Operation::Handshake => return shake_hands(rest, reply),
            Operation::BindVariables => tables::bind().map_or(Outcome::Failed, |()| Outcome::Done),
            _ => guard_or(Outcome::Failed, || call(request, rest)),
        } as u8;
        Ok(())
    });
}

fn shake_hands(step: &[u8], reply: &mut [u8]) -> Result {
    // SAFETY: the client sends only what `Step::encode` gives it.
    reply.iter_mut().zip(unsafe { Step::answer(step) }).for_each(|(to, byte)| *to = byte);
    if Heap::get().is_err() {
        return Ok(());
    }
    let bound = tables::bind_after_joining();
    lifecycle::announce_heap();
    bound
}

fn call(request: Request, name: &[u8]) -> Result<Outcome> {
    let (thunks, argument) = (Thunks::get()?, with_exposed_provenance_mut(request.argument));
    let find = || match request.thunk {
        0 => thunks.named(name)?.wrapper(),
        address => thunks.at(address)?.wrapper(),
    };
    let function = find().or_else(|| {
        lifecycle::await_init(request.operation == Operation::CallAfterInit);
        find()
    });
    // A failure concerns some other entry, and has been reported.
    let _ = tables::bind();
    // The call has already synchronised the two processes, so this matters only in debug mode.
    let _acquired = raw::expose_default_arena(Heap::get()?);
    // SAFETY: the client passes a loop to these two functions.
    let ran = unsafe {
        match (function, name) {
            (Some(function), _) => {
                function(argument);
                true
            }
            (None, u32::FUNCTION) => run_loop::<u32>(thunks, argument),
            (None, u64::FUNCTION) => run_loop::<u64>(thunks, argument),
            (None, _) => false,
        }
    };
    Ok(if ran { Outcome::Done } else { Outcome::Unknown })
}

/// Says whether this process has the loop's body.
///
/// # Safety
/// `argument` points to a loop, with its closure after it.
unsafe fn run_loop<I: Index>(thunks: Thunks, argument: *mut c_void) -> bool {
    // SAFETY: the caller's promise.
    let work = unsafe { argument.cast::<Loop<I>>().read() };
    let body = thunks.at(work.body as usize).and_then(|thunk| thunk.wrapper());
    body.map(|_| work.run(argument.wrapping_byte_add(size_of::<Loop<I>>()))).is_some()
}
