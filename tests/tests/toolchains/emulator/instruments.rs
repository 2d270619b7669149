//! Instruments: what they hear of, what they can read, and stopping a wave between instructions.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use offlane_arch::{Format, GFX906, Instruction, Register};
use offlane_isa::ir::Access;
use offlane_isa::{
    Addresses, BufferMachine, Code, Context, Counter, Dispatch, Event, Hooks, Instrument,
    LaunchError, Loader, MOST_INSTRUMENTS, Machine, Observer, Position, Progress, Selector, Span,
    WorkGroup, Worker,
};
use offlane_tests::{cargo, output_of};

use super::{assembled, launch, values};

/// Each work-item adds 5 to its id three times, and stores that.
const KERNEL: &str = "
    v_lshlrev_b32 v1, 2, v0
    s_mov_b32 s2, 3
again:
    v_add_u32 v0, 5, v0
    s_sub_u32 s2, s2, 1
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc0 again
    s_barrier
    global_store_dword v1, v0, s[0:1]
    s_endpgm";

/// Writes down what it hears, and stops the group at each instruction if it is told to.
#[derive(Clone)]
struct Log {
    selector: Selector,
    stops: bool,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Log {
    fn on(dispatch: &mut Dispatch, stops: bool, selector: Selector) -> Self {
        let log = Self { selector, stops, lines: Arc::default() };
        dispatch.add_instrument(Arc::new(log.clone())).unwrap();
        log
    }

    fn write(&self, wave: &Context<'_>, text: String) {
        self.lines.lock().unwrap().push(format!("{}: {text}", wave.number()));
    }

    fn text(&self) -> String {
        self.lines.lock().unwrap().join(", ")
    }
}

impl Instrument for Log {
    fn selector(&self) -> Selector {
        self.selector
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        Box::new(self.clone())
    }
}

impl Observer for Log {
    fn instruction(&mut self, wave: &mut Context<'_>, instruction: &Instruction) {
        self.write(
            wave,
            format!("{} {}", instruction.mnemonic(), wave.register(Register::Vgpr(0))[1]),
        );
        if self.stops {
            wave.stop();
        }
    }

    fn before_access(&mut self, wave: &mut Context<'_>, _: &Access, _: &Addresses) {
        self.write(wave, format!("access at {}", wave.pc()));
    }

    fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        self.write(wave, format!("{event:?}"));
    }
}

#[test]
fn several_run_together_and_each_hears_only_what_it_has_asked_for() {
    let words = [const { AtomicU32::new(0) }; 128];
    let machine = BufferMachine::new(assembled(KERNEL, GFX906), &words);
    let mut dispatch = Dispatch::new(&launch(&machine, GFX906, 128)).unwrap();
    let sums =
        Log::on(&mut dispatch, false, |site| match site.starts_block() && site.address == 8 {
            true => Hooks::INSTRUCTION,
            false => Hooks::NONE,
        });
    let accesses = Log::on(&mut dispatch, false, |_| Hooks::ACCESSES);
    Worker::new(machine).run_all(&dispatch).unwrap();

    assert_eq!(values(&words), Vec::from_iter(15..143));
    assert_eq!(
        sums.text(),
        "0: v_add_u32 1, 0: v_add_u32 6, 0: v_add_u32 11, 0: Arrived, \
         1: v_add_u32 65, 1: v_add_u32 70, 1: v_add_u32 75, 1: Arrived, 0: Released, 0: Ended, 1: Ended"
    );
    assert_eq!(
        accesses.text(),
        "0: Arrived, 1: Arrived, 0: Released, 0: access at 28, 0: Ended, 1: access at 28, 1: Ended"
    );

    let added = (2..).map(|_| dispatch.add_instrument(Arc::new(sums.clone())));
    let refusal = (2..).zip(added).find_map(|(count, result)| Some((count, result.err()?)));
    assert_eq!(refusal, Some((MOST_INSTRUMENTS, LaunchError::Instruments)));
}

#[test]
fn a_wave_can_be_stopped_read_and_resumed() {
    let words = [const { AtomicU32::new(0) }; 64];
    let machine = BufferMachine::new(assembled(KERNEL, GFX906), &words);
    let mut dispatch = Dispatch::new(&launch(&machine, GFX906, 64)).unwrap();
    Log::on(&mut dispatch, true, |site| match site.instruction.opcode.format {
        Format::Vop2 | Format::Global => Hooks::INSTRUCTION,
        _ => Hooks::NONE,
    });
    let (mut worker, mut group, mut seen) =
        (Worker::new(machine), WorkGroup::default(), Vec::new());
    group.start(&dispatch, 0).unwrap();
    while let Progress::Stopped(number) = worker.run(&mut group, 1000).unwrap() {
        let wave = group.wave(number).unwrap();
        seen.push((wave.pc(), wave.register(Register::Vgpr(0))[63], values(&words)[63]));
    }
    assert_eq!(seen, [(0, 63, 0), (8, 63, 0), (8, 68, 0), (8, 73, 0), (28, 78, 0)]);
    assert_eq!(values(&words), Vec::from_iter(15..79));
}

#[test]
fn the_example_counts_instructions_beside_the_checker() {
    let output = output_of(&mut cargo("run --example census"));
    // Two groups of two waves run each of the five instructions once.
    assert!(output.starts_with("Race"), "{output}");
    assert!(output.ends_with("{Sopp: 4, Vop1: 4, Vop2: 4, Global: 4}\n"), "{output}");
}

/// A machine that passes its counts to a function.
pub(super) struct Counting<'a, F>(pub(super) BufferMachine<'a>, pub(super) F);

// SAFETY: its spans are those of the machine within it.
#[allow(unsafe_code)]
unsafe impl<F: FnMut(&Counter, u64, u64)> Machine for Counting<'_, F> {
    fn span(&mut self, address: u64) -> Option<Span> {
        self.0.span(address)
    }

    fn count(&mut self, counter: &Counter, waves: u64, lanes: u64) {
        self.1(counter, waves, lanes);
    }
}

impl<F: FnMut(&Counter, u64, u64)> Loader for Counting<'_, F> {
    fn code(&mut self, address: u64) -> Option<Arc<Code>> {
        self.0.code(address)
    }
}

#[test]
fn a_counter_sees_each_wave_once_although_it_is_stopped_and_after_a_branch_only_if_that_falls() {
    let words = [const { AtomicU32::new(0) }; 100];
    let machine = BufferMachine::new(assembled(KERNEL, GFX906), &words);
    let mut dispatch = Dispatch::new(&launch(&machine, GFX906, 100)).unwrap();
    Log::on(&mut dispatch, true, |site| match site.address {
        8 => (Hooks::COUNT | Hooks::INSTRUCTION).tagged(7),
        20 | 36 => Hooks::COUNT_AFTER,
        _ => Hooks::NONE,
    });
    let mut counts = BTreeMap::<_, [u64; 2]>::new();
    let count = |counter: &Counter, waves, lanes| {
        let sums = counts.entry((counter.address, counter.is_after, counter.tag)).or_default();
        *sums = [sums[0] + waves, sums[1] + lanes];
    };
    Worker::new(Counting(machine, count)).run_all(&dispatch).unwrap();
    assert_eq!(counts, [((8, false, 7), [6, 300]), ((20, true, 0), [2, 100])].into());
    assert_eq!(values(&words), Vec::from_iter(15..115));
}
