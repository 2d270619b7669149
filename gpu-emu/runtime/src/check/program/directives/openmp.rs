//! OpenMP's target directives, with clang or with GCC, and the waits for those that have `nowait`.
//!
//! A directive with `nowait` is followed only outside parallel regions, because the end of a region
//! is a wait that no call shows. All such directives with a `depend` clause count as one stream,
//! whatever they depend on. Each of the others gets a separate stream.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use offlane_check::Clock;

use super::super::Program;
use super::super::blocks::Source;
use super::super::call::Call;
use super::super::interpose::{Invocation, LibraryFunction, is_loaded};
use super::super::sites::Interface;
use super::super::streams::StreamId;
use super::{llvm, mapped};

/// Directives without dependences use this many streams in rotation. Those with dependences all use
/// `DEPENDENT`.
const STREAMS: u32 = 16;
const DEPENDENT: StreamId = StreamId::Task(STREAMS);

/// GCC's flag for `nowait`.
const NOWAIT: i32 = 1;

/// Offlane's own OpenMP library, which checks the tasks of a program that runs on device processes.
const DEVICE_PROCESSES: &CStr = c"libofflane-openmp.so.0";

/// What a function does. Each number is the index of an argument.
#[derive(Clone, Copy)]
pub(in super::super) enum Action {
    /// A directive in a program built with GCC. `items` is the index of its count of items. With
    /// `has_flags`, its flags and its dependences follow the three lists after that count.
    GccDirective {
        items: Option<usize>,
        has_flags: bool,
        is_copy: bool,
    },
    LlvmDirective(llvm::Directive),
    /// Clang defers a directive by allocating a task, and then submitting it.
    AllocateTask,
    SubmitTask {
        has_dependences: bool,
    },
    /// The program creates a detached task, which ends only when the program says so.
    DetachTask,
    Wait {
        for_dependences: bool,
    },
    Allocate,
    Free,
}

#[derive(Default)]
pub(super) struct State {
    tasks: AtomicU32,
    has_outstanding: AtomicBool,
    /// Whether waiting for all tasks might never end.
    has_detached: AtomicBool,
    has_device_processes: OnceLock<bool>,
    level: OnceLock<Option<LibraryFunction>>,
    wait: OnceLock<Option<LibraryFunction>>,
}

thread_local!(static TARGET_TASK: Cell<u64> = const { Cell::new(0) });

impl Action {
    pub(super) fn of(name: &str) -> Option<Self> {
        let gcc = |items, has_flags, is_copy| Self::GccDirective { items, has_flags, is_copy };
        Some(match name {
            "GOMP_target_ext" => gcc(Some(2), true, false),
            "GOMP_target_update_ext" | "GOMP_target_enter_exit_data" => gcc(Some(1), true, true),
            "GOMP_target_data_ext" => gcc(Some(1), false, true),
            "GOMP_target_end_data" => gcc(None, false, true),
            "__kmpc_omp_target_task_alloc" => Self::AllocateTask,
            "__kmpc_omp_task" => Self::SubmitTask { has_dependences: false },
            "__kmpc_omp_task_with_deps" => Self::SubmitTask { has_dependences: true },
            "__kmpc_task_allow_completion_event" => Self::DetachTask,
            "__kmpc_omp_taskwait"
            | "__kmpc_barrier"
            | "__kmpc_end_taskgroup"
            | "GOMP_taskwait"
            | "GOMP_barrier"
            | "GOMP_taskgroup_end" => Self::Wait { for_dependences: false },
            "__kmpc_omp_wait_deps" | "__kmpc_omp_taskwait_deps_51" | "GOMP_taskwait_depend" => {
                Self::Wait { for_dependences: true }
            }
            // GCC's tasks may have dependences, and may be detached.
            "GOMP_task" => Self::DetachTask,
            "omp_target_alloc" => Self::Allocate,
            "omp_target_free" => Self::Free,
            _ => Self::LlvmDirective(llvm::Directive::of(name)?),
        })
    }

    /// Handles a call. A wait may run the program's tasks, so it is only recorded here, and the
    /// hook then jumps to the original.
    pub(super) fn call(self, program: &'static Program, arguments: &Invocation<'_>) {
        let (state, call) =
            (&program.directives.openmp, || Call::new(program, arguments, Interface::OpenMp));
        let wait = |for_dependences| {
            state.has_outstanding.load(Relaxed).then(|| call().wait(for_dependences))
        };
        match self {
            Self::GccDirective { items, has_flags, is_copy } => {
                let flags = items.filter(|_| has_flags).map(|it| it + 4);
                let has_dependences = flags.is_some_and(|it| arguments.word(it + 1) != 0);
                let named = || items.map(|it| mapped(arguments, it)).unwrap_or_default();
                let (call, is_deferred) =
                    (call(), flags.is_some_and(|it| arguments.int(it) & NOWAIT != 0));
                if is_deferred && call.can_follow() {
                    return call.run_exclusively(
                        state.stream(has_dependences),
                        is_copy,
                        named(),
                        || call.finish(c"GOMP_taskwait"),
                    );
                }
                has_dependences.then(|| wait(true));
                match call.may_race() && !is_deferred {
                    true => call.run_exclusively(StreamId::Synchronous, is_copy, named(), || {}),
                    false => call.run_plainly(),
                }
            }
            Self::LlvmDirective(directive) => {
                match program.directives.submission().and_then(|it| it.work) {
                    Some(_) => program.directives.llvm.note_items(directive, arguments),
                    None if !call().may_race() => call().run_plainly(),
                    None => {
                        program.directives.llvm.note_items(directive, arguments);
                        call().run_exclusively(
                            StreamId::Synchronous,
                            directive != llvm::Directive::Launch,
                            Vec::new(),
                            || {},
                        );
                    }
                }
            }
            Self::AllocateTask => TARGET_TASK.set(arguments.call_original()),
            Self::SubmitTask { has_dependences } => {
                let call =
                    (TARGET_TASK.take() == arguments.word(2)).then(call).filter(Call::can_follow);
                match call {
                    Some(call) => call.run_exclusively(
                        state.stream(has_dependences),
                        false,
                        Vec::new(),
                        || call.finish(c"__kmpc_omp_taskwait"),
                    ),
                    None => _ = has_dependences.then(|| wait(true)),
                }
            }
            Self::DetachTask => {
                state.has_detached.store(true, Relaxed);
                wait(false);
            }
            Self::Wait { for_dependences } => _ = wait(for_dependences),
            Self::Allocate => {
                let call = call();
                call.has_allocated(call.run(None), Some(arguments.word(0)), Source::Device);
            }
            Self::Free => _ = call().run(None),
        }
    }
}

impl State {
    fn stream(&self, has_dependences: bool) -> StreamId {
        self.has_outstanding.store(true, Relaxed);
        if has_dependences {
            DEPENDENT
        } else {
            StreamId::Task(self.tasks.fetch_add(1, Relaxed) % STREAMS)
        }
    }
}

impl Call<'_> {
    fn can_follow(&self) -> bool {
        let state = &self.program.directives.openmp;
        let level = || {
            state
                .level
                .get_or_init(|| self.arguments.library_function(c"omp_get_level"))
                .map(|it| it.call([0; 2]))
        };
        self.program.finds_races
            && !state.has_detached.load(Relaxed)
            && !state.has_device_processes.get_or_init(|| is_loaded(DEVICE_PROCESSES))
            && level() == Some(0)
    }

    fn may_race(&self) -> bool {
        self.program.directives.openmp.has_outstanding.load(Relaxed) && self.can_follow()
    }

    fn run_plainly(&self) {
        self.run(None);
        self.has_waited(&Clock::default());
    }

    /// Calls the function that waits for all tasks. LLVM's takes the same first arguments as this
    /// call.
    fn finish(&self, wait: &CStr) {
        let wait = self
            .program
            .directives
            .openmp
            .wait
            .get_or_init(|| self.arguments.library_function(wait));
        wait.map(|it| it.call([0, 1].map(|at| self.arguments.word(at))));
    }

    fn wait(&self, for_dependences: bool) {
        let mut streams = self.program.streams.lock();
        let clock =
            if for_dependences { streams.of_stream(DEPENDENT) } else { streams.of_directives() };
        drop(streams);
        self.program.directives.openmp.has_outstanding.fetch_and(for_dependences, Relaxed);
        self.has_waited(&clock);
    }
}
