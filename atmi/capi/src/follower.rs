//! Created tasks that come after other created ones.
//!
//! AMD's ATMI runs such a *follower* whether it is activated or not, so programs activate only the
//! roots of a graph. Here a follower is held until the program begins a wait that may need it.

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
    /// Those that a wait has activated. The program may still do so once. The newer set is first.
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

    /// Comes before a wait for `task`, or for many.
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
        // One that has been given up for lost is refused, and its wait says so.
        held.into_iter().for_each(|task| _ = runtime.activate(task));
    }
}
