//! Correct compiled kernels are silent, and the checker notices when one of their waits or barriers is deleted.
//!
//! A seed chooses the data and which instructions go. Compilers also wait where no wave needs it, such
//! as for a cache to be invalidated, or on a path that is not taken, so not every deleted wait is a mistake.

use std::sync::atomic::AtomicU32;

use fastrand::Rng;
use offlane_arch::{ControlOp, Counter, Instruction, Op, Target, Text};
use offlane_check::ProblemKind;
use offlane_code_object::{CodeObject, Kernel};
use offlane_isa::{BufferMachine, Code, Launch};
use offlane_tests::code_objects::opencl;

use super::problems;

const SEED: u64 = 20;
/// The most deletions of each sort in one kernel.
const SAMPLE: usize = 12;
const ROUNDS: u32 = 3;
const NOP: [u8; 4] = 0xbf80_0000_u32.to_le_bytes();

/// What the checker finds once `kernel` has lost the instructions at `deleted`.
fn check(text: Text<'_>, kernel: &Kernel, data: &[u32], deleted: &[u64]) -> Vec<ProblemKind> {
    let mut bytes = text.bytes.to_vec();
    for at in deleted {
        bytes[(at - text.address) as usize..][..4].copy_from_slice(&NOP);
    }
    let words = Vec::from_iter(data.iter().copied().map(AtomicU32::new));
    let machine = BufferMachine::new(Code::new(text.address, bytes, text.target), &words);
    let (address, descriptor) = (machine.address(), &kernel.descriptor);
    let arguments = [address as u32, (address >> 32) as u32, ROUNDS, 0].map(AtomicU32::new);
    let launch = Launch {
        entry: descriptor.entry(),
        group_segment_size: kernel.group_segment_size,
        kernarg: arguments.as_ptr().expose_provenance() as u64,
        ..Launch::linear(text.target, descriptor.abi(), 1, 256)
    };
    let problems = problems(machine.with_constants(&arguments), size_of_val(data), &launch);
    problems.into_iter().map(|it| it.kind).collect()
}

fn waits_for_a_result(instruction: &Instruction) -> bool {
    [Counter::Vm, Counter::Lgkm, Counter::Km]
        .iter()
        .any(|&it| instruction.waits().until(it).is_some())
}

/// The addresses of each wait, and of each barrier. RDNA 4 has two instructions for one of those.
fn candidates(text: Text<'_>, entry: u64) -> [Vec<Vec<u64>>; 2] {
    let [mut waits, mut barriers] = [Vec::new(), Vec::<Vec<u64>>::new()];
    for (at, instruction) in
        text.blocks(entry, |_| false).into_iter().flat_map(|it| it.instructions)
    {
        match instruction.op() {
            Op::Control(ControlOp::s_barrier | ControlOp::s_barrier_signal) => {
                barriers.push(vec![at])
            }
            Op::Control(ControlOp::s_barrier_wait) => barriers.last_mut().unwrap().push(at),
            _ if waits_for_a_result(&instruction) => waits.push(vec![at]),
            _ => {}
        }
    }
    [waits, barriers]
}

/// For waits and for barriers, how many deletions were found, and how many were made.
fn shares(model: &str) -> [[usize; 2]; 2] {
    let bytes = opencl(include_str!("deletions.cl"), |build| {
        build.clang("clang-22").architecture(model).device_libraries(false).flag("-cl-std=CL2.0")
    });
    let (object, target) = (CodeObject::parse(&bytes).unwrap(), Target::named(model).unwrap());
    let segment = object.segments().iter().find(|it| it.executable).unwrap();
    let (mut random, mut shares) = (Rng::with_seed(SEED), [[0; 2]; 2]);
    for kernel in object.kernels() {
        let wave_size = kernel.descriptor.abi().wave_size;
        let text = Text { address: segment.address, bytes: segment.bytes, target, wave_size };
        let data = Vec::from_iter((0..4096).map(|_| random.u32(..)));
        assert_eq!(check(text, kernel, &data, &[]), [], "{} on {model}", kernel.name);
        let sorts: [fn(&ProblemKind) -> bool; 2] = [
            |it| matches!(it, ProblemKind::MissingWait { .. }),
            |it| matches!(it, ProblemKind::Race { .. }),
        ];
        let all = candidates(text, kernel.descriptor.entry());
        for ((all, is_right), [found, made]) in all.into_iter().zip(sorts).zip(&mut shares) {
            for deleted in random.choose_multiple(all, SAMPLE) {
                let is_found = check(text, kernel, &data, &deleted).iter().any(is_right);
                (*found, *made) = (*found + usize::from(is_found), *made + 1);
            }
        }
    }
    shares
}

#[test]
fn a_deleted_wait_is_found_as_a_rule_and_a_deleted_barrier_always() {
    for model in ["gfx906", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        let [[waits, all_waits], [barriers, all_barriers]] = shares(model);
        println!("{model}: {waits} of {all_waits} waits, {barriers} of {all_barriers} barriers");
        assert!(
            all_waits >= 40 && 100 * waits >= 85 * all_waits,
            "{model}: {waits} of {all_waits}"
        );
        assert!(
            all_barriers >= 12 && barriers == all_barriers,
            "{model}: {barriers} of {all_barriers}"
        );
    }
}
