//! The steps of a memory instruction. Each is a plain load, store or update, with others around it.

use std::sync::atomic::{Ordering, fence};

use super::Builder;
use crate::AccessKind;
use crate::instruction::{Instruction, MemoryFields, MemoryOperands, Part};
use crate::memory::{self, Atomic, Space};
use crate::opcode::Encoding;
use crate::ops::memory::{Access, ScalarBase};
use crate::ops::modifiers;
use crate::registers::Slot;
use crate::step::{Role, Scalar};
use crate::wave::M0;

/// Where each lane's item is.
#[derive(Clone, Copy)]
struct Location {
    space: Space,
    address: Slot,
    scalars: [Scalar; 2],
    offset: u32,
}

impl Location {
    fn lds(address: Slot, offset: u32) -> Self {
        Self { space: Space::Lds, address, scalars: [Scalar::constant(0); 2], offset }
    }
}

const LOAD_WORD: Access = Access::Load { size: 4, signed: false, into: None };
const STORE_WORD: Access = Access::Store { size: 4, high: false };

fn role(access: Access) -> Role {
    match access {
        Access::Load { .. } => Role::Accesses(AccessKind::Load),
        Access::Store { .. } => Role::Accesses(AccessKind::Store),
        Access::Update { .. } => Role::Accesses(AccessKind::Exchange),
        _ => Role::Times,
    }
}

impl Builder {
    pub(super) fn access(
        &mut self,
        instruction: &Instruction,
        access: Access,
        fields: MemoryFields,
    ) {
        // The host keeps all orders but that of a load after a store.
        if access == Access::Fence || fields.coherent && matches!(access, Access::Load { .. }) {
            let step = self.push_plain(|_, _, _| {
                fence(Ordering::SeqCst);
                Ok(())
            });
            step.role = Role::Drains;
        }
        let first = self.steps.len();
        self.carry_out(instruction, access, fields);
        for step in &mut self.steps[first..] {
            step.role = match step.role {
                Role::Accesses(AccessKind::Load) if fields.coherent => {
                    Role::Accesses(AccessKind::Poll)
                }
                Role::Accesses(AccessKind::Exchange) if !instruction.result.is_present() => {
                    Role::Accesses(AccessKind::Update)
                }
                role => role,
            };
        }
    }

    fn carry_out(&mut self, instruction: &Instruction, access: Access, fields: MemoryFields) {
        if instruction.opcode.encoding == Encoding::Smem {
            return self.scalar_access(instruction, access);
        }
        let (location, data) = (self.locate(instruction, fields), self.data(instruction, access));
        let value = match access {
            Access::Load { size, signed, into } => {
                let mut value = self.transfer(access, location, data);
                if signed {
                    value = self.extract(value, Part { shift: 0, width: 8 * size }, true);
                }
                if fields.lds {
                    let lds = self.by_lane(location.offset);
                    self.transfer(STORE_WORD, lds, [value; 2]);
                }
                let old = self.vector(instruction.result);
                into.map_or(value, |part| self.insert(value, part, old))
            }
            Access::Pair { size, stride, loads, stores } => {
                let single = match (loads, stores) {
                    (true, true) => Access::Update { size, operation: Atomic::Swap },
                    (true, false) => Access::Load { size, signed: false, into: None },
                    _ => Access::Store { size, high: false },
                };
                let offsets = (location.offset as u16)
                    .to_le_bytes()
                    .map(|it| u32::from(it) * u32::from(size) * u32::from(stride));
                let parts = [0, 1].map(|index| {
                    (Location { offset: offsets[index], ..location }, [data[index]; 2])
                });
                return self.in_parts(instruction, single, size / 4, &parts);
            }
            Access::Indirect { size, operation } => {
                // The distance is in the offset, or else in the top of the address.
                let (mut address, offset) = (location.address, location.offset);
                let mut source = Location::lds(address, ((offset << 17) as i32 >> 15) as u32);
                if offset >> 15 != 0 {
                    source =
                        Location::lds(self.compute(modifiers::SECOND_ADDRESS, 1, &[address]), 0);
                    address = self.extract(address, Part { shift: 0, width: 17 }, false);
                }
                let value =
                    self.transfer(Access::Load { size, signed: false, into: None }, source, data);
                self.transfer(
                    Access::Update { size, operation },
                    Location::lds(address, 0),
                    [value; 2],
                )
            }
            Access::FromLds => {
                let lds = self.by_lane(location.offset);
                let value = self.transfer(LOAD_WORD, lds, data);
                self.transfer(STORE_WORD, location, [value; 2])
            }
            Access::Store { .. } | Access::Update { .. } => self.transfer(access, location, data),
            Access::Fence | Access::Discard | Access::Probe | Access::Clock => return,
        };
        self.deliver(value, instruction.result);
    }

    fn locate(&mut self, instruction: &Instruction, fields: MemoryFields) -> Location {
        let MemoryOperands { address, base, extra, .. } = instruction.memory_operands();
        let (address, offset, none) =
            (self.vector(address), instruction.offset(), Scalar::constant(0));
        let (space, scalars) = match instruction.opcode.encoding {
            Encoding::Ds => return Location::lds(address, offset),
            Encoding::Flat => (Space::Flat, [none; 2]),
            Encoding::Global if base.is_present() => (Space::Based, [self.uniform(base), none]),
            Encoding::Global => (Space::Global, [none; 2]),
            Encoding::Scratch => (Space::Private, [none, self.uniform(base)]),
            _ => {
                let space = Space::Buffer { indexed: fields.indexed, offset: fields.lane_offsets };
                (space, [self.uniform(base), self.uniform(extra)])
            }
        };
        Location { space, address, scalars, offset }
    }

    /// The data, and the extra operand.
    fn data(&mut self, instruction: &Instruction, access: Access) -> [Slot; 2] {
        let operands = instruction.memory_operands();
        let data = self.vector(operands.data);
        match access {
            Access::Store { high: true, .. } => [self.extract(data, Part::half(true), false); 2],
            Access::Update { size, .. } if instruction.opcode.encoding != Encoding::Ds => {
                [data, data.word(usize::from(size / 4))]
            }
            _ if instruction.opcode.encoding != Encoding::Ds => [data; 2],
            // In LDS, the expected value comes first.
            Access::Update {
                operation: Atomic::CompareSwap | Atomic::CompareSwapFloat, ..
            } => [self.vector(operands.extra), data],
            _ => [data, self.vector(operands.extra)],
        }
    }

    /// One load, store or update. Returns the temporary that has its result.
    fn transfer(&mut self, access: Access, location: Location, [data, extra]: [Slot; 2]) -> Slot {
        let (handler, size, operation) = match access {
            // A buffer checks the range of each word, and may interleave them.
            Access::Load { size: size @ 8.., .. } | Access::Store { size: size @ 8.., .. }
                if matches!(location.space, Space::Buffer { .. }) =>
            {
                let single = if let Access::Load { .. } = access { LOAD_WORD } else { STORE_WORD };
                let first = self.temporary(0);
                for word in 0..size / 4 {
                    let offset = location.offset + 4 * u32::from(word);
                    self.transfer(
                        single,
                        Location { offset, ..location },
                        [data.word(word.into()); 2],
                    );
                }
                return first;
            }
            Access::Load { size, .. } => (memory::load(size), size, Atomic::Swap),
            Access::Store { size, .. } => (memory::store(size), size, Atomic::Swap),
            Access::Update { size, operation } => (memory::update(size), size, operation),
            _ => unreachable!("{access:?} is made of several transfers"),
        };
        let result = self.compute(handler, size.div_ceil(4), &[location.address, data, extra]);
        let step = self.last();
        (step.space, step.scalars, step.immediate, step.atomic) =
            (location.space, location.scalars, location.offset, operation);
        (step.size, step.role) = (size, role(access));
        result
    }

    /// The two accesses of a pair, whose results are `words` each.
    fn in_parts(
        &mut self,
        instruction: &Instruction,
        access: Access,
        words: u8,
        parts: &[(Location, [Slot; 2]); 2],
    ) {
        let (result, address) = (self.vector(instruction.result), parts[0].0.address);
        if let Access::Load { .. } = access {
            // Each can go straight to its registers, if one that overwrites the address is last.
            let is_first_last = (0..words.into()).any(|word| result.word(word) == address);
            for index in if is_first_last { [1, 0] } else { [0, 1] } {
                self.transfer(access, parts[index].0, parts[index].1);
                self.last().result = result.word(index * usize::from(words));
            }
        } else {
            let [first, _] = parts.map(|(location, data)| self.transfer(access, location, data));
            self.deliver(first, instruction.result);
        }
    }

    /// A word of LDS for each lane, from where M0 points.
    fn by_lane(&mut self, offset: u32) -> Location {
        Location::lds(
            self.compute_with(modifiers::LANE_ADDRESS, 1, &[], Scalar::register(M0)),
            offset,
        )
    }

    pub(crate) fn access_by_lane(&mut self, instruction: &Instruction, access: Access) {
        let (location, data) = (self.by_lane(instruction.offset()), self.data(instruction, access));
        let value = self.transfer(access, location, data);
        self.deliver(value, instruction.result);
    }

    pub(crate) fn access_lds(
        &mut self,
        access: Access,
        address: Slot,
        offset: u32,
        data: [Slot; 2],
    ) -> Slot {
        self.transfer(access, Location::lds(address, offset), data)
    }

    fn scalar_access(&mut self, instruction: &Instruction, access: Access) {
        let MemoryOperands { data, base, extra, .. } = instruction.memory_operands();
        let scalars = [self.uniform(base), self.uniform(extra)];
        let (step, size, atomic) = match access {
            Access::Load { size, .. } => {
                (self.push(memory::scalar::load(size)), size, Atomic::Swap)
            }
            Access::Store { size, .. } => (self.push(memory::scalar::STORE), size, Atomic::Swap),
            Access::Update { size, operation } => (
                self.push(memory::scalar::update(size, instruction.result.is_present())),
                size,
                operation,
            ),
            Access::Clock => (self.push(memory::scalar::CLOCK), 8, Atomic::Swap),
            _ => return,
        };
        (step.scalars, step.base, step.immediate) =
            (scalars, ScalarBase::of(instruction.opcode), instruction.offset());
        (step.size, step.atomic, step.space, step.role) =
            (size, atomic, Space::Scalar, role(access));
        step.scalar_result =
            if data.is_present() { data } else { instruction.result }.scalar_register();
    }
}
