//! The C library's functions that `f64` lacks, and the processor's own directed rounding.

#![allow(unsafe_code)]

use crate::number::Rounding;

// SAFETY: these are the signatures of <math.h>, and the functions take any value.
unsafe extern "C" {
    pub(crate) safe fn acosh(x: f64) -> f64;
    pub(crate) safe fn asinh(x: f64) -> f64;
    pub(crate) safe fn atanh(x: f64) -> f64;
    pub(crate) safe fn erf(x: f64) -> f64;
    pub(crate) safe fn erfc(x: f64) -> f64;
    pub(crate) safe fn exp10(x: f64) -> f64;
    safe fn fma(x: f64, y: f64, z: f64) -> f64;
    pub(crate) safe fn frexp(x: f64, exponent: &mut i32) -> f64;
    safe fn ldexp(x: f64, exponent: i32) -> f64;
    pub(crate) safe fn logb(x: f64) -> f64;
    pub(crate) safe fn remainder(x: f64, y: f64) -> f64;
    pub(crate) safe fn tgamma(x: f64) -> f64;
}

impl Rounding {
    pub(crate) fn fused(self, x: f64, y: f64, z: f64) -> f64 {
        // SAFETY: it takes three doubles.
        unsafe { self.call(fma as *const (), [x, y, z], 0) }
    }

    pub(crate) fn sum(self, x: f64, y: f64) -> f64 {
        self.fused(x, 1.0, y)
    }

    pub(crate) fn product(self, x: f64, y: f64) -> f64 {
        // The zero that changes no other.
        self.fused(x, y, if self == Self::Down { 0.0 } else { -0.0 })
    }

    pub(crate) fn scaled(self, x: f64, exponent: i32) -> f64 {
        // SAFETY: it takes a double and an integer.
        unsafe { self.call(ldexp as *const (), [x, 0.0, 0.0], exponent) }
    }

    /// # Safety
    ///
    /// `function` is C, needs no more arguments than these, and returns a double.
    unsafe fn call(self, function: *const (), [mut x, y, z]: [f64; 3], integer: i32) -> f64 {
        const USUAL: u32 = 0x1f80;
        let modes = [USUAL | [0, 2, 1, 3][self as usize] << 13, USUAL];
        // SAFETY: MXCSR is put back before any Rust runs, and calls leave r12 alone.
        unsafe {
            std::arch::asm!(
                "ldmxcsr [r12]", "call {}", "ldmxcsr [r12 + 4]",
                in(reg) function, in("r12") &modes, in("edi") integer,
                inout("xmm0") x, in("xmm1") y, in("xmm2") z, clobber_abi("C"),
            );
        }
        x
    }
}
