//! `COIProcessCreate*`: a sink's arguments and environment, and the status to return if it does not
//! start.

use std::ffi::{OsStr, OsString, c_char, c_int};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coi::raw::{ProcessExt, ProgramExt};
use coi::{Error, Program};
use offlane_coi_common::argument::{Out, Text, filled, list, required};
use offlane_coi_common::loading::{self, Linkage, SearchPath};
use offlane_coi_common::{Result, Status, guard};

use super::{NAME_BYTES, PROCESSES, Process, pool, registry};
use crate::handles::{HANDLES, Handle};
use crate::{engine, event};

/// What the two functions have in common.
struct Request {
    engine: Handle,
    argc: c_int,
    argv: *const Text,
    inherit: u8,
    environment: *const Text,
    buffer_space: u64,
    search: Text,
}

impl Request {
    /// # Safety
    /// `argv` is null or has `argc` strings, and `environment` is null or ends with a null.
    unsafe fn start(&self, mut program: Program, name: &OsStr, image: &[u8]) -> Result<Handle> {
        let (engine, linkage) = (engine::get(self.engine)?, Linkage::of(image)?);
        let argc = u32::try_from(self.argc).map_err(|_| Status::OutOfRange)?;
        program = program.c_host().arg0(Path::new(name).file_name().unwrap_or(name));
        // SAFETY: the caller's promise.
        for argument in unsafe { list(self.argv, argc) }? {
            program = program.arg(required(argument.get())?);
        }
        // SAFETY: the caller's promise, and no entry after the null is read.
        let entries = (0..)
            .map_while(|index| unsafe { self.environment.wrapping_add(index).as_ref() }?.get());
        let extra: Vec<_> = entries.map(assignment).collect();
        if self.inherit == 0 {
            program = program.clean_env();
        }
        program = extra.iter().fold(program, |program, (name, value)| program.env(name, value));

        let search = SearchPath::new(self.search.get());
        let preloads = registry::preloads(linkage, &search)?;
        let folders = [own_folder().into(), search.0].to_vec();
        for (variable, mut parts) in [("LD_LIBRARY_PATH", folders), ("LD_PRELOAD", preloads)] {
            let given =
                extra.iter().rfind(|(name, _)| *name == variable).map(|(_, value)| value.into());
            parts
                .extend(given.or_else(|| std::env::var_os(variable).filter(|_| self.inherit != 0)));
            // An empty part would mean the working directory.
            parts.retain(|part: &OsString| !part.is_empty());
            if !parts.is_empty() {
                program = program.env(variable, parts.join(OsStr::new(":")));
            }
        }

        let sink = program.spawn(engine).map_err(start_failure)?;
        pool::set_up(&sink, self.buffer_space)?;
        let handle = HANDLES.issue();
        sink.on_notice(move |serial| event::user::signalled_by(handle, serial))?;
        let (watchers, functions, libraries) = Default::default();
        let process = Arc::new(Process { handle, engine, sink, watchers, functions, libraries });
        PROCESSES.insert(handle, process.clone());
        process.announce();
        Ok(handle)
    }
}

fn assignment(entry: &OsStr) -> (&OsStr, &OsStr) {
    let mut parts = entry.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

fn start_failure(error: Error) -> Status {
    let Error::Start { kind, .. } = error else { return error.into() };
    let status = match kind {
        ErrorKind::NotFound => Status::MissingDependency,
        ErrorKind::UnexpectedEof => Status::ProcessDied,
        ErrorKind::TimedOut => Status::TimeOutReached,
        ErrorKind::Unsupported => Status::VersionMismatch,
        _ => Status::InvalidFile,
    };
    status.because(error)
}

/// The folder of this library. The `libcoi_device` in it is the one that uses the same protocol.
fn own_folder() -> PathBuf {
    let file = offlane_report::file_holding(own_folder as *const () as usize);
    file.and_then(|file| Some(file.canonicalize().ok()?.parent()?.into())).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIProcessCreateFromFile(
    engine: Handle,
    path: Text,
    argc: c_int,
    argv: *const Text,
    inherit: u8,
    environment: *const Text,
    _proxy: u8,
    _reserved: *const c_char,
    buffer_space: u64,
    search: Text,
    process: Out<'_, Handle>,
) -> Status {
    guard(|| {
        engine::get(engine)?;
        let (path, process) = (required(path.get())?, required(process)?);
        let image = loading::read(path.as_ref())
            .map_err(|status| status.because(format_args!("cannot read the sink {path:?}")))?;
        // The original COI copies the file to the card, so a program may pass a file that is not
        // executable.
        let program = if rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() {
            Program::file(path)
        } else {
            Program::memory(&path.to_string_lossy(), &*image)
        };
        let request = Request { engine, argc, argv, inherit, environment, buffer_space, search };
        // SAFETY: the header asks the same of the caller.
        process.write(unsafe { request.start(program, path, &image) }?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIProcessCreateFromMemory(
    engine: Handle,
    name: Text,
    image: *const u8,
    length: u64,
    argc: c_int,
    argv: *const Text,
    inherit: u8,
    environment: *const Text,
    _proxy: u8,
    _reserved: *const c_char,
    buffer_space: u64,
    search: Text,
    _origin: Text,
    _origin_offset: u64,
    process: Out<'_, Handle>,
) -> Status {
    guard(|| {
        engine::get(engine)?;
        let (name, process) = (required(name.get())?, required(process)?);
        Status::unless_within("the bytes of a sink's name", name.len(), NAME_BYTES)?;
        let request = Request { engine, argc, argv, inherit, environment, buffer_space, search };
        // SAFETY: the caller passes `length` bytes, and the header asks the rest of it too.
        process.write(unsafe {
            let image = filled(image, length)?;
            request.start(Program::memory(&name.to_string_lossy(), image), name, image)?
        });
        Ok(())
    })
}
