//! *Held* tasks, which wait for the program: tasks that have been created but not activated, and
//! empty templates.
//!
//! Nothing that depends on a held task can finish. So while the table of held tasks is locked,
//! every node that can be reached from it stays alive, and can be searched. Only filling a template
//! can create a cycle.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::node::{DOWNSTREAM, node};
use super::{Local, Members, Request, Scheduler};
use crate::{Cause, Error, Result, State, Task};

pub(super) struct Hold {
    is_template: bool,
    /// The thread that made it, unless that was a worker.
    maker: Weak<()>,
}

impl Scheduler {
    pub(crate) fn template(&self, local: &Local) -> Result<Task> {
        local.reserve(1, 0)?;
        let index = local.take_node();
        let task = Task::new(self.tag, node(index).open(DOWNSTREAM, 1), index);
        node(index).group.store(0, Relaxed);
        self.hold(local, task, true);
        Ok(task)
    }

    pub(super) fn hold(&self, local: &Local, task: Task, is_template: bool) {
        let maker = match local.worker_of(self) {
            Some(_) => Weak::new(),
            None => Arc::downgrade(local.life.get_or_init(Arc::default)),
        };
        self.held.lock().insert(task, Hold { is_template, maker });
    }

    pub(crate) fn activate(&self, local: &Local, task: Task) -> Result<()> {
        self.check(task)?;
        let mut held = self.held.lock();
        match held.get(&task) {
            Some(Hold { is_template: false, .. }) => held.remove(&task),
            Some(_) => return Err(refuse(task, "is a template; fill it instead")),
            None => return Err(refuse(task, "is active already")),
        };
        drop(held);
        node(task.index()).enter(State::Waiting);
        self.gpus.dispatch_early(self, local, task.index());
        self.release(local, task.index(), 1);
        Ok(())
    }

    /// Takes a template for a launch, and counts it into the group.
    pub(super) fn claim(
        &self,
        local: &Local,
        members: &Members,
        template: Task,
        request: &mut Request,
    ) -> Result<Task> {
        self.check(template)?;
        let mut held = self.held.lock();
        if !held.get(&template).is_some_and(|hold| hold.is_template) {
            return Err(refuse(template, "is not a template, or has been filled already"));
        }
        let mut roll = members.roll.lock();
        request.after.extend(roll.last);
        // Another empty template comes after nothing, which spares most searches.
        let is_empty = |task: &Task| held.get(task).is_some_and(|hold| hold.is_template);
        let suspects = request.after.iter().filter(|&task| *task == template || !is_empty(task));
        if !self.leading_to(&[template], suspects).is_empty() {
            return Err(Error::Cycle(format!("{template} would have to finish before it starts")));
        }
        held.remove(&template);
        roll.last = members.is_ordered.then_some(template);
        node(template.index()).join.store(members.add_member(&mut roll, local), Relaxed);
        Ok(template)
    }

    /// Fails the held tasks that `awaited` depends on, or all held tasks, unless another thread may
    /// still start them. Returns whether any thread is waiting for a held task.
    pub(super) fn abandon(&self, local: &Local, awaited: Option<Task>) -> bool {
        let mut held = self.held.lock();
        let any = has_sleeper(held.keys()) || (awaited.is_none() && !held.is_empty());
        let is_ours =
            |maker: Arc<()>| local.life.get().is_some_and(|life| Arc::ptr_eq(life, &maker));
        let orphans = held
            .iter()
            .filter(|(_, it)| awaited.is_none() || it.maker.upgrade().is_none_or(is_ours));
        let mut orphans: Vec<_> = orphans.map(|(task, _)| *task).collect();
        if let Some(awaited) = awaited {
            orphans = self.leading_to(&orphans, [&awaited]);
        }
        orphans.iter().for_each(|task| drop(held.remove(task)));
        drop(held);
        for task in orphans {
            let this = node(task.index());
            let name = this.contents.lock().name().unwrap_or("template").to_owned();
            this.fail(Error::failed(&name, Cause::NeverActivated));
            self.release(local, task.index(), 1);
        }
        any
    }

    /// Those of the held `sources` that one of `targets` is, or comes after.
    fn leading_to<'a>(
        &self,
        sources: &[Task],
        targets: impl IntoIterator<Item = &'a Task>,
    ) -> Vec<Task> {
        let targets: Vec<_> =
            targets.into_iter().filter(|it| self.outcome(**it).is_none()).collect();
        if targets.is_empty() {
            return Vec::new();
        }
        let mut before: HashMap<_, _> = sources.iter().map(|it| (it.index(), Vec::new())).collect();
        let mut stack: Vec<_> = before.keys().copied().collect();
        while let Some(index) = stack.pop() {
            for next in node(index).successors().chain(node(index).join()) {
                before
                    .entry(next)
                    .or_insert_with(|| {
                        stack.push(next);
                        Vec::new()
                    })
                    .push(index);
            }
        }
        // If a target has finished meanwhile, its node may have been reused by a task that the
        // search found.
        let targets = targets.into_iter().filter(|it| self.outcome(**it).is_none());
        stack.extend(targets.map(|task| task.index()));
        let mut leading = HashSet::new();
        while let Some(index) = stack.pop() {
            leading.insert(index);
            stack.extend(before.remove(&index).into_iter().flatten());
        }
        sources.iter().copied().filter(|task| leading.contains(&task.index())).collect()
    }
}

/// Whether a thread sleeps on one of the held `sources`, or on a task that comes after one.
fn has_sleeper<'a>(sources: impl Iterator<Item = &'a Task>) -> bool {
    let mut stack: Vec<_> = sources.map(|task| task.index()).collect();
    let mut seen = HashSet::new();
    while let Some(this) = stack.pop().map(node) {
        if this.has_sleeper() {
            return true;
        }
        stack.extend(this.successors().chain(this.join()).filter(|&next| seen.insert(next)));
    }
    false
}

fn refuse(task: Task, reason: &str) -> Error {
    Error::Invalid(format!("{task} {reason}"))
}
