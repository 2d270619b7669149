//! The findings for what the checker sees and hardware does not.

// The checker's enums may grow, and then each new variant needs its words here.
#![deny(clippy::wildcard_enum_match_arm)]

use offlane_check::{AccessKind, Location, Misuse, Origin, Problem, ProblemKind};
use offlane_report::findings::{Finding, Kind, Note};

use super::context::{Site, SourceContext, access_label};

impl SourceContext<'_> {
    pub(super) fn problem(
        &self,
        Problem { kind, location: place, .. }: &Problem,
    ) -> Option<Finding> {
        let site = Site::from(place);
        Some(match *kind {
            ProblemKind::Overrun { access, address, size, end, is_lds } => {
                let writes = !matches!(access, AccessKind::Load | AccessKind::Poll);
                match is_lds {
                    true => self.beyond_lds(
                        site,
                        &access_label(writes, size),
                        address as u32,
                        end as u32,
                    ),
                    false => self.beyond_allocation(site, &access_label(writes, size), address),
                }
            }
            ProblemKind::Uninitialised { misuse, origin } => {
                self.uninitialised(site, misuse, origin)
            }
            ProblemKind::Race { access, address, is_lds, earlier, ref other } => {
                let mut sides = [(access, place), (earlier, other)];
                // Which came first is chance, so the store leads, unless that would lose the callers.
                if earlier == AccessKind::Store && access != earlier && place.callers.is_empty() {
                    sides.reverse();
                }
                self.race(sides, address, is_lds)
            }
            ProblemKind::SkippedBarrier { lanes, waves } => {
                self.skipped_barrier(site, lanes, waves)
            }
            ProblemKind::Stuck { ref waves } => self.stuck(site, waves),
            ProblemKind::Unordered { access, ref rival } => self.unordered(site, access, rival)?,
            ProblemKind::Undecided { .. } => return None,
            _ => return None,
        })
    }

    /// Whether a race among the instructions at `pcs` would be one of an OpenMP runtime with itself.
    pub(super) fn are_runtimes_own(&self, pcs: [u64; 3]) -> bool {
        let (mut race, [first, others @ ..]) = (Finding::new(Kind::Race, ""), pcs);
        race.stack = self.stack(first, &[]);
        race.notes
            .extend(others.map(|pc| Note { message: String::new(), stack: self.stack(pc, &[]) }));
        race.is_runtimes_own()
    }

    fn place_in(&self, finding: &mut Finding, address: u64, is_lds: bool) {
        match is_lds {
            true => {
                finding.note(format!("the data is at offset {address} of the work-group's LDS"))
            }
            false => self.place_address(finding, address),
        }
    }

    fn uninitialised(&self, site: Site<'_>, misuse: Misuse, origin: Origin) -> Finding {
        let consequence = match misuse {
            Misuse::Branch => "decides a branch",
            Misuse::Address => "decides an address",
            Misuse::Value => "goes into a stored value",
            _ => "is used",
        };
        let message = format!("uninitialised {} {consequence}", memory_name(origin.is_lds));
        let mut finding = self.finding(Kind::Uninitialised, &message, site, "used here");
        self.place_in(&mut finding, origin.address, origin.is_lds);
        let stack = self.stack(origin.pc, &[]);
        let line = |it: &offlane_report::Frame| (it.file.clone(), it.line);
        if stack.first().map(line) != finding.stack.first().map(line) {
            finding.notes.push(Note { message: "it was read here".into(), stack });
        }
        finding
    }

    fn race(&self, sides: [(AccessKind, &Location); 2], address: u64, is_lds: bool) -> Finding {
        let [(access, place), (other_access, other)] = sides;
        let is_local = place.group == other.group;
        let between = if is_local { "waves" } else { "work-groups" };
        let message = format!("a race between {between} on {}", memory_name(is_lds));
        let mut finding =
            self.finding(Kind::Race, &message, place.into(), &format!("this {}", noun(access)));
        self.place_in(&mut finding, address, is_lds);
        finding.notes.push(Note {
            message: format!(
                "nothing orders that with this {} by {}",
                noun(other_access),
                self.who(other.into())
            ),
            stack: self.stack(other.pc, &other.callers),
        });
        let help = match is_local {
            true => "put a barrier such as __syncthreads() between the two, or use atomics",
            false => "use atomics, with a fence for other data, or split the kernel in two",
        };
        finding.help = Some(help.into());
        finding
    }

    fn skipped_barrier(&self, site: Site<'_>, lanes: u32, waves: u32) -> Finding {
        let label = match (lanes, waves) {
            (0, 1) => "1 wave has ended without it".into(),
            (0, _) => format!("{waves} waves have ended without it"),
            _ => format!("{lanes} of a wave's lanes do not reach it"),
        };
        let message = "part of a work-group skips a barrier";
        let mut finding = self.finding(Kind::Barrier, message, Site { lane: None, ..site }, &label);
        if site.lane.is_some() {
            finding.note(format!("the first to skip it is {}", self.who(site)));
        }
        finding.help =
            Some("move it out of the condition, and let no work-item return before it".into());
        finding
    }

    fn stuck(&self, site: Site<'_>, waves: &[Location]) -> Finding {
        let message = "the dispatch cannot finish, so it has been ended";
        let mut finding =
            self.finding(Kind::Hang, message, site, "goes round without changing anything");
        let mut others: Vec<_> = waves.iter().filter(|it| it.wave != site.wave).collect();
        others.sort_by_key(|it| (it.pc, &it.callers));
        for peers in
            others.chunk_by(|one, other| (one.pc, &one.callers) == (other.pc, &other.callers))
        {
            let numbers: Vec<_> = peers.iter().map(|it| it.wave.to_string()).collect();
            let message = match &numbers[..] {
                [only] => format!("its wave {only} stands here"),
                _ => format!("its waves {} stand here", numbers.join(", ")),
            };
            finding.notes.push(Note { message, stack: self.stack(peers[0].pc, &peers[0].callers) });
        }
        finding.help = Some(
            "a lane cannot wait for another of its wave, nor a work-group for one that has no room to \
             start (OFFLANE_GPU_CUS sets the room); if it waits for a later launch, raise \
             OFFLANE_CHECK_PATIENCE"
                .into(),
        );
        finding
    }
}

fn memory_name(is_lds: bool) -> &'static str {
    if is_lds { "shared memory (LDS)" } else { "global memory" }
}

fn noun(access: AccessKind) -> &'static str {
    match access {
        AccessKind::Load | AccessKind::Poll => "read",
        AccessKind::Store => "write",
        AccessKind::Update | AccessKind::Exchange => "atomic update",
        _ => "access",
    }
}
