//! Recording each dispatch's progress, so that the `offlane` command can say what a time-out
//! interrupted.
//!
//! The record is only informative, so a dispatch that cannot be recorded still runs.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, OnceLock};

use hsa_sys::hsa_agent_t;
use offlane_isa::{Launch, WaveView};
use offlane_report::findings::own_command_line;
use offlane_report::launches::{LaunchRow, PROGRESS_DELAY, TERMINAL};
use offlane_report::records::Records;
use parking_lot::Mutex;

use super::Store;
use crate::analysis::{Analyser, Analysis};
use crate::clock;
use crate::fault::Failure;
use crate::loader::Kernel;
use crate::memory::Memory;

pub(crate) struct Launches {
    store: Store,
    /// The id of this process's command line. `None` if the folder cannot be written.
    command: OnceLock<Option<u64>>,
    free: Mutex<Vec<LaunchRow>>,
}

struct Running {
    launches: Arc<Launches>,
    entry: u64,
    row: Option<LaunchRow>,
}

impl Launches {
    /// `None` unless the process runs under the command.
    pub(crate) fn from_environment(memory: &Arc<Memory>) -> Option<Arc<Self>> {
        let store = Store::new(Records::at(offlane_settings::launches_folder()?), memory);
        Some(Arc::new(Self { store, command: OnceLock::new(), free: Mutex::default() }))
    }

    fn record(&self, kernel: &Kernel, launch: &Launch) -> Option<LaunchRow> {
        let records = &self.store.records;
        let command = (*self.command.get_or_init(|| records.add_name(&own_command_line()).ok()))?;
        let name = (*kernel.recorded_name.get_or_init(|| records.add_name(&kernel.name).ok()))?;
        let mut free = self.free.lock();
        if free.is_empty() {
            *free = LaunchRow::several(records).ok()?;
        }
        let groups = launch.group_counts().into_iter().map(u64::from).fold(1, u64::saturating_mul);
        free.pop().inspect(|row| row.begin(name, command, groups, clock::now()))
    }
}

impl Analyser for Launches {
    fn begin(
        self: Arc<Self>,
        kernel: &Arc<Kernel>,
        launch: &Launch,
        _: hsa_agent_t,
    ) -> Arc<dyn Analysis> {
        Arc::new(Running { row: self.record(kernel, launch), entry: launch.entry, launches: self })
    }
}

impl Analysis for Running {
    fn groups_finished(&self, count: u64) {
        self.row.iter().for_each(|row| row.advance(count));
    }

    /// Groups that finish within one slice provide no wave. The kernel's first line is recorded for
    /// those.
    fn is_running(&self, wave: Option<WaveView<'_>>) {
        let (store, pc) = (&self.launches.store, wave.map_or(self.entry, |it| it.pc()));
        let (Some(row), Some(object)) = (&self.row, store.object_at(pc)) else { return };
        let callers = wave.iter().flat_map(|it| it.callers().iter().rev().copied());
        let stack = [pc].into_iter().chain(callers).filter(|it| object.image.contains(it));
        let code = store.code(&object).unwrap_or(0);
        row.reach(clock::now(), code, stack.map(|it| it - object.image.start));
    }

    /// This is the last chance to erase the terminal's progress line before the program prints over
    /// it.
    fn end(&self, _: Option<&Failure>, _: bool) {
        if self.row.as_ref().is_some_and(|row| row.end() >= PROGRESS_DELAY) {
            let path = self.launches.store.records.path().join(TERMINAL);
            let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
            let terminal = File::options().append(true).custom_flags(flags).open(path);
            let _ = terminal.and_then(|mut it| it.write_all(b"\x1b[K"));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.launches.free.lock().extend(self.row.take().inspect(|row| _ = row.end()));
    }
}
