//! Where a program, library or object file for the host keeps its GPU code.
//!
//! HIP and clang's OpenMP have sections of their own. GCC has none, so all data is searched.

use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHN_XINDEX, SHT_PROGBITS};

use super::{BITCODE_MAGIC, Container, SPIRV_MAGIC, Scan, Task, bundle};
use crate::elf::Frame;
use crate::error::{ErrorKind, Result};
use crate::input::Input;

const HIP_SECTION: &[u8] = b".hip_fatbin\0";
const OPENMP_SECTION: &[u8] = b".llvm.offloading";
/// It lists the target regions, and does not hold their code.
const GCC_SECTION: &[u8] = b".gnu.offload_funcs\0";

fn section_names<'a>(frame: &Frame<'a>) -> &'a [u8] {
    let index = Some(frame.header.e_shstrndx.into()).filter(|&index| index != SHN_XINDEX);
    let index = index.or_else(|| Some(frame.sections.first()?.0.sh_link));
    index.and_then(|index| frame.sections.get(index as usize)).map_or(&[], |it| it.1.bytes)
}

/// Whether a host's file has a section for HIP, OpenMP or OpenACC. It reads only the headers.
pub fn has_offload_section(bytes: &[u8]) -> bool {
    has_section(bytes, &[HIP_SECTION, OPENMP_SECTION, GCC_SECTION])
}

/// Likewise for OpenMP and OpenACC alone, whose regions run on the host if no GPU suits them.
pub fn has_directive_section(bytes: &[u8]) -> bool {
    has_section(bytes, &[OPENMP_SECTION, GCC_SECTION])
}

fn has_section(bytes: &[u8], wanted: &[&[u8]]) -> bool {
    Frame::parse(Input::new(bytes)).is_ok_and(|frame| {
        let names = section_names(&frame);
        let mut names = frame.sections.iter().filter_map(|it| names.get(it.0.sh_name..));
        names.any(|name| wanted.iter().any(|it| name.starts_with(it)))
    })
}

impl<'a> Scan<'a> {
    pub(super) fn host(&mut self, file: Input<'a>) -> Result<()> {
        let frame = match Frame::parse(file) {
            // The tables of a 32-bit or big-endian host are not read.
            Err(error) if error.kind() == ErrorKind::Foreign => {
                self.tasks.push(Task::Search(file, Container::Data));
                return Ok(());
            }
            frame => frame?,
        };
        if frame.sections.is_empty() {
            let loaded: Vec<_> = frame.segments_of_type(PT_LOAD).map(|(_, data)| *data).collect();
            frame.ensure_apart(&loaded, "the segments")?;
            self.tasks.extend(loaded.into_iter().rev().map(|it| Task::Search(it, Container::Data)));
            return Ok(());
        }
        let mut sections: Vec<_> = frame.sections.iter().collect();
        frame.ensure_apart(&sections.iter().map(|it| it.1).collect::<Vec<_>>(), "the sections")?;
        let names = section_names(&frame);
        sections.sort_by_key(|(_, data)| std::cmp::Reverse(data.start));
        for &(ref section, data) in sections {
            let name = names.get(section.sh_name..).unwrap_or_default();
            if name.starts_with(HIP_SECTION) {
                self.tasks.push(Task::Bundles(data));
            } else if name.starts_with(OPENMP_SECTION) {
                self.offload_images(data);
            } else if name.starts_with(b".gnu.offload_lto_") {
                self.intermediate = true;
            } else if name.starts_with(bundle::MAGIC) {
                // A bundled object file has a section for each entry.
                self.intermediate |= data.bytes.starts_with(BITCODE_MAGIC);
                self.spirv |= data.bytes.starts_with(SPIRV_MAGIC);
                self.tasks.push(Task::Search(data, Container::Bundle));
            } else if section.sh_type == SHT_PROGBITS
                && section.is_alloc()
                && !section.is_executable()
            {
                self.tasks.push(Task::Search(data, Container::Data));
            }
        }
        Ok(())
    }
}
