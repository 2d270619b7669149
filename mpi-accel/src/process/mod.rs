//! The accelerator for a whole process, by descriptor: what the preloaded library's calls become.
//!
//! It is public for that library alone, and may change in any release. A function that returns `None`
//! leaves the call to the kernel.

mod epoll;
mod lock;
mod poll;
mod report;
mod table;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offlane_report::tell;
pub use rustix::io::Errno;

use crate::stream::Handshake;
pub use crate::stream::Stream;
use crate::sys::{self, Fd};
pub use crate::sys::{Result, Signals, selected_count};
use crate::tally::{self, Account, Route};
use crate::{Reason, Region, pace};
pub use epoll::{epoll_control, epoll_created, epoll_wait, epoll_without_marks, watches_streams};
pub use poll::{is_involved, poll};
use table::{DUPLICATED, MAX_FDS, SETS, STREAMS};

struct Settings {
    /// Absolute, since the program may change its folder.
    region: Option<PathBuf>,
    reports: bool,
    rank: Option<u32>,
}

/// The process that the table describes. A child of `vfork` shares the table but not the descriptors.
static OWNER: AtomicI32 = AtomicI32::new(0);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        OWNER.store(pid(), Relaxed);
        Settings {
            region: offlane_settings::mpi_region().map(|it| std::path::absolute(&it).unwrap_or(it)),
            reports: offlane_settings::mpi_reports().unwrap_or_else(|error| {
                tell(error);
                false
            }),
            rank: offlane_settings::mpi_rank(),
        }
    })
}

fn pid() -> i32 {
    rustix::process::getpid().as_raw_pid()
}

fn is_owner() -> bool {
    OWNER.load(Relaxed) == pid()
}

/// Opened for the first TCP connection, so that a process which has none leaves no trace.
fn region() -> Result<&'static Region, Reason> {
    static REGION: OnceLock<Option<Region>> = OnceLock::new();
    let open = || {
        let region = Region::open(settings().region.as_ref()?);
        region.map_err(|error| tell(format_args!("{error}. All streams stay on TCP"))).ok()
    };
    REGION.get_or_init(open).as_ref().ok_or(Reason::NoRegion)
}

/// Reads the environment, before the program can change it.
pub fn start() {
    settings();
}

/// Says what there is to say at the end of the process. It is safe in a signal handler.
pub fn finish(has_mpi: impl FnOnce() -> bool, program: &[u8]) {
    static SAID: AtomicBool = AtomicBool::new(false);
    if is_owner() && !SAID.swap(true, Relaxed) {
        report::write(settings(), !IS_FORKED.load(Relaxed) && has_mpi(), program);
    }
}

/// The first of `pthread_atfork`'s handlers.
pub fn before_fork() {
    lock::before_fork();
}

/// The other two.
pub fn after_fork(is_child: bool) {
    if is_child {
        OWNER.store(pid(), Relaxed);
        IS_FORKED.store(true, Relaxed);
        tally::clear();
    }
    lock::after_fork(is_child);
}

/// The stream that `fd` is, for a call that reads or writes it.
#[inline]
pub fn stream(fd: RawFd) -> Option<Arc<Stream>> {
    let stream = if STREAMS.has(fd) { look_up(Fd(fd)) } else { None };
    if stream.is_none() {
        pace::note_other_traffic();
    }
    stream
}

fn look_up(fd: Fd) -> Option<Arc<Stream>> {
    let stream = lock::read().stream(fd)?.clone();
    if stream.stays_on_tcp()
        && is_owner()
        && let Some(mut table) = lock::write()
    {
        table.hand_back(fd);
    }
    Some(stream).filter(|stream| !stream.stays_on_tcp())
}

fn may_move(fd: RawFd) -> Result<&'static Region, Reason> {
    // The standard streams are written by stdio, which cannot be intercepted.
    let is_ours = (3..MAX_FDS).contains(&(fd as usize)) && !DUPLICATED.has(fd) && is_owner();
    if !is_ours || !lock::can_write() || Fd(fd).has_kernel_options() {
        return Err(Reason::NeedsKernel);
    }
    region()
}

fn record(fd: RawFd, peer: SocketAddr, stream: Result<Stream, Reason>) {
    match stream {
        Ok(stream) => _ = lock::write().map(|mut table| table.add_stream(Fd(fd), stream)),
        Err(reason) => _ = Account::open(peer.ip(), Route::Tcp(reason)),
    }
}

/// What comes before a `connect`.
pub struct Connecting {
    fd: RawFd,
    server: SocketAddr,
    offer: Result<Handshake, Reason>,
}

impl Connecting {
    /// Offers the connection, if `fd` is a TCP socket that is not connected or connecting.
    pub fn begin(fd: RawFd, server: SocketAddr) -> Option<Self> {
        settings();
        let socket = Fd(fd);
        if STREAMS.has(fd) || !socket.is_tcp() || socket.peer_address().is_some() {
            return None;
        }
        let server = sys::canonical(server);
        let offer = may_move(fd).and_then(|region| Handshake::offer(region, server));
        Some(Self { fd, server, offer })
    }

    /// Takes the result of the `connect`.
    pub fn end(self, result: Result<()>) {
        let Self { fd, server, offer } = self;
        if let Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) = result {
            record(fd, server, offer.and_then(|offer| Stream::connected(Fd(fd), offer)));
        } else if let Ok(offer) = offer {
            offer.withdraw();
        }
    }
}

/// Takes a descriptor that `accept` has returned.
pub fn accepted(fd: RawFd) {
    settings();
    opened(fd);
    if let Some(peer) = Fd(fd).peer_address().filter(|_| Fd(fd).is_tcp()) {
        record(fd, peer, may_move(fd).and_then(|region| Stream::accepted(region, Fd(fd), peer)));
    }
}

/// Takes a new descriptor, whose number may have been closed in a way that we did not see.
pub fn opened(fd: RawFd) {
    if STREAMS.has(fd) && is_owner() {
        lock::read().sever(Fd(fd));
    }
    closing(fd);
}

/// To be called just before `fd` is closed.
#[inline]
pub fn closing(fd: RawFd) {
    if (STREAMS.has(fd) || SETS.has(fd) || DUPLICATED.has(fd)) && is_owner() {
        DUPLICATED.set(fd, false);
        if STREAMS.has(fd) || SETS.has(fd) {
            lock::remove(Fd(fd));
        }
    }
}

/// To be called just before all of `fds` are closed.
pub fn closing_all(fds: RangeInclusive<u32>) {
    if is_owner() {
        let known = lock::read().descriptors();
        known.into_iter().filter(|fd| fds.contains(&(fd.0 as u32))).for_each(|fd| closing(fd.0));
    }
}

/// Takes note that `copy` has become a second descriptor of what `original` is.
pub fn duplicated(original: RawFd, copy: RawFd) {
    if copy <= 2 || copy as usize >= MAX_FDS {
        stream(original).map(|stream| stream.keep_on_tcp());
    }
    if !is_owner() {
        return;
    }
    opened(copy);
    if STREAMS.has(original) || SETS.has(original) {
        match lock::write() {
            Some(mut table) => table.duplicate(Fd(original), Fd(copy)),
            None => _ = stream(original).map(|stream| stream.keep_on_tcp()),
        }
    } else {
        DUPLICATED.set(original, true);
        DUPLICATED.set(copy, true);
    }
}
