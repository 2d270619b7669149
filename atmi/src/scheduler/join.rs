//! The members of a group, kept as a chain of *joins*.
//!
//! A join is a node that counts down the tasks that were launched while it was open. Waiting for a
//! group, or depending on it, *seals* the open join, which can then be waited for like a task. Each
//! join depends on the one before it, and later tasks go into a new join. So a task can depend on
//! its own group without a cycle.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::node::{DOWNSTREAM, JOIN, node};
use super::{Local, Scheduler};
use crate::{Result, Task};

/// The count of an open join. It is so large that it cannot reach zero, so a launch need not
/// increment it.
const OPEN: u64 = 1 << 62;

/// Set in the id of a group of [a kernel's children](Members::children).
const CHILDREN: u64 = 1 << 63;

#[derive(Debug, Default)]
pub(super) struct Roll {
    open: Option<u32>,
    /// The members of the open join.
    added: u64,
    sealed: Option<Task>,
    /// How many joins there have been.
    opened: u64,
    /// In an ordered group, what the next task follows.
    pub(super) last: Option<Task>,
}

#[derive(Debug)]
pub(crate) struct Members {
    pub(crate) id: u64,
    pub(super) is_ordered: bool,
    pub(super) roll: Mutex<Roll>,
}

impl Members {
    pub(crate) fn new(is_ordered: bool) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(1);
        Self { id: MADE.fetch_add(1, Relaxed), is_ordered, roll: Mutex::default() }
    }

    /// A group for the tasks that a kernel has asked for.
    pub(super) fn children() -> Self {
        let members = Self::new(false);
        Self { id: members.id | CHILDREN, ..members }
    }

    pub(super) fn is_for_children(id: u64) -> bool {
        id & CHILDREN != 0
    }

    /// A number that changes with the first launch after each sealing.
    pub(crate) fn epoch(&self) -> u64 {
        self.roll.lock().opened
    }

    /// Lets the group start afresh once the failure in `join` has been reported.
    pub(crate) fn acknowledge(&self, scheduler: &Scheduler, join: Task) {
        let mut roll = self.roll.lock();
        roll.sealed.take_if(|sealed| *sealed == join);
        roll.last.take_if(|last| scheduler.outcome(*last).is_some());
    }

    /// Counts a new task in, and returns its join. It may take a reserved node.
    #[inline]
    pub(super) fn add_member(&self, roll: &mut MutexGuard<'_, Roll>, local: &Local) -> u32 {
        roll.added += 1;
        roll.open.unwrap_or_else(|| {
            let join = local.take_node();
            node(join).open(JOIN | DOWNSTREAM, OPEN);
            node(join).group.store(self.id, Relaxed);
            roll.opened += 1;
            *roll.open.insert(join)
        })
    }
}

impl Scheduler {
    /// A task that ends when all that have been launched into the group so far have.
    pub(crate) fn seal(&self, local: &Local, members: &Members) -> Result<Option<Task>> {
        local.reserve(0, 1)?;
        let mut roll = members.roll.lock();
        let Some(join) = roll.open.take() else { return Ok(roll.sealed) };
        let (task, added) = (self.handle(join), std::mem::take(&mut roll.added));
        let linked = roll.sealed.replace(task).is_some_and(|before| self.link(local, before, join));
        drop(roll);
        self.release(local, join, OPEN - added - u64::from(linked));
        Ok(Some(task))
    }
}
