//! The directives and routines of GCC's OpenACC. Each of its asynchronous queues is a stream.

use std::ops::Range;
use std::sync::OnceLock;

use offlane_check::Clock;

use super::super::Program;
use super::super::blocks::Source;
use super::super::call::Call;
use super::super::interpose::{Invocation, LibraryFunction};
use super::super::sites::Interface;
use super::super::streams::StreamId;
use super::mapped;

/// The queues `acc_async_sync` and `acc_async_noval`. In a directive's list of waits,
/// `acc_async_noval` means all queues.
const SYNCHRONOUS: i32 = -2;
const UNNAMED: i32 = -1;

/// The codes of the tags that follow the fixed arguments of a launch.
const LAUNCH_DIMENSIONS: u32 = 1;
const LAUNCH_ASYNC: u32 = 2;
const LAUNCH_WAIT: u32 = 3;

/// What a function does. Each number is the index of an argument.
#[derive(Clone, Copy)]
pub(in super::super) enum Action {
    Launch,
    /// A directive that moves data, and has a queue and waits.
    Move,
    /// The start or the end of a data region.
    Region,
    /// A routine that moves the `size` bytes at `host`, in a queue or at once.
    Copy {
        host: usize,
        size: usize,
        queue: Option<usize>,
    },
    /// `queue`, or the host if that is `None`, waits for the queue `awaited`, or for all queues if
    /// that is `None`.
    Wait {
        queue: Option<usize>,
        awaited: Option<usize>,
    },
    WaitDirective,
    Test {
        awaited: Option<usize>,
    },
    Allocate,
    Free,
}

#[derive(Default)]
pub(super) struct State {
    wait: OnceLock<Option<LibraryFunction>>,
}

/// Some queues, or with `None` all of them.
type Queues = Option<Vec<i32>>;

impl Action {
    /// Fortran's routines call the C routines, so they need not be listed.
    pub(super) fn of(name: &str) -> Option<Self> {
        let (is_async, stem) = name.strip_suffix("_async").map_or((false, name), |it| (true, it));
        let copy = |host, size| Self::Copy { host, size, queue: is_async.then_some(size + 1) };
        Some(match stem {
            "GOACC_parallel_keyed" => Self::Launch,
            "GOACC_enter_exit_data" | "GOACC_enter_data" | "GOACC_exit_data" | "GOACC_update" => {
                Self::Move
            }
            "GOACC_data_start" | "GOACC_data_end" => Self::Region,
            "acc_copyin"
            | "acc_create"
            | "acc_copyout"
            | "acc_copyout_finalize"
            | "acc_delete"
            | "acc_delete_finalize"
            | "acc_update_device"
            | "acc_update_self" => copy(0, 1),
            "acc_memcpy_to_device" => copy(1, 2),
            "acc_memcpy_from_device" => copy(0, 2),
            "GOACC_wait" => Self::WaitDirective,
            "acc_wait" | "acc_async_wait" => {
                Self::Wait { queue: is_async.then_some(1), awaited: Some(0) }
            }
            "acc_wait_all" | "acc_async_wait_all" => {
                Self::Wait { queue: is_async.then_some(0), awaited: None }
            }
            "acc_async_test" => Self::Test { awaited: Some(0) },
            "acc_async_test_all" => Self::Test { awaited: None },
            "acc_malloc" => Self::Allocate,
            "acc_free" => Self::Free,
            _ => return None,
        })
    }

    pub(super) fn call(self, program: &'static Program, arguments: &Invocation<'_>) {
        let (call, int) =
            (Call::new(program, arguments, Interface::OpenAcc), |at| arguments.int(at));
        let queue_at = |at: Option<usize>| at.map_or(SYNCHRONOUS, int);
        let one_or_all = |at: Option<usize>| at.map(|at| vec![int(at)]);
        // A count, and then that many queues.
        let list = |count: usize| {
            let places = (count + 1..Invocation::MOST_ARGUMENTS).take(int(count).max(0) as usize);
            of_clause(places.map(int).collect())
        };
        match self {
            Self::Launch => {
                let (queue, awaited) = launch_clauses(arguments);
                call.work_in(queue, of_clause(awaited), false, mapped(arguments, 2));
            }
            Self::Move => call.work_in(int(5), list(6), true, mapped(arguments, 1)),
            Self::Region => call.work_in(SYNCHRONOUS, Some(Vec::new()), true, Vec::new()),
            Self::Copy { host, size, queue } => {
                let bytes =
                    arguments.word(host)..arguments.word(host).saturating_add(arguments.word(size));
                call.work_in(queue_at(queue), Some(Vec::new()), true, Vec::from([bytes]));
            }
            Self::Wait { queue, awaited } => call.wait_in(queue_at(queue), one_or_all(awaited)),
            Self::WaitDirective => call.wait_in(int(0), list(1).filter(|it| !it.is_empty())),
            Self::Test { awaited } => {
                let clock = call.clock_of(one_or_all(awaited));
                if call.run(None) as i32 != 0 {
                    call.has_waited(&clock);
                }
            }
            Self::Allocate => {
                call.has_allocated(call.run(None), Some(arguments.word(0)), Source::Device)
            }
            Self::Free => _ = call.run(None),
        }
    }
}

fn of_clause(queues: Vec<i32>) -> Queues {
    Some(queues).filter(|it| !it.contains(&UNNAMED))
}

fn stream_of(queue: i32) -> StreamId {
    if queue == SYNCHRONOUS { StreamId::Synchronous } else { StreamId::Queue(queue) }
}

/// The queue of a compute construct, and those that it waits for.
fn launch_clauses(arguments: &Invocation<'_>) -> (i32, Vec<i32>) {
    let (mut queue, mut awaited) = (SYNCHRONOUS, Vec::new());
    let mut rest = (6..Invocation::MOST_ARGUMENTS).map(|at| arguments.int(at));
    while let Some(tag) = rest.next().filter(|&it| it != 0) {
        let operand = tag as u16;
        match tag.cast_unsigned() >> 28 {
            LAUNCH_DIMENSIONS => rest.by_ref().take(operand.count_ones() as usize).for_each(drop),
            LAUNCH_ASYNC if operand == u16::MAX => queue = rest.next().unwrap_or(queue),
            LAUNCH_ASYNC => queue = operand.into(),
            LAUNCH_WAIT => awaited.extend(rest.by_ref().take(operand.into())),
            _ => break,
        }
    }
    (queue, awaited)
}

impl Call<'_> {
    fn clock_of(&self, queues: Queues) -> Clock {
        let (streams, mut clock) = (&mut *self.program.streams.lock(), Clock::default());
        let Some(queues) = queues else { return streams.of_directives() };
        queues.into_iter().for_each(|queue| clock.join(&streams.of_stream(stream_of(queue))));
        clock
    }

    fn order(&self, queue: i32, awaited: Queues) -> Clock {
        let clock = self.clock_of(awaited);
        self.program.streams.lock().submit_after(stream_of(queue), &clock);
        clock
    }

    fn wait_in(&self, queue: i32, awaited: Queues) {
        let clock = self.order(queue, awaited);
        self.run(None);
        if queue == SYNCHRONOUS {
            self.has_waited(&clock);
        }
    }

    fn work_in(&self, queue: i32, awaited: Queues, is_copy: bool, named: Vec<Range<u64>>) {
        self.order(queue, awaited);
        self.run_exclusively(stream_of(queue), is_copy, named, || {
            let wait = self
                .program
                .directives
                .openacc
                .wait
                .get_or_init(|| self.arguments.library_function(c"acc_wait"));
            wait.map(|it| it.call([queue as u64, 0]));
        });
    }
}
