//! Hiding a device from the host's own calls of `wait`.
//!
//! A program that reaps children until none is left would wait for the device for ever. `wait`
//! ignores a child that sends no signal when it ends, but `exec` resets that property, so the
//! device cannot be such a child itself. Instead its parent is one, which is called the *reaper*.
//! The reaper shares the host's memory and descriptors, and does the work of the thread that
//! created it while that thread sleeps.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};

const STACK_BYTES: usize = 128 << 10;

unsafe extern "C" {
    /// `clone`, by the name that sanitizers do not take for a fork.
    fn __clone(
        body: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
    ) -> c_int;
}

#[repr(align(16))]
struct Stack(#[expect(dead_code, reason = "only the reaper uses it")] [u8; STACK_BYTES]);

/// Runs `work` in a reaper process, which dies with this thread. If none can be made, runs it here.
/// Returns `None` if the reaper was killed.
///
/// The thread must have blocked its signals.
pub(super) fn run<T>(work: impl FnOnce() -> T) -> Option<T> {
    extern "C" fn enter(body: *mut c_void) -> c_int {
        // SAFETY: this is the closure from below, whose thread sleeps until this process has ended.
        let body = unsafe { &mut *body.cast::<&mut dyn FnMut()>() };
        catch_unwind(AssertUnwindSafe(body)).is_err().into()
    }
    // Valgrind stops a program that makes such a process.
    if offlane_settings::involves_valgrind() {
        return Some(work());
    }
    let (host, mut work, mut result) = (process::getpid(), Some(work), None);
    let mut body: &mut dyn FnMut() = &mut || {
        let is_tied = process::set_parent_process_death_signal(Some(Signal::KILL)).is_ok();
        if is_tied && process::getppid() == Some(host) {
            // SAFETY: the handlers are this process's own copy. If the host ignores the signal, the
            // device's status would be lost.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
            result = work.take().map(|work| work());
        }
    };
    let mut stack = MaybeUninit::<Stack>::uninit();
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS;
    // SAFETY: the stack and the closure outlast the reaper. It also uses this thread's local
    // variables, which is sound because the wait below is a bare system call that touches none.
    let reaper =
        unsafe { __clone(enter, stack.as_mut_ptr().add(1).cast(), flags, (&raw mut body).cast()) };
    if let Some(reaper) = Pid::from_raw(reaper.max(0)) {
        let without_signal = WaitOptions::from_bits_retain(libc::__WCLONE.cast_unsigned());
        let _ = retry_on_intr(|| process::waitpid(Some(reaper), without_signal));
    }
    result.or_else(|| work.map(|work| work()))
}
