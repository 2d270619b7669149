//! Any bytes, as instructions to print and as a kernel to run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use offlane_arch::{Family, KernelDescriptor, Register, Target, decode};
use offlane_check::{Checker, Contents, DispatchChecker};
use offlane_isa::{
    Backend, BufferMachine, Code, Dispatch, Fault, Launch, Progress, Vector, WorkGroup, Worker,
};

use crate::effects::{EffectsAudit, registers};

const ENTRY: u64 = 0x1000;
/// The words of each third of the memory: one that kernels cannot reach, the buffer, and one that
/// they can only read.
const THIRD: usize = 256;
const UNTOUCHED: u32 = 0x5a5a_5a5a;

/// The words of the instructions around a kernel's body that each family encodes in its own way.
struct Words {
    /// Points v[0:1] at 16 bytes of the buffer for each lane, and on gfx9 sets `flat_scratch`.
    prologue: &'static [u32],
    /// `v_xor_b32 v2, v0, v2`.
    xor: u32,
    /// The first word of `v_mul_lo_u32`.
    multiply: u32,
    end: u32,
}

impl Words {
    fn of(family: Family) -> Self {
        let (prologue, xor, multiply, end): (&[u32], _, _, _) = match family {
            Family::Gfx9 => (
                &[0xbee6_0106, 0x7e02_0205, 0xd1fd_0000, 0x0011_0900],
                0x2a04_0500,
                0xd285_0000,
                0xbf81_0000,
            ),
            Family::Gfx10 => {
                (&[0x7e02_0205, 0xd746_0000, 0x0011_0900], 0x3a04_0500, 0xd569_0000, 0xbf81_0000)
            }
            _ => (&[0x7e02_0205, 0xd646_0000, 0x0011_0900], 0x3a04_0500, 0xd72c_0000, 0xbfb0_0000),
        };
        Self { prologue, xor, multiply, end }
    }
}

/// The start of `bytes` is an instruction that depends on nothing after it, or an error.
pub fn instruction(bytes: &[u8]) {
    for target in Target::ALL {
        match decode(bytes, target) {
            Ok(instruction) => {
                let (text, own) = (instruction.to_string(), &bytes[..instruction.size()]);
                assert!(text.starts_with(instruction.mnemonic()), "{text}");
                assert_eq!(decode(own, target).map(|it| it.to_string()), Ok(text));
                assert!(decode(&own[..own.len() - 1], target).is_err());
            }
            Err(error) => {
                assert!(bytes.starts_with(error.bytes()), "{error}");
                assert_eq!(error.bytes().is_empty(), bytes.is_empty(), "{error}");
                assert!(
                    error.bytes().iter().all(|it| error.to_string().contains(&format!("{it:02x}")))
                );
            }
        }
    }
}

/// Runs all but the first three bytes, which choose the GPU and the modes. The kernel gives up its turn, and writes
/// only where it may. It leaves the same bits behind with every backend, and under instruments.
pub fn kernel(bytes: &[u8]) -> Result<Progress, Fault> {
    let (&[model, float_mode, choices], body) = bytes.split_first_chunk().unwrap_or((&[0; 3], &[]));
    let chosen = |bit: u8| choices >> bit & 1 != 0;
    let as_bytes = |words: &[u32]| words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let target = Target::models().cycle().nth(model.into()).expect("a model");
    let words = Words::of(target.family);
    let varied = if chosen(2) { varied_registers(float_mode, &words) } else { Vec::new() };
    let prologue = [if chosen(0) { words.prologue } else { &[] }, &varied].concat();
    let code =
        || Code::new(ENTRY, [&as_bytes(&prologue), body, &as_bytes(&[words.end])].concat(), target);

    let memory = [const { AtomicU32::new(UNTOUCHED) }; 3 * THIRD];
    let (buffer, constants) = (&memory[THIRD..2 * THIRD], &memory[2 * THIRD..]);
    let machine = |code| BufferMachine::new(code, buffer).with_constants(constants);
    let modes =
        u32::from(float_mode) << 12 | u32::from(chosen(3)) << 21 | u32::from(chosen(4)) << 23;
    let wave32 = u32::from(target.family.is_rdna() && !(chosen(1) && chosen(5)));
    // Eight user registers: the scratch buffer, the arguments, and the start of flat scratch.
    let descriptor =
        as_bytes(&[&[0; 12][..], &[modes, 8 << 1, 0b10_1001 | wave32 << 10, 0]].concat());
    let abi = KernelDescriptor(descriptor.try_into().expect("sixteen words")).abi();
    let launch = Launch {
        entry: ENTRY,
        group_segment_size: 1024,
        private_segment_size: 64,
        kernarg: machine(code()).address(),
        ..Launch::linear(target, abi, 1, [64, 37, 65, 1][usize::from(choices >> 6)])
    };

    // One group serves each run, since the address of its private memory gets into registers.
    let mut group = WorkGroup::default();
    let mut run = |code, dispatch: &Dispatch| {
        buffer.iter().for_each(|word| word.store(UNTOUCHED, Ordering::Relaxed));
        group.clear(target);
        let progress =
            group.start(dispatch, 0).and_then(|()| Worker::new(machine(code)).run(&mut group, 32));
        Outcome::of(progress.map_err(|fault| *fault), &group, target, &memory)
    };
    // A group keeps the translations of a dispatch, so each run has its own.
    let plain = || Dispatch::new(&launch).expect("a launch within the limits");
    let outcome = run(code().with_backend(Backend::ALL[0]), &plain());
    let mut outside = outcome.memory[..THIRD].iter().chain(&outcome.memory[2 * THIRD..]);
    assert!(outside.all(|&word| word == UNTOUCHED), "{:?}", outcome.progress);
    // The run under instruments tries the vector handlers, and the input chooses one of the compilers.
    let [.., avx2, avx512] = Backend::ALL;
    let parity = body.iter().fold(0, |all, &byte| all ^ byte).count_ones() % 2;
    let backend = if parity == 0 { avx2 } else { avx512 };
    let mut compiled = run(code().with_backend(backend), &plain());
    if outcome.progress != Ok(Progress::Finished) {
        // Compiled code does not keep a register up to date that will be overwritten.
        compiled.registers.clear();
    }
    // It takes its lanes in another order, so it may meet another fault first.
    if outcome.progress.is_ok() || compiled.progress.is_ok() {
        outcome.assert_is(&compiled, &format!("with {backend:?}"), bytes);
    }
    outcome.assert_is(&run(code(), &instrumented(&launch)), "under instruments", bytes);
    outcome.progress
}

/// Instructions that give v2 to v7 other bits in each lane, and with them floats of every kind.
fn varied_registers(seed: u8, words: &Words) -> Vec<u32> {
    // v_mov_b32 v2, literal; v_xor_b32 v2, v0, v2
    let start = [0x7e04_02ff, 0x9e37_79b1_u32.wrapping_mul(seed.into()) | 0x7f4a_7c15, words.xor];
    // v_mul_lo_u32 v[n], v[n - 1], v2
    let products = (3..8).flat_map(|n| [words.multiply | n, 0x0002_0500 | (n - 1)]);
    start.into_iter().chain(products).collect()
}

fn instrumented(launch: &Launch) -> Dispatch {
    let checker = Arc::new(Checker::new(Duration::from_secs(3600)));
    checker.allocated(launch.kernarg, 4 * THIRD as u64, Contents::Device);
    let mut dispatch = Dispatch::new(launch).expect("a launch within the limits");
    let checks = Arc::new(DispatchChecker::new(checker, launch, "kernel", drop));
    let audit = Arc::new(EffectsAudit(launch.target));
    dispatch.add_instrument(checks).and(dispatch.add_instrument(audit)).expect("room for two");
    dispatch
}

/// All that a run leaves behind.
struct Outcome {
    progress: Result<Progress, Fault>,
    registers: Vec<(u32, Register, Vector)>,
    /// The LDS and the private memory of each wave.
    waves: Vec<(Vec<u8>, Vec<u8>)>,
    memory: Vec<u32>,
}

impl Outcome {
    fn of(
        progress: Result<Progress, Fault>,
        group: &WorkGroup,
        target: &Target,
        memory: &[AtomicU32],
    ) -> Self {
        let waves = || (0..).map_while(|number| group.wave(number));
        let values = waves().flat_map(|wave| {
            // The words beyond the wave's size mean nothing.
            let lanes = wave.size().lanes() as usize;
            registers(target).map(move |it| {
                let mut words = wave.register(it);
                words[lanes..].fill(0);
                (wave.number(), it, words)
            })
        });
        Self {
            progress,
            registers: values.collect(),
            waves: waves().map(|wave| (wave.lds(), wave.private_memory())).collect(),
            memory: memory.iter().map(|word| word.load(Ordering::Relaxed)).collect(),
        }
    }

    fn assert_is(&self, other: &Self, how: &str, bytes: &[u8]) {
        assert_eq!(self.progress, other.progress, "{how}, for {bytes:02x?}");
        let difference = self.registers.iter().zip(&other.registers).find(|(one, two)| one != two);
        assert!(difference.is_none(), "{how}, for {bytes:02x?}: {difference:x?}");
        assert!(
            self.waves == other.waves && self.memory == other.memory,
            "{how}, for {bytes:02x?}"
        );
    }
}
