//! The queries that the checkers, coverage and profiles make of a file's [`DebugInfo`].
//!
//! They go beyond what a crash report needs: variables, their types, and the names of parameters.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use addr2line::gimli::{self, AttributeValue, UnitOffset};
use object::SymbolKind;

use super::declarations::{Declarations, Declared, Element};
use super::user_code::tidy_path;
use crate::Frame;
use crate::debug_info::DebugInfo;
use crate::elf_file::Reader;

/// The indexes that only these queries need. Each is built at its first use.
pub(crate) struct Indexes<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    /// For each unit that has been queried, the entries of its functions by their start.
    entries: RefCell<HashMap<gimli::UnitSectionOffset, HashMap<u64, UnitOffset>>>,
    declarations: OnceCell<Declarations<'a>>,
}

impl<'a> Indexes<'a> {
    pub(crate) fn new(dwarf: Arc<gimli::Dwarf<Reader<'a>>>) -> Self {
        Self { dwarf, entries: RefCell::default(), declarations: OnceCell::new() }
    }
}

/// A frame whose names are borrowed from the debug information, and so are not copied or demangled.
#[derive(Clone, Copy, Debug)]
pub struct Position<'a> {
    /// Distinguishes a function that has a symbol, and each call that is inlined in it, from each other.
    pub copy: usize,
    /// The mangled name.
    pub function: Option<&'a str>,
    /// The file, as the compiler has named it, and the line.
    pub place: Option<(&'a str, u32)>,
}

impl<'a> DebugInfo<'a> {
    /// The frames at the instruction at `address`, innermost first. There is at least one.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let tidy = |frame: Frame| Frame { file: frame.file.as_deref().map(tidy_path), ..frame };
        self.locate(address).into_iter().map(tidy).collect()
    }

    /// What the debug information says of the instruction at `address`, innermost first.
    pub fn positions(&self, address: u64) -> Vec<Position<'_>> {
        let positions = self.dwarf_frames(address).map(|frame| Position {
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

    /// The bytes of the variable that holds `address`, and its name as the linker has it.
    pub fn sized_variable(&self, address: u64) -> Option<(Range<u64>, String)> {
        let variables = self.symbols(SymbolKind::Data);
        let before = &variables[..variables.partition_point(|(bytes, _)| bytes.start <= address)];
        let alike = before.iter().rev().take_while(|(bytes, _)| bytes.contains(&address));
        alike
            .max_by_key(|(bytes, _)| bytes.end)
            .map(|(bytes, name)| (bytes.clone(), (*name).into()))
    }

    /// Every variable that has a symbol: its bytes, and its name as the linker has it.
    pub fn variables(&self) -> Vec<(Range<u64>, String)> {
        let variables = self.symbols(SymbolKind::Data).iter();
        variables.map(|(bytes, name)| (bytes.clone(), (*name).into())).collect()
    }

    /// The size in bytes of every array, local or global, whose length is fixed and whose elements are
    /// no pointers. It reads all units.
    pub fn arrays(&self) -> HashMap<Declared, u64> {
        self.declarations().arrays()
    }

    /// Follows `members` from `variable`, and describes the elements of what that reaches. The
    /// result also names the member of an element that lies `offset` bytes after the start of
    /// element zero. It reads all units.
    pub fn element(&self, variable: &Declared, members: &[&str], offset: u64) -> Option<Element> {
        self.declarations().element(variable, members, offset)
    }

    fn declarations(&self) -> &Declarations<'a> {
        self.indexes.declarations.get_or_init(|| Declarations::new(self.indexes.dwarf.clone()))
    }

    /// The names of the parameters of the function that starts at `address`, in their order.
    pub fn parameters(&self, address: u64) -> Vec<Option<String>> {
        let unit =
            self.context.as_ref().and_then(|it| it.find_dwarf_and_unit(address).skip_all_loads());
        let names = unit.and_then(|unit| {
            let mut entries = self.indexes.entries.borrow_mut();
            let entries = entries.entry(unit.header.offset()).or_insert_with(|| functions(unit));
            parameters(unit, *entries.get(&address)?).ok()
        });
        names.unwrap_or_default()
    }

    /// The function that holds `address`, by its symbol alone.
    pub fn function(&self, address: u64) -> Option<String> {
        self.symbol(address, SymbolKind::Text).map(|(name, _)| name)
    }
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
