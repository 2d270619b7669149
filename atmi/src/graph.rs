//! A graph that is described once and run any number of times.
//!
//! A run launches the nodes as ordinary tasks, each after its predecessors.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::scheduler::{Local, Request, Scheduler};
use crate::work::{Body, Job};
use crate::{BoxError, Call, Error, Outcome, Result, Scope, Task};

/// How many nodes are launched before the workers are given those that are ready.
const BATCH: usize = 256;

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

    pub enum Action<'a> {
        Closure(Box<dyn FnMut() -> Result<(), BoxError> + Send + 'a>),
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
        Action::Closure(Box::new(move || self().into_result()))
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

impl Body for (&str, &mut (dyn FnMut() -> Result<(), BoxError> + Send + '_)) {
    #[inline]
    fn run(&mut self) -> Result<(), BoxError> {
        (self.1)()
    }

    fn name(&self) -> &str {
        self.0
    }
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
    /// Each is a node and one that it waits for.
    edges: Vec<(u32, u32)>,
    /// Whether a node of another graph has been given.
    has_stranger: bool,
}

impl<'a> Graph<'a> {
    /// Makes an empty graph.
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        Self { id, steps: Vec::new(), edges: Vec::new(), has_stranger: false }
    }

    /// Adds a task. Its name appears in errors, traces and drawings.
    #[inline]
    pub fn add(&mut self, name: impl Into<Cow<'static, str>>, work: impl Repeatable<'a>) -> Node {
        self.steps.push(Step { name: name.into(), action: work.into_action() });
        Node { graph: self.id, index: self.steps.len() as u32 - 1 }
    }

    /// Has `second` wait for `first`. A cycle, or a node of another graph, is refused by the run.
    #[inline]
    pub fn precede(&mut self, first: Node, second: Node) {
        if [first.graph, second.graph] == [self.id; 2] {
            self.edges.push((second.index, first.index));
        } else {
            self.has_stranger = true;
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
        for (second, first) in &self.edges {
            let _ = writeln!(dot, "    {first} -> {second};");
        }
        dot + "}\n"
    }

    pub(crate) fn run(&mut self, scheduler: &Arc<Scheduler>) -> Result<()> {
        if self.has_stranger {
            return Err(Error::Invalid("`precede` was given a node of another graph".into()));
        }
        let before = Predecessors::new(self.steps.len(), &self.edges);
        let order = before.order().map_err(|cycle| self.describe(&cycle))?;
        let mut tasks = vec![Task::from_raw(0); order.len()];
        let mut steps: Vec<_> = self.steps.iter_mut().map(Some).collect();
        Scope::run(scheduler, |scope| {
            let mut request = Request { batch: Some(Vec::new()), ..Request::default() };
            order.chunks(BATCH).try_for_each(|batch| {
                let launched = batch.iter().try_for_each(|&index| {
                    let Step { name, action } = steps[index as usize].take().expect("one visit");
                    request.after.clear();
                    request.after.extend(before.of(index).iter().map(|&it| tasks[it as usize]));
                    let job = match action {
                        Action::Closure(closure) => Job::cpu((&**name, &mut **closure)),
                        Action::Call(call) => {
                            request.extras.get_or_insert_default().name = Some(name.clone());
                            call.clone().job()
                        }
                    };
                    scope.launch(&mut request, job).map(|task| tasks[index as usize] = task)
                });
                Local::with(|local| scheduler.publish(local, &mut request));
                launched
            })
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

/// The edges, sorted by the node that waits.
struct Predecessors {
    starts: Vec<usize>,
    nodes: Vec<u32>,
}

impl Predecessors {
    fn new(count: usize, edges: &[(u32, u32)]) -> Self {
        let (mut starts, mut nodes) = (vec![0; count + 1], vec![0; edges.len()]);
        edges.iter().for_each(|&(second, _)| starts[second as usize] += 1);
        (0..count).for_each(|index| starts[index + 1] += starts[index]);
        for &(second, first) in edges {
            starts[second as usize] -= 1;
            nodes[starts[second as usize]] = first;
        }
        Self { starts, nodes }
    }

    fn of(&self, index: u32) -> &[u32] {
        &self.nodes[self.starts[index as usize]..self.starts[index as usize + 1]]
    }

    /// Every node after its predecessors, and otherwise as they were added; or else a cycle.
    fn order(&self) -> Result<Vec<u32>, Vec<u32>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            OnPath,
            Placed,
        }
        let count = self.starts.len() - 1;
        let (mut marks, mut order, mut path) =
            (vec![Mark::New; count], Vec::with_capacity(count), Vec::new());
        for root in 0..count as u32 {
            let mut next = Some(root);
            loop {
                match next.map(|index| (index, marks[index as usize])) {
                    Some((index, Mark::New)) => {
                        marks[index as usize] = Mark::OnPath;
                        path.push((index, self.of(index).iter().copied()));
                    }
                    Some((index, Mark::OnPath)) => {
                        return Err(path
                            .iter()
                            .map(|it| it.0)
                            .skip_while(|&it| it != index)
                            .collect());
                    }
                    Some((_, Mark::Placed)) => {}
                    None => order.extend(
                        path.pop().map(|it| it.0).inspect(|&it| marks[it as usize] = Mark::Placed),
                    ),
                }
                let Some((_, rest)) = path.last_mut() else { break };
                next = rest.next();
            }
        }
        Ok(order)
    }
}
