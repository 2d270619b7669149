//! What a program or library registers: its images, and the entries that name what is in them.
//!
//! Everything borrowed from it is `'static` only until it is unregistered.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use offlane_report::file_holding;

use super::Image;
use crate::error::{Error, Result};
use crate::source::Name;

const ENTRY_VERSION: u16 = 1;
const OPENMP: u16 = 1;

const INDIRECT: u32 = 0x8;
const REQUIRES: u32 = 0x10;
const VIRTUAL_TABLE: u32 = 0x20;
pub(crate) const UNIFIED_SHARED_MEMORY: u64 = 0x8;

#[repr(C)]
struct Bounds {
    start: *const u8,
    end: *const u8,
}

/// `__tgt_device_image`.
#[repr(C)]
struct RawImage {
    bytes: Bounds,
    _entries: Bounds,
}

/// `__tgt_bin_desc`.
#[repr(C)]
pub(crate) struct Descriptor {
    image_count: u32,
    images: *const RawImage,
    entries: Bounds,
}

/// An entry since clang 20.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    zero: u64,
    version: u16,
    language: u16,
    flags: u32,
    address: usize,
    name: usize,
    size: usize,
    data: u64,
    auxiliary: usize,
}

/// An entry from clang 19.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OldEntry {
    address: usize,
    name: usize,
    size: usize,
    flags: u32,
    data: u32,
}

/// A `declare target` variable or, for `link`, the pointer that stands for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    pub(crate) symbol: &'static str,
    pub(crate) name: Name,
    pub(crate) host: usize,
    pub(crate) size: usize,
}

/// A program or library with offload code.
pub(crate) struct Module {
    /// The address of its descriptor.
    pub(crate) key: usize,
    /// Its file name.
    pub(crate) file: String,
    pub(crate) is_program: bool,
    /// The image for this CPU or, if there is none, the machines that the module has images for.
    pub(crate) image: Result<Image, Vec<u16>>,
    /// The symbol of each kernel, by the address that stands for its region.
    pub(crate) kernels: foldhash::HashMap<usize, &'static str>,
    pub(crate) variables: Vec<Variable>,
    /// The first bytes of `indirect` functions, and tables of virtual ones. The image's symbol is
    /// a pointer to its own version.
    pub(crate) indirect: Vec<Variable>,
    pub(crate) requires_unified_memory: bool,
}

impl Bounds {
    /// # Safety
    /// It spans bytes that stay as they are for as long as the result is used.
    unsafe fn get(&self) -> &'static [u8] {
        match self.end.addr().saturating_sub(self.start.addr()) {
            0 => &[],
            // SAFETY: passed on to the caller.
            length => unsafe { std::slice::from_raw_parts(self.start, length) },
        }
    }
}

impl Module {
    /// # Safety
    /// The compiler made `descriptor`, and the result is not used once that has been unloaded.
    pub(crate) unsafe fn read(descriptor: &Descriptor, earlier: &[Arc<Self>]) -> Result<Self> {
        let key = std::ptr::from_ref(descriptor).addr();
        let path = file_holding(key);
        let file = path.as_ref().and_then(|path| path.file_name());
        let file = file.map_or("the program".into(), |name| name.to_string_lossy().into_owned());
        // SAFETY: the caller vouches for the descriptor, and so for all that it points to.
        let (entries, images, program) = unsafe {
            let images = (0..descriptor.image_count as usize)
                .map(|index| (*descriptor.images.add(index)).bytes.get());
            (descriptor.entries.get(), images, libc::getauxval(libc::AT_PHDR) as usize)
        };
        let entries = parse_entries(entries)?;
        let mut module = Self {
            key,
            is_program: path == file_holding(program),
            image: Image::choose(&images.collect::<Vec<_>>(), earlier)
                .map_err(|reason| Error::BadImage { file: file.clone(), reason })?,
            file,
            kernels: Default::default(),
            variables: Vec::new(),
            indirect: Vec::new(),
            requires_unified_memory: false,
        };
        for Entry { flags, address: host, name, size, data, .. } in entries {
            if flags & REQUIRES != 0 {
                module.requires_unified_memory |= data & UNIFIED_SHARED_MEMORY != 0;
                continue;
            }
            let name = std::ptr::with_exposed_provenance::<c_char>(name);
            // SAFETY: as above.
            let symbol = unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default();
            let variable = Variable { symbol, name: Name::bare(name), host, size };
            match (size, flags & (INDIRECT | VIRTUAL_TABLE)) {
                (0, _) => _ = module.kernels.insert(host, symbol),
                (_, 0) => module.variables.push(variable),
                (_, INDIRECT) => module.indirect.push(Variable { size: 1, ..variable }),
                _ => module.indirect.push(variable),
            }
        }
        // Each file that uses an inline or a template variable has an entry for it.
        for list in [&mut module.variables, &mut module.indirect] {
            list.sort_unstable_by_key(|variable| variable.host);
            list.dedup_by_key(|variable| variable.host);
        }
        Ok(module)
    }

    /// The image, or the error for a region that has none to run from.
    pub(crate) fn image(&self) -> Result<&Image> {
        use goblin::elf::header::{EM_AMDGPU, machine_to_str};
        const REBUILD: &str = "build it with -fopenmp-targets=x86_64-pc-linux-gnu";
        self.image.as_ref().map_err(|machines| Error::NoImage {
            file: self.file.clone(),
            advice: match machines.first() {
                _ if machines.contains(&EM_AMDGPU) => {
                    "but one for an AMD GPU; run it with `offlane run --gpu`".into()
                }
                Some(&machine) => format!("but one for {}; {REBUILD}", machine_to_str(machine)),
                None => format!("or any other ELF machine; {REBUILD}"),
            },
        })
    }
}

fn parse_entries(table: &[u8]) -> Result<Vec<Entry>> {
    let old =
        table.chunks_exact(size_of::<OldEntry>()).map(bytemuck::pod_read_unaligned::<OldEntry>);
    // A new entry starts with zero, and so does an old one for `requires`.
    if old.clone().next().is_none_or(|it| it.address != 0 || (it.size, it.flags) == (0, REQUIRES)) {
        let renew = |OldEntry { address, name, size, flags, data }| Entry {
            flags,
            address,
            name,
            size,
            data: data.into(),
            ..Entry::default()
        };
        return Ok(old.map(renew).collect());
    }
    let mut entries = Vec::new();
    for bytes in table.chunks(size_of::<Entry>()) {
        // An unknown version may well be shorter.
        let mut entry = Entry::default();
        bytemuck::bytes_of_mut(&mut entry)[..bytes.len()].copy_from_slice(bytes);
        if entry.version != ENTRY_VERSION {
            let (found, known) = (entry.version.into(), ENTRY_VERSION.into());
            return Err(Error::UnknownAbi { what: "table of offload entries", found, known });
        }
        entries.extend((entry.language == OPENMP).then_some(entry));
    }
    Ok(entries)
}

#[test]
fn an_old_table_that_starts_with_a_requirement_is_not_taken_for_a_new_one() {
    // Read as a new entry, this name would be version 1 of OpenMP.
    let old = OldEntry { address: 0, name: 0x1_0001, size: 0, flags: REQUIRES, data: 8 };
    let entries = parse_entries(bytemuck::cast_slice(&[old; 7])).unwrap();
    assert_eq!(entries.iter().map(|entry| entry.data).collect::<Vec<_>>(), [8; 7]);
}
