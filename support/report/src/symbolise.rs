//! From the addresses of another process to functions and source lines.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::{Elf, ProgramHeader};

use crate::file_cache::FileCache;
use crate::{AddressSpace, Frame, demangle};

/// Linkers put the program headers at the start of the file, well within this many bytes.
const HEADER_BYTES: u64 = 16 << 10;

/// How many bytes back a line is looked for, when the compiler has given an instruction none.
pub(crate) const LOOK_BACK: u64 = 512;

/// The frames at `addresses`, innermost first, with inlined functions spelled out.
///
/// Each address must lie inside an instruction: subtract one from a return address.
pub fn symbolise(space: &AddressSpace, addresses: &[u64]) -> Vec<Frame> {
    static MODULES: FileCache<Option<Module>> = FileCache::new();
    // The addresses in each file, by their place in the list and their offset in the file.
    let mut files = HashMap::<PathBuf, Vec<(usize, u64)>>::new();
    let mut frames = Vec::new();
    for (index, &address) in addresses.iter().enumerate() {
        let mapping = space.find(address);
        let module = mapping.map(|it| it.module_name());
        frames.push(vec![Frame { address, module, ..Frame::default() }]);
        if let Some(mapping) = mapping
            && let Some(path) = space.source(mapping)
            && let Some(offset) =
                (address - mapping.addresses.start).checked_add(mapping.file_offset)
        {
            files.entry(path).or_default().push((index, offset));
        }
    }
    for (path, offsets) in files {
        let describe = |module: &Option<Module>| {
            for (index, offset) in offsets {
                let found = module.as_ref().and_then(|it| it.frames_at(offset, &frames[index][0]));
                found.into_iter().for_each(|found| frames[index] = found);
            }
        };
        MODULES.with(&path, || Module::open(&path), describe);
    }
    frames.concat()
}

/// Rust's older names look like those of C++, so the library that knows both goes first.
fn readable(name: &str) -> String {
    let readable = addr2line::demangle_auto(name.into(), None);
    demangle(&readable).unwrap_or_else(|| readable.into())
}

struct Module {
    segments: Vec<ProgramHeader>,
    debug_info: Loader,
}

impl Module {
    fn open(path: &Path) -> Option<Self> {
        let mut start = Vec::new();
        File::open(path).ok()?.take(HEADER_BYTES).read_to_end(&mut start).ok()?;
        let header = Elf::parse_header(&start).ok()?;
        let layout = Ctx::new(Container::Big, Endian::Little);
        let segments =
            ProgramHeader::parse(&start, header.e_phoff as usize, header.e_phnum.into(), layout);
        Some(Self { segments: segments.ok()?, debug_info: Loader::new(path).ok()? })
    }

    fn frames_at(&self, file_offset: u64, bare: &Frame) -> Option<Vec<Frame>> {
        let address =
            self.segments.iter().filter(|it| it.p_type == PT_LOAD).find_map(|segment| {
                let within = file_offset
                    .checked_sub(segment.p_offset)
                    .filter(|&it| it < segment.p_filesz)?;
                segment.p_vaddr.checked_add(within)
            })?;
        let mut frames = Vec::new();
        if let Ok(mut found) = self.debug_info.find_frames(self.located(address)) {
            while let Ok(Some(frame)) = found.next() {
                let location = frame.location.as_ref();
                frames.push(Frame {
                    function: frame
                        .function
                        .and_then(|name| Some(readable(&name.raw_name().ok()?))),
                    file: location.and_then(|it| it.file).map(String::from),
                    line: location.and_then(|it| it.line),
                    column: location.and_then(|it| it.column).filter(|&column| column > 0),
                    ..bare.clone()
                });
            }
        }
        // The outermost frame is the one with a symbol, which has the full path where line tables
        // have only the last part.
        let mut outermost = frames.pop().unwrap_or_else(|| bare.clone());
        if let Some(symbol) = self.debug_info.find_symbol(address) {
            outermost.function = Some(readable(symbol));
        }
        frames.push(outermost);
        Some(frames)
    }

    /// For an instruction that was merged from several lines, the code before it is the best guess.
    fn located(&self, address: u64) -> u64 {
        let line = |at: u64| Some(self.debug_info.find_location(at).ok()??.line);
        let symbol = self.debug_info.find_symbol(address);
        let earlier = (address.saturating_sub(LOOK_BACK)..=address).rev();
        let mut described = earlier
            .take_while(|&at| line(at).is_some() && self.debug_info.find_symbol(at) == symbol);
        described.find(|&at| line(at).flatten().is_some()).unwrap_or(address)
    }
}

#[test]
fn finds_a_function_of_this_process() {
    let space = AddressSpace::of_this_process();
    let frames = symbolise(&space, &[symbolise as *const () as u64, 8]);
    let [.., found, unknown] = &frames[..] else { panic!("{frames:?}") };
    assert_eq!(found.function.as_deref(), Some("offlane_report::symbolise::symbolise"));
    assert!(found.file.as_ref().unwrap().ends_with("symbolise.rs") && found.line.is_some());
    assert_eq!(unknown, &Frame { address: 8, ..Frame::default() });
}
