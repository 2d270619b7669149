//! Streams that a new program is about to inherit. That program can use only the real socket.
//!
//! So such a stream returns to TCP. If it cannot, or if it connects two ranks and was not passed on
//! deliberately, it is *withheld*: the program gets a descriptor on which every read and write
//! fails. The number stays in use, so that none of the program's own files gets it.

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_getfd, fcntl_setfd};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use smallvec::SmallVec;

use super::{descriptors, lock, report};
use crate::interrupt::cancel;
use crate::stream::{OnTcp, Stream};
use crate::sys::{Fd, Result};

/// The highest descriptor that every shell can name.
const HIGHEST_IN_SHELL: RawFd = 9;

/// A socket that was never connected. Reads fail with `ENOTCONN`, and writes with `EPIPE`.
pub fn unusable_socket() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}

/// Makes every read and write of `fd` fail.
pub(super) fn disable(fd: Fd) {
    let _uncancellable = cancel::Disabled::new();
    if unusable_socket().and_then(|socket| fd.replace_with(Fd(socket.as_raw_fd()))).is_err() {
        let _ = net::connect_unspec(fd);
    }
}

pub(super) fn explain(fd: RawFd) {
    report::say(format_args!(
        "descriptor {fd} has unread bytes in the region, so whatever it is handed to gets an \
         error; read them first, or hand it over right after connect or accept"
    ));
}

fn is_inherited(fd: Fd) -> bool {
    fcntl_getfd(fd).is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC))
}

/// The streams that must be withheld from a program that starts now. `copies` has the descriptors
/// that are first duplicated for it, each with its new number.
fn select(copies: &[(RawFd, RawFd)]) -> SmallVec<[(Fd, Arc<Stream>); 32]> {
    descriptors::note_all_shared();
    let mut streams: SmallVec<[(Fd, Arc<Stream>); 32]> =
        lock::read().streams().map(|(fd, it)| (fd, it.clone())).collect();
    streams.retain(|(fd, stream)| {
        let fd = *fd;
        let numbers = copies.iter().filter(|(original, _)| *original == fd.0).map(|it| it.1);
        let needed = numbers.map(OnTcp::needed_as).max();
        if needed.is_none() && !is_inherited(fd) || !stream.is_at(fd) {
            return false;
        }
        let is_on_purpose = needed.is_some() || fd.0 <= 2;
        let is_withheld = !is_on_purpose && stream.joins_ranks(fd)
            || stream.return_to_tcp(fd) < needed.unwrap_or(OnTcp::needed_as(fd.0));
        if is_withheld && is_on_purpose {
            explain(fd.0);
        }
        is_withheld
    });
    streams
}

/// To be called before `posix_spawn`, with what its actions duplicate. Returns the descriptors
/// that the child must first replace with an [`unusable_socket`].
pub fn before_spawn(copies: &[(RawFd, RawFd)]) -> Vec<RawFd> {
    select(copies).iter().map(|(fd, _)| fd.0).collect()
}

/// The descriptors that were changed for an `exec`, each with a copy of its socket if it has been
/// replaced. If not, it has been made to close on `exec`.
pub struct BeforeExec(SmallVec<[(Fd, Option<Fd>); 32]>);

impl BeforeExec {
    /// To be called just before `exec`.
    pub fn prepare() -> Self {
        super::before_exit();
        let (withheld, _uncancellable) = (select(&[]), cancel::Disabled::new());
        let unusable = (!withheld.is_empty()).then(unusable_socket).and_then(Result::ok);
        let withhold = |&(fd, _): &(Fd, _)| {
            let replace = |unusable: &OwnedFd| {
                let copy = fcntl_dupfd_cloexec(fd, 3).ok()?;
                fd.replace_with(Fd(unusable.as_raw_fd())).ok().map(|()| Fd(copy.into_raw_fd()))
            };
            let copy = unusable.as_ref().and_then(replace);
            if copy.is_none() {
                let _ = fcntl_setfd(fd, FdFlags::CLOEXEC);
            }
            (fd, copy)
        };
        Self(withheld.iter().map(withhold).collect())
    }

    /// To be called if the `exec` has failed.
    pub fn undo(self) {
        for (fd, copy) in self.0 {
            let _ = match copy {
                Some(copy) => fd.replace_with(copy).map(|()| copy.close()),
                None => fcntl_setfd(fd, FdFlags::empty()),
            };
        }
    }
}

/// The streams that close on `exec` for as long as any thread is in `system` or `popen`.
pub(super) struct Shells {
    count: usize,
    withheld: Vec<(Fd, Arc<Stream>)>,
}

impl Shells {
    pub(super) const fn new() -> Self {
        Self { count: 0, withheld: Vec::new() }
    }
}

/// To be called before `system` or `popen`, whose child we cannot reach. `piped` is the descriptor
/// that a pipe will replace. Returns the words with which the command must start, to keep the
/// withheld numbers taken, or `None` if nothing is withheld and [`after_shell`] need not follow.
pub fn before_shell(piped: Option<RawFd>) -> Option<String> {
    let withheld = select(&[]);
    if withheld.is_empty() && lock::read().shells.count == 0 {
        return None;
    }
    let shells = &mut lock::write()?.shells;
    shells.count += 1;
    for (fd, stream) in withheld {
        let _ = fcntl_setfd(fd, FdFlags::CLOEXEC);
        shells.withheld.push((fd, stream));
    }
    // A folder can be neither read nor written.
    let can_open = rustix::fs::access("/", rustix::fs::Access::READ_OK).is_ok();
    let is_named = |(fd, stream): &&(Fd, Arc<Stream>)| {
        can_open && fd.0 <= HIGHEST_IN_SHELL && Some(fd.0) != piped && stream.is_at(*fd)
    };
    Some(
        shells
            .withheld
            .iter()
            .filter(is_named)
            .map(|(fd, _)| format!("exec {}</; ", fd.0))
            .collect(),
    )
}

/// See [`before_shell`].
pub fn after_shell() {
    let Some(mut table) = lock::write() else { return };
    table.shells.count = table.shells.count.saturating_sub(1);
    if table.shells.count == 0 {
        for (fd, _) in table.shells.withheld.drain(..).filter(|(fd, stream)| stream.is_at(*fd)) {
            let _ = fcntl_setfd(fd, FdFlags::empty());
        }
    }
}
