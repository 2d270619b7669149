//! The file under a region: opening it, seeing what it holds, and making sure that its pages exist
//! before they are touched.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use offlane_channel::SharedMemory;
use rustix::fs::{FallocateFlags, SeekFrom};
use rustix::io::Errno;

use super::Problem;
use super::layout::Table;
use crate::sys::{self, Fd};

/// The size of a new region. It is a sparse file: only the slots in use take up memory.
const NEW_SIZE: u64 = 1 << 30;

const SYSFS: u32 = 0x6265_6572;
const FUSE: u32 = 0x6573_5546;

/// Each host would have its own copy of the pages, and would overwrite the others' at any time.
const NETWORK_FILE_SYSTEMS: [(u32, &str); 8] = [
    (0x6969, "NFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x00c3_6400, "Ceph"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0x5346_414f, "AFS"),
];

/// What a region's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backing {
    /// A file, whose holes take up no memory until they are allocated.
    File,
    /// A PCI device's memory, which is all there from the start.
    Device,
}

pub(super) struct Opened {
    pub(super) file: File,
    pub(super) size: u64,
    pub(super) backing: Backing,
    /// The lock domain, which is the same for all processes that can see each other's locks on the
    /// file.
    pub(super) domain: u64,
}

/// Opens or creates the file. Racing creators all give it the same size, so none need win.
pub(super) fn open(path: &Path) -> Result<Opened, Problem> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .custom_flags(libc::O_NOCTTY)
        .open(path)?;
    let status = file.metadata()?;
    let system = rustix::fs::fstatfs(&file).map_err(std::io::Error::from)?.f_type as u32;
    if !status.is_file() {
        return Err(Problem::NotAFile);
    }
    if let Some((_, name)) = NETWORK_FILE_SYSTEMS.iter().find(|(magic, _)| *magic == system) {
        return Err(Problem::OnNetwork(name));
    }
    let trusted = [0, rustix::process::geteuid().as_raw()].contains(&status.uid());
    if !trusted && status.mode() & 0o006 != 0 {
        return Err(Problem::Exposed(status.uid()));
    }
    let backing = if system == SYSFS { Backing::Device } else { Backing::File };
    if status.len() == 0 && backing == Backing::File {
        offlane_channel::check_file_size(NEW_SIZE)?;
        file.set_len(NEW_SIZE)?;
    }
    let domain = if [SYSFS, FUSE].contains(&system) { this_guest(&status) } else { 0 };
    Ok(Opened { size: file.metadata()?.len(), file, backing, domain })
}

/// Reads a file that may be somebody's data, without changing it or filling its holes.
pub(super) struct Contents<'a> {
    pub(super) file: &'a File,
    pub(super) memory: &'a SharedMemory,
    pub(super) backing: Backing,
}

impl Contents<'_> {
    /// Returns how many bytes were read. A device can be read only through its mapping.
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        if self.backing == Backing::File {
            return self.file.read_at(bytes, offset);
        }
        let count = bytes.len().min(self.memory.size() - offset as usize);
        self.memory.read(offset as usize, &mut bytes[..count]);
        Ok(count)
    }

    pub(super) fn first_word(&self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        if self.read(0, &mut bytes)? > 0 && bytes != [0; 8] {
            // Its page exists, and unlike `read`, a load cannot see half of a signature.
            return Ok(self.memory.get::<Table>(0).signature.load(SeqCst));
        }
        Ok(0)
    }

    pub(super) fn are_zeros(&self) -> io::Result<bool> {
        let (mut bytes, zeros, mut offset) = (vec![0; 64 << 10], vec![0; 64 << 10], 0);
        loop {
            if self.backing == Backing::File {
                match rustix::fs::seek(self.file, SeekFrom::Data(offset)) {
                    Err(Errno::NXIO) => return Ok(true),
                    next => offset = next.unwrap_or(offset),
                }
            }
            match self.read(offset, &mut bytes)? {
                0 => return Ok(true),
                count if bytes[..count] == zeros[..count] => offset += count as u64,
                _ => return Ok(false),
            }
        }
    }
}

/// A lock domain for this guest alone, for a file that several kernels may have open.
fn this_guest(status: &Metadata) -> u64 {
    let identity = [status.dev(), status.ino()].map(u64::to_ne_bytes).concat();
    fs::read("/proc/sys/kernel/random/boot_id")
        .map_or_else(|_| sys::random(), |boot| sys::digest(identity.into_iter().chain(boot)))
}

/// Removes the read permission of those who cannot write the file. `truncate` makes files that
/// everyone can read.
pub(super) fn shut_out_readers(file: &File) {
    if let Ok(mode) = file.metadata().map(|status| status.mode()) {
        let only_reading = mode & 0o044 & !(mode << 1);
        if only_reading != 0 {
            let _ = file.set_permissions(Permissions::from_mode(mode & !only_reading));
        }
    }
}

impl Backing {
    pub(super) fn allocate(self, file: Fd, offset: usize, length: usize) -> Result<(), Errno> {
        match self {
            Self::Device => Ok(()),
            Self::File => rustix::io::retry_on_intr(|| {
                rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset as u64, length as u64)
            }),
        }
    }

    pub(super) fn give_back(self, file: Fd, offset: usize, length: usize) {
        if self == Self::File {
            let punch = FallocateFlags::KEEP_SIZE | FallocateFlags::PUNCH_HOLE;
            // Where this fails, the memory merely stays allocated.
            let _ = rustix::fs::fallocate(file, punch, offset as u64, length as u64);
        }
    }
}
