//! The thread that supervises one member of a pool. It starts the member's processes, enforces the
//! time-out, and ends the member.
//!
//! A call does not read the clock. Instead, while the member is in use, the supervisor checks it
//! every few milliseconds, and measures how long its turn counter has stayed the same. The
//! supervisors of an idle pool sleep.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coi::raw::CrashExt;
use offlane_thread::exit::GRACE;

use super::state::{Member, Phase, Shared, Stage, State};
use crate::{Device, Error, Result};

/// The time between looks is an eighth of the time-out, within these bounds.
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_PERIOD: Duration = Duration::from_millis(25);

/// How long a member is kept for a task that has been woken and not polled.
const OFFER_TIME: Duration = Duration::from_millis(250);

/// With a time-out, how long a device may take to accept a call. It also gets this long to exit.
const DEVICE_PATIENCE: Duration = Duration::from_secs(10);

/// A restart may fail by chance, so a member has failed only after this many in a row.
const RESTARTS: usize = 3;

/// After that it is left alone, for a time that doubles from the first of these to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Supervisor<'p> {
    shared: &'p Shared,
    member: &'p Member,
    index: usize,
}

impl<'p> Supervisor<'p> {
    /// Returns when the pool is closed and the member's process has ended.
    pub(super) fn run(shared: &'p Shared, index: usize) {
        let this = Self { shared, member: &shared.members[index], index };
        let mut pause = SHORTEST_PAUSE;
        while !this.is_closed() {
            match this.start() {
                Ok(device) => {
                    pause = SHORTEST_PAUSE;
                    this.watch(device);
                    this.retire(device);
                }
                Err(failure) => {
                    this.fail(failure, pause);
                    pause = LONGEST_PAUSE.min(2 * pause);
                }
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.shared.state.lock().stage == Stage::Closed
    }

    fn start(&self) -> Result<&'p Device> {
        let tries = if self.member.stream.get().is_some() { RESTARTS } else { 1 };
        // The function that builds the initialiser's call is the user's.
        let try_once = || {
            catch_unwind(AssertUnwindSafe(|| self.start_process())).unwrap_or_else(|_| {
                Err(Error::Init("the function given to `init` panicked".into()))
            })
        };
        let mut started = try_once();
        for _ in 1..tries {
            started =
                started.or_else(|error| if self.is_closed() { Err(error) } else { try_once() });
        }
        let device = started?;
        self.shared.update(|state| {
            state.slots[self.index].calls = 0;
            state.make_available(self.index);
        });
        self.shared.started.notify_all();
        Ok(device)
    }

    fn start_process(&self) -> Result<&'p Device> {
        let device = self.shared.devices.get(self.index)?;
        let stream = match self.member.stream.get() {
            Some(stream) => device.replace().map(|()| stream)?,
            None => device.stream().map(|stream| self.member.stream.get_or_init(|| stream))?,
        };
        stream.warm_up().inspect_err(|_| end(device))?;
        Ok(device)
    }

    /// Returns when the process is to end.
    fn watch(&self, device: &Device) {
        let timeout = self.shared.policy.timeout;
        let period =
            timeout.map_or(LONGEST_PERIOD, |it| (it / 8).clamp(SHORTEST_PERIOD, LONGEST_PERIOD));
        let (mut last_seen, mut last_look, mut age) = (None, Instant::now(), Duration::ZERO);
        let mut state = self.shared.state.lock();
        loop {
            let (slot, now) = (state.slots[self.index], Instant::now());
            let is_running = self.member.submitted.load(Relaxed) == slot.turn;
            let is_same =
                last_seen.replace((slot.turn, is_running)) == Some((slot.turn, is_running));
            // A long gap means that the whole job was suspended, which must not count against the
            // call.
            let gap = (now - std::mem::replace(&mut last_look, now)).min(4 * LONGEST_PERIOD);
            age = if is_same { age + gap } else { Duration::ZERO };
            let limit = timeout.map(|it| if is_running { it } else { it.max(DEVICE_PATIENCE) });
            let is_overdue = limit.is_some_and(|limit| age >= limit);
            match slot.phase {
                Phase::Retiring { .. } => return,
                Phase::Busy { abandoned }
                    if is_overdue || self.is_in_the_way(abandoned, &state) =>
                {
                    state.slots[self.index].phase = Phase::Killed;
                    drop(state);
                    kill(device, is_overdue);
                    state = self.shared.state.lock();
                    continue;
                }
                Phase::Busy { .. } | Phase::Killed => {}
                _ if state.stage == Stage::Closed => return,
                Phase::Offered { is_task: true, .. } if age >= OFFER_TIME => {
                    drop(state);
                    self.withdraw_offer(slot.turn);
                    state = self.shared.state.lock();
                    continue;
                }
                Phase::Idle if is_same => {
                    state.slots[self.index].is_unwatched = true;
                    self.member.changed.wait(&mut state);
                    continue;
                }
                _ => {}
            }
            self.member.changed.wait_for(&mut state, period);
        }
    }

    /// Whether an `abandoned` call should be killed: it is delaying a shutdown, or it is delaying
    /// other calls and has no time-out.
    fn is_in_the_way(&self, abandoned: Option<Instant>, state: &State) -> bool {
        let blocks_others = self.shared.policy.timeout.is_none() && !state.queue.is_empty();
        abandoned.is_some_and(|since| since.elapsed() >= GRACE)
            && (blocks_others || state.stage != Stage::Open)
    }

    /// Takes a member back from a task that was woken but not polled. Its executor may be blocked,
    /// perhaps in a call to this pool. Other waiting tasks may be on the same executor, so all are
    /// woken, and only those that are polled rejoin the queue.
    fn withdraw_offer(&self, turn: u64) {
        self.shared.update(|state| {
            if state.slots[self.index].turn == turn {
                state.wake(|waiter| waiter.is_task);
                state.make_available(self.index);
            }
        });
    }

    fn retire(&self, device: &Device) {
        let phase = self.shared.state.lock().slots[self.index].phase;
        if let (Phase::Retiring { is_unreported: true }, Err(Error::Crashed(crash))) =
            (phase, device.pid())
        {
            crash.print_once();
        }
        end(device);
        self.shared.state.lock().slots[self.index].phase = Phase::Starting;
    }

    /// Returns when the member is to be tried again, or the pool is closed.
    fn fail(&self, failure: Error, pause: Duration) {
        self.shared.update(|state| {
            (state.slots[self.index].phase, state.failure) = (Phase::Failed, Some(failure));
            let is_down = |phase| matches!(phase, Phase::Failed | Phase::Dormant);
            if state.slots.iter().all(|slot| is_down(slot.phase)) {
                state.failed_below = state.next_ticket;
                state.wake(|_| true);
            }
        });
        self.shared.started.notify_all();
        let (changed, mut state) = (&self.member.changed, self.shared.state.lock());
        changed.wait_while_for(&mut state, |state| state.stage != Stage::Closed, pause);
        let is_needed = !state.queue.is_empty();
        state.slots[self.index].phase = if is_needed { Phase::Starting } else { Phase::Dormant };
        changed.wait_while(&mut state, |state| {
            state.stage != Stage::Closed && state.slots[self.index].phase == Phase::Dormant
        });
    }
}

fn kill(device: &Device, is_overdue: bool) {
    if let (Ok(pid), false) = (device.pid(), is_overdue) {
        offlane_report::tell(format_args!(
            "cut short a call on device {pid}, since its future was dropped over {GRACE:?} ago"
        ));
    }
    // It fails only in a forked child.
    let _ = device.kill();
}

/// Lets a process that is alive run its exit handlers.
fn end(device: &Device) {
    let Ok(instance) = device.instance() else { return };
    let (start, pid) = (Instant::now(), instance.process.id());
    if instance.process.shutdown(DEVICE_PATIENCE).is_ok() && start.elapsed() >= DEVICE_PATIENCE {
        offlane_report::tell(format_args!(
            "cut short the destructors of device {pid}, which had not ended after {DEVICE_PATIENCE:?}"
        ));
    }
    instance.close();
}
