//! Checking one work-group: what the checker does at each hook.

use std::sync::Arc;

use foldhash::HashMap;
use offlane_arch::Atomic;
use offlane_isa::ir::{Access, Action, Operation};
use offlane_isa::{
    Addresses, Context, Event, FaultKind, LANES, Position, Vector, WaveView, each_lane,
};

use crate::access::{AccessKind, SharedAccess};
use crate::barrier::Barriers;
use crate::dispatch::Dispatch;
use crate::hang::{self, HangDetector};
use crate::hooks;
use crate::problem::{Location, Misuse, Origin, ProblemKind, Problems};
use crate::report::Reporter;
use crate::shadow::Shadow;
use crate::simd::Simd;
use crate::undefined::{Computed, Undefined, Use};

/// It serves one group after another, all of one dispatch.
pub(crate) struct GroupChecker {
    dispatch: Arc<Dispatch>,
    position: Position,
    simd: Simd,
    shadow: Shadow,
    barriers: Barriers,
    hang: HangDetector,
    waves: Vec<Undefined>,
    computed: Computed,
    /// Where a value that was computed from each origin first went to LDS. That is named if it ever matters.
    first_stores: HashMap<Origin, Location>,
    problems: Problems,
}

impl GroupChecker {
    pub(crate) fn new(dispatch: Arc<Dispatch>, position: &Position) -> Self {
        let (barriers, hang, computed, first_stores, problems) = Default::default();
        Self {
            shadow: Shadow::new(&dispatch, position.index),
            waves: (0..dispatch.launch.position(0).waves).map(|_| Undefined::default()).collect(),
            dispatch,
            position: *position,
            simd: Simd::detect(),
            barriers,
            hang,
            computed,
            first_stores,
            problems,
        }
    }

    pub(crate) fn restart(&mut self, position: &Position) {
        (self.position, self.barriers) = (*position, Barriers::default());
        self.shadow.restart(position.index);
        self.hang.reset();
        self.waves.iter_mut().filter(|it| !it.is_empty()).for_each(|it| *it = Undefined::default());
        self.computed.clear();
        self.first_stores.clear();
    }

    pub(crate) fn finish(&mut self) {
        self.shadow.order.finish();
        self.dispatch.finish_group();
    }

    #[inline(always)]
    pub(crate) fn instruction(&mut self, wave: &Context<'_>) {
        if wave.tag() & hooks::DRAINS != 0 {
            self.shadow.order.drain(wave.number());
        }
        if wave.tag() & hooks::READS_CLOCK != 0 {
            self.hang.progress();
        }
    }

    pub(crate) fn operation(&mut self, wave: &mut Context<'_>, operation: &Operation) {
        let undefined = &mut self.waves[wave.number() as usize];
        let misuse = undefined.operation(wave, operation);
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
        if addresses.private != 0
            && let Some(fault) = self.beyond_private(access, addresses)
        {
            return wave.fail(fault);
        } else if access.action == Action::Load {
            return;
        }
        self.shadow.left.clear();
        self.shadow.read.clear();
        if !self.waves[wave.number() as usize].is_empty() {
            self.store_undefined(wave, access, addresses);
        }
        if addresses.global | addresses.lds != 0 {
            self.simd.run(
                #[inline(always)]
                || self.shared::<true>(wave, access, addresses),
            );
            if !self.shadow.read.is_empty() && !is_swap(access) {
                let misuse = Use::of_update(wave, access, addresses, &mut self.shadow.read);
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
                self.shadow.read.clear();
                if addresses.global | addresses.lds != 0 {
                    self.simd.run(
                        #[inline(always)]
                        || self.shared::<false>(wave, access, addresses),
                    );
                }
            }
            AccessKind::Exchange => {
                for (is_lds, _) in parts(addresses).into_iter().filter(|it| it.1 != 0) {
                    self.shadow.order.acquire(wave.number(), is_lds);
                }
            }
            AccessKind::Store | AccessKind::Update => return,
        }
        let undefined = &mut self.waves[wave.number() as usize];
        if !self.shadow.read.is_empty() || !undefined.is_empty() {
            undefined.load(wave, access, addresses, &self.shadow.read, &self.computed);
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
        let mut part = part(wave, access, addresses);
        let hashes;
        if WRITES && part.kind == AccessKind::Store {
            hashes = digests(wave, access, addresses);
            part.digests = Some(&hashes);
        }
        let [(_, mut global), (_, mut lds)] = parts(addresses);
        // A loop, so that the body is compiled once.
        while global | lds != 0 {
            part.is_lds = global == 0;
            part.lanes = std::mem::take(if part.is_lds { &mut lds } else { &mut global });
            let reaches_host = self.shadow.access::<WRITES>(&self.dispatch, &part);
            let waits = matches!(part.kind, AccessKind::Poll | AccessKind::Exchange);
            if waits && reaches_host || WRITES && part.changing & part.lanes != 0 {
                self.hang.progress();
            }
            if !self.shadow.found.is_empty() {
                let (launch, group, problems) =
                    (&self.dispatch.launch, self.position.id, &mut self.problems);
                Reporter { wave, access: &part, launch, group, problems }
                    .report(&mut self.shadow.found);
            }
        }
    }

    #[cold]
    fn beyond_lds(&mut self, wave: &Context<'_>, access: &Access, addresses: &Addresses) {
        let lanes = addresses.beyond_lds;
        let part = &SharedAccess { is_lds: true, lanes, ..part(wave, access, addresses) };
        let (launch, group, problems) =
            (&self.dispatch.launch, self.position.id, &mut self.problems);
        Reporter { wave, access: part, launch, group, problems }.beyond_lds(access.offset);
    }

    #[cold]
    fn store_undefined(&mut self, wave: &Context<'_>, access: &Access, addresses: &Addresses) {
        let (undefined, left) = (&mut self.waves[wave.number() as usize], &mut self.shadow.left);
        let [misuse, in_lds] =
            undefined.store(access, addresses, is_swap(access), left, &mut self.computed);
        if let Some(Use { lane, origin, .. }) = in_lds {
            let location = || Location::of(wave, self.position.id, Some(lane));
            self.first_stores.entry(origin).or_insert_with(location);
        }
        self.report_use(wave, misuse);
    }

    pub(crate) fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        let (number, group) = (wave.number(), self.position.id);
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
            }
            Event::Paused => {
                let Dispatch { checker, launch, .. } = &*self.dispatch;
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

    fn report_use(&mut self, wave: &WaveView<'_>, misuse: Option<Use>) {
        if let Some(Use { misuse, lane, origin }) = misuse {
            let (misuse, location) = match self.first_stores.get(&origin) {
                Some(location) => (Misuse::Value, location.clone()),
                None => (misuse, Location::of(wave, self.position.id, Some(lane))),
            };
            self.problems.add(ProblemKind::Uninitialised { misuse, origin }, location);
        }
    }

    /// The hardware allots a little more private memory than the kernel has asked for.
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

#[inline(always)]
fn kind(wave: &Context<'_>, access: &Access) -> AccessKind {
    match access.action {
        Action::Load if wave.tag() & hooks::POLLS != 0 => AccessKind::Poll,
        Action::Load => AccessKind::Load,
        Action::Store => AccessKind::Store,
        Action::Update(_) if access.dst.words() == 0 => AccessKind::Update,
        Action::Update(_) => AccessKind::Exchange,
    }
}

/// Whether what it leaves in memory is a copy of its data.
#[inline(always)]
fn is_swap(access: &Access) -> bool {
    use Atomic::{CompareSwap, CompareSwapFloat, Swap};
    matches!(access.action, Action::Store | Action::Update(Swap | CompareSwap | CompareSwapFloat))
}

/// The lanes that reach global memory, and those that reach LDS, each after whether it is LDS.
#[inline(always)]
fn parts(addresses: &Addresses) -> [(bool, u64); 2] {
    [(false, addresses.global), (true, addresses.lds & !addresses.beyond_lds)]
}

/// The access, as yet without lanes.
#[inline(always)]
fn part<'a>(wave: &Context<'_>, access: &Access, addresses: &'a Addresses) -> SharedAccess<'a> {
    SharedAccess {
        kind: kind(wave, access),
        is_lds: false,
        is_scalar: access.space.is_scalar(),
        is_swap: is_swap(access),
        size: access.size.into(),
        lanes: 0,
        changing: addresses.changing,
        digests: None,
        addresses: &addresses.of,
        wave: wave.number(),
        pc: wave.pc(),
    }
}

/// For each lane, a hash of what it writes and where.
#[inline(always)]
fn digests(wave: &WaveView<'_>, access: &Access, addresses: &Addresses) -> Vector {
    let (mut digests, mask) = (addresses.of.low_words(), u32::MAX >> (32 - 8 * access.size.min(4)));
    for word in 0..access.size.div_ceil(4) {
        let data = wave.value(access.data[0].part(word, 1));
        let mix = |digest: u32, data: u32| {
            let mixed = digest.wrapping_mul(0x9e37_79b9) ^ data & mask;
            let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
            mixed ^ mixed >> 13
        };
        // Much code runs in the first lane alone, and no lane of a narrow wave is in the upper half.
        let lanes = addresses.global | addresses.lds;
        if lanes == 1 {
            digests[0] = mix(digests[0], data[0]);
            continue;
        }
        for lane in 0..LANES / 2 {
            digests[lane] = mix(digests[lane], data[lane]);
        }
        if lanes >> (LANES / 2) != 0 {
            for lane in LANES / 2..LANES {
                digests[lane] = mix(digests[lane], data[lane]);
            }
        }
    }
    digests
}
