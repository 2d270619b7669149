//! The backends, which are the ways in which the host can run a kernel. All backends give
//! bit-identical results.

/// The widest of the host's vector instructions that may be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Simd {
    /// Only the instructions that every x86-64 CPU has. All code is interpreted.
    Portable,
    /// AVX2, with FMA and F16C.
    Avx2,
    /// AVX-512, with its BW, DQ and VL sets.
    #[default]
    Avx512,
}

/// When a kernel's code is compiled to x86 code instead of being interpreted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compile {
    /// Never.
    Never,
    /// Once the code has run often enough to be worth compiling.
    #[default]
    WhenHot,
    /// Before the code first runs. This is for testing the compiler.
    Always,
}

/// How code is run. The default is the fastest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Backend {
    pub simd: Simd,
    pub compile: Compile,
}

impl Backend {
    /// Every distinct backend, for tests to compare. The first is the simplest.
    pub const ALL: [Self; 4] = [
        Self { simd: Simd::Portable, compile: Compile::Never },
        Self { simd: Simd::Avx2, compile: Compile::Never },
        Self { simd: Simd::Avx2, compile: Compile::Always },
        Self { simd: Simd::Avx512, compile: Compile::Always },
    ];
}

/// A [`Backend`] that this host has the instructions for.
#[derive(Clone, Copy)]
pub(crate) struct Host(Backend);

impl Host {
    pub(crate) fn nearest(wanted: Backend) -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let present = match has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt") {
            true if has!("avx512f" "avx512bw" "avx512dq" "avx512vl") => Simd::Avx512,
            true => Simd::Avx2,
            false => Simd::Portable,
        };
        let simd = wanted.simd.min(present);
        let compile = if simd == Simd::Portable { Compile::Never } else { wanted.compile };
        Self(Backend { simd, compile })
    }

    pub(crate) fn simd(self) -> Simd {
        self.0.simd
    }

    pub(crate) fn compile(self) -> Compile {
        self.0.compile
    }
}
