//! Groups of tasks, and scopes, whose tasks may borrow.
//!
//! A job's lifetime is erased when it is launched. That is sound because a group of a lifetime other
//! than `'static` comes only from a scope, which does not return until all its groups are empty.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::raw::GroupExt;
use crate::scheduler::{Local, Members, Request, Scheduler, Start};
use crate::work::Job;
use crate::{Error, Observer, Result, Task, Work};

/// Tasks that can be waited for, and depended on, together. They may borrow what outlives `'scope`.
///
/// Dropping a group does not wait for its tasks.
///
/// ```
/// # let runtime = atmi::Runtime::builder().without_gpus().start()?;
/// let log = std::sync::Mutex::new(String::new());
/// runtime.scope(|scope| {
///     let steps = scope.ordered_group();
///     steps.spawn(|| log.lock().unwrap().push('a'))?;
///     steps.spawn(|| log.lock().unwrap().push('b'))?;
///     scope.task().after_group(&steps).spawn(|| log.lock().unwrap().push('!'))
/// })?;
/// assert_eq!(*log.lock().unwrap(), "ab!");
/// # Ok::<(), atmi::Error>(())
/// ```
pub struct Group<'scope> {
    state: GroupState,
    scope: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// The destructor is on this type and not on `Group`, so that a scope can be borrowed for its own
/// lifetime.
struct GroupState {
    scheduler: Arc<Scheduler>,
    members: Arc<Members>,
}

impl<'scope> Group<'scope> {
    fn new(scheduler: &Arc<Scheduler>, is_ordered: bool) -> Self {
        let members = Arc::new(Members::new(is_ordered));
        Self { state: GroupState { scheduler: scheduler.clone(), members }, scope: PhantomData }
    }

    /// Launches a task that waits for no other, unless the group is ordered.
    #[inline]
    pub fn spawn(&self, work: impl Work<'scope>) -> Result<Task> {
        self.launch(&mut Request::default(), work.into_job().0)
    }

    /// Begins to describe a task of this group.
    #[inline]
    pub fn task(&self) -> TaskBuilder<'_, 'scope> {
        TaskBuilder { group: self, request: Request::default(), error: None }
    }

    /// Waits until no task of the group is left, and returns the first failure since the last wait.
    pub fn wait(&self) -> Result<()> {
        let mut outcome = Ok(());
        loop {
            let epoch = self.state.members.epoch();
            outcome = outcome.and(wait_once(&self.state.scheduler, &self.state.members)?);
            if epoch == self.state.members.epoch() {
                return outcome.inspect_err(|_| self.state.scheduler.forget(&self.state.members));
            }
        }
    }

    #[inline]
    pub(crate) fn launch(&self, request: &mut Request, job: Job<'scope>) -> Result<Task> {
        // SAFETY: the job is dropped before it leaves its group, and so before `'scope` ends.
        let job = unsafe { std::mem::transmute::<Job<'scope>, Job<'static>>(job) };
        Local::with(|local| self.state.scheduler.launch(local, &self.state.members, request, job))
    }
}

impl Group<'static> {
    pub(crate) fn unscoped(scheduler: &Arc<Scheduler>, is_ordered: bool) -> Self {
        Self::new(scheduler, is_ordered)
    }
}

/// Waits for the tasks that the group has so far. The outer error means that the wait itself
/// failed.
fn wait_once(scheduler: &Arc<Scheduler>, members: &Members) -> Result<Result<()>> {
    Local::with(|local| {
        let Some(join) = scheduler.seal(local, members)? else { return Ok(Ok(())) };
        Ok(scheduler.wait(local, join)?.inspect_err(|_| members.acknowledge(scheduler, join)))
    })
}

impl Drop for GroupState {
    fn drop(&mut self) {
        // An open join would never be freed.
        let _ = Local::with(|local| self.scheduler.seal(local, &self.members));
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").finish_non_exhaustive()
    }
}

/// An unordered [`Group`] whose tasks may borrow from outside [`Runtime::scope`](crate::Runtime::scope).
/// A task may use it too, to launch more.
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    group: Group<'scope>,
    others: Mutex<Vec<Arc<Members>>>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'scope, 'env> Scope<'scope, 'env> {
    pub(crate) fn run<T, E: From<Error>>(
        scheduler: &Arc<Scheduler>,
        body: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> Result<T, E>,
    ) -> Result<T, E> {
        let group = Group::new(scheduler, false);
        let scope = Scope { group, others: Mutex::default(), env: PhantomData };
        let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        let outcome = scope.drain();
        let value = result.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(outcome.map(|()| value)?)
    }

    /// Waits for the scope's groups, repeatedly, until no task has been launched into any of them
    /// during a whole pass.
    fn drain(&self) -> Result<()> {
        let GroupState { scheduler, members } = &self.group.state;
        let (mut outcome, mut waited) = (Ok(()), None);
        loop {
            let others = self.others.lock().clone();
            let groups = || others.iter().chain([members]);
            let epochs = Some((others.len(), groups().map(|members| members.epoch()).sum::<u64>()));
            if std::mem::replace(&mut waited, epochs) == epochs {
                groups().for_each(|members| scheduler.forget(members));
                return outcome;
            }
            for members in groups() {
                // The scope must not return while a task that borrows from it exists, even if
                // waiting fails.
                outcome = outcome.and(loop {
                    match wait_once(scheduler, members) {
                        Ok(ended) => break ended,
                        Err(error) => Local::with(|local| {
                            scheduler.fail_waiting_members(local, members, &error)
                        }),
                    }
                });
            }
        }
    }

    /// Makes another group in this scope, whose tasks run in any order.
    pub fn group(&self) -> Group<'scope> {
        self.adopt(false)
    }

    /// Makes another group in this scope, in which each task follows the one before.
    pub fn ordered_group(&self) -> Group<'scope> {
        self.adopt(true)
    }

    fn adopt(&self, is_ordered: bool) -> Group<'scope> {
        let group = Group::new(&self.group.state.scheduler, is_ordered);
        self.others.lock().push(group.state.members.clone());
        group
    }
}

impl<'scope> std::ops::Deref for Scope<'scope, '_> {
    type Target = Group<'scope>;

    fn deref(&self) -> &Group<'scope> {
        &self.group
    }
}

/// A task that is being described. See [`Group::task`].
#[must_use = "nothing happens until `spawn`, `create` or `fill`"]
pub struct TaskBuilder<'group, 'scope> {
    group: &'group Group<'scope>,
    request: Request,
    error: Option<Error>,
}

impl<'scope> TaskBuilder<'_, 'scope> {
    /// Has it wait for `tasks`, and be skipped if one of them fails.
    #[inline]
    pub fn after(mut self, tasks: impl IntoIterator<Item = Task>) -> Self {
        self.request.after.extend(tasks);
        self
    }

    /// Has it wait for the tasks that `group` has so far, and for those that they launch into it
    /// unless these wait for a template or a group.
    pub fn after_group(mut self, group: &Group<'_>) -> Self {
        match Local::with(|local| group.state.scheduler.seal(local, &group.state.members)) {
            Ok(join) => self.request.after.extend(join),
            Err(error) => self.error = Some(error),
        }
        self
    }

    /// Names it in errors and traces.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.request.extras.get_or_insert_default().name = Some(name.into());
        self
    }

    /// Tells `observer` of its states and times.
    pub fn observe(mut self, observer: Arc<dyn Observer>) -> Self {
        let extras = self.request.extras.get_or_insert_default();
        (extras.observer, extras.times) = (Some(observer), Some(Default::default()));
        self
    }

    /// Launches it.
    #[inline]
    pub fn spawn(self, work: impl Work<'scope>) -> Result<Task> {
        self.start(Start::Now, work)
    }

    /// Gives it its handle and its place in the group, and holds it until it is
    /// [activated](crate::Runtime::activate).
    pub fn create(self, work: impl Work<'scope>) -> Result<Task> {
        self.start(Start::OnActivation, work)
    }

    /// Launches it as what a [template](crate::Runtime::template) stands for. If that would close a
    /// cycle, it is refused, and the template stays empty.
    pub fn fill(self, template: Task, work: impl Work<'scope>) -> Result<Task> {
        self.start(Start::As(template), work)
    }

    #[inline]
    fn start(mut self, start: Start, work: impl Work<'scope>) -> Result<Task> {
        self.error.map_or(Ok(()), Err)?;
        self.request.start = start;
        self.group.launch(&mut self.request, work.into_job().0)
    }
}

impl fmt::Debug for TaskBuilder<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder").field("after", &self.request.after).finish_non_exhaustive()
    }
}

impl GroupExt for Group<'_> {
    fn id(&self) -> u64 {
        self.state.members.id
    }
}
