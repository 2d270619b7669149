//! Checking the whole program: the order of its work, its calls of HIP, OpenACC and OpenMP, and the host's accesses.
//!
//! HSA shows neither streams nor waits, since HIP maps many streams to few queues and often sees a signal
//! change without asking us. So the audit library redefines the functions that the program calls, and
//! [`interpose`] gets each call before the original does.
//!
//! Invariants:
//! - Work is judged by the order that the program has promised, and never by what happened to run first.
//! - All threads of the host count as one, since their own locks are not seen.
//! - A call that is not understood counts as a wait. That can hide a finding but not invent one.
//! - No lock of this module is held while the original function runs, except the turn of a directive.

mod blocks;
mod call;
mod copies;
mod directives;
mod hip;
mod host;
mod interpose;
mod leaks;
mod pools;
mod sites;
mod streams;
mod wording;
mod x86;

use std::sync::Arc;

use offlane_report::findings::{Kind, Recorder};
use parking_lot::Mutex;

use self::blocks::Blocks;
pub(super) use self::call::{Submission, has_acquired};
pub(crate) use self::copies::CheckedCopy;
pub use self::interpose::set_hook;
pub use self::pools::mark_block;
use self::sites::Sites;
use self::streams::Streams;
pub(super) use self::wording::site_key;
use super::Checks;
use crate::process::Process;
use crate::runtime::Runtime;

/// What the calls of one process have shown. It is made by the first of them, which may predate the runtime.
pub(crate) struct Program {
    recorder: &'static Recorder,
    /// Whether work is followed from one call to the next.
    finds_races: bool,
    sites: Sites,
    streams: Mutex<Streams>,
    blocks: Mutex<Blocks>,
    watch: host::Watch,
    hip: hip::State,
    directives: directives::State,
}

/// A runtime that is being checked.
struct Gpus {
    runtime: Arc<Runtime>,
    checks: Arc<Checks>,
}

impl Program {
    /// `None` unless the process runs under `offlane check`.
    fn current() -> Option<&'static Self> {
        let new = || {
            let recorder = Recorder::current().ok().flatten()?;
            let (sites, streams, blocks, hip, directives) = Default::default();
            let (finds_races, watch) = (recorder.wants(Kind::Race), host::Watch::new());
            Some(Self { recorder, finds_races, sites, streams, blocks, watch, hip, directives })
        };
        Process::current().program.get_or_init(new).as_ref()
    }

    /// The same, but only if the program has made a call that we know.
    pub(super) fn existing() -> Option<&'static Self> {
        Process::current().program.get()?.as_ref()
    }

    /// Reports what can be known only when the process exits.
    fn finish(&self) {
        self.hip.refusals.report_all(self.recorder);
        leaks::report(self);
    }
}

impl Gpus {
    fn current() -> Option<Self> {
        let runtime = Process::current().runtime_if_unlocked()?;
        Some(Self { checks: runtime.services.checks.clone()?, runtime })
    }
}
