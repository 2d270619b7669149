//! What CDNA adds besides matrices and narrow floats, on noise, against a second model.

use fastrand::Rng;
use offlane_arch::Target;

use super::registers::{Registers, Wave, assert_same};

/// From the registers before a case, a lane's new v8 and v9.
type Meaning = fn(&Lane<'_>) -> [u32; 2];

struct Lane<'a>(&'a Registers, usize);

impl Lane<'_> {
    fn v(&self, number: usize) -> u32 {
        self.0.0[number][self.1]
    }

    fn of(&self, lane: usize) -> Self {
        Self(self.0, lane)
    }

    fn pair(&self, number: usize) -> u64 {
        self.0.get(number, self.1, 64, 0)
    }

    fn f(&self, number: usize) -> f32 {
        f32::from_bits(self.v(number))
    }

    fn d(&self, number: usize) -> f64 {
        f64::from_bits(self.pair(number))
    }

    fn bf16(&self, number: usize, half: u32) -> f64 {
        f32::from_bits(self.v(number) >> (16 * half) << 16).into()
    }

    /// A result of one word.
    fn only(&self, word: u32) -> [u32; 2] {
        [word, self.v(9)]
    }

    /// The lane's column, when each 16 lanes hold the rows of v[2:3] with 16 elements each.
    fn column(&self, bits: u32) -> [u32; 2] {
        let count = 64 / bits as usize;
        let element = |row: usize| {
            let at = 16 * row + self.1 % 16;
            self.0.get(2, self.1 / 16 * 16 + at / count, bits, at % count) << (row * bits as usize)
        };
        words((0..count).map(element).sum())
    }
}

fn words(pair: u64) -> [u32; 2] {
    [pair as u32, (pair >> 32) as u32]
}

fn floats(pair: [f32; 2]) -> [u32; 2] {
    pair.map(f32::to_bits)
}

fn nearest_bf16(number: f64) -> u32 {
    let below = (number as f32).to_bits() >> 16;
    let distance = |bits: u32| (f64::from(f32::from_bits(bits << 16)) - number).abs();
    let order =
        distance(below).total_cmp(&distance(below + 1)).then((below % 2).cmp(&((below + 1) % 2)));
    if order.is_le() { below } else { below + 1 }
}

fn saturated_byte(word: u32, count: u32, least: i32) -> u32 {
    (word as i32 >> (count % 32)).clamp(least, least + 255) as u32 % 256
}

/// Each must keep v0 to v7. A case may use v64, and registers from v66 on.
#[rustfmt::skip]
const CASES: &[(&str, Meaning)] = &[
    ("v_mov_b64 v[8:9], v[2:3]", |it| words(it.pair(2))),
    ("v_mov_b64_dpp v[8:9], v[2:3] row_newbcast:5 row_mask:15 bank_mask:15", |it| words(it.of(it.1 / 16 * 16 + 5).pair(2))),
    ("v_lshl_add_u64 v[8:9], v[2:3], 3, v[4:5]", |it| words((it.pair(2) << 3).wrapping_add(it.pair(4)))),
    ("v_fmac_f64 v[8:9], v[2:3], v[4:5]", |it| words(it.d(2).mul_add(it.d(4), it.d(8)).to_bits())),
    ("v_fmamk_f32 v8, v2, 0x40400000, v3", |it| it.only(it.f(2).mul_add(3.0, it.f(3)).to_bits())),
    ("v_fmaak_f32 v8, v2, v3, 0x40400000", |it| it.only(it.f(2).mul_add(it.f(3), 3.0).to_bits())),
    ("v_pk_add_f32 v[8:9], v[2:3], v[4:5] neg_hi:[0,1]", |it| floats([it.f(2) + it.f(4), it.f(3) - it.f(5)])),
    ("v_pk_mul_f32 v[8:9], v[8:9], 2.0 op_sel:[1,0] op_sel_hi:[0,0]", |it| floats([it.f(9) * 2.0, it.f(8) * 2.0])),
    ("v_pk_fma_f32 v[8:9], v[2:3], v[4:5], v[8:9] op_sel_hi:[1,0,1] neg_lo:[1,0,0]", |it| {
        floats([(-it.f(2)).mul_add(it.f(4), it.f(8)), it.f(3).mul_add(it.f(4), it.f(9))])
    }),
    ("v_pk_mov_b32 v[8:9], v[8:9], v[8:9] op_sel:[1,0]", |it| [it.v(9), it.v(8)]),
    ("v_accvgpr_write_b32 a70, v2\nv_accvgpr_mov_b32 a255, a70\nv_accvgpr_read_b32 v8, a255", |it| it.only(it.v(2))),
    ("v_bitop3_b32 v8, v2, v3, v4 bitop3:0xd2", |it| it.only(it.v(2) ^ !it.v(3) & it.v(4))),
    ("v_bitop3_b16 v8, v2, v3, v4 bitop3:0xca op_sel:[1,0,0,1]", |it| {
        it.only((it.v(2) >> 16 & it.v(3) | !it.v(2) >> 16 & it.v(4)) << 16 | it.v(8) & 0xffff)
    }),
    ("v_prng_b32 v8, v2", |it| it.only(it.v(2) << 1 ^ if it.f(2) < 0.0 { 0xc5 } else { 0 })),
    ("v_permlane16_swap_b32 v8, v9", |it| if it.1 & 16 == 0 { [it.v(8), it.of(it.1 + 16).v(8)] } else { [it.of(it.1 - 16).v(9), it.v(9)] }),
    ("v_permlane32_swap_b32 v8, v9", |it| if it.1 < 32 { [it.v(8), it.of(it.1 + 32).v(8)] } else { [it.of(it.1 - 32).v(9), it.v(9)] }),
    ("v_cvt_f32_bf16_sdwa v8, -v2 src0_sel:WORD_1", |it| it.only((-it.bf16(2, 1) as f32).to_bits())),
    ("v_cvt_pk_bf16_f32 v8, v2, v3", |it| it.only(nearest_bf16(it.f(2).into()) | nearest_bf16(it.f(3).into()) << 16)),
    ("v_cvt_pk_f16_f32 v8, 1.0, -2.0", |it| it.only(0xc000_3c00)),
    ("v_ashr_pk_i8_i32 v8, v2, v3, v4", |it| {
        it.only(it.v(8) & !0xffff | saturated_byte(it.v(2), it.v(4), -128) | saturated_byte(it.v(3), it.v(4), -128) << 8)
    }),
    ("v_ashr_pk_u8_i32 v8, v2, v3, v4", |it| {
        it.only(it.v(8) & !0xffff | saturated_byte(it.v(2), it.v(4), 0) | saturated_byte(it.v(3), it.v(4), 0) << 8)
    }),
    ("v_minimum3_f32 v8, v2, v3, v4\nv_maximum3_f32 v9, v2, v3, v4", |it| {
        floats([it.f(2).min(it.f(3)).min(it.f(4)), it.f(2).max(it.f(3)).max(it.f(4))])
    }),
    ("v_mov_b32 v66, 0x7e003c00\nv_pk_minimum3_f16 v8, v66, 2.0, 4.0\nv_pk_maximum3_f16 v9, v66, 2.0, 4.0", |_| [0x7e00_3c00, 0x7e00_4400]),
    ("v_dot2_f32_bf16 v8, v2, v3, v4\nv_dot2c_f32_bf16 v9, v2, v3", |it| {
        floats([4, 9].map(|sum| (it.bf16(2, 0) * it.bf16(3, 0) + it.bf16(2, 1) * it.bf16(3, 1) + f64::from(it.f(sum))) as f32))
    }),
    ("v_mov_b32 v8, 0x3c004000\nv_mov_b32 v9, 1.0\nv_dot2c_f32_f16 v9, v8, v8\nv_pk_fmac_f16 v8, v8, v8", |_| [0x4000_4600, 6f32.to_bits()]),
    ("v_dot2c_i32_i16 v8, 0x20003, v2\nv_dot4c_i32_i8 v9, 0x2000000, v2\nv_dot8c_i32_i4 v9, 15, v3", |it| {
        let (a, b) = (it.v(2) as i32, it.v(3) as i32);
        [it.v(8).wrapping_add_signed(2 * (a >> 16) + 3 * (a << 16 >> 16)), it.v(9).wrapping_add_signed(2 * (a >> 24) - (b << 28 >> 28))]
    }),
    // An overflow gives the greatest half in this mode, and an infinity stays one.
    ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1\nv_cvt_f16_f32 v8, 0xc8000000\nv_cvt_f16_f32 v9, 0x7f800000", |_| [0xfbff, 0x7c00]),

    ("global_load_dwordx2 a[70:71], v[66:67], off sc0 sc1\nds_write_b64 v68, a[70:71]\nds_read_b64 v[8:9], v68", |it| {
        [0, 1].map(|word| it.0.0[it.1 / 32][(2 * it.1 + word) % 64])
    }),
    ("scratch_store_dword off, v2, off offset:8\ns_mov_b32 s8, 4\nv_mov_b32 v66, 4\nscratch_load_dword v8, v66, s8", |it| it.only(it.v(2))),
    ("s_mov_b32 m0, 0x20000\nglobal_load_lds_dword v64, s[0:1] offset:512\nv_add_u32 v66, m0, v64\nds_read_b32 v8, v66 offset:512", |it| it.only(it.v(2))),
    ("s_mov_b32 m0, 64\nv_lshlrev_b32 v66, 2, v64\nglobal_load_lds_dwordx4 v66, s[0:1]\nds_read_b64 v[8:9], v66 offset:72", |it| {
        [2, 3].map(|word| it.0.0[it.1 / 16][(4 * it.1 + word) % 64])
    }),
    ("ds_write_b64 v68, v[2:3]\nds_read_b64_tr_b16 v[8:9], v68", |it| it.column(16)),
    ("ds_write_b64 v68, v[2:3]\nds_read_b64_tr_b8 v[8:9], v68", |it| it.column(8)),
    ("ds_write_b64 v68, v[2:3]\nds_read_b64_tr_b4 v[8:9], v68", |it| it.column(4)),
    ("v_mul_u32_u24 v68, 3, v64\nds_write_b96 v68, v[2:4]\nds_read_b96_tr_b6 v[70:72], v68\nv_mov_b32 v8, v70\nv_xor_b32 v9, v71, v72", |it| {
        let column: u128 = (0..16).map(|row| u128::from(it.0.get(2, it.1 / 16 * 16 + row, 6, it.1 % 16)) << (6 * row)).sum();
        [column as u32, (column >> 32 ^ column >> 64) as u32]
    }),
    ("global_atomic_add_f32 v8, v64, v3, s[0:1] offset:512 sc0\nglobal_load_dword v9, v64, s[0:1] offset:512", |it| floats([it.f(2), it.f(2) + it.f(3)])),
    ("ds_write_b64 v68, v[2:3]\nds_add_f64 v68, v[4:5]\nds_read_b64 v[8:9], v68", |it| words((it.d(2) + it.d(4)).to_bits())),
    ("global_store_dwordx2 v[66:67], v[2:3], off\nflat_atomic_min_f64 v[66:67], v[4:5]\nglobal_atomic_max_f64 v[66:67], v[6:7], off\n\
      global_atomic_add_f64 v[8:9], v[66:67], v[2:3], off sc0", |it| words(it.d(2).min(it.d(4)).max(it.d(6)).to_bits())),
    ("ds_write_b32 v64, v2\nds_pk_add_bf16 v64, v3\nds_read_b32 v8, v64", |it| {
        it.only((0..2).map(|half| nearest_bf16(it.bf16(2, half) + it.bf16(3, half)) << (16 * half)).sum())
    }),
    ("v_mov_b32 v9, 0x3c004000\nds_write_b32 v64, v9\nds_pk_add_f16 v64, v9\nds_pk_add_rtn_f16 v8, v64, v9", |_| [0x4000_4400, 0x3c00_4000]),
];

/// Gives v68 eight bytes for each lane, and v[66:67] as many in global memory.
const ADDRESSES: &str =
    "v_lshlrev_b32 v68, 1, v64\nv_mov_b32 v69, 0\nv_lshl_add_u64 v[66:67], v[68:69], 0, s[0:1]\n";

#[test]
fn each_does_what_the_second_model_does() {
    let texts = Vec::from_iter(CASES.iter().map(|it| format!("{ADDRESSES}{}", it.0)));
    let wave = Wave::new(Target::named("gfx950").unwrap(), texts.iter().map(|it| &**it));
    for (case, (text, meaning)) in CASES.iter().enumerate() {
        let mut before = Registers::noise(&mut Rng::with_seed(case as u64));
        // Every float, double and bf16 is of a moderate size, so that no result is a NaN.
        before.0.iter_mut().flatten().for_each(|word| *word = *word & 0x83ff_83ff | 0x4000_4000);
        let mut expected = before.clone();
        for lane in 0..64 {
            [expected.0[8][lane], expected.0[9][lane]] = meaning(&Lane(&before, lane));
        }
        assert_same(&wave.run(case, &before, u64::MAX)[0], &expected, text);
    }
}
