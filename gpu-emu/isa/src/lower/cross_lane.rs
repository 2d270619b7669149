//! Instructions and encodings in which a lane reads another's register.

use offlane_arch::{CrossLaneOp, Dpp, DppCtrl, Format, Mode, Rounding, VectorOp};

use super::builder::Builder;
use crate::ir::{CrossLane, Lanewise, Operation, Scalar, Value};
use crate::lanes::LANES;

impl Builder<'_> {
    pub(super) fn cross_lane(&mut self, op: CrossLaneOp) {
        use CrossLaneOp::*;
        let instruction = self.instruction;
        if self.mode.has(Mode::GPR_IDX_EN) && instruction.opcode.format != Format::Ds {
            return self.refuse("indexing of its registers");
        }
        let src = [0, 1].map(|index| self.value(instruction.src[index]));
        let (dst, offset) =
            (self.value(instruction.dst), instruction.memory_fields().offset as u32);
        let function = match op {
            v_readfirstlane_b32 => CrossLane::ReadFirst,
            v_readlane_b32 => CrossLane::Read,
            v_writelane_b32 => CrossLane::Write,
            ds_swizzle_b32 => shuffle(|lane| Some(swizzled(offset, lane))),
            ds_permute_b32 => CrossLane::Permute(offset),
            ds_bpermute_b32 => CrossLane::BackPermute(offset),
            v_swap_b32 => {
                let saved = self.temporary(1);
                let copies = [(saved, dst), (dst, src[0]), (src[0], saved)];
                return copies
                    .into_iter()
                    .for_each(|(dst, src)| self.push(Operation::Copy { dst, src }));
            }
            v_permlane16_swap_b32 => return self.swap_rows(dst, src[0], 16),
            v_permlane32_swap_b32 => return self.swap_rows(dst, src[0], 32),
            _ => return self.refuse("a meaning"),
        };
        self.push(Operation::CrossLane { function, dst, valid: Value::None, src });
    }

    /// Exchanges the odd rows of `first` with the even rows of `second`, where both lanes are active.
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

    /// Shuffles a source, and turns off the lanes that DPP leaves out. Returns the source, and the old EXEC.
    pub(super) fn dpp(&mut self, source: Value, dpp: Dpp) -> (Value, Value) {
        let (dst, valid) = (self.temporary(source.words()), self.scalar_temporary(2));
        for word in 0..source.words() {
            let (function, src) =
                (shuffle(|lane| dpp_source(dpp.ctrl, lane)), [source.part(word, 1), Value::None]);
            self.push(Operation::CrossLane { function, dst: dst.part(word, 1), valid, src });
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

/// The lane that `ds_swizzle_b32` reads. Each half of a wave is on its own.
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
    }
}
