//! The handles of COI's objects. One counter serves all kinds, so they cannot be confused.

use offlane_coi_common::Status;
use offlane_ffi::{Counter, HandleKind, Handles};

/// What C sees as an opaque pointer.
pub(crate) type Handle = u64;

/// The live objects of one kind.
pub(crate) type Table<T> = Handles<T, Coi>;

/// No small integer and no valid pointer is a handle.
pub(crate) static HANDLES: Counter = Counter::starting_at(0x0c01 << 48);

pub(crate) struct Coi;

impl HandleKind for Coi {
    type Error = Status;

    fn issue() -> Handle {
        HANDLES.issue()
    }

    fn unknown(_: Handle) -> Status {
        Status::InvalidHandle
    }
}
