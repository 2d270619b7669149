//! Allocations that processes share.
//!
//! An allocation's pages are private until it is first exported. Then they move to a file, which its
//! process keeps open until it frees the allocation, and which another opens through `/proc`.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use hsa_sys::*;
use offlane_report::Size;

use super::{Memory, Role, SharedFile};
use crate::status::{Result, refuse, require};
use crate::topology::Pool;

/// What another process needs to find an allocation.
pub(crate) struct Export {
    process: u32,
    descriptor: u32,
    /// Tells the file from whatever has its descriptor later.
    inode: u64,
    size: u64,
    /// The UUID of the agent that owns it.
    pub(crate) owner: u64,
}

impl From<Export> for hsa_amd_ipc_memory_t {
    fn from(Export { process, descriptor, inode, size, owner }: Export) -> Self {
        let [[a, b], [c, d], [e, f]] =
            [inode, size, owner].map(|it| [it as u32, (it >> 32) as u32]);
        Self { handle: [process, descriptor, a, b, c, d, e, f] }
    }
}

impl From<hsa_amd_ipc_memory_t> for Export {
    fn from(hsa_amd_ipc_memory_t { handle }: hsa_amd_ipc_memory_t) -> Self {
        let [inode, size, owner] =
            [2, 4, 6].map(|at| u64::from(handle[at + 1]) << 32 | u64::from(handle[at]));
        Self { process: handle[0], descriptor: handle[1], inode, size, owner }
    }
}

impl Export {
    fn open(&self) -> io::Result<SharedFile> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let check = |found: fs::Metadata| match found.is_file()
            && found.ino() == self.inode
            && found.len() >= self.size
        {
            true => Ok(()),
            false => Err(io::Error::from(io::ErrorKind::NotFound)),
        };
        // Before it is opened too, since opening a pipe or a device has effects.
        check(fs::metadata(&path)?)?;
        let file = File::options().read(true).write(true).open(&path)?;
        check(file.metadata()?)?;
        SharedFile::adopt(file)
    }
}

impl Memory {
    /// Exports the allocation at `start`. `pause` holds all kernels up for as long as its result lives.
    pub(crate) fn export<P>(
        &self,
        start: u64,
        size: u64,
        pause: impl FnOnce() -> P,
    ) -> Result<Export> {
        let allocation =
            self.find_live(start).filter(|it| it.start == start && size <= it.end - start);
        let parts = allocation.as_ref().map(|it| (it, &it.role, &it.pages));
        let Some((allocation, Role::Pool(pool), Some(pages))) = parts else {
            let (size, place) = (Size(size), self.locate(start));
            let reason = format!(
                "cannot share {size} at {start:#x}, which is not one allocation of a pool: {place}"
            );
            return Err(refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason));
        };
        let mut notes = allocation.notes.lock();
        let file = match notes.file.take() {
            Some(file) => file,
            None => {
                let (file, _paused) = (SharedFile::create(allocation.end - start)?, pause());
                self.open_to_host(allocation);
                pages.move_to(&file).map_err(|error| {
                    let reason = format!("cannot share {} at {start:#x}: {error}", Size(size));
                    refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
                })?;
                file
            }
        };
        let file = notes.file.insert(file).as_file();
        Ok(Export {
            process: std::process::id(),
            descriptor: file.as_raw_fd().cast_unsigned(),
            inode: file.metadata().or(Err(HSA_STATUS_ERROR))?.ino(),
            size: allocation.size,
            owner: pool.owner.uuid,
        })
    }

    /// Maps what has been exported, of which the client expects `size` bytes. Returns its address.
    pub(crate) fn attach(&self, export: &Export, size: u64, pool: &Arc<Pool>) -> Result<u64> {
        let failed = |status, error: io::Error| {
            let hint = match error.kind() {
                io::ErrorKind::NotFound => {
                    "; it must still be allocated there, in this PID namespace"
                }
                io::ErrorKind::PermissionDenied => "; run both processes as the same user",
                _ => "",
            };
            refuse(
                status,
                format!(
                    "cannot open the GPU memory that process {} shared: {error}{hint}",
                    export.process
                ),
            )
        };
        let file = export.open().map_err(|it| failed(HSA_STATUS_ERROR_INVALID_ARGUMENT, it))?;
        require(size <= file.size())?;
        let pages = self.pages(export.size)?;
        pages
            .map_file(pages.range(), &file, 0)
            .map_err(|it| failed(HSA_STATUS_ERROR_OUT_OF_RESOURCES, it))?;
        Ok(self.publish_whole(pages, export.size, Role::Attached(pool.clone())))
    }

    pub(crate) fn detach(&self, start: u64) -> Result {
        require(self.withdraw(start, |role| matches!(role, Role::Attached(_))).is_some())
    }
}
