//! The host's connection to one device, which outlives the device so that errors can say how it
//! ended.
//!
//! Invariants:
//! - A process has one recorded death. Its watcher thread reaps it, records the [`Death`], and
//!   wakes all waiters. A thread that finds the device misbehaving kills it and waits for that
//!   record, so all errors agree.
//! - No destructor waits for the device.
//! - Pipelines and the link refer to each other. The death breaks that cycle.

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
use crate::pipeline::{Outbox, PipelineState, StallReason};
use crate::wire::control::{Envelope, Request, Response, Socket, UNMAP_BATCH};
use crate::{Blame, Crash, DeviceAddress, Error, Result, limits, output};

/// How long a process that has closed its socket may take to die, perhaps dumping core, before it
/// is killed.
const HANG_UP_GRACE: Duration = Duration::from_secs(10);

/// How long a sandboxed process may take to hear or to answer a request.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Link {
    /// Unique among the processes that this one has started.
    pub(crate) id: u64,
    pub(crate) origin: Origin,
    pub(crate) arena: Arena,
    pub(crate) outbox: Outbox,
    pub(crate) ordered_output: bool,
    /// Whether ordering the output includes flushing the host's Rust `Stdout`.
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
    pub(crate) given_up: OnceLock<StallReason>,
    /// See [`ProcessExt::before_closing`](crate::raw::ProcessExt::before_closing).
    pub(super) last_calls: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// See [`ProcessExt::after_closing`](crate::raw::ProcessExt::after_closing).
    pub(super) last_output: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// Whether new calls are refused.
    pub(super) is_closing: AtomicBool,
    /// Whether it died with calls unfinished, and whether the program has been told of its end.
    pub(super) has_lost_calls: AtomicBool,
    pub(super) is_reported: AtomicBool,
    pub(crate) function_names: Mutex<HashMap<u32, String>>,
    /// Code that was loaded from memory, by library, kept for symbolising.
    pub(crate) images: Mutex<Vec<(Option<u32>, Arc<File>)>>,
    pub(super) child: Child,
    pub(super) watcher: Mutex<Option<Thread>>,
    /// Why the host ended the process, if it did.
    pub(super) kill_cause: Mutex<Option<Cause>>,
    /// The watcher owns the socket, so that it is closed with the process.
    socket: Weak<Socket>,
    /// Held from a request to its response.
    turn: Mutex<()>,
    dropped_regions: Mutex<Vec<u64>>,
    /// The pipelines that are open or still have calls to finish; `None` once the process is gone.
    pipelines: Mutex<Option<Vec<Arc<PipelineState>>>>,
    death: OnceLock<Arc<Death>>,
    death_waiters: (Mutex<()>, Condvar),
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
            is_reported: AtomicBool::new(false),
            function_names: Mutex::default(),
            images: Mutex::default(),
            child: Child::default(),
            watcher: Mutex::default(),
            kill_cause: Mutex::default(),
            socket: Arc::downgrade(socket),
            turn: Mutex::default(),
            dropped_regions: Mutex::default(),
            pipelines: Mutex::new(Some(Vec::new())),
            death: OnceLock::new(),
            death_waiters: Default::default(),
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

    pub(super) fn pipelines(&self) -> Vec<Arc<PipelineState>> {
        self.pipelines.lock().clone().unwrap_or_default()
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
                io::ErrorKind::InvalidData | io::ErrorKind::WouldBlock => self.kill_as_corrupt(),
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

    /// From now on, the process is killed if it takes too long over a request.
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

    /// Asks the device to shut down, without waiting for the pipelines that are `stuck`. Returns
    /// `false` if it has already been asked or killed.
    pub(super) fn ask_to_shut_down(&self, stuck: &[Arc<PipelineState>]) -> bool {
        // Only once: it reads nothing after the first, so repeats would fill the socket and block.
        match &mut *self.kill_cause.lock() {
            Some(_) => return false,
            kill_cause => *kill_cause = Some(Cause::ShutDown),
        }
        self.child.note_children();
        // Its destructors may print.
        output::flush_c();
        // The request lock is not taken, since this request has no response and the lock's holder
        // may be stuck. If sending fails, the process is dead or will be killed.
        if let Some(socket) = self.socket.upgrade() {
            let stuck = stuck.iter().map(|pipeline| pipeline.address().get()).collect();
            let request = Request::ShutDown { stuck };
            let _ = socket.send(&Envelope { unmap: Vec::new(), request }, &[]);
        }
        true
    }

    /// Kills a device that has broken the protocol, and returns the error that says so.
    #[cold]
    pub(crate) fn kill_as_corrupt(&self) -> Error {
        self.kill(Cause::Corruption).error(None)
    }

    pub(crate) fn kill(&self, cause: Cause) -> &Arc<Death> {
        self.kill_cause.lock().get_or_insert(cause);
        self.child.kill();
        self.death.wait()
    }

    /// Call this only after the death has been recorded.
    pub(super) fn join_watcher(&self) {
        self.watcher.lock().take().into_iter().for_each(Thread::join);
    }

    pub(super) fn hung_up(&self) -> &Arc<Death> {
        self.await_death(Some(HANG_UP_GRACE)).unwrap_or_else(|| self.kill(Cause::Corruption))
    }

    pub(super) fn await_death(&self, limit: Option<Duration>) -> Option<&Arc<Death>> {
        let Some(deadline) = limit.and_then(|limit| Instant::now().checked_add(limit)) else {
            return Some(self.death.wait());
        };
        let (lock, announced) = &self.death_waiters;
        announced.wait_while_until(&mut lock.lock(), |()| self.death().is_none(), deadline);
        self.death()
    }

    /// Records the end of the process, which `examine` works out from its pipelines, and wakes everybody.
    pub(super) fn record_death(&self, examine: impl FnOnce(&[Arc<PipelineState>]) -> Death) {
        let pipelines = self.pipelines.lock().take().unwrap_or_default();
        let death = examine(&pipelines);
        self.has_lost_calls
            .store(pipelines.iter().any(|pipeline| !pipeline.is_idle()), Ordering::Relaxed);
        self.death.get_or_init(|| Arc::new(death));
        self.arena.close();
        pipelines.iter().for_each(|pipeline| pipeline.abandon());
        let (lock, announced) = &self.death_waiters;
        drop(lock.lock());
        announced.notify_all();
    }

    /// Counts a new pipeline against the limit.
    pub(crate) fn admit(&self, pipeline: &Arc<PipelineState>) -> Result<()> {
        let mut guard = self.pipelines.lock();
        let Some(pipelines) = guard.as_mut() else {
            drop(guard);
            return Err(self.death.wait().error(None));
        };
        let open = pipelines.iter().filter(|pipeline| !pipeline.is_closed()).count();
        limits::check("pipelines", open + 1, limits::PIPELINES)?;
        pipelines.push(pipeline.clone());
        Ok(())
    }

    /// Frees what finished calls still hold, and the pipelines that are closed and idle.
    pub(crate) fn sweep(&self) {
        let pipelines = self.pipelines();
        let spent: Vec<_> = pipelines
            .iter()
            .filter(|pipeline| pipeline.is_closed() && pipeline.is_idle())
            .collect();
        pipelines.iter().for_each(|pipeline| pipeline.sweep());
        if let Some(pipelines) = self.pipelines.lock().as_mut() {
            pipelines.retain(|pipeline| !spent.iter().any(|other| Arc::ptr_eq(pipeline, other)));
        }
    }
}

impl Death {
    /// The error for the call with this pipeline and number, or for some other operation.
    #[cold]
    pub(crate) fn error(self: &Arc<Self>, call: Option<(DeviceAddress, u64)>) -> Error {
        if self.cause == Cause::ShutDown {
            return Error::Stopped;
        }
        let is_suspect = |(pipeline, call)| {
            self.suspects.iter().any(|(other, calls)| pipeline == *other && calls.contains(&call))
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
