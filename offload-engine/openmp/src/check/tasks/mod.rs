//! Finding the races of directives that have `nowait`, from what the program has promised about their order.
//!
//! libomp runs such a directive as a task. The [`tool`] learns of tasks, dependences and waits, and the
//! [`graph`] keeps the tasks that nothing has waited for. Their copies are watched by the
//! [monitor](super::monitor), and their [`effects`] are compared with those of each later [`directive`].
//!
//! What is found must not depend on who runs first. So a task's creator waits until the task has mapped its
//! data, and a directive waits for the unordered tasks that use its data. Both are schedules that OpenMP allows.

mod directive;
mod effects;
mod graph;
mod tool;

pub(crate) use directive::Directive;
pub(super) use directive::{deferred, examined};
pub(super) use effects::{Actor, Effect, Side};
pub(super) use tool::level;
pub(crate) use tool::{Tool, tool};
