//! Following the directives of OpenACC and OpenMP.
//!
//! Their runtimes do deferred work on threads of their own, which do not say whose work they submit. So
//! these calls take turns, and each lets its work finish before it returns. Whatever another thread
//! submits meanwhile is that call's. The order that is judged is still the one that was promised.

mod llvm;
mod openacc;
mod openmp;

use std::ops::Range;

use parking_lot::Mutex;

use super::call::{Call, Submission};
use super::host::Reach;
use super::interpose::Invocation;
use super::streams::StreamId;
use super::{Gpus, Program};

pub(super) enum Function {
    OpenAcc(openacc::Action),
    OpenMp(openmp::Action),
}

#[derive(Default)]
pub(super) struct State {
    turn: Mutex<()>,
    /// That of the call whose turn it is.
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

/// GCC also allocates stacks and heaps, which it passes from one queue to another. Only this is followed.
pub(super) fn allocate_mapping(arguments: &Invocation<'_>) {
    let start = arguments.call_original();
    Gpus::current().inspect(|it| it.checks.checker.follow(start, true));
}

/// The bits of GCC's kinds of map that mark a pointer, an array's descriptor or the like. Those come
/// from temporaries, which the compiler uses again at once.
const SPECIAL: u16 = 0x0c;

/// The program's data that a directive of GCC's names. Its arguments from `first` on are a count, and the
/// lists of addresses, sizes and kinds.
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
    /// Runs the call as work of `stream`, which may copy the `named` memory of the host's. If the stream
    /// is not the synchronous one, `finish` must wait for that work.
    fn in_turn(
        &self,
        stream: StreamId,
        is_copy: bool,
        named: Vec<Range<u64>>,
        finish: impl FnOnce(),
    ) {
        let (state, gpus) = (&self.program.directives, Gpus::current);
        let turn = state.turn.lock();
        let work = self.submit(stream, is_copy, named);
        // The runtime reads and writes the host's data itself.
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
        drop(turn);
        match stream {
            StreamId::Synchronous => {
                self.has_waited(&{ self.program.streams.lock().of_stream(stream) })
            }
            _ => self.has_submitted(work, Reach::Host),
        }
    }
}
