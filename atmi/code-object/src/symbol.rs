//! The symbols of a code object: the dynamic table in its own order, then what only `.symtab` has.

use std::collections::HashSet;

use goblin::elf::dynamic::{DT_HASH, DT_STRTAB, DT_SYMTAB};
use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{self, Sym, Symtab};

use crate::CodeObject;
use crate::elf::{CONTEXT, Frame};
use crate::error::{ErrorKind, Result};
use crate::input::Input;
use crate::load::Image;

const ENTRY_SIZE: u64 = 24;
const STT_AMDGPU_HSA_KERNEL: u8 = 10;

/// The names of symbols may overlap in the file. Their total length is limited to this many times
/// the file's size.
const MAX_NAME_SHARING: u64 = 16;

/// A named thing in a code object.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, still mangled.
    pub name: &'a str,
    /// What it is.
    pub kind: SymbolKind,
    /// Where it lies in the image; before linking, in its section.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Whether a loader shows it to the host and to other code objects.
    pub exported: bool,
    /// Whether only its visibility keeps it from being exported, as with a global of OpenCL C.
    pub hidden: bool,
    /// Whether it may be defined twice, or not at all.
    pub weak: bool,
    /// Whether kernels may write it.
    pub writable: bool,
    /// What the file holds from the symbol to the end of its section.
    pub(crate) contents: Input<'a>,
}

/// The kinds of [`Symbol`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A kernel's [`Descriptor`](crate::Descriptor).
    Kernel,
    /// Instructions: a kernel's body, or a function that kernels call.
    Function,
    /// Data.
    Variable,
    /// Something that the host or another code object must define.
    Undefined,
    /// A number that does not move with the image.
    Absolute,
    /// A label, a section or the like.
    Other,
}

/// The machine code of a kernel or function.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Function<'a> {
    /// Its name, still mangled.
    pub name: &'a str,
    /// The address of its first instruction.
    pub address: u64,
    /// Its instructions.
    pub code: &'a [u8],
}

impl std::fmt::Debug for Symbol<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, kind, address, size, .. } = self;
        write!(f, "{kind:?} {name:?} of {size} bytes at {address:#x}")
    }
}

/// All symbols, and how many of them are dynamic. Neither counts the null symbol.
pub(crate) fn parse<'a>(frame: &Frame<'a>, image: &Image<'a>) -> Result<(Vec<Symbol<'a>>, usize)> {
    let mut reader = Reader { frame, image, name_bytes: frame.file.len() * MAX_NAME_SHARING };
    let mut symbols = match reader.section(SHT_DYNSYM)? {
        Some(symbols) => symbols,
        None => reader.without_sections()?,
    };
    let dynamic = symbols.len();
    let known: HashSet<_> = symbols.iter().map(|it| (it.name, it.address)).collect();
    let rest = reader.section(SHT_SYMTAB)?.unwrap_or_default().into_iter();
    let is_linked = !image.segments.is_empty();
    symbols.extend(
        rest.filter(|it| !it.name.is_empty() && !known.contains(&(it.name, it.address)))
            .map(|it| Symbol { exported: it.exported && !is_linked, ..it }),
    );
    Ok((symbols, dynamic))
}

struct Reader<'r, 'a> {
    frame: &'r Frame<'a>,
    image: &'r Image<'a>,
    /// How many more bytes of names may be read.
    name_bytes: u64,
}

impl<'a> Reader<'_, 'a> {
    fn section(&mut self, kind: u32) -> Result<Option<Vec<Symbol<'a>>>> {
        let Some((header, table)) = self.frame.sections_of_type(kind).next() else {
            return Ok(None);
        };
        let names = self.frame.sections.get(header.sh_link as usize);
        let (_, names) = names.ok_or_else(|| table.damaged("a table of symbols has no names"))?;
        self.table(*table, *names).map(Some)
    }

    /// Follows the dynamic section, which is all that `--strip-sections` leaves.
    fn without_sections(&mut self) -> Result<Vec<Symbol<'a>>> {
        let (Some(table), Some(names), Some(hashes)) = (
            self.image.table(DT_SYMTAB, "the table of symbols")?,
            self.image.table(DT_STRTAB, "the table of names")?,
            self.image.table(DT_HASH, "the hash table")?,
        ) else {
            return Ok(Vec::new());
        };
        let count = hashes.number(4, 4, "the hash table")?;
        self.table(table.part(0, count * ENTRY_SIZE, "the table of symbols")?, names)
    }

    fn table(&mut self, table: Input<'a>, names: Input<'a>) -> Result<Vec<Symbol<'a>>> {
        let entries = Symtab::parse(table.bytes, 0, (table.len() / ENTRY_SIZE) as usize, CONTEXT);
        let entries = entries.map_err(|error| table.damaged(error))?;
        (entries.iter().zip(0..).skip(1))
            .map(|(entry, index)| {
                let name =
                    self.name(names.after(entry.st_name as u64), table.after(index * ENTRY_SIZE))?;
                Ok(self.symbol(&entry, name))
            })
            .collect()
    }

    fn name(&mut self, text: Input<'a>, entry: Input<'a>) -> Result<&'a str> {
        let name = std::ffi::CStr::from_bytes_until_nul(text.bytes).ok();
        let name = name.and_then(|name| name.to_str().ok());
        let name = name.ok_or_else(|| entry.damaged("this symbol's name is not text"))?;
        self.name_bytes = self.name_bytes.checked_sub(name.len() as u64).ok_or_else(|| {
            let message = format_args!("the symbols' names pass {MAX_NAME_SHARING} times the file");
            entry.error(ErrorKind::Limit, message)
        })?;
        Ok(name)
    }

    fn symbol(&self, entry: &Sym, name: &'a str) -> Symbol<'a> {
        let kind = match (entry.st_shndx as u32, entry.st_type()) {
            (SHN_UNDEF, _) => SymbolKind::Undefined,
            (SHN_ABS, _) => SymbolKind::Absolute,
            (_, STT_AMDGPU_HSA_KERNEL) => SymbolKind::Kernel,
            (_, sym::STT_OBJECT | sym::STT_NOTYPE) if name.ends_with(".kd") => SymbolKind::Kernel,
            (_, sym::STT_FUNC) => SymbolKind::Function,
            (_, sym::STT_OBJECT | sym::STT_COMMON) => SymbolKind::Variable,
            _ => SymbolKind::Other,
        };
        let address = entry.st_value;
        let nothing = self.frame.file.after(u64::MAX);
        // Objcopy renumbers sections without telling the dynamic symbols.
        let section = self.frame.sections.get(entry.st_shndx).filter(|(it, _)| {
            let holds_it = it.is_alloc() && address.wrapping_sub(it.sh_addr) < it.sh_size;
            holds_it || self.image.segments.is_empty()
        });
        let (contents, writable) = match section {
            Some((section, contents)) => {
                (contents.after(address.wrapping_sub(section.sh_addr)), section.is_writable())
            }
            None => (
                self.image.contents_at(address).unwrap_or(nothing),
                self.image.segment_at(address).is_some_and(|segment| segment.writable),
            ),
        };
        Symbol {
            name,
            kind,
            address,
            size: entry.st_size,
            exported: entry.st_bind() != sym::STB_LOCAL,
            hidden: entry.st_visibility() == sym::STV_HIDDEN,
            weak: entry.st_bind() == sym::STB_WEAK,
            writable,
            contents,
        }
    }
}

impl<'a> CodeObject<'a> {
    /// The code of every kernel and function, in the order of the file. No byte is in two.
    pub fn functions(&self) -> Vec<Function<'a>> {
        // In version 2, a kernel's symbol covers its descriptor and then its code.
        let has_header = |it: &Symbol<'_>| it.kind == SymbolKind::Kernel && self.version() == 2;
        let mut symbols: Vec<_> = self
            .symbols()
            .iter()
            .filter(|it| it.kind == SymbolKind::Function || has_header(it))
            .collect();
        symbols.sort_by_key(|it| it.contents.start);
        symbols.dedup_by_key(|it| it.contents.start);
        let ends = symbols.iter().skip(1).map(|next| next.contents.start).chain([u64::MAX]);
        (symbols.iter().zip(ends))
            .map(|(it, end)| {
                // Assembly often leaves the size out.
                let declared = if it.size == 0 { u64::MAX } else { it.size };
                let size = declared.min(end - it.contents.start).min(it.contents.len());
                let header = if has_header(it) { crate::descriptor::V2_SIZE.min(size) } else { 0 };
                let code = &it.contents.bytes[header as usize..size as usize];
                Function { name: it.name, address: it.address.wrapping_add(header), code }
            })
            .collect()
    }
}
