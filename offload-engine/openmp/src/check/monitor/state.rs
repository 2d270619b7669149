//! All that the monitor knows: its watches, the pages that have keys, and the thread that it monitors.
//!
//! The handlers take the lock. That is sound because a thread is never monitored while it has the lock,
//! and because whoever has the lock allocates only from the private heap.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::budget::{Budget, WatchedItem};
use super::copies::CopyWatch;
use super::pages::{KeyedPages, Runs};
use super::report::{HostAccess, Report};
use super::stale::StaleWatch;
use super::thread::{MonitorError, ThreadId};
use crate::check::explain::KernelInfo;
use crate::check::host::private_heap;
use crate::check::protocol::{PAGE, length, overlap};
use crate::check::stack;
use crate::check::x86_64::keys::{Keys, Trap};
use crate::check::x86_64::{LoadUse, Touch};

/// Changing the keys of some pages costs about as much as so many steps, and one more for so many bytes.
const KEYING_COST: (u64, u64) = (64, 1 << 20);

/// Pages that are no longer watched keep their keys for so many steps, since the next launch is likely to
/// need them again.
const IDLE_STEPS: u64 = 64;

static MONITOR: Mutex<Monitor> = Mutex::new(Monitor {
    stale: BTreeMap::new(),
    copies: Vec::new(),
    unawaited: Vec::new(),
    budget: Budget::new(),
    reports: Vec::new(),
    submitting: 0,
    keyed: KeyedPages::new(),
    thread: None,
    waiting: None,
    startup_error: None,
    sees_waits: false,
    has_ended: false,
    may_grow: false,
    must_shrink: false,
    idle_steps: 0,
});

/// Whether anything is watched, has a key or is waiting to be reported. If not, nobody need take the lock.
pub(super) static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

pub(super) struct Monitor {
    /// By the number of the device, and the block's address there.
    pub(super) stale: BTreeMap<(usize, u64), StaleWatch>,
    pub(super) copies: Vec<CopyWatch>,
    /// The tasks whose copies are to be watched, each with the thread that has created it.
    pub(super) unawaited: Vec<(u32, ThreadId)>,
    pub(super) budget: Budget,
    pub(super) reports: Vec<Report>,
    /// How many threads have taken reports and are still wording them.
    submitting: u32,
    pub(super) keyed: KeyedPages,
    /// The thread that is monitored whenever it is outside this library.
    pub(super) thread: Option<ThreadId>,
    /// The thread that was monitored until it began to wait in libomp. The pages keep their keys for it.
    pub(super) waiting: Option<ThreadId>,
    /// What has been known from the start to prevent monitoring. It is reported once there is something to watch.
    pub(super) startup_error: Option<MonitorError>,
    /// Whether libomp reports the program's teams and waits.
    pub(super) sees_waits: bool,
    pub(super) has_ended: bool,
    /// Whether the watches may need more pages than have keys, and whether they are to get no more than they need.
    pub(super) may_grow: bool,
    pub(super) must_shrink: bool,
    /// The steps since the latest launch that served no watch.
    pub(super) idle_steps: u64,
}

pub(super) fn with<T>(work: impl FnOnce(&mut Monitor) -> T) -> T {
    private_heap::during(|| {
        let monitor = &mut *MONITOR.lock().unwrap_or_else(PoisonError::into_inner);
        let result = work(monitor);
        let is_active =
            !(monitor.keyed.is_empty() && monitor.copies.is_empty() && monitor.reports.is_empty())
                || monitor.thread.is_some()
                || monitor.stale.values().any(|watch| !watch.watched.is_empty());
        IS_ACTIVE.store(is_active, Relaxed);
        result
    })
}

/// Words and logs the reports that are waiting. The caller must be free to use `malloc`.
pub(super) fn submit_reports() {
    let reports = with(|monitor| {
        monitor.submitting += 1;
        std::mem::take(&mut monitor.reports)
    });
    reports.into_iter().for_each(Report::submit);
    with(|monitor| monitor.submitting -= 1);
}

impl Monitor {
    /// Whether a finding may be lost if the process ends now: another thread is wording it, or a copy has yet
    /// to show whether a logged read has raced.
    pub(super) fn is_undecided(&self) -> bool {
        self.submitting > 0 || self.copies.iter().any(|it| !it.reads.is_empty())
    }

    /// The watches of `thread`: the item, the bytes that are watched, the trap, and the kernel if there is one.
    fn watches(
        &self,
        thread: ThreadId,
    ) -> impl Iterator<Item = (WatchedItem, &Range<u64>, Trap, Option<&KernelInfo>)> {
        let stale =
            self.stale.values().filter(move |it| it.is_for(thread) && !it.watched.is_empty());
        let copies = self.copies.iter().filter(move |it| it.thread == Some(thread));
        let stale = stale.map(|it| (it.item, &it.watched, Trap::All, Some(&it.kernel)));
        stale.chain(copies.map(|it| (it.item, &it.bytes, it.trap(), None)))
    }

    pub(super) fn is_watched(&self, thread: ThreadId, bytes: &Range<u64>) -> bool {
        self.watches(thread).any(|(_, watched, ..)| !overlap(watched, bytes).is_empty())
    }

    /// The pages that need keys while `thread` is monitored.
    pub(super) fn wanted(&self, thread: ThreadId) -> Runs {
        let spared = thread.control_block();
        let runs = self.watches(thread).flat_map(|(item, bytes, trap, _)| {
            let pages = self.budget.pages(&item, bytes);
            [0..spared.start, spared.end..u64::MAX].map(|side| (overlap(&pages, &side), trap))
        });
        runs.filter(|(pages, _)| !pages.is_empty()).collect()
    }

    /// Gives keys to just the pages in `wanted`.
    pub(super) fn set_keys(&mut self, keys: &Keys, thread: ThreadId, wanted: Runs) {
        (self.may_grow, self.must_shrink, self.idle_steps) = (false, false, 0);
        let bytes = self.keyed.set(keys, wanted);
        if bytes > 0 {
            self.charge(thread, None, KEYING_COST.0 + bytes / KEYING_COST.1);
        }
    }

    /// Takes all keys off, and monitors no thread until one leaves this library again.
    pub(super) fn release(&mut self, keys: &Keys) {
        self.keyed.set(keys, Runs::new());
        (self.thread, self.waiting) = (None, None);
    }

    /// Watches nothing from now on.
    pub(super) fn end(&mut self) {
        self.stale.clear();
        self.copies.clear();
        (self.has_ended, self.must_shrink) = (true, true);
    }

    /// Shares `steps` among the watches of `thread` on the page at `address`, or among all if none is there.
    pub(super) fn charge(&mut self, thread: ThreadId, address: Option<u64>, steps: u64) {
        let pages = |(item, bytes, ..): (WatchedItem, &Range<u64>, _, _)| {
            (item, self.budget.pages(&item, bytes))
        };
        let mut items =
            Vec::from_iter(self.watches(thread).map(pages).filter(|(_, it)| !it.is_empty()));
        match address {
            Some(at) if items.iter().any(|(_, it)| it.contains(&at)) => {
                items.retain(|(_, it)| it.contains(&at))
            }
            _ if address.is_some() || items.is_empty() => {
                self.idle_steps += 1;
                self.must_shrink |= self.idle_steps >= IDLE_STEPS;
                // A watch that has just gone idle is why the page still has its key.
                let is_near = |watch: &&StaleWatch| {
                    let pages = self.budget.pages(&watch.item, &watch.versions.host);
                    !pages.is_empty() && address.is_none_or(|at| pages.contains(&at))
                };
                items.extend(self.stale.values().find(is_near).map(|it| (it.item, 0..PAGE)));
            }
            _ => {}
        }
        for (item, _) in &items {
            self.charge_item(*item, steps.div_ceil(items.len() as u64));
        }
    }

    fn charge_item(&mut self, item: WatchedItem, steps: u64) {
        if self.budget.charge(item, steps) {
            let kernel = self.stale.values().find(|it| it.item == item).map(|it| it.kernel.clone());
            self.reports.push(Report::Bound(kernel));
            self.must_shrink = true;
        }
    }

    /// Checks one access by the instruction or the system call at `position`.
    pub(super) fn check(
        &mut self,
        thread: ThreadId,
        position: u64,
        touch: &Touch,
        load_use: impl Fn() -> LoadUse,
    ) {
        let load_use = LazyCell::new(load_use);
        let access = |writes| HostAccess {
            calls: stack::below(position),
            size: length(&touch.bytes),
            writes,
        };
        if !touch.is_exact && !touch.writes {
            return;
        }
        let mut raced = None;
        for watch in self.copies.iter_mut().filter(|it| it.thread == Some(thread) && touch.is_exact)
        {
            let bytes = overlap(&touch.bytes, &watch.bytes);
            let is_meant = || {
                matches!(*load_use, LoadUse::Computed | LoadUse::Copied)
                    || length(&touch.bytes) <= 8
            };
            if bytes.is_empty() || !touch.writes && (watch.trap() == Trap::Writes || !is_meant()) {
                continue;
            }
            if touch.writes || watch.has_changed(&bytes) {
                raced = raced.filter(|_| !watch.copies_back).or(Some((
                    watch.task,
                    watch.item,
                    watch.copies_back,
                )));
            } else if watch.is_pending {
                watch.log(position, bytes, || stack::below(position));
            }
        }
        if let Some((task, item @ (site, name, _), copies_back)) = raced {
            self.reports.push(Report::Race {
                access: access(touch.writes),
                site,
                name,
                copies_back,
            });
            self.copies.retain(|it| (it.task, it.item) != (task, item));
            self.must_shrink = true;
        }
        let mut costs = Vec::new();
        for watch in self.stale.values_mut().filter(|it| it.is_for(thread)) {
            let before = watch.watched.clone();
            let (first, cost) = watch.check(touch, || *load_use);
            self.must_shrink |= watch.watched != before;
            costs.extend((cost > 0).then_some((watch.item, cost)));
            self.reports.extend(first.filter(|_| raced.is_none()).map(|first| Report::Stale {
                access: access(false),
                address: watch.named.device_address(first),
                named: watch.named.clone(),
                kernel: watch.kernel.clone(),
                is_unmapped: watch.kept.is_some(),
            }));
        }
        costs.into_iter().for_each(|(item, cost)| self.charge_item(item, cost));
    }
}
