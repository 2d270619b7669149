//! The errors of tasks that have ended, which is all that is kept of any.
//!
//! One is kept while its group can be used, and then until many later ones have pushed it out.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::{Error, Failure, Task};

/// How many failures outlive their scopes.
const AFTERLIFE: usize = 1 << 16;

#[derive(Default)]
struct Tables {
    errors: HashMap<Task, Error>,
    by_group: HashMap<u64, Vec<Task>>,
    /// Those whose group is gone, the oldest first.
    orphans: VecDeque<Task>,
}

#[derive(Default)]
pub(super) struct Failures {
    tables: Mutex<Tables>,
    has_groups: AtomicBool,
}

impl Failures {
    #[cold]
    pub(super) fn insert(&self, task: Task, group: u64, error: Error) {
        let mut tables = self.tables.lock();
        tables.errors.insert(task, error);
        tables.by_group.entry(group).or_default().push(task);
        self.has_groups.store(true, Relaxed);
    }

    #[cold]
    pub(super) fn get(&self, task: Task) -> Option<Error> {
        self.tables.lock().errors.get(&task).cloned()
    }

    /// One that suits, among those of the groups that are not gone.
    pub(super) fn find(&self, suits: impl Fn(&Failure) -> bool) -> Option<Error> {
        let tables = self.tables.lock();
        let mut roots =
            tables.by_group.values().flatten().filter_map(|it| tables.errors[it].failure());
        roots.find(|it| suits(it)).cloned().map(Error::Failed)
    }

    /// Notes that a group, whose tasks have all been waited for, is gone.
    pub(super) fn retire(&self, group: u64) {
        if !self.has_groups.load(Relaxed) {
            return;
        }
        let mut tables = self.tables.lock();
        let Tables { errors, by_group, orphans } = &mut *tables;
        orphans.extend(by_group.remove(&group).into_iter().flatten());
        self.has_groups.store(!by_group.is_empty(), Relaxed);
        let excess = orphans.len().saturating_sub(AFTERLIFE);
        let forgotten: Vec<_> = orphans.drain(..excess).map(|task| errors.remove(&task)).collect();
        // The destructor of a task's error may use the runtime.
        drop((tables, forgotten));
    }
}

#[test]
fn only_the_oldest_failures_of_ended_groups_are_forgotten() {
    let (failures, task) = (Failures::default(), |number| Task::from_raw(number as u64));
    failures.insert(task(0), 1, Error::Stopped);
    (1..AFTERLIFE + 2).for_each(|number| failures.insert(task(number), 2, Error::Stopped));
    failures.retire(2);
    assert_eq!([0, 1, 2].map(|number| failures.get(task(number)).is_some()), [true, false, true]);
}
