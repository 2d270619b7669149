//! Keeping the waves of a group nearly in step, in the kernels that lean on that.
//!
//! Shipped kernels let all waves read a variable in LDS and then let one overwrite it, with no barrier
//! between. That works on hardware, where the waves leave a barrier together. Here each wave runs from
//! one barrier to the next, since short turns are several times slower. So a kernel's code is searched
//! for that pattern, and only a kernel that has it gets short turns. A false match costs only time.

use std::num::NonZero;

use offlane_arch::{
    ControlOp, Flow, Format, Instruction, MemoryOp, Op, Operand, Register, ScalarOp, Text,
    VectorOp, decode_for,
};
use offlane_isa::{Dispatch, Quantum, RoundRobin, Schedule, Turn};

use crate::loader::Kernel;
use crate::memory::{Memory, Role};

/// The most instructions in a turn.
const LONGEST_TURN: u32 = 8;

/// The most loads that are remembered, which keeps the search linear.
const MOST_LOADS: usize = 64;

/// The waves take turns of a few instructions each.
pub(super) struct Lockstep {
    order: RoundRobin,
    instructions: NonZero<u32>,
}

impl Lockstep {
    pub(super) fn new(instructions: NonZero<u32>) -> Self {
        Self { order: RoundRobin::default(), instructions }
    }
}

impl Schedule for Lockstep {
    fn start(&mut self, group: u64) {
        self.order.start(group);
    }

    fn next(&mut self, ready: u32) -> Turn {
        Turn { quantum: Quantum::Instructions(self.instructions), ..self.order.next(ready) }
    }
}

/// The instructions in a turn, if this dispatch of `kernel` needs short turns.
pub(super) fn turn_length(
    kernel: &Kernel,
    dispatch: &Dispatch,
    memory: &Memory,
) -> Option<NonZero<u32>> {
    let launch = dispatch.launch();
    if launch.group_segment_size == 0 || dispatch.waves_per_group() == 1 {
        return None;
    }
    *kernel.turn_length.get_or_init(|| {
        let Role::Segment(segment) = &memory.find(kernel.entry)?.role else { return None };
        let bytes = segment.object.bytes_from(kernel.entry)?;
        let (target, wave_size) = (launch.target, kernel.abi.wave_size);
        search(Text { address: kernel.entry, bytes, target, wave_size })
    })
}

/// Reads the kernel that begins `text` in the order of its addresses, and follows no call.
fn search(text: Text<'_>) -> Option<NonZero<u32>> {
    let (mut search, mut offset, mut furthest_branch) = (Search::new(), 0, 0);
    while let Some(bytes) = text.bytes.get(offset..)
        && let Ok(instruction) = decode_for(bytes, text.target, text.wave_size)
    {
        let address = text.address + offset as u64;
        search.visit(&instruction);
        furthest_branch = furthest_branch.max(instruction.branch_target(address).unwrap_or(0));
        let ends = matches!(instruction.flow(address), Flow::End | Flow::Branch(_));
        if ends && furthest_branch <= address {
            break;
        }
        offset += instruction.size();
    }
    // Within one turn, no wave may get from before the load to beyond the store.
    NonZero::new((search.least_distance? / 2).clamp(1, LONGEST_TURN))
}

/// What is known of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// It may differ between work-items.
    Varying,
    Constant(u32),
    /// It is the same for the whole group. Equal numbers stand for equal values.
    Uniform(usize),
}

/// An address in LDS, as a value and an offset.
type Address = (Value, u32);

/// A load from a uniform address in LDS.
struct Load {
    address: Address,
    /// The counts of [`Search`] at that instruction.
    operations: u32,
    exec_writes: u32,
}

struct Search {
    /// By the index of each register.
    values: Vec<Value>,
    numbered: usize,
    /// How many instructions so far do some work, and how many of them write EXEC.
    operations: u32,
    exec_writes: u32,
    /// Those since the last barrier.
    loads: Vec<Load>,
    /// The fewest operations from such a load to a store that overwrites it.
    least_distance: Option<u32>,
}

impl Search {
    fn new() -> Self {
        let first = |index| match Register::at(index) {
            Some(register) if register.is_vector() => Value::Varying,
            _ => Value::Uniform(index),
        };
        Self {
            values: (0..Register::COUNT).map(first).collect(),
            numbered: Register::COUNT,
            operations: 0,
            exec_writes: 0,
            loads: Vec::new(),
            least_distance: None,
        }
    }

    fn visit(&mut self, instruction: &Instruction) {
        match instruction.op() {
            Op::Control(ControlOp::s_barrier) => return self.loads.clear(),
            Op::Control(_) => return,
            Op::Memory(operation) if instruction.opcode.format == Format::Ds => {
                self.access(operation, instruction)
            }
            _ => {}
        }
        self.operations += 1;
        let (result, writes) = (self.result(instruction), instruction.effects().writes);
        self.exec_writes += u32::from(writes.contains(Register::ExecLo));
        for register in writes.iter() {
            self.numbered += 1;
            self.values[register.index()] = result.unwrap_or(Value::Uniform(self.numbered));
        }
    }

    fn value(&self, operand: Operand) -> Value {
        match operand.register() {
            Some(register) => self.values[register.index()],
            None => Value::Constant(operand.constant().unwrap_or(0) as u32),
        }
    }

    /// What `instruction` writes. `None` is a uniform value that no register has had.
    fn result(&self, instruction: &Instruction) -> Option<Value> {
        use {ScalarOp::s_mov_b32, VectorOp::*};
        match instruction.op() {
            Op::Scalar(s_mov_b32) | Op::Vector(v_mov_b32) => Some(self.value(instruction.src[0])),
            Op::Vector(v_mbcnt_lo_u32_b32 | v_mbcnt_hi_u32_b32) => Some(Value::Varying),
            _ => instruction.src.iter().map(|&it| self.value(it)).find(|&it| it == Value::Varying),
        }
    }

    fn access(&mut self, operation: MemoryOp, instruction: &Instruction) {
        let offset = instruction.memory_fields().offset as u32;
        let (offsets, loads) = match operation {
            MemoryOp::Load { .. } => ([offset; 2], true),
            MemoryOp::Store { .. } => ([offset; 2], false),
            MemoryOp::Pair { size, stride, loads, .. } => {
                let unit = u32::from(size) * u32::from(stride);
                ([(offset & 0xff) * unit, (offset >> 8) * unit], loads)
            }
            _ => return,
        };
        for offset in offsets {
            let address = match self.value(instruction.memory_operands().addr) {
                Value::Varying => return,
                Value::Constant(base) => (Value::Constant(0), base.wrapping_add(offset)),
                uniform => (uniform, offset),
            };
            let Self { operations, exec_writes, .. } = *self;
            let earlier = self.loads.iter().position(|it| it.address == address);
            match earlier.map(|index| &self.loads[index]) {
                None if loads && self.loads.len() < MOST_LOADS => {
                    self.loads.push(Load { address, operations, exec_writes })
                }
                // Under the same EXEC, it is one work-item that updates its own variable.
                Some(load) if !loads && load.exec_writes != exec_writes => {
                    let distance = operations - load.operations;
                    self.least_distance =
                        Some(self.least_distance.unwrap_or(distance).min(distance));
                }
                _ => {}
            }
        }
    }
}
