//! Making a function cheaper to run.
//!
//! No pass moves work on registers to another instruction, so they are right between any two.

use offlane_arch::VectorOp;

use crate::ir::{Access, Block, Function, Lanewise, Operation, Reg, Value};

pub(crate) fn optimise(function: &mut Function) {
    for block in &mut function.blocks {
        narrow_shifts(block);
        coalesce_copies(block);
        join_barriers(block);
    }
}

/// A shift of a pair by 1 to 31 bits, as in most addresses, needs no 64-bit lanes.
fn narrow_shifts(block: &mut Block) {
    for statement in &mut block.statements {
        if let Operation::Lanewise { function, src, .. } = &mut statement.operation
            && let Lanewise::Op { op: VectorOp::v_lshlrev_b64, .. } = function
            && let [Value::Constant { bits: count @ 1..32, .. }, pair, _] = *src
        {
            (*function, *src) =
                (Lanewise::ShiftPairLeft(count as u8), [pair, Value::None, Value::None]);
        }
    }
}

/// An operation whose temporary is copied at once writes the copy's registers itself. Lowering reads
/// no temporary after it has been copied.
fn coalesce_copies(block: &mut Block) {
    block.statements.dedup_by(|copy, earlier| {
        let Operation::Copy { dst: registers, src } = copy.operation else { return false };
        let (Operation::Lanewise { dst, .. } | Operation::Access(Access { dst, .. })) =
            &mut earlier.operation
        else {
            return false;
        };
        let is_fresh = *dst == src && src.first().is_some_and(Reg::is_temporary);
        if is_fresh {
            *dst = registers;
        }
        is_fresh
    });
}

/// A wave that signals the barrier and at once waits for it need not be stopped twice.
fn join_barriers(block: &mut Block) {
    block.statements.dedup_by(|wait, signal| {
        let is_whole = wait.operation == Operation::WaitBarrier
            && signal.operation == Operation::SignalBarrier { tells_first: false };
        if is_whole {
            signal.operation = Operation::Barrier;
        }
        is_whole
    });
}
