//! RDNA's relative moves, whose registers are indexed by M0.

use offlane_arch::{CrossLaneOp, Sel};

use super::builder::{Builder, M0};
use crate::ir::{Indexed, Operation, Scalar, Value};

/// The fields of M0 for instructions that have separate indices for the source and the destination.
const SOURCE: Sel = Sel::low(10);
const DESTINATION: Sel = Sel { shift: 16, width: 10 };

impl Builder<'_> {
    pub(super) fn move_relative(&mut self, op: CrossLaneOp) {
        use CrossLaneOp::*;
        let instruction = self.instruction;
        if instruction.dpp().is_some()
            || matches!(instruction.encoding, offlane_arch::Encoding::Sdwa(_))
        {
            return self.unsupported("indexing together with DPP or SDWA");
        }
        let (dst, src) = (self.value(instruction.dst), self.value(instruction.src[0]));
        let [first, second] = [(); 2].map(|()| self.temporary(1));
        let read = |dst, src| Operation::Indexed { side: Indexed::Src, operand: None, dst, src };
        let write = |dst, src| Operation::Indexed { side: Indexed::Dst, operand: None, dst, src };
        match op {
            v_movreld_b32 => self.push(write(dst, src)),
            v_movrels_b32 => self.push(read(dst, src)),
            v_movrelsd_b32 => {
                [read(first, src), write(dst, first)].into_iter().for_each(|it| self.push(it))
            }
            v_movrelsd_2_b32 => {
                self.by_field(SOURCE, read(first, src));
                self.by_field(DESTINATION, write(dst, first));
            }
            _ => {
                self.by_field(SOURCE, read(first, src));
                self.by_field(DESTINATION, read(second, dst));
                self.by_field(DESTINATION, write(dst, first));
                self.by_field(SOURCE, write(src, second));
            }
        }
    }

    pub(super) fn move_scalar_relative(&mut self, dst: Value, src: Value) {
        let scalar =
            |function, dst, src| Operation::Scalar { function, dst, src: [src, Value::None] };
        let mut value = src;
        if src.first().is_some() {
            value = self.scalar_temporary(1);
            self.by_field(SOURCE, scalar(Scalar::ReadRelative, value, src));
        }
        self.by_field(DESTINATION, scalar(Scalar::WriteRelative, dst, value));
    }

    /// Does `operation` while M0 holds only one of its fields.
    fn by_field(&mut self, field: Sel, operation: Operation) {
        let whole = self.saved(M0);
        self.push(Operation::Scalar {
            function: Scalar::Extract(field),
            dst: M0,
            src: [M0, Value::None],
        });
        self.push(operation);
        self.copy_scalar(M0, whole);
    }
}
