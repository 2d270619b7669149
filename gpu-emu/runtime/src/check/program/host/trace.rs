//! Single-steps the host's first instructions after a call, to check accesses to pages that cannot
//! be protected.
//!
//! Outstanding work may use part of a page that also holds the stack, a lock or a file's buffer.
//! System calls would fail if that page were protected, so the instructions after the call are
//! decoded instead. The trace ends at the first system call, because that call might block
//! `SIGTRAP`.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::LazyLock;

use iced_x86::{
    Decoder, DecoderOptions, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, Register,
};
use libc::*;
use parking_lot::Mutex;

use super::super::{Gpus, Program, interpose, x86};
use super::access::Access;
use super::faults::TRAP_FLAG;
use crate::memory::GRANULE;

/// A step takes microseconds, so a trace has at most `LENGTH` instructions, and only the first
/// `VISITS` calls from each site are traced.
const LENGTH: u32 = 1024;
pub(super) const VISITS: u64 = 2;

/// The general registers of a signal's context, in the order of their numbers.
const GENERAL: [c_int; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
    REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
];

/// The factory is created and warmed up before the first step, so that a step never allocates. The
/// traced code may be `malloc` itself.
static FACTORY: LazyLock<Mutex<InstructionInfoFactory>> = LazyLock::new(|| {
    let mut factory = InstructionInfoFactory::new();
    let _ = factory.info(&Decoder::new(64, &[0xa4], DecoderOptions::NONE).decode());
    Mutex::new(factory)
});

thread_local! {
    static IS_REQUESTED: Cell<bool> = const { Cell::new(false) };
    /// How many more instructions are followed.
    static LEFT: Cell<u32> = const { Cell::new(0) };
}

/// Asks for a trace, which begins when the hook returns.
pub(super) fn request() {
    LazyLock::force(&FACTORY);
    IS_REQUESTED.set(true);
}

#[inline(always)]
pub(super) fn start_if_requested() {
    if IS_REQUESTED.take() {
        LEFT.set(LENGTH);
        // SAFETY: the handler of the traps is in place, and the stack is left as it was.
        unsafe { std::arch::asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG) };
    }
}

pub(super) fn is_on() -> bool {
    LEFT.get() > 0
}

pub(super) fn stop() {
    LEFT.set(0);
}

/// Checks the instruction that a thread with these `registers` is about to run. Returns whether to
/// continue the trace.
pub(super) fn step(program: &Program, gpus: &Gpus, registers: &[greg_t]) -> bool {
    let position = registers[REG_RIP as usize] as u64;
    LEFT.set(LEFT.get().saturating_sub(1));
    if !is_on() || position == interpose::address_of_hook() {
        return false;
    }
    let decode = |length: u64| {
        let start = std::ptr::with_exposed_provenance(position as usize);
        // SAFETY: the bytes are mapped, because they are either in the instruction's own page, or
        // in a next page into which the instruction extends.
        let code = unsafe { std::slice::from_raw_parts(start, length.min(15) as usize) };
        Some(Decoder::with_ip(64, code, position, DecoderOptions::NONE).decode())
            .filter(|it| !it.is_invalid())
    };
    let in_page = GRANULE - position % GRANULE;
    let instruction = decode(in_page).or_else(|| decode(15));
    let Some(instruction) = instruction.filter(|it| it.mnemonic() != Mnemonic::Syscall) else {
        return false;
    };

    let value = |register: Register, _, _| match register {
        Register::FS | Register::GS => None,
        _ if register.is_segment_register() => Some(0),
        _ => register
            .is_gpr()
            .then(|| registers[GENERAL[register.full_register().number()] as usize] as u64),
    };
    let mut factory = FACTORY.lock();
    let info = factory.info_options(&instruction, InstructionInfoOptions::NO_REGISTER_USAGE);
    for used in
        info.used_memory().iter().filter(|it| x86::reads(it.access()) || x86::writes(it.access()))
    {
        // Only the first byte counts, since the C library reads whole vectors around a string.
        if let Some(address) = used.virtual_address(0, value) {
            let (bytes, writes) = (address..address.saturating_add(1), x86::writes(used.access()));
            program.judge_race(gpus, &Access { bytes, writes, position, is_instruction: true });
        }
    }
    true
}
