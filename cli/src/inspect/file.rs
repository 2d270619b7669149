//! The bytes of the input: mapped if it is a file, and read in if it is a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};
use offlane_code_object::{ErrorKind, scan};

pub(crate) enum Contents {
    Mapped(Mmap),
    Read(Vec<u8>),
}

#[allow(unsafe_code)]
impl Contents {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let mut file = match path.to_str() {
            Some("-") => io::stdin().as_fd().try_clone_to_owned()?.into(),
            _ => File::open(path)?,
        };
        if file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
            // SAFETY: nothing can make a map safe from a writer. Like every tool that reads
            // binaries, we take it that the file is not rewritten meanwhile.
            && let Ok(map) = unsafe { Mmap::map(&file) }
        {
            return Ok(Self::Mapped(map));
        }
        // The first bytes show whether the input is worth reading, which keeps /dev/zero from
        // filling the memory.
        let mut bytes = Vec::new();
        file.by_ref().take(64).read_to_end(&mut bytes)?;
        if !matches!(scan(&bytes).next(), Some(Err(error)) if error.kind() == ErrorKind::Foreign) {
            file.read_to_end(&mut bytes)?;
        }
        Ok(Self::Read(bytes))
    }

    /// Stops counting what has been read so far as this process's memory.
    pub(super) fn release(&self) {
        if let Self::Mapped(map) = self {
            // SAFETY: the map is shared and never written, so its pages come back as they were.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl std::ops::Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}
