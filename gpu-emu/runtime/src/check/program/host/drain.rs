//! Drains the queues: lets the queued work finish before a call returns, unless that work may be
//! waiting for the host.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::super::{Gpus, Program};
use crate::process::Process;

/// Work that makes no progress for this long may be waiting for the host. The limit starts at the
/// top of this range, and halves each time that it expires.
pub(super) const PATIENCE: Range<Duration> = Duration::from_millis(8)..Duration::from_secs(1);

/// Kernels that read the clock this often, while no work-group ends, are taken to be a deliberate
/// delay. They are not waited for, because the program wants to run ahead of them.
const DELAY_READS: u64 = 1024;

/// How long to spin before sleeping. A short launch ends in this time, and a sleep would take
/// longer.
const SPIN: Duration = Duration::from_micros(100);

impl Gpus {
    pub(super) fn is_idle(&self) -> bool {
        !self.checks.memory.is_copying() && self.runtime.queues.all().iter().all(|it| it.is_empty())
    }
}

impl Program {
    /// Waits until the GPUs are idle, and says whether they are.
    pub(in super::super) fn drain(&self, gpus: &Gpus) -> bool {
        if !gpus.is_idle() && !self.streams.lock().may_be_blocked() {
            let waiters = &Process::current().waits.for_all;
            waiters.fetch_add(1, Relaxed);
            self.wait_for_queued(gpus);
            waiters.fetch_sub(1, Relaxed);
        }
        gpus.is_idle()
    }

    /// Waits for the packets that are queued now. Later ones do not count, because other threads
    /// may keep the GPUs busy for ever.
    fn wait_for_queued(&self, gpus: &Gpus) {
        let (watch, memory, queues) = (&self.watch, &gpus.checks.memory, gpus.runtime.queues.all());
        let ends = Vec::from_iter(queues.iter().map(|it| it.header.write_index().load(Relaxed)));
        let is_done = || queues.iter().zip(&ends).all(|(queue, &end)| queue.has_completed(end));
        let progress = || {
            let packets = queues.iter().map(|it| it.header.read_index().load(Relaxed));
            packets.fold(watch.progress.load(Relaxed), u64::wrapping_add)
        };
        let look = || (progress(), Instant::now(), memory.clock_reads.load(Relaxed));
        let (patience, start) = (*watch.patience.lock(), Instant::now());
        let (mut reached, mut since, mut reads) = look();
        while !is_done() || memory.is_copying() {
            if start.elapsed() < SPIN {
                std::thread::yield_now();
                continue;
            }
            std::thread::sleep((start.elapsed() / 16).min(Duration::from_millis(1)));
            if progress() != reached && !is_done() {
                (reached, since, reads) = look();
            } else if since.elapsed() >= patience {
                return *watch.patience.lock() = (patience / 2).max(PATIENCE.start);
            } else if memory.clock_reads.load(Relaxed) - reads > DELAY_READS && !is_done() {
                return;
            }
        }
    }
}
