//! The device's end of the *outbox*: a file for the replies that are too long for the space that
//! their call reserved.
//!
//! A range of the file is reused once the host has released it, so repeated long replies do not
//! fault in new pages.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use offlane_channel::PAGE;
use parking_lot::Mutex;
use rustix::fs::FallocateFlags;

use crate::limits;
use crate::memory::FreeList;
use crate::wire::pipeline::WARM_BYTES;

static OUTBOX: OnceLock<(File, Mutex<Space>)> = OnceLock::new();

struct Space {
    free: FreeList,
    ends_by_start: BTreeMap<u64, u64>,
}

pub(super) fn install(file: File) {
    let mut free = FreeList::default();
    // The file is sparse, and grows as far as it is written.
    free.give(0..1 << 60);
    OUTBOX.get_or_init(|| (file, Mutex::new(Space { free, ends_by_start: BTreeMap::new() })));
}

/// Adds `bytes` to the reply that has `length` bytes at `start`, or begins one. Returns where the
/// reply now starts. If that fails, none of it is left.
pub(super) fn append(start: Option<u64>, length: usize, bytes: &[u8]) -> Option<u64> {
    let (file, space) = OUTBOX.get()?;
    let total = length + bytes.len();
    let fits = |start: &u64| space.lock().ends_by_start[start] - start >= total as u64;
    // A reply that has had to move is likely to grow again.
    let room = if start.is_some() { 2 * total } else { total };
    let offset = start.filter(fits).or_else(|| space.lock().take(room))?;
    let old = start.filter(|&start| start != offset);
    let write = || {
        offlane_channel::check_file_size(offset + total as u64)?;
        old.into_iter().try_for_each(|old| shift(file, old, offset, length))?;
        file.write_all_at(bytes, offset + length as u64)
    };
    let is_written = total <= limits::MESSAGE_BYTES && write().is_ok();
    old.into_iter().chain((!is_written).then_some(offset)).for_each(release);
    is_written.then_some(offset)
}

/// Moves `length` bytes within the file.
fn shift(file: &File, mut from: u64, mut to: u64, length: usize) -> io::Result<()> {
    let (start, end) = (from, from + length as u64);
    while from < end {
        let left = (end - from) as usize;
        if rustix::fs::copy_file_range(file, Some(&mut from), file, Some(&mut to), left)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    if end > WARM_BYTES {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = rustix::fs::fallocate(file, punch, start, length as u64);
    }
    Ok(())
}

impl Space {
    fn take(&mut self, bytes: usize) -> Option<u64> {
        let size = bytes.next_multiple_of(PAGE) as u64;
        self.free.take(size, 1).inspect(|&start| _ = self.ends_by_start.insert(start, start + size))
    }
}

pub(super) fn release(offset: u64) {
    if let Some(mut space) = OUTBOX.get().map(|(_, space)| space.lock())
        && let Some(end) = space.ends_by_start.remove(&offset)
    {
        space.free.give(offset..end);
    }
}
