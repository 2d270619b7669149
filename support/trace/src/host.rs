//! Tracing in a host, as its environment asks. When it is off, each call here is one load.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use offlane_os::clock;
use offlane_report::Output;

use crate::finisher::Finisher;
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
    Trace(Session),
    /// The log has no name. It is for a report, or for a stream that gets a trace of its own.
    Memory(Log, Option<Stream>),
}

struct Stream {
    file: File,
    /// Its device and inode. The program may close the descriptor, and use the number again.
    identity: (u64, u64),
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|it| (it.dev(), it.ino()))
}

struct Recording {
    destination: Destination,
    finisher: Option<Finisher>,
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
    let trace = offlane_settings::trace_file();
    let destination = match &trace {
        Some(path) => Destination::open(path).map_err(|error| {
            format!("{} is {path:?}, which cannot be written: {error}", offlane_settings::TRACE)
        })?,
        None if report_level > 0 => Destination::in_memory(None)
            .map_err(|error| format!("cannot keep a report: {error}"))?,
        None => return Ok(None),
    };
    let (log_path, descriptors) = match &destination {
        Destination::Trace(session) => {
            (session.log_path().to_owned(), vec![session.log().0.as_raw_fd()])
        }
        Destination::Memory(Log(log), stream) => (
            format!("/proc/{pid}/fd/{}", log.as_raw_fd()).into(),
            stream.iter().map(|it| &it.file).chain([log]).map(File::as_raw_fd).collect(),
        ),
    };
    // Under `offlane run`, the command finishes the trace after a crash, so no finisher is needed.
    let is_alone = trace.is_some() && offlane_settings::offload_marker().is_none();
    let finisher =
        is_alone.then(|| Finisher::start(&descriptors, || destination.finish()).ok()).flatten();
    if Origin::own().rank().is_some() {
        // An empty chunk, from which the reader learns whose devices follow.
        Track::new(log_path.clone(), pid).grow(0);
    }
    Ok(Some(Recording { destination, finisher, log_path, report_level, pid }))
}

/// The low priority runs it after the work that devices and tasks finish at exit.
#[used]
#[unsafe(link_section = ".fini_array.00101")]
static AT_EXIT: extern "C" fn() = finish;

extern "C" fn finish() {
    if let Some(Err(error)) =
        recording().filter(|recording| recording.pid == std::process::id()).map(Recording::finish)
    {
        offlane_report::tell(format_args!("cannot write the trace: {error}"));
    }
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        match Output::open(path)? {
            Output::File(file) => Session::join(file).map(Self::Trace),
            Output::Stream(file) => {
                Self::in_memory(Some(Stream { identity: identity(&file)?, file }))
            }
        }
    }

    fn in_memory(stream: Option<Stream>) -> io::Result<Self> {
        Ok(Self::Memory(Log(offlane_channel::memory_file("offlane-log")?), stream))
    }

    fn finish(&self) -> io::Result<()> {
        match self {
            Self::Trace(session) => session.finish(),
            Self::Memory(_, None) => Ok(()),
            Self::Memory(log, Some(it)) if identity(&it.file)? == it.identity => {
                log.write_to(&mut &it.file)
            }
            Self::Memory(..) => Err(io::Error::other("the program has closed its descriptor")),
        }
    }
}

impl Recording {
    fn finish(&self) -> io::Result<()> {
        let finished = self.destination.finish();
        self.finisher.iter().for_each(Finisher::dismiss);
        finished?;
        let log = match &self.destination {
            Destination::Trace(session) => session.log(),
            Destination::Memory(log, _) => log,
        };
        if self.report_level > 0 {
            let table = log.summarise(Some(self.pid), self.report_level > 1)?.to_string();
            // Not through `Stderr`, which another thread may be keeping locked.
            File::from(io::stderr().as_fd().try_clone_to_owned()?).write_all(table.as_bytes())?;
        }
        Ok(())
    }
}

/// Runs `copy`, which moves `bytes` bytes, and records it if this process is recording.
#[inline]
pub fn transfer<T>(direction: Transfer, bytes: usize, copy: impl FnOnce() -> T) -> T {
    let started = recording().filter(|_| bytes > 0).map(|_| clock::nanoseconds());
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
/// Only the first call costs anything.
pub fn note_offload() {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    if IS_NOTED.load(Relaxed) {
        return;
    }
    if let Some(path) = offlane_settings::offload_marker() {
        // The command may have ended, and taken its folder along.
        let _ = File::create(path);
    }
    IS_NOTED.store(true, Relaxed);
}
