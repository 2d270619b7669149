//! Every opcode number of every encoding of RDNA, with varied fields. Nothing here comes from our tables.

use offlane_arch::Family::{self, Gfx10, Gfx11};

use super::encodings::Field::{self, *};
use super::encodings::{Encoding, LITERALS, SDWA, SHUFFLES};

const OFF: &[u64] = &[0x7c, 0x7d, 0x7f];

fn dpp16(at: u32) -> Vec<Field> {
    vec![
        Vector(at),
        OneOf(at + 8, SHUFFLES),
        Bits(at + 18, 2),
        Bits(at + 20, 2),
        Bits(at + 22, 2),
        Bits(at + 24, 8),
    ]
}

fn dpp8(at: u32) -> Vec<Field> {
    vec![Vector(at), Bits(at + 8, 24)]
}

/// LLVM crashes on a barrier whose number is a literal.
pub(super) fn crashes_llvm(case: u128) -> bool {
    let word = case as u32;
    word & 0xff80_00ff == 0xbe80_00ff && (78..=82).contains(&(word >> 8 & 255))
}

pub(super) fn all(family: Family) -> Vec<Encoding> {
    [scalar(family), vector(family), memory(family), images(family)].concat()
}

/// With the typed buffers. Each opcode of an image comes in several shapes, with both kinds of address.
fn images(family: Family) -> Vec<Encoding> {
    let registers = [Vector(32), Vector(64), Vector(72), Vector(80), Vector(88)];
    let bits = |all: &[u32]| Vec::from_iter(all.iter().map(|&bit| Bits(bit, 1)));
    let Family::Gfx12 = family else {
        let (dim, nsa, count, own) = match family {
            Gfx10 => (3, 2, 128, [bits(&[0, 25, 62, 63]), vec![Bits(53, 5)]]),
            _ => (2, 1, 64, [bits(&[14, 53, 54]), vec![Bits(58, 5)]]),
        };
        let shared = [Bits(dim, 3), Bits(8, 4), Vector(40), Bits(48, 5)];
        let fields =
            [&own.concat()[..], &bits(&[7, 12, 13, 15, 16, 17]), &shared, &registers].concat();
        let typed = [
            &bits(&[12, 13, 14, 15, 53, 54, 55])[..],
            &[Bits(0, 12), Vector(32), Vector(40), Bits(48, 5), Uniform(56)],
        ];
        let mut all = vec![
            (0xe808_0000, 15, 16, typed.concat()),
            (0xe808_0000 | 1 << 53, 16, 8, typed.concat()),
            (0xe800_0000, 19, 128, bits(&[14])),
        ];
        all.extend(
            [0, nsa | 2 << dim].map(|shape| (0xf000_0300 | shape, 18, count, fields.clone())),
        );
        return all;
    };
    let own = [Bits(0, 3), Bits(22, 4), Scalar(41), Bits(50, 2), Bits(52, 3), Scalar(55)];
    let fields = [&own[..], &bits(&[3, 4, 5, 6, 13, 40]), &registers].concat();
    let images = [0xd0c0_0001, 0xe4c0_0002].map(|fixed| (fixed, 14, 64, fields.clone()));
    [&images[..], &[(0xc420_0000, 55, 128, bits(&[62]))]].concat()
}

fn scalar(family: Family) -> Vec<Encoding> {
    let literal = OneOf(32, LITERALS);
    let [waitcnt, sendmsg, getreg, depctr] = match family {
        Gfx10 => [0xbf8c_0000, 0xbf90_0000, 0xb900_0000, 0xbfa3_0000],
        _ => [0xbf89_0000, 0xbfb6_0000, 0xb880_0000, 0xbf88_0000],
    };
    vec![
        (0x8000_0000, 23, 96, vec![Uniform(0), Uniform(8), Scalar(16), literal]),
        (0xb000_0000, 23, 29, vec![Bits(0, 16), Scalar(16), literal]),
        (0xbe80_0000, 8, 128, vec![Uniform(0), Scalar(16), literal]),
        (0xbf00_0000, 16, 128, vec![Uniform(0), Uniform(8), literal]),
        (0xbf80_0000, 16, 128, vec![Bits(0, 16)]),
        // The low bits of the fields that print as names.
        (waitcnt, 0, 128, vec![Bits(7, 9)]),
        (sendmsg, 0, 256, vec![Bits(8, 2), Bits(10, 6)]),
        (getreg, 0, 64, vec![Bits(6, 5), OneOf(11, &[7, 31])]),
        (depctr | 0xff00, 0, 256, vec![Bits(8, 8)]),
        (0xbf87_0000, 0, 128, vec![Bits(7, 4)]),
        (0xb080_0000, 0, 16, vec![Bits(13, 3)]),
    ]
}

fn vector(family: Family) -> Vec<Encoding> {
    let long = [
        Uniform(0),
        Bits(8, 1),
        Bits(9, 1),
        Bits(10, 1),
        Bits(11, 1),
        Bits(12, 1),
        Bits(13, 1),
        Bits(14, 1),
        Bits(15, 1),
        Source(41),
        Source(50),
        Scalar(50),
        Bits(59, 2),
        Bits(61, 1),
        Bits(62, 1),
        Bits(63, 1),
    ];
    let mut all = Vec::new();
    // The second has the bits that say that no half is selected.
    for (fixed, count) in [(0xd400_0000, 1024), (0x1800_0000_cc00_4000, 128)] {
        all.push((fixed, 16, count, [&long[..], &[Source(32), OneOf(64, LITERALS)]].concat()));
        if family != Gfx10 {
            let fixed = fixed | 256 << 41;
            all.push((fixed | 0xfa << 32, 16, count, [&long[..], &dpp16(64)].concat()));
            all.push((fixed | 0xe9 << 32, 16, count, dpp8(64)));
        }
    }
    for (fixed, shift, count, registers) in [
        (0x0000_0000, 25, 62, &[Uniform(9), Vector(17)][..]),
        (0x7c00_0000, 17, 256, &[Uniform(9)]),
        (0x7e00_0000, 9, 128, &[Uniform(17)]),
    ] {
        let plain = vec![Source(0), OneOf(32, LITERALS)];
        let sdwa = if family == Gfx10 { SDWA.into() } else { Vec::new() };
        for (form, fields) in
            [(0, plain), (0xf9, sdwa), (0xfa, dpp16(32)), (0xe9, dpp8(32)), (0xea, dpp8(32))]
        {
            all.push((fixed | form, shift, count, [registers, &fields].concat()));
        }
    }
    if family != Gfx10 {
        let fields = vec![
            Source(0),
            Vector(9),
            Source(32),
            Vector(41),
            Bits(49, 7),
            Vector(56),
            OneOf(64, LITERALS),
        ];
        all.push((0xc800_0000, 17, 512, fields));
    }
    all
}

fn memory(family: Family) -> Vec<Encoding> {
    let ds = vec![Bits(0, 16), Bits(17, 1), Vector(32), Vector(40), Vector(48), Vector(56)];
    let mut all = vec![
        (0xd800_0000, 18, 256, ds),
        (0xd8d4_0000, 0, 32, vec![Bits(5, 5), Bits(10, 4), Bits(14, 2)]),
    ];
    if let Gfx10 | Gfx11 = family {
        let smem = vec![
            Bits(0, 6),
            Scalar(6),
            Bits(13, 2),
            Bits(16, 1),
            Bits(32, 21),
            Scalar(57),
            OneOf(57, OFF),
        ];
        let mubuf = vec![
            Bits(0, 12),
            Bits(12, 2),
            Bits(14, 1),
            Bits(15, 2),
            Vector(32),
            Vector(40),
            Bits(48, 5),
            Bits(53, 3),
            Uniform(56),
        ];
        all.extend([(0xf400_0000, 18, 256, smem), (0xe000_0000, 18, 128, mubuf)]);
        let (segment, off, bits) = match family {
            Gfx10 => (14, 0x7d, [Bits(13, 1), Bits(16, 2)]),
            _ => (16, 0x7c, [Bits(13, 1), Bits(14, 2)]),
        };
        let flat = [
            &bits[..],
            &[
                Bits(0, 13),
                Vector(32),
                Vector(40),
                Scalar(48),
                OneOf(48, OFF),
                Bits(55, 1),
                Vector(56),
            ],
        ]
        .concat();
        all.extend(
            (0..4).map(|it| (0xdc00_0000 | it << segment | off << 48, 18, 128, flat.clone())),
        );
    } else {
        let smem = vec![
            Bits(0, 6),
            Scalar(6),
            Bits(21, 2),
            Bits(23, 2),
            Bits(32, 24),
            Scalar(57),
            OneOf(57, OFF),
        ];
        let vector = [Scalar(0), Vector(32), Bits(50, 2), Bits(52, 3), Vector(64), Bits(72, 24)];
        let buffer = [&vector[..], &[Bits(22, 1), Scalar(41), Bits(62, 2)]].concat();
        let flat = [&vector[..], &[Bits(49, 1), Vector(55)]].concat();
        all.extend([(0xf400_0000, 13, 64, smem), (0xc400_0000 | 1 << 55, 14, 256, buffer)]);
        all.extend((0..4).map(|it| (0xec00_007c | it << 24, 14, 128, flat.clone())));
    }
    all
}
