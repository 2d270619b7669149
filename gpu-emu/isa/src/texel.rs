//! Converting between the bits of a texel and the four components that registers hold.
//!
//! A component is an integer if the format's channels are integers, and otherwise a float. A value
//! that does not fit its channel saturates, and rounding is to nearest.

use offlane_arch::{ChannelKind, Select, Swizzle, TexelFormat};

use crate::minifloat::Minifloat;

/// The words of the texel that a store of `components` leaves in memory.
pub fn pack_texel(format: TexelFormat, swizzle: Swizzle, components: [u32; 4]) -> [u32; 4] {
    let mut words = [0; 4];
    for channel in channels(format) {
        let source = swizzle.0.iter().position(|&it| it == Select::Channel(channel.index));
        let bits = source.map_or(0, |source| channel.pack(components[source]));
        words[channel.shift / 32] |= (bits & channel.mask()) << (channel.shift % 32);
    }
    words
}

/// The components that a load of the texel with these `words` gives.
#[inline]
pub(crate) fn unpack_texel(format: TexelFormat, swizzle: Swizzle, words: [u32; 4]) -> [u32; 4] {
    let mut values = [0, 0, 0, one(format)];
    for channel in channels(format) {
        let bits = words[channel.shift / 32] >> (channel.shift % 32) & channel.mask();
        values[usize::from(channel.index)] = channel.unpack(bits);
    }
    swizzle.0.map(|select| match select {
        Select::Zero => 0,
        Select::One => one(format),
        Select::Channel(index) => values[usize::from(index) % 4],
    })
}

/// The component whose value is one.
pub(crate) fn one(format: TexelFormat) -> u32 {
    if format.is_integer() { 1 } else { 1_f32.to_bits() }
}

/// Converts a component to the 16 bits that a `d16` instruction uses.
pub(crate) fn narrow(format: TexelFormat, component: u32) -> u32 {
    if format.is_integer() { component & 0xffff } else { to_half(f32::from_bits(component)) }
}

/// Converts the 16 bits of a `d16` instruction to a component.
pub(crate) fn widen(format: TexelFormat, half: u32) -> u32 {
    match format.kind {
        ChannelKind::Uint => half & 0xffff,
        ChannelKind::Sint => half as i16 as u32,
        _ => from_half(half).to_bits(),
    }
}

fn to_half(value: f32) -> u32 {
    Minifloat::F16.round(value.into(), None, false)
}

fn from_half(bits: u32) -> f32 {
    Minifloat::F16.value(bits) as f32
}

#[derive(Clone, Copy)]
struct Channel {
    index: u8,
    /// Its first bit in the texel. No channel lies in two words.
    shift: usize,
    width: u32,
    kind: ChannelKind,
}

#[inline]
fn channels(format: TexelFormat) -> impl Iterator<Item = Channel> {
    let widths = format.widths().into_iter().take_while(|&width| width != 0);
    (0..).zip(widths).scan(0, move |end, (index, width)| {
        let shift = std::mem::replace(end, *end + usize::from(width));
        let is_alpha = format.kind == ChannelKind::Srgb && index == 3;
        let kind = if is_alpha { ChannelKind::Unorm } else { format.kind };
        Some(Channel { index, shift, width: width.into(), kind })
    })
}

impl Channel {
    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    /// A float of 10 or 11 bits is an `f16` without its sign and its lowest bits. Returns how many
    /// low bits it lacks.
    fn missing_bits(self) -> u32 {
        15_u32.saturating_sub(self.width)
    }

    #[inline]
    fn unpack(self, bits: u32) -> u32 {
        let signed = (bits << (32 - self.width)) as i32 >> (32 - self.width);
        let value = match self.kind {
            ChannelKind::Uint => return bits,
            ChannelKind::Sint => return signed as u32,
            ChannelKind::Float if self.width == 32 => return bits,
            ChannelKind::Float => from_half(bits << self.missing_bits()),
            ChannelKind::Unorm => bits as f32 / self.mask() as f32,
            ChannelKind::Snorm => (signed as f32 / (self.mask() >> 1) as f32).max(-1.0),
            ChannelKind::Uscaled => bits as f32,
            ChannelKind::Sscaled => signed as f32,
            ChannelKind::Srgb => match f64::from(bits) / f64::from(self.mask()) {
                dark @ ..=0.04045 => (dark / 12.92) as f32,
                light => ((light + 0.055) / 1.055).powf(2.4) as f32,
            },
        };
        value.to_bits()
    }

    fn pack(self, component: u32) -> u32 {
        let float = f32::from_bits(component);
        let (value, most) = (f64::from(float), f64::from(self.mask()));
        let most_signed = f64::from(self.mask() >> 1);
        let (scaled, is_signed) = match self.kind {
            ChannelKind::Float if self.width == 32 => return component,
            ChannelKind::Float if self.width == 16 => return to_half(float),
            ChannelKind::Float if float < 0.0 => return 0,
            ChannelKind::Float => return to_half(float.abs()) >> self.missing_bits(),
            ChannelKind::Uint => (component.into(), false),
            ChannelKind::Sint => ((component as i32).into(), true),
            ChannelKind::Unorm => (value * most, false),
            ChannelKind::Snorm => (value.clamp(-1.0, 1.0) * most_signed, true),
            ChannelKind::Uscaled => (value, false),
            ChannelKind::Sscaled => (value, true),
            ChannelKind::Srgb if value <= 0.003_130_8 => (12.92 * value * most, false),
            ChannelKind::Srgb => ((1.055 * value.powf(1.0 / 2.4) - 0.055) * most, false),
        };
        let (least, most) = if is_signed { (-most_signed - 1.0, most_signed) } else { (0.0, most) };
        // A NaN becomes zero.
        scaled.clamp(least, most).round_ties_even() as i64 as u32
    }
}
