//! What the host knows about one device, alive or dead.
//!
//! Invariants:
//! - A process dies once. Its watcher thread reaps it, records the [`Death`], and wakes everybody.
//!   Whoever finds it misbehaving kills it and then waits for that record, so all tell one story.
//! - No destructor waits for the device.
//! - Lanes refer to the link and the link to them; the death breaks that cycle.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};
use std::{fmt, io};

use offlane_thread::Thread;
use parking_lot::{Condvar, Mutex};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::child::Child;
use super::relay::Relay;
use super::sandbox::TrustedCode;
use super::streams::Streams;
use crate::crash::{Cause, Death};
use crate::fork::Origin;
use crate::memory::Arena;
use crate::pipeline::{Lane, Obstacle, Outbox};
use crate::wire::control::{Envelope, Request, Response, Socket, UNMAP_BATCH};
use crate::{Blame, Crash, DeviceAddress, Error, Result, limits, output};

/// How long a process that has hung up may take to die, dumping core perhaps, before it is killed.
const LINGER: Duration = Duration::from_secs(10);

/// How long a sandboxed process may take to hear or to answer a request.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Link {
    /// Unique among the processes that this one has started.
    pub(crate) id: u64,
    pub(crate) origin: Origin,
    pub(crate) arena: Arena,
    pub(crate) outbox: Outbox,
    pub(crate) ordered_output: bool,
    /// Whether that covers Rust's buffer in the host.
    pub(crate) flushes_rust: bool,
    /// `None` if the device is not to follow the host's redirections.
    pub(crate) streams: Option<Streams>,
    pub(super) relays: Mutex<Vec<Arc<Relay>>>,
    /// Set once the process is in a sandbox, and may be hostile.
    pub(crate) sandbox: OnceLock<TrustedCode>,
    /// Whether the host is a C program.
    pub(super) is_in_c: bool,
    pub(super) pid: OnceLock<u32>,
    /// How long work that has been given up may take when the process is closed.
    pub(super) grace: Duration,
    /// Why all of its work counts as given up, if it does.
    pub(crate) given_up: OnceLock<Obstacle>,
    /// See [`Process::before_closing`](super::Process::before_closing).
    pub(super) last_calls: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// See [`Process::after_closing`](super::Process::after_closing).
    pub(super) last_output: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// Whether new calls are refused.
    pub(super) is_closing: AtomicBool,
    /// Whether it died with calls unfinished, and whether the program has been told of its end.
    pub(super) has_lost_calls: AtomicBool,
    pub(super) is_heard: AtomicBool,
    pub(crate) function_names: Mutex<HashMap<u32, String>>,
    /// Code that was loaded from memory, by library, kept for symbolising.
    pub(crate) images: Mutex<Vec<(Option<u32>, Arc<File>)>>,
    pub(super) child: Child,
    pub(super) watcher: Mutex<Option<Thread>>,
    /// Why the host ended the process, if it did.
    pub(super) verdict: Mutex<Option<Cause>>,
    /// The watcher owns the socket, so that it is closed with the process.
    socket: Weak<Socket>,
    /// Held from a request to its response.
    turn: Mutex<()>,
    dropped_regions: Mutex<Vec<u64>>,
    /// The lanes that are open or still have calls to finish; `None` once the process is gone.
    lanes: Mutex<Option<Vec<Arc<Lane>>>>,
    death: OnceLock<Arc<Death>>,
    mourners: (Mutex<()>, Condvar),
}

impl Link {
    pub(super) fn new(
        socket: &Arc<Socket>,
        outbox: File,
        memory_limit: Option<usize>,
        ordered_output: bool,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            origin: Origin::here(),
            arena: Arena::new(memory_limit),
            outbox: Outbox::new(outbox),
            ordered_output,
            flushes_rust: ordered_output,
            streams: None,
            relays: Mutex::default(),
            sandbox: OnceLock::new(),
            is_in_c: false,
            pid: OnceLock::new(),
            grace: offlane_thread::exit::GRACE,
            given_up: OnceLock::new(),
            last_calls: OnceLock::new(),
            last_output: OnceLock::new(),
            is_closing: AtomicBool::new(false),
            has_lost_calls: AtomicBool::new(false),
            is_heard: AtomicBool::new(false),
            function_names: Mutex::default(),
            images: Mutex::default(),
            child: Child::default(),
            watcher: Mutex::default(),
            verdict: Mutex::default(),
            socket: Arc::downgrade(socket),
            turn: Mutex::default(),
            dropped_regions: Mutex::default(),
            lanes: Mutex::new(Some(Vec::new())),
            death: OnceLock::new(),
            mourners: Default::default(),
        }
    }

    #[inline]
    pub(crate) fn death(&self) -> Option<&Arc<Death>> {
        self.death.get()
    }

    /// Fails if the process is dead, or is the device of our parent.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_usable() { Ok(()) } else { Err(self.why_unusable()) }
    }

    /// Like [`check`](Self::check), and fails too once the process is being closed.
    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        let is_open = self.is_usable() && !self.is_closing.load(Ordering::Relaxed);
        if is_open { Ok(()) } else { Err(self.why_unusable()) }
    }

    pub(super) fn pid(&self) -> u32 {
        self.pid.get().copied().unwrap_or(0)
    }

    pub(super) fn lanes(&self) -> Vec<Arc<Lane>> {
        self.lanes.lock().clone().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_usable(&self) -> bool {
        self.origin.is_here() && self.death().is_none()
    }

    #[cold]
    fn why_unusable(&self) -> Error {
        if !self.origin.is_here() {
            return Error::Forked;
        }
        self.note_failure();
        self.death().map_or(Error::Stopped, |death| death.error(None))
    }

    /// Asks the device's main thread for something, and waits for the answer.
    pub(crate) fn request(
        &self,
        request: Request,
        file: Option<BorrowedFd<'_>>,
    ) -> Result<Response> {
        self.check()?;
        match self.exchange(request, file) {
            Ok(Response::Refused(reason)) => Err(Error::Refused(reason)),
            Ok(response) => Ok(response),
            Err(error) => Err(match error.kind() {
                io::ErrorKind::InvalidData | io::ErrorKind::WouldBlock => self.condemn(),
                io::ErrorKind::UnexpectedEof
                | io::ErrorKind::BrokenPipe
                | io::ErrorKind::ConnectionReset => self.hung_up().error(None),
                _ => Error::os("send a request to the device")(error),
            }),
        }
    }

    fn exchange(&self, request: Request, file: Option<BorrowedFd<'_>>) -> io::Result<Response> {
        let _turn = self.turn.lock();
        let socket = self.socket.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        let unmap = {
            let mut dropped = self.dropped_regions.lock();
            let keep = dropped.len().saturating_sub(UNMAP_BATCH);
            dropped.split_off(keep)
        };
        socket.send(&Envelope { unmap, request }, file.as_slice())?;
        let (response, files) = socket.receive()?;
        if files.is_empty() { Ok(response) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    /// From now on, a request that takes too long condemns the process.
    pub(super) fn limit_requests(&self) -> io::Result<()> {
        let Some(socket) = self.socket.upgrade() else { return Ok(()) };
        let limit = |way| set_socket_timeout(&socket.0, way, Some(REQUEST_LIMIT));
        Ok(limit(Timeout::Send).and(limit(Timeout::Recv))?)
    }

    pub(crate) fn unmap_later(&self, region: DeviceAddress) {
        if self.is_usable() {
            self.dropped_regions.lock().push(region.get());
        }
    }

    /// The device is not to wait for the lanes that are `stuck`. Returns `false` if it is too late to say so.
    pub(super) fn ask_to_shut_down(&self, stuck: &[Arc<Lane>]) -> bool {
        // Only once: it reads nothing after the first, so repeats would fill the socket and block.
        match &mut *self.verdict.lock() {
            Some(_) => return false,
            verdict => *verdict = Some(Cause::ShutDown),
        }
        self.child.note_children();
        // Its destructors may print.
        output::flush_c();
        // Out of turn, since it has no response and the turn may be stuck. If it cannot be sent,
        // the process is dead or will be killed.
        if let Some(socket) = self.socket.upgrade() {
            let stuck = stuck.iter().map(|lane| lane.address().get()).collect();
            let request = Request::ShutDown { stuck };
            let _ = socket.send(&Envelope { unmap: Vec::new(), request }, &[]);
        }
        true
    }

    /// Kills a device that has broken the protocol, and returns the error that says so.
    #[cold]
    pub(crate) fn condemn(&self) -> Error {
        self.kill(Cause::Corruption).error(None)
    }

    pub(crate) fn kill(&self, cause: Cause) -> &Arc<Death> {
        self.verdict.lock().get_or_insert(cause);
        self.child.kill();
        self.death.wait()
    }

    /// For after the death, which is the last thing that the watcher announces.
    pub(super) fn join_watcher(&self) {
        self.watcher.lock().take().into_iter().for_each(Thread::join);
    }

    pub(super) fn hung_up(&self) -> &Arc<Death> {
        self.await_death(Some(LINGER)).unwrap_or_else(|| self.kill(Cause::Corruption))
    }

    pub(super) fn await_death(&self, limit: Option<Duration>) -> Option<&Arc<Death>> {
        let Some(deadline) = limit.and_then(|limit| Instant::now().checked_add(limit)) else {
            return Some(self.death.wait());
        };
        let (lock, announced) = &self.mourners;
        announced.wait_while_until(&mut lock.lock(), |()| self.death().is_none(), deadline);
        self.death()
    }

    /// Records the end of the process, which `examine` works out from its lanes, and wakes everybody.
    pub(super) fn bury(&self, examine: impl FnOnce(&[Arc<Lane>]) -> Death) {
        let lanes = self.lanes.lock().take().unwrap_or_default();
        let death = examine(&lanes);
        self.has_lost_calls.store(lanes.iter().any(|lane| !lane.is_idle()), Ordering::Relaxed);
        self.death.get_or_init(|| Arc::new(death));
        self.arena.close();
        lanes.iter().for_each(|lane| lane.abandon());
        let (lock, announced) = &self.mourners;
        drop(lock.lock());
        announced.notify_all();
    }

    /// Counts a new lane against the limit.
    pub(crate) fn admit(&self, lane: &Arc<Lane>) -> Result<()> {
        let mut guard = self.lanes.lock();
        let Some(lanes) = guard.as_mut() else {
            drop(guard);
            return Err(self.death.wait().error(None));
        };
        let open = lanes.iter().filter(|lane| !lane.is_closed()).count();
        limits::check("pipelines", open + 1, limits::PIPELINES)?;
        lanes.push(lane.clone());
        Ok(())
    }

    /// Frees what finished calls still hold, and the lanes that are closed and idle.
    pub(crate) fn sweep(&self) {
        let lanes = self.lanes();
        let spent: Vec<_> =
            lanes.iter().filter(|lane| lane.is_closed() && lane.is_idle()).collect();
        lanes.iter().for_each(|lane| lane.sweep());
        if let Some(lanes) = self.lanes.lock().as_mut() {
            lanes.retain(|lane| !spent.iter().any(|other| Arc::ptr_eq(lane, other)));
        }
    }
}

impl Death {
    /// The error for the call with this lane and number, or for some other operation.
    #[cold]
    pub(crate) fn error(self: &Arc<Self>, call: Option<(DeviceAddress, u64)>) -> Error {
        if self.cause == Cause::ShutDown {
            return Error::Stopped;
        }
        let is_suspect = |(lane, call)| {
            self.suspects.iter().any(|(other, calls)| lane == *other && calls.contains(&call))
        };
        let blame = match call {
            Some(_) if call == self.culprit => Blame::Guilty,
            Some(call) if is_suspect(call) => Blame::Suspect,
            _ => Blame::Innocent,
        };
        Error::Crashed(Crash { death: self.clone(), blame, site: None })
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("id", &self.id).finish_non_exhaustive()
    }
}
