//! What the runtime does under `offlane check`: turning the checker's problems and kernels' faults into
//! findings. Without the command, nothing here exists or is called.
//!
//! Wording a problem reads DWARF, so it is done once. Its repeats are known by their addresses.

mod arguments;
mod faults;
mod problems;
mod scene;
mod sources;
mod unfinished;
mod watch;

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use foldhash::HashMap;
use hsa_sys::HSA_STATUS_ERROR_EXCEPTION;
use offlane_check::{Checker, Grid, Problem, ProblemKind};
use offlane_isa::{Fault, Launch};
use offlane_report::findings::{Receipt, Recorder};
use parking_lot::Mutex;

use self::scene::Scene;
use self::sources::Sources;
use self::unfinished::NOTE_INTERVAL;
pub(crate) use self::unfinished::Pending;
use self::watch::Position;
pub(crate) use self::watch::Watch;
use crate::clock;
use crate::fault::{Failure, Reported};
use crate::loader::Kernel;
use crate::memory::Memory;

/// HIP's own kernels, which fill and copy whatever memory they are given.
const HIPS_OWN: &str = "__amd_rocclr_";

/// The checks of one runtime.
pub(crate) struct Checks {
    recorder: &'static Recorder,
    checker: Arc<Checker>,
    pub(crate) memory: Arc<Memory>,
    /// `None` for one that is not worth a finding.
    known: Mutex<HashMap<Signature, Option<Receipt>>>,
    sources: Sources,
    patience: Duration,
    /// No hang is reported before this time.
    hangs_from: AtomicU64,
}

/// A kind of problem, with the addresses of the kernel and of all instructions that it names.
type Signature = (Discriminant<ProblemKind>, Vec<u64>);

/// The checks of one dispatch.
pub(crate) struct Inquiry {
    checks: Arc<Checks>,
    grid: Arc<Grid>,
    kernel: Arc<Kernel>,
    launch: Launch,
    pending: Pending,
    /// When its source line is next noted.
    next_note: AtomicU64,
    /// Whether a wave has called GCC's `abort` or `exit`. The others then abort because of that.
    has_quit: AtomicBool,
    has_reached_host: AtomicBool,
}

impl Checks {
    /// `None` unless the process runs under `offlane check`.
    pub(crate) fn from_environment() -> Result<Option<Arc<Self>>, String> {
        let Some(recorder) = Recorder::current()? else { return Ok(None) };
        let patience = offlane_settings::check_patience().map_err(|it| it.to_string())?;
        let checker = Arc::new(Checker::new(patience));
        let memory = Arc::new(Memory::checked(checker.clone()));
        let (known, sources, hangs_from) = Default::default();
        Ok(Some(Arc::new(Self { recorder, checker, memory, known, sources, patience, hangs_from })))
    }

    pub(crate) fn begin(self: &Arc<Self>, kernel: &Arc<Kernel>, launch: &Launch) -> Box<Inquiry> {
        Box::new(Inquiry {
            checks: self.clone(),
            grid: Arc::new(Grid::new(self.checker.clone(), launch, &kernel.name)),
            kernel: kernel.clone(),
            launch: launch.clone(),
            pending: self.mark(kernel.clone()),
            next_note: AtomicU64::new(clock::now() + NOTE_INTERVAL),
            has_quit: AtomicBool::new(false),
            has_reached_host: AtomicBool::new(false),
        })
    }
}

impl Inquiry {
    pub(crate) fn watch(&self, group: u64) -> Box<Watch> {
        Box::new(Watch::new(offlane_check::Watch::new(self.grid.clone(), group), group))
    }

    /// Reports what `watch` has found. Fails if the dispatch is stuck.
    pub(crate) fn review(&self, watch: &mut Watch) -> Result<(), Failure> {
        if watch.has_reached_host && !self.has_reached_host.swap(true, Relaxed) {
            self.report_host_memory();
        }
        watch.paused.take().inspect(|position| self.note_position(position));
        watch.ended_in_calls.drain(..).for_each(|it| self.report_abort(watch.group, &it));
        for problem in watch.checker.take_problems() {
            let is_stuck = matches!(problem.kind, ProblemKind::Stuck { .. });
            if is_stuck && clock::now() < self.checks.hangs_from.load(Relaxed) {
                continue;
            }
            let receipt = self.report(&problem);
            if is_stuck {
                let report = format!("kernel {} cannot finish", self.kernel.readable_name());
                let is_told = receipt.is_some_and(|it| !it.is_suppressed);
                return Err(Failure {
                    is_told,
                    ..Failure::new(HSA_STATUS_ERROR_EXCEPTION, report)
                });
            }
        }
        Ok(())
    }

    fn report(&self, problem: &Problem) -> Option<Receipt> {
        let Checks { recorder, known, .. } = &*self.checks;
        let other = match &problem.kind {
            ProblemKind::Race { other, .. } => other.pc,
            _ => 0,
        };
        let addresses = [&[self.kernel.entry, problem.place.pc, other], &problem.place.callers[..]];
        let mut repeats = problem.count;
        let mut known = known.lock();
        let signature = (discriminant(&problem.kind), addresses.concat());
        let receipt = *known.entry(signature).or_insert_with(|| {
            repeats -= 1;
            let finding = Scene::of(self).problem(problem)?;
            // LLVM's runtime keeps its state in LDS, and has only the lines of the user's directives.
            let may_be_llvms = matches!(problem.kind, ProblemKind::Race { is_lds: true, .. })
                && self.kernel.name.starts_with("__omp_offloading_")
                && !finding.names_a_statement();
            (!may_be_llvms && !finding.is_runtimes_own()).then(|| recorder.report(finding))
        });
        receipt.inspect(|&receipt| recorder.repeat(receipt, repeats))
    }

    /// Host memory has no allocations that the runtime knows, and so no bounds and no shadow.
    fn report_host_memory(&self) {
        let reason = "it uses ordinary host memory, in which overruns and races are not seen; \
                      map or copy the data, and check without OFFLANE_GPU_APU or an `igpu`";
        if !self.kernel.name.starts_with(HIPS_OWN) {
            self.checks.recorder.unchecked(Some(&self.kernel.name), reason);
        }
    }

    /// GCC's `abort` does not trap. It leaves a status for the host, and ends its wave.
    fn report_abort(&self, group: u64, position: &Position) {
        let scene = Scene::of(self);
        let function = scene.ask(position.pc, |debug, address| debug.function(address)).flatten();
        if let Some(name @ ("abort" | "exit")) = function.as_deref()
            && !self.has_quit.swap(true, Relaxed)
            && name == "abort"
        {
            self.checks.recorder.report(scene.abort(group, position));
        }
    }

    /// Reports `fault` as a finding if it is the kernel's mistake, and else the kernel as unchecked.
    pub(crate) fn report_fault(&self, fault: &Fault, watch: Option<&Watch>) -> Option<Reported> {
        let callers = watch.and_then(|it| it.checker.fault()).map_or(&[][..], |it| &it.callers);
        let Some(finding) = Scene::of(self).fault(fault, callers) else {
            self.pending.give_up(&format!("the emulator could not run it: {}", fault.kind));
            return None;
        };
        let place = finding.place().or(finding.stack.first()).cloned().unwrap_or_default();
        Some(Reported { place, is_shown: !self.checks.recorder.report(finding).is_suppressed })
    }
}
