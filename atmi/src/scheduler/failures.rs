//! The errors of tasks that have ended. Nothing else is kept of a task after its end.
//!
//! An error is kept until its group has reported it, and after that until many later errors have
//! displaced it. Then one bit remains, so a task that has failed is never taken to have succeeded.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::Members;
use crate::{Cause, Error, Task};

/// How many errors are kept after they have been reported. Failed tasks and skipped tasks each have
/// this limit.
const KEPT_ERRORS: usize = 1 << 16;

#[derive(Default)]
struct Tables {
    errors: HashMap<Task, Error>,
    by_group: HashMap<u64, Vec<Task>>,
    /// Those that have been reported, the oldest first: the failed, and the skipped.
    retired: [VecDeque<Task>; 2],
    /// A bit for each task whose error has been dropped, by [`place_of`].
    forgotten: HashMap<(u32, u32), u64>,
}

/// The word and the bit for a task. Nodes are reused at once, so a word covers successive
/// generations of one node.
fn place_of(task: Task) -> ((u32, u32), u64) {
    let life = task.generation() / 2;
    ((task.index(), life / u64::BITS), 1 << (life % u64::BITS))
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
        if Members::is_for_children(group) {
            // The task of the kernel that asked for it fails too, and is reported in its place.
            return age(tables, vec![task]);
        }
        tables.by_group.entry(group).or_default().push(task);
        self.has_groups.store(true, Relaxed);
    }

    #[cold]
    pub(super) fn get(&self, task: Task) -> Option<Error> {
        let (tables, (word, bit)) = (self.tables.lock(), place_of(task));
        let has_failed = || tables.forgotten.get(&word).is_some_and(|bits| bits & bit != 0);
        let forgotten = || Error::failed(&format!("{:#x}", task.to_raw()), Cause::Forgotten);
        tables.errors.get(&task).cloned().or_else(|| has_failed().then(forgotten))
    }

    /// Returns a failure that no wait has reported, unless its task was simply never activated. All
    /// failures then count as reported.
    pub(super) fn take_unreported(&self) -> Option<Error> {
        let tables = self.tables.lock();
        let roots = tables.by_group.values().flatten().filter_map(|it| tables.errors[it].failure());
        let unreported = roots.filter(|it| !it.is_reported.swap(true, Relaxed));
        let unreported = unreported.filter(|it| !matches!(it.cause, Cause::NeverActivated));
        unreported.reduce(|first, _| first).cloned().map(Error::Failed)
    }

    /// Notes that the failures of a group so far have been reported, or the first for them all.
    pub(super) fn retire(&self, group: u64) {
        if !self.has_groups.load(Relaxed) {
            return;
        }
        let mut tables = self.tables.lock();
        let tasks = tables.by_group.remove(&group).unwrap_or_default();
        tasks.iter().for_each(|task| tables.errors[task].note_reported());
        self.has_groups.store(!tables.by_group.is_empty(), Relaxed);
        age(tables, tasks);
    }
}

/// Adds `tasks` to the retired ones, and drops the errors of the oldest.
fn age(mut tables: MutexGuard<'_, Tables>, tasks: Vec<Task>) {
    let (Tables { errors, retired, forgotten, .. }, mut dropped) = (&mut *tables, Vec::new());
    for task in tasks {
        let queue = &mut retired[usize::from(matches!(errors[&task], Error::Skipped(_)))];
        queue.push_back(task);
        for oldest in queue.drain(..queue.len().saturating_sub(KEPT_ERRORS)) {
            let (word, bit) = place_of(oldest);
            *forgotten.entry(word).or_default() |= bit;
            dropped.push(errors.remove(&oldest));
        }
    }
    // The destructor of a task's error may use the runtime.
    drop((tables, dropped));
}

#[test]
fn of_the_oldest_reported_failures_only_the_cause_is_forgotten() {
    let (failures, task) =
        (Failures::default(), |life: usize| Task::new(1, 2 * life as u32 + 1, 7));
    failures.insert(task(0), 1, Error::Stopped);
    (2..KEPT_ERRORS + 3).for_each(|life| failures.insert(task(life), 2, Error::Stopped));
    failures.retire(2);
    let outcomes = [0, 1, 2, 3].map(|life| failures.get(task(life)));
    let [Some(Error::Stopped), None, Some(Error::Failed(old)), Some(Error::Stopped)] = outcomes
    else {
        panic!("{outcomes:?}");
    };
    assert!(matches!(old.cause, Cause::Forgotten));
}
