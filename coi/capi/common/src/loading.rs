//! What COI asks of a library before it is loaded: its flags, its name, and where it is found.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use goblin::elf::Elf;
use goblin::elf::header::EM_X86_64;

use crate::{Result, Status};

/// COI's flags are `dlopen`'s, except that they may leave the binding out.
pub fn dlopen_flags(flags: u32) -> Result<i32> {
    let (flags, binding) = (flags.cast_signed(), libc::RTLD_LAZY | libc::RTLD_NOW);
    let options = libc::RTLD_NOLOAD | libc::RTLD_DEEPBIND | libc::RTLD_GLOBAL | libc::RTLD_NODELETE;
    Status::OutOfRange.when(flags & !(binding | options) != 0)?;
    Ok(if flags & binding == 0 { flags | libc::RTLD_NOW } else { flags })
}

/// Prints a message of `dlerror`, and returns its status.
pub fn failure(message: &str) -> Status {
    let status = if message.contains("undefined symbol") {
        Status::UndefinedSymbol
    } else if message.contains("cannot open shared object") {
        Status::MissingDependency
    } else {
        Status::InvalidFile
    };
    status.because(message)
}

/// The folders in which to look for libraries, with colons between them.
#[derive(Debug)]
pub struct SearchPath(pub OsString);

impl SearchPath {
    /// The caller's, or else `SINK_LD_LIBRARY_PATH`.
    pub fn new(given: Option<&OsStr>) -> Self {
        let path = given.map(Into::into).or_else(offlane_settings::sink_library_path);
        Self(path.unwrap_or_default())
    }

    /// Looks in the working directory, and then in each folder.
    pub fn find(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        let folders = [".".into()].into_iter().chain(std::env::split_paths(&self.0));
        folders.map(|folder: PathBuf| folder.join(&name)).find(|path| path.is_file())
    }
}

/// The names in the dynamic section of an executable or library.
#[derive(Debug)]
pub struct Linkage {
    /// What others call it.
    pub soname: Option<String>,
    /// The libraries that it links.
    pub needed: Vec<String>,
}

impl Linkage {
    /// Refuses an image that cannot run here.
    pub fn of(image: &[u8]) -> Result<Self> {
        let header = Elf::parse_header(image).map_err(|_| Status::InvalidFile)?;
        Status::BinaryAndHardwareMismatch.when(header.e_machine != EM_X86_64)?;
        let elf = Elf::parse(image).map_err(|_| Status::InvalidFile)?;
        let needed = elf.libraries.iter().map(|&name| name.into()).collect();
        Ok(Self { soname: elf.soname.map(Into::into), needed })
    }
}

/// The bytes of an executable or library.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    Status::InvalidFile.when(!path.metadata().map_err(|_| Status::DoesNotExist)?.is_file())?;
    std::fs::read(path).map_err(|_| Status::InvalidFile)
}
