//! The device thread that runs one pipeline's calls.
//!
//! A faulty function can overwrite the pipeline's shared memory like any other. So the thread keeps
//! a private count of finished calls, and ends the process as soon as the shared count disagrees
//! with it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_channel::{Consumer, Doorbell, Futex, SharedMemory, SharedWords, Waiter};
use offlane_trace::Track;
use parking_lot::RwLock;

use super::fault::{self, corrupt};
use super::functions::{Handlers, Named};
use super::invocation::reply_cell;
use super::{Invocation, outbox};
use crate::output;
use crate::wire::pipeline::{
    AUDIT_PERIOD, CLOSED, GATE_OPEN, GATE_SHUT, GATE_SKIP, Header, RING, idle_after,
};
use crate::wire::record::{Call, Record};

/// No pipeline will ever finish this many calls, and nearly all garbage is a larger number.
const IMPOSSIBLE_COUNT: u64 = 1 << 56;

/// A pause of a microsecond or two. Polling the cache line that the host is about to write slows
/// the host down, so during a burst of calls the thread lets the host get ahead.
const BURST_PAUSES: usize = 64;

/// What the control thread shares with the workers.
pub(super) struct Shared {
    /// By address.
    pub(super) regions: RwLock<HashMap<u64, Arc<SharedMemory>>>,
    pub(super) handlers: Handlers,
    pub(super) trace: Option<(OsString, u32)>,
    pub(super) before_calls: fn(),
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    memory: Arc<SharedMemory>,
    ring: Consumer<SharedWords>,
    waiter: Waiter,
    /// A copy of the start of the shared list, so that a call takes no lock.
    handlers: Vec<Named>,
    track: Option<Track>,
    finished: u64,
    flush: bool,
    in_burst: bool,
}

impl Worker {
    pub(super) fn new(shared: Arc<Shared>, memory: Arc<SharedMemory>, flush: bool) -> Option<Self> {
        let ring = Consumer::new(SharedWords::new(memory.clone(), RING)?)?;
        let track = shared.trace.as_ref().map(|(log, host)| Track::new(log.into(), *host));
        Some(Self {
            track,
            shared,
            memory,
            ring,
            waiter: Waiter::default(),
            handlers: Vec::new(),
            finished: 0,
            flush,
            in_burst: false,
        })
    }

    pub(super) fn serve(mut self) {
        (self.shared.before_calls)();
        let memory = self.memory.clone();
        let _signal_stack = fault::enter_pipeline(memory.address());
        let (header, mut words) = (memory.get::<Header>(0), Vec::new());
        header
            .host_status
            .thread
            .store(rustix::thread::gettid().as_raw_pid().cast_unsigned(), Relaxed);
        while self.next(header, &mut words) {
            match Record::decode(&words).unwrap_or_else(|| corrupt()) {
                (Record::Call(call), rest) => {
                    self.call(header, &call, rest);
                    self.in_burst = call.burst;
                }
                (Record::Await { pipeline, call }, _) => self.await_pipeline(pipeline, call),
                (Record::Switch { region, bytes }, _) => {
                    let ring = SharedWords::new(self.region(region), 0..bytes as usize)
                        .and_then(Consumer::new);
                    self.ring = ring.unwrap_or_else(|| corrupt());
                }
                (Record::Release { offset }, _) => outbox::release(offset),
            }
            header.progress.ring(&Futex);
        }
    }

    /// Waits for a record. Returns `false` when the pipeline is closed and there are no more.
    #[inline]
    fn next(&mut self, header: &Header, words: &mut Vec<u64>) -> bool {
        if self.ring.pop(words).unwrap_or_else(|_| corrupt()) {
            return true;
        }
        if self.in_burst {
            (0..BURST_PAUSES).for_each(|_| std::hint::spin_loop());
        }
        let more = self.waiter.wait(
            &header.work,
            &Futex,
            None,
            #[inline(always)]
            || {
                // These are read before the ring, so that every call that they count is visible in
                // the ring.
                let (pushed, closed) =
                    (header.host_status.pushed.load(), header.host_status.closed.load());
                // The host is still waiting although every call has finished, so the shared count
                // may have been overwritten.
                let misinformed = || pushed == self.finished && header.finished.load() != pushed;
                match (self.ring.pop(words), closed) {
                    (Ok(true), _) => Some(true),
                    (Ok(false), 0 | CLOSED) if pushed <= self.finished && !misinformed() => {
                        (closed == CLOSED).then_some(false)
                    }
                    _ => corrupt(),
                }
            },
        );
        more == Some(true)
    }

    #[inline]
    fn call(&mut self, header: &Header, call: &Call, rest: &[u64]) {
        let mut invocation = Invocation::new(call, rest, self.flush).unwrap_or_else(|| corrupt());
        if !call.gated || self.pass_gate(header, call) {
            let index = call.function as usize;
            if index >= self.handlers.len() {
                self.handlers
                    .extend_from_slice(&self.shared.handlers.read()[self.handlers.len()..]);
            }
            let running = u64::from(call.function) + 1;
            header.running.store(running, Relaxed);
            let (handler, name) = self.handlers.get(index).unwrap_or_else(|| corrupt());
            if let (Some(track), Some(name)) = (&mut self.track, name) {
                track.start_kernel(index, name);
                handler(&mut invocation);
                track.end_kernel();
            } else {
                handler(&mut invocation);
            }
            if self.flush {
                output::flush_c();
            }
            if header.running.load(Relaxed) != running {
                fault::corrupted_by_call();
            }
        }
        header.running.store(idle_after(self.finished + 1), Relaxed);
        // Most replies are empty, like the previous one, and skipping the write lets the host keep
        // its copy of the cache line. The mailbox is always written, because the host is polling
        // its line, and reading it first would fetch the line twice.
        let cell = reply_cell(call);
        if std::ptr::eq(cell, &header.mailbox) || cell.status.load(Relaxed) != invocation.status() {
            cell.status.store(invocation.status(), Relaxed);
        }
        self.finished += 1;
        header.finished.store(self.finished);
    }

    /// Waits until the host opens the gate of `call`, or says to skip the call.
    #[cold]
    fn pass_gate(&self, header: &Header, call: &Call) -> bool {
        wait_and_audit(&header.work, || match reply_cell(call).gate.load() {
            GATE_SHUT => None,
            GATE_OPEN => Some(true),
            GATE_SKIP => Some(false),
            _ => corrupt(),
        })
    }

    fn await_pipeline(&self, pipeline: u64, call: u64) {
        let memory = self.region(pipeline);
        let other: &Header = memory.get(0);
        wait_and_audit(&other.progress, || match other.finished.load() {
            IMPOSSIBLE_COUNT.. => corrupt(),
            finished => (finished >= call).then_some(()),
        });
    }

    fn region(&self, address: u64) -> Arc<SharedMemory> {
        self.shared.regions.read().get(&address).cloned().unwrap_or_else(|| corrupt())
    }
}

fn wait_and_audit<T>(doorbell: &Doorbell, mut poll: impl FnMut() -> Option<T>) -> T {
    let waiter = Waiter::default();
    loop {
        if let Some(result) = waiter.wait(doorbell, &Futex, Some(AUDIT_PERIOD), &mut poll) {
            return result;
        }
    }
}
