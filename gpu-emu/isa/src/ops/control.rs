//! Branches, calls, barriers, traps and the hardware registers.
//!
//! Steps are translated for one mode, so whatever changes the mode goes on by a jump.

use super::{scalar_unit, translated};
use crate::instruction::Instruction;
use crate::lane::{Count, Counters, HardwareRegister, IndexMode, Label, Literal, Message};
use crate::opcode::Opcode;
use crate::step::{Outcome, Step, Stop};
use crate::translate::Builder;
use crate::wave::{EXEC, M0, Mode, VCC, Wave};
use crate::{FaultKind, PRIVATE_APERTURE, SHARED_APERTURE};

/// `llvm.debugtrap`, which does nothing without a debugger.
const DEBUG_TRAP: u8 = 3;

pub(super) const ROWS: &[Opcode] = scalar_unit! { |wave, step, bus|
    Sopp 2 s_branch(_: Label) [ENDS] { branch_if(true)? }
    Sopp 4 s_cbranch_scc0(_: Label) { branch_if(!wave.scc())? }
    Sopp 5 s_cbranch_scc1(_: Label) { branch_if(wave.scc())? }
    Sopp 6 s_cbranch_vccz(_: Label) { branch_if(wave.pair(VCC) == 0)? }
    Sopp 7 s_cbranch_vccnz(_: Label) { branch_if(wave.pair(VCC) != 0)? }
    Sopp 8 s_cbranch_execz(_: Label) { branch_if(wave.exec() == 0)? }
    Sopp 9 s_cbranch_execnz(_: Label) { branch_if(wave.exec() != 0)? }

    Sop1 28 s_getpc_b64() -> u64 { step.next() }
    Sop1 29 s_setpc_b64(target: u64) [ENDS NAMES_REGISTER] { jump(wave, target)? }
    Sop1 30 s_swappc_b64(target: u64) -> u64 [RESUMES] { call(wave, step, target)? }
    Sopk 21 s_call_b64(target: Label) -> u64 [RESUMES] { call(wave, step, target)? }
    Sop2 41 s_cbranch_g_fork(taken: u64, target: u64) [RESUMES] { fork(wave, step, taken, target)? }
    Sopk 16 s_cbranch_i_fork(taken: u64, target: Label) [RESUMES] { fork(wave, step, taken, target)? }
    Sop1 46 s_cbranch_join(depth: u32) [NAMES_REGISTER] { join(wave, depth)? }

    Sopp 10 s_barrier() { Err(Stop::Barrier)? }
    Sopp 14 s_sleep(_: Count) { Err(Stop::Sleep)? }
    Sopp 1 s_endpgm(_: Count) [ENDS] { Err(Stop::End)? }
    Sopp 27 s_endpgm_saved() [ENDS] { Err(Stop::End)? }
    Sopp 30 s_endpgm_ordered_ps_done() [ENDS] { Err(Stop::End)? }
    Sopp 11 s_setkill(kill: Count) { if kill & 1 != 0 { Err(Stop::End)? } }
    Sopp 18 s_trap(id: Count) { if id as u8 != DEBUG_TRAP { Err(bus.fail(FaultKind::Trap { id: id as u8 }))? } }

    Sopk 17 s_getreg_b32(field: HardwareRegister) -> u32 {
        let (shift, mask) = bits_of(field);
        (hardware_register(wave, field & 63) & mask) >> shift
    }
    Sopk 18 s_setreg_b32(field: HardwareRegister, value: u32) [RESUMES] { set_register(wave, step, field, value)? }
    Sopk 20 s_setreg_imm32_b32(field: HardwareRegister, value: Literal) [RESUMES] {
        set_register(wave, step, field, value)?
    }
    Sopc 16 s_setvskip(a: u32, b: u32) [RESUMES] {
        set_mode(wave, step, Mode::SKIPS_VECTORS, a.wrapping_shr(b) & 1 != 0)?
    }
    Sopc 17 s_set_gpr_idx_on(index: u32, operands: IndexMode) [RESUMES] {
        set_m0(wave, 0xf0ff, operands << 12 | index & 0xff);
        set_mode(wave, step, Mode::INDEXED, true)?
    }
    Sopp 28 s_set_gpr_idx_off() [RESUMES] { set_mode(wave, step, Mode::INDEXED, false)? }
    Sop1 50 s_set_gpr_idx_idx(index: u32) { set_m0(wave, 0xff, index) }
    Sopp 29 s_set_gpr_idx_mode(operands: IndexMode) { set_m0(wave, 0xf000, operands << 12) }
};

pub(super) const TRANSLATED: &[Opcode] = translated! {
    Sopp 12 s_waitcnt(Counters) = Builder::wait;
    // Nothing is timed.
    Sopp 0 s_nop(Count) = Builder::nothing;
    Sopp 3 s_wakeup() = Builder::nothing;
    Sopp 15 s_setprio(Count) = Builder::nothing;
    Sopp 19 s_icache_inv() = Builder::nothing;
    Sopp 20 s_incperflevel(Count) = Builder::nothing;
    Sopp 21 s_decperflevel(Count) = Builder::nothing;
    Sopp 22 s_ttracedata() = Builder::nothing;
    // These branch only for a debugger.
    Sopp 23 s_cbranch_cdbgsys(Label) = Builder::nothing;
    Sopp 24 s_cbranch_cdbguser(Label) = Builder::nothing;
    Sopp 25 s_cbranch_cdbgsys_or_user(Label) = Builder::nothing;
    Sopp 26 s_cbranch_cdbgsys_and_user(Label) = Builder::nothing;

    Sopp 16 s_sendmsg(Message) = send;
    Sopp 17 s_sendmsghalt(Message) = |builder, it| builder.refuse(it, "a debugger");
    Sopp 13 s_sethalt(Count) = halt;
    Sop1 31 s_rfe_b64(u64) [ENDS NAMES_REGISTER] = |builder, it| builder.refuse(it, "a trap handler");
    Sop2 43 s_rfe_restore_b64(u64, u32) [ENDS] = |builder, it| builder.refuse(it, "a trap handler");
};

fn branch_if(taken: bool) -> Outcome {
    if taken { Err(Stop::Branch) } else { Ok(()) }
}

fn jump<T>(wave: &mut Wave, target: u64) -> Outcome<T> {
    wave.jump = target;
    Err(Stop::Jump)
}

fn call(wave: &mut Wave, step: &Step, target: u64) -> Outcome<u64> {
    wave.set_pair(step.scalar_result, step.next());
    jump(wave, target)
}

/// Runs the smaller side first, and keeps the other in the first scalar registers.
fn fork(wave: &mut Wave, step: &Step, taken: u64, target: u64) -> Outcome {
    let (passed, failed) = ((taken & wave.exec(), target), (!taken & wave.exec(), step.next()));
    if failed.0 == 0 || passed.0 == 0 {
        return jump(wave, if failed.0 == 0 { target } else { step.next() });
    }
    let fails_first = failed.0.count_ones() < passed.0.count_ones();
    let (now, later) = if fails_first { (failed, passed) } else { (passed, failed) };
    let entry = 4 * (wave.mode.0 >> Mode::FORKS) as u8;
    wave.set_pair(entry, later.0);
    wave.set_pair(entry + 2, later.1);
    wave.mode.0 = wave.mode.0.wrapping_add(1 << Mode::FORKS);
    wave.set_pair(EXEC, now.0);
    jump(wave, now.1)
}

fn join(wave: &mut Wave, depth: u32) -> Outcome {
    if wave.mode.0 >> Mode::FORKS == depth {
        return Ok(());
    }
    wave.mode.0 = wave.mode.0.wrapping_sub(1 << Mode::FORKS);
    let entry = 4 * (wave.mode.0 >> Mode::FORKS) as u8;
    wave.set_pair(EXEC, wave.pair(entry));
    jump(wave, wave.pair(entry + 2))
}

const MODE: u32 = 1;
const STATUS: u32 = 2;
const HW_ID: u32 = 4;
const SH_MEM_BASES: u32 = 15;

/// Where a field begins, and its mask.
fn bits_of(field: u32) -> (u32, u32) {
    let shift = field >> 6 & 31;
    (shift, u32::MAX >> (31 - (field >> 11 & 31)) << shift)
}

fn hardware_register(wave: &Wave, id: u32) -> u32 {
    const VALID: u32 = 1 << 16;
    let is_empty = |register| u32::from(wave.pair(register) == 0);
    match id {
        MODE => wave.mode.0,
        STATUS => VALID | is_empty(VCC) << 10 | is_empty(EXEC) << 9 | u32::from(wave.scc()),
        // Waves take turns among four SIMDs.
        HW_ID => (wave.number % 4) << 4 | (wave.number / 4),
        SH_MEM_BASES => (SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48) as u32,
        _ => 0,
    }
}

/// The other registers are read-only, or record exceptions, which are not modelled.
fn set_register(wave: &mut Wave, step: &Step, field: u32, value: u32) -> Outcome {
    let (shift, mask) = bits_of(field);
    if field & 63 == MODE {
        wave.mode.0 = wave.mode.0 & !mask | value << shift & mask;
    }
    jump(wave, step.next())
}

fn set_mode(wave: &mut Wave, step: &Step, bit: u32, on: bool) -> Outcome {
    wave.mode.set(bit, on);
    jump(wave, step.next())
}

fn set_m0(wave: &mut Wave, mask: u32, bits: u32) {
    wave.set_word(M0, wave.word(M0) & !mask | bits & mask);
}

fn send(builder: &mut Builder, instruction: &Instruction) {
    const INTERRUPT: u64 = 1;
    if instruction.sources[0].constant().is_none_or(|message| message & 15 != INTERRUPT) {
        return builder.refuse(instruction, "the graphics pipeline or a trap handler");
    }
    builder.push_plain(|wave, _, bus| {
        bus.machine().interrupt(wave.word(M0));
        Ok(())
    });
}

fn halt(builder: &mut Builder, instruction: &Instruction) {
    if instruction.sources[0].constant().is_none_or(|halts| halts & 1 != 0) {
        builder.refuse(instruction, "a debugger");
    }
}
