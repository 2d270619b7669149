//! `COIProcess*`: a running sink, its functions, and its end.

mod create;
mod library;
pub(crate) mod notification;
mod pool;
mod private;
mod registry;

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use coi::raw::{CrashExt, ProcessExt};
use coi::{Convention, Error, Exit, Function};
use offlane_coi_common::argument::{Out, Text, filled, required};
use offlane_coi_common::{Result, Status, guard};
use parking_lot::Mutex;

use crate::handles::{Handle, Table};
use crate::{event, pipeline};

/// `COI_MAX_FILE_NAME_LENGTH` and `COI_MAX_FUNCTION_NAME_LENGTH`, less the terminator.
const NAME_BYTES: usize = 255;

pub(crate) static PROCESSES: Table<Arc<Process>> = Table::new();
pub(crate) static FUNCTIONS: Table<Function> = Table::new();

pub(crate) struct Process {
    pub(crate) handle: Handle,
    pub(crate) engine: coi::Engine,
    pub(crate) sink: coi::Process,
    pub(crate) watchers: notification::Watchers,
    functions: Mutex<Functions>,
    libraries: Mutex<Vec<library::Loaded>>,
}

#[derive(Default)]
struct Functions {
    /// Forgotten when a library is unloaded, since a name may then mean another function.
    by_name: HashMap<String, Handle>,
    all: Vec<Handle>,
}

/// Fails if there are sinks, and all of them are dead.
pub(crate) fn check_any() -> Result {
    let processes = PROCESSES.all();
    let verdicts = processes.iter().map(|process| process.sink.check());
    Ok(verdicts.reduce(coi::Result::or).unwrap_or(Ok(()))?)
}

impl Process {
    fn function(&self, name: &str) -> Result<Option<Handle>> {
        self.sink.check()?;
        let mut functions = self.functions.lock();
        if let Some(&handle) = functions.by_name.get(name) {
            return Ok(Some(handle));
        }
        let handle = match self.sink.function(name, Convention::Run) {
            Err(Error::Refused(_)) => return Ok(None),
            found => FUNCTIONS.add(found?),
        };
        functions.by_name.insert(name.into(), handle);
        functions.all.push(handle);
        Ok(Some(handle))
    }

    fn end(&self, timeout: Option<Duration>, force: bool) -> Result<Exit> {
        if timeout != Some(Duration::ZERO) {
            self.sink.request_shutdown()?;
        }
        let exit = match self.sink.wait_timeout(timeout.unwrap_or(Duration::MAX))? {
            Some(exit) => exit,
            None if force => self.sink.kill()?,
            None => return Err(Status::TimeOutReached),
        };
        if let (Exit::Signal(_), Err(Error::Crashed(crash))) = (exit, self.sink.check()) {
            crash.print_once();
        }
        Ok(exit)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIProcessGetFunctionHandles(
    process: Handle,
    count: u32,
    names: *const Text,
    handles: Option<NonNull<MaybeUninit<Handle>>>,
) -> Status {
    guard(|| {
        let process = PROCESSES.get(process)?;
        // SAFETY: the caller passes `count` names, and room for as many handles.
        let (names, handles) = unsafe {
            let names = filled(names, count)?;
            (names, NonNull::slice_from_raw_parts(required(handles)?, names.len()).as_mut())
        };
        let mut missing = false;
        for (name, handle) in names.iter().zip(handles) {
            let name = required(name.get())?;
            Status::unless_within("the bytes of a function's name", name.len(), NAME_BYTES)?;
            missing |= *handle.write(process.function(&name.to_string_lossy())?.unwrap_or(0)) == 0;
        }
        Status::DoesNotExist.when(missing)
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIProcessDestroy(
    handle: Handle,
    timeout: i32,
    force: u8,
    value: Out<'_, i8>,
    termination: Out<'_, u32>,
) -> Status {
    guard(|| {
        let (process, timeout) = (PROCESSES.get(handle)?, event::timeout(timeout)?);
        Status::ArgumentMismatch.when(force != 0 && timeout.is_none())?;
        let (code, signal) = match process.end(timeout, force != 0)? {
            Exit::Code(code) => (code as i8, 0),
            Exit::Signal(signal) => (-1, signal.number().cast_unsigned()),
            _ => (-1, 0),
        };
        PROCESSES.remove(handle)?;
        process.announce();
        pipeline::destroy_all(&process);
        process
            .functions
            .lock()
            .all
            .drain(..)
            .for_each(|function| drop(FUNCTIONS.remove(function)));
        process.libraries.lock().clear();
        process.sink.close();
        value.map(|value| value.write(code));
        termination.map(|termination| termination.write(signal));
        Ok(())
    })
}
