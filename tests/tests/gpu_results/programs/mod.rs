//! OpenCL C, compiled by clang for the GPU, against the same source on PoCL or against libm.

mod accuracy;
mod features;
mod generator;
mod maths;
mod operations;

use std::fmt;

use offlane_tests::code_objects::opencl;
use offlane_tests::jobs::{Gpu, OpenCl, Program};
use offlane_tests::{build_folder, isolated};

use crate::{GPUS, assert_none};

/// Makes float division and square roots comparable bit for bit.
const EXACT: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

const PRELUDE: &str = include_str!("../../../opencl/results/prelude.cl");

/// The release of clang, the `-O` level, and the number of the architecture.
#[derive(Clone, Copy)]
struct Setup(u8, u8, u16);

impl Setup {
    /// `usual`, unless seeds were chosen.
    fn all_or(usual: &[Self]) -> Vec<Self> {
        let all = (0..16).map(|n| Self([15, 19][n % 2], n as u8 / 2 % 4, [906, 900][n / 8]));
        if crate::chosen_seeds().is_some() { all.collect() } else { usual.into() }
    }

    fn load(self, source: &str, flags: &[&str]) -> Box<dyn Program> {
        let (Self(clang, level, _), architecture) = (self, format!("gfx{}", self.2));
        let object = opencl(source, |build| {
            let build = build.clang(format!("clang-{clang}")).architecture(&architecture);
            flags
                .iter()
                .fold(build.optimisation(level).version(4 + level % 2), |it, flag| it.flag(flag))
        });
        Gpu::open(&architecture).unwrap().load(&object).unwrap()
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "clang-{} -O{} gfx{}", self.0, self.1, self.2)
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
    isolated(&format!("{GPUS} {pocl} exec"), body)
}
