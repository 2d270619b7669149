//! Following the directives and routines of GCC's OpenACC, and noting where OpenMP's directives stand.
//!
//! GCC runs each asynchronous queue on a thread of its own, which does not say whose work it submits.
//! So these calls take turns, and each lets its queue run dry before it returns. Whatever another
//! thread submits meanwhile is that call's. The order that is judged is still the one that was promised.

use std::ops::Range;
use std::sync::OnceLock;

use offlane_check::Clock;
use parking_lot::Mutex;

use super::blocks::Source;
use super::call::{Call, Submission};
use super::host::Reach;
use super::interpose::{Invocation, Sibling};
use super::sites::Interface;
use super::streams::{StreamId, Streams};
use super::{Gpus, Program};

/// The queues `acc_async_sync` and `acc_async_noval`. In a list of waits, the latter stands for all.
const SYNCHRONOUS: i32 = -2;
const ALL: i32 = -1;

/// The codes of the tags that follow the fixed arguments of a launch.
const LAUNCH_DIMENSIONS: u32 = 1;
const LAUNCH_ASYNC: u32 = 2;
const LAUNCH_WAIT: u32 = 3;

pub(super) struct Function {
    pub(super) name: &'static str,
    action: Action,
}

/// A number is the index of an argument.
#[derive(Clone, Copy)]
enum Action {
    Launch,
    /// A directive that moves data, with a queue and waits or without.
    Move {
        is_async: bool,
    },
    EndData,
    /// A routine that moves the `size` bytes at `host`, in a queue or at once.
    Copy {
        host: usize,
        size: usize,
        queue: Option<usize>,
    },
    /// A queue, or without one the host, waits for one queue or for all.
    Wait {
        queue: Option<usize>,
        awaited: Option<usize>,
    },
    WaitDirective,
    Test {
        awaited: Option<usize>,
    },
    /// It returns memory of the GPU's.
    Allocate(Interface),
    /// Only where it stands matters.
    Other(Interface),
}

#[derive(Default)]
pub(super) struct State {
    turn: Mutex<()>,
    /// That of the call whose turn it is.
    submission: Mutex<Option<Submission>>,
    wait: OnceLock<Option<Sibling>>,
}

impl State {
    pub(super) fn submission(&self) -> Option<Submission> {
        self.submission.lock().clone()
    }
}

impl Function {
    /// Fortran's routines call those of C, and so need no row.
    pub(super) fn named(name: &'static str) -> Option<Self> {
        let (is_async, stem) = name.strip_suffix("_async").map_or((false, name), |it| (true, it));
        let copy = |host, size| Action::Copy { host, size, queue: is_async.then_some(size + 1) };
        let action = match stem {
            "GOACC_parallel_keyed" => Action::Launch,
            "GOACC_enter_exit_data" | "GOACC_enter_data" | "GOACC_exit_data" | "GOACC_update" => {
                Action::Move { is_async: true }
            }
            "GOACC_data_start" => Action::Move { is_async: false },
            "GOACC_data_end" => Action::EndData,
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
            "GOACC_wait" => Action::WaitDirective,
            "acc_wait" | "acc_async_wait" => {
                Action::Wait { queue: is_async.then_some(1), awaited: Some(0) }
            }
            "acc_wait_all" | "acc_async_wait_all" => {
                Action::Wait { queue: is_async.then_some(0), awaited: None }
            }
            "acc_async_test" => Action::Test { awaited: Some(0) },
            "acc_async_test_all" => Action::Test { awaited: None },
            "acc_malloc" => Action::Allocate(Interface::OpenAcc),
            "acc_free" => Action::Other(Interface::OpenAcc),
            "omp_target_alloc" => Action::Allocate(Interface::OpenMp),
            _ if ["GOMP_target", "__tgt_target", "omp_target_free"]
                .iter()
                .any(|it| name.starts_with(it)) =>
            {
                Action::Other(Interface::OpenMp)
            }
            _ => return None,
        };
        Some(Self { name, action })
    }

    pub(super) fn call(&self, program: &'static Program, arguments: &Invocation<'_>) {
        let interface = match self.action {
            Action::Allocate(interface) | Action::Other(interface) => interface,
            _ => Interface::OpenAcc,
        };
        let (call, int) = (Call::new(program, arguments, interface), |at| arguments.int(at));
        let queue_at = |at: Option<usize>| at.map_or(SYNCHRONOUS, int);
        let list = |count: usize| {
            Vec::from_iter(
                (count + 1..Invocation::MOST_ARGUMENTS).take(int(count).max(0) as usize).map(int),
            )
        };
        match self.action {
            Action::Launch => {
                let (queue, awaited) = launch_clauses(arguments);
                call.in_queue(queue, &awaited, Some(mapped(arguments, 2)));
            }
            Action::Move { is_async: true } => {
                call.in_queue(int(5), &list(6), Some(mapped(arguments, 1)))
            }
            Action::Move { is_async: false } | Action::EndData => {
                call.in_queue(SYNCHRONOUS, &[], Some(Vec::new()))
            }
            Action::Copy { host, size, queue } => {
                let bytes =
                    arguments.word(host)..arguments.word(host).saturating_add(arguments.word(size));
                call.in_queue(queue_at(queue), &[], Some(Vec::from([bytes])));
            }
            Action::Wait { queue, awaited } => {
                call.in_queue(queue_at(queue), &[awaited.map_or(ALL_QUEUES, int)], None)
            }
            Action::WaitDirective if int(1) == 0 => call.in_queue(int(0), &[ALL_QUEUES], None),
            Action::WaitDirective => call.in_queue(int(0), &all_if_unnamed(list(1)), None),
            Action::Test { awaited } => {
                let clock =
                    clock_of(&mut program.streams.lock(), &[awaited.map_or(ALL_QUEUES, int)]);
                if call.run(None) as i32 != 0 {
                    call.has_waited(&clock);
                }
            }
            Action::Allocate(_) => {
                call.has_allocated(call.run(None), Some(arguments.word(0)), Source::Device)
            }
            Action::Other(_) => {
                call.run(None);
                call.has_waited(&Clock::default());
            }
        }
    }
}

/// GCC also allocates stacks and heaps, which it passes from one queue to another. Only this is followed.
pub(super) fn allocate_mapping(arguments: &Invocation<'_>) {
    let start = arguments.call_original();
    Gpus::current().inspect(|it| it.checks.checker.follow(start, true));
}

/// No queue has this number.
const ALL_QUEUES: i32 = i32::MIN;

/// A directive's `wait` with no queues is passed as [`ALL`]. To a routine, that is a queue like any other.
fn all_if_unnamed(queues: Vec<i32>) -> Vec<i32> {
    queues.into_iter().map(|it| if it == ALL { ALL_QUEUES } else { it }).collect()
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

/// The host's memory that a directive names. Its arguments from `first` on are a count, addresses and sizes.
fn mapped(arguments: &Invocation<'_>, first: usize) -> Vec<Range<u64>> {
    let item = |index: u64| {
        let start = arguments.pointee(first + 1, 8 * index)?;
        Some(start..start.checked_add(arguments.pointee(first + 2, 8 * index)?)?)
    };
    (0..arguments.word(first)).filter_map(item).collect()
}

fn clock_of(streams: &mut Streams, queues: &[i32]) -> Clock {
    let mut clock = Clock::default();
    for &queue in queues {
        clock.join(&match queue {
            ALL_QUEUES => streams.of_queues(),
            _ => streams.of_stream(StreamId::Queue(queue)),
        });
    }
    clock
}

impl Call<'_> {
    /// Runs a call that `queue` takes once the `awaited` ones have done their work. If it does any itself,
    /// that may copy the `named` memory of the host's.
    fn in_queue(&self, queue: i32, awaited: &[i32], named: Option<Vec<Range<u64>>>) {
        let (state, stream) = (&self.program.openacc, StreamId::Queue(queue));
        let turn = state.turn.lock();
        let awaited = if named.is_some() { all_if_unnamed(awaited.into()) } else { awaited.into() };
        let mut streams = self.program.streams.lock();
        let clock = clock_of(&mut streams, &awaited);
        streams.submit_after(stream, &clock);
        drop(streams);

        let is_copy = self.arguments.name != "GOACC_parallel_keyed";
        let work = named.and_then(|named| self.submit(stream, is_copy, named));
        // GCC's runtime reads and writes the host's data itself.
        Gpus::current().inspect(|it| it.checks.memory.protection.lift_watched());
        *state.submission.lock() = Some(Submission { site: self.site.clone(), work: work.clone() });
        self.run(work.clone());
        if queue != SYNCHRONOUS && work.is_some() {
            state.wait.get_or_init(|| self.arguments.sibling(c"acc_wait")).map(|it| it.call(queue));
        }
        *state.submission.lock() = None;
        drop(turn);
        match queue {
            SYNCHRONOUS => self.has_waited(&{ self.program.streams.lock().of_stream(stream) }),
            _ => self.has_submitted(work, Reach::Host),
        }
    }
}
