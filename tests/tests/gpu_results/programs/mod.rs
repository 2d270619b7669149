//! OpenCL C, compiled by clang for the GPU, against the same source on PoCL or against libm.

mod accuracy;
mod features;
mod generator;
mod images;
mod maths;
mod operations;
mod wave32;
mod wmma;

use std::fmt;

use offlane_arch::{Family, Target};
use offlane_tests::code_objects::opencl;
use offlane_tests::jobs::{Gpu, OpenCl, Program};
use offlane_tests::{build_folder, isolated};

use crate::{assert_none, gpus};

/// Makes float division and square roots comparable bit for bit.
const EXACT: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

const PRELUDE: &str = include_str!("../../../opencl/results/prelude.cl");

/// The release of clang, the `-O` level, and the architecture.
#[derive(Clone, Copy)]
struct Setup(u8, u8, &'static str);

/// The architectures that came after gfx906. `/64` asks a Radeon for waves of 64.
const RECENT: &[&str] = &[
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1030/64",
    "gfx1100",
    "gfx1100/64",
    "gfx1151",
    "gfx1201",
    "gfx1201/64",
];

impl Setup {
    /// `usual`, unless seeds were chosen.
    fn all_or(usual: &[Self]) -> Vec<Self> {
        let old =
            (0..16).map(|n| Self([15, 19][n % 2], n as u8 / 2 % 4, ["gfx906", "gfx900"][n / 8]));
        let all = old.chain((0..4).flat_map(Self::recent));
        if crate::chosen_seeds().is_some() { all.collect() } else { usual.into() }
    }

    /// One for each recent architecture. Four turns give each of them every level.
    fn recent(turn: u8) -> impl Iterator<Item = Self> {
        (turn..).zip(RECENT).map(|(level, architecture)| Self(22, level % 4, architecture))
    }

    fn target(self) -> &'static Target {
        Target::named(self.2.trim_end_matches("/64")).unwrap()
    }

    /// The lanes of a wave, and how many of them `ds_bpermute_b32` reaches.
    fn lanes(self) -> [u32; 2] {
        let lanes = if self.2.ends_with("/64") { 64 } else { self.target().wave_size().lanes() };
        [
            lanes,
            if matches!(self.target().family, Family::Gfx10 | Family::Gfx11) { 32 } else { lanes },
        ]
    }

    fn load(self, source: &str, flags: &[&str]) -> Box<dyn Program> {
        let (Self(clang, level, _), architecture) = (self, self.target().name);
        let flags =
            [flags, if self.2.ends_with("/64") { &["-mwavefrontsize64"] } else { &[] }].concat();
        let object = opencl(source, |build| {
            let build = build.clang(format!("clang-{clang}")).architecture(architecture);
            let build = build.optimisation(level).version(4 + level % 2);
            flags.iter().fold(build, |it, flag| it.flag(flag))
        });
        Gpu::open(architecture).unwrap().load(&object).unwrap()
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "clang-{} -O{} {}", self.0, self.1, self.2)
    }
}

fn on_pocl(source: &str) -> Box<dyn Program> {
    OpenCl::pocl().unwrap().build(source, &format!("-w {EXACT}")).unwrap()
}

/// Runs `body` in a process that has a GPU of each architecture, and returns what it printed.
fn with_devices(body: impl FnOnce()) -> String {
    let cache = build_folder("pocl").display().to_string().replace('\'', r"'\''");
    // Without vectors, PoCL compiles in a fraction of the time.
    let pocl = format!("POCL_CACHE_DIR='{cache}' POCL_WORK_GROUP_METHOD=loops");
    isolated(&format!("{} {pocl} exec", gpus()), body)
}
