//! The program to be run: where it is, and what its file says about how it will find libraries.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use goblin::elf::Elf;
use rustix::fs::Mode;

pub(crate) struct Program {
    pub(crate) path: PathBuf,
}

/// A program cannot be started.
#[derive(Debug)]
pub(crate) struct Unusable(pub(crate) OsString, pub(crate) io::Error);

impl Program {
    /// Looks for `name` as a shell would.
    pub(crate) fn find(name: &OsStr) -> Result<Self, Unusable> {
        let is_there = name.as_encoded_bytes().contains(&b'/') && Path::new(name).exists();
        let reason = if is_there { libc::EACCES } else { libc::ENOENT };
        let path = which::which(name);
        path.map(|path| Self { path })
            .map_err(|_| Unusable(name.into(), io::Error::from_raw_os_error(reason)))
    }

    /// `None` for a script, or a file that cannot be read.
    #[allow(unsafe_code)]
    fn with_elf<T>(&self, read: impl FnOnce(&Elf<'_>) -> T) -> Option<T> {
        // SAFETY: the file is about to be run, so changing it now is fatal already.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(&self.path).ok()?) }.ok()?;
        Some(read(&Elf::parse(&bytes).ok()?))
    }

    /// The folders that it searches before the library path.
    pub(crate) fn rpath(&self) -> Vec<PathBuf> {
        // A RUNPATH comes after the library path, and turns the RPATH off.
        let list = self.with_elf(|elf| elf.runpaths.is_empty().then(|| elf.rpaths.join(":")));
        let real = self.path.canonicalize().unwrap_or_default();
        let origin = real.parent().unwrap_or(&real).to_string_lossy();
        let expand =
            |folder: &str| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
        list.flatten()
            .unwrap_or_default()
            .split_terminator(':')
            .map(expand)
            .map(Into::into)
            .collect()
    }

    /// Why it cannot be given our libraries, if its file shows that.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        let mode = Mode::from_raw_mode(self.path.metadata().ok()?.permissions().mode());
        self.with_elf(|elf| match () {
            () if elf.header.e_machine != goblin::elf::header::EM_X86_64 => {
                Some("it is not an x86-64 program")
            }
            () if elf.interpreter.is_none() => Some("it is linked statically"),
            () if mode.intersects(Mode::SUID | Mode::SGID) => {
                Some("it changes its user or group, and so ignores the library path")
            }
            () => None,
        })?
    }
}

impl Unusable {
    /// What a shell would exit with.
    pub(crate) fn status(&self) -> u8 {
        if self.1.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, reason) = self;
        write!(f, "cannot run {name:?}: {reason}")?;
        if !name.as_encoded_bytes().contains(&b'/') && Path::new(name).is_file() {
            write!(f, "; try ./{}", name.display())?;
        }
        Ok(())
    }
}

impl std::error::Error for Unusable {}
