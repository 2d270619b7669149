//! Signals. Loads acquire and stores release, across the whole system.

use std::ops::Range;
use std::ptr;
use std::time::{Duration, Instant};

use crate::result::{call, output};
use crate::sys::{self, hsa_signal_t};
use crate::{Agent, Result, Runtime};

/// What a wait waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The signal has this value.
    Equal(i64),
    /// It has any other.
    NotEqual(i64),
    /// It is less than this.
    Less(i64),
    /// It is this or more.
    AtLeast(i64),
}

impl Condition {
    /// A completion signal that started at one has been counted down.
    pub const DONE: Self = Self::Less(1);

    fn holds(self, value: i64) -> bool {
        match self {
            Self::Equal(operand) => value == operand,
            Self::NotEqual(operand) => value != operand,
            Self::Less(operand) => value < operand,
            Self::AtLeast(operand) => value >= operand,
        }
    }

    fn raw(self) -> (sys::hsa_signal_condition_t, i64) {
        match self {
            Self::Equal(operand) => (sys::HSA_SIGNAL_CONDITION_EQ, operand),
            Self::NotEqual(operand) => (sys::HSA_SIGNAL_CONDITION_NE, operand),
            Self::Less(operand) => (sys::HSA_SIGNAL_CONDITION_LT, operand),
            Self::AtLeast(operand) => (sys::HSA_SIGNAL_CONDITION_GTE, operand),
        }
    }
}

/// A number that the host and every device can change and wait on.
#[derive(Debug)]
pub struct Signal {
    runtime: Runtime,
    raw: hsa_signal_t,
}

impl Signal {
    /// Makes a signal that holds `value`.
    pub fn new(runtime: &Runtime, value: i64) -> Result<Self> {
        // SAFETY: with no consumers named, any agent may wait.
        let raw = output(|to| unsafe {
            call!(runtime.api(), hsa_signal_create(value, 0, ptr::null(), to))
        })?;
        Ok(Self { runtime: runtime.clone(), raw })
    }

    /// Its handle.
    #[inline]
    pub fn raw(&self) -> hsa_signal_t {
        self.raw
    }

    /// Its value.
    #[inline]
    pub fn load(&self) -> i64 {
        // SAFETY: the signal lives.
        unsafe { (self.runtime.api().hsa_signal_load_scacquire)(self.raw) }
    }

    /// Sets it, and wakes its waiters.
    #[inline]
    pub fn store(&self, value: i64) {
        // SAFETY: the signal lives.
        unsafe { (self.runtime.api().hsa_signal_store_screlease)(self.raw, value) }
    }

    /// Adds to it, and wakes its waiters.
    #[inline]
    pub fn add(&self, value: i64) {
        // SAFETY: the signal lives.
        unsafe { (self.runtime.api().hsa_signal_add_scacq_screl)(self.raw, value) }
    }

    /// Waits for a value that meets `condition`, or returns `None` once `limit` has passed.
    ///
    /// A kernel that faults never signals: [`Queue::wait`](crate::Queue::wait) notices that.
    #[inline]
    pub fn wait(&self, condition: Condition, limit: Option<Duration>) -> Option<i64> {
        let (comparison, operand) = condition.raw();
        let wait = self.runtime.api().hsa_signal_wait_scacquire;
        let (start, mut ticks) =
            (limit.map(|limit| (Instant::now(), limit)), self.runtime.ticks(limit));
        loop {
            // SAFETY: the signal lives.
            let value =
                unsafe { wait(self.raw, comparison, operand, ticks, sys::HSA_WAIT_STATE_BLOCKED) };
            if condition.holds(value) {
                return Some(value);
            }
            // HSA may return early.
            if let Some((start, limit)) = start {
                ticks = self.runtime.ticks(Some(limit.checked_sub(start.elapsed())?));
            }
        }
    }

    /// Waits until any of `signals` meets `condition`, and returns its position. It returns `None`
    /// once `limit` has passed, and may do so earlier.
    ///
    /// # Panics
    /// If the signals belong to different runtimes.
    pub fn wait_any<'a>(
        signals: impl IntoIterator<Item = &'a Self>,
        condition: Condition,
        limit: Option<Duration>,
    ) -> Option<usize> {
        let mut signals = signals.into_iter().peekable();
        let runtime = &signals.peek().copied()?.runtime;
        let mut handles: Vec<_> = signals
            .inspect(|it| assert!(ptr::eq(it.runtime.api(), runtime.api()), "two HSA runtimes"))
            .map(Self::raw)
            .collect();
        let ((comparison, operand), count) = (condition.raw(), handles.len());
        // SAFETY: the signals live, and each array has an entry for each.
        let position = unsafe {
            (runtime.api().hsa_amd_signal_wait_any)(
                count as u32,
                handles.as_mut_ptr(),
                vec![comparison; count].as_mut_ptr(),
                vec![operand; count].as_mut_ptr(),
                runtime.ticks(limit),
                sys::HSA_WAIT_STATE_BLOCKED,
                &mut 0,
            )
        };
        Some(position as usize).filter(|&position| position < count)
    }

    /// When the kernel that this signal completed ran, on the clock of [`Runtime::now`]. Its queue
    /// must have been [profiling](crate::Queue::set_profiling).
    pub fn dispatch_time(&self, agent: &Agent) -> Result<Range<Duration>> {
        // SAFETY: the signal lives, and the runtime checks the agent.
        let time: sys::hsa_amd_profiling_dispatch_time_t = output(|to| unsafe {
            call!(
                self.runtime.api(),
                hsa_amd_profiling_get_dispatch_time(agent.raw(), self.raw, to)
            )
        })?;
        Ok(self.runtime.duration(time.start)..self.runtime.duration(time.end))
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: the signal is ours, and whoever gave it to a device promised to wait.
        unsafe { (self.runtime.api().hsa_signal_destroy)(self.raw) };
    }
}
