//! A live task's node, and the lock-free list of the nodes that wait for it.
//!
//! One word holds the node's *generation* and the head of that list. The generation counts the
//! node's uses, and is odd while a task occupies it. So one swap finishes the task, takes its list
//! and frees the node. A push compares the whole word, so it cannot add an edge to a task that has
//! finished.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use parking_lot::Mutex;

use super::slab::Slab;
use crate::task::{GENERATIONS, NODE_CHUNKS};
use crate::work::Job;
use crate::{Error, Observer, State, Task, Times};

pub(super) static NODES: Slab<Node, NODE_CHUNKS> = Slab::new();
pub(super) static EDGES: Slab<Edge, { 4 * NODE_CHUNKS }> = Slab::new();

/// The end of a list, and the join of a node that has none.
pub(super) const NONE: u32 = u32::MAX;

/// The target of an edge that stands for a sleeping thread.
pub(super) const SLEEPER: u32 = u32::MAX - 1;

/// The task runs on a worker. Other nodes are dealt with by whoever makes them ready.
pub(super) const ON_CPU: u8 = 1;
/// The node stands for some members of a group.
pub(super) const JOIN: u8 = 2;
/// The node is a join or a template, or may depend on one. So a task that depends on it could
/// create a cycle.
pub(super) const DOWNSTREAM: u8 = 4;
/// Somebody wants to know when the task's state changes.
pub(super) const WATCHED: u8 = 8;

/// A dependency.
#[derive(Default)]
pub(super) struct Edge {
    next: AtomicU32,
    target: AtomicU32,
}

/// The fields that few tasks need.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    /// `Some` if anybody wants them.
    pub(crate) times: Option<Times>,
    /// For the trace: what it waited for, and the GPU and the queue that ran it.
    pub(crate) after: Vec<Task>,
    pub(crate) queue: Option<(u8, u8)>,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) job: Option<Job<'static>>,
    pub(crate) extras: Option<Box<Extras>>,
    /// Set if the task is not to run, or has failed.
    pub(crate) error: Option<Box<Error>>,
}

impl Contents {
    pub(crate) fn name(&self) -> Option<&str> {
        let given = self.extras.as_ref().and_then(|extras| extras.name.as_deref());
        given.or(self.job.as_ref().map(Job::name))
    }
}

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Node {
    head: AtomicU64,
    /// The events that must happen before the node is ready.
    pub(super) pending: AtomicU64,
    pub(crate) group: AtomicU64,
    pub(super) join: AtomicU32,
    pub(super) flags: AtomicU8,
    state: AtomicU8,
    /// Set, and never cleared, before a failed task leaves this node. While it is clear, the node's
    /// handles need no look-up among the failures.
    pub(super) has_seen_failure: AtomicBool,
    /// Only a failure makes two threads want this at once.
    pub(crate) contents: Mutex<Contents>,
}

#[inline]
pub(crate) fn node(index: u32) -> &'static Node {
    NODES.get(index).expect("a number from the slab")
}

#[inline]
fn word(generation: u32, edge: u32) -> u64 {
    u64::from(generation) << 32 | u64::from(edge)
}

impl Node {
    #[inline]
    pub(super) fn generation(&self) -> u32 {
        (self.head.load(Acquire) >> 32) as u32
    }

    /// Puts a new task in a free node, and returns its generation.
    #[inline]
    pub(super) fn open(&self, flags: u8, pending: u64) -> u32 {
        let generation = self.generation() + 1;
        self.pending.store(pending, Relaxed);
        self.join.store(NONE, Relaxed);
        self.flags.store(flags, Relaxed);
        self.set_state(State::Created);
        self.head.store(word(generation, NONE), Release);
        generation
    }

    /// Ends the node's task. Returns its edges with their targets, and whether the node can be
    /// reused.
    #[inline]
    pub(super) fn close(&self) -> (impl Iterator<Item = (u32, u32)>, bool) {
        let generation = self.generation() + 1;
        (edges(self.head.swap(word(generation, NONE), AcqRel) as u32), generation < GENERATIONS)
    }

    /// Adds the free `edge` to `target`, unless the task of this `generation` has ended.
    #[inline]
    pub(super) fn push(&self, generation: u32, edge: u32, target: u32) -> bool {
        let slot = EDGES.get(edge).expect("a number from the slab");
        let link = |head: u64| {
            ((head >> 32) as u32 == generation).then(|| {
                slot.target.store(target, Relaxed);
                slot.next.store(head as u32, Relaxed);
                word(generation, edge)
            })
        };
        self.head.fetch_update(AcqRel, Acquire, link).is_ok()
    }

    /// The nodes that wait for this one, which must be unable to finish meanwhile.
    pub(crate) fn successors(&self) -> impl Iterator<Item = u32> {
        let targets = edges(self.head.load(Acquire) as u32).map(|(_, target)| target);
        targets.filter(|&target| target != SLEEPER)
    }

    /// Whether a thread sleeps on this node, which must be unable to finish meanwhile.
    pub(super) fn has_sleeper(&self) -> bool {
        edges(self.head.load(Acquire) as u32).any(|(_, target)| target == SLEEPER)
    }

    /// Whether a task or a thread waits for this live node, or for its group.
    pub(crate) fn is_awaited(&self) -> bool {
        self.head.load(Relaxed) as u32 != NONE
            || self.join().is_some_and(|it| node(it).is_awaited())
    }

    #[inline]
    pub(crate) fn join(&self) -> Option<u32> {
        Some(self.join.load(Relaxed)).filter(|&join| join != NONE)
    }

    #[inline]
    pub(super) fn is(&self, flag: u8) -> bool {
        self.flags.load(Relaxed) & flag != 0
    }

    /// Notes that `count` awaited events have happened, and says whether they were the last.
    #[inline]
    pub(super) fn count_down(&self, count: u64) -> bool {
        self.pending.fetch_sub(count, AcqRel) == count
    }

    /// Has a node that is not ready wait for one more event.
    pub(crate) fn postpone(&self) -> bool {
        self.pending.fetch_update(AcqRel, Acquire, |it| (it > 0).then_some(it + 1)).is_ok()
    }

    /// Has a ready node wait for one event, after which it is ready again.
    pub(crate) fn rearm(&self) {
        self.pending.store(1, Relaxed);
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        State::ALL[usize::from(self.state.load(Acquire))]
    }

    #[inline]
    pub(crate) fn set_state(&self, state: State) {
        self.state.store(state as u8, Release);
    }

    /// Moves the task to a new state. The node must still hold the task's extras.
    #[inline]
    pub(crate) fn enter(&self, state: State) {
        self.set_state(state);
        if self.is_watched() {
            self.contents.lock().extras.iter_mut().for_each(|extras| extras.note(state));
        }
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.is(WATCHED)
    }

    /// Keeps the first error.
    #[cold]
    pub(crate) fn fail(&self, error: Error) {
        self.contents.lock().error.get_or_insert_with(|| Box::new(error));
    }
}

/// Each edge is read before it is yielded, so the caller may free it.
#[inline]
fn edges(mut next: u32) -> impl Iterator<Item = (u32, u32)> {
    std::iter::from_fn(move || {
        let edge = EDGES.get(next)?;
        Some((std::mem::replace(&mut next, edge.next.load(Relaxed)), edge.target.load(Relaxed)))
    })
}

#[test]
fn a_node_is_two_cache_lines() {
    assert_eq!(size_of::<Node>(), 128);
}
