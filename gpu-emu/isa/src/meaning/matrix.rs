//! The one routine behind every matrix instruction: unpack the sources, multiply, and pack the result.
//!
//! Each result is a chain of fused multiply-adds in the order of `k`. For floats and doubles, the hardware
//! computes just that. A scaled product is summed in doubles, which no scale can overflow.

use std::cell::RefCell;
use std::ops::Neg;

use bytemuck::Pod;
use offlane_arch::{NumberFormat, Place};

use super::narrow::scale;
use crate::cpu::Cpu;
use crate::ir::Product;
use crate::lanes::{LANES, Vector};
use crate::minifloat::{Minifloat, element, narrow_bf16, widen_bf16};
use crate::real::{LEAST_NORMAL_HALF, Real, narrow, widen};
use crate::state::{Slot, Table, Wave};
use crate::step::{Handler, MatrixSpec, detail, handler};

/// The most elements that a lane has of one matrix.
const ELEMENTS: usize = 32;
/// The rows of D that are summed together, so that each row of B is loaded once for them all.
const BAND: usize = 4;
/// The values of `k` that share a scale.
const SCALE_BLOCK: usize = 32;

/// One matrix, as each element for every lane.
type Unpacked<T> = [[T; LANES]; ELEMENTS];

thread_local! {
    /// Room for three matrices of doubles, and for one more on its way there.
    static ROOM: RefCell<Vec<Vector>> = RefCell::new(vec![Vector::ZERO; 7 * ELEMENTS]);
}

pub(crate) const MULTIPLY: Handler = handler!(|cpu, wave, step, _| {
    let spec = detail!(step, Matrix(spec) => &**spec);
    let mut room = ROOM.take();
    match spec.product.op.result {
        NumberFormat::I32 => run::<i32>(cpu, wave, spec, &mut room),
        NumberFormat::F32 | NumberFormat::F16 | NumberFormat::Bf16 if !spec.product.is_scaled => {
            run::<f32>(cpu, wave, spec, &mut room)
        }
        _ => run::<f64>(cpu, wave, spec, &mut room),
    }
    ROOM.set(room);
    let words = spec.product.op.result.words(spec.product.elements[2]);
    wave.vectors.commit(cpu, step.dst, words.into(), wave.size().all_lanes());
    Ok(())
});

/// What products are summed in.
trait Sum: Pod + Neg<Output = Self> {
    fn plus_product(self, a: Self, b: Self) -> Self;
    /// From the bits of a float or an integer, whichever it is.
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
            // Rust leaves the bits of a NaN open.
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

/// Leaves the result in the spares.
#[inline(always)]
fn run<T: Sum>(cpu: impl Cpu, wave: &mut Wave, spec: &MatrixSpec, room: &mut [Vector])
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
    cpu.apart(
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
    for (index, sums) in d[..product.elements[2] as usize].iter().enumerate() {
        if product.op.result == NumberFormat::F64 {
            for word in 0..2 {
                *results[2 * index + word] = Vector::from_fn(|lane| {
                    (sums[lane].to_double().to_bits() >> (32 * word)) as u32
                });
            }
        } else if product.op.result.bits() == 16 {
            let word = &mut *results[index / 2];
            let earlier = if index % 2 == 0 { Vector::ZERO } else { *word };
            let is_half = product.op.result == NumberFormat::F16;
            *word = Vector::from_fn(
                #[inline(always)]
                |lane| {
                    let sum = f32::from_bits(sums[lane].to_word());
                    earlier[lane]
                        | if is_half { narrow(sum) } else { narrow_bf16(sum) } << (index % 2 * 16)
                },
            );
        } else {
            *results[index] = Vector::from_fn(
                #[inline(always)]
                |lane| sums[lane].to_word(),
            );
            if product.flushes {
                flush(results[index], f32::MIN_POSITIVE);
            }
        }
    }
}

/// Adds A times B to `sums`, `WIDTH` columns at a time. `row_of_b` is given a stored column of A, with
/// its place and a row.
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

/// Reads A, B or C, which is the source with this `index`. A constant C stands for each of its elements.
#[inline(always)]
fn read<T: Sum>(
    cpu: impl Cpu,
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
    } else {
        let words = &mut words[..matrix.len()];
        cpu.apart(
            #[inline(always)]
            || unpack(table, source, stride, format, product.flushes, words),
        );
        for (lanes, words) in matrix.iter_mut().zip(words) {
            lanes.iter_mut().zip(words.0).for_each(|(lane, word)| *lane = T::from_word(word));
        }
    }
    if product.negates[index] {
        matrix.as_flattened_mut().iter_mut().for_each(|it| *it = -*it);
    }
}

/// Gives each element a word of its own, as a float or an integer.
#[inline(always)]
fn unpack(
    table: &Table,
    source: Slot,
    stride: usize,
    format: NumberFormat,
    flushes: bool,
    words: &mut [Vector],
) {
    let bits = format.bits();
    for (index, words) in words.iter_mut().enumerate() {
        let position = (index * stride) as u32 * bits;
        let (register, shift) = (&table[source.word(position as usize / 32)], position % 32);
        macro_rules! each {
            (|$word:ident| $meaning:expr) => {
                Vector::from_fn(
                    #[inline(always)]
                    |lane| {
                        let $word = register[lane] >> shift;
                        $meaning
                    },
                )
            };
        }
        *words = match (format, Minifloat::of(format)) {
            (NumberFormat::F16, _) => each!(|word| widen(word).to_bits()),
            (NumberFormat::Bf16, _) => each!(|word| widen_bf16(word).to_bits()),
            (NumberFormat::Xf32, _) => each!(|word| word & !0x1fff),
            (NumberFormat::I8 | NumberFormat::I4, _) => {
                each!(|word| ((word << (32 - bits)) as i32 >> (32 - bits)) as u32)
            }
            (_, None) => each!(|word| word & u32::MAX >> (32 - bits)),
            (_, Some(minifloat)) => {
                let pair = [register, &table[source.word(position as usize / 32 + 1)]];
                let first = position as usize / 32;
                Vector::from_fn(
                    #[inline(always)]
                    |lane| {
                        let code =
                            element(|word| pair[(word - first) % 2][lane], bits, index as u32);
                        (minifloat.value(code) as f32).to_bits()
                    },
                )
            }
        };
        if flushes {
            flush(
                words,
                if format == NumberFormat::F16 { LEAST_NORMAL_HALF } else { f32::MIN_POSITIVE },
            );
        }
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

/// The scales of each line of a matrix lie in its own lanes, one in each group.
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
