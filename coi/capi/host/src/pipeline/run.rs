//! `COIPipelineRunFunction`.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coi::raw::{EventExt, PipelineExt, ProcessExt};
use coi::{Access, Error, Event, Function, Launch, UserEvent, limits};
use offlane_coi_common::argument::list;
use offlane_coi_common::{EventId, Result, Status, guard};
use parking_lot::Mutex;

use super::{PIPELINES, Pipeline, replies};
use crate::buffer::{BUFFERS, Buffer, Memory};
use crate::event::order::{Completion, Order};
use crate::event::track;
use crate::handles::Handle;
use crate::process::notification::{Context, Stage};
use crate::process::{FUNCTIONS, Process};

/// `COI_PIPELINE_MAX_IN_MISC_DATA_LEN`.
const MISC_BYTES: usize = 32_768;

/// Held while a call is queued that uses a buffer of several processes, so that all see one order.
static ACROSS_PROCESSES: Mutex<()> = Mutex::new(());

/// The pipeline and the function that this thread last called. Looking them up again would be a
/// third of the cost of queueing a call.
///
/// A stale entry is still refused, because its pipeline has no sender or its function belongs to
/// another process.
struct Callee {
    handles: (Handle, Handle),
    pipeline: Arc<Pipeline>,
    function: Function,
}

thread_local! {
    static LAST: Cell<Option<Box<Callee>>> = const { Cell::new(None) };
}

#[inline]
fn with_callee(
    handles: (Handle, Handle),
    call: impl FnOnce(&Pipeline, &Function) -> Result,
) -> Result {
    let callee = match LAST.try_with(Cell::take) {
        Ok(Some(callee)) if callee.handles == handles => callee,
        _ => Box::new(Callee {
            handles,
            pipeline: PIPELINES.get(handles.0)?,
            function: FUNCTIONS.get(handles.1)?,
        }),
    };
    let outcome = call(&callee.pipeline, &callee.function);
    // A thread that is ending has no thread-local storage left.
    let _ = LAST.try_with(|last| last.set(Some(callee)));
    outcome
}

struct Operand {
    buffer: Arc<Buffer>,
    access: Access,
    /// Whether the sink keeps a reference to the buffer after the call.
    held: bool,
}

impl Operand {
    fn new(buffer: Handle, flag: u32, process: &Process) -> Result<Self> {
        let buffer = BUFFERS.get(buffer)?;
        Status::OutOfRange.when(!(1..=6).contains(&flag))?;
        Status::MissingDependency.when(!buffer.belongs_to(process))?;
        let access = if matches!(flag, 1 | 4) { Access::Read } else { Access::Write };
        Ok(Self { buffer, access, held: flag > 3 })
    }
}

/// Adds the buffers to `launch`, and what they must wait for to `dependencies`.
fn lend(
    operands: &[Operand],
    process: &Process,
    launch: &mut Launch<'_>,
    dependencies: &mut Vec<Event>,
) -> Result {
    for Operand { buffer, access, .. } in operands {
        let (view, turn) = buffer.segment.lend(&process.sink, *access)?;
        buffer.may_be_held.store(true, Relaxed);
        launch.buffer(view, *access);
        dependencies.extend(turn);
    }
    Ok(())
}

fn change_holds(operands: &[Operand], process: &Process, change: i64) -> Result {
    let mut held = operands.iter().filter(|operand| operand.held);
    Ok(held.try_for_each(|operand| {
        process.sink.hold(operand.buffer.segment.address(), change).map(drop)
    })?)
}

/// A call on a process that has notification callbacks. The host releases such a call itself, so
/// that it can report the start.
struct Watched {
    ready: Event,
    previous: Event,
    start: UserEvent,
}

impl Watched {
    #[cold]
    fn new(operands: &[Operand], dependencies: &[Event], sender: &coi::Pipeline) -> Result<Self> {
        let conflicts = operands.iter().flat_map(|it| it.buffer.segment.conflicts(it.access));
        let earlier: Vec<_> = conflicts.chain(dependencies.iter().cloned()).collect();
        // If the threads that run the callbacks cannot be started, the call is refused.
        sender.start_notifier()?;
        let earlier = Event::listen_to_all(&earlier)?;
        Ok(Self { ready: Event::all(&earlier), previous: sender.fence(), start: UserEvent::new() })
    }

    /// Returns an event that happens after `end`, once the callbacks have been told of it.
    #[cold]
    fn follow(self, process: &Arc<Process>, id: EventId, end: &Event) -> Event {
        let context = Context::current();
        let tell = |stage| {
            let process = process.clone();
            move |_: &coi::Result<()>| process.notify(stage, id, context)
        };
        let told = end.on_done(tell(Stage::CallComplete));
        let turn = Event::all(&[self.ready.on_done(tell(Stage::CallReady)), self.previous]);
        turn.on_done(tell(Stage::CallStart)).on_done(|_| self.start.signal());
        told
    }
}

#[cold]
fn refusal(error: Error) -> Status {
    // Everything else that could make a launch invalid has been checked, so the function's library
    // is gone.
    if let Error::Invalid(_) = error { Status::InvalidHandle.because(error) } else { error.into() }
}

impl Pipeline {
    /// Queues a call that has no buffers, dependencies, return value or watchers.
    #[inline]
    fn post(
        &self,
        function: &Function,
        launch: &mut Launch<'_>,
        completion: &Completion,
    ) -> Result {
        let mut sender = self.sender.lock();
        sender.as_mut().ok_or(Status::InvalidHandle)?.post(function, launch).map_err(refusal)?;
        completion.set(EventId { owner: self.handle, serial: self.calls.count() });
        Ok(())
    }

    #[inline]
    fn run(
        &self,
        function: &Function,
        operands: &[Operand],
        launch: &mut Launch<'static>,
        area: Memory,
        order: Order,
    ) -> Result {
        let (Order { mut dependencies, completion }, process) = (order, &self.process);
        let mut sender_lock = self.sender.lock();
        let sender = sender_lock.as_mut().ok_or(Status::InvalidHandle)?;
        let shared = operands.iter().any(|operand| operand.buffer.processes.len() > 1);
        let turn = shared.then(|| ACROSS_PROCESSES.lock());
        lend(operands, process, launch, &mut dependencies)?;
        let watched = process
            .watchers
            .any()
            .then(|| Watched::new(operands, &dependencies, sender))
            .transpose()?;
        dependencies.extend(watched.as_ref().map(|watched| watched.start.event()));
        dependencies.iter().for_each(|event| _ = launch.after(event));
        change_holds(operands, process, 1)?;
        let pending = sender.submit(function, launch).map_err(|error| {
            let _ = change_holds(operands, process, -1);
            refusal(error)
        })?;
        drop(turn);

        let id = EventId { owner: self.handle, serial: self.calls.count() };
        let end = (!dependencies.is_empty()).then(|| pending.event());
        if completion.is_synchronous() && watched.is_none() {
            drop(sender_lock);
            let outcome = replies::collect(pending, area);
            replies::deliver();
            return Ok(outcome?);
        }
        if !area.is_empty() {
            replies::owe(self.handle, pending, area);
        }
        drop(sender_lock);
        completion.set(id);
        let Some(mut end) = end else { return Ok(()) };
        if let Some(watched) = watched {
            end = watched.follow(process, id, &end);
        }
        if completion.is_synchronous() {
            let outcome = end.wait();
            replies::deliver();
            return Ok(outcome?);
        }
        track(id, end);
        self.last_tracked.fetch_max(id.serial, Relaxed);
        Ok(())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIPipelineRunFunction(
    pipeline: Handle,
    function: Handle,
    buffer_count: u32,
    buffers: *const Handle,
    flags: *const u32,
    count: u32,
    dependencies: *const EventId,
    data: *const u8,
    data_length: u16,
    area: *mut u8,
    area_length: u16,
    completion: Completion,
) -> Status {
    let call = |pipeline: &Pipeline, function: &Function| {
        Status::unless_within("the buffers of a call", buffer_count as usize, limits::OPERANDS)?;
        Status::unless_within("the bytes of misc data", data_length.into(), MISC_BYTES)?;
        Status::ArgumentMismatch.when(area.is_null() != (area_length == 0))?;
        // SAFETY: the caller passes each list with its count, and leaves the return area alone until
        // the call has finished. The data is copied before that area, which may be the same, is used.
        let (buffers, flags, data, area, dependencies) = unsafe {
            (
                list(buffers, buffer_count)?,
                list(flags, buffer_count)?,
                list(data, data_length)?,
                Memory::new(area, area_length.into()),
                list(dependencies, count)?,
            )
        };
        let mut launch = Launch::new();
        if !data.is_empty() {
            launch.data(data);
        }
        let plain = buffers.is_empty() && dependencies.is_empty() && area.is_empty();
        if plain && !completion.is_synchronous() && !pipeline.process.watchers.any() {
            return pipeline.post(function, &mut launch, &completion);
        }
        let order = Order::after(dependencies, completion)?;
        let mut operands = Vec::with_capacity(buffers.len());
        for (&buffer, &flag) in buffers.iter().zip(flags) {
            operands.push(Operand::new(buffer, flag, &pipeline.process)?);
        }
        pipeline.run(function, &operands, launch.reply_room(area_length.into()), area, order)
    };
    guard(|| with_callee((pipeline, function), call))
}
