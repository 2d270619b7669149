//! The state that survives `hsa_shut_down`, but not a fork.
//!
//! A forked child has none of its parent's threads, and any of the parent's locks may be held. So
//! the child gets a [`Process`] of its own, in which the runtime has not been started.

use std::sync::{Arc, OnceLock};

use hsa_sys::*;
use offlane_channel::fork_count;
use parking_lot::{Mutex, RwLock};

use crate::check::Program;
use crate::events;
use crate::queue::Headers;
use crate::runtime::Runtime;
use crate::signal::Signals;
use crate::status::{Result, refuse};
use crate::waits::Waits;

#[derive(Default)]
pub(crate) struct Process {
    forks: u32,
    /// Filled only in a child's copy of the memory.
    child: OnceLock<Box<Process>>,
    slabs: OnceLock<Slabs>,
    pub(crate) waits: Waits,
    /// What `offlane check` has learned from the program's calls.
    pub(crate) program: OnceLock<Option<Program>>,
    /// The runtime, and the number of calls to `hsa_init` that no `hsa_shut_down` has matched yet.
    started: RwLock<Option<(Arc<Runtime>, i32)>>,
    /// Held throughout the last `hsa_shut_down`, since two runtimes cannot share the slabs. The
    /// holder waits for any running callback, so a callback must never wait for this lock.
    stopping: Mutex<()>,
}

/// Objects that are used without a lock. They are never unmapped, so a stale handle does no harm.
pub(crate) struct Slabs {
    pub(crate) signals: Signals,
    pub(crate) queues: Headers,
}

impl Process {
    #[inline]
    pub(crate) fn current() -> &'static Self {
        static FIRST: OnceLock<Process> = OnceLock::new();
        let forks = fork_count();
        let new = || Self { forks, ..Self::default() };
        let mut process = FIRST.get_or_init(new);
        while process.forks != forks {
            process = process.child.get_or_init(|| Box::new(new()));
        }
        process
    }

    #[inline]
    pub(crate) fn slabs(&self) -> Option<&Slabs> {
        self.slabs.get()
    }

    pub(crate) fn runtime(&self) -> Result<Arc<Runtime>> {
        let started = self.started.read();
        started.as_ref().map(|(runtime, _)| runtime.clone()).ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)
    }

    /// For an exit handler, whose own thread may hold the lock.
    pub(crate) fn runtime_if_unlocked(&self) -> Option<Arc<Runtime>> {
        Some(self.started.try_read()?.as_ref()?.0.clone())
    }

    pub(crate) fn start(&'static self) -> Result {
        let mut started = self.started.write();
        while started.is_none() && self.stopping.is_locked() {
            drop(started);
            if events::is_this_thread() {
                let reason = "a callback cannot call hsa_init while hsa_shut_down waits for it";
                return Err(refuse(HSA_STATUS_ERROR_INVALID_RUNTIME_STATE, reason));
            }
            drop(self.stopping.lock());
            started = self.started.write();
        }
        match &mut *started {
            Some((_, users)) => {
                *users = users.checked_add(1).ok_or(HSA_STATUS_ERROR_REFCOUNT_OVERFLOW)?;
            }
            None => *started = Some((Arc::new(Runtime::new(self.reserve_slabs()?)?), 1)),
        }
        Ok(())
    }

    pub(crate) fn stop(&self) -> Result {
        let mut started = self.started.write();
        let (_, users) = started.as_mut().ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?;
        *users -= 1;
        let Some((runtime, _)) = started.take_if(|(_, users)| *users == 0) else { return Ok(()) };
        let _stopping = self.stopping.lock();
        // A callback that is still running may call HSA, and must get an error instead of blocking.
        drop(started);
        runtime.stop();
        Ok(())
    }

    fn reserve_slabs(&self) -> Result<&Slabs> {
        if let Some(slabs) = self.slabs.get() {
            return Ok(slabs);
        }
        let reserve = || Ok(Slabs { signals: Signals::new()?, queues: Headers::new()? });
        let slabs = reserve().map_err(|error: std::io::Error| {
            let reason =
                format!("cannot reserve addresses for signals: {error}; check `ulimit -v`");
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
        })?;
        Ok(self.slabs.get_or_init(|| slabs))
    }
}
