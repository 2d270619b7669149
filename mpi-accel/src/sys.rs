//! System calls, made directly, because the C library's functions may be the very ones that the
//! preloaded library replaces.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::{IoSlice, IoSliceMut};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::time::Duration;

use libc::{c_int, c_void, epoll_event, pollfd};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketAddrAny};
use rustix::process::{Resource, getrlimit};
use smallvec::SmallVec;

use crate::interrupt::Signals;
use crate::x86_64::syscall;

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

/// A file's device and inode.
pub(crate) type Identity = (u64, u64);

/// A descriptor of our own, inside a program that may close it and reuse its number at any time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PrivateFd {
    fd: Fd,
    identity: Identity,
}

impl PrivateFd {
    /// Moves `fd` to a high number, so that the program's own get those that it expects.
    pub(crate) fn new(fd: OwnedFd) -> Result<Self> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1024);
        let fd = rustix::io::fcntl_dupfd_cloexec(&fd, limit as RawFd * 3 / 4).unwrap_or(fd);
        let status = rustix::fs::fstat(&fd)?;
        Ok(Self { fd: Fd(fd.into_raw_fd()), identity: (status.st_dev, status.st_ino) })
    }

    /// The descriptor, if it is still ours.
    pub(crate) fn get(self) -> Option<Fd> {
        Some(self.fd).filter(|fd| fd.identity() == Some(self.identity))
    }

    pub(crate) fn close(self) {
        self.get().into_iter().for_each(Fd::close);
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
    unsafe { syscall!(SYS_ppoll, first, count, &raw mut limit, &raw const mask.0, 8) }
}

/// Sleeps for about `time`. Unlike the C library's sleep, it cannot cancel the thread.
pub(crate) fn short_sleep(time: Duration) {
    let _ = poll(&mut [], time, Signals::ALL);
}

pub(crate) fn poll_now(fds: &mut [pollfd]) -> Result<usize> {
    // SAFETY: the array has that length.
    unsafe { syscall!(SYS_poll, fds.as_mut_ptr(), fds.len(), 0) }
}

pub(crate) fn epoll_control(set: Fd, action: c_int, fd: Fd, event: epoll_event) -> Result<()> {
    // SAFETY: the kernel only reads the event.
    unsafe { syscall!(SYS_epoll_ctl, set.0, action, fd.0, &raw const event) }.map(drop)
}

pub(crate) fn epoll_now(set: Fd, events: &mut [epoll_event]) -> Result<usize> {
    let (first, count) = (events.as_mut_ptr(), events.len());
    // SAFETY: the array has that length.
    unsafe { syscall!(SYS_epoll_wait, set.0, first, count, 0) }
}

/// How many bits of its sets `select` looks at. The kernel stops where its table of descriptors
/// ends, so programs pass their limit on descriptors with sets that are far smaller.
pub fn selected_count(count: usize) -> usize {
    let table_size = || {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let status = rustix::fs::open(c"/proc/thread-self/status", flags, Mode::empty()).ok()?;
        let mut text = [0; 512];
        let length = rustix::io::read(&status, &mut text).ok();
        Fd(status.into_raw_fd()).close();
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
    unsafe { syscall!(SYS_fcntl, file.0, command, &raw mut lock) }?;
    Ok(lock.l_type.into())
}

/// A number that no other process will come up with.
pub(crate) fn random() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the buffer has that length. A guest that has just booted may leave it as it is.
    let _ = unsafe { syscall!(SYS_getrandom, &raw mut bytes, 8, libc::GRND_NONBLOCK) };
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

/// Whether a library is loaded whose name has one of these starts. An interpreter loads libraries
/// where `dlsym` does not look.
pub(crate) fn has_library(mut starts: &[&str]) -> bool {
    unsafe extern "C" fn is_one(
        info: *mut libc::dl_phdr_info,
        _: usize,
        starts: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, whose name is a string, and our own pointer.
        let (path, starts) =
            unsafe { (CStr::from_ptr((*info).dlpi_name), *starts.cast::<&[&str]>()) };
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        starts.iter().any(|start| name.starts_with(start.as_bytes())).into()
    }
    // SAFETY: the last argument is what the callback takes it for.
    unsafe { libc::dl_iterate_phdr(Some(is_one), (&raw mut starts).cast()) != 0 }
}

pub(crate) fn has_mpi() -> bool {
    has_library(&["libmpi.", "libmpi_", "libmpi-", "libmpich"])
}

pub(crate) fn length_of(parts: &[IoSliceMut]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

/// Up to `most` bytes of `parts`, after their first `skip`.
pub(crate) fn window<'a>(
    parts: &'a mut [IoSliceMut],
    (mut skip, mut most): (usize, usize),
) -> SmallVec<[IoSliceMut<'a>; 4]> {
    let rest = parts.iter_mut().map(|part| {
        let skipped = skip.min(part.len());
        let length = most.min(part.len() - skipped);
        (skip, most) = (skip - skipped, most - length);
        IoSliceMut::new(&mut part[skipped..][..length])
    });
    rest.collect()
}

impl Fd {
    pub(crate) fn is_tcp(self) -> bool {
        net::sockopt::socket_protocol(self) == Ok(Some(net::ipproto::TCP))
            && net::sockopt::socket_type(self) == Ok(net::SocketType::STREAM)
    }

    /// What tells the open file from every other, if it is a socket or has a name.
    pub(crate) fn identity(self) -> Option<Identity> {
        rustix::fs::fstat(self).ok().map(|status| (status.st_dev, status.st_ino))
    }

    /// A socket option whose value is an `int`.
    pub(crate) fn option(self, level: c_int, name: c_int) -> Result<c_int> {
        let (mut value, mut size) = (0 as c_int, size_of::<c_int>() as libc::socklen_t);
        // SAFETY: the value has the stated size.
        unsafe { syscall!(SYS_getsockopt, self.0, level, name, &raw mut value, &raw mut size) }?;
        Ok(value)
    }

    /// Closes a descriptor that is ours, and that no `OwnedFd` has.
    pub(crate) fn close(self) {
        // SAFETY: the call takes no pointer.
        let _ = unsafe { syscall!(SYS_close, self.0) };
    }

    /// Makes this descriptor a duplicate of `original`, and leaves it open across `exec`.
    pub(crate) fn replace_with(self, original: Fd) -> Result<()> {
        // SAFETY: the call takes no pointer.
        unsafe { syscall!(SYS_dup2, original.0, self.0) }.map(drop)
    }

    pub(crate) fn shut_down(self, how: Shutdown) -> Result<()> {
        let how = match how {
            Shutdown::Read => net::Shutdown::Read,
            Shutdown::Write => net::Shutdown::Write,
            Shutdown::Both => net::Shutdown::Both,
        };
        net::shutdown(self, how)
    }

    pub(crate) fn is_nonblocking(self) -> bool {
        rustix::fs::fcntl_getfl(self).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }

    /// The bytes that wait in the socket.
    pub(crate) fn queued(self) -> usize {
        rustix::io::ioctl_fionread(self).unwrap_or(0) as usize
    }

    /// Drops up to `count` bytes that wait in the socket, and returns how many that was.
    pub(crate) fn discard(self, count: usize) -> usize {
        let flags = libc::MSG_DONTWAIT | libc::MSG_TRUNC;
        // SAFETY: with `MSG_TRUNC`, TCP writes to no buffer.
        let discard = || unsafe { syscall!(SYS_recvfrom, self.0, 0, count, flags) }.unwrap_or(0);
        if count == 0 { 0 } else { discard() }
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
        range: (usize, usize),
        peek: bool,
    ) -> Result<usize> {
        let flags = RecvFlags::DONTWAIT | if peek { RecvFlags::PEEK } else { RecvFlags::empty() };
        Ok(net::recvmsg(self, &mut window(parts, range), &mut Default::default(), flags)?.bytes)
    }
}
