//! What the preloaded library needs beyond the stable interface. It may change in any release.
//!
//! This is the accelerator for a whole process, in terms of descriptors. Each of the preloaded
//! library's calls becomes a call of this module. If a function here returns `None`, the call
//! should go to the kernel.

mod descriptors;
mod epoll;
mod inherit;
mod lock;
mod poll;
mod report;
mod table;

use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offlane_report::tell;
pub use rustix::io::Errno;

pub use crate::interrupt::{Signals, call, cancel, handlers};
pub use crate::options::kernel_option;
pub use crate::stream::Stream;
use crate::stream::{Handshake, OnTcp};
use crate::sys::{self, Fd};
pub use crate::sys::{Result, selected_count};
use crate::tally::{self, Route, TallyIndex};
use crate::{Reason, Region, options, pace};
pub use descriptors::{
    closing, closing_all, duplicated, has_sockets, is_known, is_stream, note_shared, note_socket,
    note_stdio, opened, recheck, replacing,
};
pub use epoll::{epoll_control, epoll_created, epoll_wait, epoll_without_marks};
pub use inherit::{BeforeExec, after_shell, before_shell, before_spawn, unusable_socket};
pub use poll::{is_involved, poll};
use table::{MAX_FDS, STDIO, STREAMS, UNSHARED};

struct Settings {
    /// Absolute, since the program may change its folder.
    region: Option<PathBuf>,
    reports: bool,
    rank: Option<u32>,
}

/// The process that the table describes. A child of `vfork` shares the table but not the descriptors.
static OWNER: AtomicI32 = AtomicI32::new(0);
static HAS_IO_URING: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        OWNER.store(pid(), Relaxed);
        let reports = offlane_settings::mpi_reports().unwrap_or_else(|error| {
            tell(error);
            false
        });
        tally::count_every_byte(reports);
        Settings {
            region: offlane_settings::mpi_region().map(|it| std::path::absolute(&it).unwrap_or(it)),
            reports,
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
        let _uncancellable = cancel::Disabled::new();
        let region = Region::open(settings().region.as_ref()?);
        region.map_err(|error| tell(format_args!("{error}. All streams stay on TCP"))).ok()
    };
    REGION.get_or_init(open).as_ref().ok_or(Reason::NoRegion)
}

/// Reads the environment, before the program can change it.
pub fn start() {
    settings();
}

/// To be called at the end of the process. It is safe in a signal handler.
pub fn finish(program: &[u8]) {
    static SAID: AtomicBool = AtomicBool::new(false);
    if is_owner() && !SAID.swap(true, Relaxed) {
        before_exit();
        report::write(settings(), !IS_FORKED.load(Relaxed) && sys::has_mpi(), program);
    }
}

fn before_exit() {
    lock::read().streams().for_each(|(_, stream)| stream.before_exit());
}

/// The first of `pthread_atfork`'s handlers.
pub fn before_fork() {
    descriptors::note_all_shared();
    lock::before_fork();
}

/// The other two.
pub fn after_fork(is_child: bool) {
    if is_child {
        OWNER.store(pid(), Relaxed);
        IS_FORKED.store(true, Relaxed);
        tally::clear();
        cancel::after_fork_in_child();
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
    let stream = lock::read().stream(fd).filter(|it| descriptors::is_current(fd, it))?.clone();
    if stream.stays_on_tcp()
        && is_owner()
        && let Some(mut table) = lock::write()
    {
        table.hand_back(fd);
    }
    Some(stream).filter(|stream| !stream.stays_on_tcp())
}

fn may_move(fd: RawFd) -> Result<&'static Region, Reason> {
    // Neither a descriptor with a `FILE` nor a standard stream can move, since stdio does not go
    // through us.
    let is_ours = (3..MAX_FDS).contains(&(fd as usize)) && !STDIO.has(fd) && UNSHARED.has(fd);
    if !is_ours || !is_owner() || !lock::can_write() || options::has_kernel_options(Fd(fd)) {
        return Err(Reason::NeedsKernel);
    }
    // An MPI library that links io_uring uses it for files, and not for its sockets.
    if (HAS_IO_URING.load(Relaxed) || sys::has_library(&["liburing"])) && !sys::has_mpi() {
        return Err(Reason::NeedsKernel);
    }
    region()
}

fn record(fd: RawFd, peer: SocketAddr, stream: Result<Stream, Reason>) {
    match stream {
        Ok(stream) => {
            handlers::wrap_all();
            let _ = lock::write().map(|mut table| table.add_stream(Fd(fd), stream));
        }
        Err(reason) => _ = TallyIndex::open(peer.ip(), Route::Tcp(reason)),
    }
}

/// A `connect` in progress. Its connection is offered in the region before the system call.
pub struct Connecting {
    fd: RawFd,
    server: SocketAddr,
    offer: Result<Handshake, Reason>,
}

impl Connecting {
    /// Offers the connection, if `fd` is a TCP socket that is not connected or connecting.
    pub fn begin(fd: RawFd, server: SocketAddr) -> Option<Self> {
        settings();
        recheck(fd);
        let socket = Fd(fd);
        if STREAMS.has(fd) || !socket.is_tcp() || socket.peer_address().is_some() {
            return None;
        }
        let server = sys::canonical(server);
        let offer = may_move(fd).and_then(|region| Handshake::offer(region, server));
        Some(Self { fd, server, offer })
    }

    /// Records the result of the `connect`.
    pub fn end(self, result: Result<()>) {
        let Self { fd, server, offer } = self;
        if let Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) = result {
            record(fd, server, offer.and_then(|offer| Stream::connected(Fd(fd), offer)));
        } else if let Ok(offer) = offer {
            offer.withdraw();
        }
    }
}

/// Records a descriptor that `accept` has returned.
pub fn accepted(fd: RawFd) {
    settings();
    opened(fd);
    note_socket(fd);
    if let Some(peer) = Fd(fd).peer_address().filter(|_| Fd(fd).is_tcp()) {
        record(fd, peer, may_move(fd).and_then(|region| Stream::accepted(region, Fd(fd), peer)));
    }
}

/// Returns `fd` to TCP for the sake of `what`. If that is impossible, says so and gives an error.
pub fn needs_kernel(fd: RawFd, what: &str) -> Option<Errno> {
    (!is_on_tcp(fd, OnTcp::Everything)).then(|| {
        report::say(format_args!(
            "descriptor {fd} has unread bytes in the region, so it cannot be used with {what}; \
             read them first"
        ));
        Errno::OPNOTSUPP
    })
}

/// Returns `fd` to TCP, for writes that will not go through us. Returns whether they will arrive.
pub fn writes_need_kernel(fd: RawFd) -> bool {
    is_on_tcp(fd, OnTcp::Writes)
}

/// Returns `fd` to TCP, for reads that will not go through us. Returns whether they will get every
/// byte.
pub fn reads_need_kernel(fd: RawFd) -> bool {
    is_on_tcp(fd, OnTcp::Everything)
}

fn is_on_tcp(fd: RawFd, needed: OnTcp) -> bool {
    stream(fd).is_none_or(|stream| stream.return_to_tcp(Fd(fd)) >= needed)
}

/// Takes note that the program sets up io_uring, through which it may use any socket unseen.
pub fn io_uring_wanted() {
    HAS_IO_URING.store(true, Relaxed);
    let streams: Vec<_> = lock::read().streams().map(|(fd, it)| (fd, it.clone())).collect();
    for (fd, stream) in streams.iter().filter(|(fd, it)| it.is_at(*fd) && !it.joins_ranks(*fd)) {
        stream.return_to_tcp(*fd);
    }
}

/// Whether `fd` is a stream, or a socket that may become one.
pub fn may_be_stream(fd: RawFd) -> bool {
    let is_unconnected = || Fd(fd).is_tcp() && Fd(fd).peer_address().is_none();
    stream(fd).is_some() || settings().region.is_some() && is_unconnected()
}
