//! Instructions and encodings in which a lane reads another's register.

use offlane_arch::{
    CrossLaneOp, Dpp, DppCtrl, Encoding, Family, Format, Half, Mode, Rounding, Sel, VectorOp,
    WaveSize,
};

use super::builder::Builder;
use crate::ir::{CrossLane, Lanewise, Operation, Scalar, Value};
use crate::lanes::LANES;

impl Builder<'_> {
    pub(super) fn cross_lane(&mut self, op: CrossLaneOp) {
        use CrossLaneOp::*;
        let instruction = self.instruction;
        if self.mode.has(Mode::GPR_IDX_EN) && instruction.opcode.format != Format::Ds {
            return self.unsupported("indexing of its registers");
        }
        let mut src = [0, 1].map(|index| self.value(instruction.src[index]));
        let (dst, offset) =
            (self.value(instruction.dst), instruction.memory_fields().offset as u32);
        let function = match op {
            v_readfirstlane_b32 => CrossLane::ReadFirst,
            v_readlane_b32 => CrossLane::Read,
            v_writelane_b32 => CrossLane::Write,
            ds_swizzle_b32 => shuffle(|lane| Some(swizzled(offset, lane))),
            ds_permute_b32 | ds_bpermute_b32 => {
                let mut offset = offset;
                // These families permute each half of a wave of 64 separately.
                let is_halved = matches!(instruction.target.family, Family::Gfx10 | Family::Gfx11);
                if is_halved && instruction.wave_size == WaveSize::Wave64 {
                    src[0] = self.compute(
                        Lanewise::HalfAddress(std::mem::take(&mut offset)),
                        1,
                        &[src[0]],
                    );
                }
                if op == ds_permute_b32 {
                    CrossLane::Permute(offset)
                } else {
                    CrossLane::BackPermute(offset)
                }
            }
            ds_bpermute_fi_b32 => {
                let value =
                    self.in_lanes(u64::MAX, |it| it.exchange(CrossLane::BackPermute(offset), src));
                return self.write(instruction.dst, value);
            }
            v_permlane64_b32 if instruction.wave_size == WaveSize::Wave32 => return,
            v_permlane64_b32 => {
                let value =
                    self.in_lanes(u64::MAX, |it| it.exchange(shuffle(|lane| Some(lane ^ 32)), src));
                return self.write(instruction.dst, value);
            }
            v_permlane16_b32 | v_permlanex16_b32 | v_permlane16_var_b32 | v_permlanex16_var_b32 => {
                return self.permute_rows(op);
            }
            v_movreld_b32 | v_movrels_b32 | v_movrelsd_b32 | v_movrelsd_2_b32 | v_swaprel_b32 => {
                return self.move_relative(op);
            }
            v_swap_b16 => {
                let [first, second] = [instruction.dst, instruction.src[0]].map(|operand| {
                    let sel = Sel::from(operand.half.unwrap_or(Half::Low));
                    let register = self.value(operand);
                    (operand, register, sel, self.extract(register, sel, false))
                });
                for ((operand, register, sel, _), (.., half)) in [(first, second), (second, first)]
                {
                    let value = self.insert(half, sel, register);
                    self.write(operand, value);
                }
                return;
            }
            v_swap_b32 => {
                let saved = self.temporary(1);
                let copies = [(saved, dst), (dst, src[0]), (src[0], saved)];
                return copies
                    .into_iter()
                    .for_each(|(dst, src)| self.push(Operation::Copy { dst, src }));
            }
            v_permlane16_swap_b32 => return self.swap_rows(dst, src[0], 16),
            v_permlane32_swap_b32 => return self.swap_rows(dst, src[0], 32),
            _ => return self.unsupported("a meaning"),
        };
        self.push(Operation::CrossLane { function, dst, valid: Value::None, src });
    }

    /// Exchanges the odd rows of `first` with the even rows of `second`, where both lanes are
    /// active.
    fn swap_rows(&mut self, first: Value, second: Value, width: u8) {
        let shuffled = [(second, width), (first, 0)].map(|(source, row)| {
            let (dst, valid) = (self.temporary(1), self.scalar_temporary(2));
            let function = shuffle(|lane| (lane & width == row).then_some(lane ^ width));
            self.push(Operation::CrossLane { function, dst, valid, src: [source, Value::None] });
            (dst, valid)
        });
        for (dst, (new, mask)) in [first, second].into_iter().zip(shuffled) {
            let (op, rounding) = (VectorOp::v_cndmask_b32, Rounding::NearestEven);
            let (function, src) =
                (Lanewise::Op { op, rounding, saturate: false }, [dst, new, Value::None]);
            self.push(Operation::Lanewise { function, dst, flags: Value::None, src, mask });
        }
    }

    /// Adds a cross-lane operation, and returns the new temporary that holds its result.
    fn exchange(&mut self, function: CrossLane, src: [Value; 2]) -> Value {
        let dst = self.temporary(1);
        self.push(Operation::CrossLane { function, dst, valid: Value::None, src });
        dst
    }

    /// `v_permlane16_b32` and its relatives, whose `op_sel` holds DPP's `fi` and `bound_ctrl`.
    fn permute_rows(&mut self, op: CrossLaneOp) {
        let instruction = self.instruction;
        let [data, low, high] = [0, 1, 2].map(|index| self.value(instruction.src[index]));
        let other =
            matches!(op, CrossLaneOp::v_permlanex16_b32 | CrossLaneOp::v_permlanex16_var_b32);
        let is_packed = instruction.src[2].is_present();
        let columns = [low, if is_packed { high } else { low }];
        let address = self.compute(Lanewise::RowAddress { other, is_packed }, 1, &columns);
        let fetch =
            |builder: &mut Self, data| builder.exchange(CrossLane::BackPermute(0), [address, data]);
        let value = match instruction.encoding {
            Encoding::Vop3 { op_sel } if op_sel & 1 != 0 => {
                self.in_lanes(u64::MAX, |it| fetch(it, data))
            }
            Encoding::Vop3 { op_sel } if op_sel & 2 != 0 => fetch(self, data),
            _ => {
                let [valid, value] =
                    [Value::word_constant(u32::MAX), data].map(|it| fetch(self, it));
                let (op, rounding, old) =
                    (VectorOp::v_bfi_b32, Rounding::NearestEven, self.value(instruction.dst));
                self.compute(
                    Lanewise::Op { op, rounding, saturate: false },
                    1,
                    &[valid, value, old],
                )
            }
        };
        self.write(instruction.dst, value);
    }

    /// Shuffles a source, and turns off the lanes that DPP leaves out. Returns the source, and the
    /// old EXEC.
    pub(super) fn dpp(&mut self, source: Value, dpp: Dpp) -> (Value, Value) {
        let (dst, valid) = (self.temporary(source.words()), self.scalar_temporary(2));
        for word in 0..source.words() {
            let (function, src) =
                (shuffle(|lane| dpp_source(dpp.ctrl, lane)), [source.part(word, 1), Value::None]);
            let operation = Operation::CrossLane { function, dst: dst.part(word, 1), valid, src };
            if dpp.fi {
                self.in_lanes(u64::MAX, |it| it.push(operation))
            } else {
                self.push(operation)
            }
        }
        let is_enabled =
            |lane: &usize| dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 != 0;
        let enabled =
            Value::pair_constant((0..LANES).filter(is_enabled).map(|lane| 1 << lane).sum());
        let valid = if dpp.bound_ctrl { enabled } else { valid };
        (dst, self.compute_scalar(Scalar::NarrowExec, 2, [enabled, valid]))
    }
}

fn shuffle(source: impl Fn(u8) -> Option<u8>) -> CrossLane {
    CrossLane::Shuffle(Box::new(std::array::from_fn(|lane| source(lane as u8).unwrap_or(u8::MAX))))
}

/// The lane that `ds_swizzle_b32` reads. Each half of a wave is swizzled separately.
fn swizzled(pattern: u32, lane: u8) -> u8 {
    let [mask, second, third] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let (half, lane) = (lane & 32, u32::from(lane & 31));
    let source = match pattern {
        0xe000.. => lane.reverse_bits() >> 27 >> mask.count_ones() | lane & mask,
        0xc000.. => {
            lane & mask | (lane + if third & 1 == 0 { second } else { 32 - second }) & !mask
        }
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & mask | second) ^ third,
    };
    half | source as u8 & 31
}

fn dpp_source(ctrl: DppCtrl, lane: u8) -> Option<u8> {
    let (row, column) = (lane & !15, lane & 15);
    match ctrl {
        DppCtrl::QuadPerm(lanes) => Some(lane & !3 | lanes >> (2 * (lane & 3)) & 3),
        DppCtrl::RowShl(count) => (column + count < 16).then_some(lane + count),
        DppCtrl::RowShr(count) => Some(row + column.checked_sub(count)?),
        DppCtrl::RowRor(count) => Some(row | column.wrapping_sub(count) & 15),
        DppCtrl::WaveShl => (lane < 63).then_some(lane + 1),
        DppCtrl::WaveRol => Some((lane + 1) & 63),
        DppCtrl::WaveShr => lane.checked_sub(1),
        DppCtrl::WaveRor => Some(lane.wrapping_sub(1) & 63),
        DppCtrl::RowMirror => Some(lane ^ 15),
        DppCtrl::RowHalfMirror => Some(lane ^ 7),
        DppCtrl::RowBcast15 => row.checked_sub(1),
        DppCtrl::RowNewBcast(column) => Some(row | column),
        DppCtrl::RowBcast31 => (lane >= 32).then_some(31),
        DppCtrl::RowShare(source) => Some(row | source),
        DppCtrl::RowXmask(mask) => Some(lane ^ mask),
        DppCtrl::Dpp8(lanes) => Some(lane & !7 | (lanes >> (3 * (lane & 7))) as u8 & 7),
    }
}
