//! Reading a program or library that the dynamic linker has mapped.
//!
//! The dynamic linker trusts these tables, so they are trusted here. An [`Object`] is used only during
//! a call from the dynamic linker, whose lock keeps every object mapped.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};
use core::iter::successors;
use core::ptr::NonNull;
use core::slice;

use crate::process::Process;
use crate::system::{self, PAGE};

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_RPATH: usize = 15;
const DT_JMPREL: usize = 23;
const DT_RUNPATH: usize = 29;
const DT_FLAGS: usize = 30;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DF_STATIC_TLS: usize = 0x10;

const PT_LOAD: u32 = 1;
const PT_TLS: u32 = 7;
const PF_X: u32 = 1;
const PF_W: u32 = 2;
const PF_R: u32 = 4;

const STT_FUNC: u8 = 2;
const R_X86_64_TPOFF64: u32 = 18;
const VERSYM_HIDDEN: u16 = 0x8000;

/// The public start of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: Option<Object>,
    previous: Option<Object>,
}

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    memory_size: usize,
    alignment: usize,
}

/// `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    name: u32,
    kind_and_visibility: [u8; 2],
    section: u16,
    value: usize,
    size: usize,
}

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    address: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// The name of a symbol, and the address that it is to have.
pub(crate) type Definition = (&'static [u8], usize);

/// A program or library in this process.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Object(NonNull<LinkMap>);

impl Object {
    fn map(self) -> &'static LinkMap {
        // SAFETY: only the dynamic linker makes an `Object`.
        unsafe { self.0.as_ref() }
    }

    /// As the dynamic linker has it. The program's is empty.
    pub(crate) fn path(self) -> &'static [u8] {
        // SAFETY: a link map always has a name.
        unsafe { CStr::from_ptr(self.map().name) }.to_bytes()
    }

    pub(crate) fn is_program(self) -> bool {
        self.path().is_empty()
    }

    /// The first object of its namespace, which is nearly always the program.
    pub(crate) fn first(self) -> Self {
        successors(Some(self), |it| it.map().previous).last().unwrap_or(self)
    }

    /// Every object of its namespace.
    pub(crate) fn all(self) -> impl Iterator<Item = Self> + Clone {
        successors(Some(self.first()), |it| it.map().next)
    }

    fn tagged(self, tag: usize) -> impl Iterator<Item = usize> {
        let table = self.map().dynamic;
        // SAFETY: the table, if there is one, ends with a tag of zero.
        let entries = (0..).map_while(move |index| unsafe { table.wrapping_add(index).as_ref() });
        entries.take_while(|it| it[0] != 0).filter(move |it| it[0] == tag).map(|it| it[1])
    }

    fn table<T>(self, tag: usize) -> Option<*mut T> {
        let (address, bias) = (self.tagged(tag).next()?, self.map().bias);
        // The dynamic linker has added the bias, unless the entry is read-only.
        Some(if address < bias { address.wrapping_add(bias) } else { address } as *mut T)
    }

    /// Turns offsets in its table of strings into strings.
    fn strings(self) -> impl Fn(usize) -> &'static [u8] {
        let table = self.table::<c_char>(DT_STRTAB);
        // SAFETY: the offsets come from the object's own tables.
        move |offset| table.map_or(&[], |it| unsafe { CStr::from_ptr(it.add(offset)) }.to_bytes())
    }

    /// The names of the libraries that it links.
    pub(crate) fn needs(self) -> impl Iterator<Item = &'static [u8]> {
        self.tagged(DT_NEEDED).map(self.strings())
    }

    /// Its RPATH and its RUNPATH.
    pub(crate) fn search_paths(self) -> impl Iterator<Item = &'static [u8]> {
        self.tagged(DT_RPATH).chain(self.tagged(DT_RUNPATH)).map(self.strings())
    }

    fn segments(self) -> &'static [Segment] {
        let bias = self.map().bias;
        let (address, count) = match Process::current() {
            Some(process) if self.is_program() => process.program_headers,
            // A library's first page holds its headers, unless it was linked for another address.
            _ if bias != 0 && system::is_mapped(bias) => {
                // SAFETY: the page is mapped.
                let page = unsafe { &*(bias as *const [u8; PAGE]) };
                let field = |at: usize| usize::from(u16::from_le_bytes([page[at], page[at + 1]]));
                let (offset, count) = (field(32), field(56));
                let is_there = page.starts_with(b"\x7fELF")
                    && page[34..40] == [0; 6]
                    && offset + count * size_of::<Segment>() <= PAGE;
                (bias + offset, if is_there { count } else { 0 })
            }
            _ => (0, 0),
        };
        // SAFETY: the kernel, or the object's own header, says that they are there.
        if count == 0 { &[] } else { unsafe { slice::from_raw_parts(address as _, count) } }
    }

    fn contents(self, segment: &Segment) -> &'static [u8] {
        let start = self.map().bias.wrapping_add(segment.address);
        // SAFETY: callers pass only segments that are loaded and readable.
        unsafe { slice::from_raw_parts(start as *const u8, segment.file_size) }
    }

    /// The segments that hold its constants and, `with_variables`, its initialised variables.
    pub(crate) fn data(self, with_variables: bool) -> impl Iterator<Item = &'static [u8]> {
        let is_wanted = move |it: &&Segment| {
            // Older linkers put the headers, the code and the constants in one segment.
            let has_data = it.flags & PF_X == 0 || it.offset == 0;
            let is_readable = it.kind == PT_LOAD && it.flags & PF_R != 0;
            is_readable && has_data && (with_variables || it.flags & PF_W == 0)
        };
        self.segments().iter().filter(is_wanted).map(move |it| self.contents(it))
    }

    /// The bytes of its thread-local variables, with their alignment.
    pub(crate) fn tls_size(self) -> usize {
        let segment = self.segments().iter().find(|it| it.kind == PT_TLS);
        segment.map_or(0, |it| it.memory_size + it.alignment)
    }

    /// Whether it reaches thread-local variables by the initial-exec model.
    pub(crate) fn uses_static_tls(self) -> bool {
        self.is_program() || self.tagged(DT_FLAGS).any(|flags| flags & DF_STATIC_TLS != 0)
    }

    /// The names of the variables that it reaches by that model.
    pub(crate) fn static_tls_names(self) -> impl Iterator<Item = &'static [u8]> {
        let relative = self.tagged(DT_RELACOUNT).next().unwrap_or(0);
        let (others, string) =
            (self.relocations(DT_RELA, DT_RELASZ).iter().skip(relative), self.strings());
        others
            .filter(|it: &&Relocation| it.kind == R_X86_64_TPOFF64 && it.symbol != 0)
            .filter_map(move |it| Some(string(self.symbol(it.symbol)?.name as usize)))
    }

    /// The table that has the tag `table`, and whose size has the tag `size`.
    fn relocations(self, table: usize, size: usize) -> &'static [Relocation] {
        let count = self.tagged(size).next().unwrap_or(0) / size_of::<Relocation>();
        // SAFETY: the table has that size.
        self.table(table).map_or(&[], |it| unsafe { slice::from_raw_parts(it, count) })
    }

    fn symbol(self, index: u32) -> Option<&'static Symbol> {
        // SAFETY: the indices come from the object's own tables.
        self.table::<Symbol>(DT_SYMTAB).map(|it| unsafe { &*it.add(index as usize) })
    }

    /// The number of symbols that no GNU hash table covers. The undefined symbols are among them.
    fn unhashed(self) -> u32 {
        let table = self.table::<u32>(DT_GNU_HASH).or_else(|| self.table(DT_HASH));
        // SAFETY: both kinds of table have that count as their second word.
        table.map_or(0, |it| unsafe { *it.add(1) })
    }

    /// Whether it imports any of `names` from another object.
    pub(crate) fn imports(self, names: &[&[u8]]) -> bool {
        let string = self.strings();
        // The hash table of an object that exports nothing counts no symbols, so its calls are looked at too.
        let called = self.relocations(DT_JMPREL, DT_PLTRELSZ).iter().map(|it| it.symbol);
        let mut symbols = (1..self.unhashed()).chain(called).filter_map(|index| self.symbol(index));
        symbols.any(|it| it.section == 0 && names.contains(&string(it.name as usize)))
    }

    /// The index of the default version of `name`, if this object defines it.
    fn find(self, name: &[u8]) -> Option<u32> {
        let (string, versions) = (self.strings(), self.table::<u16>(DT_VERSYM));
        let is_match = |&index: &u32| {
            // SAFETY: that table has an entry for each symbol.
            let version = versions.map_or(0, |it| unsafe { *it.add(index as usize) });
            let is_named = |it: &Symbol| it.section != 0 && string(it.name as usize) == name;
            version & VERSYM_HIDDEN == 0 && self.symbol(index).is_some_and(is_named)
        };
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            return (1..self.unhashed()).find(is_match);
        };
        // SAFETY: it is read only where the table's own counts and indices lead.
        let word = |index: u32| unsafe { *table.add(index as usize) };
        let (bucket_count, unhashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let hash =
            name.iter().fold(5381_u32, |sum, &it| sum.wrapping_mul(33).wrapping_add(it.into()));
        let first = Some(word(buckets + hash.checked_rem(bucket_count)?)).filter(|&it| it != 0);
        // The lowest bit of an entry marks the end of its chain.
        let entry = |index: u32| word(buckets + bucket_count + index - unhashed);
        let chain = successors(first, |&index| (entry(index) & 1 == 0).then_some(index + 1));
        chain.filter(|&index| entry(index) | 1 == hash | 1).find(is_match)
    }

    /// The names of the functions that it exports, if it has a GNU hash table.
    pub(crate) fn functions(self) -> impl Iterator<Item = &'static [u8]> {
        // SAFETY: it is read only where the table's own counts and indices lead.
        let word = |table: *mut u32, index: u32| unsafe { *table.add(index as usize) };
        let end = self.table::<u32>(DT_GNU_HASH).and_then(|table| {
            let (count, buckets) = (word(table, 0), 4 + 2 * word(table, 2));
            let last_chain =
                (0..count).map(|it| word(table, buckets + it)).max().filter(|&it| it != 0)?;
            (last_chain..).find(|it| word(table, buckets + count + it - self.unhashed()) & 1 != 0)
        });
        let symbols =
            (self.unhashed()..=end.unwrap_or(0)).filter_map(move |index| self.symbol(index));
        let is_function =
            |it: &&Symbol| it.section != 0 && it.kind_and_visibility[0] & 0xf == STT_FUNC;
        symbols.filter(is_function).map(|it| it.name as usize).map(self.strings())
    }

    pub(crate) fn defines(self, name: &[u8]) -> bool {
        self.find(name).is_some()
    }

    pub(crate) fn address_of(self, name: &[u8]) -> Option<usize> {
        Some(self.map().bias.wrapping_add(self.symbol(self.find(name)?)?.value))
    }

    /// Gives each name another address, by changing this process's copy of the symbol table. Unlike
    /// `la_symbind`, that also affects callers that use no PLT, such as all Rust code.
    ///
    /// # Safety
    ///
    /// None of the object's code may have run, and each address must be a valid replacement for the
    /// symbol that it is named for.
    pub(crate) unsafe fn redefine(
        self,
        definitions: impl Iterator<Item = Definition>,
    ) -> Option<()> {
        let table = self.table::<Symbol>(DT_SYMTAB)?;
        let mut loaded = self.segments().iter().filter(|it| it.kind == PT_LOAD);
        let segment = loaded.find(|it| self.contents(it).as_ptr_range().contains(&(table as _)))?;
        let (start, length) = (self.contents(segment).as_ptr() as usize, segment.file_size);
        let bit = |flag, protection| if segment.flags & flag == 0 { 0 } else { protection };
        // SAFETY: no code runs from the segment meanwhile, and the caller vouches for the addresses.
        unsafe {
            system::protect(start, length, 1 | 2)?;
            for (name, address) in definitions {
                if let Some(index) = self.find(name) {
                    (*table.add(index as usize)).value = address.wrapping_sub(self.map().bias);
                }
            }
            system::protect(start, length, bit(PF_R, 1) | bit(PF_W, 2) | bit(PF_X, 4)).map(drop)
        }
    }
}
