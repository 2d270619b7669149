//! Reading and parsing `/proc/PID/maps`.
//!
//! The file is parsed as bytes, because a mapped file's path need not be UTF-8. A line that cannot be
//! parsed is skipped, because the input may be a partial copy that a dying process wrote.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What Linux appends to the path of a file that has been unlinked, or that never had a name.
const DELETED: &[u8] = b" (deleted)";

/// One line of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping<'a> {
    /// The addresses that are mapped.
    pub addresses: Range<u64>,
    /// Whether they can be read.
    pub is_readable: bool,
    /// Whether they can be written.
    pub is_writable: bool,
    /// Whether they can be executed.
    pub is_executable: bool,
    /// Where the mapping starts in its file.
    pub file_offset: u64,
    /// The file's inode, or zero.
    pub inode: u64,
    /// A file's path, a label such as `[heap]`, or nothing for anonymous memory.
    pub name: &'a [u8],
}

/// The contents of this process's file.
pub fn read_own() -> io::Result<Vec<u8>> {
    // Growing the buffer could map memory, and so change the file while it is being read.
    let mut maps = Vec::with_capacity(16 << 10);
    File::open("/proc/self/maps")?.read_to_end(&mut maps)?;
    Ok(maps)
}

/// The contents of another process's file.
pub fn read(pid: u32) -> io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{pid}/maps"))
}

/// The mappings in the contents of such a file, in the order of their addresses.
pub fn parse(maps: &[u8]) -> impl DoubleEndedIterator<Item = Mapping<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse)
}

impl<'a> Mapping<'a> {
    /// Parses one line, without its line feed.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, permissions, offset, _device, inode) =
            (text()?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_readable: permissions.contains('r'),
            is_writable: permissions.contains('w'),
            is_executable: permissions.contains('x'),
            file_offset: hex(offset)?,
            inode: inode.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }

    /// The path that the file has, or had before it was deleted. `None` if no file is mapped.
    pub fn path(&self) -> Option<&'a Path> {
        let path = self.name.strip_suffix(DELETED).unwrap_or(self.name);
        path.starts_with(b"/").then(|| Path::new(OsStr::from_bytes(path)))
    }

    /// Whether [`path`](Self::path) no longer leads to the file.
    pub fn is_deleted(&self) -> bool {
        self.name.ends_with(DELETED)
    }
}

#[test]
fn every_kind_of_name_is_parsed_and_damaged_lines_are_skipped() {
    let maps = b"1000-2000 r-xp 00003000 fe:00 7     /a b/caf\xe9.so\n\
                 2000-3000 rw-s 00000000 00:01 9     /memfd:image (deleted)\n\
                 \xff\xfe garbage\n\
                 4000-5000 ---p 00000000 00:00 0 \n\
                 6000-7000 rw-p 00000000 00:00 0     [heap]\n\
                 8000-90";
    let [library, memfd, anonymous, heap] = Vec::from_iter(parse(maps)).try_into().unwrap();
    let expected = Mapping {
        addresses: 0x1000..0x2000,
        is_readable: true,
        is_writable: false,
        is_executable: true,
        file_offset: 0x3000,
        inode: 7,
        name: b"/a b/caf\xe9.so",
    };
    assert_eq!(library, expected);
    assert_eq!(library.path().unwrap().as_os_str().as_bytes(), expected.name);
    assert_eq!(memfd.path(), Some(Path::new("/memfd:image")));
    assert!(memfd.is_deleted() && memfd.is_writable && !library.is_deleted());
    assert!(anonymous.name.is_empty() && !anonymous.is_readable);
    assert_eq!((heap.name, heap.path()), (&b"[heap]"[..], None));
}
