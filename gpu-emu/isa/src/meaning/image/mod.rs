//! The stages of an access to an image or a formatted buffer. None of them touches memory.

mod taps;

use offlane_arch::{Dimension, Family, ImageResource, Sampler, Select, Swizzle, TexelFormat};

use crate::cpu::Portable;
use crate::fault::FaultKind;
use crate::ir::{FormatOf, Image, Locate, TAP_WORDS, Value, loaded_at};
use crate::lanes::{Vector, each_lane};
use crate::state::{Slot, Table, Wave};
use crate::step::{Handler, ImageSpec, detail};
use crate::texel;

/// An error names a feature that a descriptor asks for and that is not emulated.
type Outcome<T = ()> = Result<T, &'static str>;

pub(crate) const STAGE: Handler = Handler::plain(|wave, step, bus| {
    stage(wave, detail!(step, Image(spec) => spec))
        .map_err(|needs| bus.fail(FaultKind::Descriptor { needs }))
});

fn stage(wave: &mut Wave, &ImageSpec { function, dst, src }: &ImageSpec) -> Outcome {
    let [first, second, third, ..] = src;
    match function {
        Image::Format(owner) => {
            let format = Format::of(owner, scalars(wave, first))?;
            write_scalar(wave, dst, format.map_or(0, Format::to_word).into());
        }
        Image::Locate(locate) => locate_taps(wave, locate, dst, src)?,
        Image::Lanes(size) => {
            let ([low, high], [format]) = (scalars(wave, first), scalars(wave, second));
            let mut lanes = if Format::size(format) == size {
                u64::from(high) << 32 | u64::from(low)
            } else {
                0
            };
            if lanes != 0 && third != Value::None {
                let [lows, highs] = vectors(&wave.vectors, third);
                lanes &= lows.nonzero() | highs.nonzero();
            }
            write_scalar(wave, dst, lanes);
        }
        Image::Unpack => unpack(wave, dst, src)?,
        Image::Pack => convert(wave, dst, src, |it, components| {
            texel::pack_texel(it.texel, it.swizzle, components)
        }),
        Image::Narrow => convert(wave, dst, src, |it, components| {
            components.map(|word| texel::narrow(it.texel, word))
        }),
        Image::Widen => {
            convert(wave, dst, src, |it, halves| halves.map(|half| texel::widen(it.texel, half)))
        }
        Image::Size(family) => {
            let image = ImageResource::read(&scalars(wave, second), family)?;
            each_active(wave, dst, |table, lane| {
                match (image, vectors::<1>(table, first)[0][lane]) {
                    (None, _) => [0; 4],
                    (Some(_), 1..) => [0, 0, 0, 1],
                    (
                        Some(ImageResource {
                            dimension: Dimension::D1Array,
                            size: [width, _, layers],
                            ..
                        }),
                        _,
                    ) => [width, layers, layers, 1],
                    (Some(ImageResource { size: [width, height, depth], .. }), _) => {
                        [width, height, depth, 1]
                    }
                }
            });
        }
    }
    Ok(())
}

/// What [`Image::Format`] gives.
#[derive(Clone, Copy)]
struct Format {
    texel: TexelFormat,
    swizzle: Swizzle,
}

impl Format {
    /// `None` if nothing is bound to the descriptor.
    fn of(owner: FormatOf, words: [u32; 8]) -> Outcome<Option<Self>> {
        Ok(match owner {
            FormatOf::Image(family) => ImageResource::read(&words, family)?
                .map(|it| Self { texel: it.format, swizzle: it.swizzle }),
            FormatOf::Buffer(family) => TexelFormat::of_buffer(words[3], family)
                .map(|texel| Self { texel, swizzle: Swizzle::from_bits(words[3]) }),
            FormatOf::Instruction(texel) => Some(Self { texel, swizzle: Swizzle::IDENTITY }),
        })
    }

    /// Packs the size into one byte, the swizzle into the next twelve bits, and then the format's
    /// gfx9 code, which exists for every format.
    fn to_word(self) -> u32 {
        let code = self.texel.code(Family::Gfx9).unwrap_or(0);
        u32::from(self.texel.size()) | self.swizzle.bits() << 8 | code << 20
    }

    fn size(word: u32) -> u8 {
        word as u8
    }

    fn read(wave: &Wave, value: Value) -> Option<Self> {
        let [word] = scalars(wave, value);
        let texel = TexelFormat::from_code(word >> 20, Family::Gfx9)?;
        Some(Self { texel, swizzle: Swizzle::from_bits(word >> 8) })
    }

    fn border(self, sampler: Sampler) -> Outcome<[u32; 4]> {
        let [is_white, is_opaque] = sampler.border.ok_or("a table of colours for the border")?;
        Ok(std::array::from_fn(|component| match self.swizzle.0[component] {
            Select::Channel(_) if is_white || is_opaque && component == 3 => texel::one(self.texel),
            Select::One => texel::one(self.texel),
            _ => 0,
        }))
    }
}

/// The words of a value in scalar registers, padded with zeros.
fn scalars<const N: usize>(wave: &Wave, value: Value) -> [u32; N] {
    let mut words = value.regs().map(|reg| wave.word(reg.scalar_index()));
    std::array::from_fn(|_| words.next().unwrap_or(0))
}

/// Like `scalars`, for vector registers.
fn vectors<const N: usize>(table: &Table, value: Value) -> [&Vector; N] {
    let mut slots = value.regs().map(Slot::of);
    std::array::from_fn(|_| &table[slots.next().unwrap_or(Slot::ZERO)])
}

fn write_scalar(wave: &mut Wave, dst: Value, bits: u64) {
    dst.first().into_iter().for_each(|first| wave.write(first.scalar_index(), dst.words(), bits));
}

/// Commits the results in the spare registers to `dst`.
fn commit(wave: &mut Wave, dst: Value) {
    let (lanes, slot) = (wave.exec(), dst.first().map_or(Slot::UNUSED, Slot::of));
    wave.vectors.commit(Portable, slot, dst.words().into(), lanes);
}

/// Gives `dst` the four words that `compute` has for each active lane.
fn each_active(wave: &mut Wave, dst: Value, compute: impl Fn(&Table, usize) -> [u32; 4]) {
    let lanes = wave.exec();
    let (table, mut results) = wave.vectors.split::<4>();
    for lane in each_lane(lanes) {
        results.iter_mut().zip(compute(table, lane)).for_each(|(result, word)| result[lane] = word);
    }
    commit(wave, dst);
}

fn convert(
    wave: &mut Wave,
    dst: Value,
    [format, words, ..]: [Value; 5],
    change: impl Fn(Format, [u32; 4]) -> [u32; 4],
) {
    let format = Format::read(wave, format);
    each_active(wave, dst, |table, lane| {
        format.map_or([0; 4], |format| change(format, vectors(table, words).map(|it| it[lane])))
    });
}

fn locate_taps(
    wave: &mut Wave,
    locate: Locate,
    dst: Value,
    [address, resource, sampler, ..]: [Value; 5],
) -> Outcome {
    let image = ImageResource::read(&scalars(wave, resource), locate.family)?;
    let (sampler, lanes) = (Sampler::read(scalars(wave, sampler)), wave.exec());
    let (table, mut results) = wave.vectors.split::<{ 8 * TAP_WORDS as usize }>();
    results.iter_mut().take(dst.words().into()).for_each(|result| **result = Vector::ZERO);
    if let Some(image) = image {
        let (locator, address) =
            (taps::Locator::new(locate, image, sampler), vectors::<10>(table, address));
        for lane in each_lane(lanes) {
            locator.each_tap(
                |word| address[word][lane],
                |index, address, weight| {
                    let tap = &mut results[index * usize::from(TAP_WORDS)..];
                    (tap[0][lane], tap[1][lane]) = (address as u32, (address >> 32) as u32);
                    tap[2][lane] = weight.to_bits();
                },
            );
        }
    }
    commit(wave, dst);
    Ok(())
}

fn unpack(wave: &mut Wave, dst: Value, [format, loaded, tap, sum, sampler]: [Value; 5]) -> Outcome {
    let format = Format::read(wave, format);
    let border =
        format.map_or(Ok([0; 4]), |it| it.border(Sampler::read(scalars(wave, sampler))))?;
    let (lanes, has_tap) = (wave.exec(), tap != Value::None);
    let (table, mut results) = wave.vectors.split::<4>();
    results.iter_mut().zip(vectors::<4>(table, sum)).for_each(|(result, sum)| **result = *sum);
    if let Some(Format { texel, swizzle }) = format {
        let words =
            vectors::<4>(table, loaded.part(loaded_at(texel.size()), texel.size().div_ceil(4)));
        let [lows, highs, weights] = vectors(table, tap);
        for lane in each_lane(if has_tap { lanes & weights.nonzero() } else { lanes }) {
            let components = match has_tap && lows[lane] | highs[lane] == 0 {
                true => border,
                false => texel::unpack_texel(texel, swizzle, words.map(|it| it[lane])),
            };
            let weight = if has_tap { f32::from_bits(weights[lane]) } else { 1.0 };
            for (result, component) in results.iter_mut().zip(components) {
                let sum = || f32::from_bits(result[lane]) + weight * f32::from_bits(component);
                // Copy an unfiltered texel without arithmetic, so that an integer keeps all its
                // bits.
                result[lane] = if weight == 1.0 { component } else { sum().to_bits() };
            }
        }
    }
    commit(wave, dst);
    Ok(())
}
