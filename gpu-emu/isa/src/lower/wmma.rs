//! RDNA's matrix instructions: one product, with their modifiers as operations around it.

use offlane_arch::{Encoding, Layout, NumberFormat, Rounding, VectorOp, Vop3p};

use super::builder::Builder;
use super::matrix::laid_out;
use crate::ir::{Lanewise, Operation, Value};

impl Builder<'_> {
    pub(super) fn wmma(&mut self) {
        let instruction = self.instruction;
        let (Some(op), Encoding::Vop3p(Vop3p { op_sel, neg_lo, neg_hi, .. })) =
            (instruction.matrix(), instruction.encoding)
        else {
            return self.unsupported("a meaning");
        };
        let [mut a, mut b, mut c, indices] = instruction.src.map(|operand| self.value(operand));
        let (dst, mut product) = (self.value(instruction.dst), laid_out(op));
        if op.result != NumberFormat::I32 {
            for (factor, bit) in [(&mut a, 1), (&mut b, 2)] {
                let signs = u32::from(neg_lo & bit != 0) << 15 | u32::from(neg_hi & bit != 0) << 31;
                if signs != 0 {
                    *factor = self.each_word(
                        VectorOp::v_xor_b32,
                        [*factor, Value::word_constant(signs), Value::None],
                        None,
                    );
                }
            }
            // For the sums, `neg_hi` means `abs`.
            let signs = if op.result.bits() == 16 { 0x8000_8000 } else { 1 << 31 };
            if let (true, Value::Constant { bits, .. }) = (neg_hi & 4 != 0, &mut c) {
                *bits &= u64::from(!signs);
            } else if neg_hi & 4 != 0 {
                c = self.each_word(
                    VectorOp::v_and_b32,
                    [c, Value::word_constant(!signs), Value::None],
                    None,
                );
            }
            product.negates[2] = neg_lo & 4 != 0;
        }
        let fills_halves = op.layout == Layout::WmmaGfx11 && op.result.bits() == 16;
        if op.is_sparse {
            product.shifts[0] = op_sel * 2 * product.elements[0] as u8;
        } else if fills_halves {
            product.result.iter_mut().for_each(|place| place.element += u32::from(op_sel >> 2));
        }
        let result =
            if fills_halves || instruction.clamp { self.temporary(dst.words()) } else { dst };
        // The products alone cannot overflow, so only adding the sums saturates.
        let sums = if instruction.clamp { Value::word_constant(0) } else { c };
        self.push(Operation::Matrix {
            product: product.into(),
            dst: result,
            src: [a, b, sums, indices, Value::None],
        });
        if instruction.clamp {
            let sums = self.each_word(VectorOp::v_add_i32, [result, c, Value::None], None);
            self.each_word(VectorOp::v_mov_b32, [sums, Value::None, Value::None], Some(dst));
        } else if fills_halves {
            let half = Value::word_constant(0xffff << (4 * op_sel));
            self.each_word(VectorOp::v_bfi_b32, [half, result, dst], Some(dst));
        }
    }

    /// Applies `op` to each word of the sources, in all lanes. A constant source is used for every
    /// word, and integers saturate. The result goes to `dst`, or else to new temporaries.
    fn each_word(&mut self, op: VectorOp, sources: [Value; 3], dst: Option<Value>) -> Value {
        let words = sources.into_iter().map(Value::words).max().unwrap_or(0);
        let dst = dst.unwrap_or_else(|| self.temporary(words));
        let function = Lanewise::Op { op, rounding: Rounding::NearestEven, saturate: true };
        self.in_lanes(u64::MAX, |builder| {
            for word in 0..words {
                let src = sources.map(|it| if it.is_vector() { it.part(word, 1) } else { it });
                builder.push(Operation::Lanewise {
                    function,
                    dst: dst.part(word, 1),
                    flags: Value::None,
                    src,
                    mask: Value::None,
                });
            }
        });
        dst
    }
}
