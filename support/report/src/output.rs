//! Where a trace or another result goes, and how it gets there without harm to the user's data.
//!
//! A stream is only ever added to. An ordinary file is replaced in one step, so that a reader finds
//! the old contents or the new. The caller decides whether the old contents are its own to replace.

#![allow(unsafe_code)]

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Linux follows no more symbolic links than this.
const MAX_LINKS: usize = 40;

/// What a path that the user gave for a result stands for.
#[derive(Debug)]
pub enum Output {
    /// A pipe, a terminal, or a descriptor that this process has, such as `-` and `/dev/stdout`.
    Stream(File),
    /// An ordinary file, which need not exist yet.
    File(OutputFile),
}

/// An ordinary file for a result.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    /// The file that was already there, if it was empty. Whoever created it may read the result
    /// through its descriptor.
    empty: Option<File>,
}

impl Output {
    /// Changes nothing. As with a shell's redirection, a named pipe waits for its reader.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == "-" {
            return duplicate(libc::STDOUT_FILENO).map(Self::Stream);
        }
        let append = |path: &Path| {
            File::options().append(true).custom_flags(libc::O_NOCTTY).open(path).map(Self::Stream)
        };
        let path = follow_links(path)?;
        if let Some((process, descriptor)) = as_descriptor(&path) {
            let is_ours = fs::canonicalize("/proc/self").is_ok_and(|it| it == process);
            return if is_ours { duplicate(descriptor).map(Self::Stream) } else { append(&path) };
        }
        let found = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self::File(OutputFile { path, empty: None }));
            }
            found => found?,
        };
        if found.is_dir() || found.file_type().is_block_device() {
            return Err(io::Error::other("it is not an ordinary file; choose another name"));
        }
        if !found.is_file() {
            return append(&path);
        }
        // After `--json log > log`, replacing the file would lose all that the program prints.
        let streams = [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().flat_map(duplicate);
        if let Some(stream) =
            { streams }.find(|it| it.metadata().is_ok_and(|it| is_same(&it, &found)))
        {
            return Ok(Self::Stream(stream));
        }
        let empty =
            (found.len() == 0).then(|| File::options().write(true).open(&path)).transpose()?;
        Ok(Self::File(OutputFile { path, empty }))
    }

    /// Whether both are one ordinary file, by whatever names.
    pub fn collides_with(&self, other: &Self) -> bool {
        let (Self::File(one), Self::File(other)) = (self, other) else { return false };
        let found = one.path.metadata().ok().zip(other.path.metadata().ok());
        one.path == other.path || found.is_some_and(|(one, other)| is_same(&one, &other))
    }
}

impl OutputFile {
    /// For a `path` of our own choice, which is known to be no stream.
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self { path: follow_links(path)?, empty: None })
    }

    /// Its absolute path, without symbolic links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the file, or a new and empty one, and locks it until the result is dropped. This fails for
    /// a file that the user may not write, although its folder would let us replace it.
    pub fn lock(&self) -> io::Result<File> {
        loop {
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(&self.path)?;
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                // Some network file systems have no locks, and a lone writer needs none.
                Ok(()) | Err(_) => {}
            }
            // Otherwise it was replaced while we waited.
            if self
                .path
                .metadata()
                .is_ok_and(|now| file.metadata().is_ok_and(|it| is_same(&it, &now)))
            {
                return Ok(file);
            }
        }
    }

    /// Gives the `locked` file the contents that `write` makes, and keeps its owner and permissions.
    /// Other hard links keep the old contents. A file that cannot be renamed over, because it is a
    /// mount point or its folder is not ours, is written in place.
    pub fn replace(
        &self,
        locked: &File,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let fill = |mut file: &File| {
            file.set_len(0).and_then(|()| file.rewind())?;
            let mut out = BufWriter::with_capacity(1 << 16, file);
            write(&mut out).and_then(|()| out.flush())
        };
        let (old, draft_path) = (locked.metadata()?, self.draft_path());
        let mut options = File::options();
        let draft = match options.write(true).create_new(true).mode(0o600).open(&draft_path) {
            Err(error) if is_refusal(&error) => return fill(locked),
            draft => draft?,
        };
        // Only root can give a file away, and some file systems have no permissions.
        let _ = fchown(&draft, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&draft, None, Some(old.gid())));
        let _ = draft.set_permissions(old.permissions());
        let renamed = fill(&draft).and_then(|()| fs::rename(&draft_path, &self.path));
        if let Err(error) = renamed {
            let _ = fs::remove_file(&draft_path);
            return if is_refusal(&error) { fill(locked) } else { Err(error) };
        }
        self.empty.iter().try_for_each(fill)
    }

    /// The path for the new contents. It includes the time, because ranks in different containers
    /// can have the same pid.
    fn draft_path(&self) -> PathBuf {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        self.path.with_file_name(format!(".offlane-{}-{time:x}", std::process::id()))
    }
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Unlike `canonicalize`, this accepts a file that does not exist, and stops at a descriptor.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), is_folder) else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let folder = folder.canonicalize()?;
        path = folder.join(name);
        match path.read_link() {
            Ok(target) if as_descriptor(&path).is_none() => path = folder.join(target),
            _ => return Ok(path),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// The process's folder and the number, for a path such as `/proc/7/fd/1`.
fn as_descriptor(path: &Path) -> Option<(&Path, RawFd)> {
    let folder = path.parent().filter(|it| it.starts_with("/proc") && it.ends_with("fd"))?;
    Some((folder.parent()?, path.file_name()?.to_str()?.parse().ok()?))
}

/// A copy shares the position in the file, so neither writer overwrites the other.
fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: neither call touches memory, and a number that is not open is refused.
    let (flags, copy) = unsafe {
        (libc::fcntl(descriptor, libc::F_GETFL), libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3))
    };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the copy is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(copy) };
    match flags & libc::O_ACCMODE {
        libc::O_RDONLY => Err(io::Error::other("it is open only for reading")),
        _ => Ok(file),
    }
}
