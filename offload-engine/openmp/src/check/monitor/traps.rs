//! The handlers for the monitored thread's faults and system calls.
//!
//! Whatever they do not understand *pauses* the monitor: the keys come off, and the thread repeats its
//! instruction as if there were no monitor. So the program's own signal calls, threads and children
//! never meet a trap. The monitor resumes at the thread's next directive or wait, or when a call that starts
//! a thread or installs a handler returns.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use offlane_os::maps;
use offlane_os::signal::Chain;
use offlane_report::findings::LoadedFile;
use offlane_thread::{OWN_STACK_BYTES, aside};

use super::state::{self, Monitor};
use super::thread::{self, ThreadId};
use super::{Inside, signal_calls};
use crate::check::detour::{self, keeping_errno};
use crate::check::host::{fault, private_heap};
use crate::check::x86_64::filter::{self, Data, Shape};
use crate::check::x86_64::keys::Keys;
use crate::check::x86_64::{LoadUse, Thread, Touch};

/// `SYS_USER_DISPATCH`: syscall user dispatch has raised the signal.
const DISPATCHED: c_int = 2;

/// The system calls that the monitor stays on for, besides those whose pointers the filter's table knows.
const PLAIN_CALLS: [i64; 20] = [
    libc::SYS_brk,
    libc::SYS_close,
    libc::SYS_dup,
    libc::SYS_dup2,
    libc::SYS_fdatasync,
    libc::SYS_fsync,
    libc::SYS_flock,
    libc::SYS_ftruncate,
    libc::SYS_geteuid,
    libc::SYS_getpid,
    libc::SYS_getppid,
    libc::SYS_getuid,
    libc::SYS_socket,
    libc::SYS_gettid,
    libc::SYS_lseek,
    libc::SYS_madvise,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_munmap,
    libc::SYS_sched_yield,
];

/// The calls with which a process may be about to end. `abort` starts with the first.
const LAST_CALLS: [i64; 5] = [
    libc::SYS_rt_sigprocmask,
    libc::SYS_exit_group,
    libc::SYS_kill,
    libc::SYS_tgkill,
    libc::SYS_execve,
];

/// Before such a call, the thread waits so long for findings that are still undecided.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// The addresses of this library's code.
static OWN_CODE: LazyLock<Range<u64>> = LazyLock::new(|| {
    let maps = maps::read_own().unwrap_or_default();
    let mut mappings = maps::parse(&maps).map(|mapping| mapping.addresses);
    mappings.find(|it| it.contains(&(install as *const () as u64))).unwrap_or_default()
});

static CALLS: Chain = Chain::new(libc::SIGSYS, on_call);

/// It goes in front of a handler that the program has installed since its first offload.
static LATE_FAULTS: Chain = Chain::new(libc::SIGSEGV, on_late_fault);

/// Installs the handlers. Returns whether both of their signals would reach them on this thread.
pub(super) fn install() -> bool {
    signal_calls::hide(libc::SIGSYS, on_call, || CALLS.install());
    let has_faults = fault::gets_segmentation_faults() || {
        signal_calls::hide(libc::SIGSEGV, on_late_fault, || LATE_FAULTS.install());
        LATE_FAULTS.is_reachable()
    };
    has_faults
        && CALLS.is_reachable()
        && [libc::SIGSEGV, libc::SIGSYS].into_iter().all(restore_flags)
}

/// A program that puts our handler back with `signal` drops the flags that the handler needs.
fn restore_flags(signal: c_int) -> bool {
    const NEEDED: c_int = libc::SA_SIGINFO | libc::SA_ONSTACK;
    // SAFETY: zeros are a valid action. The signal's handler is ours, and was installed with these flags.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        let is_intact = action.sa_flags & (NEEDED | libc::SA_RESETHAND) == NEEDED;
        action.sa_flags = action.sa_flags & !libc::SA_RESETHAND | NEEDED;
        is_intact || libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    }
}

extern "C" fn on_late_fault(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    if !resolve_fault(info, &mut Thread(context)) {
        LATE_FAULTS.pass_on(info, context);
    }
}

/// Deals with a `SIGSEGV` or a `SIGBUS`. Returns whether one of our keys caused it, so that the thread can go on.
pub(in crate::check) fn resolve_fault(info: &libc::siginfo_t, thread: &mut Thread<'_>) -> bool {
    let Some(keys) = Keys::get() else { return false };
    keys.allow();
    let is_ours = keys.have_caused(info);
    if !thread::is_monitored() {
        // This is a handler of the program's, which has started with every key denied.
        if is_ours {
            keys.allow_in(thread);
        }
        return is_ours;
    }
    // SAFETY: the field is a plain integer.
    let (address, position) = (unsafe { info.si_addr() }.addr() as u64, thread.position());
    handle(keys, thread, |monitor, thread| {
        let id = ThreadId::current();
        if !is_ours {
            thread.leave_host_stub();
            return None;
        }
        let faulted = thread.instruction(address)?;
        for touch in faulted.all_touches(thread) {
            monitor.check(id, position, &touch, || faulted.load_use());
        }
        // The way into and out of this library is free, so that findings do not depend on how it was built.
        if !OWN_CODE.contains(&position) {
            monitor.charge(id, Some(address), 1);
        }
        update_keys(monitor, keys, id)?;
        faulted.step_with_keys(thread, keys, address, |bytes| monitor.is_watched(id, bytes))
    });
    submit_reports(|| !is_in_system_library(position));
    is_ours
}

extern "C" fn on_call(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let Some(keys) = Keys::get().filter(|_| info.si_code == DISPATCHED) else {
        return CALLS.pass_on(info, context);
    };
    keys.allow();
    let thread = &mut Thread(context);
    let ((number, arguments), position) = (thread.system_call(), thread.position());
    let has_stepped = handle(keys, thread, |monitor, thread| {
        let id = ThreadId::current();
        match filter::usage(number).map(|usage| usage.data) {
            Some(Some(Data { shape: Shape::Buffer(index), writes }))
                if number != libc::SYS_sched_getaffinity =>
            {
                let bytes = arguments[index]..arguments[index].saturating_add(arguments[index + 1]);
                let touch = Touch { bytes, reads: !writes, writes, is_exact: true };
                monitor.check(id, position, &touch, || LoadUse::Copied);
            }
            Some(Some(Data { shape: Shape::Vectors | Shape::Message, writes: true })) => {
                return None;
            }
            None if !PLAIN_CALLS.contains(&number) => return None,
            _ => {}
        }
        monitor.charge(id, None, 1);
        update_keys(monitor, keys, id)?;
        thread.step_system_call(keys)
    });
    if !has_stepped {
        // `pthread_create` starts by blocking signals.
        if number == libc::SYS_rt_sigaction
            || number == libc::SYS_rt_sigprocmask && arguments[0] as c_int == libc::SIG_BLOCK
        {
            keeping_errno(|| private_heap::during(|| resume_after_library_call(position)));
        }
        thread.repeat_system_call();
    }
    let is_last = LAST_CALLS.contains(&number);
    if is_last {
        let start = Instant::now();
        while state::with(|monitor| monitor.is_undecided()) && start.elapsed() < LAST_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    submit_reports(|| is_last || [libc::SYS_read, libc::SYS_write].contains(&number));
}

/// If the system call at `position` is the C library's, has the monitor resume when that returns to its caller.
fn resume_after_library_call(position: u64) {
    let mut has_passed = false;
    let is_caller = |address: usize| {
        has_passed |= address as u64 == position;
        has_passed && !is_in_system_library(address as u64)
    };
    // Otherwise the thread's next directive reports why it cannot be monitored.
    let resume = |_| _ = (thread::tolerates_handlers() && install()).then(Inside::call);
    if is_in_system_library(position) {
        detour::on_return_to(is_caller, (resume, 0));
    }
}

/// Runs `step`, and pauses the monitor if that returns `None`. Returns whether the monitor is still on.
fn handle(
    keys: &Keys,
    thread: &mut Thread<'_>,
    step: impl FnOnce(&mut Monitor, &mut Thread<'_>) -> Option<()>,
) -> bool {
    thread::select(false);
    keeping_errno(|| {
        state::with(|monitor| {
            let has_stepped = step(monitor, thread).is_some();
            if !has_stepped {
                monitor.stale.values_mut().for_each(|watch| watch.expect_unseen_writes());
                monitor.release(keys);
                keys.allow_in(thread);
                thread::disarm();
            }
            has_stepped
        })
    })
}

/// Takes the keys off the pages that no longer need them. Returns `None` if none is left.
fn update_keys(monitor: &mut Monitor, keys: &Keys, thread: ThreadId) -> Option<()> {
    if monitor.must_shrink {
        let wanted = Some(monitor.wanted(thread)).filter(|it| !it.is_empty())?;
        monitor.set_keys(keys, thread, wanted);
    }
    Some(())
}

/// Reports at once if that `is_safe`, since the program may never call this library again.
fn submit_reports(is_safe: impl FnOnce() -> bool) {
    keeping_errno(|| {
        if state::with(|monitor| !monitor.reports.is_empty()) && private_heap::during(is_safe) {
            let _ = aside(c"offlane-explain", OWN_STACK_BYTES, state::submit_reports);
        }
    });
}

/// Whether the code at `position` is in the C library, the allocator or the dynamic linker, and so may hold their locks.
fn is_in_system_library(position: u64) -> bool {
    let allocator = LoadedFile::holding(libc::malloc as *const () as u64);
    LoadedFile::holding(position).is_none_or(|file| {
        Some(&file) == allocator.as_ref() || file.is_named("libc.so") || file.is_named("ld-")
    })
}
