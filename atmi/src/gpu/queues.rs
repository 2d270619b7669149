//! The queues of all GPUs, and the ready kernels that wait for room in them, under one lock.
//!
//! A kernel is submitted only after all the kernels that it waits for, so queues cannot wait for
//! each other in a cycle. A queue is stuck for good if its first kernel has faulted, or waits for
//! one that has. Its HSA queue is then replaced, and the kernels that can still run are submitted
//! again.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use offlane_hsa::{Agent, Signal};
use smallvec::SmallVec;

use super::Limits;
use super::queue::{GpuQueue, InFlight};
use super::slots::SignalSlots;
use crate::call::GpuCall;
use crate::scheduler::{Scheduler, node};
use crate::service::Services;
use crate::work::Job;
use crate::{Cause, DependencyMode, Result, State, Task};

/// More queues than this only take turns on the hardware.
const DEFAULT_QUEUES: usize = 8;

/// Kernels that are over, by node. Each node still waits for one event.
pub(crate) type Ended = SmallVec<[(u32, Box<GpuCall>); 2]>;

/// What has changed since the monitor was last told.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) accepted: usize,
    /// Something waits for a kernel.
    pub(super) is_urgent: bool,
    /// A queue has a new first kernel.
    pub(super) has_new_head: bool,
}

struct GpuState {
    agent: Agent,
    queues: Vec<GpuQueue>,
    /// Ready kernels that wait for a slot, or for room in a queue.
    backlog: VecDeque<(Task, Box<GpuCall>)>,
}

pub(super) struct GpuQueues {
    /// These are dropped before the slots, since the slots' signals must outlive the queues.
    gpus: Vec<GpuState>,
    slots: SignalSlots,
    /// In barrier mode, the slot of each kernel in flight.
    slot_of_task: Option<HashMap<Task, usize>>,
    scratch: Vec<u8>,
    pub(super) changes: Changes,
    /// Set to zero to wake the monitor.
    pub(super) wakeup: Arc<Signal>,
}

impl GpuState {
    /// The queue for a kernel: one that ends with a kernel that it waits for, or else the emptiest.
    fn choose_queue(&self, call: &GpuCall, awaited: &[usize]) -> Option<usize> {
        if awaited.is_empty()
            && let Some(idle) = self.queues.iter().position(|queue| queue.in_flight.is_empty())
        {
            return Some(idle);
        }
        let fits = |(_, queue): &(usize, &GpuQueue)| queue.fits(call, awaited.len());
        let load = |(_, queue): &(usize, &GpuQueue)| match queue.in_flight.back() {
            Some(last) if awaited.binary_search(&last.slot).is_ok() => 0,
            _ => 1 + queue.in_flight.len(),
        };
        self.queues.iter().enumerate().filter(fits).min_by_key(load).map(|(index, _)| index)
    }
}

impl GpuQueues {
    pub(super) fn new(agents: &[Agent], limits: Limits, services: &Arc<Services>) -> Result<Self> {
        let gpu_state = |agent: &Agent| {
            let queues =
                limits.queues.unwrap_or((agent.compute_units() as usize).clamp(1, DEFAULT_QUEUES));
            GpuState {
                agent: agent.clone(),
                queues: (0..queues)
                    .map(|_| GpuQueue::new(agent, limits.queue_size, services))
                    .collect(),
                backlog: VecDeque::new(),
            }
        };
        Ok(Self {
            gpus: agents.iter().map(gpu_state).collect(),
            slots: SignalSlots::new(agents[0].runtime(), limits.signals)?,
            slot_of_task: (limits.mode == DependencyMode::BarrierPacket).then(HashMap::new),
            scratch: Vec::new(),
            changes: Changes::default(),
            wakeup: Arc::new(Signal::new(agents[0].runtime(), 1)?),
        })
    }

    fn queues(&self) -> impl Iterator<Item = &GpuQueue> {
        self.gpus.iter().flat_map(|gpu_state| &gpu_state.queues)
    }

    /// The signal of the first kernel of each queue.
    pub(super) fn heads(&self) -> impl Iterator<Item = &Arc<Signal>> {
        self.queues().filter_map(|queue| Some(&self.slots[queue.in_flight.front()?.slot].signal))
    }

    /// Finds a kernel at either end of a queue that is the node `index`, or is a member of that
    /// join. Returns its slot and its signal, which stay reserved until [`Self::return_signal`].
    pub(super) fn lend_signal(&mut self, index: u32) -> Option<(usize, Arc<Signal>)> {
        let slot = self
            .queues()
            .flat_map(|queue| [queue.in_flight.back(), queue.in_flight.front()])
            .flatten()
            .find_map(|kernel| {
                let own = kernel.task.index();
                (own == index || node(own).join() == Some(index)).then_some(kernel.slot)
            })?;
        self.slots.share(slot);
        Some((slot, self.slots[slot].signal.clone()))
    }

    pub(super) fn return_signal(&mut self, slot: usize) {
        self.slots.give_back(slot);
    }

    /// Takes a ready kernel.
    pub(super) fn accept(
        &mut self,
        scheduler: &Scheduler,
        index: u32,
        call: Box<GpuCall>,
        ended: &mut Ended,
    ) {
        let gpu = call.place.index();
        node(index).enter(State::Ready);
        self.changes.accepted += 1;
        self.gpus[gpu].backlog.push_back((scheduler.handle(index), call));
        self.drain(scheduler, gpu, ended);
    }

    fn drain(&mut self, scheduler: &Scheduler, gpu: usize, ended: &mut Ended) {
        while let Some((task, call)) = self.gpus[gpu].backlog.pop_front() {
            let queue = self.gpus[gpu].choose_queue(&call, &[]).filter(|_| self.slots.has_free());
            let Some(queue) = queue else {
                self.gpus[gpu].backlog.push_front((task, call));
                self.changes.is_urgent = true;
                return;
            };
            match self.slots.take(call.block_size()) {
                Ok(slot) => {
                    if self.dispatch(queue, task, call, slot, SmallVec::new(), ended)
                        && self.slot_of_task.is_some()
                    {
                        self.dispatch_early(
                            scheduler,
                            node(task.index()).successors().collect(),
                            ended,
                        );
                    }
                }
                Err(error) => {
                    blame(task, &call, Cause::Refused(Box::new(error)));
                    ended.push((task.index(), call));
                }
            }
        }
    }

    /// Submits the `candidates` that wait only for kernels in flight, and then their successors.
    ///
    /// No candidate can finish meanwhile, because the caller or a kernel in flight still holds it
    /// back.
    pub(super) fn dispatch_early(
        &mut self,
        scheduler: &Scheduler,
        mut candidates: Vec<u32>,
        ended: &mut Ended,
    ) {
        while let Some(index) = candidates.pop().filter(|_| self.slots.has_free()) {
            let this = node(index);
            if this.state() != State::Waiting {
                continue;
            }
            let mut contents = this.contents.lock();
            let (None, Some(Job::Gpu(call))) =
                (contents.error.as_ref().map(drop), &mut contents.job)
            else {
                continue;
            };
            // Its output must follow that of its predecessors, which the host prints when it
            // completes them.
            if call.prints() {
                continue;
            }
            let Some(awaited) = self.awaited_by(scheduler, call) else { continue };
            let Some(queue) = self.gpus[call.place.index()].choose_queue(call, &awaited) else {
                continue;
            };
            let Ok(slot) = self.slots.take(call.block_size()) else { continue };
            let Some(Job::Gpu(call)) = contents.job.take_if(|_| this.postpone()) else {
                self.slots.give_back(slot);
                continue;
            };
            drop(contents);
            this.enter(State::Ready);
            self.changes.accepted += 1;
            if self.dispatch(queue, scheduler.handle(index), call, slot, awaited, ended) {
                candidates.extend(this.successors());
            }
        }
    }

    /// The slots of a kernel's predecessors, in order, if each is in flight or has succeeded.
    fn awaited_by(
        &self,
        scheduler: &Scheduler,
        call: &mut GpuCall,
    ) -> Option<SmallVec<[usize; 2]>> {
        let slot_of_task = self.slot_of_task.as_ref()?;
        let is_under_way = |task: &Task| {
            slot_of_task.contains_key(task) || matches!(scheduler.outcome(*task), Some(Ok(())))
        };
        // Going on from the last obstacle keeps the cost linear in the number of predecessors.
        call.under_way +=
            call.after[call.under_way..].iter().take_while(|it| is_under_way(it)).count();
        if call.under_way < call.after.len() || !call.after.iter().all(is_under_way) {
            return None;
        }
        let mut awaited: SmallVec<_> =
            call.after.iter().filter_map(|it| slot_of_task.get(it).copied()).collect();
        awaited.sort_unstable();
        awaited.dedup();
        Some(awaited)
    }

    /// Says whether the kernel is now in flight.
    fn dispatch(
        &mut self,
        queue: usize,
        task: Task,
        call: Box<GpuCall>,
        slot: usize,
        awaited: SmallVec<[usize; 2]>,
        ended: &mut Ended,
    ) -> bool {
        let this = node(task.index());
        this.enter(State::Running);
        awaited.iter().for_each(|&slot| self.slots.share(slot));
        // The signal of a kernel that launches tasks does not say that those have ended.
        self.slot_of_task
            .as_mut()
            .filter(|_| !call.enqueues())
            .map(|slot_of_task| slot_of_task.insert(task, slot));
        self.changes.is_urgent |= this.is_watched() || this.is_awaited() || call.enqueues();
        self.submit(
            queue,
            InFlight { task, call, slot, awaited, is_timed: this.is_watched() },
            ended,
        )
    }

    fn submit(&mut self, queue: usize, kernel: InFlight, ended: &mut Ended) -> bool {
        let queue = &mut self.gpus[kernel.call.place.index()].queues[queue];
        if let Err(error) = queue.submit(&kernel, &mut self.slots, &mut self.scratch) {
            blame(kernel.task, &kernel.call, Cause::Refused(Box::new(error)));
            self.complete(kernel, false, ended);
            return false;
        }
        self.changes.has_new_head |= queue.in_flight.is_empty();
        queue.push(kernel);
        true
    }

    fn complete(&mut self, kernel: InFlight, has_run: bool, ended: &mut Ended) {
        self.slots[kernel.slot].is_dead = !has_run;
        self.slot_of_task.as_mut().map(|slot_of_task| slot_of_task.remove(&kernel.task));
        kernel.awaited.iter().chain([&kernel.slot]).for_each(|&slot| self.slots.give_back(slot));
        ended.push((kernel.task.index(), kernel.call));
    }

    /// Collects the kernels that are over, and fills the room that they leave.
    pub(super) fn poll(&mut self, scheduler: &Scheduler, ended: &mut Ended) {
        for gpu in 0..self.gpus.len() {
            for queue in 0..self.gpus[gpu].queues.len() {
                if !self.gpus[gpu].queues[queue].in_flight.is_empty() {
                    self.poll_queue(gpu, queue, ended);
                }
            }
        }
        (0..self.gpus.len()).for_each(|gpu| self.drain(scheduler, gpu, ended));
    }

    fn complete_signalled(&mut self, gpu: usize, queue: usize, ended: &mut Ended) {
        while let Some(kernel) =
            self.gpus[gpu].queues[queue].pop_if(|it| self.slots[it.slot].signal.load() < 1)
        {
            if kernel.is_timed {
                self.time(&kernel, gpu, queue);
            }
            self.complete(kernel, true, ended);
            self.changes.has_new_head = true;
        }
    }

    fn poll_queue(&mut self, gpu: usize, queue: usize, ended: &mut Ended) {
        self.complete_signalled(gpu, queue, ended);
        let this = &self.gpus[gpu].queues[queue];
        let mut fault = this.in_flight.front().and_then(|_| this.fault());
        if fault.is_some() {
            // Check again, since a kernel may have finished between the last check and the fault.
            self.complete_signalled(gpu, queue, ended);
        }
        let queues = &mut self.gpus[gpu].queues;
        let awaits_failed =
            |slots: &SignalSlots, it: &InFlight| it.awaited.iter().any(|&slot| slots[slot].is_dead);
        if fault.is_none()
            && !queues[queue].in_flight.front().is_some_and(|it| awaits_failed(&self.slots, it))
        {
            return;
        }
        for kernel in queues[queue].destroy() {
            if let Some(fault) = fault.take() {
                blame(kernel.task, &kernel.call, fault.of(&kernel.call));
                self.complete(kernel, false, ended);
            } else if awaits_failed(&self.slots, &kernel) {
                // Its error comes with the end of the task that it waits for.
                self.complete(kernel, false, ended);
            } else {
                self.submit(queue, kernel, ended);
            }
        }
    }

    /// Replaces the times at which the host saw a kernel start and end with the GPU's own.
    fn time(&self, kernel: &InFlight, gpu: usize, queue: usize) {
        let agent = &self.gpus[gpu].agent;
        let span = self.slots[kernel.slot].signal.dispatch_time(agent);
        let clocks = (agent.runtime().now(), offlane_os::clock::now());
        if let Some(extras) = &mut node(kernel.task.index()).contents.lock().extras {
            extras.queue = Some((gpu as u8, queue as u8));
            if let (Some(times), Ok(span), (Ok(theirs), ours)) = (&mut extras.times, span, clocks) {
                // The clocks were not read at quite the same moment.
                let convert =
                    |time| ours.saturating_sub(theirs.saturating_sub(time)).max(times.started);
                (times.started, times.ended) = (convert(span.start), convert(span.end));
            }
        }
    }
}

#[cold]
fn blame(task: Task, call: &GpuCall, cause: Cause) {
    let this = node(task.index());
    let error = crate::Error::failed(this.contents.lock().name().unwrap_or(call.name()), cause);
    this.fail(error);
}
