//! Notification callbacks, which tell a profiler about each stage of the work on a process.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offlane_coi_common::argument::required;
use offlane_coi_common::{EventId, Status, guard};
use parking_lot::Mutex;

use super::{PROCESSES, Process};
use crate::event::callback;
use crate::handles::Handle;

/// `COI_NOTIFICATIONS`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Stage {
    CallReady,
    CallStart,
    CallComplete,
    BufferReady,
    BufferComplete,
    UserEventSignalled,
}

type Callback = extern "C" fn(Stage, Handle, EventId, usize);

/// The user data that a thread has chosen for its work, in place of each callback's own.
#[derive(Clone, Copy)]
pub(crate) struct Context(Option<usize>);

thread_local! {
    static CONTEXT: Cell<Context> = const { Cell::new(Context(None)) };
}

impl Context {
    pub(crate) fn current() -> Self {
        CONTEXT.get()
    }
}

#[derive(Default)]
pub(crate) struct Watchers {
    callbacks: Mutex<Vec<(Callback, usize)>>,
    any: AtomicBool,
}

impl Watchers {
    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }
}

impl Process {
    pub(crate) fn notify(&self, stage: Stage, event: EventId, context: Context) {
        let callbacks = self.watchers.callbacks.lock().clone();
        for (function, data) in callbacks {
            callback::enter(|| function(stage, self.handle, event, context.0.unwrap_or(data)));
        }
    }
}

/// Adds `function` with its `data`, or removes it if `data` is `None`.
fn change(process: Handle, function: Option<Callback>, data: Option<usize>) -> Status {
    guard(|| {
        let (process, function) = (PROCESSES.get(process)?, required(function)?);
        let mut callbacks = process.watchers.callbacks.lock();
        let index = callbacks.iter().position(|&(other, _)| std::ptr::fn_addr_eq(other, function));
        match (index, data) {
            (None, Some(data)) => callbacks.push((function, data)),
            (Some(index), None) => _ = callbacks.remove(index),
            (Some(_), Some(_)) => return Err(Status::AlreadyExists),
            (None, None) => return Err(Status::DoesNotExist),
        }
        process.watchers.any.store(!callbacks.is_empty(), Relaxed);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIRegisterNotificationCallback(
    process: Handle,
    function: Option<Callback>,
    data: usize,
) -> Status {
    change(process, function, Some(data))
}

#[unsafe(no_mangle)]
extern "C" fn COIUnregisterNotificationCallback(
    process: Handle,
    function: Option<Callback>,
) -> Status {
    change(process, function, None)
}

#[unsafe(no_mangle)]
extern "C" fn COINotificationCallbackSetContext(data: usize) {
    CONTEXT.set(Context(Some(data)));
}
