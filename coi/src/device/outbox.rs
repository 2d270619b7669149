//! The device's end of the outbox, where replies go that outgrow their room.
//!
//! Space is reused once the host has released it, so repeated long replies find warm pages.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use offlane_channel::PAGE;
use parking_lot::Mutex;

use crate::memory::FreeList;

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

/// Writes `bytes`, and returns their offset.
pub(super) fn put(bytes: &[u8]) -> Option<u64> {
    let (file, space) = OUTBOX.get()?;
    let size = bytes.len().next_multiple_of(PAGE) as u64;
    let offset = {
        let mut space = space.lock();
        let offset = space.free.take(size, 1)?;
        space.ends_by_start.insert(offset, offset + size);
        offset
    };
    let written = offlane_channel::check_file_size(offset + bytes.len() as u64)
        .and_then(|()| file.write_all_at(bytes, offset));
    written.map(|()| offset).inspect_err(|_| release(offset)).ok()
}

pub(super) fn release(offset: u64) {
    if let Some(mut space) = OUTBOX.get().map(|(_, space)| space.lock())
        && let Some(end) = space.ends_by_start.remove(&offset)
    {
        space.free.give(offset..end);
    }
}
