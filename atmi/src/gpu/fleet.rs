//! Every GPU's lanes and backlog, under one lock.
//!
//! A kernel is submitted after all that it waits for, so lanes cannot wait for each other in a circle.
//! A lane whose first kernel has faulted, or waits for one that has, is stuck for good and runs
//! nothing. Its queue is replaced, without the kernels that can no longer run.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use offlane_hsa::{Agent, Signal};
use smallvec::SmallVec;

use super::Limits;
use super::lane::{Flight, Lane};
use super::slots::Slots;
use crate::call::GpuCall;
use crate::scheduler::{Scheduler, node};
use crate::service::Services;
use crate::work::Job;
use crate::{Cause, DependencyMode, Result, State, Task};

/// More queues than this only take turns on the hardware.
const DEFAULT_LANES: usize = 8;

/// Kernels that are over, by node. Each node still waits for one event.
pub(crate) type Ended = SmallVec<[(u32, Box<GpuCall>); 2]>;

/// What has happened since the last look.
#[derive(Default)]
pub(super) struct News {
    pub(super) accepted: usize,
    /// Something waits for a kernel.
    pub(super) is_urgent: bool,
    /// A lane has a new first kernel.
    pub(super) has_new_head: bool,
}

struct Station {
    agent: Agent,
    lanes: Vec<Lane>,
    /// Ready kernels that wait for a slot, or for room in a lane.
    backlog: VecDeque<(Task, Box<GpuCall>)>,
}

pub(super) struct Fleet {
    /// Before the slots, since their signals must outlive the queues.
    stations: Vec<Station>,
    slots: Slots,
    /// In barrier mode, the slot of each kernel in flight.
    flying: Option<HashMap<Task, usize>>,
    scratch: Vec<u8>,
    pub(super) news: News,
    /// Set to zero to wake the monitor.
    pub(super) bell: Arc<Signal>,
}

impl Station {
    /// The lane for a kernel: one that ends with a kernel that it waits for, or else the emptiest.
    fn choose_lane(&self, call: &GpuCall, awaited: &[usize]) -> Option<usize> {
        if awaited.is_empty()
            && let Some(idle) = self.lanes.iter().position(|lane| lane.flights.is_empty())
        {
            return Some(idle);
        }
        let fits = |(_, lane): &(usize, &Lane)| lane.fits(call, awaited.len());
        let load = |(_, lane): &(usize, &Lane)| match lane.flights.back() {
            Some(last) if awaited.binary_search(&last.slot).is_ok() => 0,
            _ => 1 + lane.flights.len(),
        };
        self.lanes.iter().enumerate().filter(fits).min_by_key(load).map(|(index, _)| index)
    }
}

impl Fleet {
    pub(super) fn new(agents: &[Agent], limits: Limits, services: &Arc<Services>) -> Result<Self> {
        let station = |agent: &Agent| {
            let lanes =
                limits.queues.unwrap_or((agent.compute_units() as usize).clamp(1, DEFAULT_LANES));
            Station {
                agent: agent.clone(),
                lanes: (0..lanes).map(|_| Lane::new(agent, limits.queue_size, services)).collect(),
                backlog: VecDeque::new(),
            }
        };
        Ok(Self {
            stations: agents.iter().map(station).collect(),
            slots: Slots::new(agents[0].runtime(), limits.signals)?,
            flying: (limits.mode == DependencyMode::BarrierPacket).then(HashMap::new),
            scratch: Vec::new(),
            news: News::default(),
            bell: Arc::new(Signal::new(agents[0].runtime(), 1)?),
        })
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.stations.iter().flat_map(|station| &station.lanes)
    }

    /// The signal of the first kernel of each lane.
    pub(super) fn heads(&self) -> impl Iterator<Item = &Arc<Signal>> {
        self.lanes().filter_map(|lane| Some(&self.slots[lane.flights.front()?.slot].signal))
    }

    /// The slot and the signal of a kernel at an end of a lane that is, or is counted by, a node.
    pub(super) fn lend_signal(&mut self, index: u32) -> Option<(usize, Arc<Signal>)> {
        let slot = self
            .lanes()
            .flat_map(|lane| [lane.flights.back(), lane.flights.front()])
            .flatten()
            .find_map(|flight| {
                let own = flight.task.index();
                (own == index || node(own).join() == Some(index)).then_some(flight.slot)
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
        self.news.accepted += 1;
        self.stations[gpu].backlog.push_back((scheduler.handle(index), call));
        self.drain(scheduler, gpu, ended);
    }

    fn drain(&mut self, scheduler: &Scheduler, gpu: usize, ended: &mut Ended) {
        while let Some((task, call)) = self.stations[gpu].backlog.pop_front() {
            let lane = self.stations[gpu].choose_lane(&call, &[]).filter(|_| self.slots.has_free());
            let Some(lane) = lane else {
                self.stations[gpu].backlog.push_front((task, call));
                self.news.is_urgent = true;
                return;
            };
            match self.slots.take(call.block_size()) {
                Ok(slot) => {
                    if self.take_off(lane, task, call, slot, SmallVec::new(), ended)
                        && self.flying.is_some()
                    {
                        self.fly_early(scheduler, node(task.index()).successors().collect(), ended);
                    }
                }
                Err(error) => {
                    blame(task, &call, Cause::Refused(Box::new(error)));
                    ended.push((task.index(), call));
                }
            }
        }
    }

    /// Submits those of `candidates` that wait only for kernels in flight, and then their successors.
    /// The caller or such a kernel keeps each candidate from finishing.
    pub(super) fn fly_early(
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
            // Its text must follow that of its predecessors, which the host prints as it ends them.
            if call.prints() {
                continue;
            }
            let Some(awaited) = self.awaited_by(scheduler, call) else { continue };
            let Some(lane) = self.stations[call.place.index()].choose_lane(call, &awaited) else {
                continue;
            };
            let Ok(slot) = self.slots.take(call.block_size()) else { continue };
            let Some(Job::Gpu(call)) = contents.job.take_if(|_| this.postpone()) else {
                self.slots.give_back(slot);
                continue;
            };
            drop(contents);
            this.enter(State::Ready);
            self.news.accepted += 1;
            if self.take_off(lane, scheduler.handle(index), call, slot, awaited, ended) {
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
        let flying = self.flying.as_ref()?;
        let is_under_way = |task: &Task| {
            flying.contains_key(task) || matches!(scheduler.outcome(*task), Some(Ok(())))
        };
        // Going on from the last obstacle keeps the cost linear in the number of predecessors.
        call.under_way +=
            call.after[call.under_way..].iter().take_while(|it| is_under_way(it)).count();
        if call.under_way < call.after.len() || !call.after.iter().all(is_under_way) {
            return None;
        }
        let mut awaited: SmallVec<_> =
            call.after.iter().filter_map(|it| flying.get(it).copied()).collect();
        awaited.sort_unstable();
        awaited.dedup();
        Some(awaited)
    }

    /// Says whether the kernel is now in flight.
    fn take_off(
        &mut self,
        lane: usize,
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
        self.flying.as_mut().filter(|_| !call.enqueues()).map(|flying| flying.insert(task, slot));
        self.news.is_urgent |= this.is_watched() || this.is_awaited() || call.enqueues();
        self.submit(lane, Flight { task, call, slot, awaited, is_timed: this.is_watched() }, ended)
    }

    fn submit(&mut self, lane: usize, flight: Flight, ended: &mut Ended) -> bool {
        let lane = &mut self.stations[flight.call.place.index()].lanes[lane];
        if let Err(error) = lane.submit(&flight, &mut self.slots, &mut self.scratch) {
            blame(flight.task, &flight.call, Cause::Refused(Box::new(error)));
            self.land(flight, false, ended);
            return false;
        }
        self.news.has_new_head |= lane.flights.is_empty();
        lane.push(flight);
        true
    }

    fn land(&mut self, flight: Flight, has_run: bool, ended: &mut Ended) {
        self.slots[flight.slot].is_dead = !has_run;
        self.flying.as_mut().map(|flying| flying.remove(&flight.task));
        flight.awaited.iter().chain([&flight.slot]).for_each(|&slot| self.slots.give_back(slot));
        ended.push((flight.task.index(), flight.call));
    }

    /// Collects the kernels that are over, and fills the room that they leave.
    pub(super) fn poll(&mut self, scheduler: &Scheduler, ended: &mut Ended) {
        for gpu in 0..self.stations.len() {
            for lane in 0..self.stations[gpu].lanes.len() {
                if !self.stations[gpu].lanes[lane].flights.is_empty() {
                    self.poll_lane(gpu, lane, ended);
                }
            }
        }
        (0..self.stations.len()).for_each(|gpu| self.drain(scheduler, gpu, ended));
    }

    fn land_signalled(&mut self, gpu: usize, lane: usize, ended: &mut Ended) {
        while let Some(flight) =
            self.stations[gpu].lanes[lane].pop_if(|it| self.slots[it.slot].signal.load() < 1)
        {
            if flight.is_timed {
                self.time(&flight, gpu, lane);
            }
            self.land(flight, true, ended);
            self.news.has_new_head = true;
        }
    }

    fn poll_lane(&mut self, gpu: usize, lane: usize, ended: &mut Ended) {
        self.land_signalled(gpu, lane, ended);
        let this = &self.stations[gpu].lanes[lane];
        let mut fault = this.flights.front().and_then(|_| this.fault());
        if fault.is_some() {
            // Only what has not signalled by the time of a fault never will.
            self.land_signalled(gpu, lane, ended);
        }
        let lanes = &mut self.stations[gpu].lanes;
        let is_doomed =
            |slots: &Slots, it: &Flight| it.awaited.iter().any(|&slot| slots[slot].is_dead);
        if fault.is_none()
            && !lanes[lane].flights.front().is_some_and(|it| is_doomed(&self.slots, it))
        {
            return;
        }
        for flight in lanes[lane].scrap() {
            if let Some(fault) = fault.take() {
                blame(flight.task, &flight.call, fault.of(&flight.call));
                self.land(flight, false, ended);
            } else if is_doomed(&self.slots, &flight) {
                // Its error comes with the end of the task that it waits for.
                self.land(flight, false, ended);
            } else {
                self.submit(lane, flight, ended);
            }
        }
    }

    /// Replaces the times at which the host saw a kernel start and end with the GPU's own.
    fn time(&self, flight: &Flight, gpu: usize, lane: usize) {
        let agent = &self.stations[gpu].agent;
        let span = self.slots[flight.slot].signal.dispatch_time(agent);
        let clocks = (agent.runtime().now(), offlane_os::clock::now());
        if let Some(extras) = &mut node(flight.task.index()).contents.lock().extras {
            extras.lane = Some((gpu as u8, lane as u8));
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
