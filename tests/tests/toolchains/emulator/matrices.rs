//! Every matrix instruction of CDNA, on small integers, whose products and sums are exact in every format.
//!
//! The places here are written from the manuals' tables, and share no code with the emulator's.

use std::collections::BTreeSet;

use fastrand::Rng;
use offlane_arch::{Instruction, MatrixOp, NumberFormat, Target, decode};

use super::registers::{Registers, Wave};

const A: usize = 0;
const B: usize = 8;
const INDICES: usize = 16;
const SCALES: [usize; 2] = [17, 18];
const C: usize = 32;

/// The bits of 0, 1, 2 and 3, and the sign bit.
fn digits(format: NumberFormat) -> ([u64; 4], u64) {
    use NumberFormat::*;
    match format {
        F64 => ([0.0, 1.0, 2.0, 3.0].map(f64::to_bits), 1 << 63),
        F32 | Xf32 => ([0.0, 1.0, 2.0, 3.0].map(|it: f32| it.to_bits().into()), 1 << 31),
        F16 => ([0, 0x3c00, 0x4000, 0x4200], 0x8000),
        Bf16 => ([0, 0x3f80, 0x4000, 0x4040], 0x8000),
        Fp8 => ([0, 0x38, 0x40, 0x44], 0x80),
        Fp8Fnuz => ([0, 0x40, 0x48, 0x4c], 0x80),
        Bf8 => ([0, 0x3c, 0x40, 0x42], 0x80),
        Bf8Fnuz => ([0, 0x40, 0x44, 0x46], 0x80),
        Fp6 => ([0, 0x08, 0x10, 0x14], 0x20),
        Bf6 => ([0, 0x0c, 0x10, 0x12], 0x20),
        Fp4 => ([0, 2, 4, 5], 8),
        _ => panic!("{format:?} is no float"),
    }
}

fn encode(format: NumberFormat, value: i32) -> u64 {
    if let NumberFormat::I8 | NumberFormat::I32 = format {
        return value as u64;
    }
    let (digits, sign) = digits(format);
    digits[value.unsigned_abs() as usize] | if value < 0 { sign } else { 0 }
}

/// The lane and the element of `A[line][k]` or `B[k][line]`, of which each lane has `count`.
fn source_place(
    op: MatrixOp,
    bits: u32,
    count: usize,
    [block, line, k]: [usize; 3],
) -> (usize, usize) {
    let lines = usize::from(op.size) * usize::from(op.blocks);
    let lane = |group: usize| group * lines + block * usize::from(op.size) + line;
    if count * bits as usize == 256 {
        let (half, run) = (usize::from(op.k) / 2, count / 2);
        (lane(k % half / run), k / half * run + k % run)
    } else {
        (lane(k / count), k % count)
    }
}

fn result_place(op: MatrixOp, [block, i, j]: [usize; 3]) -> (usize, usize) {
    match (op.size, op.result == NumberFormat::F64) {
        (4, true) => (16 * i + 4 * block + j, 0),
        (_, true) => (16 * (i % 4) + j, i / 4),
        (4, _) => (4 * block + j, i),
        (16, _) => (16 * (i / 4) + j, 4 * block + i % 4),
        _ => (32 * (i / 4 % 2) + j, 16 * block + 4 * (i / 8) + i % 4),
    }
}

/// What an instruction's modifiers ask for.
#[derive(Clone, Copy, Default)]
struct Modifiers {
    /// The block whose A serves all.
    shared_block: Option<usize>,
    /// How far B's lanes are rotated.
    rotation: usize,
    negates_b: bool,
    index_set: usize,
    scale_bytes: Option<[usize; 2]>,
    constant: Option<i32>,
}

/// Fills the sources, and returns the wave as it should be afterwards.
fn fill(op: MatrixOp, with: Modifiers, wave: &mut Registers, random: &mut Rng) -> Registers {
    let [size, depth, blocks] = [op.size, op.k, op.blocks].map(usize::from);
    let stored = if op.is_sparse { depth / 2 } else { depth };
    let counts = [stored, depth, size].map(|it| it * size * blocks / 64);
    let mut values = |first, format: NumberFormat, count: usize| {
        Vec::from_iter((0..64).map(|lane| {
            let values = Vec::from_iter((0..count).map(|_| random.i32(-3..=3)));
            (0..count).for_each(|at| {
                wave.set(first, lane, format.bits(), at, encode(format, values[at]))
            });
            values
        }))
    };
    let (a, b, c) =
        (values(A, op.a, counts[0]), values(B, op.b, counts[1]), values(C, op.result, counts[2]));
    for (lane, (register, byte)) in (0..64).flat_map(|it| {
        SCALES.into_iter().zip(with.scale_bytes.into_iter().flatten()).map(move |scale| (it, scale))
    }) {
        wave.set(register, lane, 8, byte, random.u64(126..130));
    }
    let mut expected = wave.clone();
    for [block, i, j] in
        (0..blocks * size * size).map(|it| [it / size / size, it / size % size, it % size])
    {
        let (lane, element) = result_place(op, [block, i, j]);
        let products = (0..stored).map(|column| {
            let (a_lane, at) = source_place(
                op,
                op.a.bits(),
                counts[0],
                [with.shared_block.unwrap_or(block), i, column],
            );
            let index =
                wave.get(INDICES, a_lane, 2, (with.index_set * counts[0] + at) % 16) as usize;
            let k = if op.is_sparse { column / 2 * 4 + index } else { column };
            let (b_lane, other) = source_place(op, op.b.bits(), counts[1], [block, j, k]);
            let scale = with.scale_bytes.map_or(0, |bytes| {
                let of = |side: usize, line| {
                    wave.get(SCALES[side], k / 32 * size + line, 8, bytes[side]) as i32 - 127
                };
                of(0, i) + of(1, j)
            });
            f64::from(a[a_lane][at] * b[(b_lane + with.rotation) % 64][other]) * 2f64.powi(scale)
        });
        let sum = products.sum::<f64>() * if with.negates_b { -1.0 } else { 1.0 }
            + f64::from(with.constant.unwrap_or(c[lane][element]));
        let bits = match op.result {
            NumberFormat::F64 => sum.to_bits(),
            NumberFormat::F32 => (sum as f32).to_bits().into(),
            _ => sum as i64 as u64,
        };
        expected.set(C, lane, op.result.bits(), element, bits);
    }
    expected
}

fn text(instruction: &Instruction, op: MatrixOp, last: &str) -> String {
    let range = |file: &str, first: usize, words: u8| {
        format!("{file}[{first}:{}]", first + usize::from(words) - 1)
    };
    let [a, b, d] = op.elements();
    let d = range("a", C, op.result.words(d));
    let last = last.replace('C', &if op.is_sparse { format!("v{INDICES}") } else { d.clone() });
    format!(
        "{} {d}, {}, {}, {last}",
        instruction.mnemonic(),
        range("v", A, op.a.words(a)),
        range("a", B, op.b.words(b))
    )
}

/// The forms in which an instruction is tried.
fn cases(instruction: &Instruction) -> Vec<(String, MatrixOp, Modifiers)> {
    let (op, plain) = (instruction.matrix().unwrap(), Modifiers::default());
    let case = |last: &str, with| (text(instruction, op, last), op, with);
    let mut cases = vec![case("C", plain)];
    if instruction.mnemonic().ends_with("f8f6f4") {
        use NumberFormat::*;
        let formats = [Fp8, Bf8, Fp6, Bf6, Fp4];
        for (cbsz, blgp) in [(1, 4), (2, 0), (3, 2), (4, 3), (4, 4), (0, 1)] {
            let mut op = op;
            (op.a, op.b) = (formats[cbsz], formats[blgp]);
            let fields = format!("cbsz:{cbsz} blgp:{blgp}");
            cases.push((text(instruction, op, &format!("C {fields}")), op, plain));
            let scaled = text(
                instruction,
                op,
                &format!("C, v17, v18 op_sel:[1,0,0] op_sel_hi:[0,1,0] {fields}"),
            );
            cases.push((
                scaled.replace("mfma", "mfma_scale"),
                op,
                Modifiers { scale_bytes: Some([1, 2]), ..plain },
            ));
        }
    } else if op.is_sparse {
        cases.push(case("C abid:1", Modifiers { index_set: 1, ..plain }));
    } else if op.result == NumberFormat::F64 {
        cases.push(case("2.0", Modifiers { constant: Some(2), ..plain }));
        let can_negate = instruction.target.name != "gfx90a";
        cases.extend(
            can_negate.then(|| case("C neg:[0,1,0]", Modifiers { negates_b: true, ..plain })),
        );
    } else if op.blocks > 1 {
        let fields = format!("C cbsz:{} abid:1 blgp:3", op.blocks.ilog2());
        cases.push(case(&fields, Modifiers { shared_block: Some(1), rotation: 16, ..plain }));
    } else if instruction.target.name != "gfx908" {
        let two = if op.result == NumberFormat::I32 { "2" } else { "2.0" };
        cases.push(case(two, Modifiers { constant: Some(2), ..plain }));
    }
    cases
}

#[test]
fn each_multiplies_the_elements_that_its_layout_names() {
    let (mut seen, random) = (BTreeSet::new(), &mut Rng::with_seed(1));
    for target in ["gfx908", "gfx90a", "gfx942", "gfx950"].map(|name| Target::named(name).unwrap())
    {
        let encodings = (0..128)
            .map(|number: u32| [0xd380_0000 | number << 16, 0x0402_0100].map(u32::to_le_bytes));
        let instructions = encodings.filter_map(|words| decode(words.as_flattened(), target).ok());
        let is_new = |it: &Instruction| {
            it.matrix().is_some_and(|op| seen.insert(format!("{} {:?}", it.mnemonic(), op.a)))
        };
        let cases = Vec::from_iter(instructions.filter(is_new).flat_map(|it| cases(&it)));
        let wave = Wave::new(target, cases.iter().map(|it| &*it.0));
        for (index, (text, op, with)) in cases.iter().enumerate() {
            let mut registers = Registers::noise(random);
            let expected = fill(*op, *with, &mut registers, random);
            // They take no notice of EXEC.
            wave.assert_gives(index, &registers, 1, &expected, text);
            let bytes = wave.bytes(index);
            assert_eq!(decode(&bytes, target).unwrap().matrix(), Some(*op));
        }
    }
    assert!(seen.len() > 100, "{}", seen.len());
}
