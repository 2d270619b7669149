//! Where a program, library or object file for the host keeps its GPU code.
//!
//! HIP and clang's OpenMP have sections of their own. GCC has none, so all data is searched.

use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHN_XINDEX, SHT_PROGBITS};

use super::{BITCODE_MAGIC, Container, Scan, Task, bundle};
use crate::elf::Frame;
use crate::error::{ErrorKind, Result};
use crate::input::Input;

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
        let Some((first, _)) = frame.sections.first() else {
            let loaded: Vec<_> = frame.segments_of_type(PT_LOAD).map(|(_, data)| *data).collect();
            frame.ensure_apart(&loaded, "the segments")?;
            self.tasks.extend(loaded.into_iter().rev().map(|it| Task::Search(it, Container::Data)));
            return Ok(());
        };
        let mut sections: Vec<_> = frame.sections.iter().collect();
        frame.ensure_apart(&sections.iter().map(|it| it.1).collect::<Vec<_>>(), "the sections")?;
        let index = Some(frame.header.e_shstrndx.into()).filter(|&index| index != SHN_XINDEX);
        let names =
            sections.get(index.unwrap_or(first.sh_link) as usize).map_or(&[][..], |it| it.1.bytes);
        sections.sort_by_key(|(_, data)| std::cmp::Reverse(data.start));
        for &(ref section, data) in sections {
            let name = names.get(section.sh_name..).unwrap_or_default();
            if name.starts_with(b".hip_fatbin\0") {
                self.tasks.push(Task::Bundles(data));
            } else if name.starts_with(b".llvm.offloading") {
                self.offload_images(data);
            } else if name.starts_with(b".gnu.offload_lto_") {
                self.intermediate = true;
            } else if name.starts_with(bundle::MAGIC) {
                // A bundled object file has a section for each entry.
                self.intermediate |= data.bytes.starts_with(BITCODE_MAGIC);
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
