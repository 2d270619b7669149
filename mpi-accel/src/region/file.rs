//! The file under a region: opening it, and making sure that its pages exist before they are touched.

use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::Problem;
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
    /// The same for all who can see each other's locks on the file.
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

/// For a file that several kernels may have open.
fn this_guest(status: &Metadata) -> u64 {
    let identity = [status.dev(), status.ino()].map(u64::to_ne_bytes).concat();
    fs::read("/proc/sys/kernel/random/boot_id")
        .map_or_else(|_| sys::random(), |boot| sys::digest(identity.into_iter().chain(boot)))
}

/// A file made by `truncate` is readable by all. Whoever cannot write it has no use for that.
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
