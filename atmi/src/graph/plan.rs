//! Running a graph that has only closures. Its dependency counts are built once and reused by every
//! run.
//!
//! Every run visits every step, even one that it skips, and the last visit to a count resets it for
//! the next run.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use super::edges::Adjacency;
use super::{Action, Step};
use crate::error::discard;
use crate::scheduler::{Ready, Scheduler, Steps};
use crate::{Cause, Error, Result};

#[derive(Default)]
struct Count {
    predecessors: u32,
    /// Those of them that have ended in this run, if there are several.
    ended: AtomicU32,
    is_skipped: AtomicBool,
}

pub(super) struct Plan {
    successors: Adjacency,
    counts: Vec<Count>,
    roots: Vec<u32>,
}

struct Run<'a, 'graph> {
    plan: &'a Plan,
    steps: &'a [Step<'graph>],
    failure: OnceLock<Error>,
}

impl Plan {
    /// The edges must have no cycle.
    pub(super) fn new(count: usize, edges: &[(u32, u32)]) -> Self {
        let mut counts: Vec<_> = (0..count).map(|_| Count::default()).collect();
        edges.iter().for_each(|&(_, second)| counts[second as usize].predecessors += 1);
        let roots = (0..count as u32).filter(|&it| counts[it as usize].predecessors == 0).collect();
        Self { successors: Adjacency::new(count, edges.iter().copied()), counts, roots }
    }

    pub(super) fn run(&mut self, steps: &[Step<'_>], scheduler: &Arc<Scheduler>) -> Result<()> {
        let run = Run { plan: self, steps, failure: OnceLock::new() };
        scheduler.run_steps(&run, &self.roots, steps.len())?;
        run.failure.into_inner().map_or(Ok(()), Err)
    }
}

impl Steps for Run<'_, '_> {
    fn run(&self, step: u32, ready: &mut Ready) {
        let (Plan { successors, counts, .. }, Step { name, action }) =
            (self.plan, &self.steps[step as usize]);
        let is_skipped = &counts[step as usize].is_skipped;
        let mut has_failed = is_skipped.load(Relaxed);
        if has_failed {
            is_skipped.store(false, Relaxed);
        } else if let Action::Closure(closure) = action
            && let Some(cause) = Cause::of(|| closure.lock()())
        {
            if let Err(later) = self.failure.set(Error::failed(name, cause)) {
                discard(later);
            }
            has_failed = true;
        }
        for &next in successors.of(step) {
            let Count { predecessors, ended, is_skipped } = &counts[next as usize];
            if has_failed {
                is_skipped.store(true, Relaxed);
            }
            if *predecessors == 1 || ended.fetch_add(1, AcqRel) + 1 == *predecessors {
                ended.store(0, Relaxed);
                ready.push(next);
            }
        }
    }
}
