//! Seeing the host use memory that outstanding work uses, or that is a GPU's own.
//!
//! What a kernel touches is known only once it has run. So a call that may leave work outstanding in the
//! host's memory lets that work finish before it returns, and then protects those pages until the program
//! has waited for it. A fault there is a race, however soon or late the host comes.
//!
//! Protecting pages costs more than a short launch. An allowance, which grows with the work that is done,
//! keeps that cost to a small share of the run.

mod access;
mod faults;
pub(super) mod objects;
mod settle;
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

/// A call earns one unit of the allowance, and so do this many work-items or bytes.
const FULL_ALLOWANCE: i64 = 1 << 17;
const ITEMS_PER_UNIT: u64 = 256;
const BYTES_PER_UNIT: u64 = 16 << 10;

/// What it costs to let work finish, and to protect one range of pages and open it again.
const SETTLING: i64 = 96;
const PROTECTING: i64 = 64;

/// The first calls from each site are watched whatever they cost.
const FREE_VISITS: u64 = 4;

/// After this many launches from one site have left the host's memory alone, the next are not waited for.
const QUIET: u32 = 4;

/// A GPU's memory is protected after this many waits at one site, and from then on ever more rarely.
const PROTECTED_VISITS: u64 = 16;

/// Only the latest claims are kept, and only so many of each piece of work.
const MOST_CLAIMS: usize = 256;
const MOST_CLAIMS_OF_WORK: usize = 32;

const OPTION: &str = "OFFLANE_CHECK_BUDGET=unlimited";

/// Whether work uses memory that the host can reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Gpu,
    Host,
    Unknown,
}

pub(super) struct Watch {
    /// The oldest first.
    claims: Mutex<Vec<Claim>>,
    has_claims: AtomicBool,
    is_bounded: bool,
    /// Whether the summary says that the allowance has run out.
    has_run_out: AtomicBool,
    allowance: AtomicI64,
    /// How many more accesses may be stepped through, beside the bytes that are claimed.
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
    /// Whether these are whole pages of an allocation, whose shadow knows the bytes. Otherwise they are
    /// exactly the bytes, in the host's ordinary memory.
    has_shadow: bool,
    /// Those that may be protected.
    pages: Range<u64>,
}

impl Watch {
    pub(super) fn new() -> Self {
        let (claims, has_claims, has_run_out, progress) = Default::default();
        let is_bounded = !matches!(offlane_settings::check_budget(0), Ok(None));
        let (allowance, steps, patience) =
            (FULL_ALLOWANCE.into(), faults::STEPS.into(), settle::PATIENCE.end.into());
        Self { claims, has_claims, is_bounded, has_run_out, allowance, steps, progress, patience }
    }

    pub(super) fn earn_by_copy(&self, bytes: u64) {
        self.earn(bytes / BYTES_PER_UNIT);
    }

    fn earn(&self, units: u64) {
        if units > 0 && self.allowance.load(Relaxed) < FULL_ALLOWANCE {
            self.allowance.fetch_add(units.min(FULL_ALLOWANCE as u64) as i64, Relaxed);
        }
    }

    fn spend(&self, site: &Site, units: i64) -> bool {
        let is_free = !self.is_bounded || site.visits() <= FREE_VISITS;
        let pay = |left: i64| (left > 0).then_some(left - units);
        is_free || self.allowance.fetch_update(Relaxed, Relaxed, pay).is_ok()
    }

    fn samples(&self, site: &Site) -> bool {
        !self.is_bounded || site.visits() <= PROTECTED_VISITS || site.visits().is_power_of_two()
    }
}

impl Submission {
    /// This many more work-groups of one of its dispatches have ended, with so many work-items each.
    pub(crate) fn groups_finished(&self, groups: u64, items: u64) {
        let Some(Program { watch, .. }) = Program::existing() else { return };
        watch.progress.fetch_add(1, Relaxed);
        watch.earn(groups * items / ITEMS_PER_UNIT);
    }
}

/// Has the host fault on `allocation`, if that is a GPU's own, which the program has just been given at `site`.
pub(super) fn keep_host_out(checks: &Checks, allocation: &Allocation, site: &Site) {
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
        reach: Reach,
    ) {
        let watch = &self.watch;
        watch.earn(1);
        let may_reach_host = match reach {
            Reach::Unknown => {
                site.quiet_calls.load(Relaxed) < QUIET && self.blocks.lock().has_shared()
            }
            reach => reach == Reach::Host,
        };
        if may_reach_host {
            if !watch.spend(site, SETTLING) {
                return self.give_up(gpus);
            } else if self.settle(gpus) {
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

    /// Notes what `work`, which has run, has used of the host's memory. Says whether that is anything.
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
                // Other ranks read and write this one's buffers, beside the claimed bytes too.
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

    /// Forgets the claims that `is_over`, and opens their pages. Returns those that are claimed and open.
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
        if !open.is_empty() && !self.watch.spend(site, PROTECTING * open.len() as i64) {
            return self.give_up(gpus);
        }
        if (with_blocks || !open.is_empty()) && faults::are_handled() {
            self.watch.steps.fetch_add(1, Relaxed);
            gpus.checks.memory.protect(&open, with_blocks, || gpus.is_idle());
        }
        // Pages that hold other data of the program's cannot be protected.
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

/// Call it last, when the hook is about to return to the program.
pub(super) fn before_return() {
    trace::start_if_requested();
}
