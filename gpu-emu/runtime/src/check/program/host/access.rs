//! Decides whether one access by the host to protected memory is a mistake, and reports it.

use std::ops::Range;
use std::sync::Arc;

use offlane_check::{Clock, Mode, RacingAccess, Work};
use offlane_report::file_holding;

use super::super::call::Origin;
use super::super::sites::{self, Calls};
use super::super::{Gpus, Program, x86};
use super::faults::aside;

/// The name prefixes of libraries whose accesses are not reported, because they may use a GPU's
/// memory directly, or synchronise in their own way.
const RUNTIMES: [&str; 8] = [
    "libamdhip64",
    "libomptarget",
    "libmpi",
    "libopen-pal",
    "libuc",
    "libfabric",
    "librccl",
    "mca_",
];

pub(super) struct Access {
    pub(super) bytes: Range<u64>,
    pub(super) writes: bool,
    /// The address of the instruction that makes the access. For an access by a function of the C
    /// library, it is the return address of the call.
    pub(super) position: u64,
    pub(super) is_instruction: bool,
}

impl Access {
    /// The call stack of the access, or `None` if one of the [`RUNTIMES`] is on it.
    fn calls(&self) -> Option<Calls> {
        Some(sites::calls_from(self.position, self.is_instruction)).filter(|calls| {
            let mut files = calls.iter().filter_map(|&it| file_holding(it as usize));
            !files.any(|file| {
                let name = file.file_name().unwrap_or_default().as_encoded_bytes();
                RUNTIMES.iter().any(|it| name.starts_with(it.as_bytes()))
            })
        })
    }
}

impl Program {
    /// If `access` touches a GPU's own memory, reports that, unprotects the block and returns true.
    pub(super) fn judge_device_pointer(&self, gpus: &Gpus, access: &Access) -> bool {
        let memory = &gpus.checks.memory;
        let Some(start) = memory.protection.block_in(&access.bytes) else { return false };
        let address = start.max(access.bytes.start);
        match access.calls() {
            Some(calls) => {
                aside(|| gpus.checks.report_device_pointer(&calls, address, access.writes))
            }
            None => memory.find_live(start).into_iter().for_each(|it| memory.open_to_host(&it)),
        }
        memory.protection.lift(address..address + 1);
        true
    }

    /// If `access` conflicts with outstanding work, releases that claim and returns true. The
    /// conflict is reported as a race, unless the access is synchronising or comes from a runtime.
    pub(super) fn judge_race(&self, gpus: &Gpus, access: &Access) -> bool {
        let completed = self.streams.lock().host();
        let Some(racing) = self.racing(gpus, &access.bytes, access.writes, &completed) else {
            return false;
        };
        let calls = access.calls();
        aside(|| {
            let is_polled = racing.mode != Mode::Read && access.is_instruction;
            if is_polled && x86::is_synchronising(access.position) {
                self.streams.lock().host_waited_for(&racing.work.completion());
            } else if let Some(calls) = calls {
                gpus.checks.report_host_race(&calls, access.writes, &racing);
            }
            self.release(gpus, |it| it.bytes.contains(&racing.address));
        });
        true
    }

    /// Reports where the copies of `work` race with those of other work, in the host's ordinary
    /// memory.
    pub(in super::super) fn judge_copies(&self, gpus: &Gpus, work: &Work) {
        let (used, completed) =
            (Origin::of(work).map(|it| it.used.lock().clone()), work.completion());
        for (bytes, writes) in used.unwrap_or_default() {
            let mode = if writes { Mode::Write } else { Mode::Read };
            self.racing(gpus, &bytes, writes, &completed)
                .inspect(|it| gpus.checks.report_unordered_copy(work, mode, it));
        }
    }

    /// Finds a claimed access that races with an access to `bytes`, which is ordered only after the
    /// work that `completed` covers.
    fn racing(
        &self,
        gpus: &Gpus,
        bytes: &Range<u64>,
        writes: bool,
        completed: &Clock,
    ) -> Option<RacingAccess> {
        let claims = self.watch.claims.lock();
        let outstanding = claims.iter().rev().filter(|it| !completed.covers(&it.work));
        outstanding.filter(|it| writes || it.writes).find_map(|claim| {
            let shared = bytes.start.max(claim.bytes.start)..bytes.end.min(claim.bytes.end);
            let mode = if claim.writes { Mode::Write } else { Mode::Read };
            match claim.has_shadow {
                _ if shared.is_empty() => None,
                true => gpus.checks.checker.against_host(shared, writes, completed),
                false => Some(RacingAccess {
                    work: Arc::clone(&claim.work),
                    mode,
                    pc: 0,
                    address: shared.start,
                }),
            }
        })
    }
}
