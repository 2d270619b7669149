//! The scheduler. Each live task has a *node*, which counts down its unfinished predecessors.
//!
//! A task has a node only from its launch to its end, so memory use follows the number of live
//! tasks. If a handle's node has been reused, its task has ended, and only failures are remembered
//! after that. Nothing here recurses along dependencies, and a dependency costs neither a lock nor
//! an allocation.

mod children;
mod cycle;
mod exit;
mod failures;
mod held;
mod join;
mod launch;
mod local;
mod node;
mod pool;
mod slab;
mod steps;
mod wait;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use offlane_channel::{Doorbell, Futex, Waiter};
use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use join::Members;
pub(crate) use launch::{Request, Start};
pub(crate) use local::Local;
pub(crate) use node::{Contents, Extras, node};
pub(crate) use steps::Steps;
pub(crate) use worker::{current_scheduler, current_task};

use self::node::{JOIN, NODES, ON_CPU, SLEEPER};
use crate::enqueue::KernelTypes;
use crate::error::discard;
use crate::gpu::Gpus;
use crate::task::TAGS;
use crate::work::Job;
use crate::{Error, Result, State, Task};

/// Nodes that have become ready, and that the current thread has yet to deal with.
pub(crate) type Ready = SmallVec<[u32; 8]>;

pub(crate) struct Scheduler {
    /// Stored in its tasks' handles, to tell them from those of another scheduler.
    tag: u32,
    pool: pool::Pool,
    pub(crate) gpus: Gpus,
    pub(crate) kernel_types: KernelTypes,
    pub(crate) is_traced: bool,
    failures: failures::Failures,
    held: Mutex<HashMap<Task, held::Hold>>,
    /// Rung when a task that a thread sleeps on has finished.
    finished: Doorbell,
    waiter: Waiter,
    exit: exit::Marks,
}

impl Scheduler {
    pub(crate) fn start(
        workers: usize,
        gpus: Gpus,
        kernel_types: KernelTypes,
        is_traced: bool,
    ) -> Result<Arc<Self>> {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let scheduler = Arc::new(Self {
            tag: TAGS.start + STARTED.fetch_add(1, Relaxed) % TAGS.len() as u32,
            pool: pool::Pool::new(workers),
            gpus,
            kernel_types,
            is_traced,
            failures: Default::default(),
            held: Mutex::default(),
            finished: Doorbell::default(),
            waiter: Waiter::default(),
            exit: exit::Marks::default(),
        });
        let started = (0..workers).try_for_each(|_| scheduler.add_worker());
        started.and_then(|()| Gpus::watch(&scheduler)).inspect_err(|_| scheduler.stop())?;
        exit::enlist(&scheduler);
        Ok(scheduler)
    }

    pub(crate) fn workers(&self) -> usize {
        self.pool.size
    }

    /// Whether this is one of its workers, or its monitor.
    pub(crate) fn owns_this_thread(&self) -> bool {
        Local::with(|local| local.worker_of(self).is_some()) || self.gpus.is_monitor()
    }

    /// The handle of the task in a live node.
    #[inline]
    pub(crate) fn handle(&self, index: u32) -> Task {
        Task::new(self.tag, node(index).generation(), index)
    }

    /// Refuses a handle that this scheduler cannot have given out.
    #[inline]
    fn check(&self, task: Task) -> Result<()> {
        let is_past = |node: &node::Node| task.generation() <= node.generation();
        let is_ours = task.tag() == self.tag && task.generation() % 2 == 1;
        if is_ours && NODES.get(task.index()).is_some_and(is_past) {
            return Ok(());
        }
        Err(Error::UnknownTask(task))
    }

    /// How a task has ended, if it has.
    #[inline]
    pub(crate) fn outcome(&self, task: Task) -> Option<Result<()>> {
        (node(task.index()).generation() != task.generation()).then(|| self.remembered(task))
    }

    #[inline]
    fn remembered(&self, finished: Task) -> Result<()> {
        if !node(finished.index()).has_seen_failure.load(Relaxed) {
            return Ok(());
        }
        self.failures.get(finished).map_or(Ok(()), Err)
    }

    pub(crate) fn state(&self, task: Task) -> Result<State> {
        self.check(task)?;
        // Read first, since the node may go on to another task.
        let state = node(task.index()).state();
        Ok(self.outcome(task).map_or(state, |outcome| State::after(outcome.is_ok())))
    }

    /// A failure that no wait has reported. Each is given only once.
    pub(crate) fn unreported_failure(&self) -> Option<Error> {
        self.failures.take_unreported()
    }

    /// Prints a failure that no result will report any more.
    fn tell_of_unreported_failure(&self) {
        if let Some(failure) = self.unreported_failure() {
            offlane_report::tell(format_args!("no wait has reported that {failure}"));
        }
    }

    /// Notes that a group has reported the failures that it has had.
    pub(crate) fn forget(&self, members: &Members) {
        self.failures.retire(members.id);
    }

    /// Notes that `count` of the events that a node waits for have happened.
    #[inline]
    pub(crate) fn release(&self, local: &Local, index: u32, count: u64) {
        if node(index).count_down(count) {
            self.schedule(local, &mut Ready::from_slice(&[index]), false);
        }
    }

    /// Queues, dispatches or finishes each ready node. If asked, it keeps one CPU task for the
    /// caller to run.
    #[inline]
    fn schedule(&self, local: &Local, ready: &mut Ready, keep_one: bool) -> Option<u32> {
        let mut kept = None;
        while let Some(index) = ready.pop() {
            if !node(index).is(ON_CPU) {
                self.advance(local, index, ready);
            } else if keep_one && kept.is_none() {
                kept = Some(index);
            } else {
                self.enqueue(local, index);
            }
        }
        kept
    }

    /// Dispatches a ready kernel, or finishes a node that has nothing left to do.
    fn advance(&self, local: &Local, index: u32, ready: &mut Ready) {
        let mut contents = node(index).contents.lock();
        if contents.error.is_none()
            && let Some(Job::Gpu(call)) = contents.job.take()
        {
            drop(contents);
            node(index).rearm();
            let refused = self.gpus.dispatch(self, index, call);
            return ready.extend(
                refused.into_iter().map(|(index, _)| index).filter(|&it| node(it).count_down(1)),
            );
        }
        let Contents { job, extras, error } = std::mem::take(&mut *contents);
        drop((contents, job));
        if let Some(join) = self.finish(local, index, extras, error, ready)
            && node(join).count_down(1)
        {
            ready.push(join);
        }
    }

    /// Ends a task and counts down its successors. Counting down its join is left to the caller.
    #[inline]
    fn finish(
        &self,
        local: &Local,
        index: u32,
        extras: Option<Box<Extras>>,
        error: Option<Box<Error>>,
        ready: &mut Ready,
    ) -> Option<u32> {
        let this = node(index);
        let join = this.join();
        if let Some(mut extras) = extras {
            extras.note(State::after(error.is_none()));
            if self.is_traced {
                extras.trace(self, index);
            }
            discard(extras);
        }
        if let Some(error) = &error {
            self.remember(index, error);
        }
        let (edges, is_reusable) = this.close();
        for (edge, target) in edges {
            local.give_edge(edge);
            if target == SLEEPER {
                self.finished.ring(&Futex);
                continue;
            }
            error.iter().for_each(|error| pass_on(error, target));
            if node(target).count_down(1) {
                ready.push(target);
            }
        }
        if is_reusable {
            local.give_node(index);
        }
        join
    }

    #[cold]
    fn remember(&self, index: u32, error: &Error) {
        let this = node(index);
        self.failures.insert(self.handle(index), this.group.load(Relaxed), error.clone());
        this.has_seen_failure.store(true, Relaxed);
        this.join().into_iter().for_each(|join| pass_on(error, join));
    }
}

/// Fails a node because one of its predecessors has failed. A join keeps the original error, for
/// its group to report.
#[cold]
fn pass_on(error: &Error, target: u32) {
    let target = node(target);
    target.fail(match error.failure().cloned() {
        Some(cause) if target.is(JOIN) => Error::Failed(cause),
        Some(cause) => Error::Skipped(cause),
        None => error.clone(),
    });
}
