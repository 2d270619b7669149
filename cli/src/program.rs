//! The program to be run: where it is, and what its file says about how it will find libraries.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, io};

use goblin::elf::Elf;
use memmap2::Mmap;
use offlane_code_object::TargetId;
use rustix::fs::Mode;

use crate::environment::Assignment;

pub(crate) struct Program {
    pub(crate) path: PathBuf,
    /// What the dynamic linker will load for it, once [`Self::resolve`] has asked.
    pub(crate) libraries: Vec<PathBuf>,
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
        path.map(|path| Self { path, libraries: Vec::new() })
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

    /// Has its dynamic linker list its libraries and theirs, each of which may have an RPATH. That
    /// runs none of their code.
    pub(crate) fn resolve(&mut self, library_path: Option<Assignment>) {
        let list = || {
            let linker = self.with_elf(|elf| elf.interpreter.map(PathBuf::from))??;
            let mut command = Command::new(linker);
            command.arg("--list").arg(self.path.canonicalize().ok()?).envs(library_path);
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
            let (mut child, mut list) = (command.spawn().ok()?, Vec::new());
            let read = child.stdout.take().map(|mut pipe| pipe.read_to_end(&mut list));
            // This fails if SIGCHLD is ignored, and the list is good all the same.
            let _ = child.wait();
            read?.ok().map(|_| list)
        };
        let list = list().unwrap_or_default();
        self.libraries = list.split(|&byte| byte == b'\n').filter_map(listed_path).collect();
    }

    /// The file name of a library that it loads, or that it names and cannot find.
    pub(crate) fn library_starting(&self, prefix: &str) -> Option<String> {
        let named = self.with_elf(|elf| Vec::from_iter(elf.libraries.iter().map(PathBuf::from)));
        let paths = named.iter().flatten().chain(&self.libraries);
        let mut names = paths.filter_map(|path| path.file_name()?.to_str());
        names.find(|name| name.starts_with(prefix)).map(Into::into)
    }

    /// The GPUs that it has machine code for.
    pub(crate) fn gpu_targets(&self) -> Vec<TargetId> {
        self.bytes().and_then(|it| offlane_code_object::targets(&it).ok()).unwrap_or_default()
    }

    /// Whether it links HSA, as all of HIP does, or has code for a GPU.
    pub(crate) fn needs_gpu(&self) -> bool {
        self.libraries.iter().any(|it| it.ends_with("libhsa-runtime64.so.1"))
            || !self.gpu_targets().is_empty()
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

/// Reads `NAME => PATH (ADDRESS)`.
fn listed_path(line: &[u8]) -> Option<PathBuf> {
    let start = line.windows(4).position(|it| it == b" => ")? + 4;
    let end = line.windows(4).rposition(|it| it == b" (0x")?;
    Some(OsStr::from_bytes(line.get(start..end)?).into())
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
