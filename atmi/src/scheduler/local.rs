//! Each thread's private state: its cache of free nodes and edges, and its role as a worker.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use super::Scheduler;
use super::node::{EDGES, NODES};
use super::worker::Worker;
use crate::Result;

#[derive(Default)]
pub(crate) struct Local {
    nodes: RefCell<Vec<u32>>,
    edges: RefCell<Vec<u32>>,
    pub(super) worker: OnceCell<Worker>,
    /// Identifies the thread, and shows whether it still runs.
    pub(super) life: OnceCell<Arc<()>>,
}

impl Local {
    #[inline]
    pub(crate) fn with<T>(body: impl FnOnce(&Self) -> T) -> T {
        thread_local!(static LOCAL: Local = Local::default());
        let mut body = Some(body);
        let mut run = |local: &Self| body.take().expect("one call")(local);
        // A destructor or an exit handler may run after the thread's own state has been destroyed.
        LOCAL.try_with(&mut run).unwrap_or_else(|_| run(&Self::default()))
    }

    /// This thread as a worker of `scheduler`.
    #[inline]
    pub(super) fn worker_of(&self, scheduler: &Scheduler) -> Option<&Worker> {
        self.worker.get().filter(|worker| std::ptr::eq(&*worker.scheduler, scheduler))
    }

    /// Makes sure that this many nodes and edges are in the cache, so that a launch cannot fail
    /// part of the way through.
    #[inline]
    pub(super) fn reserve(&self, nodes: usize, edges: usize) -> Result<()> {
        // A worker must not wait for nodes to be freed, since it may be the one that has to finish
        // their tasks.
        NODES.fill_cache(&mut self.nodes.borrow_mut(), nodes, self.worker.get().is_none())?;
        EDGES.fill_cache(&mut self.edges.borrow_mut(), edges, false)
    }

    #[inline]
    pub(super) fn take_node(&self) -> u32 {
        self.nodes.borrow_mut().pop().expect("a reserved node")
    }

    #[inline]
    pub(super) fn give_node(&self, node: u32) {
        NODES.give(&mut self.nodes.borrow_mut(), node);
    }

    /// Offers a reserved edge to `try_use`, which says whether it has kept it.
    #[inline]
    pub(super) fn offer_edge(&self, try_use: impl FnOnce(u32) -> bool) -> bool {
        let mut edges = self.edges.borrow_mut();
        assert!(!edges.is_empty(), "a reserved edge");
        edges.pop_if(|edge| try_use(*edge)).is_some()
    }

    #[inline]
    pub(super) fn give_edge(&self, edge: u32) {
        EDGES.give(&mut self.edges.borrow_mut(), edge);
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        NODES.give_back(self.nodes.get_mut(), 0);
        EDGES.give_back(self.edges.get_mut(), 0);
    }
}
