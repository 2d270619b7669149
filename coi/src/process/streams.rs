//! Keeping a device's standard output and error the same files as the host's, when the host
//! redirects them.
//!
//! Asking the system at every launch would double the cost of a launch. So a launch checks only
//! when there is a sign of a change, or when it is slow anyway:
//! - `freopen` and `fclose` erase a flag that we set in the C library's `FILE`, so they are always
//!   noticed.
//! - `dup2` leaves no sign. It is checked for by the first launches after a start or a change, by
//!   every launch that must wake the device, and by one launch in a thousand.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offlane_thread::Thread;
use parking_lot::Mutex;

use super::{Link, Process};
use crate::wire::control::Request;
use crate::{Result, signals};

const FOLLOWED: [RawFd; 2] = [libc::STDOUT_FILENO, libc::STDERR_FILENO];

/// After a start or a change, this many launches all check the streams.
const ALERT_LAUNCHES: u32 = 256;
const LAUNCHES_PER_LOOK: u64 = 1024;

/// How often to check whether the host has closed a pipe that the device still has as a standard
/// stream.
const PIPE_PERIOD: Duration = Duration::from_millis(50);
const PIPE_THREAD_STACK_BYTES: usize = 256 << 10;

/// A bit in a `FILE`'s flags that glibc has retired, and keeps reserved.
const MARK: c_int = 0x4000;

/// How often the marks have been found missing.
static REOPENINGS: AtomicU32 = AtomicU32::new(0);

/// The streams that this process started with.
static ORIGINAL: OnceLock<[Option<Identity>; 2]> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = note_original;

extern "C" fn note_original() {
    ORIGINAL.get_or_init(|| FOLLOWED.map(identify));
}

// The flags are the first field of a `FILE`.
unsafe extern "C" {
    #[link_name = "_IO_2_1_stdout_"]
    safe static STDOUT_FLAGS: AtomicI32;
    #[link_name = "_IO_2_1_stderr_"]
    safe static STDERR_FLAGS: AtomicI32;
}

#[inline]
fn are_marked() -> bool {
    STDOUT_FLAGS.load(Relaxed) & STDERR_FLAGS.load(Relaxed) & MARK != 0
}

fn count_reopenings() -> u32 {
    if !are_marked() {
        // The count changes first, so that a thread which sees the flags set again also sees the
        // new count.
        REOPENINGS.fetch_add(1, Relaxed);
        STDOUT_FLAGS.fetch_or(MARK, std::sync::atomic::Ordering::Release);
        STDERR_FLAGS.fetch_or(MARK, std::sync::atomic::Ordering::Release);
    }
    REOPENINGS.load(Relaxed)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
    /// Whether a reader waits for its last writer to close it: a pipe or a socket.
    is_pipe: bool,
}

/// The file behind a standard stream. `None` if it is closed, or one of our sockets or anonymous
/// files has taken its number.
pub(super) fn identify(stream: RawFd) -> Option<Identity> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: any number may be tried, and the struct is read only after it has been filled.
    let status =
        unsafe { (libc::fstat(stream, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    let kind = status.st_mode & libc::S_IFMT;
    let may_be_ours = status.st_nlink == 0 || matches!(kind, 0 | libc::S_IFSOCK);
    // SAFETY: only reads the flags of a descriptor.
    if may_be_ours && unsafe { libc::fcntl(stream, libc::F_GETFD) } != 0 {
        return None;
    }
    let is_pipe = matches!(kind, libc::S_IFIFO | libc::S_IFSOCK);
    Some(Identity { device: status.st_dev, inode: status.st_ino, is_pipe })
}

/// What one device has for its streams.
pub(crate) struct Streams {
    held: Mutex<Held>,
    reopenings: AtomicU32,
    alert_launches: AtomicU32,
}

struct Held {
    files: [Option<Identity>; 2],
    has_pipe_thread: bool,
}

impl Held {
    fn has_redirected_pipe(&self) -> bool {
        let original = ORIGINAL.get().copied().unwrap_or_default();
        self.files.iter().any(|file| file.is_some_and(|it| it.is_pipe) && !original.contains(file))
    }
}

impl Streams {
    /// Those of a device that is about to be started.
    pub(super) fn current() -> Self {
        Self {
            reopenings: count_reopenings().into(),
            held: Mutex::new(Held { files: FOLLOWED.map(identify), has_pipe_thread: false }),
            alert_launches: ALERT_LAUNCHES.into(),
        }
    }

    /// Whether call number `call` of a pipeline should [look](Link::follow_streams) in any case.
    #[inline]
    pub(crate) fn may_have_changed(&self, call: u64) -> bool {
        !are_marked()
            || self.reopenings.load(Relaxed) != REOPENINGS.load(Relaxed)
            || self.alert_launches.load(Relaxed) > 0
            || call.is_multiple_of(LAUNCHES_PER_LOOK)
    }
}

impl Link {
    /// Gives the device each of the host's streams that has changed.
    #[cold]
    pub(crate) fn follow_streams(self: &Arc<Self>) -> Result<()> {
        let Some(streams) = &self.streams else { return Ok(()) };
        let (mut held, reopenings) = (streams.held.lock(), count_reopenings());
        // A file that is opened again has a new offset.
        let is_reopened = reopenings != streams.reopenings.load(Relaxed);
        let mut alert_launches = streams.alert_launches.load(Relaxed).saturating_sub(1);
        for (stream, file) in FOLLOWED.into_iter().zip(&mut held.files) {
            let current = identify(stream);
            if is_reopened || current != *file {
                self.send_stream(stream, current.is_some())?;
                (*file, alert_launches) = (current, ALERT_LAUNCHES);
            }
        }
        streams.reopenings.store(reopenings, Relaxed);
        streams.alert_launches.store(alert_launches, Relaxed);
        if !held.has_pipe_thread && held.has_redirected_pipe() {
            let link = self.clone();
            let thread = move || link.watch_pipes();
            held.has_pipe_thread =
                Thread::start(c"offlane-streams", PIPE_THREAD_STACK_BYTES, thread).is_ok();
        }
        Ok(())
    }

    fn send_stream(&self, stream: RawFd, is_open: bool) -> Result<()> {
        // SAFETY: any number may be tried, and a new descriptor has no other owner.
        let copy = is_open.then(|| unsafe {
            let copy = libc::fcntl(stream, libc::F_DUPFD_CLOEXEC, 3);
            (copy >= 0).then(|| File::from_raw_fd(copy))
        });
        let file = copy
            .flatten()
            .map_or_else(|| File::options().write(true).open("/dev/null"), Ok)
            .map_err(crate::Error::os("pass a standard stream to the device"))?;
        self.request(Request::Redirect { stream }, Some(file.as_fd())).map(drop)
    }

    /// Checks the streams regularly, because the host may close a pipe and wait for its reader
    /// without making a launch.
    fn watch_pipes(self: &Arc<Self>) {
        signals::mask(&signals::asynchronous());
        let Some(streams) = &self.streams else { return };
        while self.await_death(Some(PIPE_PERIOD)).is_none() {
            if streams.held.lock().files != FOLLOWED.map(identify) {
                // The next turn tries again, and a launch reports the error.
                let _ = self.follow_streams();
            }
            let mut held = streams.held.lock();
            held.has_pipe_thread = held.has_redirected_pipe();
            if !held.has_pipe_thread {
                return;
            }
        }
    }
}

impl Process {
    /// See [`ProcessExt::follow_streams`](crate::raw::ProcessExt::follow_streams).
    pub(crate) fn follow_streams(&self) -> Result<()> {
        self.check().and_then(|()| self.link.follow_streams())
    }
}
