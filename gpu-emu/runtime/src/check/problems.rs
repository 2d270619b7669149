//! The findings for the checker's problems, which are mistakes that cause no fault on hardware.

// The checker's enums may grow, and each new variant then needs a message here.
#![deny(clippy::wildcard_enum_match_arm)]

use offlane_check::{AccessKind, Location, Misuse, Origin, Problem, ProblemKind};
use offlane_report::findings::{Finding, Kind, Note};

use super::atomics::is_atomic;
use super::context::{Site, SourceContext, access_label};

/// Where the data of a finding lies.
#[derive(Clone, Copy)]
struct Data {
    address: u64,
    is_lds: bool,
    is_stack: bool,
}

impl Data {
    fn memory(self) -> &'static str {
        match self {
            Self { is_lds: true, .. } => "shared memory (LDS)",
            Self { is_stack: true, .. } => "a local variable",
            _ => "global memory",
        }
    }
}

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
            ProblemKind::IdleLane { idle_lane, misuse, ref used } => {
                self.idle_lane(site, idle_lane, misuse, used.into())
            }
            ProblemKind::Race { access, address, is_lds, is_stack, earlier, ref other } => {
                let mut sides = [(access, place), (earlier, other)];
                // The order of the two accesses is a matter of chance, so show the store first,
                // unless that would lose the callers.
                if earlier == AccessKind::Store && access != earlier && place.callers.is_empty() {
                    sides.reverse();
                }
                self.race(sides, Data { address, is_lds, is_stack })?
            }
            ProblemKind::LostUpdate { address, is_lds, is_stack, ref load } => {
                self.lost_update(site, load.into(), Data { address, is_lds, is_stack })
            }
            ProblemKind::MissingWait { hazard, ref earlier, counter, count, ref instructions } => {
                self.missing_wait((site, earlier), hazard, (counter, count), instructions)?
            }
            ProblemKind::SkippedBarrier { lanes, waves } => {
                self.skipped_barrier(site, lanes, waves)
            }
            ProblemKind::NarrowVote { lanes } => self.narrow_vote(site, lanes),
            ProblemKind::Stuck { ref waves } => self.stuck(site, waves),
            ProblemKind::Unordered { access, ref racing } => {
                self.unordered(site, access, racing)?
            }
            ProblemKind::Undecided { .. } => return None,
            _ => return None,
        })
    }

    /// Whether a race among the instructions at `pcs` would be one of an OpenMP runtime with
    /// itself.
    pub(super) fn are_runtimes_own(&self, pcs: [u64; 3]) -> bool {
        let (mut race, [first, others @ ..]) = (Finding::new(Kind::Race, ""), pcs);
        race.stack = self.stack(first, &[]);
        race.notes
            .extend(others.map(|pc| Note { message: String::new(), stack: self.stack(pc, &[]) }));
        race.is_runtimes_own()
    }

    fn place_in(&self, finding: &mut Finding, Data { address, is_lds, is_stack }: Data) {
        match is_lds {
            _ if is_stack => {
                finding.note("the data is on the stack of one thread, and its whole team shares it")
            }
            true => {
                finding.note(format!("the data is at offset {address} of the work-group's LDS"))
            }
            false => self.place_address(finding, address),
        }
    }

    fn uninitialised(&self, site: Site<'_>, misuse: Misuse, origin: Origin) -> Finding {
        let data = Data { address: origin.address, is_lds: origin.is_lds, is_stack: false };
        let message = format!("uninitialised {} {}", data.memory(), consequence(misuse));
        let mut finding = self.finding(Kind::Uninitialised, &message, site, "used here");
        self.place_in(&mut finding, data);
        let stack = self.stack(origin.pc, &[]);
        let line = |it: &offlane_report::Frame| (it.file.clone(), it.line);
        if stack.first().map(line) != finding.stack.first().map(line) {
            finding.notes.push(Note { message: "it was read here".into(), stack });
        }
        finding
    }

    fn idle_lane(&self, shuffle: Site<'_>, lane: u32, misuse: Misuse, used: Site<'_>) -> Finding {
        let message = format!("a value shuffled from an idle lane {}", consequence(misuse));
        let label = format!("reads lane {lane}");
        let mut finding = self.finding(Kind::Uninitialised, &message, shuffle, &label);
        finding.note("that lane has returned, is in another branch, or lies beyond the work-group");
        let note = format!("the value is used here, by {}", self.who(used));
        finding.note_at(note, self.stack(used.pc, used.callers));
        finding.help = Some(
            "let all lanes take part in the shuffle, with a neutral value where they have no data, or \
             ignore what comes from those that do not"
                .into(),
        );
        finding
    }

    /// `None` if the source shows that both sides are atomic.
    fn race(&self, sides: [(AccessKind, &Location); 2], data: Data) -> Option<Finding> {
        let is_atomic = |&(access, place): &(_, &Location)| {
            self.stack(place.pc, &[]).first().is_some_and(|frame| is_atomic(access, frame))
        };
        if sides.iter().all(is_atomic) {
            return None;
        }
        let [(access, place), (other_access, other)] = sides;
        let is_local = place.group == other.group;
        let between = if is_local { "waves" } else { "work-groups" };
        let message = format!("a race between {between} on {}", data.memory());
        let mut finding =
            self.finding(Kind::Race, &message, place.into(), &format!("this {}", noun(access)));
        self.place_in(&mut finding, data);
        finding.notes.push(Note {
            message: format!(
                "nothing orders that with this {} by {}",
                noun(other_access),
                self.who(other.into())
            ),
            stack: self.stack(other.pc, &other.callers),
        });
        finding.help = Some(self.language(&finding.stack).help_with_race(is_local));
        Some(finding)
    }

    fn lost_update(&self, store: Site<'_>, load: Site<'_>, data: Data) -> Finding {
        let message = format!("a race between the lanes of a wave on {}", data.memory());
        let mut finding = self.finding(Kind::Race, &message, store, "this write");
        self.place_in(&mut finding, data);
        let note = format!(
            "lane {} stores another value there at once; both come from this read, so one update is lost",
            load.lane.unwrap_or_default()
        );
        finding.note_at(note, self.stack(load.pc, load.callers));
        finding.help = Some(self.language(&finding.stack).help_with_lost_update());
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

    fn narrow_vote(&self, site: Site<'_>, lanes: u32) -> Finding {
        let message = "half of a wave is left out of a ballot";
        let mut finding =
            self.finding(Kind::Barrier, message, site, "takes only 32 of its 64 bits");
        finding.note(format!("that drops the votes of {lanes} of the lanes from 32 on"));
        finding.help = Some("keep a ballot in 64 bits, and use __popcll and __ffsll on it".into());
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

fn consequence(misuse: Misuse) -> &'static str {
    match misuse {
        Misuse::Branch => "decides a branch",
        Misuse::Address => "decides an address",
        Misuse::Value => "goes into a stored value",
        _ => "is used",
    }
}

fn noun(access: AccessKind) -> &'static str {
    match access {
        AccessKind::Load | AccessKind::Poll => "read",
        AccessKind::Store => "write",
        AccessKind::Update | AccessKind::Exchange => "atomic update",
        _ => "access",
    }
}
