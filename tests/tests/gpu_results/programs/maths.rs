//! The device library's maths, against the C library's in double precision.
//!
//! The bounds are those of the OpenCL C specification. They hold the approximate instructions, and
//! the steps of division and of range reduction, to what real code needs of them.

use std::fmt::Write;

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Grid, Job};

use super::{EXACT, Setup, assert_none, with_devices};
use crate::libm;
use crate::number::{F16, F32, F64, Kind, Rounding};

const ITEMS: usize = 2048;

/// An expression in `x` and `y`, the ulps by which it may be out, and its value.
type Function = (&'static str, f64, fn(f64, f64) -> f64);

const FUNCTIONS: [Function; 32] = [
    ("x / y", 2.5, |x, y| x / y),
    ("sqrt(x)", 3.0, |x, _| x.sqrt()),
    ("x * y", 0.0, |x, y| x * y),
    ("x + y", 0.0, |x, y| x + y),
    ("rsqrt(x)", 2.0, |x, _| x.sqrt().recip()),
    ("exp(x)", 3.0, |x, _| x.exp()),
    ("log(x)", 3.0, |x, _| x.ln()),
    ("sin(x)", 4.0, |x, _| x.sin()),
    ("cos(x)", 4.0, |x, _| x.cos()),
    ("tan(x)", 5.0, |x, _| x.tan()),
    ("acos(x)", 4.0, |x, _| x.acos()),
    ("acosh(x)", 4.0, |x, _| libm::acosh(x)),
    ("asin(x)", 4.0, |x, _| x.asin()),
    ("asinh(x)", 4.0, |x, _| libm::asinh(x)),
    ("atan2(x, y)", 6.0, f64::atan2),
    ("atanh(x)", 5.0, |x, _| libm::atanh(x)),
    ("cbrt(x)", 2.0, |x, _| x.cbrt()),
    ("cosh(x)", 4.0, |x, _| x.cosh()),
    ("erf(x)", 16.0, |x, _| libm::erf(x)),
    ("erfc(x)", 16.0, |x, _| libm::erfc(x)),
    ("exp10(x)", 3.0, |x, _| libm::exp10(x)),
    ("exp2(x)", 3.0, |x, _| x.exp2()),
    ("expm1(x)", 3.0, |x, _| x.exp_m1()),
    ("fmod(x, y)", 0.0, |x, y| x % y),
    ("hypot(x, y)", 4.0, f64::hypot),
    ("log1p(x)", 2.0, |x, _| x.ln_1p()),
    ("log2(x)", 3.0, |x, _| x.log2()),
    ("logb(x)", 0.0, |x, _| libm::logb(x)),
    ("pow(x, y)", 16.0, f64::powf),
    ("remainder(x, y)", 0.0, |x, y| libm::remainder(x, y)),
    ("tanh(x)", 5.0, |x, _| x.tanh()),
    // Below zero, ROCm 5.2's library rounds `3 - x`, and so exceeds the bound.
    ("tgamma(fabs(x))", 16.0, |x, _| libm::tgamma(x.abs())),
];

struct Trial<'a> {
    name: &'static str,
    kind: Kind,
    functions: &'a [Function],
    /// Denormals count as zero, coming in and going out.
    flushes: bool,
}

impl Trial<'_> {
    fn source(&self) -> String {
        let (name, bits) = (self.name, ["ushort", "uint", "ulong"][self.kind.bits() as usize / 32]);
        let mut source = format!(
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
            __kernel void maths(__global const ulong *in, __global ulong *out) {{
            uint i = get_global_id(0), row = get_group_id(1);
            {name} x = as_{name}(({bits})in[3 * i]), y = as_{name}(({bits})in[3 * i + 1]);
            {name} result = 0;
            switch (row) {{\n"
        );
        for (row, (text, ..)) in self.functions.iter().enumerate() {
            writeln!(source, "case {row}: result = {text}; break;").unwrap();
        }
        source + &format!("}} out[row * {ITEMS} + i] = as_{bits}(result); }}")
    }

    fn accepts(&self, (text, ulps, function): Function, [x, y]: [f64; 2], actual: f64) -> bool {
        let kind = self.kind;
        let ulps = match text {
            "x / y" | "sqrt(x)" if kind == F64 => 0.0,
            // The C library is up to an ulp out too.
            _ if kind == F64 && ulps > 0.0 => ulps + 1.0,
            _ => ulps,
        };
        let is_close = |exact: f64| {
            let is_flushed = self.flushes && actual == 0.0 && exact.abs() <= kind.smallest_normal();
            let is_kept = self.flushes && kind.is_denormal(actual) && ulps == 0.0;
            let is_same = kind.round(exact).to_bits() == actual.to_bits()
                || exact.is_nan() && actual.is_nan();
            is_flushed
                || !is_kept
                    && (is_same || ulps > 0.0 && (actual - exact).abs() <= ulps * kind.ulp(exact))
        };
        let flush = |value| if self.flushes { kind.flush(value) } else { value };
        // A library function need not flush its arguments.
        is_close(function(flush(x), flush(y))) || ulps > 0.0 && is_close(function(x, y))
    }

    /// Whether the machine code itself is wrong, so that no GPU would meet the bound.
    fn is_miscompiled(&self, Setup(clang, ..): Setup, text: &str) -> bool {
        match (self.kind, text) {
            // ROCm 5.2's library selects NaN where the argument is finite.
            (F16, "sin(x)") => true,
            // It hands denormals to `v_sqrt_f32`, which flushes them. Later releases scale them.
            (F32, "sqrt(x)") => clang == 15 && !self.flushes,
            _ => false,
        }
    }

    fn failures(&self, setup: Setup, flags: &[&str]) -> Vec<String> {
        let (kind, program, mut failures) =
            (self.kind, setup.load(&self.source(), flags), Vec::new());
        for seed in crate::seeds().take(8) {
            // OpenCL has no signalling NaNs.
            let mut triples = Kind::triples([kind; 3], ITEMS, &mut Rng::with_seed(seed));
            triples
                .as_flattened_mut()
                .iter_mut()
                .for_each(|it| *it = kind.encode(kind.decode(*it), Rounding::Nearest));
            let grid =
                Grid { items: [ITEMS as u32, self.functions.len() as u32, 1], group: [256, 1, 1] };
            let arguments = vec![
                Argument::input(&triples),
                Argument::output(&vec![0_u64; ITEMS * self.functions.len()]),
            ];
            let outputs = program.run(&Job::new("maths", grid, arguments)).unwrap();
            let results: Vec<u64> = bytemuck::pod_collect_to_vec(&outputs[0]);
            let rows = self.functions.iter().zip(results.chunks(ITEMS));
            for (&function, results) in rows.filter(|(it, _)| !self.is_miscompiled(setup, it.0)) {
                let mut all = triples
                    .iter()
                    .zip(results)
                    .map(|(&[x, y, _], &result)| [x, y, result].map(|it| kind.decode(it)));
                if let Some([x, y, actual]) =
                    all.find(|&[x, y, actual]| !self.accepts(function, [x, y], actual))
                {
                    let (name, text, exact) = (self.name, function.0, function.2(x, y));
                    failures.push(format!(
                        "{setup}: {name} {text} of {x:e} and {y:e} is {actual:e}, not {exact:e}"
                    ));
                }
            }
        }
        failures
    }
}

#[test]
fn functions_are_within_their_bounds() {
    with_devices(|| {
        let mut failures = Vec::new();
        for (name, kind, usual) in [
            ("half", F16, &[Setup(19, 2, "gfx906")][..]),
            ("float", F32, &[Setup(15, 3, "gfx900"), Setup(19, 2, "gfx906")]),
            ("double", F64, &[Setup(15, 2, "gfx906")]),
        ] {
            let trial = Trial { name, kind, functions: &FUNCTIONS, flushes: false };
            Setup::all_or(usual)
                .into_iter()
                .for_each(|setup| failures.extend(trial.failures(setup, &[])));
        }
        assert_none(&failures);
    });
}

/// An exact division then switches denormals on for a few instructions.
#[test]
fn denormals_are_flushed_when_a_kernel_asks() {
    with_devices(|| {
        let mut functions = FUNCTIONS[..9].to_vec();
        functions[0].1 = 0.0;
        let trial = Trial { name: "float", kind: F32, functions: &functions, flushes: true };
        let setups = Setup::all_or(&[
            Setup(15, 2, "gfx906"),
            Setup(19, 1, "gfx900"),
            Setup(22, 2, "gfx950"),
        ])
        .into_iter();
        let failures =
            setups.flat_map(|setup| trial.failures(setup, &["-cl-denorms-are-zero", EXACT]));
        assert_none(&failures.collect::<Vec<_>>());
    });
}
