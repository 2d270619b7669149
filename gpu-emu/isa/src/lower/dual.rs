//! VOPD: two instructions that both read their sources before either writes its result.

use offlane_arch::Instruction;

use super::builder::Builder;
use crate::ir::Operation;

impl Builder<'_> {
    pub(super) fn dual(&mut self) {
        let x = self.instruction;
        let Some(y) = x.dual.as_deref() else { return };
        let clobbers = |one: &Instruction, other: &Instruction| {
            other.src.iter().any(|source| source.source == one.dst.source)
        };
        if !clobbers(x, y) || !clobbers(y, x) {
            for instruction in if clobbers(x, y) { [y, x] } else { [x, y] } {
                self.instruction = instruction;
                self.arithmetic();
            }
            return;
        }
        let (dst, old, new) = (self.value(x.dst), self.temporary(1), self.temporary(1));
        self.push(Operation::Copy { dst: old, src: dst });
        self.arithmetic();
        self.push(Operation::Copy { dst: new, src: dst });
        self.write(x.dst, old);
        self.instruction = y;
        self.arithmetic();
        self.write(x.dst, new);
    }
}
