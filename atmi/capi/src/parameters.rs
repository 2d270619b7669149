//! `atmi_lparm_t` and `atmi_cparm_t`, and turning what they have in common into a task.
//!
//! Programs leave unused fields uninitialised, so those are never read.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};

use atmi::{Observer, Result, State, Task, TaskBuilder, Times};

use crate::argument::list;
use crate::group::Group;
use crate::place::ComputePlace;
use crate::session::Session;
use crate::status::{NO_TASK, refuse};

/// `atmi_lparm_t`.
#[repr(C)]
pub(crate) struct LaunchParameters {
    pub(crate) grid: [u64; 3],
    pub(crate) work_group: [u64; 3],
    group: u64,
    groupable: MaybeUninit<u8>,
    synchronous: u8,
    pub(crate) fences: [u32; 2],
    task_count: c_int,
    tasks: *const u64,
    group_count: c_int,
    groups: *const u64,
    profilable: u8,
    version: MaybeUninit<c_int>,
    pub(crate) implementation: c_int,
    pub(crate) place: ComputePlace,
    info: Option<NonNull<Info>>,
    continuation: MaybeUninit<u64>,
}

/// `atmi_cparm_t`.
#[repr(C)]
pub(crate) struct CopyParameters {
    group: u64,
    groupable: MaybeUninit<u8>,
    profilable: u8,
    synchronous: u8,
    task_count: c_int,
    tasks: *const u64,
    group_count: c_int,
    groups: *const u64,
    info: Option<NonNull<Info>>,
}

/// What any kind of task can be asked for.
pub(crate) struct Request<'a> {
    pub(crate) group: Arc<Group>,
    is_synchronous: bool,
    pub(crate) tasks: &'a [u64],
    groups: &'a [u64],
    watcher: Option<Watcher>,
}

impl LaunchParameters {
    /// # Safety
    /// The pointers must be as the header says.
    #[inline]
    pub(crate) unsafe fn request(&self, session: &Session) -> Result<Request<'_>> {
        let Self { group, groupable, profilable, synchronous, info, .. } = *self;
        let Self { task_count, tasks, group_count, groups, .. } = *self;
        let common = CopyParameters {
            group,
            groupable,
            profilable,
            synchronous,
            task_count,
            tasks,
            group_count,
            groups,
            info,
        };
        // SAFETY: the caller's promise.
        unsafe { common.request(session) }
    }
}

impl CopyParameters {
    /// # Safety
    /// The pointers must be as the header says, and the arrays last for `'a`.
    #[inline]
    pub(crate) unsafe fn request<'a>(&self, session: &Session) -> Result<Request<'a>> {
        // SAFETY: the caller's promise.
        let (tasks, groups) = unsafe {
            let tasks = list("requires", self.tasks, self.task_count)?;
            (tasks, list("required_groups", self.groups, self.group_count)?)
        };
        if let Some(index) = tasks.iter().position(|&task| task == NO_TASK) {
            refuse!("requires[{index}] is ATMI_NULL_TASK_HANDLE, which a failed launch returns");
        }
        Ok(Request {
            group: session.groups.get(self.group)?,
            is_synchronous: self.synchronous != 0,
            tasks,
            groups,
            watcher: self.info.map(|info| Watcher { info, wants_times: self.profilable != 0 }),
        })
    }
}

impl Request<'_> {
    #[inline]
    pub(crate) fn describe(&self, session: &Session) -> Result<TaskBuilder<'_, 'static>> {
        let mut task =
            self.group.tasks.task().after(self.tasks.iter().copied().map(Task::from_raw));
        for &group in self.groups {
            task = task.after_group(&session.groups.get(group)?.tasks);
        }
        Ok(match self.watcher {
            Some(watcher) => task.observe(Arc::new(watcher)),
            None => task,
        })
    }

    /// Waits for the task that was launched, if that was asked for.
    #[inline]
    pub(crate) fn conclude(&self, session: &Session, task: Task) -> Result<Task> {
        if self.is_synchronous {
            session.wait(task)?;
        }
        Ok(task)
    }
}

/// `atmi_task_t`, which the program may read at any time.
#[repr(C)]
struct Info {
    state: AtomicI32,
    times: [AtomicU64; 4],
}

#[derive(Clone, Copy)]
struct Watcher {
    info: NonNull<Info>,
    wants_times: bool,
}

// SAFETY: it points to atomics.
unsafe impl Send for Watcher {}
// SAFETY: as above.
unsafe impl Sync for Watcher {}

impl Observer for Watcher {
    fn changed(&self, state: State, times: &Times) {
        // SAFETY: the program keeps it until the task has ended, which the last store tells it.
        let info = unsafe { self.info.as_ref() };
        if self.wants_times {
            let times = [times.launched, times.ready, times.started, times.ended];
            info.times
                .iter()
                .zip(times)
                .for_each(|(to, it)| to.store(it.as_nanos() as u64, Relaxed));
        }
        let state = match state {
            State::Created => -1,
            State::Waiting => 0,
            State::Ready => 1,
            State::Running => 2,
            State::Finished => 4,
            _ => 9999,
        };
        info.state.store(state, Release);
    }
}
