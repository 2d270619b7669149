//! Finding out whether this process was started as a device.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU8, Ordering};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::wire::MARKER;
use crate::wire::control::Socket;

const UNCLAIMED: u8 = 0;
const CLAIMED: u8 = 1;
const SERVING: u8 = 2;

static STAGE: AtomicU8 = AtomicU8::new(UNCLAIMED);

/// The descriptor and the role in the environment variable, if it was set for this process and not
/// a parent.
fn read() -> Option<(RawFd, String)> {
    let marker = std::env::var(MARKER).ok()?;
    // SAFETY: reads a constant of the process.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return None; // A set-uid program must not serve whoever set a variable.
    }
    let [descriptor, inode, role] = marker.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (descriptor, inode) = (descriptor.parse().ok()?, inode.parse::<u64>().ok()?);
    let mut status = MaybeUninit::uninit();
    // SAFETY: any number may be tried, and the struct is read only after it has been filled.
    let status = unsafe {
        (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    }?;
    (status.st_mode & libc::S_IFMT == libc::S_IFSOCK && status.st_ino == inode)
        .then(|| (descriptor, role.into()))
}

/// Takes the control socket, once.
pub(super) fn claim(role: &str) -> Option<Socket> {
    let (descriptor, _) = read().filter(|(_, wanted)| wanted == role)?;
    // Another copy of this crate, in another library, may have taken it.
    // SAFETY: only reads the flags of a descriptor.
    if unsafe { libc::fcntl(descriptor, libc::F_GETFD) } & libc::FD_CLOEXEC != 0 {
        return None;
    }
    STAGE.compare_exchange(UNCLAIMED, CLAIMED, Ordering::Relaxed, Ordering::Relaxed).ok()?;
    // SAFETY: it is the socket that the host passed for this purpose, and only one caller gets here.
    let socket = unsafe { OwnedFd::from_raw_fd(descriptor) };
    fcntl_setfd(&socket, FdFlags::CLOEXEC).ok()?;
    Some(Socket(socket))
}

pub(super) fn mark_serving() {
    STAGE.store(SERVING, Ordering::Relaxed);
}

/// Whether a host is waiting for this process to serve.
pub(crate) fn is_starting() -> bool {
    match STAGE.load(Ordering::Relaxed) {
        UNCLAIMED => read().is_some(),
        stage => stage == CLAIMED,
    }
}
