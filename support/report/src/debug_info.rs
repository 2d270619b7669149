//! The symboliser: functions and source lines from the symbols and DWARF of one ELF file.
//!
//! Crash reports, the checkers, coverage and profiles all use it, for host programs and for GPU code.
//! Addresses are the file's own, as the linker assigned them. Information that is missing or damaged is
//! left out. Each index is built when it is first needed, so later queries are quick in any file.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{self, Dwarf, DwarfPackage, SectionId};
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::elf_file::{Files, Reader, Sections};
use crate::{Frame, demangle};

/// How many bytes back to look for a line, when the compiler has given an instruction none.
const LOOK_BACK: u64 = 512;

/// A symbol's addresses and its mangled name.
type Symbol<'a> = (Range<u64>, &'a str);

/// What a program or a code object says about its source.
pub struct DebugInfo<'a> {
    files: &'a Files,
    file: Option<object::File<'a>>,
    pub(crate) context: Option<Context<Reader<'a>>>,
    package: OnceCell<Option<DwarfPackage<Reader<'a>>>>,
    /// Both are sorted by address.
    functions: OnceCell<Vec<Symbol<'a>>>,
    variables: OnceCell<Vec<Symbol<'a>>>,
    #[cfg(feature = "findings")]
    pub(crate) indexes: crate::findings::Indexes<'a>,
}

impl<'a> DebugInfo<'a> {
    pub(crate) fn new(files: &'a Files) -> Self {
        let file = files.main.parse();
        let Ok(mut dwarf) = Dwarf::load(|id| {
            Ok::<_, std::convert::Infallible>(files.main.get(file.as_ref(), id.name()))
        });
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let dwarf = Arc::new(dwarf);
        Self {
            files,
            file,
            #[cfg(feature = "findings")]
            indexes: crate::findings::Indexes::new(dwarf.clone()),
            context: Context::from_arc_dwarf(dwarf).ok(),
            package: OnceCell::new(),
            functions: OnceCell::new(),
            variables: OnceCell::new(),
        }
    }

    /// The address at which the byte at `offset` in the file is loaded.
    pub(crate) fn address_of_offset(&self, offset: u64) -> Option<u64> {
        self.file.as_ref()?.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            segment.address().checked_add(offset.checked_sub(start).filter(|&it| it < size)?)
        })
    }

    /// The frames at the instruction at `address`, innermost first. There is at least one.
    pub(crate) fn locate(&self, address: u64) -> Vec<Frame> {
        let symbol = self.symbol(address, SymbolKind::Text);
        let start = symbol.as_ref().map_or(address, |(_, start)| *start);
        let frames = self.dwarf_frames(self.nearest_with_line(start, address)).map(|frame| {
            let location = frame.location.as_ref();
            Frame {
                address,
                function: frame.function.and_then(|it| Some(readable(&it.raw_name().ok()?))),
                file: location.and_then(|it| it.file).map(String::from),
                line: location.and_then(|it| it.line).filter(|&line| line > 0),
                column: location.and_then(|it| it.column).filter(|&column| column > 0),
                module: None,
            }
        });
        let mut frames = Vec::from_iter(frames);
        // A symbol has the function's full path, where line tables have only its last part.
        let mut outermost = frames.pop().unwrap_or(Frame { address, ..Frame::default() });
        outermost.function = symbol.map(|(name, _)| name).or(outermost.function);
        frames.push(outermost);
        frames
    }

    /// An instruction that was merged from several lines has none. The best guess is then the line of
    /// the code before it, in the function that begins at `start`.
    fn nearest_with_line(&self, start: u64, address: u64) -> u64 {
        let line = |at| Some(self.context.as_ref()?.find_location(at).ok()??.line);
        let earlier = (start.max(address.saturating_sub(LOOK_BACK))..=address).rev();
        let mut described = earlier.map_while(|at| Some((at, line(at)?)));
        described.find(|(_, line)| line.is_some()).map_or(address, |(at, _)| at)
    }

    /// The frames that DWARF gives for `address`, innermost first.
    pub(crate) fn dwarf_frames(
        &self,
        address: u64,
    ) -> impl Iterator<Item = addr2line::Frame<'_, Reader<'a>>> {
        let mut found = self.context.as_ref().and_then(|context| {
            let mut lookup = context.find_frames(address);
            loop {
                match lookup {
                    LookupResult::Output(frames) => return frames.ok(),
                    LookupResult::Load { load, continuation } => {
                        lookup = continuation.resume(self.split_unit(&load).map(Arc::new));
                    }
                }
            }
        });
        std::iter::from_fn(move || found.as_mut()?.next().ok()?)
    }

    /// Finds a unit that `-gsplit-dwarf` has moved to the `.dwp` file or to a `.dwo` file.
    fn split_unit(&self, load: &SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<Reader<'a>>> {
        let loader = |sections: &'a Sections| {
            let file = sections.parse();
            move |id: SectionId| {
                Ok::<_, gimli::Error>(sections.get(file.as_ref(), id.dwo_name().unwrap_or("?")))
            }
        };
        let package = self.package.get_or_init(|| {
            let empty = Reader::new(&[], gimli::LittleEndian);
            DwarfPackage::load(loader(self.files.package.as_ref()?), empty).ok()
        });
        if let Some(Ok(Some(unit))) =
            package.as_ref().map(|it| it.find_cu(load.dwo_id, &load.parent))
        {
            return Some(unit);
        }
        let path = |name: Reader<'a>| Path::new(OsStr::from_bytes(name.slice()));
        let path = load.comp_dir.map_or(Path::new(""), path).join(path(load.path?));
        let mut unit = Dwarf::load(loader(self.files.open_split_unit(&path)?)).ok()?;
        // The file may be from a later build.
        let id = unit.unit(unit.units().next().ok()??).ok()?.dwo_id;
        unit.make_dwo(&load.parent);
        (id == Some(load.dwo_id)).then_some(unit)
    }

    /// The demangled name and the start of the symbol of this kind that holds `address`.
    pub(crate) fn symbol(&self, address: u64, kind: SymbolKind) -> Option<(String, u64)> {
        let symbols = self.symbols(kind);
        let before = &symbols[..symbols.partition_point(|(bytes, _)| bytes.start <= address)];
        let (bytes, name) = before.last().filter(|(bytes, _)| bytes.contains(&address))?;
        Some((readable(name), bytes.start))
    }

    /// The functions or the variables, by address. Of several that start together, the largest is kept.
    pub(crate) fn symbols(&self, kind: SymbolKind) -> &[Symbol<'a>] {
        let is_code = kind == SymbolKind::Text;
        let sorted = if is_code { &self.functions } else { &self.variables };
        sorted.get_or_init(|| {
            let Some(file) = &self.file else { return Vec::new() };
            let all = file.symbols().chain(file.dynamic_symbols());
            let mut all =
                Vec::from_iter(all.filter(|it| it.kind() == kind && (is_code || it.size() > 0)));
            // Among a function's aliases, the exported name is the one that its callers know.
            let obscurity =
                |it: &object::Symbol<'_, '_>| is_code.then(|| (it.is_local(), it.is_weak()));
            all.sort_by_key(|it| (it.address(), Reverse(it.size()), obscurity(it)));
            all.dedup_by_key(|it| it.address());
            let mut end_of_sized = 0;
            let symbols = all.iter().filter_map(|it| {
                let end = match it.size() {
                    0 if it.address() < end_of_sized => return None,
                    // A function in assembly may have no size. It then lasts until the next one.
                    0 => {
                        let section = file.section_by_index(it.section_index()?).ok()?;
                        section.address().checked_add(section.size())?
                    }
                    size => {
                        end_of_sized = it.address().checked_add(size)?;
                        end_of_sized
                    }
                };
                Some((it.address()..end, it.name().ok()?))
            });
            symbols.collect()
        })
    }
}

/// Rust's legacy names are valid C++ names too, and are told apart by the hash that they end in.
fn readable(name: &str) -> String {
    let may_be_rust = name.starts_with("_R") || name.contains("17h");
    let as_rust = may_be_rust.then(|| addr2line::demangle(name, gimli::DW_LANG_Rust)).flatten();
    as_rust.or_else(|| demangle(name)).unwrap_or_else(|| name.into())
}
