//! Giving a device pipes for its standard output and error, instead of the host's own files.
//!
//! A thread drains each pipe, so the device never waits long for room. What the thread reads goes
//! to the host's stream, or is kept until the host takes it. Reading and forwarding happen under
//! one lock, so any other thread that drains a pipe knows that all earlier output has been
//! forwarded.

use std::ffi::CStr;
use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;

use offlane_thread::Thread;
use offlane_thread::stdio::write_unlocked;
use parking_lot::Mutex;

use super::{Link, Process};
use crate::wire::control::Request;
use crate::{Error, Result, signals};

const STACK_BYTES: usize = 128 << 10;

/// One drain reads at most twice what a pipe holds, so a device that never stops writing cannot
/// hold up a reader.
const CHUNK_BYTES: usize = 8 << 10;
const CHUNKS: usize = 16;

pub(super) struct Relay {
    pipe: PipeReader,
    /// `None` if the bytes are held.
    stream: Option<RawFd>,
    held: Mutex<Vec<u8>>,
}

impl Relay {
    /// Passes on what is in the pipe. Returns `false` once it has no writer.
    fn empty(&self) -> bool {
        let (mut held, mut chunk) = (self.held.lock(), [0; CHUNK_BYTES]);
        for _ in 0..CHUNKS {
            let bytes = match (&self.pipe).read(&mut chunk) {
                Ok(0) => return false,
                Ok(length) => &chunk[..length],
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            };
            // If the host's stream is closed or full, the device's own write would have failed too.
            match self.stream {
                Some(libc::STDOUT_FILENO) => _ = write_unlocked(io::stdout(), bytes),
                Some(_) => _ = write_unlocked(io::stderr(), bytes),
                None => held.extend_from_slice(bytes),
            }
        }
        true
    }
}

impl Process {
    /// See [`ProcessExt::relay_output`](crate::raw::ProcessExt::relay_output).
    pub(crate) fn relay_output(&self) -> Result<()> {
        let streams = [libc::STDOUT_FILENO, libc::STDERR_FILENO];
        streams.into_iter().try_for_each(|stream| self.relay(&[stream], Some(stream)))
    }

    /// See [`ProcessExt::hold_output`](crate::raw::ProcessExt::hold_output).
    pub(crate) fn hold_output(&self) -> Result<()> {
        self.relay(&[libc::STDOUT_FILENO, libc::STDERR_FILENO], None)
    }

    /// See [`ProcessExt::take_output`](crate::raw::ProcessExt::take_output).
    pub(crate) fn take_output(&self) -> Vec<u8> {
        if !self.link.origin.is_here() {
            return Vec::new();
        }
        self.link.empty_relays();
        let relays = self.link.relays.lock();
        relays.first().map(|relay| std::mem::take(&mut *relay.held.lock())).unwrap_or_default()
    }

    /// See [`ProcessExt::after_closing`](crate::raw::ProcessExt::after_closing).
    pub(crate) fn after_closing(&self, flush: impl Fn() + Send + Sync + 'static) {
        self.link.last_output.get_or_init(|| Box::new(flush));
    }

    fn relay(&self, streams: &[RawFd], stream: Option<RawFd>) -> Result<()> {
        let open = || {
            let (pipe, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&pipe, true)?;
            let relay = Arc::new(Relay { pipe, stream, held: Mutex::default() });
            spawn_reader(
                c"offlane-relay",
                STACK_BYTES,
                relay.clone(),
                |it| &it.pipe,
                Relay::empty,
            )?;
            io::Result::Ok((relay, writer))
        };
        let (relay, writer) = open().map_err(Error::os("relay the device's output"))?;
        self.link.relays.lock().push(relay);
        let redirect =
            |&stream| self.link.request(Request::Redirect { stream }, Some(writer.as_fd()));
        streams.iter().try_for_each(|stream| redirect(stream).map(drop))
    }
}

impl Link {
    pub(super) fn empty_relays(&self) {
        self.relays.lock().iter().for_each(|relay| _ = relay.empty());
    }
}

/// Starts a thread that calls `read` whenever `file` can be read or has ended, until that returns `false`.
#[allow(unsafe_code)]
pub fn spawn_reader<T: Send + Sync + 'static, F: AsRawFd + 'static>(
    name: &'static CStr,
    stack_bytes: usize,
    source: Arc<T>,
    file: fn(&T) -> &F,
    mut read: impl FnMut(&T) -> bool + Send + 'static,
) -> io::Result<()> {
    let body = move || {
        signals::mask(&signals::asynchronous());
        let mut entry =
            libc::pollfd { fd: file(&source).as_raw_fd(), events: libc::POLLIN, revents: 0 };
        while read(&source) {
            // SAFETY: the list has this one entry. After an error, `read` only finds nothing.
            unsafe { libc::poll(&mut entry, 1, -1) };
        }
    };
    Thread::start(name, stack_bytes, body).map(drop)
}
