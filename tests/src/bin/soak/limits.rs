//! Low limits on descriptors and memory, which processes that start meanwhile inherit.

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::watch;

/// Each is part of a message that puts the blame on a limit.
const REFUSALS: [&str; 6] = [
    "ulimit",
    "Too many open files",
    "Cannot allocate memory",
    "OUT_OF_RESOURCES",
    "memory allocation of",
    "failed to map segment",
];

/// The rounds after which the limits repeat.
pub(crate) const CYCLE: u64 = 6;

static LOW: Mutex<Option<Resource>> = Mutex::new(None);

/// A limit that is low until this is dropped.
pub(crate) struct Squeeze(Resource, Rlimit);

impl Squeeze {
    /// Lowers the limit, if any, whose turn it is in `round` to a little above what is in use.
    pub(crate) fn in_round(round: u64, rng: &mut Rng) -> Result<Option<Self>> {
        let own = std::process::id();
        let (resource, limit) = match round % CYCLE {
            2 => (Resource::Nofile, watch::entries(own, "fd") + rng.u64(..24)),
            4 => (
                Resource::As,
                (watch::kibibytes(own, "VmSize:") << 10) + rng.u64(16 << 20..128 << 20),
            ),
            _ => return Ok(None),
        };
        let old = getrlimit(resource);
        *LOW.lock() = Some(resource);
        setrlimit(resource, Rlimit { current: Some(limit), ..old })?;
        Ok(Some(Self(resource, old)))
    }
}

impl Drop for Squeeze {
    fn drop(&mut self) {
        setrlimit(self.0, self.1).expect("a soft limit can be put back");
        *LOW.lock() = None;
    }
}

pub(crate) fn is_low() -> bool {
    LOW.lock().is_some()
}

pub(crate) fn memory_is_low() -> bool {
    *LOW.lock() == Some(Resource::As)
}

/// Whether `error` names a limit, while one is low.
pub(crate) fn excuses(error: &anyhow::Error) -> bool {
    is_low() && {
        let message = format!("{error:#}");
        REFUSALS.iter().any(|part| message.contains(part))
    }
}
