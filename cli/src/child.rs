//! Running the program as a child. Signals that are sent to the command are forwarded to the child,
//! and the command ends as the child did.
//!
//! The command blocks signals and reads them, and installs no handlers. So the program starts with
//! the dispositions and the mask that the command was given. The command has one thread.

#![allow(unsafe_code)]

use std::io::{self, IsTerminal};
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use libc::{c_int, sigset_t};
use rustix::process::{
    DumpableBehavior, Signal, set_dumpable_behavior, set_parent_process_death_signal,
};

const PASSED_ON: [c_int; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
];

/// How often a [`Watcher`] may update the terminal.
const TICK: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 500_000_000 };

/// Is told of events while the program runs.
pub(crate) trait Watcher {
    /// Some time has passed, and the command is in the foreground of its terminal.
    fn tick(&mut self);

    /// A signal has asked the command to end. `pass_on` forwards that signal to the program.
    fn interrupted(&mut self, signal: offlane_report::Signal, pass_on: impl FnOnce());

    fn ended(&mut self);
}

/// Whether standard error is a terminal that can move its cursor.
pub(crate) fn has_terminal() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|it| it != "dumb")
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: a set is plain bits, and all zeros is the empty one.
    let mut set = unsafe { zeroed() };
    for signal in signals {
        // SAFETY: the set is valid, and a bad number is refused.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

/// Runs `command` to its end. The signals stay blocked, so that none cuts the trace short.
pub(crate) fn supervise(
    command: &mut Command,
    watcher: &mut impl Watcher,
) -> io::Result<ExitStatus> {
    let awaited = set_of(PASSED_ON.into_iter().chain([libc::SIGCHLD]));
    let mut old_mask = set_of([]);
    // SAFETY: the sets are valid. If SIGCHLD stayed ignored, the exit status would be lost.
    let old_action = unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut old_mask);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL)
    };
    // SAFETY: the closure makes only system calls, with values that the kernel gave us.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGCHLD, old_action);
            libc::sigprocmask(libc::SIG_SETMASK, &old_mask, null_mut());
            // SIGKILL cannot be forwarded, so the child is killed when the command dies.
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        })
    };
    let mut child = command.spawn()?;
    let pid = child.id().cast_signed();
    // SAFETY: neither call touches memory. A leader outside our pid namespace reads as 0, which
    // rustix's `getsid` cannot return.
    let leads_session = unsafe { libc::getsid(0) == libc::getpid() };
    let tick = if has_terminal() { &TICK } else { std::ptr::null() };
    loop {
        if let Some(status) = child.try_wait()? {
            watcher.ended();
            return Ok(status);
        }
        // SAFETY: the record is plain data, and the child has not been reaped, so the pid is its own.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            let signal = libc::sigtimedwait(&awaited, &mut info, tick);
            if signal < 0
                && libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp()
                && !tick.is_null()
            {
                watcher.tick();
            }
            // The terminal signals the whole group, except that a hang-up goes only to the leader.
            let only_ours = match info.si_code {
                libc::SI_KERNEL => {
                    signal == libc::SIGALRM || signal == libc::SIGHUP && leads_session
                }
                _ => info.si_pid() != pid,
            };
            let pass_on = || {
                if PASSED_ON.contains(&signal) && only_ours {
                    libc::kill(pid, signal);
                }
            };
            match signal {
                libc::SIGINT | libc::SIGTERM => {
                    watcher.interrupted(offlane_report::Signal::new(signal), pass_on)
                }
                _ => pass_on(),
            }
        }
    }
}

/// Dies of the same signal, or returns the same code.
pub(crate) fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or_default() as u8);
    };
    // A core dump of ours would replace the program's.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: the default action is always valid, and so is the set.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
    }
    // The first process of a container cannot signal itself.
    ExitCode::from(128 + signal as u8)
}
