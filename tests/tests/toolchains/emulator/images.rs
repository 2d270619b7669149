//! The image and typed instructions, fields and modes that OpenCL C does not reach.
//!
//! The descriptors are spelt out from the manuals, so they also check where the emulator looks for each field.

use std::fmt::Write;
use std::sync::atomic::AtomicU32;

use offlane_arch::{Family, Register, Target};
use offlane_isa::{BufferMachine, Dispatch, Fault, WorkGroup, Worker};
use offlane_tests::assert_fails;

use super::{assembled, launch, values};

/// An image of 4 by 2 floats, whose rows are 256 bytes apart. Each is 10 times its row, plus its column, plus 1.
#[repr(align(256))]
struct Memory([AtomicU32; 128]);

/// Each case has the image in s[8:15], a buffer of pairs of signed 16-bit integers in s[16:19], and its
/// sampler in s[20:23]. `DIM` stands for the family's way to say two dimensions, and `D16` for `format_d16`.
struct Case {
    text: &'static str,
    /// v4 and the registers after it.
    address: &'static [u32],
    /// Its first, third and fourth words.
    sampler: [u32; 3],
    /// v0 and the registers after it, which all begin as `OLD`.
    expected: &'static [u32],
}

const OLD: u32 = 0x0505_0505;
const IN_TEXELS: u32 = 1 << 15;
const BILINEAR: u32 = 1 << 20;

macro_rules! floats {
    ($($value:expr),*) => { &[$(f32::to_bits($value as f32)),*] };
}

const fn case(text: &'static str, address: &'static [u32], expected: &'static [u32]) -> Case {
    Case { text, address, sampler: [IN_TEXELS | 0o22, BILINEAR, 0], expected }
}

/// A bilinear sample in the middle of the first row, with this mode along it and this type of border.
const fn sampled(
    mode: u32,
    border: u32,
    address: &'static [u32],
    expected: &'static [u32],
) -> Case {
    let text = "image_sample_lz v0, PAIR, s[8:15], s[20:23] dmask:1 DIM";
    Case { text, address, sampler: [IN_TEXELS | 0o20 | mode, BILINEAR, border << 30], expected }
}

const CASES: &[Case] = &[
    case("image_load v[0:1], PAIR, s[8:15] dmask:9 DIM", &[2, 1], floats![13, 1]),
    case("image_load v[0:1], PAIR, s[8:15] dmask:9 DIM", &[4, 0], floats![0, 1]),
    case("image_load v0, v4, s[8:15] dmask:1 DIM a16", &[1 << 16 | 3], floats![14]),
    case("image_load v0, PAIR, s[8:15] dmask:9 DIM d16", &[1, 0], &[0x3c00_4000, OLD]),
    case("image_load_mip v0, TRIPLE, s[8:15] dmask:1 DIM", &[1, 1, 0], floats![12]),
    case("image_load_mip v0, TRIPLE, s[8:15] dmask:1 DIM", &[1, 1, 1], floats![0]),
    case("image_get_resinfo v[0:2], v4, s[8:15] dmask:11 DIM", &[0], &[4, 2, 1]),
    case(
        "image_gather4_lz v[0:3], PAIR, s[8:15], s[20:23] dmask:1 DIM",
        floats![2, 1],
        floats![12, 13, 3, 2],
    ),
    case(
        "image_sample_l v0, TRIPLE, s[8:15], s[20:23] dmask:1 DIM",
        floats![1.75, 1, 3],
        floats![7.25],
    ),
    case("image_sample v0, v4, s[8:15], s[20:23] dmask:1 DIM a16", &[0x3e00_4000], floats![12.5]),
    case(
        "image_sample_d v0, SIX, s[8:15], s[20:23] dmask:1 DIM",
        floats![9, 9, 9, 9, 3, 0.5],
        floats![3.5],
    ),
    // A weight has eight bits.
    sampled(2, 0, floats![0.503, 0.5], floats![1.0 + 1.0 / 256.0]),
    sampled(3, 0, floats![-2.0, 0.5], floats![2.5]),
    sampled(4, 2, floats![9, 0.5], floats![2.5]),
    sampled(5, 0, floats![-9.0, 0.5], floats![2]),
    sampled(6, 2, floats![9, 0.5], floats![1]),
    sampled(7, 1, floats![-4.25, 0.5], floats![1]),
    case(
        "image_store v6, PAIR, s[8:15] dmask:1 DIM d16\nimage_load v0, PAIR, s[8:15] dmask:1 DIM",
        &[3, 1, 0xc000],
        floats![-2.0],
    ),
    // The second float is 0x40000000.
    case("buffer_load_format_xyzw v[0:3], v4, s[16:19], 0 idxen", &[1], &[0, 0x4000, 0, 1]),
    case("buffer_load_format_xy v[0:1], v4, s[16:19], 0 idxen", &[4], &[0, 0, OLD]),
    case(
        "buffer_store_format_xy v[5:6], v4, s[16:19], 0 idxen\nbuffer_load_D16_xy v0, v4, s[16:19], 0 idxen",
        &[2, 70_000, -3_i32 as u32],
        &[0xfffd_7fff],
    ),
    case(
        "buffer_store_D16_xy v5, v4, s[16:19], 0 idxen\nbuffer_load_format_xy v[0:1], v4, s[16:19], 0 idxen",
        &[2, 0xfffe_0007],
        &[7, -2_i32 as u32],
    ),
    case(
        "tbuffer_load_format_xyzw v[0:3], v4, s[16:19], 0 FORMAT(8_8_8_8,USCALED) idxen",
        &[0],
        floats![0, 0, 128, 63],
    ),
    case(
        "tbuffer_store_format_xyz v[5:7], v4, s[16:19], 0 FORMAT(10_11_11,FLOAT) idxen\n\
          tbuffer_load_format_xyzw v[0:3], v4, s[16:19], 0 FORMAT(2_10_10_10,UINT) idxen",
        floats![0, 1, -1.0, 2],
        &[0x3c0, 0, 0, 2],
    ),
];

fn image(base: u64, family: Family) -> [u32; 8] {
    let (low, high, third) = ((base >> 8) as u32, (base >> 40) as u32, 9 << 28 | 0o1004);
    match family {
        Family::Gfx9 => [low, high | 4 << 20 | 7 << 26, 3 | 1 << 14, third, 63 << 13, 0, 0, 0],
        Family::Gfx12 => [low, high | 22 << 17 | 3 << 30, 1 << 14, third, 63, 0, 0, 0],
        _ => [low, high | 22 << 20 | 3 << 30, 1 << 14, third, 63, 0, 0, 0],
    }
}

fn spelt(text: &str, family: Family) -> String {
    let mut text = text.replace("DIM", if family.is_rdna() { "dim:2D" } else { "" });
    text = text.replace("D16", if family >= Family::Gfx11 { "d16_format" } else { "format_d16" });
    let addresses = match family {
        Family::Gfx9 => ["v[4:5]", "v[4:6]", "v[4:9]"],
        Family::Gfx10 => ["[v4, v5]", "v[4:6]", "[v4, v5, v6, v7, v8, v9]"],
        Family::Gfx11 => ["v[4:5]", "[v4, v5, v6]", "[v4, v5, v6, v7, v[8:9]]"],
        _ => ["[v4, v5]", "[v4, v5, v6]", "[v4, v5, v6, v[7:9]]"],
    };
    for (name, address) in ["PAIR", "TRIPLE", "SIX"].into_iter().zip(addresses) {
        text = text.replace(name, address);
    }
    while let Some((before, rest)) = text.split_once("FORMAT(") {
        let ((layout, kind), after) =
            rest.split_once(')').map(|it| (it.0.split_once(',').unwrap(), it.1)).unwrap();
        text = match family.is_rdna() {
            true => format!("{before}format:[BUF_FMT_{layout}_{kind}]{after}"),
            false => {
                format!("{before}format:[BUF_DATA_FORMAT_{layout},BUF_NUM_FORMAT_{kind}]{after}")
            }
        };
    }
    text.replace("], 0 ", if family.is_rdna() { "], null " } else { "], 0 " })
}

/// Runs each case on fresh memory, with the descriptor that `change` leaves, and gives its first four registers.
fn run(name: &str, cases: &[Case], change: impl Fn(&mut [u32; 8])) -> Vec<Result<[u32; 4], Fault>> {
    let (target, memory) = (Target::named(name).unwrap(), Memory([const { AtomicU32::new(0) }; _]));
    let (family, base) = (target.family, memory.0.as_ptr().addr() as u64);
    let mut descriptor = image(base, family);
    change(&mut descriptor);
    let format = if family.is_rdna() { 28 << 12 } else { 5 << 15 | 5 << 12 };
    let buffer = [base as u32, (base >> 32) as u32 | 4 << 16, 4, format | 0o1054];
    let mut text = String::new();
    for (index, case) in cases.iter().enumerate() {
        let [first, third, fourth] = case.sampler;
        writeln!(text, ".org f + {index} * 256").unwrap();
        for (number, word) in
            (8..).zip([&descriptor[..], &buffer, &[first, 0, third, fourth]].concat())
        {
            writeln!(text, "s_mov_b32 s{number}, {word}").unwrap();
        }
        for (number, word) in [OLD; 4].iter().chain(case.address).enumerate() {
            writeln!(text, "v_mov_b32 v{number}, {word}").unwrap();
        }
        writeln!(text, "{}\ns_endpgm", spelt(case.text, family)).unwrap();
    }
    let mut worker = Worker::new(BufferMachine::new(assembled(&text, target), &memory.0));
    let mut launch = launch(worker.machine(), target, 1);
    launch.abi.wave_size = target.wave_size();
    let run = |index: usize| {
        for (at, word) in memory.0.iter().enumerate() {
            word.store(
                ((10 * (at / 64) + at % 64 + 1) as f32).to_bits(),
                std::sync::atomic::Ordering::Relaxed,
            );
        }
        let (before, mut group) = (values(&memory.0), WorkGroup::default());
        launch.entry = 256 * index as u64;
        group
            .start(&Dispatch::new(&launch).unwrap(), 0)
            .and_then(|()| worker.run(&mut group, 99))
            .map_err(|fault| *fault)?;
        let changed = before.iter().zip(values(&memory.0)).filter(|(old, new)| *old != new).count();
        assert_eq!(changed, cases[index].text.matches("_store").count(), "{}", cases[index].text);
        Ok([0, 1, 2, 3].map(|number| group.wave(0).unwrap().register(Register::Vgpr(number))[0]))
    };
    (0..cases.len()).map(run).collect()
}

#[test]
fn each_family_reads_its_own_descriptors() {
    for name in ["gfx900", "gfx1030", "gfx1100", "gfx1201"] {
        for (Case { text, address, expected, .. }, found) in
            CASES.iter().zip(run(name, CASES, |_| {}))
        {
            assert_eq!(
                found.unwrap()[..expected.len()],
                **expected,
                "{name}: {text} at {address:x?}"
            );
        }
    }
}

#[test]
fn a_descriptor_cannot_lead_outside_the_machines_memory_or_to_a_guess() {
    let changes = [
        (0, 1 << 20, "outside every allocation"),
        (3, 1 << 16, "a mipmap"),
        (3, 1 << 20, "a tiled layout"),
    ];
    for (word, bit, said) in changes {
        assert_fails(run("gfx900", &CASES[..1], |it| it[word] ^= bit).remove(0), &[said]);
    }
}
