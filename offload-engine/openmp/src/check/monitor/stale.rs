//! Which bytes of the host's copy of a block are older than what kernels have made of the device's.
//!
//! Nothing is compared until the host reads. A byte is then stale if all of these hold:
//! - The device's byte differs from the host's, and is neither poison nor part of a device address.
//! - The host has not written its byte since the last transfer, as far as was seen or the snapshot shows.
//! - No copy from elsewhere has changed the device's byte.

use std::ops::Range;

use coi::DeviceAddress;

use super::budget::WatchedItem;
use super::thread::ThreadId;
use crate::check::explain::{KernelInfo, NamedBlock};
use crate::check::host::memory;
use crate::check::marks::Marks;
use crate::check::protocol::{PAGE, POISON, by_page, length, overlap};
use crate::check::task::Task;
use crate::check::x86_64::{LoadUse, Touch};
use crate::target::device_of;

/// After so many reads of good bytes, the watch is narrowed to the stale ones. After so many writes, the
/// host is taken to be replacing its copy.
const HARMLESS_ACCESSES: u32 = 64;

/// So much of a block is kept to compare with, once the block has been unmapped.
const KEPT_BYTES: u64 = 256 << 10;

/// Where the versions of a block can be read in the host's address space.
#[derive(Clone, Debug)]
pub(in crate::check) struct Versions {
    pub(in crate::check) host: Range<u64>,
    /// The start of the host's view of the device's copy.
    pub(in crate::check) device: u64,
    /// The start of the snapshot. The checker updates or removes the watch before it frees that.
    pub(in crate::check) snapshot: Option<u64>,
    /// The host addresses of bytes that may differ although no kernel has written them.
    pub(in crate::check) excluded: Range<u64>,
}

/// Who is known to come after the block's latest kernel. Any other reader may want the old values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::check) enum Reader {
    /// This thread, which was within so many parallel regions.
    Thread(ThreadId, u8),
    /// The thread that waits for this task.
    Awaiting(Task),
}

pub(super) struct StaleWatch {
    pub(super) item: WatchedItem,
    pub(super) named: NamedBlock,
    pub(super) kernel: KernelInfo,
    pub(super) versions: Versions,
    pub(super) reader: Option<Reader>,
    /// The part of the host's copy that may be stale.
    pub(super) watched: Range<u64>,
    /// The bytes that the host has written since the last transfer.
    pub(super) written: Marks,
    /// Whether the host may have written other bytes too.
    pub(super) has_unseen_writes: bool,
    /// The harmless reads and writes since the latest launch.
    pub(super) harmless: [u32; 2],
    /// Once the block has been unmapped: the memory that `versions` leads to.
    pub(super) kept: Option<[Vec<u8>; 2]>,
}

impl StaleWatch {
    pub(super) fn is_for(&self, thread: ThreadId) -> bool {
        matches!(self.reader, Some(Reader::Thread(reader, _)) if reader == thread)
    }

    /// Without a snapshot, writes that were not seen cannot be told from a kernel's.
    pub(super) fn is_reliable(&self) -> bool {
        !self.has_unseen_writes || self.versions.snapshot.is_some() && self.kept.is_none()
    }

    /// The host may write the block without being seen.
    pub(super) fn expect_unseen_writes(&mut self) {
        self.has_unseen_writes = true;
        if !self.is_reliable() {
            self.watched = 0..0;
        }
    }

    /// Takes note of an access. Returns the first stale byte that it uses, and the cost in steps of any search.
    pub(super) fn check(
        &mut self,
        touch: &Touch,
        load_use: impl Fn() -> LoadUse,
    ) -> (Option<u64>, u64) {
        let bytes = overlap(&touch.bytes, &self.watched);
        if bytes.is_empty() {
            return (None, 0);
        }
        let first = self.first_stale(&bytes).filter(|_| touch.reads && touch.is_exact);
        let is_used = |_: &u64| match load_use() {
            LoadUse::Scanned | LoadUse::Replaced => false,
            LoadUse::Picked | LoadUse::Masked => {
                touch.bytes.clone().step_by(4).all(|at| self.first_stale(&(at..at + 4)).is_some())
            }
            LoadUse::Computed | LoadUse::Copied => true,
        };
        if let Some(first) = first.filter(is_used) {
            self.watched = 0..0;
            return (Some(first), 0);
        }
        let count = &mut self.harmless[usize::from(touch.writes)];
        *count += 1;
        let is_frequent = *count == HARMLESS_ACCESSES || length(&bytes) > PAGE;
        match touch.writes {
            // Unmapped memory that is written may have been freed, and be in use for something else.
            true if is_frequent || self.kept.is_some() => {
                (self.watched, self.has_unseen_writes) = (0..0, true)
            }
            true => self.written.insert(bytes),
            false if is_frequent => return (None, self.narrow()),
            false => {}
        }
        (None, 0)
    }

    /// The block is about to be unmapped. Keeps a copy of its first stale bytes, and says whether there are any.
    pub(super) fn keep(&mut self) -> bool {
        let Some(first) = self.first_stale(&self.watched) else { return false };
        let Versions { host, device, snapshot, .. } = &mut self.versions;
        let window = overlap(host, &(first & !7..first + KEPT_BYTES));
        let copy = |start: u64| {
            let mut bytes = vec![0; length(&window) as usize];
            memory::read(start + (window.start - host.start), &mut bytes);
            bytes
        };
        let kept = self.kept.insert([copy(*device), copy(snapshot.unwrap_or(host.start))]);
        let [of_device, of_host] = kept.each_ref().map(|it| it.as_ptr().expose_provenance() as u64);
        (*host, *device, *snapshot) = (window.clone(), of_device, Some(of_host));
        (self.watched, self.has_unseen_writes) = (window, false);
        true
    }

    /// Watches only from the first stale byte to the last page that has one. Returns the cost in steps.
    fn narrow(&mut self) -> u64 {
        let before = length(&self.watched);
        let first = self.first_stale(&self.watched).unwrap_or(self.watched.end);
        let parts = Vec::from_iter(by_page(first..self.watched.end));
        let last = parts.into_iter().rfind(|part| self.first_stale(part).is_some());
        self.watched = last.map_or(0..0, |part| first..part.end);
        (before - length(&self.watched)) / (2 * PAGE)
    }

    fn first_stale(&self, bytes: &Range<u64>) -> Option<u64> {
        by_page(overlap(bytes, &self.versions.host))
            .find_map(|part| self.first_stale_in_page(&part))
    }

    fn first_stale_in_page(&self, part: &Range<u64>) -> Option<u64> {
        let Versions { host, device, snapshot, excluded } = &self.versions;
        let words = overlap(host, &(part.start & !7..part.end.next_multiple_of(8)));
        let read = |start: u64| {
            let mut bytes = vec![0; length(&words) as usize];
            memory::read(start + (words.start - host.start), &mut bytes).then_some(bytes)
        };
        let (ours, theirs) = (read(host.start)?, read(*device)?);
        if ours == theirs {
            return None;
        }
        let transferred = read(snapshot.unwrap_or(host.start))?;
        let index = |address: u64| (address - words.start) as usize;
        let is_stale = |&address: &u64| {
            let word = overlap(&words, &(address & !7..(address & !7) + 8));
            let (at, word) = (index(address), index(word.start)..index(word.end));
            let is_address =
                |word| device_of(DeviceAddress::new(u64::from_le_bytes(word))).is_some();
            ours[at] != theirs[at]
                && ours[word.clone()] == transferred[word.clone()]
                && theirs[at] != POISON[(self.named.device_address(address) % 4) as usize]
                && !theirs[word].try_into().is_ok_and(is_address)
                && !excluded.contains(&address)
                && self.written.count(&(address..address + 1)) == 0
        };
        part.clone().find(is_stale)
    }
}
