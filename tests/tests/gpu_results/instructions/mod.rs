//! Each instruction by itself, assembled by LLVM, against its meaning as the ISA manual states it.
//!
//! A case runs on waves full of edge values and noise. Then every register and all memory is
//! compared, so a write to the wrong place shows too. These models share no code with the emulator.

mod addressing;
mod control;
mod coverage;
mod float;
mod form;
mod integer;
mod lanes;
mod memory;
mod ranges;
mod rdna;
mod refusals;
mod row;
mod scalar;
mod variations;
mod wave;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::process::{Command, Output};
use std::rc::Rc;

use fastrand::Rng;
use offlane_tests::code_objects::assembly;
use offlane_tests::isolated;
use offlane_tests::jobs::{Argument, Gpu, Job, Program};

use self::form::Form;
use self::row::Rows;
use self::wave::Wave;
use crate::number::Rounding;
use crate::{assert_none, gpus};

/// The bytes of code that a case may have.
const CASE_SIZE: usize = 64;

/// How many waves each variation of a row gets.
const FEW: usize = 8;

/// Where the wave's memory is while a case runs.
#[derive(Clone, Copy, PartialEq)]
enum Space {
    Global,
    Lds,
    Scratch,
}

/// Does to its first argument what the case should. Where there is a choice, it follows the second.
type Meaning = Box<dyn Fn(&mut Wave, &Wave)>;

struct Case {
    text: String,
    space: Space,
    waves: Rc<[Wave]>,
    meaning: Meaning,
}

struct Cases {
    architecture: &'static str,
    list: Vec<Case>,
    random: Rng,
}

/// An architecture, and what adds some of its cases.
type Family = (&'static str, fn(&mut Cases));

const INTEGERS: Family = ("gfx906", |cases| cases.add_rows(integer::rows()));
const FLOATS: Family = ("gfx906", |cases| cases.add_rows(float::rows()));
const UNFUSED_MIXES: Family = ("gfx900", |cases| cases.add_rows(float::unfused_mixes()));
const COMPARISONS: Family = ("gfx906", |cases| cases.add_rows(float::comparisons()));
const SCALARS: Family = ("gfx906", |cases| cases.add_rows(scalar::rows()));
const CONTROL: Family = ("gfx906", control::cases);
const LANES: Family = ("gfx906", lanes::cases);
const MEMORY: Family = ("gfx906", memory::cases);
const HALVES_WITHOUT_ECC: Family = ("gfx900", memory::halves);
const ADDRESSING: Family = ("gfx906", addressing::cases);
const RANGES: Family = ("gfx906", ranges::cases);

const FAMILIES: [Family; 9] =
    [INTEGERS, FLOATS, UNFUSED_MIXES, COMPARISONS, SCALARS, CONTROL, LANES, MEMORY, ADDRESSING];

impl Cases {
    fn new((architecture, add): Family, seed: u64) -> Self {
        let mut cases = Self { architecture, list: Vec::new(), random: Rng::with_seed(seed) };
        add(&mut cases);
        cases
    }

    /// Adds a case that runs on noise.
    fn add(&mut self, text: impl Into<String>, meaning: impl Fn(&mut Wave) + 'static) {
        let waves = (0..32).map(|_| Wave::noise(&mut self.random)).collect();
        self.add_with(text.into(), Space::Global, waves, move |wave, _| meaning(wave));
    }

    fn add_with(
        &mut self,
        text: String,
        space: Space,
        waves: Rc<[Wave]>,
        meaning: impl Fn(&mut Wave, &Wave) + 'static,
    ) {
        self.list.push(Case { text, space, waves, meaning: Box::new(meaning) });
    }

    /// Adds each row, and those of its variations that exist.
    fn add_rows(&mut self, rows: Rows) {
        let plain: Vec<_> = rows.0.into_iter().map(Form::plain).collect();
        let varied = plain.iter().flat_map(|form| variations::of(form, &mut self.random)).collect();
        let (varied, count) = (assemblable(varied, self.architecture), plain.len());
        assert!(varied.len() > count, "{count} rows have only {} variations", varied.len());
        let mut inputs = HashMap::new();
        for (index, form) in plain.into_iter().chain(varied).enumerate() {
            let [all, few] = inputs.entry((form.kinds(), form.is_scalar())).or_insert_with(|| {
                let make = if form.is_scalar() { Wave::for_scalars } else { Wave::for_vectors };
                let all = make(form.kinds(), &mut self.random);
                let few = self.random.choose_multiple(&all, FEW).into_iter().copied().collect();
                [Rc::from(all), few]
            });
            // Rounding goes wrong at the edges, so it sees them all.
            let is_thorough = index < count || form.rounding != Rounding::Nearest;
            let waves = Rc::clone(if is_thorough { all } else { few });
            self.add_with(form.assembly(), Space::Global, waves, move |wave, actual| {
                form.apply(wave, actual)
            });
        }
    }

    fn load(&self) -> Box<dyn Program> {
        let mut source = format!("WAVE_SIZE = {}\nCASE_SIZE = {CASE_SIZE}\n", size_of::<Wave>());
        source += include_str!("harness.s");
        for (index, Case { text, .. }) in self.list.iter().enumerate() {
            writeln!(source, ".org cases + {index} * CASE_SIZE\n{text}\ns_setpc_b64 s[46:47]")
                .unwrap();
        }
        let object = assembly(&source, |build| {
            build
                .clang(format!("clang-{}", release(self.architecture)))
                .architecture(self.architecture)
                .flag("-mwavefrontsize64")
        });
        Gpu::open(self.architecture).unwrap().load(&object).unwrap()
    }
}

impl Case {
    fn title(&self) -> String {
        self.text.replace('\n', "; ")
    }

    /// The waves after the case, which is at `index` in `program`.
    fn run(&self, program: &dyn Program, index: usize) -> anyhow::Result<Vec<Wave>> {
        let arguments = vec![
            Argument::output(&self.waves),
            Argument::value(index as u32),
            Argument::value(self.space as u32),
        ];
        let outputs = program.run(&Job::linear("harness", 64 * self.waves.len(), 64, arguments))?;
        Ok(bytemuck::pod_collect_to_vec(&outputs[0]))
    }

    fn mistake(&self, results: &[Wave]) -> Option<String> {
        self.waves.iter().zip(results).find_map(|(before, actual)| {
            let mut expected = *before;
            (self.meaning)(&mut expected, actual);
            before.difference(&expected, actual)
        })
    }
}

/// The release of LLVM that decides which forms exist.
fn release(architecture: &str) -> u8 {
    if architecture.starts_with("gfx9") { 19 } else { 22 }
}

fn llvm_mc(architecture: &str, action: &str, input: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let mut command = Command::new(format!("llvm-mc-{}", release(architecture)));
    command.args([
        "--triple=amdgcn-amd-amdhsa",
        "--mcpu",
        architecture,
        "--mattr=+wavefrontsize64",
        action,
    ]);
    command
        .arg(file.path())
        .output()
        .expect("the Debian packages llvm-19 and llvm-22 should be installed")
}

/// Those of `forms` that LLVM's assembler accepts.
fn assemblable(mut forms: Vec<Form>, architecture: &str) -> Vec<Form> {
    let lines = forms.iter().map(|form| form.assembly().lines().last().unwrap().to_owned() + "\n");
    let complaints = llvm_mc(architecture, "--filetype=null", &lines.collect::<String>()).stderr;
    let complaints = String::from_utf8(complaints).unwrap();
    let errors = complaints.lines().filter(|line| line.contains(": error: "));
    let refused: HashSet<usize> =
        errors.map(|line| line.split(':').nth(1).unwrap().parse().unwrap()).collect();
    let mut lines = 1..;
    forms.retain(|_| !refused.contains(&lines.next().unwrap()));
    forms
}

/// Holds each case to its meaning, and prints a digest of its results.
fn check(families: &[Family]) {
    let (mut failures, mut digests) = (Vec::new(), String::new());
    for (seed, &family) in crate::seeds().flat_map(|seed| families.iter().map(move |it| (seed, it)))
    {
        let cases = Cases::new(family, seed);
        let program = cases.load();
        for (index, case) in cases.list.iter().enumerate() {
            let mistake = case.run(&*program, index).map(|results| {
                let mut digest = DefaultHasher::new();
                digest.write(bytemuck::cast_slice(&results));
                digests += &format!("{:016x} seed {seed}: {}\n", digest.finish(), case.title());
                case.mistake(&results)
            });
            let mistake = mistake.unwrap_or_else(|fault| Some(fault.to_string()));
            failures
                .extend(mistake.map(|what| format!("seed {seed}: {}\n    {what}", case.title())));
        }
    }
    assert_none(&failures);
    print!("{digests}");
}

/// Runs `body` interpreted and compiled, on each set of the host's instructions. All must print the same,
/// so even their NaNs must agree.
fn on_every_backend(body: impl Fn() + Copy) {
    let run = |settings: &str| isolated(&format!("{} {settings} exec", gpus()), body);
    let portable = run("OFFLANE_GPU_PORTABLE=1");
    for settings in [
        "OFFLANE_GPU_JIT=never",
        "OFFLANE_GPU_JIT=always",
        "OFFLANE_GPU_JIT=always OFFLANE_GPU_SIMD=avx2",
    ] {
        let output = run(settings);
        let different = output.lines().zip(portable.lines()).filter(|(a, b)| a != b);
        assert_none(&Vec::from_iter(
            different.map(|(line, _)| format!("{settings} differs: {line}")),
        ));
    }
}

#[test]
fn vector_integers() {
    on_every_backend(|| check(&[INTEGERS]));
}

#[test]
fn vector_floats() {
    on_every_backend(|| check(&[FLOATS, UNFUSED_MIXES]));
}

#[test]
fn vector_comparisons() {
    on_every_backend(|| check(&[COMPARISONS]));
}

#[test]
fn scalars() {
    on_every_backend(|| check(&[SCALARS]));
}

#[test]
fn control_and_crossing_lanes() {
    on_every_backend(|| check(&[CONTROL, LANES]));
}

#[test]
fn memory() {
    on_every_backend(|| check(&[MEMORY, HALVES_WITHOUT_ECC, ADDRESSING, RANGES]));
}

#[test]
fn what_the_radeons_add() {
    on_every_backend(|| check(&rdna::ADDED));
}

#[test]
fn what_the_radeons_keep_under_other_numbers() {
    isolated(&format!("{} exec", crate::gpus()), || check(&rdna::KEPT));
}
