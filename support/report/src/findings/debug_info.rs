//! Functions, lines and names from the symbols and DWARF of an ELF file in memory.
//!
//! Addresses are the file's own. What is missing or damaged is left out. Each part is read and indexed
//! when it is first needed, so later questions cost the same in a file of any size.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, AttributeValue, EndianSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::declarations::{Declarations, Declared, Element};
use super::user_code::tidy_path;
use crate::file_cache::FileCache;
use crate::symbolise::LOOK_BACK;
use crate::{Frame, demangle};

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// What a program or a code object says about its source.
pub struct DebugInfo<'a> {
    file: Option<object::File<'a>>,
    dwarf: Option<Arc<gimli::Dwarf<Reader<'a>>>>,
    context: Option<Context<Reader<'a>>>,
    /// In the order of their starts.
    functions: OnceCell<Vec<Symbol<'a>>>,
    variables: OnceCell<Vec<Symbol<'a>>>,
    /// For each unit that has been asked, the entries of its functions by their start.
    entries: RefCell<HashMap<gimli::UnitSectionOffset, HashMap<u64, UnitOffset>>>,
    declarations: OnceCell<Declarations<'a>>,
}

/// A frame in the debug information's own words, which takes no copying or demangling.
#[derive(Clone, Copy, Debug)]
pub struct Position<'a> {
    /// Within one function that has a symbol, it tells that and each inlined call from the others.
    pub copy: usize,
    /// The mangled name.
    pub function: Option<&'a str>,
    /// The file, as the compiler has named it, and the line.
    pub place: Option<(&'a str, u32)>,
}

type Symbol<'a> = (Range<u64>, &'a str);

struct Bytes {
    elf: Box<dyn AsRef<[u8]> + Send>,
    /// The debug sections that `elf` has compressed.
    inflated: HashMap<String, Vec<u8>>,
}

self_cell::self_cell!(
    struct Parsed {
        owner: Bytes,
        #[not_covariant]
        dependent: DebugInfo,
    }
);

/// An ELF file, with all that has been read of it. Keep it for as long as there may be questions.
pub struct ElfFile(Parsed);

impl ElfFile {
    /// Bytes that are no ELF file know nothing.
    pub fn new(elf: impl AsRef<[u8]> + Send + 'static) -> Self {
        let file = object::File::parse(elf.as_ref()).ok();
        let inflated = file.iter().flat_map(|it| it.sections()).filter_map(|section| {
            let name = section.name().ok().filter(|name| name.starts_with(".debug_"))?;
            let Ok(Cow::Owned(bytes)) = section.uncompressed_data() else { return None };
            Some((name.into(), bytes))
        });
        let inflated = inflated.collect();
        Self(Parsed::new(Bytes { elf: Box::new(elf), inflated }, |it| DebugInfo::new(it)))
    }

    /// Lends its debug information to `work`.
    pub fn read<T>(&self, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        self.0.with_dependent(|_, info| work(info))
    }
}

impl<'a> DebugInfo<'a> {
    /// Lends what the file at `path` has to `work`. A file that cannot be read knows nothing.
    pub fn of_file<T>(path: &Path, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        static FILES: FileCache<ElfFile> = FileCache::new();
        let open = || ElfFile::new(std::fs::read(path).unwrap_or_default());
        FILES.with(path, open, |file| file.read(work))
    }

    fn new(Bytes { elf, inflated }: &'a Bytes) -> Self {
        let file = object::File::parse((**elf).as_ref()).ok();
        let section = |name: &str| match inflated.get(name) {
            Some(bytes) => Some(&bytes[..]),
            None => file.as_ref()?.section_by_name(name)?.data().ok(),
        };
        let dwarf = gimli::Dwarf::load(|id| {
            Ok::<_, ()>(Reader::new(section(id.name()).unwrap_or_default(), LittleEndian))
        });
        let dwarf = dwarf.ok().map(Arc::new);
        let context = dwarf.clone().and_then(|dwarf| Context::from_arc_dwarf(dwarf).ok());
        let (functions, variables, entries, declarations) = Default::default();
        Self { file, dwarf, context, functions, variables, entries, declarations }
    }

    /// The frames at the instruction at `address`, innermost first. There is at least one.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let symbol = self.symbol(address, SymbolKind::Text);
        let start = symbol.as_ref().map_or(address, |(_, start)| *start);
        let mut frames = self.described(address);
        if frames.first().is_some_and(|it| it.line.is_none()) {
            // It was merged from several lines, and the code before it is the best guess.
            let earlier = (start.max(address.saturating_sub(LOOK_BACK))..address).rev();
            let is_located = |it: &Vec<Frame>| it.first().is_some_and(|it| it.line.is_some());
            frames = earlier.map(|it| self.described(it)).find(is_located).unwrap_or(frames);
        }
        let mut outermost = frames.pop().unwrap_or_default();
        outermost.function = symbol.map(|(name, _)| name).or(outermost.function);
        frames.push(outermost);
        frames.iter_mut().for_each(|frame| frame.address = address);
        frames
    }

    /// What the debug information says of the instruction at `address`, innermost first.
    pub fn positions(&self, address: u64) -> Vec<Position<'_>> {
        let found = self.context.as_ref().map(|it| it.find_frames(address).skip_all_loads());
        let Some(Ok(mut found)) = found else { return Vec::new() };
        let positions = std::iter::from_fn(|| found.next().ok()?).map(|frame| Position {
            copy: frame.dw_die_offset.map_or(0, |it| it.0),
            function: frame.function.and_then(|it| str::from_utf8(it.name.slice()).ok()),
            place: frame.location.and_then(|it| it.file.zip(it.line.filter(|&line| line > 0))),
        });
        positions.collect()
    }

    /// The variable that holds `address`, and where it starts.
    pub fn variable(&self, address: u64) -> Option<(String, u64)> {
        self.symbol(address, SymbolKind::Data)
    }

    /// Every variable that has a symbol: its bytes, and its name as the linker has it.
    pub fn variables(&self) -> Vec<(Range<u64>, String)> {
        let variables = self.symbols(SymbolKind::Data).iter();
        variables.map(|(bytes, name)| (bytes.clone(), (*name).into())).collect()
    }

    /// The size in bytes of every array, local or global, whose length is fixed and whose elements are
    /// no pointers. It reads all units.
    pub fn arrays(&self) -> HashMap<Declared, u64> {
        self.declarations().map(Declarations::arrays).unwrap_or_default()
    }

    /// The element of what is reached from `variable` through `members`, with the member of it that lies
    /// `offset` bytes after element zero. It reads all units.
    pub fn element(&self, variable: &Declared, members: &[&str], offset: u64) -> Option<Element> {
        self.declarations()?.element(variable, members, offset)
    }

    fn declarations(&self) -> Option<&Declarations<'a>> {
        let dwarf = self.dwarf.as_ref()?;
        Some(self.declarations.get_or_init(|| Declarations::new(dwarf.clone())))
    }

    /// The names of the parameters of the function that starts at `address`, in their order.
    pub fn parameters(&self, address: u64) -> Vec<Option<String>> {
        let unit =
            self.context.as_ref().and_then(|it| it.find_dwarf_and_unit(address).skip_all_loads());
        let names = unit.and_then(|unit| {
            let mut entries = self.entries.borrow_mut();
            let entries = entries.entry(unit.header.offset()).or_insert_with(|| functions(unit));
            parameters(unit, *entries.get(&address)?).ok()
        });
        names.unwrap_or_default()
    }

    /// The function that holds `address`, by its symbol alone.
    pub fn function(&self, address: u64) -> Option<String> {
        self.symbol(address, SymbolKind::Text).map(|(name, _)| name)
    }

    fn symbol(&self, address: u64, kind: SymbolKind) -> Option<(String, u64)> {
        let symbols = self.symbols(kind);
        let before = &symbols[..symbols.partition_point(|(bytes, _)| bytes.start <= address)];
        let (bytes, name) = before.last().filter(|(bytes, _)| bytes.contains(&address))?;
        Some((readable(name), bytes.start))
    }

    /// Of those with one start, only the largest.
    fn symbols(&self, kind: SymbolKind) -> &[Symbol<'a>] {
        let sorted = if kind == SymbolKind::Text { &self.functions } else { &self.variables };
        sorted.get_or_init(|| {
            let all = self.file.iter().flat_map(|it| it.symbols().chain(it.dynamic_symbols()));
            let sized = all.filter(|it| it.kind() == kind && it.size() > 0).filter_map(|it| {
                Some((it.address()..it.address().checked_add(it.size())?, it.name().ok()?))
            });
            let mut symbols = Vec::from_iter(sized);
            symbols.sort_by_key(|(bytes, _)| (bytes.start, std::cmp::Reverse(bytes.end)));
            symbols.dedup_by_key(|(bytes, _)| bytes.start);
            symbols
        })
    }

    fn described(&self, address: u64) -> Vec<Frame> {
        let found = self.context.as_ref().map(|it| it.find_frames(address).skip_all_loads());
        let Some(Ok(mut found)) = found else { return Vec::new() };
        let frames = std::iter::from_fn(|| found.next().ok()?).map(|frame| {
            let location = frame.location.as_ref();
            Frame {
                function: frame.function.and_then(|it| Some(readable(&it.raw_name().ok()?))),
                file: location.and_then(|it| it.file).map(tidy_path),
                line: location.and_then(|it| it.line).filter(|&line| line > 0),
                column: location.and_then(|it| it.column).filter(|&column| column > 0),
                ..Frame::default()
            }
        });
        frames.collect()
    }
}

fn readable(name: &str) -> String {
    demangle(name).unwrap_or_else(|| name.into())
}

fn functions(unit: gimli::UnitRef<'_, Reader<'_>>) -> HashMap<u64, UnitOffset> {
    let (mut entries, mut functions) = (unit.entries(), HashMap::new());
    while let Ok(Some(entry)) = entries.next_dfs() {
        let start = entry.attr_value(gimli::DW_AT_low_pc).map(|it| unit.attr_address(it));
        if let (gimli::DW_TAG_subprogram, Some(Ok(Some(start)))) = (entry.tag(), start) {
            functions.entry(start).or_insert(entry.offset());
        }
    }
    functions
}

fn parameters(
    unit: gimli::UnitRef<'_, Reader<'_>>,
    function: UnitOffset,
) -> gimli::Result<Vec<Option<String>>> {
    let (mut tree, mut names) = (unit.entries_tree(Some(function))?, Vec::new());
    let mut children = tree.root()?.children();
    while let Some(child) = children.next()? {
        let entry = child.entry();
        if entry.tag() == gimli::DW_TAG_formal_parameter {
            let name = match entry.attr_value(gimli::DW_AT_abstract_origin) {
                Some(AttributeValue::UnitRef(it)) => unit.entry(it)?.attr_value(gimli::DW_AT_name),
                _ => entry.attr_value(gimli::DW_AT_name),
            };
            let name = name.and_then(|it| unit.attr_string(it).ok());
            names.push(name.map(|it| it.to_string_lossy().into()));
        }
    }
    Ok(names)
}
