//! The state of one wave, and how a step names parts of it.

mod slot;
mod stop;
mod vector_file;
mod wave;

pub(crate) use slot::{ScalarSource, Slot};
pub(crate) use stop::{Outcome, Stop};
pub(crate) use vector_file::{Spares, Table, WORKSPACE_SIZE};
pub(crate) use wave::{EXEC, M0, MODE, SCC, Wave};
