//! Tracing in a host, as its environment asks. When it is off, each call here is one load.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::executor::Executor;
use crate::format::now;
use crate::process::Origin;
use crate::{Log, Session, Track};

/// Which way bytes are copied.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    /// From the host.
    ToDevice,
    /// To the host.
    FromDevice,
    /// From one buffer to another.
    BetweenBuffers,
}

enum Destination {
    Trace(Session, Option<Executor>),
    /// Only a report is wanted, so the log has no name.
    Memory(Log),
}

struct Recording {
    destination: Destination,
    log_path: PathBuf,
    report_level: usize,
    /// A forked child records too, but finishing is for this process.
    pid: u32,
}

static RECORDING: OnceLock<Result<Option<Recording>, String>> = OnceLock::new();

#[inline]
fn recording() -> Option<&'static Recording> {
    RECORDING.get()?.as_ref().ok()?.as_ref()
}

/// Starts recording, the first time, if the environment asks. Returns the log that devices write to.
pub fn log_for_devices() -> Result<Option<&'static Path>, String> {
    let recording = RECORDING.get_or_init(start).as_ref().map_err(String::clone)?;
    Ok(recording.as_ref().map(|recording| &*recording.log_path))
}

fn start() -> Result<Option<Recording>, String> {
    let (report_level, pid) =
        (offlane_settings::report_level().map_err(|error| error.to_string())?, std::process::id());
    let (log_path, destination) = match offlane_settings::trace_file() {
        Some(path) => {
            let session = Session::join(&path).map_err(|error| {
                format!("{} is {path:?}, which cannot be written: {error}", offlane_settings::TRACE)
            })?;
            // Under `offlane run`, the command does that job.
            let is_alone = offlane_settings::witness_file().is_none();
            let executor = is_alone.then(|| Executor::appoint(&session).ok()).flatten();
            (session.log_path().to_owned(), Destination::Trace(session, executor))
        }
        None if report_level > 0 => {
            let file = offlane_channel::memory_file("offlane-log")
                .map_err(|error| format!("cannot keep a report: {error}"))?;
            (format!("/proc/{pid}/fd/{}", file.as_raw_fd()).into(), Destination::Memory(Log(file)))
        }
        None => return Ok(None),
    };
    if Origin::own().rank().is_some() {
        // An empty chunk, from which the reader learns whose devices follow.
        Track::new(log_path.clone(), pid).grow();
    }
    // SAFETY: the function does not unwind, and glibc runs it early if its library is unloaded.
    unsafe { libc::atexit(finish) };
    Ok(Some(Recording { destination, log_path, report_level, pid }))
}

extern "C" fn finish() {
    if let Some(Err(error)) =
        recording().filter(|recording| recording.pid == std::process::id()).map(Recording::finish)
    {
        offlane_report::tell(format_args!("cannot write the trace: {error}"));
    }
}

impl Recording {
    fn finish(&self) -> io::Result<()> {
        let log = match &self.destination {
            Destination::Trace(session, executor) => {
                let finished = session.finish();
                executor.iter().for_each(Executor::dismiss);
                finished.map(|()| session.log())?
            }
            Destination::Memory(log) => log,
        };
        if self.report_level > 0 {
            write!(io::stderr(), "{}", log.summarise(Some(self.pid), self.report_level > 1)?)?;
        }
        Ok(())
    }
}

/// Runs `copy`, which moves `bytes` bytes, and records it if this process is recording.
#[inline]
pub fn transfer<T>(direction: Transfer, bytes: usize, copy: impl FnOnce() -> T) -> T {
    let started = recording().filter(|_| bytes > 0).map(|_| now());
    let result = copy();
    if let Some(start) = started {
        let name = ["to device", "from device", "between buffers"][direction as usize];
        with_track(|track| track.transfer(name, start, bytes));
    }
    result
}

/// Gives `record` the calling thread's track, if this process is recording.
#[cold]
pub(crate) fn with_track(record: impl FnOnce(&mut Track)) {
    thread_local! {
        static TRACK: RefCell<Option<(u32, Track)>> = const { RefCell::new(None) };
    }
    let Some(recording) = recording() else { return };
    let _ = TRACK.try_with(|track| {
        let (mut track, forks) = (track.borrow_mut(), offlane_channel::fork_count());
        // After a fork, the chunk is still the parent's.
        track.take_if(|(seen, _)| *seen != forks);
        let (_, track) = track.get_or_insert_with(|| {
            (forks, Track::new(recording.log_path.clone(), std::process::id()))
        });
        record(track);
    });
}

/// Tells `offlane run`, if that is how this process was started, that something is being offloaded.
pub fn note_offload() {
    if let Some(path) = offlane_settings::witness_file() {
        // The command may have ended, and taken its folder along.
        let _ = std::fs::File::create(path);
    }
}
