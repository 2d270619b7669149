//! Analyses of running kernels.
//!
//! An [`Instrument`] is given to a dispatch. When a function is translated, the instrument says
//! which [`Hooks`] it wants at each instruction, and the other instructions cost it nothing. For
//! each work-group it makes an [`Observer`], whose methods those hooks call. Observers can read all
//! of a wave's state and change none of it, so any number can run together.

mod context;
mod count;
mod hooks;
mod observer;
mod view;

pub(crate) use context::Requests;
pub use context::{Context, DryRun};
pub(crate) use count::{access_counting_step, counting_step};
pub(crate) use hooks::Marks;
pub use hooks::{Hooks, MOST_INSTRUMENTS, Selector, Site};
pub use observer::{Event, Instrument, Observer, Position};
pub use view::WaveView;
