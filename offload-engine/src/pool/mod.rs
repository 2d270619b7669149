//! A pool: [`Devices`] that take calls from one queue, and are replaced when they die.
//!
//! Each device is a *member* of the pool, and runs one call at a time. So a crash or a time-out
//! belongs to exactly one call. A waiting call stays with its caller, and the queue holds only a
//! waker. The caller submits the call to the device itself, so no other thread is involved if a
//! member is idle.
//!
//! A call holds a *ticket* while it waits in the queue, and a *lease* of its member while it runs. A
//! member's *turn* is a counter that grows when it is leased, and again when it is released.

mod builder;
mod state;
mod supervisor;
mod ticket;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use builder::Policy;
pub use builder::PoolBuilder;
use coi::raw::PendingExt;
use offlane_thread::exit::GRACE;
use offlane_thread::{Thread, USER_STACK_BYTES};
use parking_lot::Mutex;
use state::{Phase, Shared, Stage};
use supervisor::Supervisor;
use ticket::{Lease, Ticket};

use crate::{Call, Device, Devices, Error, Pending, Result};

/// A task whose calls all finish without waiting yields to other tasks once in this many turns.
const TURNS_PER_YIELD: u64 = 64;

const SHUTDOWN_PERIOD: Duration = Duration::from_millis(1);

/// Devices for a service: any number of threads and tasks call it, and a crash or a time-out fails
/// only the call that caused it.
///
/// ```
/// # use std::time::Duration;
/// # use offload_engine::{Error, Pool, kernel};
/// #[kernel]
/// fn halve(number: u32) -> u32 {
///     if number % 2 == 1 { std::process::abort() } else { number / 2 }
/// }
///
/// let pool = Pool::builder().size(2).timeout(Duration::from_secs(10)).build()?;
/// assert!(matches!(pool.run(halve(3)), Err(Error::Crashed(_))));
/// assert_eq!(pool.run(halve(4))?, 2);
/// # Ok::<(), Error>(())
/// ```
///
/// Each device runs one call at a time, and calls get a device in the order of their arrival. They
/// cannot take or return a [`Buffer`](crate::Buffer) or a [`Handle`](crate::Handle). Dropping the pool
/// [shuts it down](Self::shutdown).
pub struct Pool {
    shared: Arc<Shared>,
    supervisors: Mutex<Vec<Thread>>,
}

impl Pool {
    /// Starts a pool with the default settings: a device for each core, and no time-out.
    pub fn spawn() -> Result<Self> {
        Self::builder().build()
    }

    /// Settings for a new pool.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }

    fn start(devices: Devices, policy: Policy) -> Result<Self> {
        let shared = Arc::new(Shared::new(devices, policy));
        let pool = Self { shared, supervisors: Mutex::default() };
        for index in 0..pool.size() {
            let shared = pool.shared.clone();
            let supervise = move || Supervisor::run(&shared, index);
            let thread = Thread::start_guarded(c"offlane-pool", USER_STACK_BYTES, supervise);
            pool.supervisors
                .lock()
                .push(thread.map_err(coi::raw::os_error("start a pool's thread"))?);
        }
        let mut state = pool.shared.state.lock();
        pool.shared.started.wait_while(&mut state, |state| {
            state.failure.is_none() && state.slots.iter().any(|slot| slot.phase == Phase::Starting)
        });
        let failure = state.failure.clone();
        drop(state);
        failure.map_or(Ok(pool), Err)
    }

    /// Waits for a device, runs `call` on it, and returns what the kernel returned.
    #[inline]
    pub fn run<R: 'static>(&self, mut call: Call<'_, R>) -> Result<R> {
        let mut ticket = Ticket::new(&self.shared);
        loop {
            let mut lease = ticket.wait()?;
            let (error, has_begun) = match lease.start(&call) {
                Ok(mut pending) => match finish(lease, &mut pending) {
                    Ok(()) => return pending.wait_into(&mut call),
                    Err(error) => (error, pending.raw()?.may_have_begun()),
                },
                Err(error) => (error, false),
            };
            ticket.retry(call.name(), error, has_begun)?;
        }
    }

    /// Like [`run`](Self::run), as a future for any executor. It is `Send`.
    ///
    /// The call joins the queue when the future is first polled. If the future is dropped while it
    /// waits there, the call never runs. If the call has begun, it runs on and nothing is copied back.
    pub async fn run_async<R: 'static>(&self, mut call: Call<'_, R>) -> Result<R> {
        let mut ticket = Ticket::new(&self.shared);
        loop {
            let mut lease = poll_fn(|context| ticket.poll(context.waker())).await?;
            // Each call takes two turns, so either of two remainders may be skipped.
            let must_yield = lease.turn % TURNS_PER_YIELD < 2;
            let mut pending = match lease.start(&call) {
                Ok(pending) => pending,
                Err(error) => {
                    drop(lease);
                    ticket.retry(call.name(), error, false)?;
                    continue;
                }
            };
            let error = if pending.raw()?.ends_without_sleeping() {
                finish(lease, &mut pending).err()
            } else {
                // The member is free when the call ends, however late this future is polled again.
                let (lease, _guard) = lease.detach(self.shared.clone());
                let pass_on_events = pending.scope.as_ref().map(|scope| scope.finisher());
                let ended = pending.raw()?.event().on_done(|outcome| {
                    pass_on_events.into_iter().for_each(|pass_on| pass_on());
                    lease.end(outcome);
                });
                // The wait below has the same outcome, with more detail.
                let _ = ended.await;
                pending.raw()?.wait_for_end().err().map(Error::from)
            };
            let Some(error) = error else {
                if must_yield {
                    yield_now().await;
                }
                return pending.wait_into(&mut call);
            };
            ticket.retry(call.name(), error, pending.raw()?.may_have_begun())?;
        }
    }

    /// How many devices it keeps.
    pub fn size(&self) -> usize {
        self.shared.members.len()
    }

    /// The process ids of the devices that are alive.
    pub fn pids(&self) -> Vec<u32> {
        (0..self.size()).filter_map(|index| self.device(index)?.pid().ok()).collect()
    }

    /// `None` until the member's first process has started.
    fn device(&self, index: usize) -> Option<&Device> {
        self.shared.members[index].stream.get().and_then(|_| self.shared.devices.get(index).ok())
    }

    /// Refuses new calls, waits for those that are queued or running, and ends the devices.
    ///
    /// It blocks, so a task should call it on a thread of its own. A call whose future has been dropped,
    /// or is no longer polled, gets two seconds to finish.
    pub fn shutdown(&self) {
        if self.shared.is_forked() {
            return;
        }
        // A second caller waits here, so that it too returns only when all is done.
        let mut supervisors = self.supervisors.lock();
        if supervisors.is_empty() {
            return;
        }
        self.drain();
        let closed = Instant::now();
        self.shared.members.iter().for_each(|member| _ = member.changed.notify_one());
        for (index, supervisor) in supervisors.drain(..).enumerate() {
            // A supervisor drops the pool if a waker that it wakes has the last reference to it.
            while !supervisor.is_finished() && !supervisor.is_current() {
                let is_starting = self.shared.state.lock().slots[index].phase == Phase::Starting;
                // No call is left, so there is no reason to wait for a slow initialiser.
                if is_starting && closed.elapsed() >= GRACE {
                    self.device(index).into_iter().for_each(|device| _ = device.kill());
                }
                std::thread::sleep(SHUTDOWN_PERIOD);
            }
            supervisor.join();
        }
    }

    /// Closes the pool once no call needs it.
    fn drain(&self) {
        let (mut last_turns, mut last_progress) = (0, Instant::now());
        let mut try_to_close = |state: &mut state::State| {
            state.stage = Stage::Draining;
            let turns: u64 = state.slots.iter().map(|slot| slot.turn).sum();
            let is_leased = |phase| matches!(phase, Phase::Busy { .. } | Phase::Killed);
            let has_work =
                !state.queue.is_empty() || state.slots.iter().any(|it| is_leased(it.phase));
            if std::mem::replace(&mut last_turns, turns) != turns || has_work {
                last_progress = Instant::now();
            }
            // A call that has a ticket may be about to take the member that it was offered, or to
            // try again.
            let is_awaited =
                self.shared.admitted.load(Relaxed) > 0 && last_progress.elapsed() < GRACE;
            if !has_work && !is_awaited {
                state.stage = Stage::Closed;
            }
            state.stage == Stage::Closed
        };
        while !self.shared.update(&mut try_to_close) {
            std::thread::sleep(SHUTDOWN_PERIOD);
        }
    }
}

/// Waits for the end of a call, and gives its member back.
#[inline]
fn finish<R>(lease: Lease<&Shared>, pending: &mut Pending<'_, R>) -> Result<()> {
    let outcome = pending.raw()?.wait_for_end();
    // Forward the kernel's output now, so that it is not attributed to the member's next call.
    pending.scope = None;
    lease.end(&outcome);
    Ok(outcome?)
}

async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("size", &self.size()).finish_non_exhaustive()
    }
}
