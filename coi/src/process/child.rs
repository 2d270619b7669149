//! Starting, killing and reaping the operating system's process.
//!
//! `std::process` can pass a descriptor only by forking, which is slow from a large parent. A pidfd
//! is used where there is one, but only [`Child::end_children`] depends on it.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use offlane_report::Signal;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, WaitId, WaitIdOptions};

use super::descriptors::{self, Inherited};
use crate::{Exit, descendants, signals};

/// What to run.
pub(super) struct Command {
    /// It is looked for in `PATH` if it has no slash.
    pub(super) program: CString,
    /// The name that it is given, and then its arguments.
    pub(super) words: Vec<CString>,
    pub(super) environment: Vec<CString>,
    /// Signals that start out blocked. Every other one starts as in a new shell.
    pub(super) blocked: Vec<c_int>,
    pub(super) descriptors: Inherited,
}

#[derive(Default)]
pub(super) struct Child(Mutex<ChildState>);

#[derive(Default)]
struct ChildState {
    /// The id is held only until it is reaped, so a reused one is never signalled.
    process: Option<(Pid, Option<OwnedFd>)>,
    /// A kill has been requested. A very short start timeout can expire before there is a process
    /// to kill.
    is_killed: bool,
    /// The programs that it was running when it was asked to shut down.
    children: Vec<(Pid, OwnedFd)>,
}

impl ChildState {
    fn kill(&mut self) {
        self.is_killed = true;
        let Some((pid, pidfd)) = &self.process else { return };
        let stop = |pidfd| process::pidfd_send_signal(pidfd, process::Signal::STOP);
        // If somebody else has reaped it, the children are another process's.
        if descendants::has_children(*pid) && pidfd.as_ref().map(stop) != Some(Err(Errno::SRCH)) {
            descendants::kill(*pid);
        }
        match pidfd.as_ref().map(|pidfd| process::pidfd_send_signal(pidfd, process::Signal::KILL)) {
            // If somebody else has reaped it, its number may be another process's by now.
            Some(Ok(()) | Err(Errno::SRCH)) => {}
            // An error here means that it is dead already.
            _ => _ = process::kill_process(*pid, process::Signal::KILL),
        }
    }
}

impl Child {
    /// Starts `command`, which inherits `descriptor` under the same number.
    pub(super) fn start(&self, command: &Command, descriptor: BorrowedFd<'_>) -> io::Result<Pid> {
        let mut state = self.0.lock();
        let pid = spawn(command, descriptor)?;
        state.process = Some((pid, process::pidfd_open(pid, PidfdFlags::empty()).ok()));
        if state.is_killed {
            state.kill();
        }
        Ok(pid)
    }

    /// Kills the process and its descendants, now or as soon as it has been started.
    pub(super) fn kill(&self) {
        self.0.lock().kill();
    }

    /// Remembers the process's children, which cannot be found once it has exited.
    pub(super) fn note_children(&self) {
        let ChildState { process: Some((pid, _)), children, .. } = &mut *self.0.lock() else {
            return;
        };
        let mut opened = Vec::new();
        descendants::for_each_child(*pid, &mut |child| {
            opened.extend(process::pidfd_open(child, PidfdFlags::empty()).map(|it| (child, it)));
        });
        // An id that is not listed any more may have been reused before it was opened.
        if !opened.is_empty() {
            descendants::for_each_child(*pid, &mut |child| {
                children.extend(opened.extract_if(.., |(other, _)| *other == child));
            });
        }
    }

    /// After the process has ended: gives the [noted](Self::note_children) children `grace` in which
    /// to finish, and then kills them with their descendants. Returns the ids of those that it killed.
    pub(super) fn end_children(&self, grace: Duration) -> Vec<Pid> {
        let (children, start) = (std::mem::take(&mut self.0.lock().children), Instant::now());
        let mut killed = Vec::new();
        for (child, pidfd) in children {
            let ended = retry_on_intr(|| {
                let left = Timespec::try_from(grace.saturating_sub(start.elapsed())).ok();
                poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], left.as_ref())
            });
            if ended == Ok(0) && process::pidfd_send_signal(&pidfd, process::Signal::STOP).is_ok() {
                descendants::kill(child);
                let _ = process::pidfd_send_signal(&pidfd, process::Signal::KILL);
                killed.push(child);
            }
        }
        killed
    }

    /// Blocks until the process ends, and reaps it.
    pub(super) fn reap(&self, pid: Pid) -> Exit {
        let wait = |options| {
            retry_on_intr(|| process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | options))
        };
        // This returns at the right time even if the status has gone to somebody else.
        let status = wait(WaitIdOptions::NOWAIT).ok().flatten();
        let pidfd = self.0.lock().process.take().and_then(|(_, pidfd)| pidfd);
        let Some(status) = status else {
            return pidfd.and_then(|pidfd| status_from(&pidfd)).unwrap_or(Exit::Unknown);
        };
        let _ = wait(WaitIdOptions::NOHANG);
        let signal = status.terminating_signal().map(|number| Exit::Signal(Signal::new(number)));
        signal.or(status.exit_status().map(Exit::Code)).unwrap_or(Exit::Unknown)
    }
}

/// Undoes `setarch -R`, or a debugger's equivalent, for the programs that this thread starts.
pub(super) fn randomise_addresses() {
    const QUERY: libc::c_ulong = 0xffff_ffff;
    // SAFETY: the flag is read only by `exec`.
    unsafe {
        if let persona @ 0.. = libc::personality(QUERY) {
            libc::personality((persona & !libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
        }
    }
}

/// Since Linux 6.15, a pidfd remembers the status of a process that has been reaped.
fn status_from(pidfd: &OwnedFd) -> Option<Exit> {
    // SAFETY: the struct is integers, for which zeros are valid.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    // The reaper records the status a moment after it wakes us.
    for _ in 0..100 {
        info.mask = libc::PIDFD_INFO_EXIT.into();
        // SAFETY: the request writes one `pidfd_info`, whose size is part of its number.
        if unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) } != 0 {
            return None;
        }
        if info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0 {
            return Some(match info.exit_code {
                status if libc::WIFEXITED(status) => Exit::Code(libc::WEXITSTATUS(status)),
                status => Exit::Signal(Signal::new(libc::WTERMSIG(status))),
            });
        }
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
    None
}

fn spawn(command: &Command, descriptor: BorrowedFd<'_>) -> io::Result<Pid> {
    let pointers = |strings: &[CString]| -> Vec<*mut c_char> {
        strings
            .iter()
            .map(|string| string.as_ptr().cast_mut())
            .chain([std::ptr::null_mut()])
            .collect()
    };
    let (words, environment) = (pointers(&command.words), pointers(&command.environment));
    let (mut actions, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
    let mut pid = 0;
    // SAFETY: both objects are initialised first, which cannot fail in glibc, and destroyed last.
    // Both lists end in null, and point to strings that outlive the call and are not written.
    let status = unsafe {
        libc::posix_spawn_file_actions_init(actions);
        libc::posix_spawnattr_init(attributes);
        libc::posix_spawnattr_setsigdefault(attributes, &signals::all());
        libc::posix_spawnattr_setsigmask(attributes, &signals::set(&command.blocked));
        libc::posix_spawnattr_setflags(
            attributes,
            (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as _,
        );
        let mut status =
            descriptors::pass_only(actions, descriptor.as_raw_fd(), &command.descriptors);
        if status == 0 {
            status = libc::posix_spawnp(
                &mut pid,
                command.program.as_ptr(),
                actions,
                attributes,
                words.as_ptr(),
                environment.as_ptr(),
            );
        }
        libc::posix_spawnattr_destroy(attributes);
        libc::posix_spawn_file_actions_destroy(actions);
        status
    };
    Pid::from_raw(pid).filter(|_| status == 0).ok_or_else(|| io::Error::from_raw_os_error(status))
}

#[test]
fn only_a_kill_before_the_start_is_made_up_for() {
    use std::os::fd::AsFd;
    for (is_killed, expected) in
        [(true, Exit::Signal(Signal::new(libc::SIGKILL))), (false, Exit::Code(0))]
    {
        let words = [c"sleep", if is_killed { c"60" } else { c"0.01" }].map(CString::from).into();
        let (environment, blocked, descriptors) = Default::default();
        let command =
            Command { program: c"sleep".into(), words, environment, blocked, descriptors };
        let child = Child::default();
        if is_killed {
            child.kill();
        }
        let pid = child.start(&command, io::stderr().as_fd()).unwrap();
        assert_eq!(child.reap(pid), expected);
    }
}
