//! The functions of the C library that need care while pages are protected.
//!
//! A system call on a protected page fails with `EFAULT` instead of raising a signal. So the buffer
//! of such a function is checked like any other access, and is unprotected before the call.

use std::sync::atomic::Ordering::SeqCst;

use super::super::interpose::Invocation;
use super::super::{Gpus, Program};
use super::access::Access;
use crate::threads;

enum Effect {
    /// The function uses the buffer in the argument `start`. Its length is the product of the
    /// arguments in `length`.
    Buffer {
        start: usize,
        length: &'static [usize],
        writes: bool,
    },
    /// The function may use any memory.
    Any,
    SetsHandler,
    SetsMask,
}

fn effect(name: &str) -> Option<Effect> {
    let buffer = |start, length, writes| Effect::Buffer { start, length, writes };
    Some(match name {
        "read" | "pread" | "pread64" | "recv" | "recvfrom" | "__read_chk" => buffer(1, &[2], true),
        "write" | "pwrite" | "pwrite64" | "send" | "sendto" => buffer(1, &[2], false),
        "fread" | "fread_unlocked" => buffer(0, &[1, 2], true),
        "__fread_chk" => buffer(0, &[2, 3], true),
        "fwrite" | "fwrite_unlocked" => buffer(0, &[1, 2], false),
        "readv" | "writev" | "recvmsg" | "sendmsg" | "fork" => Effect::Any,
        "sigaction" | "signal" => Effect::SetsHandler,
        "sigprocmask" | "pthread_sigmask" => Effect::SetsMask,
        _ => return None,
    })
}

pub(in super::super) fn is_system_function(name: &str) -> bool {
    effect(name).is_some()
}

pub(in super::super) fn before_system_function(name: &str, arguments: &Invocation<'_>) {
    let effect = effect(name);
    if let Some(Effect::SetsMask) = effect {
        return keep_faults_unblocked(arguments);
    }
    let Some((program, gpus)) = Program::existing().and_then(|it| Some((it, Gpus::current()?)))
    else {
        return;
    };
    let protection = &gpus.checks.memory.protection;
    match effect {
        Some(Effect::Buffer { start, length, writes }) => {
            let length = length.iter().map(|&at| arguments.word(at)).fold(1, u64::saturating_mul);
            let bytes = arguments.word(start)..arguments.word(start).saturating_add(length);
            let access = Access {
                bytes,
                writes,
                position: arguments.return_slot().1,
                is_instruction: false,
            };
            if length > 0 && !threads::is_ours() {
                program.judge_device_pointer(&gpus, &access);
                if program.watch.has_claims.load(SeqCst) {
                    program.judge_race(&gpus, &access);
                }
            }
            protection.lift(access.bytes);
        }
        Some(Effect::Any) => protection.lift_watched(),
        // From now on, a fault may go to the program's own handler, so stop protecting pages.
        Some(Effect::SetsHandler) if matches!(arguments.int(0), libc::SIGSEGV | libc::SIGTRAP) => {
            protection.lift_all();
        }
        _ => {}
    }
}

/// Removes `SIGSEGV` from a set of signals that the program blocks. Linux kills a process whose
/// thread faults while that signal is blocked, so no program can depend on blocking it.
fn keep_faults_unblocked(arguments: &Invocation<'_>) {
    const FAULT: u64 = 1 << (libc::SIGSEGV - 1);
    if let Some(first) = arguments.pointee(1, 0)
        && first & FAULT != 0
        && arguments.int(0) != libc::SIG_UNBLOCK
    {
        // Linux has 64 signals, and the rest of a set is unused.
        let mut set = [0; size_of::<libc::sigset_t>() / 8];
        set[0] = first & !FAULT;
        arguments.call_original_with(1, &set);
    }
}
