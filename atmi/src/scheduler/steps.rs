//! *Steps*: closures whose dependencies are known in advance, and which therefore need no nodes of
//! their own.
//!
//! They go through the workers' deques as tasks do, and count down one shared node, as the members
//! of a group do. Their owner tracks the dependencies between them.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::node::node;
use super::pool::Item;
use super::{Local, Ready, Scheduler};
use crate::Result;

pub(crate) trait Steps: Sync {
    /// Runs or skips a step, without unwinding, and adds to `ready` the steps for which it was the
    /// last dependency.
    fn run(&self, step: u32, ready: &mut Ready);
}

pub(super) struct Run<'a> {
    pub(super) steps: &'a dyn Steps,
    pub(super) roots: &'a [u32],
    /// Counts the steps that are left.
    pub(super) join: u32,
}

impl Scheduler {
    /// Runs `count` steps, each of which is among `roots` or becomes ready exactly once.
    pub(crate) fn run_steps(
        self: &Arc<Self>,
        steps: &dyn Steps,
        roots: &[u32],
        count: usize,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        Local::with(|local| {
            local.reserve(1, 0)?;
            let run = Run { steps, roots, join: local.take_node() };
            node(run.join).open(0, count as u64);
            let all = self.handle(run.join);
            // SAFETY: only a step that has not been counted off refers to the run, and the loop
            // below ends when there is none.
            let run = unsafe { std::mem::transmute::<&Run<'_>, &'static Run<'static>>(&run) };
            self.offer(local, Item::Roots { run, start: 0, end: roots.len() as u32 });
            while self.wait(local, all).is_err() {}
            Ok(())
        })
    }
}
