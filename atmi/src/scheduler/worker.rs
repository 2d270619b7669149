//! The worker threads, which run CPU tasks.
//!
//! After finishing a task, a worker runs one of its successors directly. It pushes the others on
//! its own deque, from which idle workers steal. It subtracts finished tasks from their join's
//! count in one step, when it moves to another join's task or runs out of work.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;

use crossbeam_deque::Steal;
use offlane_thread::{Thread, USER_STACK_BYTES};

use super::node::node;
use super::pool::{Entry, Item};
use super::steps::Run;
use super::{Contents, Local, Members, Ready, Scheduler};
use crate::error::discard;
use crate::work::Job;
use crate::{Cause, Error, Result, State, Task};

/// A search lasts about as long as waking a sleeper takes.
const SEARCH_ROUNDS: u32 = 24;

/// Looking less often leaves the launcher its cache lines, and lets tasks gather.
const SPINS_PER_ROUND: u32 = 64;

#[derive(Clone, Copy)]
struct Running {
    node: u32,
    /// The worker's count of pushes when the task started. Anything that is pushed later descends
    /// from the task.
    pushes: u64,
}

pub(super) struct Worker {
    pub(super) scheduler: Arc<Scheduler>,
    deque: crossbeam_deque::Worker<Entry>,
    pushes: Cell<u64>,
    running: Cell<Option<Running>>,
    /// A join, and how many of its members this worker has finished but not yet subtracted from its
    /// count.
    uncounted: Cell<(u32, u64)>,
}

/// The task that this thread is running.
pub(crate) fn current_task() -> Option<Task> {
    Local::with(|local| {
        let worker = local.worker.get()?;
        Some(worker.scheduler.handle(worker.running.get()?.node))
    })
}

/// The scheduler that this thread works for.
pub(crate) fn current_scheduler() -> Option<Arc<Scheduler>> {
    Local::with(|local| Some(local.worker.get()?.scheduler.clone()))
}

impl Scheduler {
    pub(super) fn add_worker(self: &Arc<Self>) -> Result<()> {
        let (scheduler, pool) = (self.clone(), &self.pool);
        pool.threads.fetch_add(1, SeqCst);
        let live = move || Local::with(|local| Worker::live(local, scheduler));
        let handle = Thread::start_guarded(c"atmi-worker", USER_STACK_BYTES, live);
        let handle = handle.map_err(|error| {
            pool.threads.fetch_sub(1, SeqCst);
            Error::Start(format!(
                "cannot start a worker thread: {error}; ask for fewer, or raise `ulimit -v`"
            ))
        })?;
        let mut handles = pool.handles.lock();
        handles.retain(|handle| !handle.is_finished());
        handles.push(handle);
        Ok(())
    }

    /// Offers a ready CPU task to the workers.
    #[inline]
    pub(super) fn enqueue(&self, local: &Local, index: u32) {
        node(index).enter(State::Ready);
        self.offer(local, Item::Node(index));
    }

    #[inline]
    pub(super) fn offer(&self, local: &Local, item: Item) {
        match local.worker_of(self) {
            Some(worker) => worker.push(item),
            None => self.pool.injector.push(Entry { item, order: 0 }),
        }
        self.pool.notify();
    }
}

impl Worker {
    fn live(local: &Local, scheduler: Arc<Scheduler>) {
        super::exit::WORKER_OF.set(scheduler.tag);
        let this = local.worker.get_or_init(|| Self {
            scheduler,
            deque: crossbeam_deque::Worker::new_lifo(),
            pushes: Cell::new(0),
            running: Cell::new(None),
            uncounted: Cell::new((0, 0)),
        });
        let (pool, id) = (&this.scheduler.pool, thread::current().id());
        pool.stealers.write().push((id, this.deque.stealer()));
        while let Some(entry) = this.deque.pop().or_else(|| this.find(local)) {
            this.run_item(local, entry.item, true);
        }
        pool.stealers.write().retain(|(owner, _)| *owner != id);
        pool.threads.fetch_sub(1, SeqCst);
    }

    /// The join of the running task, if that belongs to the group.
    #[inline]
    pub(super) fn join_in(&self, members: &Members) -> Option<u32> {
        let running = node(self.running.get()?.node);
        running.join().filter(|_| running.group.load(Relaxed) == members.id)
    }

    /// Runs a task that descends from the running one, if there is one. Any other task might be
    /// waiting for the running one.
    pub(super) fn help(&self, local: &Local) -> bool {
        let (Some(running), Some(entry)) = (self.running.get(), self.deque.pop()) else {
            return false;
        };
        if entry.order <= running.pushes {
            self.deque.push(entry);
            self.scheduler.pool.notify();
            return false;
        }
        self.run_item(local, entry.item, false);
        self.settle(local);
        true
    }

    #[inline]
    fn push(&self, item: Item) {
        self.pushes.update(|pushes| pushes + 1);
        self.deque.push(Entry { item, order: self.pushes.get() });
    }

    /// Runs an item. If asked, it then runs one of its successors, and one of that one's, and so
    /// on.
    #[inline]
    fn run_item(&self, local: &Local, item: Item, go_on: bool) {
        match item {
            Item::Node(mut index) => {
                while let Some(next) = self.run(local, index, go_on) {
                    index = next;
                }
            }
            Item::Step { run, step } => self.run_steps(local, run, step, go_on),
            Item::Roots { run, start, mut end } => {
                // Thieves get the largest half.
                while end - start > 1 {
                    let middle = start.midpoint(end);
                    self.push(Item::Roots { run, start: middle, end });
                    self.scheduler.pool.notify();
                    end = middle;
                }
                self.run_steps(local, run, run.roots[start as usize], go_on);
            }
        }
    }

    #[inline]
    fn run_steps(&self, local: &Local, run: &'static Run<'static>, first: u32, go_on: bool) {
        if self.uncounted.get().0 != run.join {
            self.settle(local);
        }
        let (outer, mut ready, mut next, mut count) =
            (self.running.get(), Ready::new(), Some(first), 0);
        while let Some(step) = next {
            self.running.set(Some(Running { node: run.join, pushes: self.pushes.get() }));
            run.steps.run(step, &mut ready);
            count += 1;
            next = if go_on { ready.pop() } else { None };
            if !ready.is_empty() {
                ready.drain(..).for_each(|step| self.push(Item::Step { run, step }));
                self.scheduler.pool.notify();
            }
        }
        self.running.set(outer);
        self.uncounted.set((run.join, self.uncounted.get().1 + count));
    }

    /// Runs a task. If asked, it returns a successor that has become ready.
    #[inline]
    fn run(&self, local: &Local, index: u32, keep_one: bool) -> Option<u32> {
        let (this, scheduler) = (node(index), &*self.scheduler);
        if this.join() != Some(self.uncounted.get().0) {
            self.settle(local);
        }
        let Contents { job, mut extras, mut error } = std::mem::take(&mut *this.contents.lock());
        if let Some(Job::Cpu(mut body)) = job {
            let outer =
                self.running.replace(Some(Running { node: index, pushes: self.pushes.get() }));
            if error.is_none() {
                this.set_state(State::Running);
                extras.iter_mut().for_each(|extras| extras.note(State::Running));
                let cause = Cause::of(|| body.run());
                let name = extras.as_ref().and_then(|extras| extras.name.as_deref());
                error = cause
                    .map(|it| Box::new(Error::failed(name.unwrap_or_else(|| body.name()), it)));
            }
            // What a skipped closure has captured may panic as it is dropped.
            discard(body);
            self.running.set(outer);
        }
        let mut ready = Ready::new();
        if let Some(join) = scheduler.finish(local, index, extras, error, &mut ready) {
            // A nested task flushes its own count, so any that is left belongs to this join.
            self.uncounted.set((join, self.uncounted.get().1 + 1));
        }
        scheduler
            .schedule(local, &mut ready, keep_one)
            .inspect(|&next| node(next).enter(State::Ready))
    }

    #[inline]
    fn settle(&self, local: &Local) {
        let (join, count) = self.uncounted.replace((0, 0));
        if count > 0 {
            self.scheduler.release(local, join, count);
        }
    }

    /// Looks elsewhere for work, and sleeps while there is none. `None` ends the thread.
    fn find(&self, local: &Local) -> Option<Entry> {
        let pool = &self.scheduler.pool;
        if let Some(entry) = self.steal() {
            return Some(entry);
        }
        self.settle(local);
        pool.start_searching();
        loop {
            for round in 0..SEARCH_ROUNDS {
                if let Some(entry) = self.deque.pop().or_else(|| self.steal()) {
                    pool.stop_searching();
                    return Some(entry);
                }
                (0..SPINS_PER_ROUND).for_each(|_| std::hint::spin_loop());
                if round % 4 == 3 {
                    thread::yield_now();
                }
            }
            if pool.surplus.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).is_ok() {
                pool.stop_searching();
                return None;
            }
            if !pool.sleep() {
                return None;
            }
        }
    }

    fn steal(&self) -> Option<Entry> {
        let pool = &self.scheduler.pool;
        let attempt = || {
            pool.injector.steal_batch_and_pop(&self.deque).or_else(|| {
                let stealers = pool.stealers.read();
                // Each worker starts its search at a different victim, so that they do not all
                // steal from one.
                let (early, late) = stealers.split_at(self.pushes.get() as usize % stealers.len());
                late.iter().chain(early).map(|(_, stealer)| stealer.steal()).collect()
            })
        };
        let entry =
            std::iter::repeat_with(attempt).find(|it: &Steal<_>| !it.is_retry())?.success()?;
        if !self.deque.is_empty() {
            pool.notify();
        }
        Some(entry)
    }
}
