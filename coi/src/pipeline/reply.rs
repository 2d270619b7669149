//! Reading a call's reply. Every byte is copied out of shared memory before it is examined.
//!
//! A reply that is too long for the space reserved for it is in the process's *outbox*. That is a
//! file which the device writes and the host only reads, so the reply can be of any size, and
//! survives the device.

use std::fs::File;
use std::ops::{Deref, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offlane_channel::SharedMemory;
use parking_lot::Mutex;
use rustix::fs::FallocateFlags;

use crate::memory::{Block, zeroed_vec};
use crate::process::Link;
use crate::wire::pipeline::{Outcome, ReplyCell, Status, WARM_BYTES};
use crate::{Error, Panic, Result, limits};

/// A reply up to this size is copied to the stack.
const SHORT: usize = 64;

/// The memory for a copy of this size is kept for the next, since new pages cost more than the copying.
const KEPT_COPIES: RangeInclusive<usize> = 128 << 10..=WARM_BYTES as usize;

pub(crate) struct Outbox {
    file: File,
    /// Offsets that have been read. The next launch on any pipeline tells the device.
    released: Mutex<Vec<u64>>,
    any_released: AtomicBool,
    spare: Mutex<Vec<u8>>,
}

/// The host's own copy of a reply.
struct Copied<'a> {
    bytes: Vec<u8>,
    length: usize,
    outbox: &'a Outbox,
}

impl Deref for Copied<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Drop for Copied<'_> {
    fn drop(&mut self) {
        if KEPT_COPIES.contains(&self.bytes.len()) {
            std::mem::swap(&mut *self.outbox.spare.lock(), &mut self.bytes);
        }
    }
}

impl Outbox {
    pub(crate) fn new(file: File) -> Self {
        let (released, any_released, spare) = Default::default();
        Self { file, released, any_released, spare }
    }

    fn read(&self, offset: u64, length: usize) -> Result<Copied<'_>> {
        let spare = KEPT_COPIES.contains(&length).then(|| std::mem::take(&mut *self.spare.lock()));
        let mut bytes =
            spare.filter(|it| it.len() >= length).map_or_else(|| zeroed_vec(length), Ok)?;
        self.file.read_exact_at(&mut bytes[..length], offset).map_err(Error::os("read a reply"))?;
        Ok(Copied { bytes, length, outbox: self })
    }

    fn holds(&self, offset: u64, length: usize) -> bool {
        self.file.metadata().is_ok_and(|file| {
            offset.checked_add(length as u64).is_some_and(|end| end <= file.len())
        })
    }

    fn release(&self, offset: u64, length: usize) {
        if offset.saturating_add(length as u64) > WARM_BYTES {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(&self.file, punch, offset, length as u64);
        }
        self.released.lock().push(offset);
        self.any_released.store(true, Ordering::Release);
    }

    #[inline]
    pub(super) fn has_released(&self) -> bool {
        self.any_released.load(Ordering::Relaxed)
    }

    pub(super) fn take_released(&self) -> Vec<u64> {
        self.any_released.swap(false, Ordering::Acquire);
        std::mem::take(&mut self.released.lock())
    }
}

/// A reply cell and the room after it.
#[derive(Clone, Copy)]
pub(super) struct ReplySlot<'a> {
    pub(super) memory: &'a Arc<SharedMemory>,
    pub(super) offset: usize,
    pub(super) room: usize,
}

impl<'a> ReplySlot<'a> {
    #[inline]
    pub(super) fn in_staging(staging: &'a Block, room: usize) -> Self {
        let (memory, offset) = staging.place();
        Self { memory, offset, room }
    }

    #[inline]
    pub(super) fn cell(self) -> &'a ReplyCell {
        self.memory.get(self.offset)
    }

    #[inline]
    fn copy_out(self, bytes: &mut [u8]) {
        self.memory.read(self.offset + size_of::<ReplyCell>(), bytes);
    }

    fn first_word(self) -> u64 {
        let mut word = [0; 8];
        self.copy_out(&mut word);
        u64::from_ne_bytes(word)
    }

    /// Returns `None` if the status is corrupt.
    #[inline]
    fn status(self) -> Option<Status> {
        let status = Status::decode(self.cell().status.load(Ordering::Relaxed));
        status.filter(|status| status.spilled || status.length <= self.room)
    }

    /// Gives the value of a finished call to `read`, or returns the call's failure. Use it once.
    #[inline]
    pub(super) fn read<R, E: From<Error>>(
        self,
        link: &Link,
        read: impl FnOnce(&[u8]) -> Result<R, E>,
    ) -> Result<R, E> {
        let (mut short, long);
        read(match self.status() {
            Some(Status { outcome: Outcome::Value, spilled: false, length: 0 }) => &[],
            Some(Status { outcome: Outcome::Value, spilled: false, length: length @ ..=SHORT }) => {
                short = [0; SHORT];
                self.copy_out(&mut short[..length]);
                &short[..length]
            }
            status => {
                long = self.read_slowly(link, status)?;
                &long
            }
        })
    }

    /// Like [`read`](Self::read), for a value that nobody wants.
    #[inline]
    pub(super) fn discard(self, link: &Link) -> Result<()> {
        match self.status() {
            Some(Status { outcome: Outcome::Value, spilled: false, .. }) => {}
            Some(Status { outcome: Outcome::Value, length, .. }) => {
                link.outbox.release(self.first_word(), length)
            }
            status => drop(self.read_slowly(link, status)?),
        }
        Ok(())
    }

    #[cold]
    fn read_slowly(self, link: &Link, status: Option<Status>) -> Result<Copied<'_>> {
        let status = status.ok_or_else(|| link.kill_as_corrupt())?;
        let bytes = if status.spilled {
            let offset = self.first_word();
            if !link.outbox.holds(offset, status.length) {
                return Err(link.kill_as_corrupt());
            }
            // A hostile device could claim a huge reply in a hole of the file, which the host would
            // have to allocate.
            if link.sandbox.get().and(link.arena.limit).is_some_and(|limit| status.length > limit) {
                link.outbox.release(offset, status.length);
                return Err(Error::out_of_memory(
                    status.length,
                    "its reply exceeds its memory limit",
                ));
            }
            let copy = link.outbox.read(offset, status.length);
            link.outbox.release(offset, status.length);
            copy?
        } else {
            let mut bytes = zeroed_vec(status.length)?;
            self.copy_out(&mut bytes);
            Copied { bytes, length: status.length, outbox: &link.outbox }
        };
        Err(match status.outcome {
            Outcome::Value => return Ok(bytes),
            Outcome::Panic => {
                Panic::decode(&bytes).map_or_else(|| link.kill_as_corrupt(), Error::Panicked)
            }
            Outcome::Refusal => Error::Refused(String::from_utf8_lossy(&bytes).into()),
            Outcome::Undelivered => {
                let length = self.first_word() as usize;
                limits::check("bytes in a reply", length, limits::MESSAGE_BYTES)?;
                Error::out_of_memory(
                    length,
                    "there is no room for its reply; check `ulimit -f` and free memory",
                )
            }
        })
    }
}
