//! Letting the host decide about signals that were meant for the whole job.
//!
//! `timeout` signals the whole process group, and systemd and Slurm signal every process. A device
//! cannot tell either from a `kill` of itself alone. So a signal from another process ends the
//! device only if it would end the host too. A host that handles the signal, perhaps to write a
//! checkpoint, keeps its device. The device stays in the host's process group, so job control and
//! the terminal treat both alike.
//!
//! These signals are handled rather than ignored or blocked, because a program that a kernel starts
//! would inherit either of those states. Everything that the handler calls is async-signal-safe.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::sync::OnceLock;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use super::fault;
use crate::signals;
use crate::wire::control::Setup;

/// Time for the host, which probably got the signal too, to die first, so that its exit status
/// names the signal.
const HEAD_START: Duration = Duration::from_millis(50);

static HOST: OnceLock<Host> = OnceLock::new();

struct Host {
    pid: u32,
    device: u32,
    /// The signals that the host handled, ignored or blocked when it started the device. They are
    /// remembered because a handler may remove itself when it runs.
    taken_at_start: u64,
    status: CString,
    wait_channel: CString,
}

pub(super) fn install(setup: &Setup) {
    let path = |name| CString::new(format!("/proc/{}/{name}", setup.host)).unwrap_or_default();
    HOST.get_or_init(|| Host {
        pid: setup.host,
        device: std::process::id(),
        taken_at_start: setup.host_signals,
        status: path("status"),
        wait_channel: path("wchan"),
    });
    for signal in signals::deadly() {
        let is_never_deadly = signal == libc::SIGPIPE || signals::FROM_TERMINAL.contains(&signal);
        // Keep a handler that a profiler or a language's runtime has already installed.
        if is_never_deadly || signals::has_default_action(signal) {
            fault::handle(signal, on_signal as *const () as usize);
        }
    }
    signals::mask(&signals::set(&[]));
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let Some(host) = HOST.get() else { return };
    // SAFETY: a plain integer, which is used only for the code that sets it.
    let sender = unsafe { info.si_pid() }.cast_unsigned();
    let is_ignored = match (signal, info.si_code) {
        (libc::SIGPIPE, _) => true,
        // A kernel has forked.
        _ if host.device != std::process::id() => false,
        _ if signals::FROM_TERMINAL.contains(&signal) => true,
        (_, libc::SI_USER) if sender != host.device => {
            host.takes(signal) || {
                std::thread::sleep(HEAD_START);
                host.takes(signal)
            }
        }
        // The job is running out of CPU time. The host is idle, so it would not get this signal
        // itself.
        (libc::SIGXCPU, libc::SI_KERNEL) if host.takes(signal) => {
            // SAFETY: the host is alive, since this process is.
            unsafe { libc::kill(host.pid.cast_signed(), signal) == 0 }
        }
        _ => false,
    };
    if !is_ignored {
        fault::on_signal(signal, info, context);
    }
}

impl Host {
    /// Whether the host would survive `signal`. If that cannot be found out, it is assumed to.
    fn takes(&self, signal: c_int) -> bool {
        let mut room = [0; 8192];
        let taken_now = read(&self.status, &mut room).and_then(taken_in).unwrap_or(u64::MAX);
        // While a thread is in `sigwait`, its mask does not show what it waits for.
        (self.taken_at_start | taken_now) & signals::bit(signal) != 0
            || read(&self.wait_channel, &mut room)
                .is_some_and(|name| name.windows(12).any(|part| part == b"sigtimedwait"))
    }
}

fn read<'a>(path: &CStr, room: &'a mut [u8]) -> Option<&'a [u8]> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let length = rustix::io::read(&file, &mut *room).ok()?;
    room.get(..length)
}

/// The signals that the text of a `/proc/PID/status` shows as blocked, ignored or caught.
fn taken_in(status: &[u8]) -> Option<u64> {
    let mask = |name: &[u8]| {
        let digits = status.split(|&byte| byte == b'\n').find_map(|it| it.strip_prefix(name))?;
        u64::from_str_radix(str::from_utf8(digits).ok()?.trim(), 16).ok()
    };
    Some(mask(b"SigBlk:")? | mask(b"SigIgn:")? | mask(b"SigCgt:")?)
}
