//! Lowering, which turns instructions into operations of the IR.
//!
//! This is the only part of the executor that knows about encodings, and about how GPUs differ. An
//! instruction that is not emulated becomes an operation that faults, so it matters only if a wave
//! reaches it.

mod builder;
mod control;
mod cross_lane;
mod dual;
mod image;
mod indexed;
mod matrix;
mod memory;
mod packed;
mod uniform;
mod vector;
mod wave_sync;
mod wmma;

use builder::Builder;
use offlane_arch::{BasicBlock, ControlOp, Exit, Instruction, Mode, Op, Properties, Traits};

use crate::fault::FaultKind;
use crate::ir::{Block, Function, Operation, Scalar, Statement};

/// The bits of MODE that lowering depends on.
pub(crate) const MODE_BITS: u32 = Mode::FLOAT_MODE
    | Mode::DX10_CLAMP
    | Mode::IEEE
    | Mode::FP16_OVFL
    | Mode::GPR_IDX_EN
    | Mode::VSKIP;

pub(crate) fn lower(blocks: Vec<BasicBlock>, mode: Mode) -> Function {
    Function { blocks: blocks.into_iter().map(|it| block(it, mode)).collect() }
}

fn block(BasicBlock { address, instructions, exit }: BasicBlock, mode: Mode) -> Block {
    let mut statements = Vec::with_capacity(instructions.len());
    for (address, instruction) in &instructions {
        self::instruction(
            &mut Builder::new(&mut statements, *address, instruction, mode),
            instruction,
        );
    }
    let successor = if let Exit::FallsInto(next) = exit { Some(next) } else { None };
    let fault = match exit {
        Exit::Invalid(error) => Some(FaultKind::Instruction(error)),
        Exit::NoCode => Some(FaultKind::NoCode { address }),
        _ => None,
    };
    statements.extend(fault.map(|fault| Statement { address, operation: Operation::Fail(fault) }));
    Block { address, instructions, statements, successor }
}

fn instruction(builder: &mut Builder<'_>, instruction: &Instruction) {
    let opcode = instruction.opcode;
    let is_skipped = !opcode.format.is_scalar() && builder.mode.has(Mode::VSKIP);
    match opcode.op {
        Op::Control(op @ (ControlOp::ds_gws_init | ControlOp::ds_gws_barrier)) => {
            builder.wave_sync(op)
        }
        // Every access is complete when its operation is, so there is nothing to wait for.
        _ if is_skipped || opcode.is(Properties::HINT | Properties::WAITS) => {}
        _ if instruction.memory_fields().gds => builder.unsupported("the global data share"),
        Op::Scalar(op) => {
            let src = [0, 1].map(|index| builder.value(instruction.src[index]));
            let dst = builder.value(instruction.dst);
            builder.push(Operation::Scalar { function: Scalar::Op(op), dst, src });
        }
        Op::Vector(_) | Op::Compare(_) if opcode.has(Traits::UNIFORM) => builder.uniform(),
        Op::Vector(_) if instruction.dual.is_some() => builder.dual(),
        Op::Matrix(_) if instruction.target.family.is_rdna() => builder.wmma(),
        Op::Vector(_) | Op::Compare(_) | Op::Convert(_) => builder.arithmetic(),
        Op::Matrix(_) => builder.matrix(),

        Op::CrossLane(op) => builder.cross_lane(op),
        Op::Control(op) => builder.control(op),
        Op::Memory(op) => builder.memory(op),
        Op::Image(_) => builder.image(),
        Op::Graphics => builder.unsupported("the graphics pipeline"),
    }
}
