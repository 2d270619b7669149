//! Packed arithmetic on pairs of registers, which is one plain operation for each word.

use offlane_arch::{Op, Operand, VectorOp, Vop3p};

use super::builder::Builder;
use crate::ir::{Operation, Value};

impl Builder<'_> {
    /// `registers` are those of the sources.
    pub(super) fn packed_words(&mut self, vop3p: Vop3p, registers: [Value; 3]) {
        let dst = self.value(self.instruction.dst);
        let word = |op_sel: u8, index: usize| registers[index].part(op_sel >> index & 1, 1);
        if self.instruction.op() == Op::Vector(VectorOp::v_pk_mov_b32) {
            let pair = self
                .operate([word(vop3p.op_sel, 0), word(vop3p.op_sel, 1), Value::None], Value::None);
            return self.push(Operation::Copy { dst, src: pair });
        }
        let compute = |this: &mut Self, op_sel: u8, neg: u8| {
            let src = [0, 1, 2].map(|index| {
                let operand = this.instruction.src[index];
                let operand = Operand {
                    kind: operand.kind.element(),
                    words: 1,
                    neg: neg >> index & 1 != 0,
                    ..operand
                };
                this.signed_and_flushed(word(op_sel, index), operand)
            });
            this.operate(src, Value::None)
        };
        // If the upper result reads the lower word of the destination, write the lower result last.
        let must_wait = (0..3).any(|index| word(vop3p.op_sel_hi, index) == dst.part(0, 1));
        let low =
            Operation::Copy { dst: dst.part(0, 1), src: compute(self, vop3p.op_sel, vop3p.neg_lo) };
        if !must_wait {
            self.push(low.clone());
        }
        let high = compute(self, vop3p.op_sel_hi, vop3p.neg_hi);
        self.push(Operation::Copy { dst: dst.part(1, 1), src: high });
        if must_wait {
            self.push(low);
        }
    }
}
