//! A folder in which processes leave data for the command to read, while they run or after they
//! have died.
//!
//! A *row* is a few words of a mapped file, so a store to it needs no system call and survives the
//! process. Rows refer to *entries*, such as names and code objects. An entry is a file that is
//! named after the hash of its contents, so all processes share one copy.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw};
use object::Object;
use offlane_channel::{PAGE, check_file_size};

/// One such folder.
#[derive(Debug)]
pub struct Records {
    path: PathBuf,
    /// The names that this process has added.
    names: Mutex<HashMap<String, u64>>,
}

/// What an entry holds.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// A kernel's symbol, or a command line.
    Name,
    /// A code object that has source lines.
    Code,
    /// The path of a program or a library.
    File,
    /// A GPU's target id.
    Target,
}

/// `N` words of a mapped file, which begin as zeros.
#[derive(Debug)]
pub struct Row<const N: usize> {
    pages: Arc<MmapRaw>,
    index: usize,
}

/// The same in every process, and never zero.
pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value).max(1)
}

impl Records {
    /// Makes the folder.
    pub fn create(path: &Path) -> io::Result<Self> {
        fs::create_dir(path)?;
        Ok(Self::at(std::path::absolute(path)?))
    }

    /// One that has been made already.
    pub fn at(path: PathBuf) -> Self {
        Self { path, names: Mutex::default() }
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds an entry, unless it is there, and returns its id. That is never zero.
    pub fn add(&self, kind: Entry, bytes: &[u8]) -> io::Result<u64> {
        let id = hash(bytes);
        let path = self.entry_path(kind, id);
        if !path.exists() {
            check_file_size(bytes.len() as u64)?;
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            let draft = self.path.join(format!("draft-{}-{time:x}", std::process::id()));
            fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path))?;
        }
        Ok(id)
    }

    /// As [`Self::add`], but only the first call for a name makes a system call.
    pub fn add_name(&self, name: &str) -> io::Result<u64> {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = names.get(name) {
            return Ok(id);
        }
        self.add(Entry::Name, name.as_bytes()).inspect(|&id| _ = names.insert(name.into(), id))
    }

    /// Adds a code object if it has source lines, and else returns zero.
    pub fn add_code(&self, elf: &[u8]) -> io::Result<u64> {
        let has_lines =
            object::File::parse(elf).is_ok_and(|it| it.section_by_name(".debug_line").is_some());
        if has_lines { self.add(Entry::Code, elf) } else { Ok(0) }
    }

    /// The contents of an entry.
    pub fn get(&self, kind: Entry, id: u64) -> io::Result<Vec<u8>> {
        fs::read(self.entry_path(kind, id))
    }

    /// The text of a name, which is empty if it cannot be read.
    pub fn name(&self, id: u64) -> String {
        String::from_utf8_lossy(&self.get(Entry::Name, id).unwrap_or_default()).into()
    }

    /// The ids of all entries of a kind.
    pub fn ids(&self, kind: Entry) -> io::Result<Vec<u64>> {
        let (prefix, files) = (format!("{kind:?}-"), self.path.read_dir()?);
        let id = |file: fs::DirEntry| {
            u64::from_str_radix(file.file_name().to_str()?.strip_prefix(&prefix)?, 16).ok()
        };
        files.filter_map(|file| file.map(id).transpose()).collect()
    }

    fn entry_path(&self, kind: Entry, id: u64) -> PathBuf {
        self.path.join(format!("{kind:?}-{id:x}"))
    }

    /// Adds this many `pages` of rows, which are the caller's alone.
    pub fn add_rows<const N: usize>(&self, pages: usize) -> io::Result<Vec<Row<N>>> {
        append_rows(&self.path.join("rows"), pages)
    }

    /// Each row whose first word is not zero.
    pub fn rows<const N: usize>(&self) -> io::Result<Vec<[u64; N]>> {
        read_rows(&self.path.join("rows"))
    }
}

/// Writing the zeros, in one append, both claims the pages and makes sure that the disk has them.
pub(crate) fn append_rows<const N: usize>(path: &Path, pages: usize) -> io::Result<Vec<Row<N>>> {
    const { assert!(PAGE.is_multiple_of(8 * N)) };
    let size = pages * PAGE;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    check_file_size(file.metadata()?.len() + size as u64)?;
    let (written, end) = (file.write(&vec![0; size])?, file.stream_position()?);
    if written < size || !end.is_multiple_of(PAGE as u64) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    let pages = Arc::new(MmapOptions::new().offset(end - size as u64).len(size).map_raw(&file)?);
    Ok((0..size / 8 / N).map(|index| Row { pages: pages.clone(), index }).collect())
}

pub(crate) fn read_rows<const N: usize>(path: &Path) -> io::Result<Vec<[u64; N]>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => BufReader::with_capacity(16 * PAGE, file?),
    };
    let (mut rows, mut words) = (Vec::new(), [[0; 8]; N]);
    loop {
        match file.read_exact(words.as_flattened_mut()) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(rows),
            read => read?,
        }
        rows.extend((words[0] != [0; 8]).then(|| words.map(u64::from_ne_bytes)));
    }
}

impl<const N: usize> Deref for Row<N> {
    type Target = [AtomicU64; N];

    fn deref(&self) -> &Self::Target {
        // SAFETY: the row lies within the pages, which are aligned, stay mapped while it lives, and are
        // used only as atomics.
        unsafe { &*self.pages.as_ptr().cast::<Self::Target>().add(self.index) }
    }
}
