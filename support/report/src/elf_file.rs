//! Owning the bytes of an ELF file, together with the debug information that borrows from them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use addr2line::gimli::{EndianSlice, LittleEndian};
use memmap2::Mmap;
use object::{Object, ObjectSection};

use crate::debug_info::DebugInfo;
use crate::file_cache::FileCache;

pub(crate) type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The bytes of one file. If they are not an ELF file, it has no sections.
pub(crate) struct Sections {
    elf: Box<dyn AsRef<[u8]> + Send + Sync>,
    /// The debug sections that `elf` holds in compressed form.
    inflated: HashMap<String, Vec<u8>>,
}

impl Sections {
    fn new(elf: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let file = object::File::parse(elf.as_ref()).ok();
        let inflated = file.iter().flat_map(|it| it.sections()).filter_map(|section| {
            let name = section.name().ok().filter(|name| name.starts_with(".debug_"))?;
            let Ok(Cow::Owned(bytes)) = section.uncompressed_data() else { return None };
            Some((name.into(), bytes))
        });
        let inflated = inflated.collect();
        Self { elf: Box::new(elf), inflated }
    }

    #[allow(unsafe_code)]
    pub(crate) fn open(path: &Path) -> Option<Self> {
        // Opening anything but a regular file could block.
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        // SAFETY: linkers replace a program and its debug files, and do not change them in place.
        Some(Self::new(unsafe { Mmap::map(&file) }.ok()?))
    }

    pub(crate) fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse((*self.elf).as_ref()).ok()
    }

    /// The section called `name`, which is empty if it is missing. `file` comes from [`Self::parse`].
    pub(crate) fn get<'a>(&'a self, file: Option<&object::File<'a>>, name: &str) -> Reader<'a> {
        let inflated = self.inflated.get(name).map(Vec::as_slice);
        let bytes = inflated.or_else(|| file?.section_by_name(name)?.data().ok());
        Reader::new(bytes.unwrap_or_default(), LittleEndian)
    }
}

/// An ELF file, and the files that hold its split DWARF.
pub(crate) struct Files {
    pub(crate) main: Sections,
    /// The `.dwp` file beside it.
    pub(crate) package: Option<Sections>,
    /// The `.dwo` files that have been needed so far, as a list that can grow while it is borrowed.
    split_units: OnceLock<Box<SplitUnit>>,
}

struct SplitUnit {
    sections: Sections,
    next: OnceLock<Box<SplitUnit>>,
}

impl Files {
    /// Opens a `.dwo` file, and keeps it for as long as the main file.
    pub(crate) fn open_split_unit(&self, path: &Path) -> Option<&Sections> {
        let unit = SplitUnit { sections: Sections::open(path)?, next: OnceLock::new() };
        let mut end = &self.split_units;
        while let Some(earlier) = end.get() {
            end = &earlier.next;
        }
        Some(&end.get_or_init(|| Box::new(unit)).sections)
    }
}

self_cell::self_cell!(
    struct Parsed {
        owner: Files,
        #[not_covariant]
        dependent: DebugInfo,
    }
);

/// An ELF file and the indexes that have been built for it. Keep it for as long as it may be queried.
pub struct ElfFile(Parsed);

impl ElfFile {
    /// If the bytes are not an ELF file, every query finds nothing.
    #[cfg(feature = "findings")]
    pub fn new(elf: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::of(Sections::new(elf), None)
    }

    fn open(path: &Path) -> Self {
        let main = Sections::open(path).unwrap_or_else(|| Sections::new([]));
        Self::of(main, Sections::open(&path.with_added_extension("dwp")))
    }

    fn of(main: Sections, package: Option<Sections>) -> Self {
        let files = Files { main, package, split_units: OnceLock::new() };
        Self(Parsed::new(files, |files| DebugInfo::new(files)))
    }

    /// Lends the file's debug information to `work`.
    pub fn read<T>(&self, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        self.0.with_dependent(|_, info| work(info))
    }
}

impl DebugInfo<'_> {
    /// Lends the debug information of the file at `path` to `work`. If the file cannot be read, every
    /// query finds nothing.
    pub fn of_file<T>(path: &Path, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        static FILES: FileCache<ElfFile> = FileCache::new();
        FILES.with(path, || ElfFile::open(path), |file| file.read(work))
    }
}
