//! The program to be run: where it is, and what its file says about how it will find libraries.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use goblin::elf::Elf;
use memmap2::Mmap;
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

    #[allow(unsafe_code)]
    fn bytes(&self) -> Option<Mmap> {
        // SAFETY: the file is about to be run, so changing it now is fatal already.
        unsafe { Mmap::map(&File::open(&self.path).ok()?) }.ok()
    }

    /// `None` for a script, or a file that cannot be read.
    fn with_elf<T>(&self, read: impl FnOnce(&Elf<'_>) -> T) -> Option<T> {
        Some(read(&Elf::parse(&self.bytes()?).ok()?))
    }

    /// The name of a library that it links directly.
    pub(crate) fn library_starting(&self, prefix: &str) -> Option<String> {
        let named = |elf: &Elf<'_>| {
            elf.libraries.iter().find(|name| name.starts_with(prefix)).map(ToString::to_string)
        };
        self.with_elf(named)?
    }

    /// Whether it links HIP or HSA, or has code for a GPU.
    pub(crate) fn needs_gpu(&self) -> bool {
        ["libamdhip64.so", "libhsa-runtime64.so"]
            .iter()
            .any(|it| self.library_starting(it).is_some())
            || self
                .bytes()
                .is_some_and(|it| offlane_code_object::scan(&it).flatten().next().is_some())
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
