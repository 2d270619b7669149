//! The runtime's part of `offlane check`, which turns the checker's problems and kernels' faults
//! into findings. Outside that command, nothing here is created or called.
//!
//! A *problem* is what `offlane-check` detects, in terms of addresses. A *finding* is its
//! description for the user, in terms of the source. Building a finding reads DWARF, which is slow,
//! so it is done once for each problem, and repeats are recognised by their addresses. A dispatch
//! is *followed* if the checker observes its instructions.

mod arguments;
mod atomics;
mod context;
mod faults;
mod heap;
mod language;
mod memory;
mod positions;
mod problems;
mod program;
mod sources;
mod submitters;
mod unfinished;
mod waits;

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use foldhash::HashMap;
use hsa_sys::hsa_agent_t;
use offlane_check::{Checker, DispatchChecker, Problem, ProblemKind, Work};
use offlane_isa::{Fault, FaultKind, Instrument, Launch, WaveView};
use offlane_report::findings::{Finding, Kind, Receipt, Recorder};
use parking_lot::Mutex;

use self::context::{Site, SourceContext};
pub(crate) use self::heap::Allocator;
use self::heap::Heap;
use self::positions::Positions;
use self::program::Submission;
pub(crate) use self::program::{CheckedCopy, Program};
pub use self::program::{mark_block, set_hook};
use self::sources::Sources;
pub(crate) use self::submitters::note_submitter;
use self::submitters::{Submitter, Submitters};
use self::unfinished::NOTE_INTERVAL;
pub(crate) use self::unfinished::Pending;
use crate::analysis::{Analyser, Analysis};
use crate::clock;
use crate::fault::{Failure, Reported};
use crate::loader::Kernel;
use crate::memory::Memory;

/// The kinds of finding for which the checker must follow a dispatch. The other kinds show up as
/// faults.
const FOLLOWED: [Kind; 6] = [
    Kind::OutOfBounds,
    Kind::Uninitialised,
    Kind::Race,
    Kind::Barrier,
    Kind::Hang,
    Kind::MissingWait,
];

/// The checks of one runtime.
pub(crate) struct Checks {
    recorder: &'static Recorder,
    checker: Arc<Checker>,
    pub(crate) memory: Arc<Memory>,
    /// The problems that have been seen. The value is `None` for a problem that gives no finding.
    known: Mutex<HashMap<Signature, Option<Receipt>>>,
    /// The findings about the host's code that have been reported, keyed by the addresses that they
    /// name.
    known_of_program: Mutex<HashMap<Vec<u64>, Receipt>>,
    sources: Sources,
    submitters: Submitters,
    patience: Duration,
    is_mpi_rank: bool,
    /// Whether a fault has ended a dispatch, after which HIP refuses every call.
    has_faulted: AtomicBool,
}

/// A kind of problem, with the addresses of the kernel and of all instructions that it names.
type Signature = (Discriminant<ProblemKind>, Vec<u64>);

/// The checks of one dispatch.
struct DispatchChecks {
    checks: Arc<Checks>,
    kernel: Arc<Kernel>,
    launch: Launch,
    /// The test that submitted the dispatch.
    test: Option<Arc<str>>,
    /// The program's call that submitted the dispatch.
    submission: Option<Submission>,
    agent: hsa_agent_t,
    /// Whether the checker follows the dispatch.
    is_followed: bool,
    pending: Pending,
    /// The time at which the dispatch's current source line is next recorded.
    next_note: AtomicU64,
    /// Whether a wave has called GCC's `abort` or `exit`. The other waves then abort as a
    /// consequence, which is not reported.
    has_quit: AtomicBool,
    has_reached_host: AtomicBool,
    is_undecided: AtomicBool,
    is_hang_shown: AtomicBool,
}

impl Checks {
    /// `None` unless the process runs under `offlane check`.
    pub(crate) fn from_environment() -> Result<Option<Arc<Self>>, String> {
        let Some(recorder) = Recorder::current()? else { return Ok(None) };
        let patience = offlane_settings::check_patience().map_err(|it| it.to_string())?;
        let budget = offlane_settings::check_budget(0).map_err(|it| it.to_string())?;
        let checker =
            Checker::new(if recorder.wants(Kind::Hang) { patience } else { Duration::MAX });
        let checker =
            checker.finding(recorder.wants(Kind::Race), recorder.wants(Kind::Uninitialised));
        let checker = Arc::new(if budget.is_some() { checker } else { checker.unbounded() });
        let memory = Arc::new(Memory::checked(checker.clone()));
        let (known, known_of_program, sources, has_faulted) = Default::default();
        let (submitters, is_mpi_rank) = (Submitters::new(), offlane_settings::mpi_rank().is_some());
        Ok(Some(Arc::new(Self {
            recorder,
            checker,
            memory,
            known,
            known_of_program,
            sources,
            submitters,
            patience,
            is_mpi_rank,
            has_faulted,
        })))
    }
}

impl Analyser for Checks {
    fn begin(
        self: Arc<Self>,
        kernel: &Arc<Kernel>,
        launch: &Launch,
        agent: hsa_agent_t,
    ) -> Arc<dyn Analysis> {
        let Submitter { test, submission } = self.submitters.of(launch);
        // Always follow the kernels with which HIP copies and fills, because they initialise
        // memory.
        let is_selected = kernel.is_blit() || self.recorder.selects(|| kernel.readable_name());
        Arc::new(DispatchChecks {
            test,
            submission,
            agent,
            is_followed: is_selected && FOLLOWED.iter().any(|&it| self.recorder.wants(it)),
            pending: self.mark(kernel.clone()),
            checks: self,
            kernel: kernel.clone(),
            launch: launch.clone(),
            next_note: AtomicU64::new(clock::now() + NOTE_INTERVAL),
            has_quit: AtomicBool::new(false),
            has_reached_host: AtomicBool::new(false),
            is_undecided: AtomicBool::new(false),
            is_hang_shown: AtomicBool::new(false),
        })
    }
}

impl Analysis for DispatchChecks {
    fn instruments(self: Arc<Self>) -> Vec<Arc<dyn Instrument>> {
        if !self.is_followed {
            return vec![Arc::new(Positions(self))];
        }
        let (checker, this) = (self.checks.checker.clone(), self.clone());
        let report = move |problem| this.report(&problem);
        let checker = DispatchChecker::new(checker, &self.launch, &self.kernel.name, report);
        let checker = checker.with_gccs_stacks(SourceContext::of(&self).gccs_stack_size());
        let work = self.submission.as_ref().and_then(|it| it.work_of(self.kernel.is_blit()));
        let checker = checker.within(work, self.kernel.is_blit());
        let heap = self
            .allocator()
            .map(|allocator| Heap { allocator, checker: self.checks.checker.clone() });
        let mut instruments: Vec<Arc<dyn Instrument>> =
            vec![Arc::new(checker), Arc::new(Positions(self))];
        instruments.extend(heap.map(|it| Arc::new(it) as _));
        instruments
    }

    fn hides_stores(&self) -> bool {
        !self.is_followed
    }

    fn groups_finished(&self, count: u64) {
        let items = self.launch.group.into_iter().map(u64::from).product();
        self.submission.iter().for_each(|it| it.groups_finished(count, items));
    }

    fn is_running(&self, _: Option<WaveView<'_>>) {
        if !self.is_followed {
            self.checks.checker.note_progress();
        }
    }

    /// The runtime does not know the allocations in host memory, so that memory has no bounds and
    /// no shadow.
    fn reached_host_memory(&self) {
        let reason = "it uses ordinary host memory, in which overruns and races are not seen; \
                      map or copy the data, and check without OFFLANE_GPU_APU or an `igpu`";
        if self.is_followed && !self.kernel.is_blit() && !self.has_reached_host.swap(true, Relaxed)
        {
            self.checks.recorder.unchecked(Some(&self.kernel.name), reason);
        }
    }

    /// Reports `fault` as a finding if it is the kernel's mistake. Otherwise reports the kernel as
    /// unchecked.
    fn report_fault(&self, fault: &Fault) -> Option<Reported> {
        self.checks.has_faulted.store(true, Relaxed);
        let context = SourceContext::of(self);
        if fault.kind == FaultKind::Hang {
            let place = context.stack(fault.pc, &[]).into_iter().next().unwrap_or_default();
            return Some(Reported { place, is_shown: self.is_hang_shown.load(Relaxed) });
        }
        let Some(mut finding) = context.fault(fault) else {
            self.pending.give_up(&format!("the emulator could not run it: {}", fault.kind));
            return None;
        };
        let address = match fault.kind {
            FaultKind::Memory { address, .. } => Some(address),
            _ => None,
        };
        context.blame_peer_access(&mut finding, address);
        self.checks.add_context(&mut finding, address, self.submission.as_ref());
        let place = finding.place().or(finding.stack.first()).cloned().unwrap_or_default();
        Some(Reported { place, is_shown: !self.record(finding).is_suppressed })
    }

    fn end(&self, failure: Option<&Failure>, is_cancelled: bool) {
        self.submission.iter().for_each(Submission::dispatch_ended);
        self.pending.end(failure, is_cancelled);
    }
}

impl DispatchChecks {
    fn has_acquired(&self, racing: &Work) -> bool {
        let work = self.submission.as_ref().and_then(|it| it.work.as_ref());
        work.is_some_and(|work| program::has_acquired(work, racing))
    }

    fn allocator(&self) -> Option<Allocator> {
        let object = SourceContext::of(self).object_at(self.launch.entry)?;
        Allocator::of(&object).cloned()
    }

    fn record(&self, finding: Finding) -> Receipt {
        let receipt = self.checks.recorder.report(finding);
        self.checks.recorder.blame(receipt, self.test.as_deref());
        receipt
    }

    fn report(&self, problem: &Problem) {
        let Checks { recorder, known, .. } = &*self.checks;
        let other = match &problem.kind {
            ProblemKind::Race { other, .. } | ProblemKind::LostUpdate { load: other, .. } => {
                other.pc
            }
            ProblemKind::Unordered { racing, .. } if self.has_acquired(&racing.work) => return,
            ProblemKind::Unordered { racing, .. } => racing.pc ^ program::site_key(&racing.work),
            &ProblemKind::Undecided { earlier: [least, greatest] } => {
                return self.report_undecided([problem.location.pc, least, greatest]);
            }
            _ => 0,
        };
        let addresses =
            [&[self.kernel.entry, problem.location.pc, other], &problem.location.callers[..]];
        let mut repeats = problem.count;
        let mut known = known.lock();
        let signature = (discriminant(&problem.kind), addresses.concat());
        let receipt = *known.entry(signature).or_insert_with(|| {
            repeats -= 1;
            let context = SourceContext::of(self);
            if matches!(problem.kind, ProblemKind::Overrun { .. })
                && self.allocator().is_some_and(|it| it.holds(&problem.location))
            {
                return None;
            }
            let mut finding = context.problem(problem)?;
            context.add_program(&mut finding, &problem.kind);
            // LLVM's OpenMP runtime keeps its state in LDS, and its code is attributed to the lines
            // of the user's directives. A race there that names no statement may be the runtime's
            // own.
            let may_be_llvms = matches!(problem.kind, ProblemKind::Race { is_lds: true, .. })
                && self.kernel.name.starts_with("__omp_offloading_")
                && !finding.names_a_statement();
            (!may_be_llvms && !finding.is_runtimes_own()).then(|| recorder.report(finding))
        });
        let Some(receipt) = receipt else { return };
        recorder.repeat(receipt, repeats);
        recorder.blame(receipt, self.test.as_deref());
        if let ProblemKind::Stuck { .. } = problem.kind {
            self.is_hang_shown.store(!receipt.is_suppressed, Relaxed);
        }
    }

    /// Records that the launch was only partly checked for races. This is done once for each
    /// launch, and not at all if a race among the instructions at `pcs` would not be reported
    /// anyway.
    fn report_undecided(&self, pcs: [u64; 3]) {
        let reason = "a race could be missed in memory that many waves share";
        if self.checks.recorder.wants(Kind::Race)
            && !self.is_undecided.load(Relaxed)
            && !SourceContext::of(self).are_runtimes_own(pcs)
            && !self.is_undecided.swap(true, Relaxed)
        {
            let (kernel, option) = (Some(&*self.kernel.name), "OFFLANE_CHECK_BUDGET=unlimited");
            self.checks.recorder.partly_checked(kernel, reason, option, 1);
        }
    }

    /// Reports a wave that has ended inside GCC's `abort`. That function does not trap: it leaves a
    /// status for the host, and ends its wave.
    fn report_abort(&self, site: Site<'_>) {
        let context = SourceContext::of(self);
        let function = context.ask(site.pc, |debug, address| debug.function(address)).flatten();
        if let Some(name @ ("abort" | "exit")) = function.as_deref()
            && !self.has_quit.swap(true, Relaxed)
            && name == "abort"
        {
            self.record(context.crash(site, "the kernel has called `abort`"));
        }
    }
}
