//! The handler that all matrix instructions share. It unpacks the sources, multiplies them, and
//! packs the result.
//!
//! Each result is a chain of fused multiply-adds in the order of `k`. For `f32` and `f64`, that is
//! exactly what the hardware computes. A scaled product is summed in doubles, so that no scale can
//! make it overflow. In this module, a *group* is 16 consecutive lanes.

use std::cell::RefCell;
use std::ops::Neg;

use bytemuck::Pod;
use offlane_arch::{NumberFormat, Place};

use super::narrow::scale;
use crate::cpu::Portable;
use crate::ir::Product;
use crate::lanes::{LANES, Vector};
use crate::matrix_cpu::{GROUP, Group, MatrixCpu, MatrixWork, run_on};
use crate::minifloat::{Minifloat, element, narrow_bf16, widen_bf16};
use crate::real::{LEAST_NORMAL_HALF, Real, narrow};
use crate::state::{Spares, Table, Wave};
use crate::step::{Handler, MatrixSpec, detail};

/// The most elements that a lane has of one matrix.
const ELEMENTS: usize = 32;
/// The rows of D that are summed together, so that each row of B is loaded once for them all.
const BAND: usize = 4;
/// The values of `k` that share a scale.
const SCALE_BLOCK: usize = 32;

/// An unpacked matrix, indexed by element and then by lane.
type Unpacked<T> = [[T; LANES]; ELEMENTS];

thread_local! {
    /// Working memory for three matrices of doubles, and for one matrix of words that is being
    /// converted.
    static ROOM: RefCell<Vec<Vector>> = RefCell::new(vec![Vector::ZERO; 7 * ELEMENTS]);
}

pub(crate) const MULTIPLY: Handler = Handler::plain(|wave, step, _| {
    let spec = detail!(step, Matrix(spec) => &**spec);
    ROOM.with_borrow_mut(|room| run_on(spec.host, Multiplication { wave, spec, room }));
    let words = spec.product.op.result.words(spec.product.elements[2]);
    wave.vectors.commit(Portable, step.dst, words.into(), wave.size().all_lanes());
    Ok(())
});

/// How many groups of lanes hold elements of A, of B and of C.
pub(crate) fn groups(product: &Product) -> [usize; 3] {
    let mut groups = [&product.a, &product.b, &product.result].map(|places| {
        let last = places.iter().map(|it| it.lane as usize).max().unwrap_or(0);
        (last + usize::from(product.op.size)).div_ceil(GROUP).min(LANES / GROUP)
    });
    if product.b_groups != [0, 1, 2, 3] {
        groups[1] = LANES / GROUP;
    }
    groups
}

struct Multiplication<'a> {
    wave: &'a mut Wave,
    spec: &'a MatrixSpec,
    room: &'a mut [Vector],
}

impl MatrixWork for Multiplication<'_> {
    fn run(self, cpu: impl MatrixCpu) {
        use NumberFormat::{Bf16, F16, F32, I32};
        let Self { wave, spec, room } = self;
        match spec.product.op.result {
            I32 => run::<i32>(cpu, wave, spec, room),
            F32 | F16 | Bf16 if !spec.product.is_scaled => run::<f32>(cpu, wave, spec, room),
            _ => run::<f64>(cpu, wave, spec, room),
        }
    }
}

/// The type in which products are accumulated.
trait Sum: Pod + Neg<Output = Self> {
    fn plus_product(self, a: Self, b: Self) -> Self;
    /// Converts the bits of an `f32`, or for an integer type the bits of an integer.
    fn from_word(word: u32) -> Self;
    fn to_word(self) -> u32;

    #[inline(always)]
    fn from_double(_: f64) -> Self {
        Self::zeroed()
    }

    #[inline(always)]
    fn to_double(self) -> f64 {
        0.0
    }
}

impl Sum for i32 {
    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b))
    }

    #[inline(always)]
    fn from_word(word: u32) -> Self {
        word as Self
    }

    #[inline(always)]
    fn to_word(self) -> u32 {
        self as u32
    }
}

macro_rules! float_sums {
    ($($float:ty),*) => {$(
        impl Sum for $float {
            #[inline(always)]
            fn plus_product(self, a: Self, b: Self) -> Self { a.mul_add(b, self) }
            #[inline(always)]
            fn from_word(word: u32) -> Self { f32::from_bits(word).into() }
            // Rust leaves the bits of a NaN unspecified, so choose one NaN.
            #[inline(always)]
            fn to_word(self) -> u32 { if self.is_nan() { -f32::NAN } else { self as f32 }.to_bits() }
            #[inline(always)]
            fn from_double(value: f64) -> Self { value as Self }
            #[inline(always)]
            fn to_double(self) -> f64 { if self.is_nan() { -f64::NAN } else { self.into() } }
        }
    )*};
}

float_sums!(f32, f64);

/// Computes the product, and leaves the result in the spare registers.
fn run<T: Sum>(cpu: impl MatrixCpu, wave: &mut Wave, spec: &MatrixSpec, room: &mut [Vector])
where
    Unpacked<T>: Pod,
{
    let (product, (words, room)) = (&spec.product, room.split_at_mut(ELEMENTS));
    let [a, b, d, ..] = bytemuck::cast_slice_mut::<_, Unpacked<T>>(room) else { return };
    let (table, results) = wave.vectors.split::<ELEMENTS>();
    for (index, matrix) in [&mut *a, &mut *b, &mut *d].into_iter().enumerate() {
        read(cpu, table, spec, index, words, &mut matrix[..product.elements[index] as usize]);
    }
    if product.b_groups != [0, 1, 2, 3] {
        for lanes in &mut b[..product.elements[1] as usize] {
            let old = *lanes;
            *lanes = std::array::from_fn(|lane| {
                old[usize::from(product.b_groups[lane / 16]) * 16 + lane % 16]
            });
        }
    }
    if product.is_scaled {
        apply_scales(a, &product.a, product, &table[spec.src[3]], product.shifts[0]);
        apply_scales(b, &product.b, product, &table[spec.src[4]], product.shifts[1]);
    }
    let (a, b, sums) = (a.as_flattened(), b.as_flattened(), d.as_flattened_mut());
    let indices = &table[spec.src[3]];
    cpu.out_of_line(
        #[inline(always)]
        || match product.op.size {
            4 => multiply::<T, 4>(product, a, b, sums, |k, _, _| k),
            _ if !product.op.is_sparse => multiply::<T, 16>(product, a, b, sums, |k, _, _| k),
            _ => multiply::<T, 16>(product, a, b, sums, |k, column, row| {
                let index = indices[(column.lane as usize + row) % LANES] >> product.shifts[0];
                k / 2 * 4 + (index.wrapping_shr(2 * column.element) & 3) as usize
            }),
        },
    );
    let sums = &d[..product.elements[2] as usize];
    cpu.out_of_line(
        #[inline(always)]
        || pack(product, sums, spec.groups[2], results),
    );
}

#[inline(always)]
fn pack<T: Sum>(
    product: &Product,
    sums: &[[T; LANES]],
    groups: usize,
    results: Spares<'_, ELEMENTS>,
) {
    for (index, sums) in sums.iter().enumerate() {
        match product.op.result {
            NumberFormat::F64 => {
                for word in 0..2 {
                    *results[2 * index + word] = Vector::from_fn(|lane| {
                        (sums[lane].to_double().to_bits() >> (32 * word)) as u32
                    });
                }
            }
            format @ (NumberFormat::F16 | NumberFormat::Bf16) => {
                let word = &mut *results[index / 2];
                let earlier = if index % 2 == 0 { Vector::ZERO } else { *word };
                *word = Vector::from_fn(
                    #[inline(always)]
                    |lane| {
                        let sum = f32::from_bits(sums[lane].to_word());
                        let bits = if format == NumberFormat::F16 {
                            narrow(sum)
                        } else {
                            narrow_bf16(sum)
                        };
                        earlier[lane] | bits << (index % 2 * 16)
                    },
                );
            }
            _ => {
                let result = &mut *results[index];
                let parts =
                    result.as_chunks_mut::<GROUP>().0.iter_mut().zip(sums.as_chunks::<GROUP>().0);
                for (words, sums) in parts.take(groups) {
                    *words = each_of(*sums, T::to_word);
                }
                if product.flushes {
                    flush(result, f32::MIN_POSITIVE);
                }
            }
        }
    }
}

/// Like `array::map`, which is avoided because it is not always inlined.
#[inline(always)]
fn each_of<T: Copy>(values: [T; GROUP], word: impl Fn(T) -> u32) -> Group {
    let mut words = [0; GROUP];
    for lane in 0..GROUP {
        words[lane] = word(values[lane]);
    }
    words
}

/// Adds A times B to `sums`, `WIDTH` columns at a time. `row_of_b` returns the row of B that an
/// element of A is multiplied with, given the index and the place of the element's stored column,
/// and its row.
#[inline(always)]
fn multiply<T: Sum, const WIDTH: usize>(
    product: &Product,
    a: &[T],
    b: &[T],
    sums: &mut [T],
    row_of_b: impl Fn(usize, Place, usize) -> usize,
) {
    let (op, at) =
        (product.op, |place: Place| place.element as usize * LANES + place.lane as usize);
    let size = usize::from(op.size);
    let blocks = product.a.chunks(op.stored_k() as usize).zip(product.b.chunks(op.k.into()));
    for ((columns, b_rows), rows) in blocks.zip(product.result.chunks(size)) {
        for (first_row, band) in (0..).step_by(BAND).zip(rows.as_chunks::<BAND>().0) {
            for left in (0..size).step_by(WIDTH) {
                let mut tile = [[T::zeroed(); WIDTH]; BAND];
                for row in 0..BAND {
                    tile[row].copy_from_slice(&sums[at(band[row]) + left..][..WIDTH]);
                }
                for (k, &column) in columns.iter().enumerate() {
                    let factors = &a[at(column) + first_row..][..BAND];
                    for row in 0..BAND {
                        let others =
                            &b[at(b_rows[row_of_b(k, column, first_row + row)]) + left..][..WIDTH];
                        for (sum, &other) in tile[row].iter_mut().zip(others) {
                            *sum = sum.plus_product(factors[row], other);
                        }
                    }
                }
                for row in 0..BAND {
                    sums[at(band[row]) + left..][..WIDTH].copy_from_slice(&tile[row]);
                }
            }
        }
    }
}

/// Reads A, B or C, whichever is the source with this `index`. A constant C is used for all of its
/// elements.
#[inline(always)]
fn read<T: Sum>(
    cpu: impl MatrixCpu,
    table: &Table,
    spec: &MatrixSpec,
    index: usize,
    words: &mut [Vector],
    matrix: &mut [[T; LANES]],
) {
    let (product, source) = (&spec.product, spec.src[index]);
    let format = [product.op.a, product.op.b, product.op.result][index];
    let stride = usize::from(index < 2 || !spec.has_constant);
    if format == NumberFormat::F64 {
        for (element, lanes) in matrix.iter_mut().enumerate() {
            let [low, high] = [0, 1].map(|word| &table[source.word(2 * element * stride + word)]);
            for lane in 0..LANES {
                lanes[lane] = T::from_double(f64::from_bits(
                    u64::from(high[lane]) << 32 | u64::from(low[lane]),
                ));
            }
        }
    } else if size_of::<T>() == size_of::<u32>() {
        unpack(cpu, table, spec, index, bytemuck::cast_slice_mut(matrix));
    } else {
        let words = &mut words[..matrix.len()];
        unpack(cpu, table, spec, index, words);
        for (lanes, words) in matrix.iter_mut().zip(words) {
            lanes.iter_mut().zip(words.0).for_each(|(lane, word)| *lane = T::from_word(word));
        }
    }
    if product.negates[index] {
        matrix.as_flattened_mut().iter_mut().for_each(|it| *it = -*it);
    }
}

/// Gives each element of the source with this `index` a word of its own, as a float or an integer.
fn unpack(
    cpu: impl MatrixCpu,
    table: &Table,
    spec: &MatrixSpec,
    index: usize,
    words: &mut [Vector],
) {
    let (product, source, groups) = (&spec.product, spec.src[index], spec.groups[index]);
    let format = [product.op.a, product.op.b, product.op.result][index];
    let (bits, stride) = (format.bits(), usize::from(index < 2 || !spec.has_constant));
    macro_rules! each_group {
        (|$group:ident| $meaning:expr) => {
            cpu.out_of_line(
                #[inline(always)]
                || {
                    for (index, words) in words.iter_mut().enumerate() {
                        let position = (index * stride) as u32 * bits;
                        let register =
                            table[source.word(position as usize / 32)].as_chunks::<GROUP>().0;
                        for (words, group) in
                            words.as_chunks_mut().0.iter_mut().zip(register).take(groups)
                        {
                            let $group = each_of(*group, |word| word >> (position % 32));
                            *words = $meaning;
                        }
                    }
                },
            )
        };
    }
    match (format, Minifloat::of(format)) {
        (NumberFormat::F16, _) => each_group!(|group| cpu.widen(group)),
        (NumberFormat::Bf16, _) => {
            each_group!(|group| each_of(group, |it| widen_bf16(it).to_bits()))
        }
        (NumberFormat::I8 | NumberFormat::I4, _) => {
            each_group!(
                |group| each_of(group, |it| ((it << (32 - bits)) as i32 >> (32 - bits)) as u32)
            )
        }
        (NumberFormat::Xf32, _) | (_, None) => {
            let kept = if format == NumberFormat::Xf32 { !0x1fff } else { u32::MAX >> (32 - bits) };
            each_group!(|group| each_of(group, |it| it & kept))
        }
        (_, Some(minifloat)) => {
            for (index, words) in (0..).zip(&mut *words) {
                for lane in 0..groups * GROUP {
                    let code = element(|word| table[source.word(word)][lane], bits, index);
                    words[lane] = (minifloat.value(code) as f32).to_bits();
                }
            }
        }
    }
    if product.flushes {
        let least = if format == NumberFormat::F16 { LEAST_NORMAL_HALF } else { f32::MIN_POSITIVE };
        cpu.out_of_line(
            #[inline(always)]
            || {
                for words in words {
                    flush(words, least);
                }
            },
        );
    }
}

#[inline(always)]
fn flush(floats: &mut Vector, least_normal: f32) {
    for bits in floats.iter_mut() {
        let float = f32::from_bits(*bits);
        *bits = if float.abs() < least_normal {
            0f32.with_sign(float.has_sign()).to_bits()
        } else {
            *bits
        };
    }
}

/// Multiplies a matrix by its scales. Each row of A or column of B has one scale for each block of
/// `k`, and the scales of successive blocks are in successive sets of lanes.
fn apply_scales<T: Sum>(
    matrix: &mut Unpacked<T>,
    places: &[Place],
    product: &Product,
    scales: &Vector,
    shift: u8,
) {
    let size = usize::from(product.op.size);
    let factors = scales.map(|word| scale(word >> shift));
    for (places, factors) in places.chunks(SCALE_BLOCK).zip(factors.chunks(size)) {
        for place in places {
            let values = &mut matrix[place.element as usize][place.lane as usize..];
            values
                .iter_mut()
                .zip(factors)
                .for_each(|(it, factor)| *it = T::from_double(it.to_double() * factor));
        }
    }
}
