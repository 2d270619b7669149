//! How kernels, copies and waits change the monitor's watches.

use std::ops::Range;

use super::budget::{Coverage, WatchedItem};
use super::copies::CopyWatch;
use super::report::{HostAccess, Report};
use super::stale::{Reader, StaleWatch, Versions};
use super::state::Monitor;
use super::thread::ThreadId;
use crate::check::explain::{KernelInfo, NamedBlock};
use crate::check::marks::Marks;
use crate::check::protocol::{length, overlap};
use crate::check::task::Wait;
use crate::source::{Name, Site};

/// There are at most so many watches of each kind, since every step looks at all of them.
const MAX_WATCHES: usize = 256;

/// A block, as the number of its device and its address there.
type Key = (usize, u64);

/// The locked monitor. Nothing that is done with it may call `malloc` or `free`.
pub(in crate::check) struct Watches<'a>(pub(super) &'a mut Monitor);

/// A launch that has ended, as it concerns one block.
pub(in crate::check) struct EndedLaunch<'a> {
    pub(in crate::check) kernel: &'a KernelInfo,
    pub(in crate::check) reader: Reader,
    /// Whether it has visibly changed the block, so that a finding should name it and not an earlier one.
    pub(in crate::check) seems_to_write: bool,
}

/// A copy that a task makes or is going to make, with its bytes in the host.
pub(in crate::check) struct TaskCopy {
    pub(in crate::check) task: u32,
    pub(in crate::check) site: Site,
    pub(in crate::check) name: Name,
    pub(in crate::check) bytes: Range<u64>,
}

fn item(site: Site, name: Name, size: u64) -> WatchedItem {
    (site, name, if name == Name::default() { size.max(1).ilog2() } else { 0 })
}

impl Watches<'_> {
    /// This thread is about to launch a kernel that reaches the block. Other threads are not ordered with it.
    pub(in crate::check) fn launching(&mut self, key: Key, reader: Reader) {
        if let Some(watch) = self.0.stale.get_mut(&key).filter(|it| it.reader != Some(reader)) {
            watch.reader = None;
        }
    }

    /// A launch has ended that could reach the block. `may_differ` says whether it may have changed it.
    pub(in crate::check) fn launched(
        &mut self,
        key: Key,
        (named, versions): (&NamedBlock, Versions),
        EndedLaunch { kernel, reader, seems_to_write }: EndedLaunch<'_>,
        may_differ: impl FnOnce() -> bool,
    ) {
        let monitor = &mut *self.0;
        let item = item(named.block.site, named.block.name, length(&versions.host));
        monitor.idle_steps = 0;
        let is_watched = monitor.stale.get(&key).is_some_and(|it| !it.watched.is_empty());
        if monitor.has_ended
            || monitor.budget.coverage(&item) == Coverage::Nothing
            || !is_watched && !may_differ()
        {
            monitor.stale.entry(key).and_modify(|watch| watch.watched = 0..0);
            return;
        }
        if monitor.stale.len() == MAX_WATCHES && !monitor.stale.contains_key(&key) {
            monitor.stale.retain(|_, it| !it.watched.is_empty() || it.has_unseen_writes);
            if monitor.stale.len() == MAX_WATCHES {
                if monitor.budget.exclude(item) {
                    monitor.reports.push(Report::Bound(Some(kernel.clone())));
                }
                return;
            }
        }
        let watch = monitor.stale.entry(key).or_insert_with(|| StaleWatch {
            item,
            named: named.clone(),
            kernel: kernel.clone(),
            versions: versions.clone(),
            reader: None,
            watched: 0..0,
            written: Marks::default(),
            has_unseen_writes: false,
            harmless: [0; 2],
            kept: None,
        });
        if (seems_to_write || watch.watched.is_empty()) && watch.kernel.symbol != kernel.symbol {
            watch.kernel.clone_from(kernel);
        }
        (watch.versions, watch.harmless) = (versions, [0; 2]);
        let watched = if watch.is_reliable() { watch.versions.host.clone() } else { 0..0 };
        monitor.may_grow |= watch.watched != watched || watch.reader != Some(reader);
        (watch.watched, watch.reader) = (watched, Some(reader));
    }

    /// These `bytes` of the host's copy of the block have been transferred, in or out.
    pub(in crate::check) fn transferred(
        &mut self,
        key: Key,
        versions: Versions,
        bytes: Range<u64>,
    ) {
        let Some(watch) = self.0.stale.get_mut(&key) else { return };
        if bytes == versions.host {
            (watch.watched, watch.has_unseen_writes) = (0..0, false);
        }
        watch.written.remove(bytes);
        watch.versions = versions;
    }

    /// This library writes these `bytes` of the host's, with data from somewhere else than the block `except`.
    pub(in crate::check) fn overwritten(&mut self, bytes: &Range<u64>, except: Option<Key>) {
        let others = self.0.stale.iter_mut().filter(|(key, _)| Some(**key) != except);
        for (_, watch) in others {
            // A snapshot would not show the write if it left the values as they were.
            let written = overlap(&watch.versions.host, bytes);
            if !written.is_empty() {
                watch.written.insert(written);
            }
        }
    }

    /// The block is about to be unmapped. Its stale bytes stay watched if a part of it has been copied back,
    /// since then the host is unlikely to want its old values.
    pub(in crate::check) fn unmapping(&mut self, key: Key, is_partly_copied: bool) {
        let Some(watch) = self.0.stale.get_mut(&key) else { return };
        if !(is_partly_copied && watch.keep()) {
            self.0.stale.remove(&key);
        }
        self.0.must_shrink = true;
    }

    /// A directive begins, which may map unmapped memory again.
    pub(in crate::check) fn forget_unmapped(&mut self) {
        let count = self.0.stale.len();
        self.0.stale.retain(|_, watch| watch.kept.is_none());
        self.0.must_shrink |= self.0.stale.len() < count;
    }

    /// This thread starts a team, whose other threads are not monitored.
    pub(in crate::check) fn forking(&mut self) {
        self.0.stale.values_mut().for_each(StaleWatch::expect_unseen_writes);
    }

    /// This thread, within `level` parallel regions, has come to the end of `wait`.
    pub(in crate::check) fn waited(&mut self, wait: Wait, level: u8) {
        for watch in self.0.stale.values_mut() {
            let is_ordered = match (watch.reader, wait) {
                (Some(Reader::Awaiting(task)), _) => wait.covers(&task),
                (Some(Reader::Thread(_, inner)), Wait::Join(joined)) => inner >= joined,
                _ => false,
            };
            if is_ordered {
                watch.reader = Some(Reader::Thread(ThreadId::current(), level));
                self.0.may_grow = true;
            }
        }
    }

    /// This thread has created `task`, whose copies are to be watched.
    pub(in crate::check) fn task_created(&mut self, task: u32) {
        self.0.unawaited.push((task, ThreadId::current()));
    }

    /// The program may rely on `task` having ended.
    pub(in crate::check) fn task_awaited(&mut self, task: u32) {
        self.0.unawaited.retain(|(id, _)| *id != task);
        self.0.copies.iter_mut().filter(|it| it.task == task).for_each(|it| it.thread = None);
        self.0.copies.retain(|it| it.thread.is_some() || !it.reads.is_empty());
        self.0.must_shrink = true;
    }

    /// `task` makes no more copies.
    pub(in crate::check) fn task_finished(&mut self, task: u32) {
        self.0.copies.retain_mut(|watch| {
            if watch.task == task {
                (watch.is_pending, watch.reads) = (false, Vec::new());
            }
            watch.thread.is_some() || !watch.reads.is_empty()
        });
    }

    pub(in crate::check) fn copied_in(&mut self, copy: TaskCopy) {
        self.add(copy, false);
    }

    /// The task will make `copy` after its kernel.
    pub(in crate::check) fn will_copy_back(&mut self, copy: TaskCopy) {
        self.add(copy, true).into_iter().for_each(|watch| watch.is_pending = true);
    }

    /// The task is about to make `copy`, which changes the bytes in `changed`.
    pub(in crate::check) fn copying_back(&mut self, copy: TaskCopy, changed: &[Range<u64>]) {
        let is_expected = |it: &CopyWatch| {
            it.task == copy.task && it.is_pending && it.bytes.contains(&copy.bytes.start)
        };
        let watch = match self.0.copies.iter().position(is_expected) {
            Some(index) => self.0.copies.get_mut(index),
            None => self.add(copy, true),
        };
        let Some(watch) = watch else { return };
        watch.changed.extend_from_slice(changed);
        if let Some(read) = watch.take_racing_read() {
            let (site, name, _) = watch.item;
            let access = HostAccess { calls: read.calls, size: read.size, writes: false };
            (watch.thread, watch.reads) = (None, Vec::new());
            self.0.reports.push(Report::Race { access, site, name, copies_back: true });
        }
    }

    fn add(
        &mut self,
        TaskCopy { task, site, name, bytes }: TaskCopy,
        copies_back: bool,
    ) -> Option<&mut CopyWatch> {
        let monitor = &mut *self.0;
        let &(_, thread) =
            monitor.unawaited.iter().find(|(id, _)| *id == task).filter(|_| !monitor.has_ended)?;
        let item = item(site, name, length(&bytes));
        if monitor.copies.len() == MAX_WATCHES {
            monitor.reports.extend(monitor.budget.exclude(item).then_some(Report::Bound(None)));
            return None;
        }
        monitor.may_grow = true;
        let (thread, changed, reads) = (Some(thread), Vec::new(), Vec::new());
        Some(monitor.copies.push_mut(CopyWatch {
            task,
            thread,
            item,
            bytes,
            copies_back,
            is_pending: false,
            changed,
            reads,
        }))
    }
}
