//! The arguments of each kernel in `kernels/`, and what it must make of them.
//!
//! Floats hold small integers, so that every result is exact, except where a kernel calls the maths
//! library. To add a kernel, write its `.cl` file, a function here, and a line in [`WORKLOADS`].

use std::iter::repeat_with;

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

pub(super) struct Workload {
    pub(super) name: &'static str,
    /// Its size against Oclgrind, and otherwise.
    pub(super) sizes: [usize; 2],
    pub(super) work: fn(usize, &mut Rng) -> Work,
}

/// The first [`RATED`] have targets and make up the means.
pub(super) const WORKLOADS: [Workload; 11] = [
    Workload { name: "saxpy", sizes: [1 << 18, 1 << 22], work: saxpy },
    Workload { name: "sgemm", sizes: [96, 384], work: sgemm },
    Workload { name: "reduce", sizes: [1 << 16, 1 << 21], work: reduce },
    Workload { name: "histogram", sizes: [1 << 17, 1 << 22], work: histogram },
    Workload { name: "mandelbrot", sizes: [96, 512], work: mandelbrot },
    Workload { name: "stencil", sizes: [256, 1024], work: stencil },
    Workload { name: "spmv", sizes: [1 << 13, 1 << 17], work: spmv },
    Workload { name: "philox", sizes: [1 << 14, 1 << 20], work: philox },
    Workload { name: "median", sizes: [1 << 11, 1 << 16], work: median },
    Workload { name: "nbody", sizes: [256, 2048], work: nbody },
    Workload { name: "options", sizes: [1 << 14, 1 << 19], work: options },
];

pub(super) const RATED: usize = 6;

pub(super) const FOOTPRINT: Workload =
    Workload { name: "footprint", sizes: [1 << 16, 1 << 26], work: footprint };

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

fn saxpy(n: usize, random: &mut Rng) -> Work {
    let [x, y] = [(); 2].map(|()| many(n, || f32::from(random.u8(..64))));
    let sums: Vec<_> = x.iter().zip(&y).map(|(x, y)| 2.5 * x + y).collect();
    let arguments =
        vec![Argument::input(&x), Argument::output(&y), Argument::value(2.5_f32), count(n)];
    Work::new(line(n), arguments, &sums)
}

fn sgemm(n: usize, random: &mut Rng) -> Work {
    let [a, b] = [(); 2].map(|()| many(n * n, || f32::from(random.u8(..8))));
    let element = |at: usize| (0..n).map(|k| a[at / n * n + k] * b[k * n + at % n]).sum();
    let c: Vec<f32> = (0..n * n).map(element).collect();
    Work::new(square(n), vec![Argument::input(&a), Argument::input(&b), blank(&c), count(n)], &c)
}

fn reduce(n: usize, random: &mut Rng) -> Work {
    let words = many(n, || random.u32(..1 << 24));
    let sums: Vec<u32> = words.chunks(256).map(|group| group.iter().sum()).collect();
    Work::new(line(n), vec![Argument::input(&words), blank(&sums), count(n)], &sums)
}

fn histogram(n: usize, random: &mut Rng) -> Work {
    let (words, mut bins) = (many(n, || random.u32(..)), [0_u32; 256]);
    words.iter().for_each(|&word| bins[word as usize % 256] += 1);
    Work::new(line(n / 16), vec![Argument::input(&words), blank(&bins), count(n)], &bins)
}

fn mandelbrot(n: usize, _: &mut Rng) -> Work {
    let (step, limit) = (3.0 / n as f32, 256);
    let escape_time = |at: usize| {
        let (cx, cy) =
            (((at % n) as f32).mul_add(step, -2.0), ((at / n) as f32).mul_add(step, -1.5));
        let next = |&(x, y): &(f32, f32)| Some((x.mul_add(x, cx - y * y), (x + x).mul_add(y, cy)));
        let orbit = std::iter::successors(Some((0.0, 0.0)), next).take(limit);
        orbit.take_while(|&(x, y)| x.mul_add(x, y * y) <= 4.0).count() as u32
    };
    let image: Vec<_> = (0..n * n).map(escape_time).collect();
    Work::new(square(n), vec![blank(&image), Argument::value(step), count(n), count(limit)], &image)
}

fn stencil(n: usize, random: &mut Rng) -> Work {
    let old = many(n * n, || f64::from(random.u16(..1024)));
    let cell = |at: usize| match [at % n, at / n].iter().all(|place| (1..n - 1).contains(place)) {
        true => 0.5 * old[at] + 0.125 * (old[at - 1] + old[at + 1] + old[at - n] + old[at + n]),
        false => old[at],
    };
    let new: Vec<_> = (0..n * n).map(cell).collect();
    Work::new(square(n), vec![Argument::input(&old), blank(&new), count(n)], &new)
}

fn spmv(n: usize, random: &mut Rng) -> Work {
    let starts = std::iter::successors(Some(0), |start| Some(start + random.u32(4..28)));
    let starts: Vec<_> = starts.take(n + 1).collect();
    let columns = many(starts[n] as usize, || random.u32(..n as u32));
    let [values, x] = [columns.len(), n].map(|len| many(len, || f32::from(random.u8(..16))));
    let term = |at: u32| values[at as usize] * x[columns[at as usize] as usize];
    let y: Vec<f32> = starts.windows(2).map(|row| (row[0]..row[1]).map(term).sum()).collect();
    let matrix = [Argument::input(&starts), Argument::input(&columns), Argument::input(&values)];
    Work::new(line(n), matrix.into_iter().chain([Argument::input(&x), blank(&y)]).collect(), &y)
}

fn philox(n: usize, random: &mut Rng) -> Work {
    let seed = random.u32(..);
    let round = |[x, y, z, w]: [u32; 4], round: u32| {
        let (first, second) = (x.carrying_mul(0xd251_1f53, 0), z.carrying_mul(0xcd9e_8d57, 0));
        let key =
            [seed.wrapping_add(round.wrapping_mul(0x9e37_79b9)), round.wrapping_mul(0xbb67_ae85)];
        [second.1 ^ y ^ key[0], second.0, first.1 ^ w ^ key[1], first.0]
    };
    let numbers: Vec<_> =
        (0..n as u32).map(|counter| (0..10).fold([counter, 0, 0, 0], round)).collect();
    Work::new(line(n), vec![blank(&numbers), Argument::value(seed)], &numbers)
}

fn median(n: usize, random: &mut Rng) -> Work {
    let width = 15;
    let bytes = many(n + width - 1, || random.u8(..));
    let middle = |window: &[u8]| *window.to_vec().select_nth_unstable(width / 2).1;
    let medians: Vec<_> = bytes.windows(width).map(middle).collect();
    Work::new(line(n), vec![Argument::input(&bytes), blank(&medians), count(width)], &medians)
}

fn nbody(n: usize, random: &mut Rng) -> Work {
    let bodies = many(n, || [random.f32(), random.f32(), random.f32(), 16.0 / n as f32]);
    let pull = |on: &[f32; 4], by: &[f32; 4], axis: usize| {
        let gap = [0, 1, 2].map(|axis| f64::from(by[axis] - on[axis]));
        let square = gap.iter().map(|it| it * it).sum::<f64>() + 0.125;
        gap[axis] * f64::from(by[3]) / (square * square.sqrt())
    };
    let total = |at: usize| bodies.iter().map(|by| pull(&bodies[at / 3], by, at % 3)).sum();
    let arguments = vec![Argument::input(&bodies), blank(&vec![0_f32; 3 * n]), count(n)];
    Work { grid: line(n), arguments, expected: Expected::Near((0..3 * n).map(total).collect()) }
}

fn options(n: usize, random: &mut Rng) -> Work {
    let terms = many(n, || [10.0, 10.0, 0.5, 0.2].map(|least| least * (1.0 + 2.0 * random.f32())));
    let normal = |x: f64| 1.0 / (1.0 + (-x * (1.5976 + 0.070566 * x * x)).exp());
    let price = |terms: &[f32; 4]| {
        let [spot, strike, years, volatility] = terms.map(f64::from);
        let spread = volatility * years.sqrt();
        let d = ((spot / strike).ln() + 0.02 * years) / spread + spread / 2.0;
        spot * normal(d) - strike * (-0.02 * years).exp() * normal(d - spread)
    };
    let arguments = vec![Argument::input(&terms), blank(&vec![0_f32; n])];
    Work { grid: line(n), arguments, expected: Expected::Near(terms.iter().map(price).collect()) }
}

fn footprint(n: usize, _: &mut Rng) -> Work {
    let groups = [n as u32 / 256];
    Work::new(line(n), vec![blank(&groups), count(7)], &groups)
}
