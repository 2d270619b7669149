//! The bounds on the checker's cost, and how it tells the user that one has left something unchecked.

use offlane_report::findings::Recorder;

use super::explain::KernelInfo;
use crate::error::{Error, Result};

const UNLIMITED: &str = "OFFLANE_CHECK_BUDGET=unlimited";

/// A bound that a launch has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bound {
    Steps,
    Comparisons,
    Changes,
    Guards,
    Size,
    Tasks,
    Waits,
}

impl Bound {
    pub(super) fn report(self, recorder: &Recorder, kernel: Option<&str>, launches: u64) {
        let reason = match self {
            Self::Steps => {
                "accesses near a block's ends or to its unwritten or stale bytes, past the stepping budget"
            }
            Self::Comparisons => {
                "stale reads, since only an eighth of its data was compared with the host's"
            }
            Self::Changes => "stale reads of a block that the host keeps changing",
            Self::Guards => "reads beside the blocks past the limit on guard pages",
            Self::Tasks => {
                "races of a kernel with `nowait`, after its directive's first 8 launches"
            }
            Self::Waits => "races with a `nowait` kernel that ran for too long to be waited for",
            Self::Size => "the contents of a block of over 1 GiB",
        };
        let option = match self {
            Self::Guards => "OFFLANE_CHECK_BUDGET=unlimited with a larger vm.max_map_count",
            Self::Waits => "a shorter kernel",
            _ => UNLIMITED,
        };
        recorder.partly_checked(kernel, reason, option, launches);
    }
}

/// Under `offlane check`, reports a launch in the host's own process. Says whether it did.
pub(crate) fn note_unified(symbol: &str) -> Result<bool> {
    let Some(recorder) = Recorder::current().map_err(Error::Invalid)? else { return Ok(false) };
    let kernel = KernelInfo { symbol: symbol.into(), ..KernelInfo::default() }.name();
    let reason = "the program requires unified shared memory, so its accesses are not compared with its maps";
    recorder.unchecked(Some(&kernel), reason);
    Ok(true)
}
