//! A graph that is described once and run any number of times.
//!
//! A run launches the nodes as ordinary tasks, each after its predecessors. A graph of closures alone
//! needs no handles, unless it is traced, and follows a [`Plan`] instead.

mod edges;
mod plan;

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use self::edges::Adjacency;
use self::plan::Plan;
use crate::scheduler::Scheduler;
use crate::{BoxError, Call, Error, Outcome, Result, Scope, Task};

/// The most names in the message about a cycle.
const CYCLE_NAMES: usize = 12;

/// Names a task of one [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    graph: u32,
    index: u32,
}

/// What a [`Graph`] can do in each run: an `FnMut` closure that returns an [`Outcome`], or a [`Call`].
pub trait Repeatable<'a>: sealed::IntoStep<'a> {}

impl<'a, T: sealed::IntoStep<'a>> Repeatable<'a> for T {}

mod sealed {
    use super::{BoxError, Call};

    type Closure<'a> = dyn FnMut() -> Result<(), BoxError> + Send + 'a;

    pub enum Action<'a> {
        /// Nobody competes for the lock.
        Closure(parking_lot::Mutex<Box<Closure<'a>>>),
        Call(Call),
    }

    pub trait IntoStep<'a> {
        fn into_action(self) -> Action<'a>;
    }
}

use sealed::Action;

impl<'a, F: FnMut() -> R + Send + 'a, R: Outcome> sealed::IntoStep<'a> for F {
    #[inline]
    fn into_action(mut self) -> Action<'a> {
        Action::Closure(parking_lot::Mutex::new(Box::new(move || self().into_result())))
    }
}

impl<'a> sealed::IntoStep<'a> for Call {
    fn into_action(self) -> Action<'a> {
        Action::Call(self)
    }
}

struct Step<'a> {
    name: Cow<'static, str>,
    action: Action<'a>,
}

/// Tasks and the order between them. Its closures may borrow what outlives `'a`.
///
/// ```
/// # let runtime = atmi::Runtime::builder().without_gpus().start()?;
/// let (mut left, mut right) = (0, 0);
/// let mut graph = atmi::Graph::new();
/// let first = graph.add("first", || left += 1);
/// let second = graph.add("second", || right += 10);
/// graph.precede(first, second);
/// runtime.run(&mut graph)?;
/// runtime.run(&mut graph)?;
/// assert!(graph.to_dot().contains("0 -> 1"));
/// drop(graph);
/// assert_eq!((left, right), (2, 20));
/// # Ok::<(), atmi::Error>(())
/// ```
pub struct Graph<'a> {
    id: u32,
    steps: Vec<Step<'a>>,
    /// Each is a node and one that waits for it.
    edges: Vec<(u32, u32)>,
    /// Kept until the graph changes.
    plan: Option<Plan>,
    has_calls: bool,
    /// Whether a node of another graph has been given.
    has_foreign_node: bool,
}

impl<'a> Graph<'a> {
    /// Makes an empty graph.
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        let (steps, edges) = Default::default();
        Self { id, steps, edges, plan: None, has_calls: false, has_foreign_node: false }
    }

    /// Adds a task. Its name appears in errors, traces and drawings.
    #[inline]
    pub fn add(&mut self, name: impl Into<Cow<'static, str>>, work: impl Repeatable<'a>) -> Node {
        let action = work.into_action();
        self.has_calls |= matches!(action, Action::Call(_));
        self.plan = None;
        self.steps.push(Step { name: name.into(), action });
        Node { graph: self.id, index: self.steps.len() as u32 - 1 }
    }

    /// Has `second` wait for `first`. A cycle, or a node of another graph, is refused by the run.
    #[inline]
    pub fn precede(&mut self, first: Node, second: Node) {
        if [first.graph, second.graph] == [self.id; 2] {
            self.plan = None;
            self.edges.push((first.index, second.index));
        } else {
            self.has_foreign_node = true;
        }
    }

    /// The graph in Graphviz's DOT language. Kernels on a GPU are boxes.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph {\n");
        for (index, Step { name, action }) in self.steps.iter().enumerate() {
            let label = name.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
            let label = label.replace('\n', r"\n").replace(char::is_control, " ");
            let is_kernel = matches!(action, Action::Call(call) if call.is_on_gpu());
            let shape = if is_kernel { ", shape=box" } else { "" };
            let _ = writeln!(dot, "    {index} [label=\"{label}\"{shape}];");
        }
        for (first, second) in &self.edges {
            let _ = writeln!(dot, "    {first} -> {second};");
        }
        dot + "}\n"
    }

    pub(crate) fn run(&mut self, scheduler: &Arc<Scheduler>) -> Result<()> {
        if self.has_foreign_node {
            return Err(Error::Invalid("`precede` was given a node of another graph".into()));
        }
        if self.has_calls || scheduler.is_traced {
            return self.launch(scheduler);
        }
        if self.plan.is_none() && self.edges.iter().any(|(first, second)| first >= second) {
            self.predecessors().order().map_err(|cycle| self.describe(&cycle))?;
        }
        let plan = self.plan.get_or_insert_with(|| Plan::new(self.steps.len(), &self.edges));
        plan.run(&self.steps, scheduler)
    }

    fn predecessors(&self) -> Adjacency {
        Adjacency::new(self.steps.len(), self.edges.iter().map(|&(first, second)| (second, first)))
    }

    fn launch(&self, scheduler: &Arc<Scheduler>) -> Result<()> {
        let before = self.predecessors();
        let order = before.order().map_err(|cycle| self.describe(&cycle))?;
        let mut tasks = vec![Task::from_raw(0); order.len()];
        Scope::run(scheduler, |scope| {
            for index in order {
                let Step { name, action } = &self.steps[index as usize];
                let task = scope.task().name(name.clone());
                let task = task.after(before.of(index).iter().map(|&it| tasks[it as usize]));
                tasks[index as usize] = match action {
                    Action::Closure(closure) => task.spawn(|| closure.lock()()),
                    Action::Call(call) => task.spawn(call.clone()),
                }?;
            }
            Ok(())
        })
    }

    fn describe(&self, cycle: &[u32]) -> Error {
        let name = |&index: &u32| format!("`{}`", self.steps[index as usize].name);
        let mut names: Vec<_> = cycle.iter().take(CYCLE_NAMES).map(name).collect();
        names.extend(
            (cycle.len() > CYCLE_NAMES).then(|| format!("{} more", cycle.len() - CYCLE_NAMES)),
        );
        Error::Cycle(format!("{} waits for {}", names.join(" waits for "), names[0]))
    }
}

impl Default for Graph<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} nodes, {} edges)", self.steps.len(), self.edges.len())
    }
}
