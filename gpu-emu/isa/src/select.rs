//! Selection, which turns each operation into steps by choosing a handler and resolving the
//! operands.

use offlane_arch::{Atomic, Sel};

use crate::backend::Host;
use crate::cpu::Avx2;
use crate::fault::FaultKind;
use crate::ir::{
    Access, Action, Condition, CrossLane, Indexed, Lanewise, Operation, Reg, Scalar, Space,
    Statement, Value, WaveSync,
};
use crate::meaning::{
    self, access, compare, control, cross_lane, image, matrix, modifiers, moves, narrow, wave_sync,
};
use crate::memory::{AccessSpec, Addressing};
use crate::state::{ScalarSource, Slot};
use crate::step::{Detail, Handler, ImageSpec, MatrixSpec, Step};

pub(crate) struct Selection {
    host: Host,
    cpu: Option<Avx2>,
    pub(crate) steps: Vec<Step>,
    /// The steps that branch, with the address that each leads to.
    pub(crate) branches: Vec<(usize, u64)>,
    /// The hint of the latest access. A hint is an index into the worker's cache of spans. Hints
    /// are assigned in sequence, so that the accesses of one loop seldom share one.
    hint: Option<u8>,
}

impl Selection {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, cpu: Avx2::of(host), steps: Vec::new(), branches: Vec::new(), hint: None }
    }

    /// Adds a step that does nothing, for hooks to be called from.
    pub(crate) fn nothing(&mut self) {
        self.push(control::NOTHING);
    }

    pub(crate) fn statement(&mut self, Statement { address, operation }: &Statement) {
        if self.operation(operation, *address).is_none() {
            let instruction = operation.to_string();
            self.fail(FaultKind::Unsupported { instruction, needs: "a meaning" });
        }
    }

    pub(crate) fn branch(&mut self, condition: Condition, target: u64) {
        let (handler, value) = match condition {
            Condition::Always => (control::BRANCH, Value::None),
            Condition::Zero(value) => (control::branch_if(true, value.words()), value),
            Condition::NotZero(value) => (control::branch_if(false, value.words()), value),
        };
        self.branches.push((self.steps.len(), target));
        self.push_scalar(handler, Value::None, [value, Value::None]);
    }

    /// A step that loads what the store or update of `step` is about to replace.
    pub(crate) fn preview(&self, step: &Step) -> Option<Step> {
        let Detail::Access(spec) = step.detail else { return None };
        let mut load = Step::new(access::vector(Action::Load, spec.size), self.cpu);
        load.detail = Detail::Access(AccessSpec { dst: Slot::UNUSED, ..spec });
        Some(load)
    }

    /// Resolves only the address operands of `access`, so that the step that is added next can
    /// compute its addresses.
    pub(crate) fn locating(&mut self, access: &Access) -> AccessSpec {
        let [addr] = self.slots([access.addr]);
        spec(access, [addr, Slot::ZERO, Slot::ZERO], Slot::UNUSED, 0)
    }

    /// Adds the steps of `operation`. Returns `None` if the operation has no meaning.
    fn operation(&mut self, operation: &Operation, address: u64) -> Option<()> {
        const NONE: Value = Value::None;
        match *operation {
            Operation::Lanewise { function, dst, flags, src, mask } => {
                let (handler, uniform) = lanewise(function, mask)?;
                let step = self.push_vector(handler, dst, src);
                (step.scalars[0], step.sdst) = (uniform, scalar_dst(flags));
                if let Lanewise::Op { rounding, saturate, .. } = function {
                    (step.detail, step.saturate) = (Detail::Rounding(rounding), saturate);
                } else if let Lanewise::Convert { conversion, saturate } = function {
                    (step.detail, step.saturate) = (Detail::Conversion(conversion), saturate);
                }
            }
            Operation::Matrix { ref product, dst, src } => {
                let (has_constant, src) = (!src[2].is_vector(), self.slots(src));
                let (product, groups) = ((**product).clone(), matrix::groups(product));
                let spec = MatrixSpec { product, src, has_constant, groups, host: self.host };
                self.push_vector(matrix::MULTIPLY, dst, []).detail = Detail::Matrix(spec.into());
            }
            Operation::Image { function, dst, src } => {
                self.push(image::STAGE).detail =
                    Detail::Image(ImageSpec { function, dst, src }.into())
            }
            Operation::WaveSync { function: WaveSync::Counter(offset), dst, .. } => {
                self.push_scalar(
                    wave_sync::COUNTER,
                    dst,
                    [Value::word_constant(offset.into()), NONE],
                );
            }
            Operation::WaveSync {
                function: WaveSync::Pass { next },
                dst,
                src: [old, now, last],
            } => {
                let step = self.push_vector(wave_sync::PASS, NONE, [old, now]);
                (step.scalars[0], step.sdst) = (ScalarSource::of(last), scalar_dst(dst));
                step.detail = Detail::Next(next);
            }
            Operation::Copy { dst, src } => self.copy(dst, src),
            Operation::Indexed { side, operand, dst, src } => {
                let handler =
                    if side == Indexed::Src { moves::READ_INDEXED } else { moves::WRITE_INDEXED };
                self.push_vector(handler, dst, [src]).detail =
                    Detail::Indexed { words: dst.words(), operand };
            }
            Operation::Scalar { function, dst, src } => {
                let (handler, detail) = scalar(function, dst.words())?;
                self.push_scalar(handler, dst, src).detail = detail;
            }
            Operation::CrossLane { ref function, dst, valid, src } => {
                self.cross_lane(function, dst, valid, src)
            }
            Operation::Access(ref access) => self.access(access, address),
            Operation::Branch { condition, target } => self.branch(condition, target),
            Operation::Jump { target } => _ = self.push_scalar(control::JUMP, NONE, [target, NONE]),
            Operation::Call { target, dst, next } => {
                self.push_scalar(control::CALL, dst, [target, NONE]).detail = Detail::Next(next)
            }
            Operation::Fork { taken, target, next } => {
                self.push_scalar(control::FORK, NONE, [taken, target]).detail = Detail::Next(next)
            }
            Operation::Join { depth, next } => {
                self.push_scalar(control::JOIN, NONE, [depth, NONE]).detail = Detail::Next(next)
            }
            Operation::Clock { dst, real_time } => {
                self.push_scalar(
                    if real_time { control::REAL_TIME } else { control::CLOCK },
                    dst,
                    [NONE; 2],
                );
            }
            Operation::Fence => _ = self.push(control::FENCE),
            Operation::GroupFence | Operation::Count | Operation::CountAccess(_) => self.nothing(),
            Operation::Interrupt => _ = self.push(control::INTERRUPT),
            Operation::Barrier => _ = self.push(control::BARRIER),
            Operation::SignalBarrier { tells_first: false } => _ = self.push(control::SIGNAL),
            Operation::SignalBarrier { tells_first: true } => _ = self.push(control::SIGNAL_FIRST),
            Operation::WaitBarrier => _ = self.push(control::WAIT),
            Operation::Sleep => _ = self.push(control::SLEEP),
            Operation::End => _ = self.push(control::END),
            Operation::Fail(ref fault) => self.fail(fault.clone()),
        }
        Some(())
    }

    fn push(&mut self, handler: Handler) -> &mut Step {
        self.steps.push_mut(Step::new(handler, self.cpu))
    }

    fn push_scalar(&mut self, handler: Handler, dst: Value, src: [Value; 2]) -> &mut Step {
        let step = self.push(handler);
        (step.sdst, step.scalars) = (scalar_dst(dst), src.map(ScalarSource::of));
        step
    }

    fn push_vector<const N: usize>(
        &mut self,
        handler: Handler,
        dst: Value,
        src: [Value; N],
    ) -> &mut Step {
        let slots = self.slots(src);
        let step = self.push(handler);
        step.src[..N].copy_from_slice(&slots);
        step.dst = vector_dst(dst);
        step
    }

    fn fail(&mut self, fault: FaultKind) {
        self.push(control::FAIL).detail = Detail::Fault(fault.into());
    }

    /// Returns a vector slot for each source. For a scalar or a literal, this adds a step that
    /// broadcasts it into a slot.
    fn slots<const N: usize>(&mut self, sources: [Value; N]) -> [Slot; N] {
        let mut slots = [Slot::ZERO; N];
        for (index, source) in sources.into_iter().enumerate() {
            slots[index] = fixed_slot(source).unwrap_or_else(|| {
                let scalar = ScalarSource::of(source);
                let mut choices = (0..N).map(|attempt| Slot::splat(scalar, attempt));
                let free = choices.find(|slot| !slots[..index].contains(slot));
                let step = self.push(if source.words() == 1 {
                    moves::REFRESH
                } else {
                    moves::REFRESH_PAIR
                });
                (step.scalars[0], step.dst) = (scalar, free.unwrap_or(Slot::splat(scalar, 0)));
                step.dst
            });
        }
        slots
    }

    fn copy(&mut self, dst: Value, src: Value) {
        for word in 0..dst.words() {
            let (dst, src) = (dst.part(word, 1), src.part(word, 1));
            match fixed_slot(src) {
                Some(_) => _ = self.push_vector(moves::COPY, dst, [src]),
                None => self.push_vector(moves::SPLAT, dst, []).scalars[0] = ScalarSource::of(src),
            }
        }
    }

    fn cross_lane(&mut self, function: &CrossLane, dst: Value, valid: Value, [a, b]: [Value; 2]) {
        match *function {
            CrossLane::ReadFirst | CrossLane::Read => {
                let handler = if *function == CrossLane::Read {
                    cross_lane::READ
                } else {
                    cross_lane::READ_FIRST
                };
                let step = self.push_vector(handler, Value::None, [a]);
                (step.sdst, step.scalars[1]) = (scalar_dst(dst), ScalarSource::of(b));
            }
            CrossLane::Write => {
                self.push_scalar(cross_lane::WRITE, Value::None, [a, b]).dst = vector_dst(dst)
            }
            CrossLane::Shuffle(ref lanes) => {
                let step = self.push_vector(cross_lane::SHUFFLE, dst, [a]);
                (step.sdst, step.detail) = (scalar_dst(valid), Detail::Shuffle(lanes.clone()));
            }
            CrossLane::Transpose { bits, columns } => {
                let shape = u32::from_le_bytes([bits, columns, a.words(), dst.words()]);
                self.push_vector(cross_lane::TRANSPOSE, dst, [a]).scalars[0] =
                    ScalarSource::words(shape, 0)
            }
            CrossLane::Permute(offset) => {
                self.push_vector(cross_lane::PERMUTE, dst, [a, b]).scalars[0] =
                    ScalarSource::words(offset, 0)
            }
            CrossLane::BackPermute(offset) => {
                self.push_vector(cross_lane::BACK_PERMUTE, dst, [a, b]).scalars[0] =
                    ScalarSource::words(offset, 0)
            }
        }
    }

    fn access(&mut self, access: &Access, address: u64) {
        let &Access { action, size, space, dst, addr, data: [data, extra], .. } = access;
        let (handler, sources, vdst) = match space.is_scalar() {
            true => {
                (access::scalar(action, size, dst != Value::None), [Slot::ZERO; 3], Slot::UNUSED)
            }
            false => {
                (access::vector(action, size), self.slots([addr, data, extra]), vector_dst(dst))
            }
        };
        let last = self.hint.get_or_insert((address / 4) as u8);
        *last = last.wrapping_add((!matches!(space, Space::Lds | Space::Scratch)).into());
        let spec = spec(access, sources, vdst, *last);
        self.push(handler).detail = Detail::Access(spec);
    }
}

fn spec(access: &Access, [addr, data, extra]: [Slot; 3], dst: Slot, hint: u8) -> AccessSpec {
    let (&Access { action, size, space, .. }, soffset) = (access, ScalarSource::of(access.soffset));
    AccessSpec {
        addressing: addressing(access),
        addr,
        base: ScalarSource::of(access.base).register,
        soffset_register: soffset.register,
        soffset_constant: soffset.constant as u32,
        offset: access.offset as u32,
        size,
        dword: if let Space::Buffer { dword, .. } = space { dword } else { 0 },
        atomic: if let Action::Update(operation) = action { operation } else { Atomic::Swap },
        data: [data, extra],
        dst,
        sdata: scalar_dst(if action == Action::Load { access.dst } else { access.data[0] }),
        hint,
    }
}

/// Returns the handler of `function`, and the scalar operand that all its lanes share.
fn lanewise(function: Lanewise, mask: Value) -> Option<(Handler, ScalarSource)> {
    let (handler, [low, high]) = match function {
        Lanewise::Op { op, rounding, .. } => {
            return Some((meaning::of_vector(op, rounding)?, ScalarSource::of(mask)));
        }
        Lanewise::Compare(comparison) => (compare::handler(comparison)?, [0; 2]),
        Lanewise::Convert { .. } => (narrow::CONVERT, [0; 2]),
        Lanewise::UnlessInfinite => modifiers::UNLESS_INFINITE,
        Lanewise::Extract { sel, signed } => modifiers::extract(sel, signed),
        Lanewise::Insert(sel) => modifiers::insert(sel),
        Lanewise::Pack => modifiers::PACK,
        Lanewise::Widen => modifiers::WIDEN,
        Lanewise::Sign { kind, abs, neg } => modifiers::sign(kind, abs, neg),
        Lanewise::Flush(kind) => modifiers::flush(kind),
        Lanewise::Quiet(kind) => modifiers::quiet(kind),
        Lanewise::Scale(kind, omod) => modifiers::scale(kind, omod),
        Lanewise::Clamp { kind, dx10 } => modifiers::clamp(kind, dx10),
        Lanewise::ShiftPairLeft(count) => modifiers::shift_pair_left(count),
        Lanewise::LaneAddress { bits, stride } => modifiers::lane_address(bits, stride),
        Lanewise::SecondAddress => modifiers::SECOND_ADDRESS,
        Lanewise::RowAddress { other, is_packed } => modifiers::row_address(other, is_packed),
        Lanewise::HalfAddress(offset) => modifiers::half_address(offset),
    };
    Some((handler, ScalarSource::words(low, high)))
}

fn scalar(function: Scalar, words: u8) -> Option<(Handler, Detail)> {
    let bits = |sel: Sel| Detail::Bits { shift: sel.shift.into(), mask: sel.mask() };
    Some(match function {
        Scalar::Op(op) => (meaning::of_scalar(op)?, Detail::None),
        Scalar::Extract(sel) => (moves::EXTRACT_BITS, bits(sel)),
        Scalar::Insert(sel) => (moves::INSERT_BITS, bits(sel)),
        Scalar::Bit => (moves::BIT, Detail::None),
        Scalar::IsEmpty => (moves::IS_EMPTY, Detail::None),
        Scalar::Status => (moves::STATUS, Detail::None),
        Scalar::NarrowExec => (moves::NARROW_EXEC, Detail::None),
        Scalar::ReadRelative => (moves::READ_RELATIVE, Detail::Indexed { words, operand: None }),
        Scalar::WriteRelative => (moves::WRITE_RELATIVE, Detail::Indexed { words, operand: None }),
    })
}

fn addressing(access: &Access) -> Addressing {
    match access.space {
        Space::Global if access.base == Value::None => Addressing::Global,
        Space::Global => Addressing::Based,
        Space::Flat => Addressing::Flat,
        Space::Lds => Addressing::Lds,
        Space::Scratch => Addressing::Scratch,
        Space::Buffer { idxen: false, .. } => Addressing::BufferOffset,
        Space::Buffer { offen: false, .. } => Addressing::BufferIndex,
        Space::Buffer { .. } => Addressing::BufferBoth,
        Space::ScalarGlobal => Addressing::ScalarGlobal,
        Space::ScalarScratch => Addressing::ScalarScratch,
        Space::ScalarBuffer => Addressing::ScalarBuffer,
    }
}

/// The slot that already holds `value` for every lane, if no step is needed to put it there.
fn fixed_slot(value: Value) -> Option<Slot> {
    match value {
        Value::None => Some(Slot::ZERO),
        Value::Registers { first, .. } => first.is_vector().then(|| Slot::of(first)),
        Value::Constant { bits, words } => Slot::constant(bits, words),
    }
}

fn vector_dst(dst: Value) -> Slot {
    dst.first().map_or(Slot::UNUSED, Slot::of)
}

fn scalar_dst(dst: Value) -> u8 {
    dst.first().filter(|first| !first.is_vector()).unwrap_or(Reg::DISCARDED).scalar_index()
}
