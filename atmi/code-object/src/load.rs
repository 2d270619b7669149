//! Segments and relocations: all that it takes to lay a code object out in memory.
//!
//! Addresses count from the start of the image, which is the object's address zero.

use goblin::elf::dynamic::{DT_NULL, DT_RELA, DT_RELASZ};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD};
use goblin::elf::reloc::RelocSection;

use crate::elf::{CONTEXT, Frame};
use crate::error::{ErrorKind, Result};
use crate::input::{Input, little_endian};
use crate::{CodeObject, SymbolKind};

/// The largest image that is accepted. No GPU has this much memory, and sums of such addresses
/// cannot overflow.
const MAX_IMAGE_SIZE: u64 = 1 << 40;

/// A part of a code object that is loaded.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Segment<'a> {
    /// Where it starts in the image.
    pub address: u64,
    /// Its size in memory. What `bytes` does not fill is zero.
    pub size: u64,
    /// Its contents.
    pub bytes: &'a [u8],
    /// Where `bytes` lies in the code object.
    pub offset: u64,
    /// Whether kernels may write it.
    pub writable: bool,
    /// Whether it holds instructions.
    pub executable: bool,
}

/// A place in the image that depends on where the image, or a symbol, lies.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Relocation {
    /// The place.
    pub address: u64,
    /// The value of one of the `R_AMDGPU_` constants.
    pub kind: u32,
    /// An index into [`CodeObject::symbols`].
    pub symbol: Option<usize>,
    /// What is added to the address of the symbol, or of the image.
    pub addend: i64,
}

/// A code object cannot be laid out in memory.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum LoadError {
    #[error("this code object is not linked; link it with `ld.lld -shared`, or compile without -c")]
    Unlinked,
    #[error("the image needs {needed} bytes, but was given {given}")]
    TooSmall { needed: u64, given: usize },
    #[error("the code object uses `{name}`, which nothing defines")]
    Undefined { name: String },
    #[error("the relocation at {address:#x} has type {kind}, which only a linker can apply")]
    UnknownRelocation { address: u64, kind: u32 },
    #[error("the relocation at {address:#x} lies outside the image; the code object is damaged")]
    StrayRelocation { address: u64 },
}

/// The loaded segments, in the order of their addresses.
pub(crate) struct Image<'a> {
    pub(crate) segments: Vec<Segment<'a>>,
    file: Input<'a>,
    dynamic: Option<Input<'a>>,
}

impl<'a> Image<'a> {
    pub(crate) fn parse(frame: &Frame<'a>) -> Result<Self> {
        let mut segments = Vec::new();
        let mut end = 0;
        for (header, contents) in frame.segments_of_type(PT_LOAD) {
            let (address, size) = (header.p_vaddr, header.p_memsz);
            if address < end || size < contents.len() {
                let message = format_args!("the segment at {address:#x} overlaps or overflows");
                return Err(contents.damaged(message));
            }
            end = address.saturating_add(size);
            if end > MAX_IMAGE_SIZE {
                let message = format_args!("a segment ends at {end:#x}, past the limit of 1 TiB");
                return Err(contents.error(ErrorKind::Limit, message));
            }
            segments.push(Segment {
                address,
                size,
                bytes: contents.bytes,
                offset: contents.start - frame.file.start,
                writable: header.is_write(),
                executable: header.is_executable(),
            });
        }
        let dynamic = frame.segments_of_type(PT_DYNAMIC).next().map(|(_, contents)| *contents);
        Ok(Self { segments, file: frame.file, dynamic })
    }

    pub(crate) fn segment_at(&self, address: u64) -> Option<&Segment<'a>> {
        let after = self.segments.partition_point(|segment| segment.address <= address);
        self.segments[..after].last().filter(|segment| address - segment.address < segment.size)
    }

    /// What the file holds from `address` to the end of its segment.
    pub(crate) fn contents_at(&self, address: u64) -> Option<Input<'a>> {
        let segment = self.segment_at(address)?;
        let contents = Input { bytes: segment.bytes, start: self.file.start + segment.offset };
        Some(contents.after(address - segment.address))
    }

    /// The value of `tag` in the dynamic section.
    pub(crate) fn dynamic(&self, tag: u64) -> Option<u64> {
        let entries = self.dynamic?.bytes.chunks_exact(16);
        let entries = entries.map(|entry| (little_endian(&entry[..8]), little_endian(&entry[8..])));
        entries.take_while(|entry| entry.0 != DT_NULL).find(|entry| entry.0 == tag).map(|it| it.1)
    }

    /// The table that `tag` points to, and all that follows it in its segment.
    pub(crate) fn table(&self, tag: u64, what: &str) -> Result<Option<Input<'a>>> {
        let (Some(dynamic), Some(address)) = (self.dynamic, self.dynamic(tag)) else {
            return Ok(None);
        };
        let stray = || dynamic.damaged(format_args!("{what} at {address:#x} lies in no segment"));
        self.contents_at(address).map(Some).ok_or_else(stray)
    }

    /// The dynamic relocations, which may name the first `symbols` symbols.
    pub(crate) fn relocations(&self, symbols: usize) -> Result<Vec<Relocation>> {
        let what = "the table of relocations";
        let size = self.dynamic(DT_RELASZ).unwrap_or(0);
        let Some(table) = self.table(DT_RELA, what)?.filter(|_| size > 0) else {
            return Ok(Vec::new());
        };
        let table = table.part(0, size, what)?;
        let entries = RelocSection::parse(table.bytes, 0, table.bytes.len(), true, CONTEXT);
        (entries.map_err(|error| table.damaged(error))?.iter())
            .map(|entry| {
                if entry.r_sym > symbols {
                    let message = format_args!("there is no symbol {} to relocate", entry.r_sym);
                    return Err(table.damaged(message));
                }
                Ok(Relocation {
                    address: entry.r_offset,
                    kind: entry.r_type,
                    symbol: entry.r_sym.checked_sub(1),
                    addend: entry.r_addend.unwrap_or(0),
                })
            })
            .collect()
    }
}

impl CodeObject<'_> {
    /// The bytes of memory that [`load`](Self::load) needs.
    pub fn image_size(&self) -> u64 {
        self.segments().last().map_or(0, |segment| segment.address + segment.size)
    }

    /// Copies the segments into `image` and relocates them, for a GPU that sees it at `base`.
    ///
    /// `image` must be all zero, so that untouched pages can stay so, and `base` should be a
    /// multiple of 4,096. `resolve` gives the addresses of undefined symbols.
    pub fn load(
        &self,
        image: &mut [u8],
        base: u64,
        mut resolve: impl FnMut(&str) -> Option<u64>,
    ) -> std::result::Result<(), LoadError> {
        if self.segments().is_empty() {
            return Err(LoadError::Unlinked);
        }
        let (needed, given) = (self.image_size(), image.len());
        let image =
            image.get_mut(..needed as usize).ok_or(LoadError::TooSmall { needed, given })?;
        for segment in self.segments() {
            image[segment.address as usize..][..segment.bytes.len()].copy_from_slice(segment.bytes);
        }
        for &Relocation { address, kind, symbol, addend } in self.relocations() {
            let symbol = match symbol.map(|index| &self.symbols()[index]) {
                None => 0,
                Some(it) if it.kind == SymbolKind::Undefined => resolve(it.name)
                    .or(it.weak.then_some(0))
                    .ok_or_else(|| LoadError::Undefined { name: it.name.into() })?,
                Some(it) if it.kind == SymbolKind::Absolute => it.address,
                Some(it) => base.wrapping_add(it.address),
            };
            let absolute = symbol.wrapping_add_signed(addend);
            let relative = absolute.wrapping_sub(base.wrapping_add(address));
            let (value, size) = match kind {
                R_NONE => continue,
                R_ABS32_LO | R_ABS32 => (absolute, 4),
                R_ABS32_HI => (absolute >> 32, 4),
                R_ABS64 => (absolute, 8),
                R_REL32_LO | R_REL32 => (relative, 4),
                R_REL32_HI => (relative >> 32, 4),
                R_REL64 => (relative, 8),
                R_RELATIVE64 => (base.wrapping_add_signed(addend), 8),
                _ => return Err(LoadError::UnknownRelocation { address, kind }),
            };
            let place = image.get_mut(address as usize..).and_then(|rest| rest.get_mut(..size));
            (place.ok_or(LoadError::StrayRelocation { address })?)
                .copy_from_slice(&value.to_le_bytes()[..size]);
        }
        Ok(())
    }
}

const R_NONE: u32 = 0;
const R_ABS32_LO: u32 = 1;
const R_ABS32_HI: u32 = 2;
const R_ABS64: u32 = 3;
const R_REL32: u32 = 4;
const R_REL64: u32 = 5;
const R_ABS32: u32 = 6;
const R_REL32_LO: u32 = 10;
const R_REL32_HI: u32 = 11;
const R_RELATIVE64: u32 = 13;
