//! The *finisher*: a process that completes the trace if its host cannot, after a crash, a kill or
//! Ctrl-C.
//!
//! It is a fork of the host that sleeps on a socket. It takes no lock except the allocator's, which
//! `fork` leaves usable, and it runs none of the host's destructors.

#![allow(unsafe_code)]

use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::net::{SendFlags, send};
use rustix::process::{Pid, WaitOptions, setsid, waitpid};

/// The host's end of the socket. If it is closed without a message, the finisher completes the
/// trace.
pub(crate) struct Finisher(UnixStream);

impl Finisher {
    /// `finish` may use only the descriptors that are `kept`.
    pub(crate) fn start(
        kept: &[RawFd],
        finish: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Self> {
        let (near, far) = UnixStream::pair()?;
        // Forking twice spares the host a child that it does not know of.
        // SAFETY: the child keeps to the rules above, and never returns.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: as above.
            0 => unsafe {
                // Ctrl-C must not reach it.
                let _ = setsid();
                if libc::fork() == 0 {
                    wait_for_host(far, kept, finish);
                }
                libc::_exit(0)
            },
            child => {
                let _ = rustix::io::retry_on_intr(|| {
                    waitpid(Pid::from_raw(child), WaitOptions::empty())
                });
                Ok(Self(near))
            }
        }
    }

    /// Says that the host has finished the trace itself.
    pub(crate) fn dismiss(&self) {
        let _ = send(&self.0, &[0], SendFlags::NOSIGNAL);
    }
}

fn wait_for_host(mut host: UnixStream, kept: &[RawFd], finish: impl FnOnce() -> io::Result<()>) {
    // Standard error stays open, so that whoever reads it to its end finds the trace complete.
    close_all_but(&[&[libc::STDERR_FILENO, host.as_raw_fd()], kept].concat());
    for signal in 1..libc::SIGRTMIN() {
        // SAFETY: the host's handlers must not run here, and the default action is always valid.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    if host.read_exact(&mut [0]).is_err() {
        // On failure the log stays, for the next session to pick up.
        let _ = finish();
    }
}

fn close_all_but(kept: &[RawFd]) {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| !kept.contains(descriptor)) {
        // SAFETY: its owner is in code that this process never returns to.
        unsafe { libc::close(descriptor) };
    }
}
