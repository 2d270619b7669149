//! The `nowait` tasks that nothing has waited for yet, and how their dependences order them.
//!
//! Only the first few tasks of each directive are *examined*, that is, recorded here. A record is dropped as
//! soon as anything but another examined task is ordered after it. From then on the program could pass that
//! order along by means that we do not see, such as a lock. So whatever conflicts with a record is a race.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::effects::Effect;
use crate::check::monitor;
use crate::check::protocol::overlap;
use crate::check::task::{Task, Wait};

/// How many tasks of each directive are examined, and how often another directive is compared with them.
const EXAMINED: u32 = 8;

/// The longest that a directive is held back for a task, which may itself be waiting for that directive.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

static GRAPH: Mutex<Graph> =
    Mutex::new(Graph { records: Vec::new(), counts: None, has_timed_out: false });
static PROGRESS: Condvar = Condvar::new();

/// Whether there are any records. If not, nobody need take the lock.
static HAS_RECORDS: AtomicBool = AtomicBool::new(false);

static IS_UNLIMITED: LazyLock<bool> =
    LazyLock::new(|| offlane_settings::check_budget(0) == Ok(None));

struct Graph {
    records: Vec<Record>,
    /// How often each directive has been examined, by an address that stands for it.
    counts: Option<HashMap<usize, u32>>,
    /// After one wait has proved too long, there are no more.
    has_timed_out: bool,
}

struct Record {
    task: Task,
    dependences: Vec<DependItem>,
    /// The ids of the records that it depends on, directly or not.
    ancestors: Vec<u32>,
    stage: Stage,
    footprint: Footprint,
    effects: Arc<[Effect]>,
    /// Whether a directive has given up waiting for it, and so was not compared with it.
    is_overtaken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Created,
    /// Its data is mapped, and its kernel is running.
    Running,
    Finished,
}

/// One item of a `depend` clause.
#[derive(Clone, Copy)]
pub(super) struct DependItem {
    /// Zero stands for `omp_all_memory`.
    pub(super) address: usize,
    pub(super) is_in: bool,
}

/// The data that a directive may use.
#[derive(Clone, Default)]
pub(in crate::check) struct Footprint {
    pub(in crate::check) device: usize,
    /// Addresses in the host or on a device, each with whether the host's memory there may be written.
    pub(in crate::check) ranges: Vec<(Range<u64>, bool)>,
    /// Whether it may use `declare target` variables without naming them.
    pub(in crate::check) has_variables: bool,
}

impl Footprint {
    fn overlaps(&self, other: &Self) -> bool {
        let is_same_device = self.device == other.device;
        is_same_device && self.has_variables && other.has_variables
            || self.ranges.iter().any(|(ours, is_written)| {
                let mut common =
                    other.ranges.iter().filter(|(theirs, _)| !overlap(ours, theirs).is_empty());
                common.any(|(_, is_also_written)| is_same_device || *is_written || *is_also_written)
            })
    }
}

impl Graph {
    fn record(&mut self, id: u32) -> Option<&mut Record> {
        self.records.iter_mut().find(|it| it.task.id == id)
    }

    /// Counts one examination of a directive, and says whether it is within the bound.
    fn admits(&mut self, directive: usize) -> bool {
        let count = self.counts.get_or_insert_default().entry(directive).or_default();
        *count = count.saturating_add(1);
        *count <= EXAMINED || *IS_UNLIMITED
    }

    /// Drops the records for which `is_awaited` holds, and those of their ancestors.
    fn retire(&mut self, is_awaited: impl Fn(&Record) -> bool) {
        let awaited = self.records.iter().filter(|it| is_awaited(it));
        let ids =
            Vec::from_iter(awaited.flat_map(|it| it.ancestors.iter().copied().chain([it.task.id])));
        if !ids.is_empty() {
            self.records.retain(|it| !ids.contains(&it.task.id));
            HAS_RECORDS.store(!self.records.is_empty(), Relaxed);
            monitor::watches(|watches| ids.iter().for_each(|&id| watches.task_awaited(id)));
            PROGRESS.notify_all();
        }
    }
}

/// Waits while `is_blocked`, for `longest` at most.
fn wait(
    graph: &mut MutexGuard<'_, Graph>,
    longest: Duration,
    is_blocked: impl FnMut(&mut Graph) -> bool,
) {
    if !graph.has_timed_out {
        graph.has_timed_out |= PROGRESS.wait_while_for(graph, is_blocked, longest).timed_out();
    }
}

#[inline]
pub(super) fn has_records() -> bool {
    HAS_RECORDS.load(Relaxed)
}

/// This thread creates `task` for the `nowait` directive at the address `directive`. Returns whether it is examined.
pub(super) fn create(task: Task, directive: usize) -> bool {
    let mut graph = GRAPH.lock();
    let is_examined = graph.admits(directive);
    if is_examined {
        graph.records.push(Record {
            task,
            dependences: Vec::new(),
            ancestors: Vec::new(),
            stage: Stage::Created,
            footprint: Footprint::default(),
            effects: Arc::new([]),
            is_overtaken: false,
        });
        HAS_RECORDS.store(true, Relaxed);
        monitor::watches(|watches| watches.task_created(task.id));
    }
    is_examined
}

/// `task`, which need not be examined, has just been created with these dependences.
pub(super) fn depend(task: Task, dependences: Vec<DependItem>) {
    let orders = |one: &DependItem, other: &DependItem| {
        !(one.is_in && other.is_in)
            && (one.address == other.address || one.address == 0 || other.address == 0)
    };
    let precedes = |it: &Record| {
        it.task.parent == task.parent
            && it.task.id != task.id
            && it.dependences.iter().any(|one| dependences.iter().any(|other| orders(one, other)))
    };
    let mut graph = GRAPH.lock();
    let earlier = graph.records.iter().filter(|it| precedes(it));
    let mut ancestors =
        Vec::from_iter(earlier.flat_map(|it| it.ancestors.iter().copied().chain([it.task.id])));
    ancestors.sort_unstable();
    ancestors.dedup();
    match graph.record(task.id) {
        Some(record) => (record.ancestors, record.dependences) = (ancestors, dependences),
        None => graph.retire(|it| ancestors.contains(&it.task.id)),
    }
}

/// This thread has come to the end of `wait`.
pub(super) fn waited(wait: Wait) {
    GRAPH.lock().retire(|it| it.stage == Stage::Finished && wait.covers(&it.task));
}

/// Waits until the task with this id has mapped its data, so that what it copies is known.
pub(super) fn await_start(id: u32) {
    // The task may first be held back itself.
    wait(&mut GRAPH.lock(), 2 * LONGEST_WAIT, |graph| {
        graph.record(id).is_some_and(|it| it.stage == Stage::Created)
    });
}

/// The effects of the examined tasks that may conflict with a directive. `id` is that of its own task if that
/// is examined, and otherwise `directive` stands for it.
///
/// This waits for those tasks to end, since two kernels' accesses to one block cannot be told apart.
pub(super) fn unordered(
    id: Option<u32>,
    directive: usize,
    footprint: &Footprint,
) -> Vec<Arc<[Effect]>> {
    let mut graph = GRAPH.lock();
    let ancestors =
        id.and_then(|id| graph.record(id)).map(|it| it.ancestors.clone()).unwrap_or_default();
    let is_unordered =
        |it: &Record| !ancestors.contains(&it.task.id) && it.footprint.overlaps(footprint);
    if !graph.records.iter().any(is_unordered) || id.is_none() && !graph.admits(directive) {
        return Vec::new();
    }
    let is_running = |it: &Record| it.stage == Stage::Running && is_unordered(it);
    wait(&mut graph, LONGEST_WAIT, |graph| graph.records.iter().any(is_running));
    graph.records.iter_mut().filter(|it| is_running(it)).for_each(|it| it.is_overtaken = true);
    graph.records.iter().filter(|it| is_unordered(it)).map(|it| it.effects.clone()).collect()
}

/// The task with this id has mapped its data, and is about to run its kernel.
pub(super) fn start(id: u32, footprint: Footprint) {
    if let Some(record) = GRAPH.lock().record(id) {
        (record.stage, record.footprint) = (Stage::Running, footprint);
    }
    PROGRESS.notify_all();
}

/// The task with this id has ended. Returns whether a directive has overtaken it. Later calls do nothing.
pub(super) fn finish(id: u32, footprint: Footprint, effects: Vec<Effect>) -> bool {
    monitor::watches(|watches| watches.task_finished(id));
    let mut graph = GRAPH.lock();
    let Some(record) = graph.record(id).filter(|it| it.stage != Stage::Finished) else {
        return false;
    };
    (record.stage, record.footprint, record.effects) = (Stage::Finished, footprint, effects.into());
    PROGRESS.notify_all();
    record.is_overtaken
}
