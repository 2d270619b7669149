//! Functions, lines and names from the symbols and DWARF of an ELF file in memory.
//!
//! Addresses are the file's own. What is missing or damaged is left out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, AttributeValue, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::declarations::{self, Declared, Element};
use super::user_code::tidy;
use crate::symbolise::LOOK_BACK;
use crate::{Frame, demangle};

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// What a program or a code object says about its source.
pub struct DebugInfo<'a> {
    file: Option<&'a object::File<'a>>,
    dwarf: Option<Arc<gimli::Dwarf<Reader<'a>>>>,
    context: Option<Context<Reader<'a>>>,
}

impl DebugInfo<'_> {
    /// Lends what `elf` has to `work`. Reading is lazy, so ask many things in one call.
    pub fn read<T>(elf: &[u8], work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        let file = object::File::parse(elf).ok();
        let sections: HashMap<&str, Cow<'_, [u8]>> = (file.iter().flat_map(|it| it.sections()))
            .filter_map(|section| {
                let name = section.name().ok().filter(|name| name.starts_with(".debug_"))?;
                Some((name, section.uncompressed_data().ok()?))
            })
            .collect();
        let dwarf = gimli::Dwarf::load(|id| {
            Ok::<_, ()>(Reader::new(sections.get(id.name()).map_or(&[], |it| it), LittleEndian))
        });
        let dwarf = dwarf.ok().map(Arc::new);
        let context = dwarf.clone().and_then(|dwarf| Context::from_arc_dwarf(dwarf).ok());
        work(&DebugInfo { file: file.as_ref(), dwarf, context })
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

    /// The variable that holds `address`, and where it starts.
    pub fn variable(&self, address: u64) -> Option<(String, u64)> {
        self.symbol(address, SymbolKind::Data)
    }

    /// Every variable that has a symbol: its bytes, and its name as the linker has it.
    pub fn variables(&self) -> Vec<(Range<u64>, String)> {
        let symbols = self.file.into_iter().flat_map(|it| it.symbols().chain(it.dynamic_symbols()));
        let variables = symbols.filter(|it| it.kind() == SymbolKind::Data && it.size() > 0);
        let describe = |it: object::Symbol<'_, '_>| {
            Some((it.address()..it.address().checked_add(it.size())?, it.name().ok()?.into()))
        };
        variables.filter_map(describe).collect()
    }

    /// The size in bytes of every array, local or global, whose length is fixed and whose elements are
    /// no pointers. It reads all units.
    pub fn arrays(&self) -> HashMap<Declared, u64> {
        self.dwarf.as_deref().map(declarations::arrays).unwrap_or_default()
    }

    /// The element of what is reached from `variable` through `members`, with the member of it that lies
    /// `offset` bytes after element zero. It reads all units.
    pub fn element(&self, variable: &Declared, members: &[&str], offset: u64) -> Option<Element> {
        declarations::element(self.dwarf.as_deref()?, variable, members, offset)
    }

    /// The names of the parameters of the function that starts at `address`, in their order.
    pub fn parameters(&self, address: u64) -> Vec<Option<String>> {
        let unit =
            self.context.as_ref().and_then(|it| it.find_dwarf_and_unit(address).skip_all_loads());
        unit.and_then(|unit| parameters(unit, address).ok()).unwrap_or_default()
    }

    fn symbol(&self, address: u64, kind: SymbolKind) -> Option<(String, u64)> {
        let mut symbols = self.file?.symbols().chain(self.file?.dynamic_symbols());
        let symbol = symbols
            .find(|it| it.kind() == kind && address.wrapping_sub(it.address()) < it.size())?;
        Some((readable(symbol.name().ok()?), symbol.address()))
    }

    fn described(&self, address: u64) -> Vec<Frame> {
        let found = self.context.as_ref().map(|it| it.find_frames(address).skip_all_loads());
        let Some(Ok(mut found)) = found else { return Vec::new() };
        let frames = std::iter::from_fn(|| found.next().ok()?).map(|frame| {
            let location = frame.location.as_ref();
            Frame {
                function: frame.function.and_then(|it| Some(readable(&it.raw_name().ok()?))),
                file: location.and_then(|it| it.file).map(tidy),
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

fn parameters(
    unit: gimli::UnitRef<'_, Reader<'_>>,
    address: u64,
) -> gimli::Result<Vec<Option<String>>> {
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        let start = entry.attr_value(gimli::DW_AT_low_pc).map(|it| unit.attr_address(it));
        if entry.tag() != gimli::DW_TAG_subprogram || start != Some(Ok(Some(address))) {
            continue;
        }
        let (mut tree, mut names) = (unit.entries_tree(Some(entry.offset()))?, Vec::new());
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            let entry = child.entry();
            if entry.tag() == gimli::DW_TAG_formal_parameter {
                let name = match entry.attr_value(gimli::DW_AT_abstract_origin) {
                    Some(AttributeValue::UnitRef(it)) => {
                        unit.entry(it)?.attr_value(gimli::DW_AT_name)
                    }
                    _ => entry.attr_value(gimli::DW_AT_name),
                };
                let name = name.and_then(|it| unit.attr_string(it).ok());
                names.push(name.map(|it| it.to_string_lossy().into()));
            }
        }
        return Ok(names);
    }
    Ok(Vec::new())
}
