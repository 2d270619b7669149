//! A task's handle, and what can be seen of its progress.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;

const INDEX_BITS: u32 = 26;
const GENERATION_BITS: u32 = 28;

/// The chunks of 1,024 nodes that an index can reach.
pub(crate) const NODE_CHUNKS: usize = 1 << (INDEX_BITS - 10);

/// A node is retired when its generation gets here.
pub(crate) const GENERATIONS: u32 = 1 << GENERATION_BITS;

/// The tags that runtimes put in their handles. This range keeps a handle from being all zeros or
/// all ones.
pub(crate) const TAGS: Range<u32> = 1..(1 << (64 - INDEX_BITS - GENERATION_BITS)) - 1;

/// Names a task, also after it has ended. It owns nothing.
///
/// A task that has failed stays failed. Why it did is dropped once its group has reported that, and
/// 65,536 later failures have been reported too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task(u64);

impl Task {
    /// The handle as a number, which is neither zero nor all ones.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The handle with that number. A runtime refuses one that it has not given out.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }

    /// The CPU task that this thread is running. The closures of a graph may share one.
    pub fn current() -> Option<Self> {
        crate::scheduler::current_task()
    }

    #[inline]
    pub(crate) fn new(tag: u32, generation: u32, index: u32) -> Self {
        Self(
            (u64::from(tag) << GENERATION_BITS | u64::from(generation)) << INDEX_BITS
                | u64::from(index),
        )
    }

    #[inline]
    pub(crate) fn index(self) -> u32 {
        (self.0 % (1 << INDEX_BITS)) as u32
    }

    #[inline]
    pub(crate) fn generation(self) -> u32 {
        (self.0 >> INDEX_BITS) as u32 % GENERATIONS
    }

    #[inline]
    pub(crate) fn tag(self) -> u32 {
        (self.0 >> (INDEX_BITS + GENERATION_BITS)) as u32
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {:#x}", self.0)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({:#x})", self.0)
    }
}

/// How far a task has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum State {
    /// It waits to be activated, or is an empty template.
    #[default]
    Created,
    /// It waits for other tasks.
    Waiting,
    /// It waits for a worker, or for room on its GPU.
    Ready,
    /// A worker has it, or a GPU's queue.
    Running,
    /// It has succeeded.
    Finished,
    /// It has failed or been skipped.
    Failed,
}

impl State {
    pub(crate) const ALL: [Self; 6] =
        [Self::Created, Self::Waiting, Self::Ready, Self::Running, Self::Finished, Self::Failed];

    pub(crate) fn after(has_succeeded: bool) -> Self {
        if has_succeeded { Self::Finished } else { Self::Failed }
    }
}

/// When a task reached each stage, on `CLOCK_MONOTONIC`. A stage that it has not reached is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// It was launched or activated.
    pub launched: Duration,
    /// It had no more tasks to wait for, or barrier packets took over.
    pub ready: Duration,
    /// It started. Once a kernel has ended, this and the next are the GPU's own figures.
    pub started: Duration,
    /// It ended.
    pub ended: Duration,
}

/// Hears of each change in a task's state, on whichever thread makes it.
pub trait Observer: Send + Sync {
    /// The task has entered `state`. This must be quick, and must not wait for a task.
    ///
    /// It may launch tasks only in the last call, with [`State::Finished`] or [`State::Failed`].
    /// That comes before anything that waits for the task goes on.
    fn changed(&self, state: State, times: &Times);
}

/// An [`Observer`] that keeps a task's latest state and times.
#[derive(Debug, Default)]
pub struct Profile(Mutex<(State, Times)>);

impl Profile {
    /// The task's state.
    pub fn state(&self) -> State {
        self.0.lock().0
    }

    /// The task's times.
    pub fn times(&self) -> Times {
        self.0.lock().1
    }
}

impl Observer for Profile {
    fn changed(&self, state: State, times: &Times) {
        *self.0.lock() = (state, *times);
    }
}
