//! Lowers a CDNA matrix instruction, with its layout and its modifiers, to one product.

use offlane_arch::{
    Encoding, Features, MatrixFields, MatrixOp, Mode, NumberFormat, Operand, Place, Source, Traits,
    Type,
};

use super::builder::Builder;
use crate::ir::{Operation, Product, Value};

/// For each value of `blgp`, the group of 16 lanes of B that each group of 16 lanes reads.
const B_GROUPS: [[u8; 4]; 8] =
    [[0, 1, 2, 3], [0, 1, 0, 1], [2, 3, 2, 3], [1, 2, 3, 0], [0; 4], [1; 4], [2; 4], [3; 4]];

impl Builder<'_> {
    pub(super) fn matrix(&mut self) {
        let (instruction, target) = (self.instruction, self.instruction.target);
        let (Some(op), Encoding::Matrix(fields)) = (instruction.matrix(), instruction.encoding)
        else {
            return self.unsupported("a meaning");
        };
        if self.mode.has(Mode::GPR_IDX_EN) {
            return self.unsupported("indexing of its registers");
        }
        let MatrixFields { cbsz, abid, blgp, scales, .. } = fields;
        let [a, b, c, indices] = instruction.src.map(|operand| self.value(operand));
        let mut src = [a, b, c, indices, Value::None];
        let mut product = laid_out(op);
        if instruction.opcode.has(Traits::CHOOSES_FORMATS) {
            product.is_scaled = scales.is_some();
            for (index, scale) in scales.into_iter().flatten().enumerate() {
                src[3 + index] = self.value(Operand::new(scale.source, Type::B32));
                // If the scale is an inline float, its exponent field is used.
                product.shifts[index] =
                    if let Source::Float(_) = scale.source { 23 } else { 8 * scale.byte };
            }
        } else if op.is_sparse {
            // A register has room for several sets of indices.
            let set = if cbsz == 0 { u32::from(abid) } else { 0 };
            product.shifts[0] = (set * 2 * product.elements[0] % 32) as u8;
        } else if op.result == NumberFormat::F64 {
            product.negates =
                [0, 1, 2].map(|bit| target.has(Features::CDNA3) && blgp >> bit & 1 != 0);
        } else if 1 << cbsz > op.blocks || abid >> cbsz != 0 && cbsz != 0 {
            return self.unsupported("a block of A that it does not have");
        } else {
            // The A of one block is broadcast to its whole set of blocks.
            let shared = |block: u32| block >> cbsz << cbsz | u32::from(abid) & ((1 << cbsz) - 1);
            product.a = places(op, op.stored_k(), |block, k| op.column_of_a(shared(block), k));
            product.b_groups = B_GROUPS[usize::from(blgp)];
        }
        product.flushes = match op.a {
            NumberFormat::F32 => self.mode.flushes_sources(Type::F32),
            NumberFormat::F16 | NumberFormat::Bf16 => {
                target.has(Features::CDNA2) && !target.has(Features::CDNA3)
            }
            _ => false,
        };
        let dst = self.value(instruction.dst);
        self.push(Operation::Matrix { product: product.into(), dst, src });
    }
}

/// The product that has no modifiers.
pub(super) fn laid_out(op: MatrixOp) -> Product {
    Product {
        op,
        elements: op.elements(),
        a: places(op, op.stored_k(), |block, k| op.column_of_a(block, k)),
        b: places(op, op.k.into(), |block, k| op.row_of_b(block, k)),
        result: places(op, op.size.into(), |block, row| op.row_of_result(block, row)),
        b_groups: B_GROUPS[0],
        negates: [false; 3],
        flushes: false,
        shifts: [0; 2],
        is_scaled: false,
    }
}

fn places(op: MatrixOp, count: u32, place: impl Fn(u32, u32) -> Place) -> Vec<Place> {
    (0..u32::from(op.blocks) * count).map(|index| place(index / count, index % count)).collect()
}
