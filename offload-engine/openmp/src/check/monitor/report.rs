//! What the monitor has found. A handler only records it, since wording it takes the program's `malloc`.

use offlane_report::findings::Recorder;

use super::thread::MonitorError;
use crate::check::bounds::Bound;
use crate::check::explain::{self, Access, KernelInfo, NamedBlock};
use crate::check::stack;
use crate::source::{Name, Site};

/// An access by the host's own code.
pub(super) struct HostAccess {
    pub(super) calls: Vec<u64>,
    pub(super) size: u64,
    pub(super) writes: bool,
}

pub(super) enum Report {
    /// `address` is the device's address for the first stale byte.
    Stale {
        access: HostAccess,
        address: u64,
        named: NamedBlock,
        kernel: KernelInfo,
        is_unmapped: bool,
    },
    Race {
        access: HostAccess,
        site: Site,
        name: Name,
        copies_back: bool,
    },
    /// A bound has left out accesses to the data of this kernel, or of a directive that copies.
    Bound(Option<KernelInfo>),
    Unmonitored(MonitorError),
}

impl HostAccess {
    fn symbolise(self) -> Access {
        let (size, writes) = (Some(self.size), Some(self.writes));
        Access { size, writes, stack: stack::in_host(&self.calls), ..Access::default() }
    }
}

impl Report {
    pub(super) fn submit(self) {
        let Ok(Some(recorder)) = Recorder::current() else { return };
        match self {
            Self::Stale { access, address, named, kernel, is_unmapped } => {
                let access = Access { address, kernel_info: Some(kernel), ..access.symbolise() };
                explain::report(explain::stale_on_host(&access, &named, is_unmapped));
            }
            Self::Race { access, site, name, copies_back } => {
                explain::report(explain::race_with_host(
                    &access.symbolise(),
                    site,
                    name,
                    copies_back,
                ));
            }
            Self::Bound(kernel) => {
                Bound::Steps.report(recorder, kernel.map(|it| it.name()).as_deref(), 1)
            }
            Self::Unmonitored(MonitorError(cause, remedy)) => {
                let reason = format!("the host's own accesses to mapped data, since {cause}");
                recorder.partly_checked(None, &reason, remedy, 1);
            }
        }
    }
}
