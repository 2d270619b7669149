//! Detects the host's accesses to memory that outstanding work uses, and to a GPU's own memory.
//!
//! The memory that a kernel touches is known only once it has run. So a call that may leave work
//! outstanding in host memory *drains* the queues, which means that it lets the work finish before
//! it returns. Each range that the work has used becomes a *claim*, whose pages are protected until
//! the program has waited for the work. A fault on claimed bytes is a race, however early or late
//! the host's access comes.
//!
//! Draining and protecting pages cost more than a short launch. They are paid for from a *budget*,
//! which grows with the work that the program does, and so keeps their cost to a small share of the
//! run.

mod access;
mod drain;
mod faults;
pub(super) mod objects;
mod system;
mod trace;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::Duration;

use offlane_check::Work;
use offlane_report::findings::Kind;
use parking_lot::Mutex;
use rangemap::RangeMap;

pub(super) use self::faults::aside;
pub(super) use self::system::{before_system_function, is_system_function};
use super::call::{Origin, Submission};
use super::sites::Site;
use super::{Gpus, Program};
use crate::check::Checks;
use crate::memory::{Allocation, Denied, GRANULE};

/// The initial budget, and the level up to which it is refilled. Each call earns one unit, as do
/// `ITEMS_PER_UNIT` work-items and `BYTES_PER_UNIT` copied bytes.
const FULL_BUDGET: i64 = 1 << 17;
const ITEMS_PER_UNIT: u64 = 256;
const BYTES_PER_UNIT: u64 = 16 << 10;

/// The cost of draining the queues, and that of protecting one range of pages and unprotecting it
/// again.
const DRAIN_COST: i64 = 96;
const PROTECT_COST: i64 = 64;

/// The first calls from each site are watched whatever they cost.
const FREE_VISITS: u64 = 4;

/// After this many launches from one site have not used host memory, later launches from there are
/// not drained.
const QUIET: u32 = 4;

/// A GPU's memory is protected at each call from a site up to this many, and afterwards whenever
/// the number of the site's calls is a power of two.
const PROTECTED_VISITS: u64 = 16;

/// The limits on claims, in total and for one piece of work. Beyond the total, the oldest are
/// dropped.
const MOST_CLAIMS: usize = 256;
const MOST_CLAIMS_OF_WORK: usize = 32;

const OPTION: &str = "OFFLANE_CHECK_BUDGET=unlimited";

/// Whether work uses memory that the host can reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryUse {
    Gpu,
    Host,
    Unknown,
}

pub(super) struct Watch {
    /// The oldest first.
    claims: Mutex<Vec<Claim>>,
    has_claims: AtomicBool,
    is_bounded: bool,
    /// Whether the summary has been told that the budget ran out.
    has_run_out: AtomicBool,
    budget: AtomicI64,
    /// How many more harmless accesses to protected pages may be single-stepped.
    steps: AtomicI64,
    /// Changes whenever a work-group ends.
    progress: AtomicU64,
    patience: Mutex<Duration>,
}

/// Memory that outstanding work has used.
struct Claim {
    work: Arc<Work>,
    bytes: Range<u64>,
    writes: bool,
    /// Whether `bytes` are whole pages of an allocation, whose shadow memory knows the exact bytes.
    /// Otherwise they are the exact bytes, in ordinary host memory.
    has_shadow: bool,
    /// The pages within `bytes` that may be protected.
    pages: Range<u64>,
}

impl Watch {
    pub(super) fn new() -> Self {
        let (claims, has_claims, has_run_out, progress) = Default::default();
        let is_bounded = !matches!(offlane_settings::check_budget(0), Ok(None));
        let (budget, steps, patience) =
            (FULL_BUDGET.into(), faults::STEPS.into(), drain::PATIENCE.end.into());
        Self { claims, has_claims, is_bounded, has_run_out, budget, steps, progress, patience }
    }

    pub(super) fn earn_by_copy(&self, bytes: u64) {
        self.earn(bytes / BYTES_PER_UNIT);
    }

    fn earn(&self, units: u64) {
        if units > 0 && self.budget.load(Relaxed) < FULL_BUDGET {
            self.budget.fetch_add(units.min(FULL_BUDGET as u64) as i64, Relaxed);
        }
    }

    fn spend(&self, site: &Site, units: i64) -> bool {
        let is_free = !self.is_bounded || site.visits() <= FREE_VISITS;
        let pay = |left: i64| (left > 0).then_some(left - units);
        is_free || self.budget.fetch_update(Relaxed, Relaxed, pay).is_ok()
    }

    fn samples(&self, site: &Site) -> bool {
        !self.is_bounded || site.visits() <= PROTECTED_VISITS || site.visits().is_power_of_two()
    }
}

impl Submission {
    /// Records that `groups` more work-groups of one of the call's dispatches have ended, with
    /// `items` work-items each.
    pub(crate) fn groups_finished(&self, groups: u64, items: u64) {
        let Some(Program { watch, .. }) = Program::existing() else { return };
        watch.progress.fetch_add(1, Relaxed);
        watch.earn(groups * items / ITEMS_PER_UNIT);
    }
}

/// Makes the host fault on `allocation`, if it is a GPU's own memory. The program has just
/// allocated it at `site`.
pub(super) fn deny_host_access(checks: &Checks, allocation: &Allocation, site: &Site) {
    // MPI passes a GPU's memory to system calls.
    if allocation.is_hidden() && !checks.is_mpi_rank && checks.recorder.wants(Kind::DevicePointer) {
        let is_new = !allocation.is_private.swap(true, Relaxed);
        let is_sampled = Program::existing().is_some_and(|it| it.watch.samples(site));
        if is_new {
            checks.memory.add_private(allocation, is_sampled && faults::are_handled());
        }
    }
}

impl Program {
    /// A call at `site` is about to return, and has left `work` outstanding.
    pub(super) fn after_submission(
        &self,
        gpus: &Gpus,
        site: &Site,
        work: &Arc<Work>,
        memory_use: MemoryUse,
    ) {
        let watch = &self.watch;
        watch.earn(1);
        let may_reach_host = match memory_use {
            MemoryUse::Unknown => {
                site.quiet_calls.load(Relaxed) < QUIET && self.blocks.lock().has_shared()
            }
            memory_use => memory_use == MemoryUse::Host,
        };
        if may_reach_host {
            if !watch.spend(site, DRAIN_COST) {
                return self.give_up(gpus);
            } else if self.drain(gpus) {
                let is_quiet = !self.claim(gpus, work) && watch.is_bounded;
                site.quiet_calls.fetch_add(is_quiet.into(), Relaxed);
            }
        }
        self.protect(gpus, site, false);
    }

    /// A call at `site` is about to return, and has waited for some work.
    pub(super) fn after_wait(&self, gpus: &Gpus, site: &Site) {
        self.protect(
            gpus,
            site,
            self.watch.samples(site) && gpus.checks.memory.protection.has_lifted_blocks(),
        );
    }

    /// Claims the host memory that `work` has used, after it has run. Returns whether there is any.
    fn claim(&self, gpus: &Gpus, work: &Arc<Work>) -> bool {
        let mut pages = std::mem::take(&mut *work.host_pages.lock());
        pages.sort_unstable_by_key(|&(page, writes)| (!writes, page));
        let runs = pages.chunk_by(|one, next| one.1 == next.1 && next.0 <= one.0 + GRANULE);
        let shadowed = runs.map(|run| (run[0].0..run[run.len() - 1].0 + GRANULE, run[0].1, true));
        let ordinary =
            Origin::of(work).map(|it| std::mem::take(&mut *it.used.lock())).unwrap_or_default();
        let ordinary = ordinary.into_iter().map(|(bytes, writes)| (bytes, writes, false));

        let (claims, mut has_any) = (&mut *self.watch.claims.lock(), false);
        for (bytes, writes, has_shadow) in shadowed.chain(ordinary).take(MOST_CLAIMS_OF_WORK) {
            let pages = match has_shadow {
                // Other ranks access this rank's buffers, even outside the claimed bytes, so
                // protect nothing.
                _ if gpus.checks.is_mpi_rank => 0..0,
                true => bytes.clone(),
                false => gpus.checks.memory.pages_within(&bytes),
            };
            claims.retain(|it| {
                (it.work.position.stream, &it.bytes, it.writes)
                    != (work.position.stream, &bytes, writes)
            });
            claims.push(Claim { work: work.clone(), bytes, writes, has_shadow, pages });
            has_any = true;
        }
        claims.drain(..claims.len().saturating_sub(MOST_CLAIMS));
        self.watch.has_claims.fetch_or(has_any, SeqCst);
        has_any
    }

    /// Drops the claims that the host has waited for or that `is_over` selects, and unprotects
    /// their pages. Returns the pages that are still claimed but are not protected.
    fn release(&self, gpus: &Gpus, is_over: impl Fn(&Claim) -> bool) -> Vec<(Range<u64>, Denied)> {
        if !self.watch.has_claims.load(SeqCst) {
            return Vec::new();
        }
        let completed = self.streams.lock().host();
        let (claims, mut wanted) = (&mut *self.watch.claims.lock(), RangeMap::new());
        claims.retain(|it| !completed.covers(&it.work) && !is_over(it));
        for (writes, denied) in [(false, Denied::Writes), (true, Denied::Accesses)] {
            let claims = claims.iter().filter(|it| it.writes == writes && !it.pages.is_empty());
            claims.for_each(|it| wanted.insert(it.pages.clone(), denied));
        }
        self.watch.has_claims.store(!claims.is_empty(), SeqCst);
        gpus.checks.memory.protection.keep_watching(&wanted)
    }

    fn protect(&self, gpus: &Gpus, site: &Site, with_blocks: bool) {
        let open = self.release(gpus, |_| false);
        if !open.is_empty() && !self.watch.spend(site, PROTECT_COST * open.len() as i64) {
            return self.give_up(gpus);
        }
        if (with_blocks || !open.is_empty()) && faults::are_handled() {
            self.watch.steps.fetch_add(1, Relaxed);
            gpus.checks.memory.protect(&open, with_blocks, || gpus.is_idle());
        }
        // Pages that also hold the program's other data cannot be protected, so trace the host's
        // next instructions instead.
        let is_exposed = |it: &Claim| it.pages != it.bytes;
        if self.watch.has_claims.load(SeqCst)
            && (!self.watch.is_bounded || site.visits() <= trace::VISITS)
            && self.watch.claims.lock().iter().any(is_exposed)
            && faults::are_handled()
        {
            trace::request();
        }
    }

    fn give_up(&self, gpus: &Gpus) {
        self.release(gpus, |_| true);
        let reason =
            "the host's accesses to the memory of outstanding work, after many short calls";
        if !self.watch.has_run_out.swap(true, Relaxed) {
            self.recorder.partly_checked(None, reason, OPTION, 1);
        }
    }
}

/// Call this last, when the hook is about to return to the program.
pub(super) fn before_return() {
    trace::start_if_requested();
}
