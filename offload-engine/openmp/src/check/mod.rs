//! Finding the mistakes in a program's mappings, and explaining them.
//!
//! Under `offlane check` each device has a [`Checker`](checker::Checker) in the host, which places its blocks, compares the
//! host's copies with snapshots, and words the findings. Its other half, in the [`device`], closes the pages
//! where an access could be wrong, and steps through those that come. Invariants:
//! - A correct program computes what it would without the checker, and its kernels run side by side.
//! - What the checker cannot afford, or cannot tell from machine code, may hide a finding. It should not
//!   invent one.
//! - The host never trusts the program's memory to be there, and never writes to it.

mod bounds;
mod canaries;
mod checker;
pub(crate) mod device;
mod events;
mod explain;
mod host;
mod launch;
mod marks;
mod placement;
mod protocol;
mod snapshot;
mod stack;
mod termination;
mod tracked;
mod variables;
mod writes;
mod x86_64;

pub(crate) use bounds::note_unified;
pub(crate) use canaries::{CANARY_MARGIN, Canaries};
pub(crate) use events::observer;
pub(crate) use host::fault::explain_faults;
pub(crate) use host::memory::Probing;
pub(crate) use termination::{at_exit, explain_crash, record_refusal};
pub(crate) use variables::{registered, unregistered};
