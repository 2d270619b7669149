//! Tracks the directives of OpenACC and OpenMP.
//!
//! Their runtimes do deferred work on helper threads, and nothing shows which directive such a
//! thread is working for. So directives are run one at a time, and each lets its work finish before
//! it returns. Whatever any thread submits in that time belongs to that directive. Races are still
//! judged by the order that the program guarantees.

mod llvm;
mod openacc;
mod openmp;

use std::ops::Range;

use parking_lot::Mutex;

use super::call::{Call, Submission};
use super::host::MemoryUse;
use super::interpose::Invocation;
use super::streams::StreamId;
use super::{Gpus, Program};

pub(super) enum Function {
    OpenAcc(openacc::Action),
    OpenMp(openmp::Action),
}

#[derive(Default)]
pub(super) struct State {
    /// Held by the directive that is running.
    exclusive: Mutex<()>,
    /// The submission of the directive that is running.
    submission: Mutex<Option<Submission>>,
    openacc: openacc::State,
    openmp: openmp::State,
    llvm: llvm::State,
}

impl State {
    pub(super) fn submission(&self) -> Option<Submission> {
        self.submission.lock().clone()
    }
}

impl Function {
    pub(super) fn named(name: &str) -> Option<Self> {
        openacc::Action::of(name)
            .map(Self::OpenAcc)
            .or_else(|| openmp::Action::of(name).map(Self::OpenMp))
    }

    pub(super) fn call(&self, program: &'static Program, arguments: &Invocation<'_>) {
        match *self {
            Self::OpenAcc(action) => action.call(program, arguments),
            Self::OpenMp(action) => action.call(program, arguments),
        }
    }
}

/// Follows memory that GCC allocates for mapped data. GCC's stacks and heaps are not followed,
/// because it passes them from one queue to another.
pub(super) fn allocate_mapping(arguments: &Invocation<'_>) {
    let start = arguments.call_original();
    Gpus::current().inspect(|it| it.checks.checker.follow(start, true));
}

/// The bits of GCC's map kinds that mark a pointer, an array's descriptor or the like. Such items
/// are in temporaries, which the compiler reuses straight after the directive.
const SPECIAL: u16 = 0x0c;

/// The ranges of the program's data that one of GCC's directives names. From the index `first` on,
/// the arguments are a count, and the lists of addresses, sizes and kinds.
fn mapped(arguments: &Invocation<'_>, first: usize) -> Vec<Range<u64>> {
    let item = |index: u64| {
        let start = arguments.pointee(first + 1, 8 * index)?;
        let bytes = start..start.checked_add(arguments.pointee(first + 2, 8 * index)?)?;
        (arguments.read_at::<u16>(arguments.word(first + 3) + 2 * index) & SPECIAL == 0)
            .then_some(bytes)
    };
    (0..arguments.word(first)).filter_map(item).collect()
}

impl Call<'_> {
    /// Runs the call as work of `stream`, while no other directive runs. The call may copy the
    /// `named` ranges of host memory. Unless the stream is the synchronous one, `finish` must wait
    /// for the work.
    fn run_exclusively(
        &self,
        stream: StreamId,
        is_copy: bool,
        named: Vec<Range<u64>>,
        finish: impl FnOnce(),
    ) {
        let (state, gpus) = (&self.program.directives, Gpus::current);
        let exclusive = state.exclusive.lock();
        let work = self.submit(stream, is_copy, named);
        // The OpenMP or OpenACC runtime reads and writes the host's data itself, and must not
        // fault.
        gpus().inspect(|it| it.checks.memory.protection.lift_watched());
        *state.submission.lock() = Some(Submission { site: self.site.clone(), work: work.clone() });
        self.run(work.clone());
        if stream != StreamId::Synchronous && work.is_some() {
            finish();
        }
        *state.submission.lock() = None;
        if let Some((gpus, work)) = gpus().zip(work.as_ref()) {
            state.llvm.note_changes(work);
            self.program.judge_copies(&gpus, work);
        }
        drop(exclusive);
        match stream {
            StreamId::Synchronous => {
                self.has_waited(&{ self.program.streams.lock().of_stream(stream) })
            }
            _ => self.has_submitted(work, MemoryUse::Host),
        }
    }
}
