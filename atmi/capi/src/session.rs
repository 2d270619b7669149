//! The state that exists from `atmi_init` to `atmi_finalize`. Each running call holds a reference
//! to it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use std::sync::{Arc, Once};

use atmi::raw::RuntimeExt;
use atmi::{Kernel, Result, Runtime, Task};
use foldhash::HashMap;
use offlane_channel::fork_count;
use offlane_thread::exit::{ExitHook, at_exit};
use parking_lot::{Mutex, RwLock};

use crate::follower::Followers;
use crate::group::Groups;
use crate::kernel::Kernels;
use crate::machine::Description;
use crate::memory::Allocations;
use crate::place::DeviceType;
use crate::status::{Status, refuse, status};

static CURRENT: RwLock<Option<Arc<Session>>> = RwLock::new(None);

/// `atmi_context_t`, whose only field is an `int`. The program may write to it.
static CONTEXT: AtomicI32 = AtomicI32::new(0);

/// Null until the first `atmi_init`.
#[unsafe(export_name = "atmi_context")]
static CONTEXT_POINTER: AtomicPtr<i32> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) struct Session {
    /// First, so that its tasks have ended before their memory is freed.
    pub(crate) runtime: Runtime,
    pub(crate) machine: Description,
    pub(crate) groups: Groups,
    pub(crate) kernels: Kernels,
    pub(crate) allocations: Allocations,
    /// The kernel of each empty template.
    pub(crate) templates: Mutex<HashMap<Task, Arc<Kernel>>>,
    pub(crate) followers: Followers,
    may_use_gpus: AtomicBool,
    forks: u32,
}

/// Activates the followers at exit, because an exit waits for all tasks that can run.
struct ReleaseFollowers;

impl ExitHook for ReleaseFollowers {
    fn run() {
        let session = CURRENT.try_read().and_then(|current| current.clone());
        if let Some(session) = session.filter(|session| session.forks == fork_count()) {
            session.followers.release_for(&session.runtime, None);
        }
    }
}

impl Session {
    #[inline]
    pub(crate) fn current() -> Result<Arc<Self>> {
        let Some(session) = CURRENT.read().clone() else { refuse!("call atmi_init first") };
        if session.forks != fork_count() {
            refuse!("ATMI was started before a fork, and works only in the parent");
        }
        Ok(session)
    }

    fn start() -> Result<Self> {
        let runtime = Runtime::new()?;
        // This hook is registered after the runtime's own, so that it runs before it.
        static HOOK: Once = Once::new();
        HOOK.call_once(at_exit::<ReleaseFollowers>);
        Ok(Self {
            machine: Description::new(runtime.devices()),
            groups: Groups::new(&runtime),
            runtime,
            kernels: Kernels::default(),
            allocations: Allocations::default(),
            templates: Mutex::default(),
            followers: Followers::default(),
            may_use_gpus: AtomicBool::new(false),
            forks: fork_count(),
        })
    }

    pub(crate) fn check_gpus(&self) -> Result<()> {
        if !self.may_use_gpus.load(Relaxed) {
            refuse!("atmi_init was not asked for GPUs; call it with ATMI_DEVTYPE_GPU");
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn wait(&self, task: Task) -> Result<()> {
        self.followers.release_for(&self.runtime, Some(task));
        self.runtime.wait(task)
    }

    pub(crate) fn wait_for_group(&self, handle: u64) -> Result<()> {
        let group = self.groups.get(handle)?;
        self.followers.release_for(&self.runtime, None);
        group.tasks.wait()
    }
}

#[unsafe(no_mangle)]
extern "C" fn atmi_init(types: DeviceType) -> Status {
    status("atmi_init", || {
        if !types.is_valid() {
            refuse!("{types} is no device type; pass ATMI_DEVTYPE_ALL");
        }
        let mut current = CURRENT.write();
        if current.is_none() {
            *current = Some(Arc::new(Session::start()?));
            CONTEXT_POINTER.store(CONTEXT.as_ptr(), Relaxed);
        }
        drop(current);
        Session::current()?.may_use_gpus.fetch_or(types.meets(DeviceType::GPU), Relaxed);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_finalize() -> Status {
    status("atmi_finalize", || {
        let session = Session::current()?;
        if Task::current().is_some() {
            refuse!("a task cannot wait for all tasks; call it from outside");
        }
        session.followers.release_for(&session.runtime, None);
        // The tasks may still need the session.
        let outcome = session.runtime.drain();
        CURRENT.write().take_if(|current| Arc::ptr_eq(current, &session));
        crate::task::forget_host_call_handler();
        outcome
    })
}
