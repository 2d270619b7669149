//! Keeping the waves of a group nearly in step, in the kernels that rely on that.
//!
//! Some real kernels let all waves read one word of LDS and then let a few lanes overwrite it, with
//! no barrier between. That works on hardware, where the waves leave a barrier together. The
//! emulator normally runs one wave all the way to the next barrier, since short turns are several
//! times slower. So each kernel's code is searched for that pattern, and only a kernel that has it
//! gets short turns. A false match costs only time.

use std::collections::BTreeMap;
use std::num::NonZero;

use offlane_arch::{
    ControlOp, Flow, Format, Instruction, MemoryOp, Op, Operand, Properties, Register, ScalarOp,
    Text, VectorOp, decode_for,
};
use offlane_isa::{Dispatch, Quantum, RoundRobin, Schedule, Turn};

use crate::loader::Kernel;
use crate::memory::{Memory, Role};

/// The most instructions in a turn.
const LONGEST_TURN: u32 = 32;

/// The most loads that are remembered, which keeps the search linear.
const MOST_LOADS: usize = 16;

/// A schedule in which the waves take turns of a few instructions each.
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

/// Scans the kernel at the start of `text` in address order, without following calls.
fn search(text: Text<'_>) -> Option<NonZero<u32>> {
    let mut search = Search::default();
    search.pass(text);
    // A load near the end of a loop may meet a store near its beginning.
    if !search.branched.is_empty() {
        search.pass(text);
    }
    // Within one turn, no wave may get from before the load to beyond the store.
    NonZero::new((search.least_distance? / 2).clamp(1, LONGEST_TURN))
}

/// What is known of a register, or of an address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Constant(u32),
    /// It is the same for the whole group.
    Uniform,
    /// It may differ between work-items.
    Varying,
}

/// A load from a uniform address in LDS, which no barrier has followed yet.
#[derive(Clone, Copy)]
struct Load {
    address: Value,
    /// The fewest instructions since then that do some work.
    age: u32,
    /// Until EXEC changes, a store comes from the same work-items that made the load.
    has_exec_changed: bool,
}

#[derive(Default)]
struct Search {
    /// By the index of each register.
    values: Vec<Value>,
    loads: Vec<Load>,
    /// For each branch target, the loads that were pending at the branches to it.
    branched: BTreeMap<u64, Vec<Load>>,
    /// The least age of a load at a store that may overwrite it.
    least_distance: Option<u32>,
}

impl Search {
    fn pass(&mut self, text: Text<'_>) {
        let is_vector = |index| Register::at(index).is_some_and(Register::is_vector);
        let first = |index| if is_vector(index) { Value::Varying } else { Value::Uniform };
        self.values = (0..Register::COUNT).map(first).collect();
        let (mut offset, mut furthest_branch) = (0, 0);
        while let Some(bytes) = text.bytes.get(offset..)
            && let Ok(instruction) = decode_for(bytes, text.target, text.wave_size)
        {
            let address = text.address + offset as u64;
            let arrived = self.branched.remove(&address).unwrap_or_default();
            arrived.into_iter().for_each(|load| load.add_to(&mut self.loads));
            self.visit(&instruction);
            if let Some(target) = instruction.branch_target(address) {
                furthest_branch = furthest_branch.max(target);
                self.loads
                    .iter()
                    .for_each(|it| it.add_to(self.branched.entry(target).or_default()));
            }
            if let Flow::End | Flow::Branch(_) = instruction.flow(address) {
                self.loads.clear();
                if furthest_branch <= address {
                    return;
                }
            }
            offset += instruction.size();
        }
    }

    fn visit(&mut self, instruction: &Instruction) {
        match instruction.op() {
            Op::Control(ControlOp::s_barrier | ControlOp::s_barrier_wait) => {
                return self.loads.clear();
            }
            Op::Control(_) => return,
            Op::Memory(operation) if instruction.opcode.format == Format::Ds => {
                self.access(operation, instruction)
            }
            _ => {}
        }
        let (result, writes) = (self.result(instruction), instruction.effects().writes);
        let second = instruction.dual.as_deref().map(|it| (it.dst.register(), self.result(it)));
        writes.iter().for_each(|register| self.values[register.index()] = result);
        if let Some((Some(register), result)) = second {
            self.values[register.index()] = result;
        }
        for load in &mut self.loads {
            load.age += 1;
            load.has_exec_changed |= writes.contains(Register::ExecLo);
        }
    }

    fn value(&self, operand: Operand) -> Value {
        match operand.register() {
            Some(register) => self.values[register.index()],
            None => Value::Constant(operand.constant().unwrap_or(0) as u32),
        }
    }

    /// What `instruction` writes.
    fn result(&self, instruction: &Instruction) -> Value {
        use {ScalarOp::s_mov_b32, VectorOp::*};
        let varies = |&source: &Operand| self.value(source) == Value::Varying;
        match instruction.op() {
            Op::Scalar(s_mov_b32) | Op::Vector(v_mov_b32) => self.value(instruction.src[0]),
            Op::Vector(v_mbcnt_lo_u32_b32 | v_mbcnt_hi_u32_b32) => Value::Varying,
            // The scan is not in execution order, so a register may wrongly seem to hold a lane
            // mask. No code does arithmetic on lane masks, so the result is taken to be uniform.
            Op::Scalar(op) if !op.signature().properties.contains(Properties::MOVES) => {
                Value::Uniform
            }
            _ if instruction.src.iter().any(varies) => Value::Varying,
            _ => Value::Uniform,
        }
    }

    fn access(&mut self, operation: MemoryOp, instruction: &Instruction) {
        let offset = instruction.memory_fields().offset as u32;
        let (offsets, size, is_load) = match operation {
            MemoryOp::Load { size, .. } => ([offset; 2], size, true),
            MemoryOp::Store { size, .. } => ([offset; 2], size, false),
            MemoryOp::Pair { size, stride, loads, .. } => {
                let unit = u32::from(size) * u32::from(stride);
                ([(offset & 0xff) * unit, (offset >> 8) * unit], size, loads)
            }
            _ => return,
        };
        for offset in offsets {
            let address = match self.value(instruction.memory_operands().addr) {
                Value::Constant(base) => Value::Constant(base.wrapping_add(offset)),
                other => other,
            };
            let may_overwrite = |load: &&Load| match (load.address, address) {
                (Value::Constant(read), Value::Constant(start)) => {
                    read.wrapping_sub(start) < size.into()
                }
                // The store's offset is taken as the start of the array that it indexes.
                (Value::Constant(read), _) => read >= offset,
                _ => true,
            };
            if !is_load {
                let loads =
                    self.loads.iter().filter(|it| it.has_exec_changed).filter(may_overwrite);
                self.least_distance = loads.map(|it| it.age).chain(self.least_distance).min();
            } else if address != Value::Varying {
                Load { address, age: 0, has_exec_changed: false }.add_to(&mut self.loads);
            }
        }
    }
}

impl Load {
    fn add_to(self, loads: &mut Vec<Self>) {
        if let Some(same) = loads.iter_mut().find(|it| it.address == self.address) {
            same.age = same.age.min(self.age);
            same.has_exec_changed |= self.has_exec_changed;
        } else if loads.len() < MOST_LOADS {
            loads.push(self);
        }
    }
}

#[test]
fn a_pivots_address_may_come_from_a_register_that_held_a_mask_earlier_in_the_code() {
    let words: [u32; 11] = [
        0x7d94_0080, // v_cmp_eq_u32 vcc, 0, v0
        0xbe82_016a, // s_mov_b64 s[2:3], vcc
        0x8002_8802, // s_add_u32 s2, s2, 8
        0x7e02_0202, // v_mov_b32 v1, s2
        0xd86c_0000, // ds_read_b32 v2, v1
        0x0200_0001,
        0xbe84_206a, // s_and_saveexec_b64 s[4:5], vcc
        0xd81a_0000, // ds_write_b32 v1, v2
        0x0000_0201,
        0xbf8a_0000, // s_barrier
        0xbf81_0000, // s_endpgm
    ];
    let (bytes, target) = (words.map(u32::to_le_bytes).concat(), offlane_arch::GFX906);
    let wave_size = offlane_arch::WaveSize::Wave64;
    assert_eq!(search(Text { address: 0, bytes: &bytes, target, wave_size }), NonZero::new(1));
}
