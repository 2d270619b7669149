//! The checks of a whole program: the order of its work, its calls of HIP, OpenACC and OpenMP, and
//! the host's accesses.
//!
//! HSA shows neither streams nor waits, because HIP maps many streams to a few queues, and often
//! polls a signal without calling the runtime. So the audit library redirects the functions that
//! the program calls, and [`interpose`] gets each call before the *original* function does.
//!
//! Terms:
//! - *Work* is what one call submits: a launch, a copy or a directive. It is *outstanding* until
//!   the program has waited for it, even if it has already run.
//! - Work is *followed* if its place in the order is known, so that it can be checked for races.
//! - A *site* is a place in the host's code from which a call is made, with its call stack.
//! - A *racing access* is the earlier of two accesses that race.
//!
//! Invariants:
//! - Races are judged by the order that the program's streams and waits guarantee, and never by
//!   what happened to run first.
//! - All threads of the host count as one, because the checker cannot see their locks.
//! - A call that is not understood counts as a wait. That can hide a finding, but cannot invent
//!   one.
//! - No lock of this module is held while the original function runs, except the lock that makes
//!   directives run one at a time.

mod blocks;
mod call;
mod copies;
mod directives;
mod findings;
mod hip;
mod host;
mod interpose;
mod leaks;
mod pools;
mod sites;
mod streams;
mod x86;

use std::sync::Arc;

use offlane_report::findings::{Kind, Recorder};
use parking_lot::Mutex;

use self::blocks::Blocks;
pub(super) use self::call::{Submission, has_acquired};
pub(crate) use self::copies::CheckedCopy;
pub(super) use self::findings::site_key;
pub use self::interpose::set_hook;
pub use self::pools::mark_block;
use self::sites::Sites;
use self::streams::Streams;
use super::Checks;
use crate::process::Process;
use crate::runtime::Runtime;

/// What is known about a process from its calls. It is created by the first call, which may come
/// before the runtime exists.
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

    /// Like `current`, but returns `None` unless the program has already made an intercepted call.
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
