//! The part of an access's address that all its lanes share, for compiled code.

use super::buffer::Buffer;
use super::bus::Bus;
use super::spec::{AccessSpec, Addressing};
use crate::state::Wave;

/// Where a lane's offset of zero leads, if the instruction's own offset is zero too.
#[derive(Clone, Copy)]
pub(crate) struct Base {
    pub(crate) origin: u64,
    /// The bytes that a lane has from there on.
    pub(crate) limit: u32,
}

impl Base {
    /// For an access to private memory whose scalar offset is a whole number of words. The origin is that of a layer.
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

    /// For an access to a buffer that is plain bytes.
    #[inline]
    pub(crate) fn raw(wave: &Wave, spec: &AccessSpec) -> Option<Self> {
        Buffer::read(wave, spec).raw().map(|(origin, limit)| Self { origin, limit })
    }

    /// Whether the resource that the access names is, for now, of the kind that private memory has.
    pub(crate) fn seems_private(wave: &Wave, spec: &AccessSpec) -> bool {
        spec.addressing == Addressing::Scratch || Buffer::read(wave, spec).adds_lane()
    }
}
