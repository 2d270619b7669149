//! System calls, made directly: the C library's versions may be the very ones that called us.

#![allow(unsafe_code)]

use std::io::{IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::ptr;
use std::time::Duration;

use libc::{c_int, c_long, epoll_event, pollfd};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketAddrAny};
use rustix::process::{Resource, getrlimit};
use smallvec::SmallVec;

/// What a system call gives, unless the error is named.
pub type Result<T, E = Errno> = std::result::Result<T, E>;

/// A descriptor of the program's. If the program has closed it, calls fail as its own would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fd(pub(crate) RawFd);

impl AsFd for Fd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: never -1, and only passed to the kernel, which checks it.
        unsafe { BorrowedFd::borrow_raw(if self.0 < 0 { RawFd::MAX } else { self.0 }) }
    }
}

/// A descriptor of ours, inside a program that may close it and reuse its number at any time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hidden {
    fd: Fd,
    identity: (u64, u64),
}

impl Hidden {
    /// Moves `fd` to a high number, so that the program's own get those that it expects.
    pub(crate) fn new(fd: OwnedFd) -> Result<Self> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1024);
        let fd = rustix::io::fcntl_dupfd_cloexec(&fd, limit as RawFd * 3 / 4).unwrap_or(fd);
        let status = rustix::fs::fstat(&fd)?;
        Ok(Self { fd: Fd(fd.into_raw_fd()), identity: (status.st_dev, status.st_ino) })
    }

    /// The descriptor, if it is still ours.
    pub(crate) fn get(self) -> Option<Fd> {
        let status = rustix::fs::fstat(self.fd).ok()?;
        ((status.st_dev, status.st_ino) == self.identity).then_some(self.fd)
    }

    pub(crate) fn close(self) {
        if let Some(Fd(fd)) = self.get() {
            // SAFETY: the descriptor is ours, and every other use checks that first.
            unsafe { rustix::io::close(fd) }
        }
    }
}

fn checked(result: c_long) -> Result<usize> {
    let error = || Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    usize::try_from(result).map_err(|_| error())
}

/// A set of signals, as the kernel has it.
#[derive(Clone, Copy, Debug)]
pub struct Signals(pub u64);

impl Signals {
    pub(crate) const ALL: Self = Self(u64::MAX);

    /// Makes this the thread's mask, and returns the one that it replaces.
    pub(crate) fn block(self) -> Self {
        let mut old = 0_u64;
        // SAFETY: both sets have the stated size.
        unsafe {
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &self.0, &raw mut old, 8)
        };
        Self(old)
    }

    /// Whether every handler that could just have interrupted this thread has `SA_RESTART`.
    pub(crate) fn handlers_restart() -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        let faults = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];
        (1..=64).filter(|signal| !faults.contains(signal)).all(|signal| {
            // SAFETY: zeros are a valid `sigaction`, and the call only fills it in.
            let action = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, ptr::null(), &raw mut action);
                action
            };
            // A handler that ran once has been replaced, but has left its flags.
            let handled =
                action.sa_sigaction > libc::SIG_IGN || action.sa_flags & libc::SA_RESETHAND != 0;
            !handled || action.sa_flags & libc::SA_RESTART != 0
        })
    }
}

pub(crate) fn raise_broken_pipe() {
    // SAFETY: it has no conditions.
    unsafe { libc::raise(libc::SIGPIPE) };
}

pub(crate) fn poll(fds: &mut [pollfd], limit: Duration, mask: Signals) -> Result<usize> {
    let mut limit =
        libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
    let (first, count) = (fds.as_mut_ptr(), fds.len());
    // SAFETY: each pointer is valid for the size that goes with it.
    checked(unsafe { libc::syscall(libc::SYS_ppoll, first, count, &raw mut limit, &mask.0, 8) })
}

/// Sleeps for about `time`. Unlike the C library's sleep, it cannot cancel the thread.
pub(crate) fn nap(time: Duration) {
    let _ = poll(&mut [], time, Signals::ALL);
}

pub(crate) fn poll_now(fds: &mut [pollfd]) -> Result<usize> {
    // SAFETY: the array has that length.
    checked(unsafe { libc::syscall(libc::SYS_poll, fds.as_mut_ptr(), fds.len(), 0) })
}

pub(crate) fn epoll_control(set: Fd, action: c_int, fd: Fd, event: epoll_event) -> Result<()> {
    // SAFETY: the kernel only reads the event.
    checked(unsafe { libc::syscall(libc::SYS_epoll_ctl, set.0, action, fd.0, &event) }).map(drop)
}

pub(crate) fn epoll_now(set: Fd, events: &mut [epoll_event]) -> Result<usize> {
    let (first, count) = (events.as_mut_ptr(), events.len());
    // SAFETY: the array has that length.
    checked(unsafe { libc::syscall(libc::SYS_epoll_wait, set.0, first, count, 0) })
}

/// How many bits of its sets `select` looks at. The kernel stops where its table of descriptors
/// ends, so programs pass their limit on descriptors with sets that are far smaller.
pub fn selected_count(count: usize) -> usize {
    let table_size = || {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let status = rustix::fs::open(c"/proc/thread-self/status", flags, Mode::empty()).ok()?;
        let mut text = [0; 512];
        let length = rustix::io::read(&status, &mut text).ok();
        // SAFETY: it is ours, and is not used again.
        unsafe { rustix::io::close(status.into_raw_fd()) };
        let mut lines = text[..length?].split(|&byte| byte == b'\n');
        let size = lines.find_map(|line| line.strip_prefix(b"FDSize:"))?;
        str::from_utf8(size).ok()?.trim().parse().ok()
    };
    if count <= libc::FD_SETSIZE || rustix::io::fcntl_getfd(Fd(count as RawFd - 1)).is_ok() {
        return count;
    }
    table_size().map_or(count, |size| count.min(size))
}

/// Runs a command on the open file's lock of the byte at `offset`, and returns the lock's kind.
pub(crate) fn lock_byte(file: Fd, command: c_int, kind: c_int, offset: u64) -> Result<c_int> {
    let (l_type, l_start) = (kind as i16, offset as i64);
    let mut lock = libc::flock { l_type, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the locking commands take a `flock`.
    checked(unsafe {
        libc::syscall(libc::SYS_fcntl, file.as_fd().as_raw_fd(), command, &mut lock)
    })?;
    Ok(lock.l_type.into())
}

/// A number that no other process will come up with.
pub(crate) fn random() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the buffer has that length. A guest that has just booted may leave it as it is.
    unsafe { libc::syscall(libc::SYS_getrandom, &mut bytes, 8, libc::GRND_NONBLOCK) };
    u64::from_ne_bytes(bytes) ^ digest(crate::x86_64::Ticks::now().0.to_ne_bytes())
}

/// FNV-1a, which unlike the standard library's hash is the same in every build.
pub(crate) fn digest(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// The address in the one form that both ends of a connection agree on.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => address,
    }
}

fn internet(address: SocketAddrAny) -> Option<SocketAddr> {
    address.try_into().ok().map(canonical)
}

impl Fd {
    pub(crate) fn is_tcp(self) -> bool {
        net::sockopt::socket_protocol(self) == Ok(Some(net::ipproto::TCP))
            && net::sockopt::socket_type(self) == Ok(net::SocketType::STREAM)
    }

    /// Whether the program has asked for signals, or for a mark below which reads do not wake.
    pub(crate) fn has_kernel_options(self) -> bool {
        let (mut mark, mut size) = (1 as c_int, size_of::<c_int>() as libc::socklen_t);
        let (level, name) = (libc::SOL_SOCKET, libc::SO_RCVLOWAT);
        // SAFETY: the value has the stated size.
        unsafe { libc::syscall(libc::SYS_getsockopt, self.0, level, name, &mut mark, &mut size) };
        mark > 1 || rustix::fs::fcntl_getfl(self).is_ok_and(|it| it.contains(OFlags::ASYNC))
    }

    pub(crate) fn local_address(self) -> Option<SocketAddr> {
        internet(net::getsockname(self).ok()?)
    }

    pub(crate) fn peer_address(self) -> Option<SocketAddr> {
        internet(net::getpeername(self).ok()??)
    }

    /// Sends `parts`, less their first `skip` bytes, with no wait and no signal.
    pub(crate) fn send(self, parts: &[IoSlice], mut skip: usize) -> Result<usize> {
        let rest = parts.iter().map(|part| {
            let skipped = skip.min(part.len());
            skip -= skipped;
            IoSlice::new(&part[skipped..])
        });
        let rest: SmallVec<[_; 4]> = rest.collect();
        net::sendmsg(
            self,
            &rest,
            &mut Default::default(),
            SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
        )
    }

    /// Receives up to `most` bytes into `parts`, after their first `skip`, with no wait.
    pub(crate) fn receive(
        self,
        parts: &mut [IoSliceMut],
        (mut skip, mut most): (usize, usize),
        peek: bool,
    ) -> Result<usize> {
        let rest = parts.iter_mut().map(|part| {
            let skipped = skip.min(part.len());
            let length = most.min(part.len() - skipped);
            (skip, most) = (skip - skipped, most - length);
            IoSliceMut::new(&mut part[skipped..][..length])
        });
        let mut rest: SmallVec<[_; 4]> = rest.collect();
        let flags = RecvFlags::DONTWAIT | if peek { RecvFlags::PEEK } else { RecvFlags::empty() };
        Ok(net::recvmsg(self, &mut rest, &mut Default::default(), flags)?.bytes)
    }
}
