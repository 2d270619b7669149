//! The region: the one mapping that the ranks share. It has a table in which the two ends of a
//! connection find each other, and slots that hold their rings.
//!
//! Invariants:
//! - No page is touched before it has been allocated, so a full file system cannot raise SIGBUS.
//! - Every offset is computed from this process's own record of the size. An index that was read
//!   from the region is checked against that size.
//! - Nothing in the region is ever locked, so a process may be killed at any point. The rows and
//!   slots that it owned are reclaimed later.

mod file;
pub(crate) mod layout;
mod owners;

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use offlane_channel::SharedMemory;
use offlane_report::Size;

use crate::Reason;
use crate::sys::{Fd, PrivateFd};
use file::{Backing, Contents, Opened};
use layout::{MAGIC, MAX_SLOTS, Row, SLOT_BYTES, Side, Slot, TABLE_BYTES, Table, VERSION};
pub(crate) use owners::Holder;
use owners::Owners;

const SMALLEST: u64 = (TABLE_BYTES + SLOT_BYTES) as u64;
const LARGEST: u64 = (TABLE_BYTES + MAX_SLOTS * SLOT_BYTES) as u64;
const SIGNATURE: u64 = {
    let [a, b, c, d, e, f, g] = MAGIC;
    u64::from_le_bytes([a, b, c, d, e, f, g, VERSION])
};

/// A file cannot serve as a region.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as a region: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: Problem,
}

impl Error {
    /// Whether the path is wrong. If not, it is the state of the machine, and a job may go on over TCP.
    pub fn is_mistake(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull};
        match &self.problem {
            Problem::Io(error) => {
                ![FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull].contains(&error.kind())
            }
            problem => matches!(problem, Problem::NotAFile | Problem::Exposed(_)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "it is not a regular file; name one on a shared tmpfs, or an ivshmem device's resource2"
    )]
    NotAFile,
    #[error("it is on {0}, which only looks shared; put it on a tmpfs such as /dev/shm")]
    OnNetwork(&'static str),
    #[error("it belongs to user {0} and is open to all; name a file of your own")]
    Exposed(u32),
    #[error("it has {}, and one stream needs {}; remove it, or make it larger", Size(*.0), Size(SMALLEST))]
    TooSmall(u64),
    #[error("its table cannot be allocated: {0}; put it on a tmpfs that has room")]
    Unbacked(io::Error),
    #[error("it holds something else, or is damaged; name a file that is new, empty or a region")]
    Foreign,
    #[error("its layout has version {0}, not {VERSION}; remove it, or name another file")]
    Version(u8),
    #[error("it was made with {} and now has {}; remove it", Size(*.0), Size(*.1))]
    Resized(u64, u64),
}

/// This process's mapping of a region.
#[derive(Debug)]
pub struct Region {
    memory: SharedMemory,
    file: PrivateFd,
    backing: Backing,
    slots: usize,
    pub(crate) holder: Holder,
}

impl Region {
    /// Maps the file at `path`, and takes back what killed processes have left in it.
    ///
    /// A missing or empty file becomes a sparse one of 1 GiB. Any other keeps its size, and must be
    /// a region already or hold only zeros.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::map(path).map_err(|problem| Error { path: path.into(), problem })
    }

    fn map(path: &Path) -> Result<Self, Problem> {
        let Opened { file, size, backing, domain } = file::open(path)?;
        if size < SMALLEST {
            return Err(Problem::TooSmall(size));
        }
        let fd = Fd(file.as_raw_fd());
        let memory = SharedMemory::map_unsealed(&file, size.min(LARGEST) as usize)?;
        let contents = Contents { file: &file, memory: &memory, backing };
        // Whoever writes anything to a region has first written the magic number.
        let is_blank = contents.first_word()? == 0 && contents.are_zeros()?;
        if !is_blank {
            check_signature(contents.first_word()?)?;
        }
        backing.allocate(fd, 0, TABLE_BYTES).map_err(|error| Problem::Unbacked(error.into()))?;
        sign(&memory, size)?;
        file::shut_out_readers(&file);
        let region = Self {
            slots: (memory.size() - TABLE_BYTES) / SLOT_BYTES,
            holder: Holder::register(fd, domain),
            file: PrivateFd::new(file.into()).map_err(io::Error::from)?,
            memory,
            backing,
        };
        region.reclaim();
        Ok(region)
    }

    /// The most streams that it can carry at once.
    pub fn capacity(&self) -> usize {
        self.slots
    }

    fn table(&self) -> &Table {
        self.memory.get(0)
    }

    /// The file, unless the program has closed it, or somebody has cut it short or written over it.
    fn intact_file(&self) -> Result<Fd, Reason> {
        let whole = |&file: &Fd| {
            rustix::fs::fstat(file).is_ok_and(|status| status.st_size >= self.memory.size() as i64)
                && self.table().signature.load(SeqCst) == SIGNATURE
        };
        self.file.get().filter(whole).ok_or(Reason::NoRegion)
    }

    pub(crate) fn rows(&self) -> Result<&[Row], Reason> {
        self.intact_file().map(|_| &self.table().rows[..])
    }

    /// Whether this side has an owner that is not known to be dead.
    pub(crate) fn has_live_owner(&self, owners: &Owners, side: Side) -> bool {
        let is_dead = |holder| self.file.get().is_some_and(|fd| self.holder.outlives(holder, fd));
        owners.holder(side).is_some_and(|holder| !is_dead(holder))
    }

    /// Looks for a free entry. If there is none, it reclaims the entries of dead processes and
    /// looks again.
    fn find_free<T>(&self, find: impl Fn() -> Option<T>) -> Option<T> {
        find().or_else(|| {
            self.reclaim();
            find()
        })
    }

    /// Claims the client's side of a free row.
    pub(crate) fn take_row(&self) -> Result<&Row, Reason> {
        let rows = self.rows()?;
        self.find_free(|| rows.iter().find(|row| row.owners.take_first(Side::Client, self.holder)))
            .ok_or(Reason::TableFull)
    }

    /// Claims the server's side of a free slot, which is then allocated and all zeros.
    pub(crate) fn take_slot(&'static self) -> Result<Lease, Reason> {
        let (file, side) = (self.intact_file()?, Side::Server);
        let free = |&index: &usize| self.table().slots[index].take_first(side, self.holder);
        let index = self.find_free(|| (0..self.slots).find(free)).ok_or(Reason::RegionFull)?;
        let (lease, start) = (Lease { region: self, index, side }, slot_start(index));
        let allocate = || self.backing.allocate(file, start, SLOT_BYTES).ok();
        if self.find_free(allocate).is_none() {
            lease.end();
            return Err(Reason::NoMemory);
        }
        self.memory.populate(start, SLOT_BYTES);
        self.memory.zero(start, SLOT_BYTES);
        Ok(lease)
    }

    /// Claims the client's side of the slot that the server has named.
    pub(crate) fn join_slot(&'static self, index: usize) -> Option<Lease> {
        let (file, side) = (self.intact_file().ok()?, Side::Client);
        let owners = self.table().slots[..self.slots].get(index)?;
        let lease =
            owners.join(side, self.holder).then_some(Lease { region: self, index, side })?;
        // The server has done this, unless the index is stale or damaged.
        if self.backing.allocate(file, slot_start(index), SLOT_BYTES).is_err() {
            lease.end();
            return None;
        }
        self.memory.populate(slot_start(index), SLOT_BYTES);
        Some(lease)
    }

    /// Releases the rows and slots whose owners are dead.
    fn reclaim(&self) {
        let Some(file) = self.file.get() else { return };
        let mut verdicts = Vec::new();
        let mut is_dead = |holder| match verdicts.iter().find(|(known, _)| *known == holder) {
            Some(&(_, dead)) => dead,
            None => verdicts.push_mut((holder, self.holder.outlives(holder, file))).1,
        };
        let mut clear = |owners: &Owners| {
            [Side::Client, Side::Server].map(|side| {
                let dead = owners.holder(side).filter(|&holder| is_dead(holder));
                dead.map(|holder| owners.leave(side, holder)).is_some()
            })
        };
        for row in &self.table().rows {
            clear(&row.owners);
        }
        for index in 0..self.slots {
            if clear(&self.table().slots[index]).contains(&true) {
                self.give_back_if_free(index);
            }
        }
    }

    fn give_back_if_free(&self, index: usize) {
        let owners = &self.table().slots[index];
        if let Some(file) = self.file.get()
            && owners.take_first(Side::Server, self.holder)
        {
            self.backing.give_back(file, slot_start(index), SLOT_BYTES);
            owners.leave(Side::Server, self.holder);
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.file.close();
    }
}

fn slot_start(index: usize) -> usize {
    TABLE_BYTES + index * SLOT_BYTES
}

fn check_signature(signature: u64) -> Result<(), Problem> {
    match signature.to_le_bytes() {
        [magic @ .., _] if magic != MAGIC => Err(Problem::Foreign),
        [.., version] if version != VERSION => Err(Problem::Version(version)),
        _ => Ok(()),
    }
}

/// Marks blank memory as a region, or checks the marks that are there.
fn sign(memory: &SharedMemory, size: u64) -> Result<(), Problem> {
    let table: &Table = memory.get(0);
    let signed = table.signature.compare_exchange(0, SIGNATURE, SeqCst, SeqCst);
    signed.map(drop).or_else(check_signature)?;
    match table.size.compare_exchange(0, size, SeqCst, SeqCst) {
        Err(made) if made != size => Err(Problem::Resized(made, size)),
        _ => Ok(()),
    }
}

/// One end's ownership of its side of a slot.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    region: &'static Region,
    pub(crate) index: usize,
    pub(crate) side: Side,
}

impl Lease {
    pub(crate) fn slot(self) -> &'static Slot {
        self.region.memory.get(slot_start(self.index))
    }

    fn owners(self) -> &'static Owners {
        &self.region.table().slots[self.index]
    }

    /// Releases the side of a peer whose socket has closed. That proves that the peer is gone, even
    /// if it is in another guest.
    pub(crate) fn evict_peer(self) {
        if let Some(peer) = self.owners().holder(self.side.other()) {
            self.owners().leave(self.side.other(), peer);
        }
    }

    /// Releases this side, and frees the slot's memory if the other side has been released too.
    pub(crate) fn end(self) {
        self.owners().leave(self.side, self.region.holder);
        self.region.give_back_if_free(self.index);
    }
}
