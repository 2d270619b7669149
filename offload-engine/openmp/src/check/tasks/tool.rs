//! Following the program's tasks and waits, as a tool of libomp's OMPT interface.
//!
//! OMPT gives a tool one word for each task, and a [`Tag`] is packed into that. The constants and the
//! signatures here are those of `omp-tools.h`.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use offlane_channel::fork_count;
use offlane_report::findings::{Kind, Recorder};

use super::graph::{self, DependItem, Footprint};
use crate::check::detour;
use crate::check::monitor::{self, Inside};
use crate::check::task::{Task, Wait};
use crate::libomp::Libomp;

const BEGIN: c_int = 1;

/// `ompt_task_flag_t`.
const INITIAL: c_uint = 0x1;
const EXPLICIT: c_uint = 0x4;
const TARGET: c_uint = 0x8;
const FINAL: c_uint = 0x2000_0000;

/// `ompt_task_status_t`: complete, cancelled, and fulfilled after its end.
const ENDED: [c_int; 3] = [1, 3, 6];
const DEPENDENCES_MET: c_int = 8;

/// `ompt_sync_region_t`. The barrier at the end of a parallel region is left out, since libomp tells its
/// other threads of that only when they next get work.
const BARRIERS: [c_int; 5] = [1, 2, 3, 4, 8];
const TASKWAIT: c_int = 5;
const TASKGROUP: c_int = 6;

/// `ompt_dependence_type_in`.
const IN: c_int = 1;

type TaskInfo =
    unsafe extern "C" fn(c_int, *mut c_int, *mut *mut Tag, usize, usize, usize) -> c_int;

/// `ompt_get_task_info`, and the [`fork_count`] of the process that follows its tasks.
static TOOL: OnceLock<(TaskInfo, u32)> = OnceLock::new();
static LATEST_ID: AtomicU32 = AtomicU32::new(0);
static HAS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// How many of the host's own tasks have dependences and have not ended.
static HOST_TASKS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// What [`LATEST_ID`] was at the start of each `taskgroup` that this thread is in.
    static GROUPS: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

/// `ompt_start_tool_result_t`.
#[repr(C)]
pub(crate) struct Tool {
    initialise: unsafe extern "C" fn(unsafe extern "C" fn(*const c_char) -> usize) -> c_int,
    finalise: extern "C" fn(),
    data: AtomicU64,
}

/// `ompt_dependence_t`.
#[repr(C)]
struct RawDependItem {
    address: usize,
    kind: c_int,
}

/// From the lowest bits: the task's id, its parent's, its level, and three flags.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Tag(u64);

impl Tag {
    const ID_BITS: u32 = 28;
    const MAX_LEVEL: u8 = 31;
    /// It counts among the [`HOST_TASKS`].
    const COUNTED: u64 = 1 << 61;
    const EXAMINED: u64 = 1 << 62;
    /// It runs a directive with `nowait`.
    const DEFERRED: u64 = 1 << 63;

    fn new(Task { id, parent, level }: Task) -> Self {
        Self(
            u64::from(id)
                | u64::from(parent) << Self::ID_BITS
                | u64::from(level) << (2 * Self::ID_BITS),
        )
    }

    fn task(self) -> Task {
        let field = |index: u32| (self.0 >> (index * Self::ID_BITS)) as u32 % (1 << Self::ID_BITS);
        Task { id: field(0), parent: field(1), level: field(2) as u8 & Self::MAX_LEVEL }
    }

    fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }
}

fn new_id() -> u32 {
    LATEST_ID.fetch_add(1, Relaxed) % ((1 << Tag::ID_BITS) - 1) + 1
}

fn latest_id() -> u32 {
    LATEST_ID.load(Relaxed) % ((1 << Tag::ID_BITS) - 1)
}

/// How many parallel regions enclose this thread's task.
pub(in crate::check) fn level() -> u8 {
    Libomp::get().map_or(0, Libomp::level).min(Tag::MAX_LEVEL.into()) as u8
}

/// The checker as a tool, if this is `offlane check` and it looks for findings that need one.
pub(crate) fn tool() -> *const Tool {
    extern "C" fn finalise() {}
    static THIS: Tool = Tool { initialise, finalise, data: AtomicU64::new(0) };
    match Recorder::current() {
        Ok(Some(recorder)) if recorder.wants(Kind::Race) || recorder.wants(Kind::Stale) => &THIS,
        _ => null(),
    }
}

/// Whether libomp tells us of this process's tasks.
#[inline]
pub(in crate::check) fn is_followed() -> bool {
    TOOL.get().is_some_and(|(_, forks)| *forks == fork_count())
}

/// This thread's task and whether it is examined, if it runs a directive with `nowait`.
#[inline]
pub(super) fn deferred_task() -> Option<(Task, bool)> {
    let (task_info, _) = TOOL.get().filter(|_| HAS_DEFERRED.load(Relaxed) && is_followed())?;
    let mut tag = null_mut();
    // SAFETY: libomp passes over the null results, and the word lasts as long as its task.
    let tag = *unsafe {
        task_info(0, null_mut(), &mut tag, 0, 0, 0);
        tag.as_ref()
    }?;
    tag.has(Tag::DEFERRED).then(|| (tag.task(), tag.has(Tag::EXAMINED)))
}

unsafe extern "C" fn initialise(look_up: unsafe extern "C" fn(*const c_char) -> usize) -> c_int {
    type SetCallback = unsafe extern "C" fn(c_int, *const ()) -> c_int;
    let callbacks = [
        (3, parallel_begin as *const ()),
        (4, parallel_end as *const ()),
        (5, task_create as *const ()),
        (6, task_schedule as *const ()),
        (7, implicit_task as *const ()),
        (16, sync_region_wait as *const ()),
        (18, dependences as *const ()),
        (23, sync_region as *const ()),
    ];
    // SAFETY: OMPT gives the two functions these types. Each callback has the first parameters of its event.
    unsafe {
        let find = |name: &CStr| look_up(name.as_ptr());
        let set = std::mem::transmute::<usize, Option<SetCallback>>(find(c"ompt_set_callback"));
        let task_info = std::mem::transmute::<usize, Option<TaskInfo>>(find(c"ompt_get_task_info"));
        let Some((set, task_info)) = set.zip(task_info) else { return 0 };
        callbacks.into_iter().for_each(|(event, callback)| _ = set(event, callback));
        TOOL.get_or_init(|| (task_info, fork_count()));
    }
    monitor::expect_waits();
    1
}

/// Runs the body of a callback. A panic must not reach libomp, and only costs findings.
#[inline]
fn callback(inside: impl FnOnce() -> Inside, body: impl FnOnce()) {
    if is_followed() {
        let _inside = inside();
        offlane_ffi::catch(body);
    }
}

extern "C" fn task_create(
    parent: Option<&mut Tag>,
    _: usize,
    tag: &mut Tag,
    flags: c_uint,
    has_dependences: c_int,
    caller: usize,
) {
    // A task within a final one runs at once, whatever its directive says.
    let is_deferred = flags & (TARGET | FINAL) == TARGET;
    *tag = Tag(0);
    let Some(parent) = parent.filter(|_| is_deferred || has_dependences != 0) else { return };
    callback(Inside::notification, || {
        if parent.task().id == 0 {
            parent.0 |= u64::from(new_id());
        }
        let task = Task { id: new_id(), parent: parent.task().id, level: level() };
        *tag = Tag::new(task);
        if !is_deferred {
            if flags & EXPLICIT != 0 {
                tag.0 |= Tag::COUNTED;
                HOST_TASKS.fetch_add(1, Relaxed);
            }
            return;
        }
        tag.0 |= Tag::DEFERRED;
        HAS_DEFERRED.store(true, Relaxed);
        if matches!(Recorder::current(), Ok(Some(it)) if it.wants(Kind::Race))
            && graph::create(task, caller)
        {
            tag.0 |= Tag::EXAMINED;
            // It may depend on one of the host's tasks, which this very thread has yet to run.
            if has_dependences == 0 || HOST_TASKS.load(Relaxed) == 0 {
                detour::on_return_to(
                    |address| address == caller,
                    (|id| callback(Inside::call, || graph::await_start(id)), task.id),
                );
            }
        }
    });
}

unsafe extern "C" fn dependences(tag: &Tag, list: *const RawDependItem, count: c_int) {
    // A `taskwait` or a `target` that has `depend` and no `nowait` is about to wait.
    let waits = !tag.has(Tag::COUNTED | Tag::DEFERRED);
    callback(if waits { Inside::before_wait } else { Inside::notification }, || {
        if graph::has_records() && count > 0 {
            // SAFETY: libomp passes so many.
            let list = unsafe { std::slice::from_raw_parts(list, count as usize) };
            let list =
                list.iter().map(|it| DependItem { address: it.address, is_in: it.kind == IN });
            graph::depend(tag.task(), list.collect());
        }
    });
}

extern "C" fn task_schedule(previous: Option<&Tag>, status: c_int) {
    match previous {
        _ if status == DEPENDENCES_MET => callback(Inside::call, || {}),
        Some(tag) if ENDED.contains(&status) && tag.has(Tag::COUNTED) => {
            _ = HOST_TASKS.fetch_sub(1, Relaxed)
        }
        // An `if` clause may have kept it from calling this library.
        Some(tag) if ENDED.contains(&status) && tag.has(Tag::EXAMINED) => {
            callback(Inside::notification, || {
                _ = graph::finish(tag.task().id, Footprint::default(), Vec::new())
            });
        }
        _ => {}
    }
}

extern "C" fn sync_region_wait(_: c_int, endpoint: c_int) {
    if endpoint == BEGIN {
        callback(Inside::before_wait, || {});
    }
}

extern "C" fn sync_region(kind: c_int, endpoint: c_int, _: usize, tag: Option<&Tag>) {
    match (kind, endpoint == BEGIN) {
        (TASKGROUP, true) => callback(Inside::notification, || {
            _ = GROUPS.try_with(|it| it.borrow_mut().push(latest_id()))
        }),
        (TASKGROUP, false) => callback(Inside::call, || {
            let latest = GROUPS.try_with(|it| it.borrow_mut().pop()).ok().flatten();
            waited(|| Wait::Taskgroup(latest.unwrap_or(0)));
        }),
        (TASKWAIT, false) => {
            callback(Inside::call, || waited(|| Wait::Taskwait(tag.map_or(0, |it| it.task().id))))
        }
        (_, false) if BARRIERS.contains(&kind) => {
            callback(Inside::call, || waited(|| Wait::Barrier(level())))
        }
        _ => {}
    }
}

extern "C" fn parallel_begin(_: usize, _: usize, region: &mut u64) {
    callback(Inside::before_wait, || {
        *region = level().saturating_add(1).min(Tag::MAX_LEVEL).into();
        monitor::active_watches(|watches| watches.forking());
    });
}

extern "C" fn implicit_task(
    endpoint: c_int,
    _: usize,
    _: usize,
    _: c_uint,
    number: c_uint,
    flags: c_uint,
) {
    if endpoint == BEGIN && number == 0 && flags & INITIAL == 0 {
        callback(Inside::call, || {});
    }
}

extern "C" fn parallel_end(region: Option<&u64>) {
    callback(Inside::call, || waited(|| Wait::Join(region.map_or(1, |&level| level.max(1) as u8))));
}

fn waited(wait: impl Fn() -> Wait) {
    if graph::has_records() {
        graph::waited(wait());
    }
    if monitor::is_active() {
        let wait = wait();
        let level = if let Wait::Join(joined) = wait { joined - 1 } else { level() };
        monitor::watches(|watches| watches.waited(wait, level));
    }
}
