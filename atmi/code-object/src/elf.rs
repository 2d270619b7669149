//! The outline of an ELF file: its header, and its tables of segments and sections.
//!
//! Every table, and every range in one, is checked here before goblin reads it, so that an error
//! can give its offset.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::{self, Header};
use goblin::elf::section_header::{SHT_NOBITS, SHT_NULL};
use goblin::elf::{Elf, ProgramHeader, SectionHeader};

use crate::error::{ErrorKind, Result};
use crate::input::Input;

pub(crate) const MAGIC: &[u8] = header::ELFMAG;
pub(crate) const EM_AMDGPU: u16 = 224;
pub(crate) const CONTEXT: Ctx = Ctx { container: Container::Big, le: Endian::Little };

pub(crate) const FLAGS_OFFSET: u64 = 48;
const HEADER_SIZE: u64 = 64;
const SEGMENT_HEADER_SIZE: u64 = 56;
const SECTION_HEADER_SIZE: u64 = 64;

pub(crate) struct Frame<'a> {
    /// The file, up to the end of the last thing in it.
    pub(crate) file: Input<'a>,
    pub(crate) header: Header,
    pub(crate) segments: Vec<(ProgramHeader, Input<'a>)>,
    pub(crate) sections: Vec<(SectionHeader, Input<'a>)>,
}

/// Whether the ELF header at the start of `bytes` names that machine.
pub(crate) fn is_amdgpu(bytes: &[u8]) -> bool {
    bytes.get(18..20) == Some(&EM_AMDGPU.to_le_bytes())
}

pub(crate) fn header(input: Input<'_>) -> Result<Header> {
    if !input.bytes.starts_with(MAGIC) && !MAGIC.starts_with(input.bytes) {
        return Err(input.error(ErrorKind::Foreign, "this is not an ELF file"));
    }
    let bytes = input.part(0, HEADER_SIZE, "the ELF header")?.bytes;
    if (bytes[header::EI_CLASS], bytes[header::EI_DATA])
        != (header::ELFCLASS64, header::ELFDATA2LSB)
    {
        let message = "this ELF file is not 64-bit and little-endian";
        return Err(input.error(ErrorKind::Foreign, message));
    }
    Elf::parse_header(bytes).map_err(|error| input.damaged(error))
}

impl<'a> Frame<'a> {
    pub(crate) fn parse(input: Input<'a>) -> Result<Self> {
        let header = header(input)?;
        let mut end = HEADER_SIZE;
        let mut claim = |offset: u64, size: u64, what: std::fmt::Arguments<'_>| {
            // An empty part may claim to lie anywhere.
            let part = input.part(if size == 0 { 0 } else { offset }, size, what)?;
            end = end.max(part.start - input.start + size);
            Ok(part)
        };

        let count = header.e_phnum;
        let size = u64::from(count) * SEGMENT_HEADER_SIZE;
        let table = claim(header.e_phoff, size, format_args!("the table of segments"))?;
        let segments = ProgramHeader::parse(table.bytes, 0, count.into(), CONTEXT);
        let segments = (segments.map_err(|error| table.damaged(error))?.into_iter().enumerate())
            .map(|(index, it)| {
                claim(it.p_offset, it.p_filesz, format_args!("segment {index}")).map(|at| (it, at))
            })
            .collect::<Result<_>>()?;

        let count = match (header.e_shoff, header.e_shnum) {
            (0, _) => 0,
            // A count that does not fit the header is the size of the first section.
            (offset, 0) => input.number(offset.saturating_add(32), 8, "the table of sections")?,
            (_, count) => count.into(),
        };
        let size = count.saturating_mul(SECTION_HEADER_SIZE);
        let table = claim(header.e_shoff, size, format_args!("the table of sections"))?;
        let offset = if count == 0 { 0 } else { header.e_shoff as usize };
        let sections = SectionHeader::parse(input.bytes, offset, count as usize, CONTEXT);
        let sections = (sections.map_err(|error| table.damaged(error))?.into_iter().enumerate())
            .map(|(index, it)| {
                let size = if matches!(it.sh_type, SHT_NULL | SHT_NOBITS) { 0 } else { it.sh_size };
                claim(it.sh_offset, size, format_args!("section {index}")).map(|at| (it, at))
            })
            .collect::<Result<_>>()?;
        Ok(Self { file: input.part(0, end, "the file")?, header, segments, sections })
    }

    pub(crate) fn sections_of_type(
        &self,
        kind: u32,
    ) -> impl Iterator<Item = &(SectionHeader, Input<'a>)> {
        self.sections.iter().filter(move |(section, _)| section.sh_type == kind)
    }

    pub(crate) fn segments_of_type(
        &self,
        kind: u32,
    ) -> impl Iterator<Item = &(ProgramHeader, Input<'a>)> {
        self.segments.iter().filter(move |(segment, _)| segment.p_type == kind)
    }

    /// Fails if `parts` are larger together than the file. They must then overlap, and reading each
    /// would take quadratic time.
    pub(crate) fn ensure_apart(&self, parts: &[Input<'_>], what: &str) -> Result<()> {
        let mut left = self.file.len();
        for part in parts {
            let overlap = || part.damaged(format_args!("{what} overlap"));
            left = left.checked_sub(part.len()).ok_or_else(overlap)?;
        }
        Ok(())
    }
}
