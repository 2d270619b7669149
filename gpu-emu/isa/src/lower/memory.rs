//! Lowers a memory instruction to plain loads, stores and updates, with other operations around
//! them.

use offlane_arch::{
    Atomic, Family, Features, Format, Half, MemoryOp, MemoryOperands, Register, ScalarOp, Sel,
    Traits,
};

use super::builder::{Builder, M0};
use crate::ir::{Access, Action, CrossLane, Lanewise, Operation, Reg, Scalar, Space, Value};

impl Builder<'_> {
    pub(super) fn memory(&mut self, op: MemoryOp) {
        let instruction = self.instruction;
        let (dst, is_coherent) = (self.value(instruction.dst), self.is_coherent());
        // x86 already keeps memory accesses in order, except for a load after a store.
        if op == MemoryOp::Fence || is_coherent && matches!(op, MemoryOp::Load { .. }) {
            self.push(if self.has_group_scope() {
                Operation::GroupFence
            } else {
                Operation::Fence
            });
        }
        match op {
            MemoryOp::Fence | MemoryOp::Discard | MemoryOp::Probe | MemoryOp::Prefetch { .. } => {}
            MemoryOp::Clock { real_time } => self.push(Operation::Clock { dst, real_time }),
            MemoryOp::Load { size, signed, d16 } => self.load(size, signed, d16),
            MemoryOp::LoadTransposed { size, bits } => self.load_transposed(dst, size, bits),
            MemoryOp::Formatted { stores, components, d16 } => {
                let place = self.place_of_access();
                self.formatted(place, stores, components, d16);
            }
            MemoryOp::Store { size, from } => {
                let (place, mut data) = (self.place_of_access(), self.data(size)[0]);
                if from == Half::High {
                    data = self.extract(data, from.into(), false);
                }
                self.store(place, size, data);
            }
            MemoryOp::Atomic { size, operation } => {
                let (place, mut data) = (self.place_of_access(), self.data(size));
                // In LDS, the expected value came first until gfx11.
                let compares = matches!(operation, Atomic::CompareSwap | Atomic::CompareSwapFloat);
                if compares
                    && place.space == Space::Lds
                    && instruction.target.family < Family::Gfx11
                {
                    data.reverse();
                }
                self.access(Access { action: Action::Update(operation), size, dst, data, ..place });
            }
            MemoryOp::Pair { size, stride, loads, stores } => {
                let action = match (loads, stores) {
                    (true, true) => Action::Update(Atomic::Swap),
                    (true, false) => Action::Load,
                    _ => Action::Store,
                };
                self.pair(action, size, stride);
            }
            MemoryOp::Src2 { size, operation } => self.src2(size, operation),
            MemoryOp::Count(operation) => self.count(operation),
            MemoryOp::StoreFromLds => {
                let place = self.place_of_access();
                let lds = self.lds_by_lane(place.offset, 4);
                let value = self.load_temporary(lds, 4);
                self.store(place, 4, value);
            }
            _ => self.unsupported("a meaning"),
        }
    }

    fn has_group_scope(&self) -> bool {
        // Compilers use this scope for a work-group that spans two compute units.
        const SCOPE_SE: u8 = 1;
        let instruction = self.instruction;
        instruction.opcode.has(Traits::GROUP_SCOPE) || instruction.memory_fields().scope == SCOPE_SE
    }

    pub(super) fn is_coherent(&self) -> bool {
        let fields = self.instruction.memory_fields();
        fields.glc || fields.scc
    }

    /// A template access that has only the instruction's address filled in.
    fn place_of_access(&mut self) -> Access {
        let (opcode, fields) = (self.instruction.opcode, self.instruction.memory_fields());
        let MemoryOperands { addr, base, extra, .. } = self.instruction.memory_operands();
        let [addr, base, extra] = [addr, base, extra].map(|operand| self.value(operand));
        let (space, base, soffset) = match opcode.format {
            Format::Ds if opcode.has(Traits::ADDTID) => return self.lds_by_lane(fields.offset, 4),
            Format::Ds => return lds(addr, fields.offset),
            Format::Smem if opcode.has(Traits::BUFFER_BASE) => (Space::ScalarBuffer, base, extra),
            Format::Smem if opcode.has(Traits::SCRATCH_BASE) => (Space::ScalarScratch, base, extra),
            Format::Smem => (Space::ScalarGlobal, base, extra),
            Format::Flat => (Space::Flat, base, extra),
            Format::Global if opcode.has(Traits::ADDTID) => {
                let addr = self.compute(Lanewise::LaneAddress { bits: 1, stride: 4 }, 1, &[]);
                let (space, is_coherent) = (Space::Global, fields.glc);
                let base = if base == Value::None {
                    Value::Registers { first: Reg::ZERO, words: 2 }
                } else {
                    base
                };
                return Access { space, base, is_coherent, ..lds(addr, fields.offset) };
            }
            Format::Global => (Space::Global, base, extra),
            Format::Scratch => (Space::Scratch, Value::None, base),
            _ => {
                (Space::Buffer { idxen: fields.idxen, offen: fields.offen, dword: 0 }, base, extra)
            }
        };
        Access { space, base, soffset, is_coherent: self.is_coherent(), ..lds(addr, fields.offset) }
    }

    /// `stride` bytes of LDS for each lane, from where M0 points.
    fn lds_by_lane(&mut self, offset: i32, stride: u8) -> Access {
        let bits = self.instruction.target.limits.lds_size.next_power_of_two().ilog2() as u8;
        lds(self.compute(Lanewise::LaneAddress { bits, stride }, 1, &[M0]), offset)
    }

    /// The one or two values of `size` bytes that the instruction takes from registers.
    fn data(&mut self, size: u8) -> [Value; 2] {
        let MemoryOperands { data, extra, .. } = self.instruction.memory_operands();
        let (data, words) = (self.value(data), size.div_ceil(4));
        match self.instruction.opcode.format {
            Format::Ds => [data, self.value(extra)],
            _ => [data.part(0, words), data.part(words, words)],
        }
    }

    pub(super) fn access(&mut self, access: Access) {
        match access.space {
            // A buffer checks the range of each word, and may interleave them.
            Space::Buffer { idxen, offen, .. }
                if access.size > 4 && !matches!(access.action, Action::Update(_)) =>
            {
                for dword in 0..access.size / 4 {
                    let [dst, data] =
                        [access.dst, access.data[0]].map(|value| value.part(dword, 1));
                    let (space, data) =
                        (Space::Buffer { idxen, offen, dword }, [data, Value::None]);
                    self.push(Operation::Access(Access { size: 4, space, dst, data, ..access }));
                }
            }
            _ => self.push(Operation::Access(access)),
        }
    }

    fn load_temporary(&mut self, place: Access, size: u8) -> Value {
        let dst = self.temporary(size.div_ceil(4));
        self.access(Access { action: Action::Load, size, dst, ..place });
        dst
    }

    fn store(&mut self, place: Access, size: u8, data: Value) {
        self.access(Access { action: Action::Store, size, data: [data, Value::None], ..place });
    }

    fn load(&mut self, size: u8, signed: bool, d16: Option<Half>) {
        let (instruction, place) = (self.instruction, self.place_of_access());
        let dst = self.value(instruction.dst);
        if place.space.is_scalar() && size < 4 {
            let item = self.scalar_temporary(1);
            self.access(Access { action: Action::Load, size, dst: item, ..place });
            let function = match (signed, size) {
                (false, _) => Scalar::Extract(Sel::low(8 * size)),
                (true, 1) => Scalar::Op(ScalarOp::s_sext_i32_i8),
                (true, _) => Scalar::Op(ScalarOp::s_sext_i32_i16),
            };
            return self.push(Operation::Scalar { function, dst, src: [item, Value::None] });
        } else if place.space.is_scalar() {
            return self.access(Access { action: Action::Load, size, dst, ..place });
        }
        let mut value = self.load_temporary(place, size);
        if signed {
            value = self.extract(value, Sel::low(8 * size), true);
        }
        if instruction.memory_fields().lds {
            let lds = self.lds_by_lane(place.offset, size.max(4).next_power_of_two());
            self.store(lds, size.max(4), value);
        }
        if let Some(half) = d16 {
            // With ECC, the hardware writes only whole registers.
            let has_ecc = instruction.target.has(Features::SRAMECC);
            value = self.insert(
                value,
                half.into(),
                if has_ecc { Value::word_constant(0) } else { dst },
            );
        }
        self.write(instruction.dst, value);
    }

    fn load_transposed(&mut self, dst: Value, size: u8, bits: u8) {
        let (place, exec) = (self.place_of_access(), self.mask(Register::ExecLo));
        // In a wave of 64, RDNA takes addresses from only the first 32 lanes.
        let half = Value::pair_constant(u32::MAX.into());
        let lanes =
            (dst.words() < size / 4).then(|| self.compute_scalar(Scalar::NarrowExec, 2, [half; 2]));
        let src = [self.load_temporary(place, size), Value::None];
        lanes.into_iter().for_each(|lanes| self.copy_scalar(exec, lanes));
        let columns = if self.instruction.target.family.is_rdna() { 8 } else { 16 };
        let function = CrossLane::Transpose { bits, columns };
        self.push(Operation::CrossLane { function, dst, valid: Value::None, src });
    }

    fn pair(&mut self, action: Action, size: u8, stride: u8) {
        let (place, data, words) = (self.place_of_access(), self.data(size), size / 4);
        let offsets = (place.offset as u16).to_le_bytes();
        let registers = self.value(self.instruction.dst);
        // Loads can write their registers directly, provided that a load which overwrites the
        // address comes last.
        let dst =
            if action == Action::Load { registers } else { self.temporary(registers.words()) };
        let is_first_last = dst.part(0, words).regs().any(|it| place.addr.first() == Some(it));
        for index in if is_first_last { [1, 0] } else { [0, 1] } {
            let offset = i32::from(offsets[index]) * i32::from(size) * i32::from(stride);
            let (dst, data) = (dst.part(index as u8 * words, words), [data[index], Value::None]);
            self.access(Access { action, size, offset, dst, data, ..place });
        }
        if dst != registers {
            self.write(self.instruction.dst, dst);
        }
    }

    fn src2(&mut self, size: u8, operation: Atomic) {
        // The source's distance is in the offset, or else in the top of the address.
        let Access { mut addr, offset, .. } = self.place_of_access();
        let mut source = lds(addr, offset << 17 >> 15);
        if offset >> 15 != 0 {
            source = lds(self.compute(Lanewise::SecondAddress, 1, &[addr]), 0);
            addr = self.extract(addr, Sel::low(17), false);
        }
        let data = [self.load_temporary(source, size), Value::None];
        self.access(Access { action: Action::Update(operation), size, data, ..lds(addr, 0) });
    }

    /// Lowers `ds_append` and `ds_consume`, which change a counter by one for each active lane and
    /// give all lanes its old value.
    fn count(&mut self, operation: Atomic) {
        let addr = self.extract(M0, Sel::half(false), false);
        let (olds, first) = (self.temporary(1), self.scalar_temporary(1));
        let (action, data) = (Action::Update(operation), [Value::word_constant(1), Value::None]);
        let place = lds(addr, self.instruction.memory_fields().offset);
        self.access(Access { action, dst: olds, data, ..place });
        let (function, src) = (CrossLane::ReadFirst, [olds, Value::None]);
        self.push(Operation::CrossLane { function, dst: first, valid: Value::None, src });
        self.write(self.instruction.dst, first);
    }
}

/// A one-word load from LDS with no destination. It is the template from which other accesses are
/// built.
pub(super) fn lds(addr: Value, offset: i32) -> Access {
    let (dst, base, soffset, data) = Default::default();
    let (action, size, space, is_coherent) = (Action::Load, 4, Space::Lds, false);
    Access { action, size, space, is_coherent, dst, addr, base, soffset, offset, data }
}
