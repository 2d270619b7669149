//! Optimisation passes over the IR of a function.
//!
//! No pass moves a register's read or write to another instruction, so a wave's registers are
//! correct between any two instructions.

use offlane_arch::VectorOp;

use crate::ir::{Access, Block, Function, Lanewise, Operation, Reg, Value};

pub(crate) fn optimise(function: &mut Function) {
    for block in &mut function.blocks {
        narrow_shifts(block);
        coalesce_copies(block);
        join_barriers(block);
    }
}

/// Replaces a 64-bit shift by a constant from 1 to 31, which most address calculations have, with a
/// cheaper operation on 32-bit words.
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

/// If an operation's result is a temporary that the next statement copies, makes the operation
/// write the copy's destination directly. This is valid because lowering never reads a temporary
/// after copying it.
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

/// Merges a barrier signal and the wait that directly follows it, so that the wave is stopped only
/// once.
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
