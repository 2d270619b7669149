//! Kernels made up from a seed: the exact operations, under branches, loops and calls, with private
//! arrays, LDS, barriers and atomics. Each ends, and has neither races nor undefined behaviour.
//!
//! Values soon decay to zeros and NaNs, so they are often fetched afresh, and folded into a hash.
//!
//! Clang 15 and 19 divide in floats, wrongly, when they know that a wide dividend was extended from
//! a narrower one. So wide dividends come from memory, except words that a constant divides.

use std::fmt::Write;

use fastrand::Rng;
use offlane_tests::build_folder;
use offlane_tests::jobs::{Argument, Job};

use super::operations::{self, Operation, TYPES, Type, from_bits, operand, to_bits};
use super::{EXACT, PRELUDE, Setup, assert_none, on_pocl, with_devices};

const ITEMS: usize = 384;

/// A wave and a half.
const GROUP: u16 = 96;

const FUNCTIONS: usize = 2;

struct Generator<'a> {
    random: Rng,
    operations: Vec<&'a Operation>,
    text: String,
    /// Those in scope.
    variables: Vec<(Type, String)>,
    names: usize,
    /// How many functions have been written, and so may be called.
    functions: usize,
}

impl Generator<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        writeln!(self.text, "{}", line.as_ref()).unwrap();
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn declare(&mut self, kind: Type, value: &str) -> String {
        let name = self.name();
        self.line(format!("{kind} {name} = {value};"));
        self.variables.push((kind, name.clone()));
        name
    }

    fn existing(&mut self, kind: Type) -> Option<String> {
        let fitting: Vec<_> = self.variables.iter().filter(|it| it.0 == kind).collect();
        self.random.choice(fitting).map(|it| it.1.clone())
    }

    /// A variable: an old one, or a new one that is constant, uniform, contiguous or gathered.
    fn value(&mut self, kind: Type) -> String {
        let offset = self.random.usize(..5000);
        let value = match (self.existing(kind), self.random.u8(..16)) {
            (Some(name), 5..) => return name,
            (_, 0) => {
                let element = TYPES.iter().find(|it| it.0 == kind).unwrap().1;
                let mut edges = element.edges();
                // PoCL folds `fabs(floor(NAN))` to zero.
                edges.retain(|&bits| !(element.is_float() && element.decode(bits).is_nan()));
                from_bits(kind, &format!("{:#x}UL", self.random.choice(edges).unwrap()))
            }
            (_, 1 | 5..8) => operand(kind, &format!("{offset} + 7 * group")),
            (_, 2) => operand(kind, &format!("{offset} + (uint)hash % 1000")),
            _ => operand(kind, &format!("{offset} + id")),
        };
        self.declare(kind, &value)
    }

    /// A word made from some variable.
    fn bits(&mut self) -> String {
        let (kind, name) = self.random.choice(&self.variables).unwrap();
        format!("fold({})", to_bits(kind, name))
    }

    fn condition(&mut self) -> String {
        match self.random.u8(..4) {
            0 => format!("(id + {}) % {} < 20", self.random.u8(..), self.random.u8(21..200)),
            1 => format!("{} >> {} & 1", self.bits(), self.random.u8(..8)),
            _ => {
                let (kind, _) = TYPES[self.random.usize(..11)];
                let sign = self.random.choice(["<", "<=", ">", ">=", "!="]).unwrap();
                format!("{} {sign} {}", self.value(kind), self.value(kind))
            }
        }
    }

    fn compute(&mut self) {
        let Operation { from, to, text } = *self.random.choice(&self.operations).unwrap();
        let mut text = text.clone();
        if matches!(*from, "int" | "uint" | "long" | "ulong") && text.contains(['/', '%']) {
            text = text.replace("$a", &operand(from, &format!("{} + id", self.names)));
        }
        for place in ["$a", "$b", "$c"] {
            if text.contains(place) {
                text = text.replace(place, &self.value(from));
            }
        }
        let name = match self.existing(to).filter(|_| self.random.bool()) {
            Some(name) => {
                self.line(format!("{name} = {text};"));
                name
            }
            None => self.declare(to, &text),
        };
        if self.random.bool() {
            self.line(format!("hash = hash * 33 + {};", to_bits(to, &name)));
        }
    }

    /// Statements in braces, after `head`.
    fn block(&mut self, head: &str, depth: u8, in_loop: bool) {
        let outer = self.variables.len();
        self.line(format!("{head} {{"));
        for _ in 0..self.random.u8(2..6) {
            self.statement(depth + 1, in_loop);
        }
        self.line("}");
        self.variables.truncate(outer);
    }

    fn statement(&mut self, depth: u8, in_loop: bool) {
        let (first, second) = (self.bits(), self.bits());
        match self.random.u8(if depth < 3 { 0 } else { 5 }..28) {
            choice @ (0 | 1) => {
                let condition = self.condition();
                self.block(&format!("if ({condition})"), depth, in_loop);
                if choice == 1 {
                    self.block("else", depth, in_loop);
                }
            }
            2 | 3 => {
                let k = self.name();
                self.block(&format!("for (uint {k} = {first} % 5; {k} > 0; {k}--)"), depth, true);
            }
            4 => {
                self.line(format!("switch ({first} % 4) {{"));
                self.block("case 0:", depth, in_loop);
                self.block("case 1:", depth, in_loop);
                self.block("break; case 3:", depth, in_loop);
                self.line("}");
            }
            5 | 6 if in_loop => {
                let (condition, jump) =
                    (self.condition(), if self.random.bool() { "break" } else { "continue" });
                self.line(format!("if ({condition}) {jump};"));
            }
            7 => self.line(format!("own[{first} % 12] = {second};")),
            8 => self.line(format!("((uchar *)own)[{first} % 48] = {second};")),
            9 => drop(self.declare("uint", &format!("own[{first} % 12]"))),
            10 if self.functions > 0 => {
                let callee = self.random.usize(..self.functions);
                self.declare("ulong", &format!("f{callee}(in, totals, group, id, {first})"));
            }
            11 => self.line(format!("atomic_add(&totals[{first} % 16], (uint){second});")),
            _ => self.compute(),
        }
    }

    fn open(&mut self) {
        self.variables.clear();
        self.line("uint own[12] = {id, 1, 2, 3, group};");
        self.declare("ulong", "hash");
    }

    fn close(&mut self) {
        for (kind, name) in self.variables.clone() {
            self.line(format!("hash = hash * 33 ^ {};", to_bits(kind, &name)));
        }
    }

    fn function(&mut self, parameters: &str) {
        self.line(format!(
            "CALLED ulong f{}({parameters}, uint group, uint id, ulong hash) {{",
            self.functions
        ));
        self.open();
        (0..4).for_each(|_| self.statement(1, false));
        let condition = self.condition();
        self.line(format!("if ({condition}) return hash;"));
        (0..4).for_each(|_| self.statement(1, false));
        self.close();
        self.line("return hash; }");
        self.functions += 1;
    }

    /// Each of the kernel's stages ends with its hash going out, and to another work-item.
    fn kernel(&mut self, parameters: &str) {
        self.line(format!(
            "__kernel void generated({parameters}, __global ulong *restrict out) {{"
        ));
        self.line(format!("__local ulong shared[{GROUP}]; ulong hash = 0;"));
        self.line("uint group = get_group_id(0), id = get_global_id(0), l = get_local_id(0);");
        self.open();
        for stage in 0..3 {
            (0..12).for_each(|_| self.statement(0, false));
            if stage == 2 {
                self.close();
            }
            self.line(format!("out[{} + id] = shared[l] = hash;", stage * ITEMS));
            self.line("barrier(CLK_LOCAL_MEM_FENCE);");
            let other = self.bits();
            self.declare("ulong", &format!("shared[(l + {other}) % {GROUP}]"));
            self.line("barrier(CLK_LOCAL_MEM_FENCE);");
        }
        self.line("}");
    }
}

fn generate(seed: u64, all: &[Operation]) -> String {
    // A few types to each kernel, so that results feed one another.
    let mut random = Rng::with_seed(seed);
    let types = random.choose_multiple(TYPES.map(|it| it.0), 5);
    let operations =
        all.iter().filter(|it| types.contains(&it.from) && types.contains(&it.to)).collect();
    let mut generator = Generator {
        random,
        operations,
        text: PRELUDE.into(),
        variables: Vec::new(),
        names: 0,
        functions: 0,
    };
    let parameters = "__global const ulong *restrict in, __global uint *restrict totals";
    (0..FUNCTIONS).for_each(|_| generator.function(parameters));
    generator.kernel(parameters);
    generator.text
}

#[test]
fn generated_kernels_give_the_same_bits_as_on_pocl() {
    with_devices(|| {
        let (operations, mut failures) = (operations::all(), Vec::new());
        for seed in crate::chosen_seeds().unwrap_or(0..4) {
            let (source, input) =
                (generate(seed, &operations), operations::operands(&mut Rng::with_seed(seed)));
            let arguments = [
                Argument::input(&input),
                Argument::output(&[0_u32; 16]),
                Argument::output(&[0_u64; 3 * ITEMS]),
            ];
            let job = Job::linear("generated", ITEMS, GROUP, arguments.into());
            let expected = on_pocl(&source).run(&job).unwrap();
            // A seed takes two of the sixteen setups, and four reach every level of each clang.
            let level = (seed % 4) as u8;
            let [first, second] =
                if seed / 4 % 2 == seed % 2 { ["gfx906", "gfx900"] } else { ["gfx900", "gfx906"] };
            let recent = Setup::recent(level + 1)
                .enumerate()
                .filter(|it| it.0 as u64 % 4 == seed % 4 || crate::chosen_seeds().is_some());
            for setup in [Setup(15, level, first), Setup(19, 3 - level, second)]
                .into_iter()
                .chain(recent.map(|it| it.1))
            {
                let failure = match setup.load(&source, &[EXACT]).run(&job) {
                    Ok(actual) if actual == expected => continue,
                    Ok(_) => "the results differ".into(),
                    Err(fault) => fault.to_string(),
                };
                let file = build_folder("generated").join(format!("{seed}.cl"));
                std::fs::write(&file, &source).unwrap();
                failures.push(format!("{setup} {}: {failure}", file.display()));
            }
        }
        assert_none(&failures);
    });
}
