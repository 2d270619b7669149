//! The watcher's part in a kernel's [system calls](crate::check::device::calls).

use std::ops::Range;

use super::{Watched, Watcher};
use crate::check::device::calls;
use crate::check::protocol::{PAGE, RawAccess, overlap};
use crate::check::stack;
use crate::check::x86_64::{LoadUse, Thread, Touch};

impl Watcher {
    /// Traps the calls that point into `pages`. Where the system refuses, no page may be closed.
    pub(super) fn intercept(&mut self, pages: &Range<u64>) {
        if !self.budgets.is_cancelled()
            && let Err(error) = calls::intercept(pages)
        {
            self.budgets.cancel();
            self.reply.refusal = Some(error.to_string());
            for Watched { block, follows_writes, .. } in self.blocks.values_mut() {
                *follows_writes = false;
                block.open();
            }
        }
    }

    /// Where a system call can reach the byte at `address`, and those after it.
    pub(in crate::check::device) fn alias_for_call(&mut self, address: u64) -> u64 {
        let Some(key) = self.key(address) else { return address };
        self.note_fault(key);
        let Some(Watched { block, activity, .. }) = self.blocks.get_mut(&key) else {
            return address;
        };
        if self.heap.contains(&address) {
            return block.alias.of(address);
        }
        // The second view of an image's variables may end before the buffer does.
        if block.pages().clone().step_by(PAGE as usize).any(|it| !block.allows(it, true)) {
            activity.is_incomplete = true;
            block.open();
        }
        address
    }

    /// Checks the bytes that a system call of `thread` has moved.
    pub(in crate::check::device) fn record_call(&mut self, thread: &Thread<'_>, touch: &Touch) {
        let Some(key) = self.key(touch.bytes.start) else { return };
        let access = |address| RawAccess {
            address,
            bytes: Some(touch.bytes.clone()),
            writes: touch.writes,
            pointer: None,
            stack: stack::of_kernel(thread.position()),
        };
        self.check_access(key, thread, touch, || LoadUse::Copied, access);
        if touch.writes {
            self.release_clean(key);
        }
    }

    /// Treats `bytes` as both read and written, since a system call may have done either.
    pub(in crate::check::device) fn mark_written(&mut self, bytes: &Range<u64>) {
        let Some(key) = self.key(bytes.start) else { return };
        self.follow(key, false, RawAccess::default);
        if let Some(Watched { block, .. }) = self.blocks.get_mut(&key) {
            block.overwrite(&overlap(bytes, &block.bytes));
        }
    }

    /// Whether `address` is in the heap, and on no page that is watched.
    pub(in crate::check::device) fn is_between_blocks(&self, address: u64) -> bool {
        self.heap.contains(&address) && self.key(address).is_none()
    }

    /// Opens the pages that a call has filled, which would otherwise cost a step each.
    fn release_clean(&mut self, key: u64) {
        if let Some(Watched { block, activity, .. }) = self.blocks.get_mut(&key) {
            block.outdate();
            activity.is_incomplete |= !block.protect();
        }
    }
}
