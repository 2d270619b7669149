//! Copies of memory, which run at once or when the signals that they depend on reach zero.
//!
//! As on hardware, the copies in one direction of one accelerator run in order. HIP relies on that,
//! and omits those dependencies. A copy runs out of order only if the copy in front of it is
//! waiting for it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Wake, Waker};

use offlane_trace::Transfer;
use parking_lot::Mutex;

use crate::check::CheckedCopy;
use crate::clock;
use crate::execute::{Scheduler, Task};
use crate::memory::Extent;
use crate::signal::Signal;
use crate::status::Result;
use crate::topology::Agent;

/// A copy of at most this many bytes takes less time to run than to hand to a worker.
const SMALL: u64 = 64 << 10;

/// A three-dimensional region of bytes to copy. A plain copy is one row.
pub(crate) struct Move {
    pub(crate) to: Extent,
    pub(crate) from: Extent,
    /// The bytes in a row, the rows in a slice, and the slices.
    pub(crate) shape: [u64; 3],
    /// From one row to the next, and from one slice to the next: in `to`, then in `from`.
    pub(crate) strides: [[u64; 2]; 2],
    /// `Some` if `offlane check` knows which call of the program asked for this copy.
    pub(crate) checked: Option<CheckedCopy>,
}

pub(crate) struct Request {
    /// `None` for a request that only waits for its dependencies and completes its signal.
    pub(crate) work: Option<Move>,
    /// The dependencies that have not yet been seen at zero.
    pub(crate) after: Vec<Signal>,
    pub(crate) completion: Signal,
}

/// The copy engines, keyed by the node of their accelerator and by their direction.
#[derive(Default)]
pub(crate) struct Copies(Mutex<HashMap<(u32, usize), Arc<Engine>>>);

pub(crate) struct Engine {
    scheduler: Arc<Scheduler>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Request>,
    is_copying: bool,
}

impl Move {
    pub(crate) fn plain(to: Extent, from: Extent, size: u64) -> Self {
        Self::new(to, from, [size, 1, 1], [[0; 2]; 2])
    }

    pub(crate) fn new(to: Extent, from: Extent, shape: [u64; 3], strides: [[u64; 2]; 2]) -> Self {
        Self { to, from, shape, strides, checked: CheckedCopy::current() }
    }

    fn bytes(&self) -> u64 {
        self.shape.iter().product()
    }

    fn direction(&self) -> Transfer {
        match (self.from.is_on_device(), self.to.is_on_device()) {
            (false, true) => Transfer::ToDevice,
            (true, false) => Transfer::FromDevice,
            _ => Transfer::BetweenBuffers,
        }
    }

    pub(crate) fn run(&self) {
        let [width, rows, slices] = self.shape;
        offlane_trace::note_offload();
        offlane_trace::transfer(self.direction(), self.bytes() as usize, || {
            for (slice, row) in (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row)))
            {
                let offsets = self.strides.map(|[pitch, area]| row * pitch + slice * area);
                self.checked.iter().for_each(|it| it.row(&self.to, &self.from, offsets, width));
                self.to.copy_from(&self.from, offsets, width);
            }
        });
    }
}

impl Request {
    /// A dependency that the request still has to wait for.
    fn pending_dependency(&mut self) -> Option<Signal> {
        self.after.retain(|signal| signal.load() != 0 && signal.is_live());
        self.after.last().copied()
    }
}

impl Copies {
    pub(crate) fn submit(
        &self,
        scheduler: &Arc<Scheduler>,
        agent: &Agent,
        mut request: Request,
    ) -> Result {
        let new = || Arc::new(Engine { scheduler: scheduler.clone(), state: Mutex::default() });
        let engine = match &request.work {
            Some(work) if !agent.is_cpu() => self
                .0
                .lock()
                .entry((agent.node, work.direction() as usize))
                .or_insert_with(new)
                .clone(),
            _ => new(),
        };
        let is_quick = request.work.as_ref().is_none_or(|work| work.bytes() <= SMALL);
        let mut state = engine.state.lock();
        let is_first = state.waiting.is_empty() && !state.is_copying;
        if is_first && is_quick && request.pending_dependency().is_none() {
            // The lock is held, so that later copies cannot overtake this one.
            run(request);
            return Ok(());
        }
        scheduler.ensure_worker()?;
        state.waiting.push_back(request);
        drop(state);
        engine.wake();
        Ok(())
    }
}

fn run(Request { work, completion, .. }: Request) {
    let start = clock::now();
    work.inspect(Move::run);
    completion.complete(start);
}

impl Engine {
    /// Runs the next copy, if there is one that may run.
    pub(crate) fn advance(self: Arc<Self>) {
        let mut state = self.state.lock();
        let Some(request) = self.take_next(&mut state) else { return };
        state.is_copying = true;
        drop(state);
        run(request);
        let mut state = self.state.lock();
        state.is_copying = false;
        if !state.waiting.is_empty() {
            self.wake_by_ref();
        }
    }

    fn take_next(self: &Arc<Self>, state: &mut State) -> Option<Request> {
        let mut index = (!state.is_copying).then_some(0)?;
        loop {
            let request = state.waiting.get_mut(index)?;
            request.pending_dependency();
            request.after.iter().for_each(|signal| signal.watch(Waker::from(self.clone())));
            if request.pending_dependency().is_none() {
                return state.waiting.remove(index);
            }
            let awaited: Vec<_> = request.after.iter().map(|signal| signal.handle()).collect();
            let is_awaited = |it: &Request| awaited.contains(&it.completion.handle());
            index += 1 + state.waiting.range(index + 1..).position(is_awaited)?;
        }
    }
}

impl Wake for Engine {
    fn wake(self: Arc<Self>) {
        self.scheduler.push(Task::Copies(self.clone()));
    }
}
