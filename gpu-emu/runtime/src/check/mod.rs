//! What the runtime does under `offlane check`: turning the checker's problems and kernels' faults into
//! findings. Without the command, nothing here exists or is called.
//!
//! Wording a problem reads DWARF, so it is done once. Its repeats are known by their addresses.

mod arguments;
mod faults;
mod problems;
mod scene;

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use foldhash::HashMap;
use hsa_sys::HSA_STATUS_ERROR_EXCEPTION;
use offlane_check::{Checker, Grid, Problem, ProblemKind, Watch};
use offlane_isa::{Fault, Launch};
use offlane_report::findings::{Receipt, Recorder};
use parking_lot::Mutex;

use self::scene::Scene;
use crate::fault::Failure;
use crate::loader::Kernel;
use crate::memory::Memory;

/// The checks of one runtime.
pub(crate) struct Checks {
    recorder: &'static Recorder,
    checker: Arc<Checker>,
    pub(crate) memory: Arc<Memory>,
    /// `None` for one that is not worth a finding.
    known: Mutex<HashMap<Signature, Option<Receipt>>>,
}

/// A kind of problem, with the addresses of the kernel and of all instructions that it names.
type Signature = (Discriminant<ProblemKind>, Vec<u64>);

/// The checks of one dispatch.
pub(crate) struct Inquiry {
    checks: Arc<Checks>,
    grid: Arc<Grid>,
    kernel: Arc<Kernel>,
    launch: Launch,
}

impl Checks {
    /// `None` unless the process runs under `offlane check`.
    pub(crate) fn from_environment() -> Result<Option<Arc<Self>>, String> {
        let Some(recorder) = Recorder::current()? else { return Ok(None) };
        let patience = offlane_settings::check_patience().map_err(|it| it.to_string())?;
        let checker = Arc::new(Checker::new(patience));
        let memory = Arc::new(Memory::checked(checker.clone()));
        Ok(Some(Arc::new(Self { recorder, checker, memory, known: Mutex::default() })))
    }

    pub(crate) fn begin(self: &Arc<Self>, kernel: &Arc<Kernel>, launch: &Launch) -> Box<Inquiry> {
        Box::new(Inquiry {
            checks: self.clone(),
            grid: Arc::new(Grid::new(self.checker.clone(), launch, &kernel.name)),
            kernel: kernel.clone(),
            launch: launch.clone(),
        })
    }
}

impl Inquiry {
    pub(crate) fn watch(&self, group: u64) -> Box<Watch> {
        Box::new(Watch::new(self.grid.clone(), group))
    }

    /// Reports what `watch` has found. Fails if the dispatch is stuck.
    pub(crate) fn review(&self, watch: &mut Watch) -> Result<(), Failure> {
        for problem in watch.take_problems() {
            let receipt = self.report(&problem);
            if let ProblemKind::Stuck { .. } = problem.kind {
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
            let finding = Scene::with(self, |scene| scene.problem(problem))?;
            // LLVM's runtime keeps its state in LDS, and has only the lines of the user's directives.
            let may_be_llvms = matches!(problem.kind, ProblemKind::Race { is_lds: true, .. })
                && self.kernel.name.starts_with("__omp_offloading_")
                && !finding.names_a_statement();
            (!may_be_llvms && !finding.is_runtimes_own()).then(|| recorder.report(finding))
        });
        receipt.inspect(|&receipt| recorder.repeat(receipt, repeats))
    }

    /// Reports `fault` if it is the kernel's mistake. Says whether the user has now heard of it.
    pub(crate) fn report_fault(&self, fault: &Fault, watch: Option<&Watch>) -> bool {
        let callers = watch.and_then(Watch::fault).map_or(&[][..], |place| &place.callers);
        let finding = Scene::with(self, |scene| scene.fault(fault, callers));
        finding.is_some_and(|it| !self.checks.recorder.report(it).is_suppressed)
    }
}
