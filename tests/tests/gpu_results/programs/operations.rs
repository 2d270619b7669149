//! Every operator, conversion and builtin whose result OpenCL C fixes to the bit.
//!
//! None has undefined behaviour for any operand, so the generator may combine them at will.

use std::fmt::Write;

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Grid, Job};

use super::{EXACT, PRELUDE, Setup, assert_none, on_pocl, with_devices};
use crate::number::Kind::{self, Float, Signed, Unsigned};

/// The name of a type in OpenCL C. `real` is prelude.cl's name for `half`.
pub(super) type Type = &'static str;

/// Each with what its elements are.
pub(super) const TYPES: [(Type, Kind); 16] = [
    ("char", Signed(8)),
    ("uchar", Unsigned(8)),
    ("short", Signed(16)),
    ("ushort", Unsigned(16)),
    ("int", Signed(32)),
    ("uint", Unsigned(32)),
    ("long", Signed(64)),
    ("ulong", Unsigned(64)),
    ("float", Float(32)),
    ("double", Float(64)),
    ("real", Float(16)),
    ("real2", Float(16)),
    ("short2", Signed(16)),
    ("ushort2", Unsigned(16)),
    ("char4", Signed(8)),
    ("uchar4", Unsigned(8)),
];

/// An expression in up to three operands of one type, written `$a`, `$b` and `$c`.
pub(super) struct Operation {
    pub(super) from: Type,
    pub(super) to: Type,
    pub(super) text: String,
}

fn is_vector(name: Type) -> bool {
    name.ends_with(['2', '4'])
}

fn is_float(name: Type) -> bool {
    ["float", "double", "real", "real2"].contains(&name)
}

/// The value of type `name` that the `ulong` called `bits` holds.
pub(super) fn from_bits(name: Type, bits: &str) -> String {
    match name {
        _ if is_float(name) => format!("to_{name}({bits})"),
        _ if is_vector(name) => format!("as_{name}((uint)({bits}))"),
        _ => format!("({name})({bits})"),
    }
}

pub(super) fn to_bits(name: Type, value: &str) -> String {
    match name {
        _ if is_float(name) => format!("from_{name}({value})"),
        _ if is_vector(name) => format!("(ulong)as_uint({value})"),
        _ => format!("(ulong)({name})({value})"),
    }
}

/// In the lists below, `;` parts the expressions, and `T` is the type of the operands.
fn integer_operations(name: Type, kind: Kind) -> String {
    let mut list = String::from(
        "$a & $b; $a | ~$b; ~($a ^ $b); $a & $b | ~$a & $c; min($a, $b); max($a, $b); \
         max(min($a, $b), min(max($a, $b), $c)); max($a, max($b, $c)); add_sat($a, $b); \
         sub_sat($a, $b); hadd($a, $b); rhadd($a, $b); mul_hi($a, $b); clz($a); popcount($a); \
         $a >> ($b & (T)LAST); $a >> 3; $a / (T)7; $a < $b ? $c : $a; \
         $a >= $b; $a == $c; $a > (T)9 && $b <= $c",
    );
    let is_narrow_scalar = kind.bits() < 32 && !is_vector(name);
    if let Unsigned(_) = kind {
        // A narrow scalar would be promoted to an `int`, which may not overflow.
        let wide = if is_narrow_scalar { "(uint)$a" } else { "$a" };
        list += &"; $a + $b; $a - $b; A * $b; A * $b + $c; $a + $b + $c; (A << 2) + $b; \
            ($a ^ $b) + $c; A << ($b & (T)LAST); rotate($a, $b); $a >> 2 & (T)15; \
            $a & (T)~((T)1 << ($b & (T)LAST))"
            .replace(" A ", &format!(" {wide} "))
            .replace("(A ", &format!("({wide} "));
    }
    // ROCm 5.2's library lets the difference of an `int` or a `long` overflow.
    if !matches!(kind, Signed(32 | 64)) {
        list += "; as_T(abs_diff($a, $b))";
    }
    if !is_vector(name) {
        // -1 is replaced too, since it makes the lowest signed number overflow.
        let divisor = "($b == 0 || $b == (T)-1 ? (T)3 : $b)";
        list += &format!("; $a / {divisor}; $a % {divisor}");
    }
    if kind.bits() == 32 {
        let [a, b] = ["$a", "$b"].map(|it| format!("((T)((uint){it} << 8) >> 8)"));
        list +=
            &format!("; (uint){a} * (uint){b} + $c; (long){a} * {b} >> 32; mad_sat($a, $b, $c)");
        list +=
            "; (T)((uint)$a << 5) >> 19; $a & 0xff00ff00 | (uint)$b >> 8 & 0xff | $b & 0xff0000";
    }
    list.replace("LAST", &(kind.bits() - 1).to_string())
}

fn float_operations(name: Type) -> String {
    // Adding zero settles which zero `fmin` and `fmax` return. It also hides the wrong sign that
    // clang 15 gives `round(-0)`, and ROCm 5.2's library the `nextafter` that reaches zero.
    let exact = "-$a; fabs($a); floor($a); ceil($a); trunc($a); rint($a); round($a) + 0; \
        fmin($a, $b) + 0; fmax(-$a, fmax($b, $c)) + 0; fmin(fmax($a, (T)0), (T)1) + 0; \
        $a < $b ? $a : $c; !($a >= $b) ? -$c : fabs($b); copysign($a, $b != $b ? (T)1 : $b)";
    let rounded = "$a + $b; $a - $b; $a * $b; -fabs($a) * $b; $a * 2; $a + 0.5f; \
        fma($a, $b, $c); fma(-$a, $b, -$c)";
    let Some(suffix) = name.strip_prefix("real") else {
        let more = "$a * $b + $c; $a / $b; 1 / $a; sqrt($a); fdim($a, $b); nextafter($a, $b) + 0; \
            ldexp($a, convert_int_sat($b == $b ? $b : 0) % 300)";
        return format!("{exact}; {rounded}; {more}");
    };
    let widened =
        ["$a", "$b", "$c"].into_iter().fold(rounded.replace("0.5f", "1"), |list, operand| {
            list.replace(operand, &format!("WIDE{suffix}({operand})"))
        });
    widened.split("; ").fold(exact.into(), |list, it| format!("{list}; ROUND{suffix}({it})"))
}

fn conversions(add: &mut impl FnMut(Type, Type, &str)) {
    let (integers, floats) = (TYPES[..8].iter().map(|it| it.0), ["float", "double"]);
    for (from, to) in integers.clone().flat_map(|from| integers.clone().map(move |to| (from, to))) {
        if from != to {
            add(from, to, &format!("$a; convert_{to}_sat($a)"));
        }
    }
    for (integer, float) in integers.flat_map(|integer| floats.map(|float| (integer, float))) {
        let is_wide = integer.ends_with("int") || integer.ends_with("long");
        for mode in ["_rte", "_rtz", "_rtp", "_rtn"].into_iter().take(if is_wide { 4 } else { 1 }) {
            add(integer, float, &format!("convert_{float}{mode}($a)"));
            add(float, integer, &format!("convert_{integer}_sat{mode}($a == $a ? $a : 0)"));
        }
    }
    for mode in ["_rte", "_rtz", "_rtp", "_rtn"] {
        add("double", "float", &format!("convert_float{mode}($a)"));
        add("float", "ushort", &format!("narrow{mode}($a)"));
    }
    for name in ["float", "double", "real"] {
        add(
            name,
            "int",
            "$a < $b; $a == $b; $a != $b; !($a > $b); isunordered($a, $b); isinf($a); isfinite($a)",
        );
    }
    add("float", "int", "isnormal($a); ilogb($a == 0 || !isfinite($a) ? 1 : $a)");
    add("float", "double", "$a");
    add("float", "real", "ROUND($a); ROUND(fma($a, $b, $c))");
    add("double", "real", "ROUND($a)");
    add("real", "float", "$a; fma((float)$a, (float)$b, (float)$c)");
    add("real", "short", "fabs($a) < 30000 ? (short)$a : 0");
    add("real", "real2", "(real2)($a, $b)");
    add("real2", "real2", "$a.yx; ROUND2(WIDE2($a.yx) * WIDE2($b.xx))");
    add("real2", "float", "fma((float)$a.y, -(float)$b.x, 1.5f)");
    add("short", "real", "ROUND($a)");
    add("ushort", "real", "ROUND($a)");
    add("uint", "ulong", "(ulong)$a * $b + $c; upsample($a, $b)");
    add("int", "long", "(long)$a * $b + $c");
    add("ushort2", "ushort2", "$a.yx + $b.xx");
    add("ushort2", "uint", "(uint)$a.x * $b.x + (uint)$a.y * $b.y + as_uint($c)");
    add("uchar4", "uchar4", "(uchar4)($a.wx, $b.zz)");
    add("uchar4", "float", "(float)$a.y + (float)$b.z * (float)$c.w");
    add("char4", "int", "$a.x * $b.x + $a.y * $b.y + $a.z * $b.z + $a.w * $b.w + $c.x");
}

pub(super) fn all() -> Vec<Operation> {
    let mut all = Vec::new();
    let mut add = |from: Type, to: Type, list: &str| {
        let list = list.replace("(T)", &format!("({from})")).replace("as_T", &format!("as_{from}"));
        all.extend(list.split("; ").map(|text| {
            // Comparing vectors gives a signed one.
            let text = if is_vector(to) && !is_float(to) {
                format!("as_{to}({text})")
            } else {
                text.into()
            };
            Operation { from, to, text }
        }));
    };
    for (name, kind) in TYPES {
        add(
            name,
            name,
            &if kind.is_float() { float_operations(name) } else { integer_operations(name, kind) },
        );
    }
    conversions(&mut add);
    all
}

const ITEMS: usize = 2048;

/// For each type, the first, second and third operands of every work-item.
pub(super) fn operands(random: &mut Rng) -> Vec<u64> {
    let of_type = |(name, kind): (Type, Kind)| {
        let triples = Kind::triples([kind; 3], ITEMS, random);
        let elements = if is_vector(name) { 32 / kind.bits() as usize } else { 1 };
        (0..3 * ITEMS).map(move |at| {
            let element = |index: usize| triples[(at + 501 * index) % ITEMS][at / ITEMS];
            (0..elements).map(|index| element(index) << (index as u32 * kind.bits())).sum::<u64>()
        })
    };
    TYPES.into_iter().flat_map(of_type).collect()
}

/// The operand at `index` of the type `name`, in the buffer that [`operands`] fills.
pub(super) fn operand(name: Type, index: &str) -> String {
    let start = 3 * ITEMS * TYPES.iter().position(|it| it.0 == name).unwrap();
    from_bits(name, &format!("in[{start} + {index}]"))
}

/// One kernel, whose second dimension is the type. With `UNIFORM`, a wave's lanes share operands.
fn source(operations: &[Operation]) -> String {
    let mut source = format!(
        "{PRELUDE}
        __kernel void operations(__global const ulong *restrict in, __global ulong *restrict out) {{
        #ifdef UNIFORM
        uint i = get_group_id(0);
        #else
        uint i = get_global_id(0);
        #endif
        switch (get_group_id(1)) {{\n"
    );
    for (case, (name, _)) in TYPES.into_iter().enumerate() {
        let [a, b, c] = [0, 1, 2].map(|at| operand(name, &format!("{} + i", at * ITEMS)));
        writeln!(source, "case {case}: {{ {name} a = {a}, b = {b}, c = {c};").unwrap();
        for (row, Operation { to, text, .. }) in
            operations.iter().enumerate().filter(|it| it.1.from == name)
        {
            writeln!(source, "out[{} + i] = {};", row * ITEMS, to_bits(to, &text.replace('$', "")))
                .unwrap();
        }
        source += "} break;\n";
    }
    source + "}}\n"
}

#[test]
fn each_gives_the_same_bits_as_on_pocl() {
    with_devices(|| {
        let (operations, input) = (all(), operands(&mut Rng::with_seed(crate::seeds().start)));
        let (source, output) = (source(&operations), vec![0_u64; operations.len() * ITEMS]);
        let grid = Grid { items: [ITEMS as u32, TYPES.len() as u32, 1], group: [64, 1, 1] };
        let mut job =
            Job::new("operations", grid, vec![Argument::input(&input), Argument::output(&output)]);
        let expected: Vec<u64> =
            bytemuck::pod_collect_to_vec(&on_pocl(&source).run(&job).unwrap()[0]);
        let varying = Setup::all_or(&[
            Setup(15, 2, "gfx900"),
            Setup(19, 3, "gfx906"),
            Setup(19, 2, "gfx942"),
            Setup(22, 2, "gfx1100"),
        ])
        .into_iter()
        .map(|it| (it, 64, "-DVARYING"));
        let uniform = Setup::all_or(&[Setup(19, 1, "gfx906"), Setup(22, 2, "gfx1201")])
            .into_iter()
            .map(|it| (it, 1, "-DUNIFORM"));
        let mut failures = Vec::new();
        for (setup, group, flag) in varying.chain(uniform) {
            job.grid.group[0] = group;
            let outputs = setup.load(&source, &[EXACT, flag]).run(&job).unwrap();
            let actual: Vec<u64> = bytemuck::pod_collect_to_vec(&outputs[0]);
            let rows = operations.iter().zip(actual.chunks(ITEMS).zip(expected.chunks(ITEMS)));
            for (Operation { from, to, text }, (actual, expected)) in
                rows.filter(|(_, (a, b))| a != b)
            {
                let at = (0..ITEMS).find(|&at| actual[at] != expected[at]).unwrap();
                let start = 3 * ITEMS * TYPES.iter().position(|it| it.0 == *from).unwrap();
                let operands = [0, 1, 2].map(|index| input[start + index * ITEMS + at]);
                failures.push(format!(
                    "{setup} {flag}: {from} to {to}: {text} of {operands:x?} is {:#x}, not {:#x}",
                    actual[at], expected[at]
                ));
            }
        }
        assert_none(&failures);
    });
}
