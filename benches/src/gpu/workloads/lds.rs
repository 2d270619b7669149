//! Kernels whose work-items share data in LDS.

use fastrand::Rng;
use offlane_tests::jobs::Argument;

use super::{Work, blank, count, line, many, square};

pub(super) fn sgemm(n: usize, random: &mut Rng) -> Work {
    let [a, b] = [(); 2].map(|()| many(n * n, || f32::from(random.u8(..8))));
    let c = product(&a, &b, n);
    Work::new(square(n), vec![Argument::input(&a), Argument::input(&b), blank(&c), count(n)], &c)
}

pub(super) fn reduce(n: usize, random: &mut Rng) -> Work {
    let words = many(n, || random.u32(..1 << 24));
    let sums: Vec<u32> = words.chunks(256).map(|group| group.iter().sum()).collect();
    Work::new(line(n), vec![Argument::input(&words), blank(&sums), count(n)], &sums)
}

pub(super) fn histogram(n: usize, random: &mut Rng) -> Work {
    let (words, mut bins) = (many(n, || random.u32(..)), [0_u32; 256]);
    words.iter().for_each(|&word| bins[word as usize % 256] += 1);
    Work::new(line(n / 16), vec![Argument::input(&words), blank(&bins), count(n)], &bins)
}

pub(super) fn footprint(n: usize, _: &mut Rng) -> Work {
    let groups = [n as u32 / 256];
    Work::new(line(n), vec![blank(&groups), count(7)], &groups)
}

/// The kernel has `n` as a constant.
pub(super) fn squared(n: usize, random: &mut Rng) -> Work {
    let m = many(n * n, || f32::from(random.u8(..8)));
    let product = product(&m, &m, n);
    Work::new(square(n), vec![Argument::input(&m), blank(&product)], &product)
}

pub(super) fn scan(n: usize, random: &mut Rng) -> Work {
    let words = many(n, || random.u32(..1 << 24));
    let mut sums = words.clone();
    (0..n).filter(|at| at % 256 != 0).for_each(|at| sums[at] += sums[at - 1]);
    Work::new(line(n), vec![Argument::input(&words), blank(&sums)], &sums)
}

fn product(a: &[f32], b: &[f32], n: usize) -> Vec<f32> {
    let mut c = vec![0.0; n * n];
    for (a, c) in a.chunks(n).zip(c.chunks_mut(n)) {
        for (a, b) in a.iter().zip(b.chunks(n)) {
            c.iter_mut().zip(b).for_each(|(c, b)| *c += a * b);
        }
    }
    c
}
