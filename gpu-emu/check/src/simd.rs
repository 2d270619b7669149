//! Compiles the hooks of accesses twice, for AVX2 and for any x86-64, and chooses at run time.
//!
//! Only code that is inlined into [`Simd::run`] is compiled for AVX2, which is why the hot
//! functions of this crate are `#[inline(always)]`. They use only integers, so both versions give
//! the same results.

#![allow(unsafe_code)]

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

/// The best instructions that the host's CPU has.
#[derive(Clone, Copy)]
pub(crate) struct Simd {
    has_avx2: bool,
}

impl Simd {
    #[cfg(test)]
    pub(crate) const PORTABLE: Self = Self { has_avx2: false };

    pub(crate) fn detect() -> Self {
        let has_avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        Self { has_avx2 }
    }

    #[inline(always)]
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[inline(never)]
        fn portable<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `detect` has found that the CPU has these features.
        if self.has_avx2 { unsafe { with_avx2(work) } } else { portable(work) }
    }
}

/// Prefetches the first and the last cache line of a value.
#[inline(always)]
pub(crate) fn prefetch<T>(value: *const T) {
    for offset in [0, size_of::<T>() - 1] {
        // SAFETY: every x86-64 has SSE, and a prefetch of any address has no effect on the program.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(value.cast::<i8>().wrapping_add(offset)) };
    }
}
