//! *Followers*: tasks that have been created, but not activated, and that depend on other such
//! tasks.
//!
//! AMD's ATMI runs a follower whether or not it is activated, so programs activate only the roots
//! of a graph. Here a follower is held until the program begins a wait that may need it.

use atmi::{Result, Runtime, State, Task};
use foldhash::HashSet;
use parking_lot::Mutex;

/// At least this many of the latest released followers are remembered, and about twice that at most.
const REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Followers(Mutex<Sets>);

#[derive(Default)]
struct Sets {
    held: HashSet<Task>,
    /// The followers that a wait has activated, in two generations with the newer first. The
    /// program may still activate each of them once.
    released: [HashSet<Task>; 2],
}

impl Followers {
    /// Notes a task that has been created to wait for `before`.
    pub(crate) fn note(&self, runtime: &Runtime, task: Task, before: &[u64]) {
        let is_held = |&it: &u64| matches!(runtime.state(Task::from_raw(it)), Ok(State::Created));
        if before.iter().any(is_held) {
            self.0.lock().held.insert(task);
        }
    }

    pub(crate) fn activate(&self, runtime: &Runtime, task: Task) -> Result<()> {
        let mut sets = self.0.lock();
        sets.held.remove(&task);
        if sets.released.iter_mut().any(|set| set.remove(&task)) {
            return Ok(());
        }
        drop(sets);
        runtime.activate(task)
    }

    /// Activates the followers that a wait for `task` may need, or all of them if it is `None`.
    #[inline]
    pub(crate) fn release_for(&self, runtime: &Runtime, task: Option<Task>) {
        if task.is_some_and(|task| runtime.state(task).is_ok_and(|it| it > State::Waiting)) {
            return;
        }
        let mut sets = self.0.lock();
        let held = std::mem::take(&mut sets.held);
        if !held.is_empty() && sets.released[0].len() >= REMEMBERED {
            sets.released[1] = std::mem::take(&mut sets.released[0]);
        }
        sets.released[0].extend(&held);
        drop(sets);
        // A task that has already been failed as never activated is refused, and the wait reports
        // that.
        held.into_iter().for_each(|task| _ = runtime.activate(task));
    }
}
