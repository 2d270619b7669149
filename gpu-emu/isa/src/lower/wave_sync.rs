//! The barrier of the global wave sync, at which one wave of each work-group waits for all the
//! others.
//!
//! Each resource of the global wave sync is a counter in memory, so an observer sees an ordinary
//! release and acquire. With `n` waves, the counter runs from 0 to `2n - 1` and then wraps. A wave
//! waits until the counter has left the half of that range in which the wave arrived. The counter
//! cannot return to that half until this wave arrives again. A wave waits by sleeping and then
//! running the instruction again.

use offlane_arch::{Atomic, ControlOp, Register, Rounding, VectorOp};

use super::builder::{Builder, M0};
use super::memory::lds;
use crate::ir::{Access, Action, CrossLane, Lanewise, Operation, Scalar, Space, Value, WaveSync};

impl Builder<'_> {
    pub(super) fn wave_sync(&mut self, op: ControlOp) {
        let instruction = self.instruction;
        if op == ControlOp::ds_gws_barrier {
            self.push(Operation::Sleep);
        }
        let (base, offset) = (self.scalar_temporary(2), instruction.memory_fields().offset as u8);
        let src = [M0, Value::None, Value::None];
        self.push(Operation::WaveSync { function: WaveSync::Counter(offset), dst: base, src });
        let counter =
            Access { space: Space::Global, base, is_coherent: true, ..lds(Value::None, 0) };
        if op == ControlOp::ds_gws_init {
            // Only reset the counter. The number of waves is not stored, because each
            // `ds_gws_barrier` gives it again.
            return self.in_lanes(1, |it| it.access(Access { action: Action::Store, ..counter }));
        }

        let (last, src) = (self.scalar_temporary(1), [self.value(instruction.src[0]), Value::None]);
        self.push(Operation::CrossLane {
            function: CrossLane::ReadFirst,
            dst: last,
            valid: Value::None,
            src,
        });
        let (exec, one) = (self.mask(Register::ExecLo), Value::word_constant(1));
        let target = self.in_lanes(1, |builder| {
            let function = Lanewise::Op {
                op: VectorOp::v_lshl_or_b32,
                rounding: Rounding::NearestEven,
                saturate: false,
            };
            let data = [builder.compute(function, 1, &[last, one, one]), Value::None];
            let [old, now] = [(); 2].map(|()| builder.temporary(1));
            // Lane 0 increments the counter, unless the wave has arrived before and is still
            // waiting.
            let arrives = builder.compute_scalar(
                Scalar::IsEmpty,
                exec.words(),
                [WaveSync::WAITING, Value::None],
            );
            builder.copy_scalar(exec, arrives);
            builder.access(Access {
                action: Action::Update(Atomic::Increment),
                dst: old,
                data,
                ..counter
            });
            builder.copy_scalar(exec, Value::pair_constant(1).part(0, exec.words()));
            builder.push(Operation::Fence);
            builder.access(Access { dst: now, ..counter });
            let (function, dst) =
                (WaveSync::Pass { next: builder.next() }, builder.scalar_temporary(2));
            builder.push(Operation::WaveSync { function, dst, src: [old, now, last] });
            dst
        });
        self.push(Operation::Jump { target });
    }
}
