//! Checks one work-group. Each of the emulator's hooks arrives here, and is passed to the analyses
//! that need it.

use std::sync::Arc;

use offlane_arch::{Instruction, Register};
use offlane_isa::ir::{Access, Action, Operation};
use offlane_isa::{Addresses, Context, Event, FaultKind, Position, WaveView, each_lane};

use crate::access::{
    AccessKind, SharedAccess, digests, is_swap, kind, lanes_by_memory, without_lanes,
};
use crate::barrier::Barriers;
use crate::dispatch::DispatchState;
use crate::hang::{self, HangDetector};
use crate::hooks;
use crate::lost_update::StoreInputs;
use crate::problem::{Location, ProblemKind, Problems};
use crate::report::Reporter;
use crate::shadow::Shadow;
use crate::simd::Simd;
use crate::stacks::{self, Team};
use crate::undefined::{ComputedInLds, Shuffles, Undefined, UndefinedUse};
use crate::votes::NarrowVote;
use crate::waits::GroupWaits;

/// The state for checking one work-group. It is reused for later groups of the same dispatch.
pub(crate) struct GroupChecker {
    dispatch: Arc<DispatchState>,
    position: Position,
    simd: Simd,
    shadow: Shadow,
    barriers: Barriers,
    team: Team,
    hang: HangDetector,
    waves: Vec<Undefined>,
    computed: ComputedInLds,
    shuffles: Shuffles,
    waits: GroupWaits,
    inputs: StoreInputs,
    problems: Problems,
}

impl GroupChecker {
    pub(crate) fn new(dispatch: Arc<DispatchState>, position: &Position) -> Self {
        let (barriers, hang, computed, shuffles, waits, inputs, problems) = Default::default();
        Self {
            shadow: Shadow::new(&dispatch, position.index),
            waves: (0..dispatch.launch.position(0).waves).map(|_| Undefined::default()).collect(),
            dispatch,
            position: *position,
            simd: Simd::detect(),
            barriers,
            team: Team::default(),
            hang,
            computed,
            shuffles,
            waits,
            inputs,
            problems,
        }
    }

    pub(crate) fn restart(&mut self, position: &Position) {
        (self.position, self.barriers, self.team) =
            (*position, Barriers::default(), Team::default());
        self.shadow.restart(position.index);
        self.hang.reset();
        self.waves.iter_mut().filter(|it| !it.is_empty()).for_each(|it| *it = Undefined::default());
        self.computed.clear();
        self.waits.restart();
    }

    pub(crate) fn finish(&mut self) {
        self.shadow.order.finish();
        self.dispatch.finish_group();
    }

    #[inline(always)]
    pub(crate) fn instruction(&mut self, wave: &mut Context<'_>, instruction: &Instruction) {
        if wave.tag() & hooks::DRAINS != 0 {
            self.shadow.order.drain(wave.number());
        }
        if wave.tag() & hooks::READS_CLOCK != 0 {
            self.hang.progress();
        }
        let is_doubted = wave.tag() & hooks::IS_DOUBTED != 0;
        if is_doubted {
            let found = self.waits.check(wave, instruction);
            self.report_wait(wave, found);
        }
        if wave.tag() & hooks::SCORES != 0 {
            self.waits.step(wave, instruction, is_doubted);
        }
        if wave.tag() & hooks::SHUFFLES != 0
            && wave.exec() != wave.size().all_lanes()
            && self.dispatch.checker.finds_uninitialised
            && !(self.dispatch.checker.is_bounded && self.shuffles.is_exhausted(wave, instruction))
        {
            self.waves[wave.number() as usize].expect_shuffle();
            wave.trace(true);
        }
        if wave.tag() & hooks::DROPS_VOTES != 0 {
            self.narrow_vote(wave);
        }
        if wave.tag() & hooks::HAS_NEW_STACK != 0 {
            self.team.set_stack(wave);
        } else if wave.tag() & hooks::HAS_NEW_FRAME != 0
            && let Some(fault) =
                self.dispatch.stack_size.and_then(|it| self.team.overflow(wave, it))
        {
            wave.fail(fault);
        }
    }

    pub(crate) fn operation(&mut self, wave: &mut Context<'_>, operation: &Operation) {
        let undefined = &mut self.waves[wave.number() as usize];
        let checker = &self.dispatch.checker;
        if checker.is_bounded {
            undefined.age();
        }
        let should_track =
            |wave: &WaveView<'_>, lanes| self.shuffles.should_track(checker, wave, lanes);
        let misuse = undefined.operation(wave, operation, should_track);
        wave.trace(undefined.is_in_registers());
        self.report_use(wave, misuse);
    }

    #[inline(always)]
    pub(crate) fn before_access(
        &mut self,
        wave: &mut Context<'_>,
        access: &Access,
        addresses: &Addresses,
    ) {
        if wave.tag() & hooks::DOUBTS_LDS != 0 && addresses.lds != 0 {
            let found = self.waits.access(wave, access, addresses);
            self.report_wait(wave, found);
        }
        if addresses.private != 0
            && let Some(fault) = self.beyond_private(access, addresses)
        {
            return wave.fail(fault);
        } else if access.action == Action::Load {
            return;
        }
        self.shadow.undefined_stored.clear();
        self.shadow.undefined_read.clear();
        if !self.waves[wave.number() as usize].is_empty() {
            self.store_undefined(wave, access, addresses);
        }
        if addresses.scratch != 0 {
            self.stack::<true>(wave, access, addresses);
        }
        if addresses.global | addresses.lds != 0 {
            self.simd.run(
                #[inline(always)]
                || self.shared::<true>(wave, access, addresses),
            );
            if !self.shadow.undefined_read.is_empty() && !is_swap(access) {
                let misuse = UndefinedUse::of_update(
                    wave,
                    access,
                    addresses,
                    &mut self.shadow.undefined_read,
                );
                self.report_use(wave, misuse);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn after_access(
        &mut self,
        wave: &mut Context<'_>,
        access: &Access,
        addresses: &Addresses,
    ) {
        if addresses.beyond_lds != 0 {
            self.beyond_lds(wave, access, addresses);
        }
        match kind(wave, access) {
            AccessKind::Load | AccessKind::Poll => {
                self.shadow.undefined_read.clear();
                if addresses.scratch != 0 {
                    self.stack::<false>(wave, access, addresses);
                }
                if addresses.global | addresses.lds != 0 {
                    self.simd.run(
                        #[inline(always)]
                        || self.shared::<false>(wave, access, addresses),
                    );
                }
            }
            AccessKind::Exchange => {
                let parts =
                    lanes_by_memory(addresses).into_iter().chain([(true, addresses.scratch)]);
                for (is_lds, _) in parts.filter(|it| it.1 != 0) {
                    self.shadow.order.acquire(wave.number(), is_lds);
                }
            }
            AccessKind::Store | AccessKind::Update => return,
        }
        let undefined = &mut self.waves[wave.number() as usize];
        if !self.shadow.undefined_read.is_empty() || !undefined.is_empty() {
            undefined.load(wave, access, addresses, &self.shadow.undefined_read, &self.computed);
            wave.trace(undefined.is_in_registers());
        }
    }

    /// Checks the lanes that reach global memory or LDS.
    #[inline(always)]
    fn shared<const WRITES: bool>(
        &mut self,
        wave: &Context<'_>,
        access: &Access,
        addresses: &Addresses,
    ) {
        let mut part = without_lanes(wave, access, addresses);
        let hashes;
        if WRITES && part.kind == AccessKind::Store {
            hashes = digests(wave, access, addresses);
            part.digests = Some(&hashes);
        }
        let [(_, mut global), (_, mut lds)] = lanes_by_memory(addresses);
        // A loop handles both kinds of memory, so that its large inlined body is compiled once.
        while global | lds != 0 {
            part.is_lds = global == 0;
            part.lanes = std::mem::take(if part.is_lds { &mut lds } else { &mut global });
            let reaches_host = self.shadow.access::<WRITES>(&self.dispatch, &part);
            let waits = matches!(part.kind, AccessKind::Poll | AccessKind::Exchange);
            if waits && reaches_host || WRITES && part.changing & part.lanes != 0 {
                self.hang.progress();
            }
            if !self.shadow.found.is_empty() {
                self.report_found(wave, &part);
            }
        }
    }

    /// Checks the lanes that access a stack which other waves may access too.
    #[inline(never)]
    fn stack<const WRITES: bool>(
        &mut self,
        wave: &Context<'_>,
        access: &Access,
        addresses: &Addresses,
    ) {
        let lanes = self.team.shared_lanes(wave, self.position.waves, addresses);
        if lanes == 0 || !self.dispatch.checker.finds_races {
            return;
        }
        self.simd.run(
            #[inline(always)]
            || {
                let is_store = WRITES && access.action == Action::Store;
                let hashes = is_store.then(|| digests(wave, access, addresses));
                let (digests, part) = (hashes.as_ref(), without_lanes(wave, access, addresses));
                let part = &SharedAccess { is_stack: true, lanes, digests, ..part };
                self.shadow.access_stack::<WRITES>(&self.dispatch, part, stacks::start(wave));
                if !self.shadow.found.is_empty() {
                    self.report_found(wave, part);
                }
            },
        );
    }

    #[cold]
    fn report_found(&mut self, wave: &Context<'_>, access: &SharedAccess<'_>) {
        let (launch, group, problems) =
            (&self.dispatch.launch, self.position.id, &mut self.problems);
        Reporter { wave, access, launch, group, problems }
            .report(&mut self.shadow.found, &mut self.inputs);
    }

    fn narrow_vote(&mut self, wave: &Context<'_>) {
        let upper = Register::at((wave.tag() >> hooks::REGISTER) as usize);
        let lanes = upper.map_or(0, |it| wave.register(it)[0].count_ones());
        if lanes != 0
            && let Some(vote) = wave.function().and_then(|it| NarrowVote::at(it, wave.pc()))
        {
            let location = Location { pc: vote.user, ..Location::of(wave, self.position.id, None) };
            self.problems.add(ProblemKind::NarrowVote { lanes }, location);
        }
    }

    fn report_wait(&mut self, wave: &WaveView<'_>, found: Option<(ProblemKind, Option<u32>)>) {
        if let Some((kind, lane)) = found {
            self.problems.add(kind, Location::of(wave, self.position.id, lane));
        }
    }

    #[cold]
    fn beyond_lds(&mut self, wave: &Context<'_>, access: &Access, addresses: &Addresses) {
        let lanes = addresses.beyond_lds;
        let part = &SharedAccess { is_lds: true, lanes, ..without_lanes(wave, access, addresses) };
        let (launch, group, problems) =
            (&self.dispatch.launch, self.position.id, &mut self.problems);
        Reporter { wave, access: part, launch, group, problems }.beyond_lds(access.offset);
    }

    #[cold]
    fn store_undefined(&mut self, wave: &Context<'_>, access: &Access, addresses: &Addresses) {
        let (undefined, undefined_stored) =
            (&mut self.waves[wave.number() as usize], &mut self.shadow.undefined_stored);
        if self.dispatch.checker.is_bounded {
            undefined.age();
        }
        let misuse = undefined.store(
            access,
            addresses,
            is_swap(access),
            undefined_stored,
            &mut self.computed,
        );
        self.report_use(wave, misuse);
    }

    pub(crate) fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        let (number, group) = (wave.number(), self.position.id);
        self.team.note(event);
        match event {
            Event::Arrived => {
                let location = Location::of(wave, group, None);
                if self.dispatch.has_common_barriers {
                    let size = wave.size().lanes();
                    let lanes = (self.position.items() - number * size).min(size);
                    let absent = u64::MAX >> (64 - lanes) & !wave.exec();
                    self.barriers.arrive(&location, absent, &mut self.problems);
                }
                self.hang.set_location(number, Some(location));
            }
            Event::Released => {
                self.barriers.release(&mut self.problems);
                self.shadow.pass_barrier();
                self.waits.pass_barrier();
            }
            Event::Paused => {
                let DispatchState { checker, launch, .. } = &*self.dispatch;
                let state = || hang::state(wave, launch.target.limits.vgprs);
                if let Some(waves) =
                    self.hang.pause(checker, Location::of(wave, group, None), state)
                {
                    self.problems
                        .add(ProblemKind::Stuck { waves }, Location::of(wave, group, None));
                    wave.fail(FaultKind::Hang);
                }
            }
            Event::Ended => {
                self.barriers.end_wave();
                self.hang.set_location(number, None);
                self.hang.progress();
            }
            _ => {}
        }
    }

    pub(crate) fn flush(&mut self) {
        self.shadow.leave_thread();
        if !self.problems.is_empty() {
            self.problems.take().into_iter().for_each(&self.dispatch.report);
        }
    }

    fn report_use(&mut self, wave: &WaveView<'_>, misuse: Option<UndefinedUse>) {
        if let Some(UndefinedUse { misuse, lane, origin }) = misuse {
            let location = Location::of(wave, self.position.id, Some(lane));
            match origin.idle_lane {
                Some(idle_lane) => {
                    let shuffle = self.shuffles.location(origin, &location);
                    self.problems
                        .add(ProblemKind::IdleLane { idle_lane, misuse, used: location }, shuffle);
                }
                None => self.problems.add(ProblemKind::Uninitialised { misuse, origin }, location),
            }
        }
    }

    /// The fault for an access beyond the private memory that the kernel has asked for. The
    /// hardware allots a little more, and so would hide such an overrun.
    #[inline(always)]
    fn beyond_private(&self, access: &Access, addresses: &Addresses) -> Option<FaultKind> {
        let limit = self.dispatch.launch.private_segment_size.next_multiple_of(4);
        let is_beyond = |offset: u64| offset.saturating_add(access.size.into()) > limit.into();
        if !is_beyond(addresses.of.bounds().1) {
            return None;
        }
        let lane = each_lane(addresses.private).find(|&lane| is_beyond(addresses.of.lane(lane)))?;
        Some(FaultKind::Scratch { write: access.action != Action::Load, limit, lane: lane as u32 })
    }
}
