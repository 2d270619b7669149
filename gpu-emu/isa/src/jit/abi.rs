//! The interface between compiled code and Rust: the use of the host's registers, the memory that
//! compiled code may touch, and the calls in both directions.
//!
//! Compiled code returns the index of the step at which the interpreter is to go on.

#![allow(unsafe_code)]

use std::any::Any;
use std::arch::asm;
use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use iced_x86::{MemoryOperand, Register};

use super::assembler::at;
use crate::ir::Reg;
use crate::machine::Span;
use crate::memory::{Base, Bus};
use crate::state::{Outcome, Slot, WORKSPACE_SIZE, Wave};
use crate::step::{Step, detail};

pub(super) const CONTEXT: Register = Register::RBX;
/// The number of the row's first lane.
pub(super) const LANE: Register = Register::R12;
pub(super) const WAVE: Register = Register::R13;
/// The active lanes of this row and of those after it, from bit 0 on.
pub(super) const LANES_LEFT: Register = Register::R14;
pub(super) const WORKSPACE: Register = Register::R15;

/// With AVX-512, the row's active lanes and its inactive ones.
pub(super) const ACTIVE_MASK: Register = Register::K7;
pub(super) const INACTIVE_MASK: Register = Register::K6;
/// The vector registers that any node may overwrite.
pub(super) const SCRATCH: [u8; 2] = [0, 1];
/// With AVX2, this vector register has all ones in the row's active lanes.
pub(super) const ACTIVE: u8 = 2;
pub(super) const FIRST_ALLOCATED: u8 = 3;

/// The layout of the *workspace*, which is compiled code's own memory in each wave. It holds the
/// offsets and the items of an access that goes lane by lane, the saved EXEC, the variables of a
/// row loop, and spilled rows.
pub(super) const OFFSETS: i32 = 0;
pub(super) const ITEMS: i32 = 64;
pub(super) const SAVED_EXEC: i32 = ITEMS + 256;
pub(super) const VARIABLES: std::ops::Range<i32> = SAVED_EXEC + 8..8192;
pub(super) const SPILLS: std::ops::Range<i32> = VARIABLES.end..WORKSPACE_SIZE as i32;

/// The offsets of the fields of a [`Context`], a [`Span`] and a [`Base`].
pub(super) const HINTS: i32 = offset_of!(Context<'_, '_>, hints) as i32;
pub(super) const SUMS: i32 = offset_of!(Context<'_, '_>, sums) as i32;
pub(super) const BUS: i32 = offset_of!(Context<'_, '_>, bus) as i32;
pub(super) const BRANCHES: i32 = offset_of!(Context<'_, '_>, branches) as i32;
pub(super) const START: i32 = offset_of!(Span, start) as i32;
pub(super) const END: i32 = offset_of!(Span, end) as i32;
pub(super) const WRITABLE: i32 = offset_of!(Span, writable) as i32;
pub(super) const ORIGIN: i32 = offset_of!(Base, origin) as i32;
pub(super) const LIMIT: i32 = offset_of!(Base, limit) as i32;

/// The scalar register with this index.
pub(super) fn scalar(register: u8) -> MemoryOperand {
    at(WAVE, Wave::SCALARS_OFFSET as i32 + 4 * i32::from(register))
}

/// The pointer to a vector register or temporary.
pub(super) fn vector_pointer(reg: Reg) -> MemoryOperand {
    assert!(reg.is_vector(), "only those may be written");
    at(WAVE, (Wave::TABLE_OFFSET + size_of::<usize>() * Slot::of(reg).index()) as i32)
}

/// What compiled code needs besides its wave, for one call.
pub(super) struct Context<'a, 'b> {
    /// The address of the array of spans that accesses have last used.
    hints: usize,
    /// The address of the counters' sums.
    sums: usize,
    branches: u32,
    outcome: Outcome,
    bus: &'a mut Bus<'b>,
    steps: &'a [Step],
    /// A panic cannot unwind through compiled code, so it is stored here and resumed by `enter`.
    panic: Option<Box<dyn Any + Send>>,
}

/// Runs compiled code. Returns the step at which the code left off. If that step stopped the wave,
/// the outcome says why.
///
/// # Safety
///
/// `code` must be the start of a compiled segment that is still mapped. It must have been compiled
/// from `steps`, for this CPU, and for the size of `wave`.
#[inline(always)]
pub(super) unsafe fn enter(
    code: usize,
    steps: &[Step],
    wave: &mut Wave,
    bus: &mut Bus<'_>,
    branches: &mut u32,
) -> (usize, Outcome) {
    let (hints, sums, outcome, panic) = (bus.hints_address(), bus.sums_address(), Ok(()), None);
    let mut context = Context { hints, sums, branches: *branches, outcome, bus, steps, panic };
    let next: u32;
    // SAFETY: compiled code uses the registers as this module defines, and follows the System V
    // calling convention. It touches only the wave's registers and workspace, the plain fields of
    // the context, the bus and its sums, and bytes that it has checked to lie in a span of the bus.
    // All of those are borrowed here. The push also aligns the stack for the code's own calls.
    unsafe {
        asm!(
            "push rbx",
            "mov rbx, rdi",
            "call rax",
            "pop rbx",
            "vzeroupper",
            inout("rax") code => _,
            lateout("edx") next,
            in("rdi") &raw mut context,
            in("r15") wave.vectors.workspace(),
            in("r13") wave,
            out("r12") _,
            out("r14") _,
            clobber_abi("sysv64"),
        );
    }
    if let Some(payload) = context.panic {
        resume_unwind(payload);
    }
    *branches = context.branches;
    (next as usize, context.outcome)
}

/// Interprets the steps `first..end`. Returns the index of the step that stopped the wave, or -1 if
/// none did.
pub(super) extern "sysv64" fn interpret(
    context: &mut Context<'_, '_>,
    wave: &mut Wave,
    first: u32,
    end: u32,
) -> i32 {
    let Context { outcome, bus, steps, panic, .. } = context;
    let stopped = catch_unwind(AssertUnwindSafe(|| {
        (first..end).find(|&index| {
            *outcome = steps[index as usize].run(wave, bus);
            outcome.is_err()
        })
    }));
    let stopped = stopped.unwrap_or_else(|payload| {
        *panic = Some(payload);
        Some(first)
    });
    stopped.map_or(-1, |index| index as i32)
}

/// Like `interpret`, for a bail-out in the middle of a row loop. Temporaries keep the values that
/// the earlier rows have put in them.
pub(super) extern "sysv64" fn take_over(
    context: &mut Context<'_, '_>,
    wave: &mut Wave,
    first: u32,
    end: u32,
) -> i32 {
    wave.vectors.keep_inactive_temporaries(true);
    let stopped = interpret(context, wave, first, end);
    wave.vectors.keep_inactive_temporaries(false);
    stopped
}

/// Finds the [`Base`] of the access at `step`. Returns false unless the access is of the expected
/// kind: private memory with `IS_PRIVATE`, and otherwise a raw buffer.
pub(super) extern "sysv64" fn find_base<const IS_PRIVATE: bool>(
    context: &mut Context<'_, '_>,
    wave: &mut Wave,
    step: u32,
    base: &mut Base,
) -> bool {
    let spec = detail!(context.steps[step as usize], Access(spec) => spec);
    let found =
        if IS_PRIVATE { Base::private(wave, spec, context.bus) } else { Base::raw(wave, spec) };
    found.map(|found| *base = found).is_some()
}
