//! Adds what is known about the rest of the program to a kernel's finding: other work, pools, peer
//! GPUs and the host's source lines.

use offlane_check::{AccessKind, ProblemKind, RacingAccess};
use offlane_report::findings::{Finding, Kind};

use super::context::{Site, SourceContext};

impl SourceContext<'_> {
    /// The finding for an `access` that races with other work.
    pub(super) fn unordered(
        &self,
        site: Site<'_>,
        access: AccessKind,
        racing: &RacingAccess,
    ) -> Option<Finding> {
        let work = self.dispatch.submission.as_ref()?.work.as_ref()?;
        let mut finding = self.finding(Kind::Race, "", site, "");
        self.place_address(&mut finding, racing.address);
        Some(self.dispatch.checks.unordered_dispatch(finding, work, access, racing))
    }

    pub(super) fn add_program(&self, finding: &mut Finding, problem: &ProblemKind) {
        let address = match *problem {
            ProblemKind::Overrun { address, is_lds: false, .. } => {
                self.blame_pool(finding, address);
                Some(address)
            }
            ProblemKind::Race { address, is_lds: false, .. } => Some(address),
            ProblemKind::Uninitialised { origin, .. } if !origin.is_lds => Some(origin.address),
            ProblemKind::Unordered { ref racing, .. } => Some(racing.address),
            _ => None,
        };
        // The main location of a copy's finding is already the host's call, so do not add that call
        // again.
        let is_copy = matches!(problem, ProblemKind::Unordered { .. }) && finding.kernel.is_none();
        let launch = self.dispatch.submission.as_ref().filter(|_| !is_copy);
        self.dispatch.checks.add_context(finding, address, launch);
    }

    /// Rewords an overrun at `address`, if that lies within a pool.
    fn blame_pool(&self, finding: &mut Finding, address: u64) {
        let Some(block) = self.dispatch.checks.checker.block_near(address) else { return };
        (finding.kind, finding.message) = match block.is_freed && block.range.contains(&address) {
            true => {
                (Kind::UseAfterFree, "an access to a block that has gone back to its pool".into())
            }
            false => (Kind::OutOfBounds, "an access outside its block of a pool".into()),
        };
    }

    /// Rewords a fault at `address`, if only the lack of peer access has caused it.
    pub(super) fn blame_peer_access(&self, finding: &mut Finding, address: Option<u64>) {
        let is_peers = |address| {
            self.memory.find_live(address).is_some_and(|it| it.refuses(self.dispatch.agent))
        };
        if address.is_some_and(is_peers) {
            finding.kind = Kind::DevicePointer;
            finding.message = "an access to another GPU's memory, without peer access".into();
            finding.help = Some(
                "call `hipDeviceEnablePeerAccess` for that GPU while this one is current, or copy the data \
                 with `hipMemcpyPeer`"
                    .into(),
            );
        }
    }
}
