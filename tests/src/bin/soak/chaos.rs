//! Killing and stopping processes at random, and telling those deaths from any other.
//!
//! Signals go through pidfds, so none can reach a stranger that has been given a dead one's pid.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{os::fd::OwnedFd, process, ptr};

use anyhow::{Result, bail, ensure};
use coi::{Crash, Exit};
use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::counts::Count;
use crate::limits;
use crate::sabotage::Sabotage;

const EXIT_CODE: i32 = 42;

static TARGETS: Mutex<Vec<Weak<Target>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    /// Only ever stopped, so it lasts the whole run and shows its own leaks.
    Veteran,
    Victim,
}

/// A process that gets signals for as long as this lives.
pub(crate) struct Target {
    pub(crate) pid: u32,
    /// Missing if descriptors had run out, or the process had died already.
    pidfd: Option<OwnedFd>,
    fate: Fate,
    /// Whether it has inherited a low limit on memory.
    was_cramped: bool,
    killed: AtomicBool,
}

impl Target {
    /// `is_ours` says whether `pid` is still the process that is meant.
    pub(crate) fn new(pid: u32, fate: Fate, is_ours: impl FnOnce() -> bool) -> Arc<Self> {
        let open = |pid| pidfd_open(pid, PidfdFlags::empty()).ok();
        let pidfd = Pid::from_raw(pid.cast_signed()).and_then(open).filter(|_| is_ours());
        let target = Arc::new(Self {
            pid,
            pidfd,
            fate,
            was_cramped: limits::memory_is_low(),
            killed: AtomicBool::new(false),
        });
        TARGETS.lock().push(Arc::downgrade(&target));
        target
    }

    pub(crate) fn was_killed(&self) -> bool {
        self.killed.load(SeqCst)
    }

    /// Counts this device's death, which is an error unless the soak has caused it.
    pub(crate) fn explain(&self, crash: &Crash) -> Result<()> {
        if self.was_killed() && is_signal(crash, libc::SIGKILL) {
            Count::Kills.add(1);
        } else if crash.kernel().is_some_and(|name| name.ends_with("crash")) {
            Count::Crashes.add(1);
        } else if self.was_cramped && is_signal(crash, libc::SIGABRT) {
            // That is what Rust does when its heap cannot grow.
            Count::Refusals.add(1);
        } else {
            bail!("a device died by itself: {crash}");
        }
        Ok(())
    }

    fn send(&self, signal: Signal) -> bool {
        self.pidfd.as_ref().is_some_and(|pidfd| pidfd_send_signal(pidfd, signal).is_ok())
    }

    fn strike(&self, rng: &mut Rng) {
        let kills = self.fate == Fate::Victim && rng.u8(..4) > 0;
        if (!kills || rng.u8(..4) == 0) && self.send(Signal::STOP) {
            Count::Stops.add(1);
            // The longer stops outlast a waiter's naps.
            let longest = if rng.u8(..32) == 0 { 300 } else { 10 };
            sleep(Duration::from_millis(rng.u64(..longest)));
        }
        if kills {
            self.killed.store(true, SeqCst);
            self.send(Signal::KILL);
        } else if !Sabotage::Hang.is_on() {
            self.send(Signal::CONT);
        }
    }
}

/// Strikes at least once, and until `end`. No process is left stopped.
pub(crate) fn rage(end: Instant, rng: &mut Rng) {
    loop {
        sleep(Duration::from_millis(rng.u64(..40)));
        let mut targets = TARGETS.lock();
        targets.retain(|target| target.strong_count() > 0);
        let target = rng.choice(targets.iter()).and_then(Weak::upgrade);
        drop(targets);
        target.inspect(|target| target.strike(rng));
        if Instant::now() >= end {
            return;
        }
    }
}

/// Ends this process in one of three ways.
#[allow(unsafe_code)]
pub(crate) fn die(way: u8) -> ! {
    match way % 3 {
        // SAFETY: none; the first page is never mapped, and the fault is the point.
        0 => unsafe { ptr::without_provenance_mut::<u8>(16).write_volatile(1) },
        1 => process::exit(EXIT_CODE),
        _ => {}
    }
    process::abort()
}

/// Checks what a call that was to [`die`] in this `way` has been told.
pub(crate) fn check_report(crash: &Crash, way: u8) -> Result<()> {
    let is_right = match way % 3 {
        0 => is_signal(crash, libc::SIGSEGV),
        1 => crash.exit() == Exit::Code(EXIT_CODE),
        _ => is_signal(crash, libc::SIGABRT),
    };
    let was_overtaken = crash.blame() != coi::Blame::Guilty || is_signal(crash, libc::SIGKILL);
    ensure!(is_right || was_overtaken, "wrong result: crash {} was reported as {crash}", way % 3);
    Ok(())
}

fn is_signal(crash: &Crash, number: i32) -> bool {
    crash.signal().is_some_and(|signal| signal.number() == number)
}
