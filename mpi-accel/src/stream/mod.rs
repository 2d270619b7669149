//! A TCP connection that may move to the region, as one process holds it.
//!
//! Invariants:
//! - The socket stays the program's own. A [`Stream`] only knows one of its descriptors.
//! - All that the calls change is in one [`End`], under one lock that is never held while waiting.

mod end;
mod ending;
mod fork_shared;
mod handshake;
mod link;
mod remainder;
mod transfer;
mod wakeup;

use std::net::{IpAddr, Shutdown, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use crate::sys::{self, Fd, Identity, PrivateFd, Result};
use crate::tally::{Route, TallyIndex};
use crate::wait::Sleep;
use crate::{Events, Reason, Region};
use end::{End, Phase};
use fork_shared::ForkShared;
pub(crate) use handshake::Handshake;
use link::Grace;
pub(crate) use link::LOOK_EVERY;

/// How long a wake-up may take to cross the network.
const WAKEUP_TIME: Duration = Duration::from_secs(2);

/// How much of a stream the kernel alone can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OnTcp {
    Nothing,
    Writes,
    Everything,
}

impl OnTcp {
    /// What a program needs of a stream that it has as `fd`.
    pub(crate) fn needed_as(fd: i32) -> Self {
        if matches!(fd, 1 | 2) { Self::Writes } else { Self::Everything }
    }
}

/// What a moved stream is ready for. The other fields are counters, whose changes trigger an
/// edge-triggered wait.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Readiness {
    pub(crate) events: Events,
    arrivals: u64,
    stalls: u64,
    ending: Events,
}

impl Readiness {
    /// For something that has only a count of its changes.
    pub(crate) fn counted(events: Events, changes: u64) -> Self {
        Self { events, arrivals: changes, ..Self::default() }
    }

    pub(crate) fn changes(&self) -> u64 {
        self.arrivals.wrapping_add(self.stalls).wrapping_add(self.ending.bits().into())
    }

    pub(crate) fn is_edge_since(&self, earlier: &Self) -> bool {
        self.events.intersects(Events::READABLE) && self.arrivals != earlier.arrivals
            || self.events.intersects(Events::WRITABLE) && self.stalls != earlier.stalls
            || self.events.intersects(self.ending - earlier.ending)
    }
}

/// A connection that has moved to the region, or still may.
pub struct Stream {
    end: ForkShared<End>,
    /// Negative once this process has closed its last descriptor.
    fd: AtomicI32,
    identity: Option<Identity>,
    /// Whether the process had an MPI when it made the connection, which then is probably the MPI's.
    is_of_mpi: bool,
    peer: IpAddr,
    listener: Option<PrivateFd>,
    /// Whether this process has seen how the handshake ended.
    settled: AtomicBool,
    on_tcp: AtomicBool,
    tally_index: TallyIndex,
}

impl Stream {
    /// Follows a `connect` that has succeeded or is under way.
    pub(crate) fn connected(socket: Fd, mut offer: Handshake) -> Result<Self, Reason> {
        offer.connected_from(socket.local_address().unwrap_or(offer.peer));
        Self::new(socket, offer)
    }

    pub(crate) fn accepted(
        region: &'static Region,
        socket: Fd,
        peer: SocketAddr,
    ) -> Result<Self, Reason> {
        let local = socket.local_address().ok_or(Reason::NoPeer)?;
        Self::new(socket, Handshake::challenge(region, local, peer)?)
    }

    fn new(Fd(fd): Fd, handshake: Handshake) -> Result<Self, Reason> {
        let (peer, listener) = (handshake.peer.ip(), handshake.listener_socket());
        let end = ForkShared::new(End::new(handshake)).map_err(|mut end| {
            end.refuse(Fd(fd), Reason::Exhausted);
            listener.into_iter().for_each(PrivateFd::close);
            Reason::Exhausted
        })?;
        let tally_index = TallyIndex::open(peer, Route::Tcp(Reason::Undecided));
        let (settled, on_tcp) = Default::default();
        let (identity, is_of_mpi) = (Fd(fd).identity(), sys::has_mpi());
        Ok(Self {
            end,
            fd: fd.into(),
            identity,
            is_of_mpi,
            peer,
            listener,
            settled,
            on_tcp,
            tally_index,
        })
    }

    pub(crate) fn socket(&self) -> Fd {
        Fd(self.fd.load(Relaxed))
    }

    /// Whether the kernel has this stream's socket under `fd`.
    pub(crate) fn is_at(&self, fd: Fd) -> bool {
        fd.identity() == self.identity
    }

    /// Whether it is known to stay on TCP, so that calls may as well go straight to the kernel.
    pub(crate) fn stays_on_tcp(&self) -> bool {
        self.on_tcp.load(Relaxed)
    }

    /// Runs `work` under the lock, without taking a step of the handshake.
    #[inline(always)]
    fn locked<T>(&self, work: impl FnOnce(&mut End, Fd) -> T) -> Result<T> {
        let mut end = self.end.lock()?;
        let socket = Some(self.socket()).filter(|socket| socket.0 >= 0).ok_or(Errno::BADF)?;
        let result = work(&mut end, socket);
        if !self.settled.load(Relaxed) {
            self.settle(&end);
        }
        match &mut end.phase {
            Phase::Moved(link) => self.tally_index.add(std::mem::take(&mut link.uncounted)),
            Phase::Tcp(reason) => self.note_on_tcp(*reason),
            _ => {}
        }
        Ok(result)
    }

    /// Runs `work` under the lock, having caught up with the peer.
    #[inline(always)]
    fn with<T>(&self, work: impl FnOnce(&mut End, Fd) -> T) -> Result<T> {
        self.locked(
            #[inline(always)]
            |end, socket| {
                end.advance(socket);
                work(end, socket)
            },
        )
    }

    #[cold]
    fn settle(&self, end: &End) {
        let route = match &end.phase {
            Phase::Agreeing(_) => return,
            Phase::Moved(link) => Route::Region { rank: link.peer_rank },
            Phase::Returned(_) => Route::Region { rank: None },
            Phase::Tcp(reason) => Route::Tcp(*reason),
        };
        self.settled.store(true, Relaxed);
        self.on_tcp.store(matches!(route, Route::Tcp(_)), Relaxed);
        self.listener.into_iter().for_each(PrivateFd::close);
        self.tally_index.transfer(self.peer, route);
    }

    /// A stream that has returned to TCP is counted under both routes.
    #[cold]
    fn note_on_tcp(&self, reason: Reason) {
        if !self.on_tcp.swap(true, Relaxed) {
            TallyIndex::open(self.peer, Route::Tcp(reason));
        }
    }

    /// Why the stream is on TCP, or `None` if it has moved.
    pub(crate) fn reason(&self) -> Option<Reason> {
        let reason = self.with(|end, _| match end.phase {
            Phase::Agreeing(_) => Some(Reason::Undecided),
            Phase::Moved(_) => None,
            Phase::Returned(_) => Some(Reason::NeedsKernel),
            Phase::Tcp(reason) => Some(reason),
        });
        reason.unwrap_or(Some(Reason::Undecided))
    }

    /// Keeps it on TCP, for a use that needs the kernel to have its bytes. Returns `false` if it has moved.
    pub fn keep_on_tcp(&self) -> bool {
        let kept = self.locked(|end, socket| {
            end.refuse(socket, Reason::NeedsKernel);
            matches!(end.phase, Phase::Tcp(_))
        });
        kept.unwrap_or(false)
    }

    /// Keeps it on TCP or returns it there, as far as it can. `socket` is any descriptor of it.
    /// A child of `vfork` may call this.
    pub(crate) fn return_to_tcp(&self, socket: Fd) -> OnTcp {
        let start = Instant::now();
        while let Ok(mut end) = self.end.lock() {
            end.return_to_tcp(socket);
            match &end.phase {
                Phase::Tcp(_) => return OnTcp::Everything,
                Phase::Returned(it)
                    if it.awaits_only_wakeups() && start.elapsed() < WAKEUP_TIME => {}
                Phase::Returned(_) => return OnTcp::Writes,
                _ => break,
            }
            drop(end);
            sys::short_sleep(Duration::from_micros(50));
        }
        OnTcp::Nothing
    }

    /// Whether it is probably one of an MPI library's own streams, and has moved or still may. Such
    /// streams never block.
    pub(crate) fn joins_ranks(&self, socket: Fd) -> bool {
        let may_move = |end: &End| matches!(end.phase, Phase::Agreeing(_) | Phase::Moved(_));
        self.is_of_mpi && socket.is_nonblocking() && self.end.lock().is_ok_and(|end| may_move(&end))
    }

    /// For a writer that may not block.
    fn grace(&self) -> Grace {
        if self.is_of_mpi { Grace::Mpi } else { Grace::Brief }
    }

    /// As `shutdown(2)`.
    pub fn shut_down(&self, how: Shutdown) -> Result<()> {
        self.locked(|end, socket| {
            end.abandon_handshake(socket);
            match &mut end.phase {
                Phase::Moved(link) => {
                    let result = link.shut_down(socket, how);
                    end.advance(socket);
                    return result;
                }
                Phase::Returned(remainder) => remainder.read_shut |= how != Shutdown::Write,
                _ => {}
            }
            socket.shut_down(how)
        })?
    }

    /// As `FIONREAD`.
    pub fn available(&self) -> Result<usize> {
        self.with(|end, socket| {
            let queued = end.link().is_none().then(|| rustix::io::ioctl_fionread(socket));
            end.advance(socket);
            match (end.available(socket), queued) {
                (Some(count), _) => Ok(count),
                (None, queued) => {
                    Ok(queued.unwrap_or_else(|| Ok(socket.queued() as u64))? as usize)
                }
            }
        })?
    }

    /// As `SO_ERROR`.
    pub fn take_error(&self) -> Result<Option<Errno>> {
        self.with(|end, socket| match end.link() {
            Some(link) => Ok(link.take_error(socket)),
            None => rustix::net::sockopt::socket_error(socket).map(Result::err),
        })?
    }

    /// To be called when the program may have changed `O_NONBLOCK`.
    pub fn forget_mode(&self) {
        let _ = self.locked(|end, _| end.known_nonblocking = false);
    }

    /// Which of `wanted` hold, or `None` if that is for the kernel to say.
    #[inline]
    pub(crate) fn readiness(&self, wanted: Events) -> Option<Readiness> {
        let busy = self.socket().0 >= 0;
        let readiness = |end: &mut End, socket| match &mut end.phase {
            Phase::Moved(link) => Some(link.readiness(socket, wanted, self.grace())),
            Phase::Returned(remainder) => Some(remainder.readiness(socket, wanted)),
            _ => None,
        };
        self.with(readiness).unwrap_or(busy.then(Readiness::default))
    }

    /// Acts on the events that the kernel has reported for the socket of a moved stream.
    pub(crate) fn handle_socket_events(&self, socket_events: Events) {
        let _ = self.with(|end, socket| {
            end.link().map(|link| link.handle_socket_events(socket, socket_events))
        });
    }

    /// To be called before the kernel may close the socket for a process that exits or is replaced.
    /// An unread wake-up would make it reset the socket, and drop the bytes that it has yet to send.
    pub(crate) fn before_exit(&self) {
        let _ = self.locked(|end, socket| {
            if matches!(end.phase, Phase::Moved(_) | Phase::Returned(_)) && self.is_at(socket) {
                end.advance(socket);
                if let Some(link) = end.link()
                    && link.still_overflows()
                {
                    link.clear_all_wakeups(socket);
                }
            }
        });
    }

    /// `None` unless it has moved.
    pub(crate) fn peer_shares_cpu(&self, wanted: Events) -> Option<bool> {
        self.locked(|end, _| Some(end.link()?.peer_shares_cpu(wanted))).ok()?
    }

    /// Asks to be woken for `wanted`. Returns the events to wait for on the socket, if any, and
    /// whether the caller now counts as a sleeper. A sleeper must call
    /// [`finish_sleep`](Self::finish_sleep).
    pub(crate) fn prepare_to_sleep(
        &self,
        wanted: Events,
        sleep: &mut Sleep,
    ) -> (Option<Events>, bool) {
        let prepare_to_sleep = |end: &mut End, socket| {
            if let Phase::Returned(_) = end.phase {
                sleep.keep_short();
                return (None, false);
            }
            let Some(link) = end.link() else {
                // Its peer may move and ring at any time.
                return (Some(wanted), end.sleepers().enter());
            };
            let Some(events) = link.arm(socket, wanted) else { return (None, false) };
            if link.needs_short_sleeps(socket, wanted) {
                sleep.keep_short();
            }
            if events.contains(Events::READABLE) && link.sleepers.enter() {
                return (Some(events), true);
            }
            sleep.keep_short();
            (Some(events - Events::READABLE), false)
        };
        self.with(prepare_to_sleep).unwrap_or_default()
    }

    /// Ends a sleep, during which the kernel reported `socket_events` for the socket.
    pub(crate) fn finish_sleep(&self, was_sleeper: bool, socket_events: Events) {
        let Ok(mut end) = self.end.lock() else { return };
        let socket_events =
            socket_events | Events::READABLE.when(was_sleeper && end.sleepers().leave());
        drop(end);
        if !socket_events.is_empty() {
            self.handle_socket_events(socket_events);
        }
    }

    /// Counts a child that is about to be forked.
    pub(crate) fn share(&self) {
        let _ = self.end.lock().map(|mut end| end.sharers += 1);
    }

    /// Goes on with another descriptor of the same socket.
    pub(crate) fn rename(&self, Fd(fd): Fd) {
        let _end = self.end.lock();
        self.fd.store(fd, Relaxed);
    }

    /// To be called when this process closes its last descriptor of the socket: just before, unless
    /// that descriptor has been [renamed](Self::rename) to -1.
    pub(crate) fn close(&self) {
        let Ok(mut end) = self.end.lock() else { return };
        let socket = Fd(self.fd.swap(-1, Relaxed));
        end.sharers = end.sharers.saturating_sub(1);
        let is_last = end.sharers == 0;
        if is_last {
            end.abandon_handshake(socket);
            if !self.settled.load(Relaxed) {
                self.settle(&end);
            }
        } else if !self.settled.swap(true, Relaxed) {
            // Another process keeps the stream, and will report on it.
            self.listener.into_iter().for_each(PrivateFd::close);
            self.tally_index.cancel();
        }
        match &mut end.phase {
            Phase::Moved(link) => link.close(socket, is_last),
            Phase::Returned(remainder) if is_last => remainder.lease.end(),
            _ => {}
        }
    }
}
