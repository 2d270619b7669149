//! Finding the file that an address of a process belongs to, from a copy of its `/proc/PID/maps`.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offlane_os::maps;

/// The code that a process had mapped.
#[derive(Debug, Default)]
pub struct AddressSpace {
    mappings: Vec<Mapping>,
    open_files: Vec<Arc<File>>,
}

#[derive(Debug)]
pub(crate) struct Mapping {
    pub(crate) addresses: Range<u64>,
    pub(crate) file_offset: u64,
    inode: u64,
    path: PathBuf,
    unlinked: bool,
}

impl AddressSpace {
    /// Reads the executable mappings in `maps`.
    ///
    /// `open_files` supplies code that has no path, because it was loaded from memory.
    pub fn parse(maps: &[u8], open_files: Vec<Arc<File>>) -> Self {
        let mappings = maps::parse(maps).filter_map(Mapping::of_code).collect();
        Self { mappings, open_files }
    }

    /// The code that this process has mapped now. It is empty if `/proc` cannot be read.
    pub fn of_this_process() -> Self {
        Self::parse(&maps::read_own().unwrap_or_default(), Vec::new())
    }

    /// Each file that has code here: its name, and a path by which this process can read it.
    pub fn files(&self) -> BTreeMap<&Path, PathBuf> {
        self.mappings.iter().filter_map(|it| Some((&*it.path, self.source(it)?))).collect()
    }

    pub(crate) fn find(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.addresses.contains(&address))
    }

    /// A path by which this process can read the file behind `mapping`.
    pub(crate) fn source(&self, mapping: &Mapping) -> Option<PathBuf> {
        if !mapping.unlinked {
            // Opening anything but a regular file could block.
            return mapping.path.is_file().then(|| mapping.path.clone());
        }
        let descriptors =
            self.open_files.iter().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
        descriptors
            .chain(["/proc/self/exe".into()])
            .map(PathBuf::from)
            .find(|path| path.metadata().is_ok_and(|metadata| metadata.ino() == mapping.inode))
    }
}

impl Mapping {
    fn of_code(line: maps::Mapping<'_>) -> Option<Self> {
        let path = line.path().filter(|_| line.is_executable)?.into();
        let maps::Mapping { file_offset, inode, .. } = line;
        Some(Self {
            unlinked: line.is_deleted(),
            addresses: line.addresses,
            file_offset,
            inode,
            path,
        })
    }

    pub(crate) fn module_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches("memfd:").into()
    }
}

#[test]
fn only_code_from_files_is_kept_and_paths_may_hold_spaces() {
    let maps = b"1000-2000 r--p 00000000 fe:00 7     /a b/lib.so\n\
                 2000-3000 r-xp 00001000 fe:00 7     /a b/lib.so\n\
                 4000-5000 r-xp 00000000 00:01 9     /memfd:image (deleted)\n\
                 6000-7000 r-xp 00000000 00:00 0     [vdso]\n\
                 \xff\xfe garbage\n8000-90";
    let space = AddressSpace::parse(maps, Vec::new());
    let modules =
        [0x1800, 0x2800, 0x4800, 0x6800].map(|at| space.find(at).map(Mapping::module_name));
    assert_eq!(modules, [None, Some("lib.so".into()), Some("image".into()), None]);
    assert_eq!(space.find(0x2000).unwrap().path, Path::new("/a b/lib.so"));
}
