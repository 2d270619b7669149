//! Objects that clients know by a number. No number is used twice, even after a shut-down.

use std::sync::Arc;

use hsa_sys::hsa_status_t;
use offlane_ffi::{Counter, HandleKind};

/// The live objects of one kind. `UNKNOWN` is the error for any other number.
pub(crate) type Handles<T, const UNKNOWN: hsa_status_t> =
    offlane_ffi::Handles<Arc<T>, Kind<UNKNOWN>>;

pub(crate) struct Kind<const UNKNOWN: hsa_status_t>;

impl<const UNKNOWN: hsa_status_t> HandleKind for Kind<UNKNOWN> {
    type Error = hsa_status_t;

    fn issue() -> u64 {
        fresh()
    }

    fn unknown(_: u64) -> hsa_status_t {
        UNKNOWN
    }
}

/// A number that no object of any kind has had.
pub(crate) fn fresh() -> u64 {
    static COUNTER: Counter = Counter::starting_at(1 << 32);
    COUNTER.issue()
}
