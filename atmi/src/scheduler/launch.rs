//! Launching a task: giving it a node, adding it to a group, and linking it to its predecessors.
//!
//! Everything that can fail comes first. The node's count starts higher than its number of edges,
//! so it cannot become ready before the launch has finished.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::node::{DOWNSTREAM, ON_CPU, WATCHED, node};
use super::{Extras, Local, Members, Scheduler, pass_on};
use crate::work::Job;
use crate::{Error, Result, State, Task};

/// How a task begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Start {
    #[default]
    Now,
    OnActivation,
    /// At once, under the handle of a template.
    As(Task),
}

#[derive(Default)]
pub(crate) struct Request {
    pub(crate) after: SmallVec<[Task; 4]>,
    pub(crate) extras: Option<Box<Extras>>,
    pub(crate) start: Start,
}

impl Scheduler {
    /// The task's join keeps its group from finishing until the job has been dropped.
    #[inline]
    pub(crate) fn launch(
        &self,
        local: &Local,
        members: &Members,
        request: &mut Request,
        mut job: Job<'static>,
    ) -> Result<Task> {
        if self.pool.is_stopped() {
            return Err(Error::Stopped);
        }
        self.exit.note_launch(|| local.worker_of(self).is_some());
        job.check(self)?;
        request.after.iter().try_for_each(|&task| self.check(task))?;
        local.reserve(2, request.after.len() + 1)?;
        let (task, mut flags) = match request.start {
            Start::As(template) => (self.claim(local, members, template, request)?, DOWNSTREAM),
            _ => self.admit(local, members, request),
        };
        let (index, after) = (task.index(), &request.after[..]);
        let this = node(index);
        let is_kernel = matches!(job, Job::Gpu(_));
        flags |= if is_kernel { 0 } else { ON_CPU };
        let is_held = request.start == Start::OnActivation;
        let extras = self.prepare(request.extras.take(), after, &mut job, is_held);
        flags |= if extras.as_ref().is_some_and(|it| it.times.is_some()) { WATCHED } else { 0 };
        this.flags.store(flags, Relaxed);
        this.group.store(members.id, Relaxed);
        this.pending.store(after.len() as u64 + 1, Relaxed);
        let mut contents = this.contents.lock();
        (contents.job, contents.extras) = (Some(job), extras);
        drop(contents);
        if !is_held {
            this.set_state(State::Waiting);
        }
        let linked = after.iter().filter(|&&before| self.link(local, before, index)).count();
        let unlinked = (after.len() - linked) as u64;
        if linked > 0 {
            self.gpus.watch_closely();
        }
        if is_held {
            this.count_down(unlinked);
            self.hold(local, task, false);
        } else {
            if is_kernel && linked > 0 {
                self.gpus.dispatch_early(self, local, index);
            }
            self.release(local, index, unlinked + 1);
        }
        Ok(task)
    }

    /// Opens a node and counts it into the group. Also returns its flags so far.
    #[inline]
    fn admit(&self, local: &Local, members: &Members, request: &mut Request) -> (Task, u8) {
        let index = local.take_node();
        let is_downstream =
            |task: &Task| node(task.index()).is(DOWNSTREAM) && self.outcome(*task).is_none();
        // Until it has all its edges, a search for cycles must assume that it could depend on
        // anything.
        let task = Task::new(self.tag, node(index).open(DOWNSTREAM, 1), index);
        let mut flags = if request.after.iter().any(is_downstream) { DOWNSTREAM } else { 0 };
        let parent = local.worker_of(self).and_then(|worker| worker.join_in(members));
        let join = match parent {
            // Whatever waits for the parent's group then waits for the child too.
            Some(join) if flags == 0 && !members.is_ordered => {
                node(join).pending.fetch_add(1, Relaxed);
                join
            }
            _ => {
                let mut roll = members.roll.lock();
                if members.is_ordered {
                    flags |=
                        if roll.last.as_ref().is_some_and(is_downstream) { DOWNSTREAM } else { 0 };
                    request.after.extend(roll.last.replace(task));
                }
                members.add_member(&mut roll, local)
            }
        };
        node(index).join.store(join, Relaxed);
        (task, flags)
    }

    #[inline]
    fn prepare(
        &self,
        mut extras: Option<Box<Extras>>,
        after: &[Task],
        job: &mut Job<'_>,
        is_held: bool,
    ) -> Option<Box<Extras>> {
        if self.is_traced {
            let extras = extras.get_or_insert_default();
            extras.name.get_or_insert_with(|| job.name().to_owned().into());
            (extras.times, extras.after) = (Some(Default::default()), after.into());
        }
        if let Some(extras) = &mut extras {
            extras.note(if is_held { State::Created } else { State::Waiting });
        }
        if let Job::Gpu(call) = job {
            self.gpus.prepare(call, after);
        }
        extras
    }

    /// Makes the node `target` wait for `before`, with a reserved edge, unless that has finished.
    #[inline]
    pub(super) fn link(&self, local: &Local, before: Task, target: u32) -> bool {
        let list = node(before.index());
        let linked = local.offer_edge(|edge| list.push(before.generation(), edge, target));
        if !linked && let Err(error) = self.remembered(before) {
            pass_on(&error, target);
        }
        linked
    }
}
