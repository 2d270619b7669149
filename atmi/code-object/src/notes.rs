//! The ELF notes that AMD's tools write. Notes of other owners are passed over.

use goblin::elf::program_header::PT_NOTE;
use goblin::elf::section_header::SHT_NOTE;

use crate::elf::Frame;
use crate::error::{ErrorKind, Result};
use crate::input::Input;

pub(crate) enum Note<'a> {
    Yaml(Input<'a>),
    MessagePack(Input<'a>),
    /// The major, minor and stepping numbers of the processor, in version 2.
    Isa([u64; 3]),
}

pub(crate) fn parse<'a>(frame: &Frame<'a>) -> Result<Vec<Note<'a>>> {
    let mut areas: Vec<_> = frame.sections_of_type(SHT_NOTE).map(|(_, area)| *area).collect();
    if areas.is_empty() {
        areas.extend(frame.segments_of_type(PT_NOTE).map(|(_, area)| *area));
    }
    frame.ensure_apart(&areas, "the notes")?;
    let mut notes = Vec::new();
    for mut area in areas {
        // Where objcopy has removed the notes, their segment is left full of zeros.
        let end = area.start
            + area.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |at| at as u64 + 1);
        while area.start < end {
            let word = |index: u64| area.number(4 * index, 4, "a note's header");
            let (owner_size, size, kind) = (word(0)?, word(1)?, word(2)?);
            let owner = area.part(12, owner_size, "a note's owner")?.bytes;
            let start = 12 + owner_size.next_multiple_of(4);
            let contents = area.part(start, size, "a note")?;
            notes.extend(understand(
                area,
                owner.strip_suffix(b"\0").unwrap_or(owner),
                kind,
                contents,
            )?);
            area = area.after(start + size.next_multiple_of(4));
        }
    }
    Ok(notes)
}

fn understand<'a>(
    note: Input<'a>,
    owner: &[u8],
    kind: u64,
    contents: Input<'a>,
) -> Result<Option<Note<'a>>> {
    let word = |index: u64| contents.number(4 * index, 4, "a version note");
    let obsolete = match (owner, kind) {
        (b"AMD", 10) => return Ok(Some(Note::Yaml(contents))),
        (b"AMDGPU", 32) => return Ok(Some(Note::MessagePack(contents))),
        (b"AMD", 3) => return Ok(Some(Note::Isa([word(1)?, word(2)?, word(3)?]))),
        (b"AMD", 1) if word(0)? < 2 => "NT_AMD_HSA_CODE_OBJECT_VERSION, saying version 1",
        (b"AMD" | b"AMDGPU", 7) => "NT_AMDGPU_HSA_RUNTIME_METADATA_V_1",
        (b"AMD" | b"AMDGPU", 8) => "NT_AMDGPU_HSA_RUNTIME_METADATA",
        _ => return Ok(None),
    };
    let message = format_args!(
        "the note of type {kind} ({obsolete}) is older than code object version 2; rebuild with a newer compiler"
    );
    Err(note.error(ErrorKind::Unsupported, message))
}
