//! The operations that depend on the host's vector instructions.
//!
//! A vector handler is written once, generic over [`Cpu`], and compiled twice: for any x86-64, and
//! for AVX2 with FMA. Both versions give bit-identical results. A value of type [`Avx2`] can be
//! created only on a CPU that has those instructions, so holding one proves that they may be used.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::must_cast;

use crate::backend::{Host, Simd};
use crate::lanes::{HALF, Half, ROW, Vector};

/// The instructions that a handler may use.
pub(crate) trait Cpu: Copy {
    /// The top bit of each lane.
    fn top_bits(self, lanes: &Half) -> u32;

    /// Whether any lane has its top bit set.
    fn any(self, lanes: &Half) -> bool;

    /// Runs `work` with these instructions in a function that is not inlined, which keeps a rare
    /// case out of a hot path.
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R;

    /// Whether, within every row, each word exceeds the one before it by `stride`.
    fn is_stepped(self, rows: &[[u32; ROW]], stride: u32) -> bool;

    /// The word that every lane of the rows has, if there is one.
    fn uniform(self, rows: &[[u32; ROW]]) -> Option<u32>;

    /// Joins a row's low and high words into 64-bit values. The order of the lanes in the result is
    /// unspecified, and `split` restores it.
    fn join(self, lows: [u32; ROW], highs: [u32; ROW]) -> [u64; ROW];
    fn split(self, pairs: [u64; ROW]) -> [[u32; ROW]; 2];

    /// Runs `work` on `a` and `b`. Passing them as `&mut` arguments of a separate function tells
    /// the Rust compiler that they alias nothing else that `work` reads, and it keeps that
    /// knowledge after inlining.
    fn unaliased<R>(
        self,
        a: &mut Half,
        b: &mut Half,
        work: impl FnOnce(&mut Half, &mut Half) -> R,
    ) -> R;

    /// A bit for each lane that passes `test`.
    #[inline(always)]
    fn lanes_where(self, test: impl Fn(usize) -> bool) -> u64 {
        let flags = Vector::from_fn(
            #[inline(always)]
            |lane| if test(lane) { u32::MAX } else { 0 },
        );
        let [low, high] = flags.halves();
        u64::from(self.top_bits(high)) << HALF | u64::from(self.top_bits(low))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Cpu for Portable {
    #[inline(always)]
    fn any(self, lanes: &Half) -> bool {
        lanes.0.iter().fold(0, |all, lane| all | lane) >> 31 != 0
    }

    fn top_bits(self, lanes: &Half) -> u32 {
        lanes.0.iter().rev().fold(0, |bits, lane| bits << 1 | lane >> 31)
    }

    #[inline(never)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn is_stepped(self, rows: &[[u32; ROW]], stride: u32) -> bool {
        rows.iter()
            .flat_map(|row| row.windows(2))
            .all(|pair| pair[1].wrapping_sub(pair[0]) == stride)
    }

    fn uniform(self, rows: &[[u32; ROW]]) -> Option<u32> {
        rows.as_flattened().iter().all(|&word| word == rows[0][0]).then_some(rows[0][0])
    }

    fn join(self, lows: [u32; ROW], highs: [u32; ROW]) -> [u64; ROW] {
        std::array::from_fn(|lane| u64::from(highs[lane]) << 32 | u64::from(lows[lane]))
    }

    fn split(self, pairs: [u64; ROW]) -> [[u32; ROW]; 2] {
        [pairs.map(|pair| pair as u32), pairs.map(|pair| (pair >> 32) as u32)]
    }

    fn unaliased<R>(
        self,
        a: &mut Half,
        b: &mut Half,
        work: impl FnOnce(&mut Half, &mut Half) -> R,
    ) -> R {
        work(a, b)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    /// A function that has these features enabled can call this without `unsafe`.
    #[inline]
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub(crate) fn enabled() -> Self {
        Self(())
    }

    pub(crate) fn of(host: Host) -> Option<Self> {
        (host.simd() >= Simd::Avx2).then_some(Self(()))
    }
}

impl Cpu for Avx2 {
    #[inline(always)]
    fn any(self, lanes: &Half) -> bool {
        let [a, b, c, d]: [__m256; 4] = must_cast(*lanes);
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_movemask_ps(_mm256_or_ps(_mm256_or_ps(a, b), _mm256_or_ps(c, d))) != 0 }
    }

    #[inline(always)]
    fn top_bits(self, lanes: &Half) -> u32 {
        let [a, b, c, d]: [__m256i; 4] = must_cast(*lanes);
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            _mm256_movemask_epi8(_mm256_permutevar8x32_epi32(bytes, order)) as u32
        }
    }

    #[inline(always)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { call(work) }
    }

    #[inline(always)]
    fn is_stepped(self, rows: &[[u32; ROW]], stride: u32) -> bool {
        let steps: [u32; ROW] = std::array::from_fn(|lane| lane as u32 * stride);
        // SAFETY: `self` proves that the CPU has AVX2, and the pointer is made from a reference.
        unsafe {
            let mut difference = _mm256_setzero_si256();
            for row in rows {
                // Without a volatile read, the compiler would move each row's first word through a
                // scalar register.
                let first = _mm256_set1_epi32((&raw const row[0]).read_volatile() as i32);
                let expected = _mm256_add_epi32(first, must_cast(steps));
                difference =
                    _mm256_or_si256(difference, _mm256_xor_si256(expected, must_cast(*row)));
            }
            _mm256_testz_si256(difference, difference) != 0
        }
    }

    #[inline(always)]
    fn uniform(self, rows: &[[u32; ROW]]) -> Option<u32> {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let (first, mut difference) =
                (_mm256_set1_epi32(rows[0][0] as i32), _mm256_setzero_si256());
            for row in rows {
                difference = _mm256_or_si256(difference, _mm256_xor_si256(first, must_cast(*row)));
            }
            (_mm256_testz_si256(difference, difference) != 0).then_some(rows[0][0])
        }
    }

    #[inline(always)]
    fn join(self, lows: [u32; ROW], highs: [u32; ROW]) -> [u64; ROW] {
        let (lows, highs) = (must_cast(lows), must_cast(highs));
        // SAFETY: `self` proves that the CPU has AVX2.
        must_cast(unsafe { [_mm256_unpacklo_ps(lows, highs), _mm256_unpackhi_ps(lows, highs)] })
    }

    #[inline(always)]
    fn split(self, pairs: [u64; ROW]) -> [[u32; ROW]; 2] {
        let [a, b]: [__m256; 2] = must_cast(pairs);
        // SAFETY: `self` proves that the CPU has AVX2.
        must_cast(unsafe { [_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xdd>(a, b)] })
    }

    #[inline(always)]
    fn unaliased<R>(
        self,
        a: &mut Half,
        b: &mut Half,
        work: impl FnOnce(&mut Half, &mut Half) -> R,
    ) -> R {
        #[inline]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn call<R>(a: &mut Half, b: &mut Half, work: impl FnOnce(&mut Half, &mut Half) -> R) -> R {
            work(a, b)
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { call(a, b, work) }
    }
}

/// Transposes a 4 by 4 matrix with SSE. Plain Rust code would be compiled to move one word at a
/// time.
#[inline(always)]
pub(crate) fn transposed(words: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    let [mut a, mut b, mut c, mut d]: [__m128; 4] = must_cast(words);
    // SAFETY: every x86-64 has SSE.
    unsafe { _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
    must_cast([a, b, c, d])
}
