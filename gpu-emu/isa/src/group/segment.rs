//! A group's LDS or private memory. It is an anonymous mapping, so pages take no memory until they
//! are touched.

use memmap2::{MmapMut, MmapOptions};

use crate::fault::FaultKind;

/// A mapping that is large enough is reused, unless it exceeds both this size and sixteen times
/// what the group needs.
const WORTH_KEEPING: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Segment {
    mapping: Option<MmapMut>,
    size: usize,
}

impl Segment {
    #[inline(always)]
    pub(super) fn resize(&mut self, size: usize) -> Result<(), FaultKind> {
        if size == self.size { Ok(()) } else { self.change_size(size) }
    }

    fn change_size(&mut self, size: usize) -> Result<(), FaultKind> {
        let capacity = self.mapping.as_ref().map_or(0, |mapping| mapping.len());
        if !(size..=WORTH_KEEPING.max(16 * size)).contains(&capacity) {
            *self = Self::default();
            let mapping = MmapOptions::new().len(size).no_reserve_swap().map_anon();
            self.mapping = Some(mapping.map_err(|_| FaultKind::OutOfMemory { size })?);
        }
        self.size = size;
        Ok(())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.mapping.as_ref().map_or(&[], |mapping| &mapping[..self.size])
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        self.mapping.as_mut().map_or(&mut [], |mapping| &mut mapping[..self.size])
    }
}
