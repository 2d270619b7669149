//! One block in the device: which of its bytes must not be read, and therefore which pages are closed.
//!
//! Invariants:
//! - A byte is marked only while every write to it is seen. When the pages have to be opened, stale marks
//!   are forgotten, and unwritten ones count again only for words that still hold the poison.
//! - A block that is not watched at all is wholly open, so no access faults for ever.

use std::ops::Range;

use super::budget::{Budget, Cost, Watch};
use super::pages::{Alias, Protected, Protection};
use super::sampling::Sampling;
use crate::check::marks::{Bits, Marks};
use crate::check::protocol::{ItemId, PAGE, POISON, Violation, length, overlap, page_of, pages_of};
use crate::check::x86_64::{LoadUse, Touch};

/// A stretch of unwritten bytes that is shorter than this may be an unused member of a struct.
const HOLE: u64 = 64;

#[derive(Debug)]
pub(super) struct ProtectedBlock {
    pub(super) bytes: Range<u64>,
    pub(super) item_id: ItemId,
    pub(super) alias: Alias,
    pub(super) unwritten: Marks,
    pub(super) stale: Marks,
    pub(super) sampling: Sampling,
    /// The protection of the pages that no watch closes. It is less than full access while the checker waits for a
    /// first read or write.
    pub(super) base_protection: Protection,
    /// Whether its pages are the heap's, which are closed when no block is on them.
    is_in_heap: bool,
    protected: Protected,
    /// Whether the marks have changed since the pages were last protected.
    is_outdated: bool,
    /// The watches for which the last kernel had no steps left.
    suspended: [bool; Watch::ALL.len()],
    /// Whether the unwritten marks have been inferred from the poison, which is by the word.
    is_inferred: bool,
}

impl ProtectedBlock {
    pub(super) fn new(bytes: Range<u64>, item_id: ItemId, alias: Alias, is_in_heap: bool) -> Self {
        let all = if is_in_heap { Protection::Closed } else { Protection::Open };
        Self {
            protected: Protected::new(pages_of(&bytes), all),
            bytes,
            item_id,
            alias,
            unwritten: Marks::default(),
            stale: Marks::default(),
            sampling: Sampling::default(),
            base_protection: Protection::Open,
            is_in_heap,
            is_outdated: true,
            suspended: Default::default(),
            is_inferred: false,
        }
    }

    pub(super) fn pages(&self) -> &Range<u64> {
        &self.protected.pages
    }

    pub(super) fn allows(&self, address: u64, writes: bool) -> bool {
        match self.protected.at(address) {
            Protection::Closed => false,
            Protection::ReadOnly => !writes,
            Protection::Open => true,
        }
    }

    /// Notes that the marks or the base protection have changed.
    pub(super) fn outdate(&mut self) {
        self.is_outdated = true;
    }

    /// Resumes the watches for which `budget` has steps, and suspends the others. Returns whether it has steps for
    /// all. A watch is resumed only if the launch `is_alone`, since another kernel may be overwriting the poison.
    pub(super) fn acquire(&mut self, budget: &mut Budget<'_>, is_alone: bool) -> bool {
        let mut is_complete = true;
        for watch in Watch::ALL {
            let is_suspended = self.suspended[watch as usize];
            if self.watched_pages(watch).next().is_none() {
                self.suspended[watch as usize] = false;
            } else if !budget.has_steps_for(watch) || is_suspended && !is_alone {
                self.suspend(watch);
                is_complete = false;
            } else if is_suspended {
                budget.charge(watch, Cost::Resumption);
                (self.suspended[watch as usize], self.is_outdated) = (false, true);
                if watch == Watch::Unwritten {
                    self.infer_unwritten();
                }
            }
        }
        self.protect() && is_complete
    }

    /// Charges `budget` for a step on `page`. Returns whether every watch can go on.
    pub(super) fn charge(&mut self, page: u64, budget: &mut Budget<'_>) -> bool {
        let mut reasons = Watch::ALL.map(|watch| self.is_watching(watch, page));
        if !reasons.contains(&true) {
            // No watch needs the page: it lies between scattered pages, or its last mark has just gone.
            reasons = Watch::ALL.map(|watch| matches!(watch, Watch::Unwritten | Watch::Stale));
        }
        let mut is_complete = true;
        for watch in Watch::ALL.into_iter().filter(|&watch| reasons[watch as usize]) {
            budget.charge(watch, Cost::Step);
            if !budget.has_steps_for(watch) {
                self.suspend(watch);
                is_complete = false;
            }
        }
        self.protect() && is_complete
    }

    /// Gives up every watch, until the next launch. Returns whether the pages are open now.
    pub(super) fn open(&mut self) -> bool {
        Watch::ALL.into_iter().for_each(|watch| self.suspend(watch));
        self.sampling = Sampling::default();
        (self.base_protection, self.is_outdated) = (Protection::Open, false);
        self.protected.reset(Protection::Open).is_ok()
    }

    /// Brings the pages up to date. Returns whether that was possible; if not, they are open.
    pub(super) fn protect(&mut self) -> bool {
        if !std::mem::take(&mut self.is_outdated) {
            return true;
        }
        let watches = Watch::ALL.into_iter().filter(|&watch| !self.suspended[watch as usize]);
        let closed = watches
            .flat_map(|watch| self.watched_pages(watch))
            .chain(self.sampling.pages())
            .collect();
        self.protected.set(closed, self.base_protection).inspect_err(|_| _ = self.open()).is_ok()
    }

    /// Leaves the pages as they were before the block.
    pub(super) fn retire(mut self) {
        let all = if self.is_in_heap { Protection::Closed } else { Protection::Open };
        // If this fails, the pages stay open, which only hides a later use after free.
        let _ = self.protected.set(Vec::new(), all);
    }

    /// What is wrong with `touch`, and the first byte concerned. `load_use` is slow, so it is called only for a
    /// violation that `is_new`.
    pub(super) fn check_access(
        &self,
        touch: &Touch,
        is_new: impl Fn(Violation) -> bool,
        load_use: impl Fn() -> LoadUse,
    ) -> Option<(Violation, u64)> {
        let bytes = &touch.bytes;
        if overlap(bytes, &self.bytes) != *bytes && self.is_in_heap {
            let first =
                if self.bytes.contains(&bytes.start) { self.bytes.end } else { bytes.start };
            let is_meant = touch.is_exact
                && is_new(Violation::Overrun)
                && (touch.writes || load_use() != LoadUse::Scanned);
            return is_meant.then_some((Violation::Overrun, first));
        }
        if !touch.reads || !touch.is_exact {
            return None;
        }
        if let Some(first) = self.unwritten.first(bytes)
            && !self.suspended[Watch::Unwritten as usize]
            && is_new(Violation::Unwritten)
            && self.depends_on_unwritten(bytes, load_use())
        {
            return Some((Violation::Unwritten, first));
        }
        let first = self.stale.first(bytes).filter(|_| is_new(Violation::Stale))?;
        let is_meant = match load_use() {
            LoadUse::Scanned | LoadUse::Replaced => false,
            LoadUse::Masked if length(bytes) <= 8 => true,
            LoadUse::Picked | LoadUse::Masked => self.is_stale_throughout(bytes),
            LoadUse::Computed | LoadUse::Copied => true,
        };
        is_meant.then_some((Violation::Stale, first))
    }

    /// Notes that `bytes` hold good values now.
    pub(super) fn overwrite(&mut self, bytes: &Range<u64>) {
        self.unwritten.remove(bytes.clone());
        self.stale.remove(bytes.clone());
    }

    /// Stops stepping on `page`, if no watch needs it any more.
    pub(super) fn release_if_clean(&mut self, page: u64) {
        if !self.sampling.has_page(page)
            && !Watch::ALL.into_iter().any(|watch| self.is_watching(watch, page))
        {
            self.protected.release(page);
        }
    }

    fn depends_on_unwritten(&self, bytes: &Range<u64>, load_use: LoadUse) -> bool {
        let (size, page) = (length(bytes), page_of(bytes.start));
        // A kernel may have stored a byte that happens to be the poison's.
        if self.is_inferred && size < POISON.len() as u64 && !self.unwritten.fills_page(page) {
            return false;
        }
        let is_whole = self.unwritten.count(bytes) == size;
        let is_hole = || {
            let (before, after) = (bytes.end - HOLE..bytes.end, bytes.start..bytes.start + HOLE);
            let around = overlap(&(before.start..after.end), &self.bytes);
            [before, after, around].iter().all(|it| self.unwritten.count(it) < length(it))
        };
        // In an array of structs, an unused member gives many unwritten stretches, not one.
        let is_alone = || {
            [page - PAGE, page, page + PAGE].map(|it| self.unwritten.runs(it)).iter().sum::<u32>()
                == 1
        };
        match load_use {
            LoadUse::Scanned | LoadUse::Masked | LoadUse::Replaced => false,
            LoadUse::Picked => is_whole,
            // A register may hold a small struct with its padding, but a vector's lanes all count.
            LoadUse::Computed => is_whole || size > 8,
            LoadUse::Copied if !is_whole => self.unwritten.count(bytes) > HOLE,
            LoadUse::Copied => size < 8 || size == 8 && is_alone() || !is_hole(),
        }
    }

    /// Whether each word of `bytes` has changed, so that it does not matter which are picked.
    fn is_stale_throughout(&self, bytes: &Range<u64>) -> bool {
        bytes.clone().step_by(4).all(|at| self.stale.count(&(at..at + 4)) > 0)
    }

    fn suspend(&mut self, watch: Watch) {
        if watch == Watch::Stale {
            self.is_outdated |= !std::mem::take(&mut self.stale).is_empty();
        } else {
            self.is_outdated |= !std::mem::replace(&mut self.suspended[watch as usize], true);
        }
    }

    fn is_watching(&self, watch: Watch, page: u64) -> bool {
        !self.suspended[watch as usize]
            && match watch {
                Watch::Head | Watch::Tail => self.edge(watch) == Some(page),
                Watch::Unwritten => self.unwritten.has_page(page),
                Watch::Stale => self.stale.has_page(page),
            }
    }

    fn edge(&self, watch: Watch) -> Option<u64> {
        let edge = match watch {
            Watch::Head => self.bytes.start,
            Watch::Tail => self.bytes.end,
            Watch::Unwritten | Watch::Stale => return None,
        };
        (edge % PAGE != 0).then_some(page_of(edge))
    }

    fn watched_pages(&self, watch: Watch) -> impl Iterator<Item = u64> {
        let marks = match watch {
            Watch::Head | Watch::Tail => None,
            Watch::Unwritten => Some(&self.unwritten),
            Watch::Stale => Some(&self.stale),
        };
        marks.into_iter().flat_map(Marks::pages).chain(self.edge(watch))
    }

    /// Keeps the marks on the words that still hold poison.
    fn infer_unwritten(&mut self) {
        self.is_inferred = true;
        let mut bytes = [0; PAGE as usize];
        for page in self.unwritten.pages().collect::<Vec<_>>() {
            self.alias.read(page, &mut bytes);
            let mut intact: Bits = [0; _];
            for (bits, line) in intact.iter_mut().zip(bytes.as_chunks::<64>().0) {
                for (index, word) in line.as_chunks().0.iter().enumerate() {
                    *bits |= (u64::from(*word == POISON) * 0xf) << (4 * index);
                }
            }
            // Among millions of random words, one may equal the poison by chance. Near an end of the block, a single
            // such word is more likely to be unwritten.
            let is_inside = page > self.bytes.start + PAGE && page + 2 * PAGE < self.bytes.end;
            if is_inside && intact.iter().map(|it| it.count_ones()).sum::<u32>() == 4 {
                intact.fill(0);
            }
            self.unwritten.edit(page, |bits| {
                bits.iter_mut().zip(intact).for_each(|(bits, intact)| *bits &= intact);
            });
        }
    }
}
