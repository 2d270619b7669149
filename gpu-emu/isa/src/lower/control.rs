//! Branches, calls, barriers, traps and the hardware registers.
//!
//! A function is lowered for one mode. An instruction that may change the mode is therefore
//! followed by a jump to the next instruction, which finds the translation for the new mode.

use offlane_arch::{
    ControlOp, HwReg, HwRegField, Message, Mode, Properties, Register, ScalarOp, Sel,
};

use super::builder::{Builder, M0};
use crate::fault::FaultKind;
use crate::ir::{Condition, Operation, Reg, Scalar, Value};
use crate::machine::{PRIVATE_APERTURE, SHARED_APERTURE};

/// `llvm.debugtrap`, which does nothing without a debugger.
const DEBUG_TRAP: u8 = 3;

/// The number of the barrier that every work-group has.
const GROUP_BARRIER: Value = Value::word_constant(u32::MAX);

const MODE: Value = Value::of(Register::Mode, 1);
const SCC: Value = Value::of(Register::Scc, 1);

/// The fields of M0 for VGPR indexing: the index, and an enable bit for each operand.
const GPR_INDEX: Sel = Sel::low(8);
const GPR_OPERANDS: Sel = Sel { shift: 12, width: 4 };

impl Builder<'_> {
    pub(super) fn control(&mut self, op: ControlOp) {
        use ControlOp::*;
        let instruction = self.instruction;
        let [a, b] = [0, 1].map(|index| self.value(instruction.src[index]));
        let (dst, field, next) =
            (self.value(instruction.dst), instruction.src[0].field(), self.next());
        let target = instruction.branch_target(self.address).unwrap_or_default();
        let (vcc, exec) = (self.mask(Register::VccLo), self.mask(Register::ExecLo));
        let branch = |condition| Operation::Branch { condition, target };
        let scalar = |function, a| Operation::Scalar { function, dst, src: [a, Value::None] };
        let operation = match op {
            s_branch => branch(Condition::Always),
            s_cbranch_scc0 => branch(Condition::Zero(SCC)),
            s_cbranch_scc1 => branch(Condition::NotZero(SCC)),
            s_cbranch_vccz => branch(Condition::Zero(vcc)),
            s_cbranch_vccnz => branch(Condition::NotZero(vcc)),
            s_cbranch_execz => branch(Condition::Zero(exec)),
            s_cbranch_execnz => branch(Condition::NotZero(exec)),

            s_getpc_b64 => scalar(Scalar::Op(ScalarOp::s_mov_b64), Value::pair_constant(next)),
            s_setpc_b64 => Operation::Jump { target: a },
            s_swappc_b64 => Operation::Call { target: a, dst, next },
            s_call_b64 => Operation::Call { target: Value::pair_constant(target), dst, next },
            s_cbranch_g_fork => Operation::Fork { taken: a, target: b, next },
            s_cbranch_i_fork => {
                Operation::Fork { taken: a, target: Value::pair_constant(target), next }
            }
            s_cbranch_join => Operation::Join { depth: a, next },

            s_barrier => Operation::Barrier,
            s_barrier_signal | s_barrier_signal_isfirst if a == GROUP_BARRIER => {
                Operation::SignalBarrier { tells_first: op == s_barrier_signal_isfirst }
            }
            s_barrier_wait if field as i16 == -1 => Operation::WaitBarrier,
            s_barrier_signal
            | s_barrier_signal_isfirst
            | s_barrier_wait
            | s_barrier_init
            | s_barrier_join
            | s_barrier_leave
            | s_get_barrier_state => return self.unsupported("named barriers"),
            s_sleep | s_sleep_var => Operation::Sleep,
            s_endpgm | s_endpgm_saved => Operation::End,
            s_setkill if field & 1 != 0 => Operation::End,
            s_trap if field as u8 != DEBUG_TRAP => {
                Operation::Fail(FaultKind::Trap { id: field as u8 })
            }
            s_sendmsg | s_sendmsg_rtn_b32 | s_sendmsg_rtn_b64 => {
                match Message::new(field, instruction.target.family) {
                    Message::Interrupt if op == s_sendmsg => Operation::Interrupt,
                    Message::DeallocVgprs if op == s_sendmsg => return,
                    Message::GetDoorbell => return self.copy_scalar(dst, Value::None),
                    Message::GetRealTime => {
                        let time = self.clock(true);
                        return self.copy_scalar(dst, time.part(0, dst.words()));
                    }
                    _ => return self.unsupported("the graphics pipeline or a trap handler"),
                }
            }

            s_getreg_b32 => self.read_hardware_register(HwRegField::new(field), dst),
            s_movrels_b32 | s_movrels_b64 => scalar(Scalar::ReadRelative, a),
            s_movreld_b32 | s_movreld_b64 => scalar(Scalar::WriteRelative, a),
            s_movrelsd_2_b32 => return self.move_scalar_relative(dst, a),
            s_round_mode | s_denorm_mode | s_setreg_b32 | s_setreg_imm32_b32 | s_setvskip
            | s_set_gpr_idx_on | s_set_gpr_idx_off | s_set_gpr_idx_idx | s_set_gpr_idx_mode => {
                return self.set_state(op, [a, b]);
            }

            s_setkill | s_trap => return,
            s_sethalt if field & 1 == 0 => return,
            s_sethalt | s_sendmsghalt => return self.unsupported("a debugger"),
            s_code_end => return self.unsupported("code after the end of the code"),
            s_subvector_loop_begin | s_subvector_loop_end => {
                return self.unsupported("sub-vector loops");
            }
            s_alloc_vgpr => return self.unsupported("dynamic allocation of registers"),
            _ => return self.unsupported("a trap handler"),
        };
        self.push(operation);
    }

    fn clock(&mut self, real_time: bool) -> Value {
        let dst = self.scalar_temporary(2);
        self.push(Operation::Clock { dst, real_time });
        dst
    }

    fn read_hardware_register(&mut self, field: HwRegField, dst: Value) -> Operation {
        let register = match field.register(self.instruction.target.family) {
            HwReg::Mode => MODE,
            HwReg::Status => {
                let masks = [Register::VccLo, Register::ExecLo].map(|it| self.mask(it));
                self.compute_scalar(Scalar::Status, 1, masks)
            }
            HwReg::HwId => Value::Registers { first: Reg::HW_ID, words: 1 },
            HwReg::ShMemBases => {
                Value::word_constant((SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48) as u32)
            }
            HwReg::Cycles(bits) => {
                let cycles = self.clock(false).part(0, 1);
                self.compute_scalar(Scalar::Extract(Sel::low(bits)), 1, [cycles, Value::None])
            }
            HwReg::CyclesHigh => self.clock(false).part(1, 1),
            HwReg::Other => Value::word_constant(0),
        };
        Operation::Scalar {
            function: Scalar::Extract(bits_of(field)),
            dst,
            src: [register, Value::None],
        }
    }

    fn set_state(&mut self, op: ControlOp, [a, b]: [Value; 2]) {
        use ControlOp::*;
        let mode_bit = |bit: u32| Sel { shift: bit.trailing_zeros() as u8, width: 1 };
        match op {
            s_setvskip => {
                let skips = self.compute_scalar(Scalar::Bit, 1, [a, b]);
                self.set_bits(MODE, mode_bit(Mode::VSKIP), skips);
            }
            s_set_gpr_idx_on => {
                self.set_bits(M0, GPR_INDEX, a);
                self.set_bits(M0, GPR_OPERANDS, b);
                self.set_bits(MODE, mode_bit(Mode::GPR_IDX_EN), Value::word_constant(1));
            }
            s_set_gpr_idx_off => {
                self.set_bits(MODE, mode_bit(Mode::GPR_IDX_EN), Value::word_constant(0))
            }
            s_round_mode => self.set_bits(MODE, Sel::low(4), a),
            s_denorm_mode => self.set_bits(MODE, Sel { shift: 4, width: 4 }, a),
            s_set_gpr_idx_idx => self.set_bits(M0, GPR_INDEX, a),
            s_set_gpr_idx_mode => self.set_bits(M0, GPR_OPERANDS, a),
            _ => {
                // The other registers are read-only, or record exceptions, which are not modelled.
                let field = HwRegField::new(self.instruction.src[0].field());
                if field.register(self.instruction.target.family) == HwReg::Mode {
                    self.set_bits(MODE, bits_of(field), b);
                }
            }
        }
        if self.instruction.opcode.is(Properties::RESUMES) {
            self.push(Operation::Jump { target: Value::pair_constant(self.next()) });
        }
    }

    fn set_bits(&mut self, dst: Value, sel: Sel, value: Value) {
        self.push(Operation::Scalar { function: Scalar::Insert(sel), dst, src: [value, dst] });
    }
}

fn bits_of(field: HwRegField) -> Sel {
    Sel { shift: field.offset, width: field.size.min(32 - field.offset) }
}
