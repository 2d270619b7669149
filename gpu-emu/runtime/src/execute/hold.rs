//! Under `--seed`, holding kernels back until the host waits for one.
//!
//! Otherwise a short kernel would finish before the host had submitted the next. The host's timing,
//! and not the seed, would then decide the order of two queues. A host may also wait by polling
//! memory, which the runtime cannot see, so work is held only for a limited time.

use crate::clock;
use crate::process::Process;
use crate::runtime::Services;

/// The bounds of the time for which work is held, in nanoseconds.
const LONGEST: u64 = 100_000_000;
const SHORTEST: u64 = 1_000_000;

pub(super) struct Hold {
    /// The present time limit. It halves whenever it expires, so that a host which polls is not
    /// slowed for long.
    limit: u64,
    since: Option<u64>,
    /// Whether the limit has expired for the present work.
    is_lifted: bool,
}

impl Default for Hold {
    fn default() -> Self {
        Self { limit: LONGEST, since: None, is_lifted: false }
    }
}

impl Hold {
    pub(super) fn is_on(&mut self, services: &Services) -> bool {
        if self.is_lifted
            || Process::current().waits.is_for_work()
            || services.events.waits_for_work()
        {
            self.since = None;
            return false;
        }
        let now = clock::now();
        self.is_lifted = now - *self.since.get_or_insert(now) >= self.limit;
        !self.is_lifted
    }

    /// Called when no work is left.
    pub(super) fn reset(&mut self) {
        let limit = if self.is_lifted { self.limit / 2 } else { self.limit + SHORTEST };
        *self = Self { limit: limit.clamp(SHORTEST, LONGEST), ..Self::default() };
    }
}
