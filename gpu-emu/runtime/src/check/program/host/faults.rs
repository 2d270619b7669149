//! The signal handlers for the host's faults on protected pages. The faulting access always
//! continues afterwards.
//!
//! An access to a protected page outside the claimed bytes is harmless. It is *single-stepped*: its
//! page is unprotected for that one instruction, which runs with the trap flag set. Any other
//! signal is passed on unchanged.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use libc::{REG_EFL, REG_ERR, REG_RIP, siginfo_t, ucontext_t};
use offlane_os::signal::Chain;
use offlane_thread::OWN_STACK_BYTES;

use super::super::interpose::{inside, is_inside};
use super::super::{Gpus, Program};
use super::access::Access;
use super::trace;
use crate::threads;

/// A process may single-step this many harmless accesses, plus one for each call that protects
/// pages.
pub(super) const STEPS: i64 = 2048;

pub(super) const TRAP_FLAG: i64 = 1 << 8;
const SEGV_ACCERR: c_int = 2;
/// The bit of a page fault's error code that marks a write.
const WRITE: i64 = 2;

static FAULT: Chain = Chain::new(libc::SIGSEGV, on_fault);
static TRAP: Chain = Chain::new(libc::SIGTRAP, on_trap);

thread_local! {
    /// An address in each page that is unprotected for this thread's next instruction. Unused
    /// entries are zero.
    static OPENED: Cell<[u64; 4]> = const { Cell::new([0; 4]) };
    /// The value of `Protection::liftings` when this thread last faulted on a page that was not
    /// protected. If it has changed since, the page may have just been unprotected, so the access
    /// is retried.
    static LIFTINGS: Cell<u64> = const { Cell::new(0) };
}

/// Installs the handlers, and returns whether faults would reach them. The program may have
/// replaced them.
pub(super) fn are_handled() -> bool {
    [&FAULT, &TRAP].into_iter().all(|chain| {
        chain.install();
        chain.is_reachable()
    })
}

/// Runs `work` on a separate thread, because a signal handler's stack may be small.
pub(in super::super) fn aside(work: impl FnOnce() + Send) {
    let _ = offlane_thread::aside(c"offlane-explain", OWN_STACK_BYTES, || inside(work));
}

/// Runs the body of a handler, and says whether the signal was ours.
fn handle(body: impl FnOnce(&Program, &Gpus) -> bool) -> bool {
    // SAFETY: `__errno_location` returns a valid pointer to this thread's `errno`.
    let errno = unsafe { &mut *libc::__errno_location() };
    let before = *errno;
    let handle = || {
        Program::existing().zip(Gpus::current()).is_some_and(|(program, gpus)| body(program, &gpus))
    };
    let is_ours = inside(|| offlane_ffi::catch(handle));
    *errno = before;
    is_ours == Some(true)
}

extern "C" fn on_fault(_: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    // SAFETY: the field is a plain integer, which is used only if the CPU has raised the signal.
    let address = unsafe { info.si_addr() }.addr() as u64;
    let (registers, is_programs) =
        (&mut context.uc_mcontext.gregs, !is_inside() && !threads::is_ours());
    let access = Access {
        bytes: address..address.saturating_add(1),
        writes: registers[REG_ERR as usize] & WRITE != 0,
        position: registers[REG_RIP as usize] as u64,
        is_instruction: true,
    };
    let judge = |program: &Program, gpus: &Gpus| {
        let protection = &gpus.checks.memory.protection;
        let is_watched = protection.watches(&access.bytes);
        if !is_watched && protection.block_in(&access.bytes).is_none() {
            return LIFTINGS.replace(protection.liftings()) != protection.liftings();
        } else if !is_programs {
            let allocation = gpus.checks.memory.find(address);
            protection.lift(allocation.map_or(access.bytes.clone(), |it| it.start..it.end));
        } else if !is_watched {
            program.judge_device_pointer(gpus, &access);
        } else if !program.judge_race(gpus, &access) && may_step(program, address) {
            protection.step(address, true);
            registers[REG_EFL as usize] |= TRAP_FLAG;
        } else {
            protection.lift(access.bytes.clone());
        }
        true
    };
    if info.si_code != SEGV_ACCERR || !handle(judge) {
        FAULT.pass_on(info, context);
    }
}

/// Whether the access at `address` may be single-stepped. If so, its page is added to `OPENED`.
fn may_step(Program { watch, .. }: &Program, address: u64) -> bool {
    let mut opened = OPENED.get();
    let Some(place) = opened.iter_mut().find(|it| **it == 0) else { return false };
    let pay = |left: i64| (left > 0).then_some(left - 1);
    if watch.is_bounded && watch.steps.fetch_update(Relaxed, Relaxed, pay).is_err()
        || !TRAP.is_reachable()
    {
        return false;
    }
    *place = address;
    OPENED.set(opened);
    true
}

extern "C" fn on_trap(_: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    if info.si_code != libc::TRAP_TRACE || OPENED.get()[0] == 0 && !trace::is_on() {
        return TRAP.pass_on(info, context);
    }
    let (opened, registers) = (OPENED.take(), &mut context.uc_mcontext.gregs);
    let goes_on = handle(|program, gpus| {
        let opened = opened.into_iter().take_while(|&it| it != 0);
        opened.for_each(|address| gpus.checks.memory.protection.step(address, false));
        trace::step(program, gpus, registers)
    });
    if !goes_on {
        trace::stop();
        registers[REG_EFL as usize] &= !TRAP_FLAG;
    }
}
