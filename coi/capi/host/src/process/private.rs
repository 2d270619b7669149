//! The private interface through which `libmyo-client` finds the sinks and sends them its heap.
//!
//! Its symbols have the version `OFFLANE_PRIVATE`. They are in no header, and may change in any
//! release.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::OnceLock;

use coi::raw::ProcessExt;
use offlane_coi_common::{Status, guard};

use super::{PROCESSES, Process};
use crate::handles::Handle;

/// Told of a process, its engine, and whether it still exists. It may call this library.
type Watcher = extern "C" fn(Handle, u32, bool);

static WATCHER: OnceLock<Watcher> = OnceLock::new();

impl Process {
    /// Tells the watcher that a process has started, has loaded or unloaded a library, or has been
    /// destroyed.
    pub(super) fn announce(&self) {
        let exists = PROCESSES.get(self.handle).is_ok();
        WATCHER.get().inspect(|watcher| watcher(self.handle, self.engine.index() as u32, exists));
    }
}

/// Tells `watcher` of each process now, and of every change from now on.
#[unsafe(no_mangle)]
extern "C" fn offlane_coi_watch(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
    PROCESSES.all().iter().for_each(|process| process.announce());
}

/// See [`coi::raw::ProcessExt::send_file`].
#[unsafe(no_mangle)]
extern "C" fn offlane_coi_send_file(
    process: Handle,
    file: BorrowedFd<'_>,
    descriptor: &mut RawFd,
) -> Status {
    guard(|| {
        *descriptor = PROCESSES.get(process)?.sink.send_file(file)?;
        Ok(())
    })
}
