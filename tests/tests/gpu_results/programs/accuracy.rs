//! How far the approximate instructions are from the truth, and that whole divisions are exact.
//!
//! `--nocapture` shows the table of errors. Every half is tried, and a sample of the other formats.

use std::f64::consts::TAU;

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Job, Program};

use super::{EXACT, Setup, assert_none, with_devices};
use crate::number::{F16, F32, F64, Kind, Rounding, ones};

const SAMPLES: usize = 1 << 16;

/// The name of an instruction without its format, and the function that it approximates.
type Function = (&'static str, fn(f64) -> f64);

const FUNCTIONS: [Function; 7] = [
    ("rcp", f64::recip),
    ("sqrt", f64::sqrt),
    ("rsq", |x| x.sqrt().recip()),
    ("exp", f64::exp2),
    ("log", f64::log2),
    ("sin", |turns| sine(turns, 0.0)),
    ("cos", |turns| sine(turns, 1.0)),
];

/// Reduces the angle exactly, so that the result is good to the last bit beside a zero too.
fn sine(turns: f64, more_quarters: f64) -> f64 {
    let quarters = (turns % 1.0 * 4.0).round();
    let angle = (turns % 1.0 - quarters / 4.0) * TAU;
    match (quarters + more_quarters).rem_euclid(4.0) as u8 {
        0 => angle.sin(),
        1 => angle.cos(),
        2 => -angle.sin(),
        _ => -angle.cos(),
    }
}

/// What the kernel `name` makes of each of `inputs`, which holds `arity` words for each result.
fn results(program: &dyn Program, name: &str, inputs: &[u64], arity: usize) -> Vec<u64> {
    let count = inputs.len() / arity;
    let arguments = vec![Argument::input(inputs), Argument::output(&vec![0_u64; count])];
    let outputs = program.run(&Job::linear(name, count, 256, arguments)).unwrap();
    bytemuck::pod_collect_to_vec(&outputs[0])
}

/// The error of `actual` in ulps, where the function and the format have an ordinary result.
fn error(kind: Kind, (name, function): Function, x: f64, actual: f64) -> Option<f64> {
    let exact = function(x);
    let is_flushed = kind == F32 && (kind.is_denormal(x) || kind.is_denormal(exact));
    if is_flushed || !x.is_finite() || !kind.round(exact).is_finite() {
        return None;
    }
    // A double is too coarse to judge a double, so these come from the exact residual.
    let relative = match (kind, name) {
        (F64, _) if !(1e-290..1e290).contains(&x.abs()) => return None,
        (F64, "rcp") => actual.mul_add(x, -1.0),
        (F64, "sqrt") => actual.mul_add(actual, -x) / x / 2.0,
        (F64, _) => {
            let (square, rest) = (actual * actual, actual.mul_add(actual, -(actual * actual)));
            (square.mul_add(x, -1.0) + rest * x) / 2.0
        }
        _ => return Some((actual - exact).abs() / kind.ulp(exact)),
    };
    Some((relative * exact).abs() / kind.ulp(exact))
}

#[test]
fn approximate_instructions_are_within_their_stated_errors() {
    let table = with_devices(|| {
        let (mut random, mut failures) = (Rng::with_seed(crate::seeds().start), Vec::new());
        let count = if crate::chosen_seeds().is_some() { SAMPLES << 4 } else { SAMPLES };
        for (kind, register, functions) in [
            (F16, "uint", &FUNCTIONS[..]),
            (F32, "uint", &FUNCTIONS),
            (F64, "ulong", &FUNCTIONS[..3]),
        ] {
            let mnemonic = |name| format!("v_{name}_f{}", kind.bits());
            let kernels = functions.iter().map(|(name, _)| {
                format!(
                    "__kernel void {0}(__global const ulong *in, __global ulong *out) {{
                    {register} x = in[get_global_id(0)];
                    __asm(\"{0} %0, %0\" : \"+v\"(x));
                    out[get_global_id(0)] = x; }}\n",
                    mnemonic(name)
                )
            });
            let program = Setup(19, 1, "gfx906").load(&kernels.collect::<String>(), &[]);
            let inputs: Vec<_> = match kind {
                F16 => (0..1 << 16).collect(),
                _ => (0..count).map(|_| kind.sample(&mut random)).collect(),
            };
            for function @ (name, _) in functions {
                let name = mnemonic(name);
                let pairs = inputs.iter().zip(results(&*program, &name, &inputs, 1));
                let errors = pairs.filter_map(|(&x, actual)| {
                    let [x, actual] = [x, actual].map(|bits| kind.decode(bits));
                    Some((error(kind, *function, x, actual)?.abs(), x))
                });
                let (worst, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
                let line = format!("{name}: {worst:.3} ulp, at {x:e}");
                println!("{line}");
                let limit = if name == "v_rsq_f64" {
                    2.0
                } else if kind == F16 {
                    0.51
                } else {
                    1.0
                };
                failures.extend((worst > limit || worst.is_nan()).then_some(line));
            }
        }
        assert_none(&failures);
    });
    table.lines().filter(|line| line.contains(" ulp")).for_each(|line| println!("{line}"));
}

/// The steps of a division scale its operands wherever one of them or the quotient is extreme.
#[test]
fn divisions_round_correctly_at_every_pair_of_exponents() {
    let source = "#define DIVIDE(name, T, U) \
        __kernel void name(__global const ulong *in, __global ulong *out) { \
        size_t i = get_global_id(0); \
        out[i] = as_##U(as_##T((U)in[2 * i]) / as_##T((U)in[2 * i + 1])); }
        DIVIDE(floats, float, uint) DIVIDE(doubles, double, ulong)";
    with_devices(|| {
        let (mut random, mut failures) = (Rng::with_seed(crate::seeds().start), Vec::new());
        let program = Setup(19, 2, "gfx906").load(source, &[EXACT]);
        let ends = (0..60).chain(2048 - 60..2048).chain(1023 - 8..1023 + 8);
        let doubles: Vec<_> = ends.chain((60..2048 - 60).step_by(13)).collect();
        for (name, kind, width, exponents) in
            [("floats", F32, 23, Vec::from_iter(0..256)), ("doubles", F64, 52, doubles)]
        {
            let mut with_exponent = |exponent: u64| {
                let fraction = Kind::Unsigned(width).sample(&mut random) & ones(width);
                random.u64(..2) << (kind.bits() - 1) | exponent << width | fraction
            };
            let pairs =
                exponents.iter().flat_map(|&a| exponents.iter().flat_map(move |&b| [a, b, a, b]));
            let inputs: Vec<_> = pairs.map(&mut with_exponent).collect();
            for (pair, actual) in inputs.chunks(2).zip(results(&*program, name, &inputs, 2)) {
                let [x, y, actual] = [pair[0], pair[1], actual].map(|bits| kind.decode(bits));
                let [actual, exact] = [actual, x / y].map(|it| kind.encode(it, Rounding::Nearest));
                if actual != exact {
                    failures.push(format!("{name} {pair:x?} give {actual:#x}, not {exact:#x}"));
                }
            }
        }
        assert_none(&failures);
    });
}
