//! The arguments of each kernel in `kernels/`, and what it must make of them.
//!
//! Floats hold small integers, so that every result is exact, except where a kernel calls the maths
//! library. To add a kernel, write its `.cl` file, a function in one of these modules,
//! and a line in [`WORKLOADS`].

mod computing;
mod global;
mod lds;

use std::iter::repeat_with;

use anyhow::{Context, Result};
use bytemuck::Pod;
use fastrand::Rng;
use offlane_tests::jobs::{Argument, Grid};

/// A kernel's grid and arguments, and its one output.
pub(super) struct Work {
    pub(super) grid: Grid,
    pub(super) arguments: Vec<Argument>,
    pub(super) expected: Expected,
}

pub(super) enum Expected {
    Bytes(Vec<u8>),
    /// Floats, each within a thousandth of one of these.
    Near(Vec<f64>),
}

impl Expected {
    pub(super) fn matches(&self, output: &[u8]) -> bool {
        match self {
            Self::Bytes(bytes) => bytes == output,
            Self::Near(values) => {
                let floats: Vec<f32> = bytemuck::pod_collect_to_vec(output);
                floats.iter().zip(values).all(|(&a, b)| (f64::from(a) - b).abs() < 1e-3)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub(super) name: &'static str,
    /// The name of its file and its function.
    pub(super) kernel: &'static str,
    pub(super) kind: &'static str,
    pub(super) size: usize,
    pub(super) work: Maker,
}

type Maker = fn(usize, &mut Rng) -> Work;

const fn workload(name: &'static str, kind: &'static str, size: usize, work: Maker) -> Workload {
    Workload { name, kernel: name, kind, size, work }
}

/// Two kinds that are treated apart.
pub(super) const TILES: &str = "tiles in LDS";
pub(super) const UNOPTIMISED: &str = "`-O0`";

pub(super) const WORKLOADS: [Workload; 26] = [
    workload("saxpy", "streaming", 1 << 22, global::saxpy),
    workload("stencil", "neighbours, doubles", 1024, global::stencil),
    workload("blur", "bytes", 1024, global::blur),
    workload("halves", "halves", 1 << 21, global::halves),
    workload("rows", "strided loads", 2048, global::rows),
    workload("transpose", "strided stores", 1536, global::transpose),
    workload("gather", "gathers", 1 << 20, global::gather),
    workload("spmv", "gathers, uneven loops", 1 << 17, global::spmv),
    workload("tiny", "groups of 4", 1 << 17, global::tiny),
    workload("sgemm", TILES, 256, lds::sgemm),
    workload("square", TILES, 512, lds::squared),
    workload("tiles", TILES, 1536, global::transpose),
    workload("reduce", "LDS, barriers", 1 << 21, lds::reduce),
    workload("scan", "LDS, barriers", 1 << 19, lds::scan),
    workload("histogram", "atomics", 1 << 22, lds::histogram),
    workload("mandelbrot", "divergence", 512, computing::mandelbrot),
    workload("collatz", "divergence, 64 bits", 1 << 16, computing::collatz),
    workload("philox", "integers", 1 << 20, computing::philox),
    workload("nbody", "floats", 2048, computing::nbody),
    workload("options", "maths library", 1 << 19, computing::options),
    workload("integral", "doubles", 1 << 16, computing::integral),
    workload("median", "scratch, bytes", 1 << 16, computing::median),
    workload("functions", "calls, scratch", 1 << 16, computing::functions),
    workload("unoptimised", UNOPTIMISED, 1 << 16, computing::filter),
    LANES[0][0],
    LANES[1][0],
];

/// Each kernel with one lane, and with a full wave.
pub(super) const LANES: [[Workload; 2]; 2] = {
    let powers = workload("powers", "one lane", 30_000, computing::powers::<1>);
    let count = workload("count", "one lane", 300_000, computing::stores::<1>);
    let kind = "one wave";
    [
        [powers, Workload { name: "powers-64", kind, work: computing::powers::<64>, ..powers }],
        [count, Workload { name: "count-64", kind, work: computing::stores::<64>, ..count }],
    ]
};

pub(super) const FOOTPRINT: Workload = workload("footprint", "", 1 << 16, lds::footprint);
pub(super) const EMPTY: Workload = workload("empty", "", 1, global::empty);

pub(super) fn find(name: &str) -> Result<Workload> {
    let all = WORKLOADS.into_iter().chain(LANES.map(|it| it[1])).chain([FOOTPRINT, EMPTY]);
    let names = Vec::from_iter(all.clone().map(|it| it.name));
    let found = all.into_iter().find(|it| it.name == name);
    found.with_context(|| format!("there is no kernel `{name}`, only {names:?}"))
}

/// The workloads in `all` that the command line names, or all of them if it names no kernel.
pub(super) fn chosen(all: &[Workload]) -> Vec<Workload> {
    let names = Vec::from_iter(std::env::args().filter(|word| find(word).is_ok()));
    let is_chosen = |it: &Workload| names.is_empty() || names.iter().any(|name| name == it.name);
    all.iter().copied().filter(is_chosen).collect()
}

impl Work {
    fn new<T: Pod>(grid: Grid, arguments: Vec<Argument>, expected: &[T]) -> Self {
        Self { grid, arguments, expected: Expected::Bytes(bytemuck::cast_slice(expected).into()) }
    }
}

fn line(items: usize) -> Grid {
    Grid::linear(items as u32, 256)
}

fn square(side: usize) -> Grid {
    Grid { items: [side as u32, side as u32, 1], group: [16, 16, 1] }
}

fn many<T>(count: usize, make: impl FnMut() -> T) -> Vec<T> {
    repeat_with(make).take(count).collect()
}

fn blank<T: Pod>(expected: &[T]) -> Argument {
    Argument::Output(vec![0; size_of_val(expected)])
}

fn count(n: usize) -> Argument {
    Argument::value(n as u32)
}
