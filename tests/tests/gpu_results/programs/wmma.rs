//! RDNA's matrix instructions in both sizes of wave, against products of the matrices that their registers hold.
//!
//! The elements are small integers, so every format holds them and their sums exactly. The layouts go from
//! a register to a place in the matrix, which is the other way round from the emulator's.

use std::fmt::Write;

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Job};

use super::{Setup, assert_none, with_devices};
use crate::number::{F16, Rounding};

/// The registers that each of A, B, C and the indices has in the input, and that D has in the output.
const WORDS: usize = 8;
type Registers = [[u32; 64]; WORDS];

#[derive(Clone)]
struct Case {
    is_gfx11: bool,
    lanes: usize,
    is_sparse: bool,
    k: usize,
    /// The formats of A, B and D, as a mnemonic spells them.
    formats: [&'static str; 3],
    /// `op_sel` for halves on gfx11, or `index_key`.
    select: usize,
    neg_lo: [u8; 3],
    neg_hi: [u8; 3],
    clamp: bool,
}

fn bits(format: &str) -> usize {
    format.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

fn encode(format: &str, value: i64) -> u32 {
    let half = F16.encode(value as f64, Rounding::Nearest) as u32;
    match format {
        "f32" => (value as f32).to_bits(),
        "bf16" => (value as f32).to_bits() >> 16,
        "f16" => half,
        "bf8" => half >> 8,
        "fp8" if value != 0 => half >> 8 & 0x80 | (((half & 0x7fff) >> 7) - (8 << 3)),
        _ => value as u32 & u32::MAX >> (32 - bits(format)),
    }
}

fn put(registers: &mut Registers, lane: usize, element: usize, width: usize, code: u32) {
    let (word, shift) = (&mut registers[element * width / 32][lane], element * width % 32);
    *word = *word & !(u32::MAX >> (32 - width) << shift) | code << shift;
}

impl Case {
    /// How many of the `count` columns of A, or rows of B, each lane has.
    fn share(&self, count: usize) -> usize {
        if self.is_gfx11 {
            count
        } else {
            (count * 16 / self.lanes).max(32 / bits(self.formats[0]))
        }
    }

    /// Which of them a lane's element is, unless the lane has none.
    fn k_of(&self, count: usize, lane: usize, element: usize) -> Option<usize> {
        let (group, share, quarter) = (lane / 16, self.share(count), count / 4);
        match bits(self.formats[0]) {
            _ if self.is_gfx11 => Some(element),
            16 => Some(element / quarter * count / 2 + group * quarter + element % quarter),
            _ => (group < 2 || share == quarter)
                .then_some(group % 2 * count / 2 + group / 2 * quarter + element),
        }
    }

    /// The row that a lane's result with this index is in, and its place among the lane's elements.
    fn row_of(&self, lane: usize, index: usize) -> (usize, usize) {
        match self.is_gfx11 {
            true => (
                self.lanes / 16 * index + lane / 16,
                index * 32 / bits(self.formats[2]) + self.select,
            ),
            false => (lane / 16 % 2 * 8 + lane / 32 * 4 + index, index),
        }
    }

    fn stored_k(&self) -> usize {
        if self.is_sparse { self.k / 2 } else { self.k }
    }

    fn result_words(&self) -> usize {
        256 / self.lanes * if self.is_gfx11 { 32 } else { bits(self.formats[2]) } / 32
    }

    /// A is from v10 on, B from v20, C and D from v30, and the indices are in v40.
    fn assembly(&self) -> String {
        let [a, b, d] = self.formats;
        let tuple = |first: usize, words: usize| format!("v[{first}:{}]", first + words - 1);
        let [ra, rb] = [(10, self.stored_k()), (20, self.k)]
            .map(|(first, count)| tuple(first, self.share(count) * bits(a) / 32));
        let (rd, kind) =
            (tuple(30, self.result_words()), if self.is_sparse { "swmmac" } else { "wmma" });
        let factors = if a.ends_with("p8") || a == "bf8" { format!("{a}_{b}") } else { a.into() };
        let last = if self.is_sparse { "v40" } else { &rd };
        let mut text = format!("v_{kind}_{d}_16x16x{}_{factors} {rd}, {ra}, {rb}, {last}", self.k);
        for (is_wanted, modifier) in [
            (self.select != 0 && self.is_sparse, format!("index_key:{}", self.select)),
            (self.select != 0 && !self.is_sparse, "op_sel:[0,0,1]".into()),
            (self.neg_lo != [0; 3], format!("neg_lo:{:?}", self.neg_lo)),
            (self.neg_hi != [0; 3], format!("neg_hi:{:?}", self.neg_hi)),
            (self.clamp, "clamp".into()),
        ] {
            text += &if is_wanted { format!(" {modifier}") } else { String::new() };
        }
        text
    }

    /// The registers of A, B, C and the indices, and those that D should have.
    fn data(&self, random: &mut Rng) -> ([Registers; 4], Registers) {
        let mut input = [(); 4].map(|()| [(); WORDS].map(|()| [(); 64].map(|()| random.u32(..))));
        let is_integer = self.formats[2] == "i32";
        let mut factors = [[[0; 64]; 16]; 2];
        let mut columns = [[0; 64]; 16];
        for (side, count) in [self.stored_k(), self.k].into_iter().enumerate() {
            let format = self.formats[side];
            let range = match (is_integer, self.neg_lo[side]) {
                (false, _) => -2..3,
                (true, 0) => 0..1 << bits(format),
                (true, _) => -1 << (bits(format) - 1)..1 << (bits(format) - 1),
            };
            let values = [(); 16].map(|()| [(); 64].map(|()| random.i64(range.clone())));
            for (lane, element) in
                (0..self.lanes).flat_map(|lane| (0..self.share(count)).map(move |it| (lane, it)))
            {
                let Some(k) = self.k_of(count, lane, element) else { continue };
                let value = values[lane % 16][k];
                put(&mut input[side], lane, element, bits(format), encode(format, value));
                let is_negated = !is_integer && [self.neg_lo, self.neg_hi][element % 2][side] == 1;
                factors[side][lane % 16][k] = if is_negated { -value } else { value };
                if side == 0 && self.is_sparse {
                    let index =
                        input[3][0][lane] >> (2 * (self.select * self.share(count) + element));
                    columns[lane % 16][k] = k / 2 * 4 + index as usize % 4;
                } else if side == 0 {
                    columns[lane % 16][k] = k;
                }
            }
        }
        let (mut output, format) = (input[2], self.formats[2]);
        for (lane, index) in
            (0..self.lanes).flat_map(|lane| (0..256 / self.lanes).map(move |it| (lane, it)))
        {
            let (row, element) = self.row_of(lane, index);
            let near_end =
                if self.clamp { i64::from(i32::MAX - 50) * random.i64(-1..2) } else { 0 };
            let old = (near_end + random.i64(1..20)) * if random.bool() { 1 } else { -1 };
            let sum = if self.neg_hi[2] == 1 { old.abs() } else { old }
                * if self.neg_lo[2] == 1 && !is_integer { -1 } else { 1 };
            let products = (0..self.stored_k())
                .map(|k| factors[0][row][k] * factors[1][lane % 16][columns[row][k]]);
            let new = (sum + products.sum::<i64>()).clamp(i32::MIN.into(), i32::MAX.into());
            put(&mut input[2], lane, element, bits(format), encode(format, old));
            put(&mut output, lane, element, bits(format), encode(format, new));
        }
        (input, output)
    }
}

/// Each instruction plainly, and then with modifiers.
fn cases(is_gfx11: bool, lanes: usize, random: &mut Rng) -> Vec<Case> {
    let both = [
        ["f16", "f16", "f32"],
        ["bf16", "bf16", "f32"],
        ["f16"; 3],
        ["bf16"; 3],
        ["iu8", "iu8", "i32"],
        ["iu4", "iu4", "i32"],
    ];
    let narrow = ["fp8", "bf8"].into_iter().flat_map(|a| ["fp8", "bf8"].map(|b| [a, b, "f32"]));
    let mut shapes =
        Vec::from_iter(both.into_iter().chain(narrow.filter(|_| !is_gfx11)).map(|it| (it, 16)));
    shapes.extend((!is_gfx11).then_some((both[5], 32)));
    let mut cases = Vec::new();
    for ((formats, k), is_sparse) in shapes.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (k, neg_lo, neg_hi) = (k << u8::from(is_sparse), [0; 3], [0; 3]);
        let plain = Case {
            is_gfx11,
            lanes,
            is_sparse,
            k,
            formats,
            select: 0,
            neg_lo,
            neg_hi,
            clamp: false,
        };
        let (mut varied, is_integer) = (plain.clone(), formats[2] == "i32");
        for index in 0..3 {
            let is_allowed = if index == 2 {
                !is_integer && !is_sparse
            } else {
                is_integer || bits(formats[0]) == 16
            };
            varied.neg_lo[index] = u8::from(is_allowed && random.bool());
            varied.neg_hi[index] = u8::from(is_allowed && !is_integer && random.bool());
        }
        // Tensile sets this bit, which means nothing for integers.
        varied.neg_lo[2] |= u8::from(is_gfx11 && is_integer);
        varied.clamp = is_integer;
        varied.select = match is_sparse {
            true => 16 / plain.share(k / 2) - 1,
            false => usize::from(is_gfx11 && bits(formats[2]) == 16),
        };
        cases.extend([plain, varied].into_iter().filter(|_| !is_gfx11 || !is_sparse));
    }
    cases
}

fn source(cases: &[Case]) -> String {
    let mut text = String::from("#define LANE __builtin_amdgcn_workitem_id_x()\n");
    let (mut loads, mut stores) = (String::new(), String::new());
    for (matrix, word) in (0..4).flat_map(|matrix| (0..WORDS).map(move |word| (matrix, word))) {
        let (register, place) = (10 + 10 * matrix + word, 256 * (WORDS * matrix + word));
        write!(loads, "global_load_b32 v{register}, %0, off offset:{}\\n", place as isize - 4096)
            .unwrap();
        if matrix == 2 {
            write!(stores, "global_store_b32 %1, v{register}, off offset:{}\\n", 256 * word)
                .unwrap();
        }
    }
    let clobbers = Vec::from_iter((10..48).map(|it| format!("\"v{it}\""))).join(", ");
    for (index, case) in cases.iter().enumerate() {
        let body = format!("{loads}s_waitcnt 0\\n{}\\n{stores}", case.assembly());
        let operands = r#""v"(in + 1024 + LANE), "v"(out + LANE)"#;
        let head = format!("__kernel void product{index}(__global uint *in, __global uint *out)");
        writeln!(
            text,
            "{head} {{ __asm volatile(\"{body}\" :: {operands} : {clobbers}, \"memory\"); }}"
        )
        .unwrap();
    }
    text
}

#[test]
fn every_matrix_instruction_of_the_radeons_multiplies_what_its_registers_hold() {
    with_devices(|| {
        let (random, mut failures) = (&mut Rng::with_seed(crate::seeds().start), Vec::new());
        for setup in ["gfx1100", "gfx1100/64", "gfx1201", "gfx1201/64"].map(|it| Setup(22, 1, it)) {
            let lanes = setup.lanes()[0] as usize;
            let cases = cases(setup.2.starts_with("gfx11"), lanes, random);
            let program = setup.load(&source(&cases), &[]);
            for (index, case) in cases.iter().enumerate() {
                let (input, expected) = case.data(random);
                let arguments = vec![Argument::input(&input), Argument::output(&[input[2]])];
                let outputs = program
                    .run(&Job::linear(&format!("product{index}"), lanes, lanes as _, arguments))
                    .unwrap();
                if outputs[0] != bytemuck::bytes_of(&expected) {
                    failures.push(format!("{setup}: {}", case.assembly()));
                }
            }
        }
        assert_none(&failures);
    });
}
