//! Lowers scalar floating-point instructions. They compute the same as the vector ones, so they run
//! as vector operations in lane 0.

use offlane_arch::Register;

use super::builder::Builder;
use crate::ir::{CrossLane, Operation, Value};

impl Builder<'_> {
    pub(super) fn uniform(&mut self) {
        let instruction = self.instruction;
        // EXEC may be a source, so it is read before it changes.
        let registers = [0, 1, 2].map(|index| {
            let (source, value) = (instruction.src[index], self.value(instruction.src[index]));
            let is_exec = matches!(source.register(), Some(Register::ExecLo | Register::ExecHi));
            if is_exec { self.saved(value) } else { value }
        });
        let flags =
            if instruction.dst.is_present() { Value::None } else { Value::of(Register::Scc, 1) };
        let result = self.in_lanes(1, |builder| {
            let src = [0, 1, 2].map(|index| builder.modified(registers[index], index));
            builder.operate(src, flags)
        });
        if instruction.dst.is_present() {
            let (dst, src) = (self.value(instruction.dst), [result, Value::None]);
            self.push(Operation::CrossLane {
                function: CrossLane::Read,
                dst,
                valid: Value::None,
                src,
            });
        }
    }
}
