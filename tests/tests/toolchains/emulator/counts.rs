//! The counters of runs, against an observer that is called for every instruction.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use offlane_arch::{GFX906, Instruction};
use offlane_isa::{
    BufferMachine, Context, Counter, Dispatch, Hooks, Instrument, Launch, Observer, Position,
    Selector, Worker,
};
use offlane_profile::{Counts, Measure, RunCounter};

use super::instruments::Counting;
use super::{assembled, launch};

/// An `if` with an `else`, a loop that lanes leave one by one, a call, more instructions in a row
/// than one counter can stand for, and more counters than a worker keeps sums for.
const KERNEL: &str = "
    v_cmp_gt_u32 vcc, 70, v0
    s_and_saveexec_b64 s[4:5], vcc
    s_xor_b64 s[4:5], exec, s[4:5]
    s_cbranch_execz otherwise
    v_mov_b32 v1, 1
otherwise:
    s_andn2_saveexec_b64 s[4:5], s[4:5]
    v_mov_b32 v1, 2
    s_or_b64 exec, exec, s[4:5]
    s_mov_b64 s[6:7], exec
again:
    v_subrev_u32 v0, 9, v0
    v_cmpx_lt_i32 vcc, 0, v0
    s_cbranch_execnz again
    s_mov_b64 exec, s[6:7]
    s_call_b64 s[30:31], long
    s_cmp_eq_u32 0, 1
    s_cbranch_scc1 again
    s_endpgm
long:
    .rept 17000
    s_nop 0
    .endr
    .rept 200
    v_cmpx_le_i32 vcc, v0, v0
    .endr
    s_setpc_b64 s[30:31]";

/// The instructions, and the active lanes of the vector ones.
#[derive(Clone, Default)]
struct Each(Arc<Mutex<[u64; 2]>>);

impl Instrument for Each {
    fn selector(&self) -> Selector {
        |_| Hooks::INSTRUCTION
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        Box::new(self.clone())
    }
}

impl Observer for Each {
    fn instruction(&mut self, wave: &mut Context<'_>, instruction: &Instruction) {
        let lanes =
            if instruction.opcode.format.is_scalar() { 0 } else { wave.exec().count_ones() };
        let mut sums = self.0.lock().unwrap();
        *sums = [sums[0] + 1, sums[1] + u64::from(lanes)];
    }
}

/// The instructions and the active lanes that counters have seen in this many `groups`.
fn counted(instrument: Arc<dyn Instrument>, groups: u32) -> [u64; 2] {
    let words = [AtomicU32::new(0)];
    let machine = BufferMachine::new(assembled(KERNEL, GFX906), &words);
    let launch = Launch { grid: [150 * groups, 1, 1], ..launch(&machine, GFX906, 150) };
    let mut dispatch = Dispatch::new(&launch).unwrap();
    dispatch.add_instrument(instrument).unwrap();
    let (mut counts, mut sums) = (Counts::default(), [0; 2]);
    let count = |counter: &Counter, waves, lanes| counts.count(counter, waves, lanes);
    Worker::new(Counting(machine, count)).run_all(&dispatch).unwrap();
    counts.drain(|_, reading| {
        let Measure::Run(run) = reading.measure() else { panic!("{reading:?}") };
        sums[0] += run.waves * u64::from(run.instructions);
        sums[1] += run.lanes * u64::from(run.vector_instructions);
    });
    sums
}

#[test]
fn runs_add_up_to_every_instruction_and_every_active_lane_also_in_compiled_code() {
    let each = Each::default();
    counted(Arc::new(each.clone()), 1);
    let expected = *each.0.lock().unwrap();
    assert!(expected[0] > 3 * 17000, "{expected:?}");
    for groups in [1, 400] {
        assert_eq!(
            counted(Arc::new(RunCounter), groups),
            expected.map(|it| it * u64::from(groups))
        );
    }
}
