//! Running a few instructions on given registers, on a GPU that has accumulation registers.

use std::fmt::Write;
use std::sync::atomic::AtomicU32;

use fastrand::Rng;
use offlane_arch::{Mode, Register, Target};
use offlane_isa::{Backend, BufferMachine, Code, Dispatch, Launch, Progress, WorkGroup, Worker};

use super::{launch, machine_code, values};

const COUNT: usize = 64;
/// The bytes of code that a case may have.
const CASE_SIZE: usize = 128;

/// The first VGPRs, which the accumulation registers begin as copies of.
#[derive(Clone, PartialEq)]
pub(super) struct Registers(pub(super) Vec<[u32; 64]>);

impl Registers {
    pub(super) fn noise(random: &mut Rng) -> Self {
        Self(Vec::from_iter((0..COUNT).map(|_| [(); 64].map(|()| random.u32(..)))))
    }

    /// An element of `bits` bits, of those that lie end to end from the register `first` on.
    pub(super) fn get(&self, first: usize, lane: usize, bits: u32, index: usize) -> u64 {
        let bit = |at: usize| u64::from(self.0[first + at / 32][lane] >> (at % 32) & 1);
        (0..bits as usize).map(|at| bit(index * bits as usize + at) << at).sum()
    }

    pub(super) fn set(&mut self, first: usize, lane: usize, bits: u32, index: usize, value: u64) {
        for (bit, at) in (0..bits).zip(index * bits as usize..) {
            let word = &mut self.0[first + at / 32][lane];
            *word = *word & !(1 << (at % 32)) | ((value >> bit) as u32 & 1) << (at % 32);
        }
    }
}

/// Cases that have been assembled together. Each has its registers' first values in memory at s[0:1],
/// register after register, and 4 times its lane's number in v64.
pub(super) struct Wave {
    target: &'static Target,
    code: Vec<u8>,
}

impl Wave {
    pub(super) fn new<'a>(target: &'static Target, cases: impl Iterator<Item = &'a str>) -> Self {
        let mut text = String::from("s_branch .Lload\n");
        for (index, case) in (1..).zip(cases) {
            writeln!(text, ".org f + {index} * {CASE_SIZE}\n{case}\ns_endpgm").unwrap();
        }
        text += ".Lload:\nv_lshlrev_b32 v64, 2, v0\nv_mov_b32 v65, v64\n";
        for number in 0..COUNT {
            writeln!(text, "global_load_dword v{number}, v65, s[0:1]\nv_add_u32 v65, 256, v65")
                .unwrap();
            writeln!(text, "v_accvgpr_write_b32 a{number}, v{number}").unwrap();
        }
        // EXEC and the case's address follow the registers.
        writeln!(
            text,
            "s_load_dwordx4 s[4:7], s[0:1], {}\ns_mov_b64 exec, s[4:5]\ns_setpc_b64 s[6:7]",
            256 * COUNT
        )
        .unwrap();
        Self { target, code: machine_code(&text, target) }
    }

    pub(super) fn bytes(&self, case: usize) -> Vec<u8> {
        self.code[(case + 1) * CASE_SIZE..][..16].into()
    }

    /// The VGPRs, the accumulation registers and the memory that a case leaves, alike with every backend.
    pub(super) fn run(&self, case: usize, registers: &Registers, exec: u64) -> [Registers; 3] {
        let [first, others @ ..] = Backend::ALL.map(|backend| {
            let last = [exec as u32, (exec >> 32) as u32, ((case + 1) * CASE_SIZE) as u32, 0];
            let memory = Vec::from_iter(
                registers.0.iter().flatten().chain(&last).map(|&it| AtomicU32::new(it)),
            );
            let code = Code::new(0, self.code.clone(), self.target);
            let machine = BufferMachine::new(code.with_backend(backend), &memory);
            let group_segment_size = self.target.limits.lds_size;
            let mut launch = Launch {
                group_segment_size,
                private_segment_size: 64,
                ..launch(&machine, self.target, 64)
            };
            launch.abi.mode = Mode(0xf0 | Mode::IEEE);
            let mut group = WorkGroup::default();
            group.start(&Dispatch::new(&launch).unwrap(), 0).unwrap();
            assert_eq!(Worker::new(machine).run(&mut group, 100), Ok(Progress::Finished));
            let wave = group.wave(0).unwrap();
            let file = |name: fn(u8) -> Register| {
                Registers((0..COUNT as u8).map(|it| wave.register(name(it)).0).collect())
            };
            [
                file(Register::Vgpr),
                file(Register::Agpr),
                Registers(values(&memory).as_chunks().0.into()),
            ]
        });
        assert!(others.iter().all(|it| *it == first), "the backends differ in case {case}");
        first
    }

    /// The case changes only accumulation registers, and those as `expected` says.
    pub(super) fn assert_gives(
        &self,
        case: usize,
        registers: &Registers,
        exec: u64,
        expected: &Registers,
        text: &str,
    ) {
        let [vgprs, agprs, _] = self.run(case, registers, exec);
        assert_same(&vgprs, registers, text);
        assert_same(&agprs, expected, text);
    }
}

#[track_caller]
pub(super) fn assert_same(actual: &Registers, expected: &Registers, text: &str) {
    for (number, lane) in (0..COUNT * 64).map(|it| (it / 64, it % 64)) {
        let (actual, expected) = (actual.0[number][lane], expected.0[number][lane]);
        assert!(
            actual == expected,
            "`{text}`: lane {lane} of register {number} is {actual:#x}, not {expected:#x}"
        );
    }
}
