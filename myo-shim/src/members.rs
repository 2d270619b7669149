//! The *members* of the heap, which are the processes that share it, and finding out which are
//! alive.
//!
//! Each member has a number that is never reused, and holds a POSIX lock on the byte of the heap's
//! file at that offset. Linux releases the lock when the member's last thread has ended, and a
//! forked child does not inherit it. So any process can tell for certain that a member will never
//! write again, without a thread to watch it. Closing any descriptor of the file would release the
//! lock too, so none is ever closed.
//!
//! A live member also has an *index* in the table of members. Unlike numbers, indexes are reused.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::num::NonZeroU32;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::{Error, Heap, Result};

/// How many processes can have the heap at once.
pub(crate) const MAX_MEMBERS: usize = 256;

/// A process that has, or had, the heap.
pub(crate) type Member = NonZeroU32;

/// Set in a member's entry when it exits normally. It keeps the entry until it is gone, because its
/// other threads may still be counting their readers under its index.
const LEAVING: u64 = 1 << 32;

/// The rest of an entry counts crashes, so that one exchange both frees the entry and records why.
const CRASH: u64 = 1 << 33;

#[repr(C, align(64))]
pub(crate) struct Members {
    last_member: AtomicU32,
    /// One past the highest index that was ever used.
    extent: AtomicUsize,
    entries: [AtomicU64; MAX_MEMBERS],
}

impl Members {
    pub(crate) fn extent(&self) -> usize {
        self.extent.load(SeqCst)
    }

    fn used_entries(&self) -> &[AtomicU64] {
        &self.entries[..self.extent()]
    }
}

impl Heap {
    /// This process, unless it is a forked child.
    #[inline]
    pub(crate) fn me(self) -> Result<Member> {
        Member::new(self.0.local.member.load(Relaxed)).ok_or_else(|| Error::Forked)
    }

    #[inline]
    pub(crate) fn is_forked(self) -> bool {
        self.0.local.member.load(Relaxed) == 0
    }

    /// Makes this process a member. `file` is the heap's.
    pub(crate) fn add_member(self, file: OwnedFd) -> Result<()> {
        let (members, local) = (&self.0.header.members, self.0.local);
        let member = members.last_member.fetch_add(1, Relaxed) + 1;
        // If a standard stream is closed, the program's output must not land in the heap.
        let moved = rustix::io::fcntl_dupfd_cloexec(file, 3);
        let moved = moved.map_err(|error| Error::Mapping(format!("{error}; raise `ulimit -n`")))?;
        local.descriptor.store(moved.into_raw_fd(), Relaxed);
        self.byte_lock(libc::F_SETLK, member).map_err(|error| Error::Mapping(error.to_string()))?;
        self.count_crashes();
        let take = |member_index: &AtomicU64| {
            let occupy = |word| (word as u32 == 0).then_some(word | u64::from(member));
            member_index.fetch_update(SeqCst, SeqCst, occupy).is_ok()
        };
        let member_index = members.entries.iter().position(take);
        let member_index = member_index
            .ok_or_else(|| Error::limit("processes with the shared heap", MAX_MEMBERS))?;
        members.extent.fetch_max(member_index + 1, SeqCst);
        local.member_index.store(member_index as u32, Relaxed);
        local.member.store(member, Relaxed);
        keep_this_module_loaded();
        // SAFETY: the function stays loaded, and only changes an atomic.
        unsafe { libc::atexit(leave) };
        Ok(())
    }

    /// The heap's file, for a device to join with.
    pub(crate) fn file(self) -> BorrowedFd<'static> {
        // SAFETY: `add_member` gave up this descriptor, which is never closed.
        unsafe { BorrowedFd::borrow_raw(self.0.local.descriptor.load(Relaxed)) }
    }

    /// Takes or tests the lock on `member`'s byte, and says whether another process holds it.
    fn byte_lock(self, command: c_int, member: u32) -> std::io::Result<bool> {
        let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
        let mut lock = libc::flock { l_type, l_whence, l_start: member.into(), l_len: 1, l_pid: 0 };
        // SAFETY: both commands take a `flock`, and neither blocks.
        match unsafe { libc::fcntl(self.0.local.descriptor.load(Relaxed), command, &raw mut lock) }
        {
            0 => Ok(lock.l_type != libc::F_UNLCK as libc::c_short),
            _ => Err(std::io::Error::last_os_error()),
        }
    }

    /// Whether the process numbered `member` has ended. Zero is not a member's number.
    pub(crate) fn is_gone(self, member: u32) -> bool {
        member != 0
            && member != self.0.local.member.load(Relaxed)
            && matches!(self.byte_lock(libc::F_GETLK, member), Ok(false))
    }

    /// How many crashes somebody has noticed.
    pub(crate) fn known_crashes(self) -> u64 {
        self.0
            .header
            .members
            .used_entries()
            .iter()
            .map(|member_index| member_index.load(SeqCst) / CRASH)
            .sum()
    }

    /// How many members have ended without exiting normally. It makes a system call for each live
    /// member.
    pub(crate) fn count_crashes(self) -> u64 {
        for member_index in self.0.header.members.used_entries() {
            let word = member_index.load(SeqCst);
            if self.is_gone(word as u32) {
                let crashes = word / CRASH + u64::from(word & LEAVING == 0);
                let _ = member_index.compare_exchange(word, crashes * CRASH, SeqCst, SeqCst);
            }
        }
        self.known_crashes()
    }
}

/// A device shuts down normally on its main thread. An exit on any other thread comes from a call,
/// and counts as a crash.
extern "C" fn leave() {
    if let Ok(heap) = Heap::get()
        && !heap.is_forked()
        && rustix::thread::gettid() == rustix::process::getpid()
    {
        let member_index = heap.0.local.member_index.load(Relaxed) as usize;
        heap.0.header.members.entries[member_index].fetch_or(LEAVING, SeqCst);
    }
}

/// Our exit and signal handlers may be in an image, which must then outlive its unloading.
fn keep_this_module_loaded() {
    let own = offlane_report::file_holding(leave as *const () as usize);
    if let Some(own) = own.and_then(|own| CString::new(own.as_os_str().as_bytes()).ok()) {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: with `RTLD_NOLOAD`, no code is loaded or run.
        unsafe { libc::dlopen(own.as_ptr(), flags) };
    }
}
