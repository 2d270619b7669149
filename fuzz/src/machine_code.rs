//! Any bytes, as instructions to print and as a kernel to run.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offlane_isa::{
    Code, Dispatch, Fault, Launch, Machine, Progress, Span, Target, WorkGroup, Worker, decode,
};

const ENTRY: u64 = 0x1000;
const END: [u32; 1] = [0xbf81_0000];
/// Sets `flat_scratch`, and points v[0:1] at 16 bytes of the buffer for each lane.
const PROLOGUE: [u32; 4] = [0xbee6_0106, 0x7e02_0205, 0xd1fd_0000, 0x0011_0900];
/// The words of each third of the memory: one that kernels cannot reach, the buffer, and one that
/// they can only read.
const THIRD: usize = 128;
const UNTOUCHED: u64 = 0x5a5a_5a5a_5a5a_5a5a;

/// The start of `bytes` is an instruction that depends on nothing after it, or an error.
pub fn instruction(bytes: &[u8]) {
    for target in [Target::Gfx900, Target::Gfx906] {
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

/// Runs all but the first two bytes, which choose the modes. The kernel gives up its turn, and writes
/// only where it may.
pub fn kernel(bytes: &[u8]) -> Result<Progress, Fault> {
    let (&[float_mode, choices], code) = bytes.split_first_chunk().unwrap_or((&[0; 2], &[]));
    let chosen = |bit: u8| choices >> bit & 1 != 0;
    let as_bytes = |words: &[u32]| words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let prologue = as_bytes(if chosen(0) { &PROLOGUE } else { &[] });
    let target = if chosen(1) { Target::Gfx900 } else { Target::Gfx906 };
    let code = Code::new(ENTRY, [&prologue, code, &as_bytes(&END)].concat(), target);
    let code = Arc::new(if chosen(2) { code.portable() } else { code });

    let memory = [const { AtomicU64::new(UNTOUCHED) }; 3 * THIRD];
    let surroundings = Surroundings { code, memory: &memory };
    let modes =
        u32::from(float_mode) << 12 | u32::from(chosen(3)) << 21 | u32::from(chosen(4)) << 23;
    // Eight user registers: the scratch buffer, the arguments, and the start of flat scratch.
    let descriptor = as_bytes(&[&[0; 12][..], &[modes, 8 << 1, 0b10_1001, 0]].concat());
    let items = [64, 37, 65, 1][usize::from(choices >> 6)];
    let launch = Launch {
        descriptor: descriptor.try_into().expect("sixteen words"),
        entry: ENTRY,
        grid: [items.into(), 1, 1],
        group: [items, 1, 1],
        group_segment_size: 1024,
        private_segment_size: 64,
        kernarg: surroundings.third(1).start,
        packet: 0,
        queue: 0,
        id: 0,
    };
    let mut group = WorkGroup::default();
    group.start(&Dispatch::new(&launch).expect("a launch within the limits"), 0)?;
    let outcome = Worker::new(surroundings).run(&mut group, 32);
    let mut outside = memory[..THIRD].iter().chain(&memory[2 * THIRD..]);
    assert!(outside.all(|word| word.load(Ordering::Relaxed) == UNTOUCHED), "{outcome:?}");
    outcome
}

struct Surroundings<'a> {
    code: Arc<Code>,
    memory: &'a [AtomicU64; 3 * THIRD],
}

impl Surroundings<'_> {
    fn third(&self, index: usize) -> Span {
        let address = |index| (self.memory.as_ptr().expose_provenance() + 8 * THIRD * index) as u64;
        Span { start: address(index), end: address(index + 1), writable: index == 1 }
    }
}

// SAFETY: the spans lie in `memory`, which holds only atomics and is borrowed for as long as this lives.
unsafe impl Machine for Surroundings<'_> {
    fn span(&mut self, address: u64) -> Option<Span> {
        [1, 2].map(|it| self.third(it)).into_iter().find(|it| (it.start..it.end).contains(&address))
    }

    fn code(&mut self, _: u64) -> Option<Arc<Code>> {
        Some(self.code.clone())
    }

    fn interrupt(&mut self, _: u32) {}

    fn clock(&mut self) -> u64 {
        0
    }
}
