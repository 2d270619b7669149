//! Kernels that mostly compute, branch or call.

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Grid};

use super::{Expected, Work, blank, count, line, many, square};

pub(super) fn mandelbrot(n: usize, _: &mut Rng) -> Work {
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

pub(super) fn philox(n: usize, random: &mut Rng) -> Work {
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

pub(super) fn median(n: usize, random: &mut Rng) -> Work {
    let width = 15;
    let bytes = many(n + width - 1, || random.u8(..));
    let middle = |window: &[u8]| *window.to_vec().select_nth_unstable(width / 2).1;
    let medians: Vec<_> = bytes.windows(width).map(middle).collect();
    Work::new(line(n), vec![Argument::input(&bytes), blank(&medians), count(width)], &medians)
}

pub(super) fn nbody(n: usize, random: &mut Rng) -> Work {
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

pub(super) fn options(n: usize, random: &mut Rng) -> Work {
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

pub(super) fn collatz(n: usize, _: &mut Rng) -> Work {
    let next = |&x: &u64| (x != 1).then(|| if x % 2 == 1 { 3 * x + 1 } else { x / 2 });
    let length = |x| std::iter::successors(Some(x), next).count() as u32 - 1;
    let lengths: Vec<_> = (1..=n as u64).map(length).collect();
    Work::new(line(n), vec![blank(&lengths)], &lengths)
}

pub(super) fn integral(n: usize, _: &mut Rng) -> Work {
    let width = 1.0 / (64 * n) as f64;
    let height = |i| 4.0 / (1.0 + ((i as f64 + 0.5) * width).powi(2));
    let part = |item| (64 * item..64 * (item + 1)).map(height).sum::<f64>() * width;
    let parts: Vec<_> = (0..n).map(part).collect();
    Work::new(line(n), vec![blank(&parts), Argument::value(width)], &parts)
}

pub(super) fn functions(n: usize, _: &mut Rng) -> Work {
    let turns = 32;
    let total = |item| {
        let mut state: [u32; 4] = [item, 1, 2, 3];
        (0..turns).fold(0_u32, |sum, turn| {
            let mut x = state[turn % 4].wrapping_add(state[(turn + 1) % 4]);
            x ^= x << 13;
            x ^= x >> 17;
            state[turn % 4] = x ^ x << 5;
            sum.wrapping_add(state[turn % 4])
        })
    };
    let sums: Vec<_> = (0..n as u32).map(total).collect();
    Work::new(line(n), vec![blank(&sums), count(turns)], &sums)
}

pub(super) fn filter(n: usize, random: &mut Rng) -> Work {
    let taps = 9;
    let [signal, weights] = [n + taps - 1, taps].map(|len| many(len, || random.i32(-999..999)));
    let weighted = |window: &[i32]| window.iter().zip(&weights).map(|(x, w)| x * w).sum();
    let out: Vec<i32> = signal.windows(taps).map(weighted).collect();
    let inputs = [Argument::input(&signal), Argument::input(&weights)];
    Work::new(line(n), inputs.into_iter().chain([blank(&out), count(taps)]).collect(), &out)
}

/// The lane and the turn that wrote each element last, when `n` turns go round 1,024 rows.
fn last_writers(n: usize, lanes: u16) -> impl Iterator<Item = (usize, usize)> {
    let turns = (0..1024).map(move |row| row + (n - 1 - row) / 1024 * 1024);
    turns.flat_map(move |turn| (0..lanes.into()).map(move |lane| (lane, turn)))
}

pub(super) fn powers<const LANES: u16>(n: usize, _: &mut Rng) -> Work {
    let base = |lane| f64::from((lane as f32).mul_add(1e-6, 1.00001));
    let roots = last_writers(n, LANES).map(|(lane, turn)| base(lane).powf(turn as f64 / 2.0));
    let roots: Vec<_> = roots.collect();
    let arguments = vec![blank(&vec![0_f32; roots.len()]), count(n)];
    Work { grid: Grid::linear(LANES.into(), LANES), arguments, expected: Expected::Near(roots) }
}

pub(super) fn stores<const LANES: u16>(n: usize, _: &mut Rng) -> Work {
    let sums: Vec<_> = last_writers(n, LANES).map(|(lane, turn)| (lane + turn) as u32).collect();
    Work::new(Grid::linear(LANES.into(), LANES), vec![blank(&sums), count(n)], &sums)
}
