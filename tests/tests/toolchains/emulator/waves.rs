//! The size of waves, and the order in which they run.

use std::num::NonZero;
use std::sync::atomic::AtomicU32;

use offlane_arch::{Features, GFX906, Target, WaveSize};
use offlane_isa::{
    BufferMachine, Dispatch, LaunchError, Progress, Quantum, RoundRobin, Schedule, Turn, WorkGroup,
    Worker,
};

use super::{assembled, launch, values};

/// A GPU that exists only as this row.
const NARROW: &Target = &Target { features: GFX906.features.union(Features::WAVE32), ..*GFX906 };

#[test]
fn a_group_can_have_32_waves_of_32_lanes() {
    // Each work-item stores its opposite's id, its wave's mask of ids below 40, and the register after that mask.
    let text = "
        v_lshlrev_b32 v1, 2, v0
        ds_write_b32 v1, v0
        s_mov_b32 s5, 77
        v_cmp_gt_u32 s[4:5], 40, v0
        s_barrier
        v_sub_u32 v2, 4092, v1
        ds_read_b32 v2, v2
        v_mov_b32 v3, s4
        v_mov_b32 v4, s5
        v_mul_u32_u24 v1, 12, v0
        global_store_dwordx3 v1, v[2:4], s[0:1]
        s_endpgm";
    let words = [const { AtomicU32::new(0) }; 3 * 1024];
    let machine = BufferMachine::new(assembled(text, NARROW), &words);
    let mut launch = launch(&machine, NARROW, 1024);
    (launch.abi.wave_size, launch.group_segment_size) = (WaveSize::Wave32, 4096);
    let dispatch = Dispatch::new(&launch).unwrap();
    assert_eq!(dispatch.waves_per_group(), 32);
    Worker::new(machine).run_all(&dispatch).unwrap();
    let mask = |item: u32| *[u32::MAX, 0xff].get(item as usize / 32).unwrap_or(&0);
    assert_eq!(
        values(&words),
        Vec::from_iter((0..1024).flat_map(|item| [1023 - item, mask(item), 77]))
    );

    launch.target = GFX906;
    assert_eq!(Dispatch::new(&launch).unwrap_err(), LaunchError::WaveSize(GFX906));
}

/// The highest wave that is ready, until it must wait.
struct Backwards;

impl Schedule for Backwards {
    fn start(&mut self, _: u64) {}

    fn next(&mut self, ready: u32) -> Turn {
        Turn { wave: ready.ilog2(), quantum: Quantum::Unlimited }
    }
}

/// Each wave in turn, for one quantum.
struct Interleaved(RoundRobin, Quantum);

impl Schedule for Interleaved {
    fn start(&mut self, group: u64) {
        self.0.start(group);
    }

    fn next(&mut self, ready: u32) -> Turn {
        Turn { quantum: self.1, ..self.0.next(ready) }
    }
}

#[test]
fn a_schedule_says_which_wave_runs_and_for_how_long() {
    // Twice, each wave draws a ticket from word 0 and writes its own number at that place after it.
    let text = "
        s_mov_b64 exec, 1
        v_lshrrev_b32 v0, 6, v0
        v_mov_b32 v1, 0
        v_mov_b32 v2, 4
        s_mov_b32 s2, 1
    again:
        global_atomic_add v3, v1, v2, s[0:1] glc
        global_store_dword v3, v0, s[0:1] offset:4
        s_sub_u32 s2, s2, 1
        s_cbranch_scc0 again
        s_endpgm";
    let interleaved = |quantum| Box::new(Interleaved(RoundRobin::default(), quantum));
    let schedules: [(Box<dyn Schedule>, _); 5] = [
        (Box::new(RoundRobin::default()), [0, 0, 1, 1, 2, 2]),
        (Box::new(Backwards), [2, 2, 1, 1, 0, 0]),
        (interleaved(Quantum::Branches(NonZero::<u32>::MIN)), [0, 1, 2, 0, 1, 2]),
        (interleaved(Quantum::Instructions(NonZero::new(9).unwrap())), [0, 1, 2, 0, 1, 2]),
        (interleaved(Quantum::Instructions(NonZero::new(10).unwrap())), [0, 0, 1, 1, 2, 2]),
    ];
    for (schedule, order) in schedules {
        let words = [const { AtomicU32::new(0) }; 7];
        let machine = BufferMachine::new(assembled(text, GFX906), &words);
        let mut group = WorkGroup::new(schedule);
        group.start(&Dispatch::new(&launch(&machine, GFX906, 192)).unwrap(), 0).unwrap();
        assert_eq!(Worker::new(machine).run(&mut group, 1000), Ok(Progress::Finished));
        assert_eq!(values(&words)[1..], order);
    }
}
