//! Finding the mistakes in a program's mappings, and explaining them.
//!
//! Under `offlane check`, each device has a [`Checker`](checker::Checker) in the host, which observes its
//! [mapping events](crate::observer). It places the device's blocks, compares the host's copies with snapshots,
//! and words the findings. Its other half, in the [`device`], closes the pages where an access could be wrong.
//! An access to such a page faults, is checked, and is then carried out, which is called a *step*. The
//! [`monitor`] does the like for the host's own accesses, and [`tasks`] compares directives that have `nowait`.
//!
//! Invariants:
//! - A correct program computes what it would without the checker. Its kernels run side by side, although a
//!   directive may first be held back for a bounded time.
//! - A bound on the cost, or machine code with two readings, may hide a finding. It should not invent one.
//! - The host never trusts the program's memory to be there, and writes to it only as the program would.

mod bounds;
mod canaries;
mod checker;
mod detour;
pub(crate) mod device;
mod events;
mod explain;
mod host;
mod launch;
mod marks;
mod monitor;
mod ordering;
mod placement;
mod protocol;
mod snapshot;
mod stack;
mod task;
mod tasks;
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
pub(crate) use monitor::{Inside, end as end_monitoring};
pub(crate) use tasks::{Directive, Tool, tool};
pub(crate) use termination::{at_exit, explain_crash, record_refusal};
pub(crate) use variables::{registered, unregistered};
