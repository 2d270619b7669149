//! Kernels that mostly move data in global memory.

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Grid};

use super::{Work, blank, count, line, many, square};

pub(super) fn saxpy(n: usize, random: &mut Rng) -> Work {
    let [x, y] = [(); 2].map(|()| many(n, || f32::from(random.u8(..64))));
    let sums: Vec<_> = x.iter().zip(&y).map(|(x, y)| 2.5 * x + y).collect();
    let arguments =
        vec![Argument::input(&x), Argument::output(&y), Argument::value(2.5_f32), count(n)];
    Work::new(line(n), arguments, &sums)
}

pub(super) fn stencil(n: usize, random: &mut Rng) -> Work {
    let old = many(n * n, || f64::from(random.u16(..1024)));
    let cell = |at: usize| match [at % n, at / n].iter().all(|place| (1..n - 1).contains(place)) {
        true => 0.5 * old[at] + 0.125 * (old[at - 1] + old[at + 1] + old[at - n] + old[at + n]),
        false => old[at],
    };
    let new: Vec<_> = (0..n * n).map(cell).collect();
    Work::new(square(n), vec![Argument::input(&old), blank(&new), count(n)], &new)
}

pub(super) fn spmv(n: usize, random: &mut Rng) -> Work {
    let starts = std::iter::successors(Some(0), |start| Some(start + random.u32(4..28)));
    let starts: Vec<_> = starts.take(n + 1).collect();
    let columns = many(starts[n] as usize, || random.u32(..n as u32));
    let [values, x] = [columns.len(), n].map(|len| many(len, || f32::from(random.u8(..16))));
    let term = |at: u32| values[at as usize] * x[columns[at as usize] as usize];
    let y: Vec<f32> = starts.windows(2).map(|row| (row[0]..row[1]).map(term).sum()).collect();
    let matrix = [Argument::input(&starts), Argument::input(&columns), Argument::input(&values)];
    Work::new(line(n), matrix.into_iter().chain([Argument::input(&x), blank(&y)]).collect(), &y)
}

pub(super) fn transpose(n: usize, random: &mut Rng) -> Work {
    let matrix = many(n * n, || random.f32());
    let turned: Vec<_> = (0..n * n).map(|at| matrix[at % n * n + at / n]).collect();
    Work::new(square(n), vec![Argument::input(&matrix), blank(&turned), count(n)], &turned)
}

pub(super) fn rows(n: usize, random: &mut Rng) -> Work {
    let [a, x] = [n * n, n].map(|len| many(len, || f32::from(random.u8(..16))));
    let y: Vec<f32> = a.chunks(n).map(|row| row.iter().zip(&x).map(|(a, x)| a * x).sum()).collect();
    Work::new(line(n), vec![Argument::input(&a), Argument::input(&x), blank(&y), count(n)], &y)
}

pub(super) fn blur(n: usize, random: &mut Rng) -> Work {
    let image = many(n * n, || random.u8(..));
    // The middle counts twice.
    let around = |at: usize| [at.saturating_sub(1), at, at, (at + 1).min(n - 1)];
    let row = |y: usize, x| around(x).map(|x| u32::from(image[y * n + x])).iter().sum::<u32>();
    let pixel = |at| (around(at / n).map(|y| row(y, at % n)).iter().sum::<u32>() / 16) as u8;
    let blurred: Vec<_> = (0..n * n).map(pixel).collect();
    Work::new(square(n), vec![Argument::input(&image), blank(&blurred), count(n)], &blurred)
}

pub(super) fn halves(n: usize, random: &mut Rng) -> Work {
    // The half that equals a small integer.
    let half = |value: i16| match f32::from(value).to_bits() {
        0 => 0,
        bits => (bits >> 16 & 0x8000 | (((bits & 0x7fff_ffff) >> 13) - (112 << 10))) as u16,
    };
    let [x, y] = [(); 2].map(|()| many(n, || random.i16(-64..64)));
    let z: Vec<_> = x.iter().zip(&y).map(|(x, y)| half((3 * x + y).max(0))).collect();
    let [x, y] = [x, y].map(|it| Argument::input(&Vec::from_iter(it.into_iter().map(half))));
    Work::new(line(n), vec![x, y, blank(&z), Argument::value(3_f32)], &z)
}

pub(super) fn gather(n: usize, random: &mut Rng) -> Work {
    let (indices, table) = (many(n, || random.u32(..n as u32)), many(n, || random.u32(..)));
    let found: Vec<_> = indices.iter().map(|&index| table[index as usize]).collect();
    let arguments = vec![Argument::input(&indices), Argument::input(&table), blank(&found)];
    Work::new(line(n), arguments, &found)
}

pub(super) fn tiny(n: usize, random: &mut Rng) -> Work {
    let [x, y] = [(); 2].map(|()| many(n, || random.u32(..1 << 30)));
    let sums: Vec<_> = x.iter().zip(&y).map(|(x, y)| x + y).collect();
    let arguments = vec![Argument::input(&x), Argument::input(&y), blank(&sums)];
    Work::new(Grid::linear(n as u32, 4), arguments, &sums)
}

pub(super) fn empty(_: usize, _: &mut Rng) -> Work {
    Work::new(Grid::linear(1, 1), vec![blank(&[0_u32])], &[0_u32])
}
