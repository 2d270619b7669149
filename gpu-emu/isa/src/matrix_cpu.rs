//! The host's vector instructions for matrix multiplication, which is the only handler that is also
//! compiled for AVX-512.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::must_cast;

use crate::backend::{Host, Simd};
use crate::real::widen;

/// The number of lanes that are processed together. It is the width of the narrowest matrix that is
/// worth optimising for.
pub(crate) const GROUP: usize = 16;
pub(crate) type Group = [u32; GROUP];

pub(crate) trait MatrixCpu: Copy {
    /// Runs `work` with these instructions.
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R;

    /// Converts the `f16` in the low bits of each word to an `f32`. A NaN stays a NaN, but its bits
    /// may change.
    fn widen(self, words: Group) -> Group;
}

/// A computation that is generic over [`MatrixCpu`].
pub(crate) trait MatrixWork {
    fn run(self, cpu: impl MatrixCpu);
}

pub(crate) fn run_on(host: Host, work: impl MatrixWork) {
    match host.simd() {
        Simd::Portable => work.run(Portable),
        Simd::Avx2 => work.run(Avx2),
        Simd::Avx512 => work.run(Avx512),
    }
}

#[derive(Clone, Copy)]
struct Portable;
/// `Avx2` and `Avx512` are created only for a host that has their instructions.
#[derive(Clone, Copy)]
struct Avx2;
#[derive(Clone, Copy)]
struct Avx512;

impl MatrixCpu for Portable {
    #[inline(never)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn widen(self, words: Group) -> Group {
        words.map(|it| widen(it).to_bits())
    }
}

impl MatrixCpu for Avx2 {
    #[inline(always)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { call(work) }
    }

    #[inline(always)]
    fn widen(self, words: Group) -> Group {
        let [a, b]: [__m256i; 2] = must_cast(words);
        // SAFETY: as above.
        must_cast(unsafe {
            let low = _mm256_set1_epi32(0xffff);
            let packed = _mm256_packus_epi32(_mm256_and_si256(a, low), _mm256_and_si256(b, low));
            let [a, b]: [__m128i; 2] = must_cast(_mm256_permute4x64_epi64::<0xd8>(packed));
            [_mm256_cvtph_ps(a), _mm256_cvtph_ps(b)]
        })
    }
}

impl MatrixCpu for Avx512 {
    #[inline(always)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { call(work) }
    }

    #[inline(always)]
    fn widen(self, words: Group) -> Group {
        let [a, b]: [__m256i; 2] = must_cast(words);
        // SAFETY: as above.
        unsafe {
            let words = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(a), b);
            let floats = _mm512_castps_si512(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(words)));
            must_cast([_mm512_castsi512_si256(floats), _mm512_extracti64x4_epi64::<1>(floats)])
        }
    }
}
