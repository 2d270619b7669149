//! What an image's undefined symbols say about its kernels, and putting our own functions in their place.

use std::mem::offset_of;

use goblin::elf::Elf;
use goblin::elf::section_header::SHN_ABS;
use goblin::elf::sym::STV_HIDDEN;
use goblin::elf64::sym::Sym;

use crate::bindings;

/// The functions with which a kernel learns how many threads its team has.
const THREAD_QUERIES: [&str; 6] = [
    "omp_get_thread_num",
    "omp_get_num_threads",
    "omp_get_max_threads",
    "omp_get_thread_limit",
    "omp_get_team_size",
    "omp_get_ancestor_thread_num",
];

/// The functions that are known to touch no file, besides libm's, by the starts of their names.
const WITHOUT_FILES: &str = "__kmpc_ __tgt_ omp_ llvm_omp_ malloc calloc realloc aligned_alloc _Zn _Zd memcpy memmove \
    memset memcmp bcmp strlen strcmp __atomic_ __stack_chk_fail __cxa_atexit __cxa_finalize __cxa_guard_ \
    __cxa_begin_catch __gxx_personality_ _Unwind_Resume _ZSt9terminatev __gmon_start__ _ITM_";

/// The functions that take a descriptor, which may be the host's, by the starts of their names.
const WITH_DESCRIPTOR: &str = "read write pread pwrite __read __pread dprintf vdprintf __dprintf fdopen send recv \
    __recv lseek fstat fsync fdatasync ftruncate flock fcntl ioctl dup poll select openat mmap syscall";

#[derive(Default)]
pub(crate) struct Imports {
    /// Whether a kernel may ask how many threads its team has.
    pub(crate) counts_threads: bool,
    /// Whether a kernel may print, or use files in some other way.
    pub(crate) uses_files: bool,
    /// Whether a kernel may name a file by its descriptor.
    pub(crate) uses_descriptors: bool,
    /// The offset in the file of each symbol that we define, with its place among [`bindings::NAMES`].
    bound: Vec<(usize, usize)>,
}

impl Imports {
    pub(super) fn of(elf: &Elf<'_>) -> Self {
        let needs = elf.verneed.iter().flatten();
        let libm = needs.filter(|need| elf.dynstrtab.get_at(need.vn_file) == Some("libm.so.6"));
        let libm: Vec<_> =
            libm.flat_map(|need| Vec::from_iter(need.iter().map(|it| it.vna_other))).collect();
        let table = elf.dynamic.as_ref().map_or(0, |dynamic| dynamic.info.symtab);
        let mut imports = Self::default();
        for (index, symbol) in
            elf.dynsyms.iter().enumerate().skip(1).filter(|(_, it)| it.st_shndx == 0)
        {
            let name = elf.dynstrtab.get_at(symbol.st_name).unwrap_or_default();
            let version = elf.versym.as_ref().and_then(|versions| versions.get_at(index));
            let needs_no_file = name == "free"
                || WITHOUT_FILES.split(' ').any(|start| name.starts_with(start))
                || version.is_some_and(|it| libm.contains(&it.version()));
            imports.uses_files |= !needs_no_file;
            imports.uses_descriptors |=
                WITH_DESCRIPTOR.split(' ').any(|start| name.starts_with(start));
            imports.counts_threads |= THREAD_QUERIES.contains(&name);
            let place = bindings::NAMES.iter().position(|it| *it == name);
            imports.bound.extend(place.map(|place| (table + index * size_of::<Sym>(), place)));
        }
        imports
    }

    pub(crate) fn needs_bindings(&self) -> bool {
        !self.bound.is_empty()
    }

    /// Makes each of those symbols in `file` a hidden and absolute one, which the linker takes as it is.
    pub(super) fn bind(&self, file: &mut [u8], addresses: &[u64]) {
        for &(symbol, place) in &self.bound {
            let mut write = |field: usize, value: &[u8]| {
                file[symbol + field..][..value.len()].copy_from_slice(value);
            };
            write(offset_of!(Sym, st_other), &[STV_HIDDEN]);
            write(offset_of!(Sym, st_shndx), &(SHN_ABS as u16).to_le_bytes());
            write(offset_of!(Sym, st_value), &addresses[place].to_le_bytes());
        }
    }
}
