//! Every opcode number of every gfx9 encoding, with varied fields. Nothing here comes from our table.

use fastrand::Rng;

/// Where a field begins among the bits, and what it holds.
#[derive(Clone, Copy)]
pub(super) enum Field {
    /// A scalar register, in seven bits.
    Scalar(u32),
    /// That or a constant, in eight bits.
    Uniform(u32),
    /// That or a vector register, in nine bits.
    Source(u32),
    Vector(u32),
    Bits(u32, u32),
    OneOf(u32, &'static [u64]),
}

use Field::*;

/// The first and last of each kind of register, and the codes between the kinds.
const SCALARS: &[u64] =
    &[1, 2, 4, 96, 100, 101, 102, 103, 104, 105, 106, 107, 108, 112, 120, 123, 124, 125, 126, 127];
const CONSTANTS: &[u64] = &[
    128, 129, 192, 193, 208, 209, 234, 235, 236, 237, 238, 239, 240, 241, 242, 243, 244, 245, 246,
    247, 248, 251, 252, 253, 254, 255, 255, 255, 255, 255, 255,
];
/// Some of these could have been inline, as an integer, a half or a float.
#[rustfmt::skip]
pub(super) const LITERALS: &[u64] = &[
    1, 64, 65, 0x3118, 0x3c00, 0xc400, 0xfff0, 0xffff, 0x1_0001, 0x1234_5678, 0x3c00_3c00,
    0x3e22_f983, 0x3f80_0000, 0x3ff0_0000, 0x8000_0000, 0xffff_ffef, 0xffff_fff0,
];
const LITERAL: Field = OneOf(32, LITERALS);

/// LLVM crashes on the reserved part 7.
const PARTS: &[u64] = &[1, 2, 3, 4, 5, 6];
#[rustfmt::skip]
pub(super) const SDWA: &[Field] = &[
    Uniform(32), OneOf(48, PARTS), Bits(51, 1), Bits(52, 2), Bits(55, 1), Bits(45, 1), Bits(46, 2),
    OneOf(40, PARTS), Bits(43, 2), OneOf(56, PARTS), Bits(59, 1), Bits(60, 2), Bits(63, 1),
];
pub(super) const SHUFFLES: &[u64] = &[
    0x1b, 0xe4, 0x100, 0x101, 0x10f, 0x110, 0x111, 0x11f, 0x120, 0x121, 0x12f, 0x130, 0x131, 0x134,
    0x138, 0x13c, 0x140, 0x141, 0x142, 0x143, 0x144, 0x150, 0x15f, 0x160,
];
const DPP: &[Field] =
    &[Vector(32), OneOf(40, SHUFFLES), Bits(51, 1), Bits(52, 2), Bits(54, 2), Bits(56, 8)];
#[rustfmt::skip]
const VOP3: &[Field] = &[
    Uniform(0), Bits(8, 1), Bits(9, 1), Bits(10, 1), Bits(11, 4), Bits(15, 1), Source(32),
    Source(41), Source(50), Scalar(50), Bits(59, 2), Bits(61, 1), Bits(62, 1), Bits(63, 1),
];
const SMEM: &[Field] =
    &[Bits(0, 6), Scalar(6), Bits(14, 1), Bits(16, 1), Bits(17, 1), Bits(32, 21), Scalar(57)];
const DS: &[Field] = &[Bits(0, 16), Bits(16, 1), Vector(32), Vector(40), Vector(48), Vector(56)];
#[rustfmt::skip]
const FLAT: &[Field] = &[
    Bits(0, 13), Bits(13, 1), Bits(16, 2), Vector(32), Vector(40), Scalar(48), OneOf(48, &[0x7f]),
    Bits(55, 1), Vector(56),
];
#[rustfmt::skip]
const MUBUF: &[Field] = &[
    Bits(0, 12), Bits(12, 2), Bits(14, 1), Bits(16, 1), Bits(17, 1), Vector(32), Vector(40),
    Bits(48, 5), Bits(55, 1), Uniform(56),
];
#[rustfmt::skip]
const MTBUF: &[Field] = &[
    Bits(0, 12), Bits(12, 2), Bits(14, 1), Bits(19, 4), Bits(23, 3), Vector(32), Vector(40),
    Bits(48, 5), Bits(53, 1), Bits(54, 1), Bits(55, 1), Uniform(56),
];
#[rustfmt::skip]
const MIMG: &[Field] = &[
    Bits(7, 1), Bits(8, 4), Bits(12, 1), Bits(13, 1), Bits(14, 1), Bits(15, 1), Bits(16, 1), Bits(17, 1),
    Bits(25, 1), Vector(32), Vector(40), Bits(48, 5), Bits(53, 5), Bits(63, 1),
];

/// An encoding's fixed bits, where its opcode begins, how many numbers that has, and its fields.
pub(super) type Encoding = (u128, u32, u128, Vec<Field>);

pub(super) fn gfx9() -> Vec<Encoding> {
    let mut all: Vec<Encoding> = vec![
        (0x8000_0000, 23, 96, vec![Uniform(0), Uniform(8), Scalar(16), LITERAL]),
        (0xb000_0000, 23, 29, vec![Bits(0, 16), Scalar(16), LITERAL]),
        (0xbe80_0000, 8, 256, vec![Uniform(0), Scalar(16), LITERAL]),
        (0xbf00_0000, 16, 128, vec![Uniform(0), Uniform(8), LITERAL]),
        (0xbf80_0000, 16, 128, vec![Bits(0, 16)]),
        (0xc000_0000, 18, 256, SMEM.into()),
        (0xd000_0000, 16, 1024, VOP3.into()),
        (0xd800_0000, 17, 256, DS.into()),
        (0xe000_0000, 18, 128, MUBUF.into()),
        (0xe808_0000, 15, 16, MTBUF.into()),
        (0xe800_0000, 19, 128, vec![Bits(12, 2)]),
        (0xf000_0100, 18, 128, MIMG.into()),
        // The low bits of the fields that print as names: counters, messages, registers, swizzles.
        (0xbf8c_0000, 0, 128, vec![Bits(7, 9)]),
        (0xbf90_0000, 0, 128, vec![Bits(7, 3), Bits(10, 6)]),
        (0xb880_0000, 0, 64, vec![Bits(6, 5), OneOf(11, &[7, 31])]),
        (0xd87a_0000, 0, 32, vec![Bits(5, 5), Bits(10, 5), Bits(15, 1)]),
        // Graphics, and what is no encoding at all.
        (0xc400_0000, 26, 1, vec![Bits(0, 26)]),
        (0xc800_0000, 26, 2, vec![Bits(0, 26)]),
        (0xd400_0000, 16, 4, vec![Bits(0, 16)]),
        (0xe400_0000, 26, 7, vec![Bits(0, 26)]),
    ];
    all.extend((0..4).map(|segment| (0xdc00_0000 | segment << 14, 18, 128, FLAT.into())));
    for (fixed, shift, count, registers) in [
        (0x0000_0000, 25, 62, &[Uniform(9), Vector(17)][..]),
        (0x7c00_0000, 17, 256, &[Uniform(9)]),
        (0x7e00_0000, 9, 256, &[Uniform(17)]),
    ] {
        for (form, fields) in [(0, &[Source(0), LITERAL][..]), (0xf9, SDWA), (0xfa, DPP)] {
            all.push((fixed | form, shift, count, [registers, fields].concat()));
        }
    }
    all
}

impl Field {
    fn mask(self) -> u128 {
        let (low, width) = match self {
            Scalar(low) => (low, 7),
            Uniform(low) | Vector(low) => (low, 8),
            Source(low) => (low, 9),
            Bits(low, width) => (low, width),
            OneOf(low, values) => (low, values.iter().max().unwrap().ilog2() + 1),
        };
        ((1 << width) - 1) << low
    }

    fn value(self, random: &mut Rng) -> u128 {
        let mut one_of = |values: &[u64]| u128::from(values[random.usize(..values.len())]);
        match self {
            Scalar(low) => one_of(SCALARS) << low,
            Vector(low) => one_of(&[1, 7, 100, 252, 253, 254, 255]) << low,
            OneOf(low, values) => one_of(values) << low,
            Uniform(low) => {
                OneOf(low, if random.bool() { SCALARS } else { CONSTANTS }).value(random)
            }
            Source(low) if random.u8(..3) == 0 => 256 << low | Vector(low).value(random),
            Source(low) => Uniform(low).value(random),
            // Short values are as likely as long ones.
            Bits(low, width) => {
                let width = if random.bool() { width } else { random.u32(1..=width) };
                u128::from(random.u64(1..1 << width)) << low
            }
        }
    }
}

/// For each opcode number: no field set, and each field alone. Random fields seldom suit an opcode,
/// so `steps` more cases each change one field of an earlier one that `is_valid`.
pub(super) fn sweep(
    encodings: Vec<Encoding>,
    steps: u32,
    is_valid: impl Fn(u128) -> bool,
) -> Vec<u128> {
    let (mut cases, random) = (Vec::new(), &mut Rng::with_seed(0x0ff1a9e));
    for (fixed, shift, count, fields) in encodings {
        for plain in (0..count).map(|number| fixed + (number << shift)) {
            let start = cases.len();
            cases.push(plain);
            cases.extend(fields.iter().map(|field| plain & !field.mask() | field.value(random)));
            // Some opcodes want a vector register in one source or another, or in the first few.
            let mut first_few = plain;
            for field in &fields {
                if let Source(low) = field {
                    first_few |= 256 << low;
                    cases.extend([plain | 256 << low, first_few]);
                }
            }
            let Some(mut valid) = cases[start..].iter().copied().find(|&it| is_valid(it)) else {
                continue;
            };
            for _ in 0..steps {
                let field = fields[random.usize(..fields.len())];
                let value = if random.u8(..8) == 0 { 0 } else { field.value(random) };
                let case = valid & !field.mask() | value;
                cases.push(case);
                valid = if is_valid(case) { case } else { valid };
            }
        }
    }
    cases.sort_unstable();
    cases.dedup();
    cases
}
