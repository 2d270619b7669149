//! Running kernels. The thread that makes a kernel ready dispatches it, and the thread that sees it
//! end completes its task.
//!
//! The latter is a thread that is waiting for the kernel, if there is one, and otherwise the
//! *monitor* thread. The monitor sleeps on the kernels' signals only while something depends on a
//! kernel. At other times it checks once a millisecond, so that it does not compete with a thread
//! that launches and waits.

mod queue;
mod queues;
mod slots;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use offlane_hsa::{Agent, Condition, Signal};
use offlane_thread::{OWN_STACK_BYTES, Thread};
use parking_lot::{Condvar, Mutex, MutexGuard};

use self::queues::{Ended, GpuQueues};
use crate::call::GpuCall;
use crate::scheduler::{Local, Scheduler, node};
use crate::service::Services;
use crate::{DependencyMode, Error, Result, Task};

/// How often the monitor looks while nothing depends on a kernel.
const TICK: Duration = Duration::from_millis(1);

/// After this many ticks with no kernel in flight, it sleeps until there is one.
const IDLE_TICKS: u32 = 100;

/// A fault changes no signal, so no wait on one is longer than this.
const FAULT_CHECK: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) mode: DependencyMode,
    pub(crate) queues: Option<usize>,
    pub(crate) queue_size: u32,
    pub(crate) signals: usize,
}

#[derive(Default)]
pub(crate) struct Gpus {
    /// `None` without GPUs, and after the end.
    gpu_queues: Mutex<Option<GpuQueues>>,
    uses_barriers: bool,
    services: Arc<Services>,
    /// The kernels that have been handed over, and whose end the scheduler has not yet acted on.
    busy: AtomicUsize,
    /// Whether the monitor should sleep on the signals. This and the next field change only under
    /// the lock.
    is_urgent: AtomicBool,
    is_dormant: AtomicBool,
    alarm: Condvar,
    monitor: Mutex<Option<Thread>>,
    /// Identifies the runtime that a kernel must have been loaded into.
    pub(crate) identity: Arc<()>,
}

impl Gpus {
    pub(crate) fn new(agents: &[Agent], limits: Limits, services: Services) -> Result<Self> {
        let services = Arc::new(services);
        let gpu_queues =
            (!agents.is_empty()).then(|| GpuQueues::new(agents, limits, &services)).transpose()?;
        let uses_barriers = limits.mode == DependencyMode::BarrierPacket;
        Ok(Self { gpu_queues: Mutex::new(gpu_queues), uses_barriers, services, ..Self::default() })
    }

    /// Starts the monitor.
    pub(crate) fn watch(scheduler: &Arc<Scheduler>) -> Result<()> {
        if scheduler.gpus.gpu_queues.lock().is_none() {
            return Ok(());
        }
        let shared = scheduler.clone();
        let monitor = move || Local::with(|local| shared.gpus.monitor(&shared, local));
        let thread = Thread::start(c"atmi-monitor", OWN_STACK_BYTES, monitor);
        let thread = thread.map_err(Error::no_thread)?;
        *scheduler.gpus.monitor.lock() = Some(thread);
        Ok(())
    }

    pub(crate) fn stop(&self) {
        let gpu_queues = self.gpu_queues.lock().take();
        gpu_queues.iter().for_each(|gpu_queues| gpu_queues.wakeup.store(0));
        self.alarm.notify_one();
        let monitor = self.monitor.lock().take();
        monitor.into_iter().for_each(Thread::join);
    }

    pub(crate) fn is_monitor(&self) -> bool {
        self.monitor.lock().as_ref().is_some_and(Thread::is_current)
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.busy.load(SeqCst) == 0
    }

    /// Tells a kernel what it comes after, if that may become barrier packets.
    pub(crate) fn prepare(&self, call: &mut GpuCall, after: &[Task]) {
        if self.uses_barriers {
            call.after = after.into();
        }
    }

    /// Dispatches a ready kernel, or keeps it until there is room. Its node then waits for one
    /// event, the kernel's end. Returns the nodes of any kernels that have failed instead.
    pub(crate) fn dispatch(&self, scheduler: &Scheduler, index: u32, call: Box<GpuCall>) -> Ended {
        let mut guard = self.gpu_queues.lock();
        let Some(gpu_queues) = &mut *guard else {
            node(index)
                .fail(Error::failed(call.name(), crate::Cause::Refused(Box::new(Error::Stopped))));
            return Ended::from_iter([(index, call)]);
        };
        let ended = self.change(gpu_queues, |gpu_queues, ended| {
            gpu_queues.accept(scheduler, index, call, ended)
        });
        self.busy.fetch_sub(ended.len(), SeqCst);
        ended
    }

    /// In barrier mode, sends off a kernel that waits only for kernels in flight.
    pub(crate) fn dispatch_early(&self, scheduler: &Scheduler, local: &Local, index: u32) {
        if self.uses_barriers {
            self.update(scheduler, local, |gpu_queues, ended| {
                gpu_queues.dispatch_early(scheduler, vec![index], ended)
            });
        }
    }

    /// Has the monitor finish kernels as soon as they end, since something now waits.
    #[inline]
    pub(crate) fn watch_closely(&self) {
        if self.busy.load(Relaxed) > 0 && !self.is_urgent.load(Relaxed) {
            let _fleet = self.gpu_queues.lock();
            self.is_urgent.store(true, Relaxed);
            self.alarm.notify_one();
        }
    }

    /// Waits a while for a kernel that is the node `index`, or is a member of that join. Returns
    /// whether there was such a kernel.
    #[inline]
    pub(crate) fn wait_for(&self, scheduler: &Scheduler, local: &Local, index: u32) -> bool {
        let lent = (!self.is_idle()).then(|| self.gpu_queues.lock().as_mut()?.lend_signal(index));
        let Some((slot, signal)) = lent.flatten() else { return false };
        signal.wait(Condition::DONE, Some(FAULT_CHECK));
        self.update(scheduler, local, |gpu_queues, ended| {
            gpu_queues.return_signal(slot);
            gpu_queues.poll(scheduler, ended);
        });
        true
    }

    /// Runs a change to the queues under their lock, and then lets the scheduler act on the kernels
    /// that have ended.
    fn update(
        &self,
        scheduler: &Scheduler,
        local: &Local,
        change: impl FnOnce(&mut GpuQueues, &mut Ended),
    ) {
        let ended =
            self.gpu_queues.lock().as_mut().map(|gpu_queues| self.change(gpu_queues, change));
        for (index, mut call) in ended.into_iter().flatten() {
            if !call.printed.is_empty() {
                self.services.print_records(&call.code, &call.printed);
            }
            match call.requests.take() {
                Some(requests) => scheduler.adopt(local, index, call, *requests),
                // Its buffers are free before anybody learns that it has ended.
                None => drop(call),
            }
            scheduler.release(local, index, 1);
            self.busy.fetch_sub(1, SeqCst);
        }
    }

    fn change(
        &self,
        gpu_queues: &mut GpuQueues,
        change: impl FnOnce(&mut GpuQueues, &mut Ended),
    ) -> Ended {
        let mut ended = Ended::new();
        change(gpu_queues, &mut ended);
        let changes = std::mem::take(&mut gpu_queues.changes);
        if changes.accepted > 0 {
            self.busy.fetch_add(changes.accepted, SeqCst);
        }
        if self.is_urgent.load(Relaxed) {
            if changes.has_new_head {
                gpu_queues.wakeup.store(0);
            }
        } else if changes.is_urgent || (changes.accepted > 0 && self.is_dormant.load(Relaxed)) {
            self.is_urgent.store(changes.is_urgent, Relaxed);
            self.is_dormant.store(false, Relaxed);
            self.alarm.notify_one();
        }
        ended
    }

    fn monitor(&self, scheduler: &Scheduler, local: &Local) {
        let mut idle_ticks = IDLE_TICKS;
        loop {
            let mut guard = self.gpu_queues.lock();
            let Some(gpu_queues) = &*guard else { return };
            let is_empty = gpu_queues.heads().next().is_none();
            idle_ticks = if is_empty { idle_ticks + 1 } else { 0 };
            if self.is_urgent.load(Relaxed) && !is_empty {
                gpu_queues.wakeup.store(1);
                let signals: Vec<Arc<Signal>> =
                    gpu_queues.heads().chain([&gpu_queues.wakeup]).cloned().collect();
                MutexGuard::unlocked(&mut guard, || {
                    Signal::wait_any(
                        signals.iter().map(|it| &**it),
                        Condition::DONE,
                        Some(FAULT_CHECK),
                    )
                });
            } else if idle_ticks < IDLE_TICKS {
                self.is_urgent.store(false, Relaxed);
                self.alarm.wait_for(&mut guard, TICK);
            } else {
                self.is_urgent.store(false, Relaxed);
                self.is_dormant.store(true, Relaxed);
                self.alarm.wait(&mut guard);
                idle_ticks = 0;
            }
            drop(guard);
            self.update(scheduler, local, |gpu_queues, ended| gpu_queues.poll(scheduler, ended));
        }
    }
}
