//! How a higher layer, such as the shared heap, reaches every device's process, both now and in the
//! future.
//!
//! A new process is listed before it reads the hook, and a new hook is set before it reads the
//! list. So no process is missed, though one may be seen twice. The hook never sees a sandboxed
//! process.

use std::sync::{Arc, OnceLock, Weak};

use coi::{Function, Process};
use parking_lot::{Mutex, MutexGuard};

use crate::instance::Instance;
use crate::{Call, Error, Result};

static LISTED: Mutex<Vec<Weak<Instance>>> = Mutex::new(Vec::new());
static HOOK: OnceLock<fn(&Peer) -> Result<()>> = OnceLock::new();

/// One process of a device.
pub struct Peer(pub(crate) Arc<Instance>);

impl Peer {
    /// Those that are alive.
    pub fn running() -> Vec<Self> {
        let listed: Vec<_> = LISTED.lock().iter().filter_map(Weak::upgrade).collect();
        listed.into_iter().filter(|instance| instance.process.check().is_ok()).map(Self).collect()
    }

    /// From now on, `hook` sees each process before its initialiser, and after it loads an image.
    pub fn watch(hook: fn(&Self) -> Result<()>) {
        HOOK.get_or_init(|| hook);
    }

    pub(crate) fn enlist(&self) -> Result<()> {
        if self.0.is_sandboxed {
            return Ok(());
        }
        let mut listed = LISTED.lock();
        listed.retain(|instance| instance.strong_count() > 0);
        listed.push(Arc::downgrade(&self.0));
        drop(listed);
        self.announce()
    }

    pub(crate) fn announce(&self) -> Result<()> {
        HOOK.get().filter(|_| !self.0.is_sandboxed).map_or(Ok(()), |hook| hook(self))
    }

    /// The process itself.
    pub fn process(&self) -> &Process {
        &self.0.process
    }

    /// How far the hook has got with this process. It starts at zero.
    pub fn progress(&self) -> MutexGuard<'_, usize> {
        self.0.hook_progress.lock()
    }

    /// The service called `name`, in each module that has it.
    pub fn services(&self, name: &str) -> Result<Vec<Function>> {
        let modules = self.0.modules.lock();
        let found = modules.iter().map(|module| self.0.service(module.library(), name));
        found.filter(|it| !matches!(it, Err(Error::Coi(coi::Error::Refused(_))))).collect()
    }

    /// Calls one of the [`services`](Self::services), and returns its reply.
    pub fn ask(&self, service: &Function, data: &[u8]) -> Result<Vec<u8>> {
        self.0.call_service(service, data)
    }

    /// As [`Device::run`](crate::Device::run).
    pub fn run<R: 'static>(&self, mut call: Call<'_, R>) -> Result<R> {
        self.0.run(&mut call)
    }
}
