//! The part of an access's address that all its lanes share, for compiled code.

use super::buffer::Buffer;
use super::bus::Bus;
use super::spec::{AccessSpec, Addressing};
use crate::state::Wave;

/// The address that an offset of zero refers to, and the range of valid offsets.
#[derive(Clone, Copy)]
pub(crate) struct Base {
    pub(crate) origin: u64,
    /// The number of bytes that a lane may access from `origin` on.
    pub(crate) limit: u32,
}

impl Base {
    /// The base of an access to private memory, if its scalar offset is a whole number of words.
    /// The origin is the start of a layer.
    #[inline]
    pub(crate) fn private(wave: &Wave, spec: &AccessSpec, bus: &Bus<'_>) -> Option<Self> {
        let shift = match spec.addressing {
            Addressing::Scratch => spec.soffset(wave),
            _ => Buffer::read(wave, spec)
                .private_shift(&AccessSpec { offset: 0, dword: 0, ..*spec }, bus.private)?,
        };
        let log2 = wave.size().lanes().ilog2();
        let limit = ((bus.private.size() >> log2) as u32 & !3).checked_sub(shift)?;
        let origin = bus.private.span().start + (u64::from(shift) << log2);
        shift.is_multiple_of(4).then_some(Self { origin, limit })
    }

    /// The base of an access to a raw buffer.
    #[inline]
    pub(crate) fn raw(wave: &Wave, spec: &AccessSpec) -> Option<Self> {
        Buffer::read(wave, spec).raw().map(|(origin, limit)| Self { origin, limit })
    }

    /// Whether the access currently looks like one to private memory, judging by its addressing and
    /// its buffer resource.
    pub(crate) fn seems_private(wave: &Wave, spec: &AccessSpec) -> bool {
        spec.addressing == Addressing::Scratch || Buffer::read(wave, spec).adds_lane()
    }
}
