//! Memory that can be mapped twice, or by another process: a file with no path that cannot shrink.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use hsa_sys::*;
use offlane_channel::{check_file_size, memory_file};
use offlane_report::Size;
use rustix::fs::{SealFlags, fcntl_add_seals, fcntl_get_seals};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::GRANULE;
use crate::status::{Result, refuse};

pub(crate) struct SharedFile {
    file: File,
    size: u64,
}

impl SharedFile {
    pub(super) fn create(size: u64) -> Result<Self> {
        let create = || {
            check_file_size(size)?;
            let file = memory_file("offlane-gpu")?;
            file.set_len(size)?;
            fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
            Self::adopt(file)
        };
        create().map_err(|error| {
            let reason =
                format!("cannot create {} of GPU memory that can be shared: {error}", Size(size));
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
        })
    }

    /// Takes a file that [`Self::create`] made, in any process.
    pub(super) fn adopt(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let is_sealed = fcntl_get_seals(&file).is_ok_and(|it| it.contains(SealFlags::SHRINK));
        if !is_sealed || size == 0 || !size.is_multiple_of(GRANULE) {
            return Err(io::Error::other("it is not the memory of an emulated GPU"));
        }
        leave_room_after(&file);
        Ok(Self { file, size })
    }

    pub(super) fn as_file(&self) -> &File {
        &self.file
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }
}

/// On hardware such memory takes no descriptor, so a program may have more pieces than its limit.
fn leave_room_after(file: &File) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(limit) = current.filter(|&limit| file.as_raw_fd() as u64 > limit / 2) {
        let current = Some(maximum.unwrap_or(u64::MAX).min(2 * limit));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
