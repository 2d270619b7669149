//! The checker as an instrument of the emulator: what it does at each hook.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use offlane_arch::{Atomic, Instruction};
use offlane_isa::ir::{Access, Action, Operation};
use offlane_isa::{
    Addresses, Context, Event, FaultKind, Instrument, LANES, Launch, Observer, Position, Selector,
    Vector, WaveView, each_lane,
};

use crate::access::{AccessKind, SharedAccess};
use crate::barrier::Barriers;
use crate::checker::Checker;
use crate::dispatch::Dispatch;
use crate::problem::{Location, Misuse, Origin, Problem, ProblemKind};
use crate::shared::SharedMemory;
use crate::undefined::{Bytes, Computed, Undefined, Use};
use crate::{hang, hooks};

/// Checks one dispatch. Races are found among its waves, not with other dispatches.
pub struct DispatchChecker(Arc<Dispatch>);

impl DispatchChecker {
    /// For a launch of the kernel that has this mangled name. `report` is called on the workers'
    /// threads, before any fault of the same work-group is returned.
    pub fn new(
        checker: Arc<Checker>,
        launch: &Launch,
        kernel: &str,
        report: impl Fn(Problem) + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Dispatch::new(checker, launch, kernel, Box::new(report))))
    }
}

impl Instrument for DispatchChecker {
    fn selector(&self) -> Selector {
        hooks::select
    }

    fn observe(&self, group: &Position) -> Box<dyn Observer> {
        self.0.checker.progress.fetch_add(1, Relaxed);
        Box::new(GroupChecker {
            memory: SharedMemory::new(self.0.clone(), group.index, group.id),
            barriers: Barriers::default(),
            items: group.items(),
            waves: (0..group.waves).map(|_| Undefined::default()).collect(),
            old: [0; LANES],
            computed: Computed::default(),
            first_stores: HashMap::default(),
        })
    }
}

impl fmt::Debug for DispatchChecker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DispatchChecker").finish_non_exhaustive()
    }
}

struct GroupChecker {
    memory: SharedMemory,
    barriers: Barriers,
    items: u32,
    waves: Vec<Undefined>,
    /// The undefined bytes of what the update at hand has found in memory.
    old: Bytes,
    computed: Computed,
    /// Where a value that was computed from each origin first went to LDS. That is named if it ever matters.
    first_stores: HashMap<Origin, Location>,
}

impl Observer for GroupChecker {
    fn instruction(&mut self, wave: &mut Context<'_>, _: &Instruction) {
        if wave.tag() & hooks::DRAINS != 0 {
            self.memory.order.drain(wave.number());
        }
        if wave.tag() & hooks::READS_CLOCK != 0 {
            self.memory.hang.progress();
        }
    }

    fn operation(&mut self, wave: &mut Context<'_>, operation: &Operation) {
        let undefined = &mut self.waves[wave.number() as usize];
        let misuse = undefined.operation(wave, operation);
        wave.trace(undefined.is_in_registers());
        self.report_use(wave, misuse);
    }

    fn before_access(&mut self, wave: &mut Context<'_>, access: &Access, addresses: &Addresses) {
        if addresses.private != 0
            && let Some(fault) = self.beyond_private(access, addresses)
        {
            return wave.fail(fault);
        } else if access.action == Action::Load {
            return;
        }
        let (kind, mut left) = (kind(wave, access), [0; LANES]);
        let [misuse, in_lds] = self.waves[wave.number() as usize].store(
            access,
            addresses,
            is_swap(access),
            &mut left,
            &mut self.computed,
        );
        if let Some(Use { lane, origin, .. }) = in_lds {
            self.first_stores
                .entry(origin)
                .or_insert_with(|| self.memory.location(wave, Some(lane)));
        }
        self.report_use(wave, misuse);
        if kind != AccessKind::Store {
            self.old = [0; LANES];
            for part in parts(kind, access, addresses, &Vector::ZERO) {
                self.memory.read(wave, &part, &mut self.old);
            }
            if !is_swap(access) {
                let misuse = Use::of_update(wave, access, addresses, &mut self.old);
                self.report_use(wave, misuse);
            }
        }
        if addresses.global | addresses.lds != 0 {
            let digests = &digests(wave, access);
            parts(kind, access, addresses, digests)
                .for_each(|part| self.memory.write(wave, &part, &left));
        }
    }

    fn after_access(&mut self, wave: &mut Context<'_>, access: &Access, addresses: &Addresses) {
        let kind = kind(wave, access);
        if addresses.beyond_lds != 0 {
            let part = part(kind, access, addresses, &Vector::ZERO, (true, addresses.beyond_lds));
            self.memory.beyond_lds(wave, &part, access.offset);
        }
        let parts = parts(kind, access, addresses, &Vector::ZERO);
        match kind {
            AccessKind::Load | AccessKind::Poll => {
                self.old = [0; LANES];
                parts.for_each(|part| self.memory.read(wave, &part, &mut self.old));
            }
            AccessKind::Exchange => {
                parts.for_each(|part| self.memory.acquire(wave.number(), part.is_lds))
            }
            AccessKind::Store | AccessKind::Update => return,
        }
        let undefined = &mut self.waves[wave.number() as usize];
        undefined.load(wave, access, addresses, &self.old, &self.computed);
        wave.trace(undefined.is_in_registers());
    }

    fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        let (memory, number) = (&mut self.memory, wave.number());
        match event {
            Event::Arrived => {
                let location = memory.location(wave, None);
                if memory.dispatch.has_common_barriers {
                    let lanes =
                        (self.items - number * wave.size().lanes()).min(wave.size().lanes());
                    let absent = u64::MAX >> (64 - lanes) & !wave.exec();
                    self.barriers.arrive(&location, absent, &mut memory.problems);
                }
                memory.hang.set_location(number, Some(location));
            }
            Event::Released => {
                self.barriers.release(&mut memory.problems);
                memory.pass_barrier();
            }
            Event::Paused => {
                let (location, vgprs) =
                    (memory.location(wave, None), memory.dispatch.launch.target.limits.vgprs);
                if let Some(waves) = memory
                    .hang
                    .pause(&memory.dispatch.checker, location, || hang::state(wave, vgprs))
                {
                    memory.problems.add(ProblemKind::Stuck { waves }, memory.location(wave, None));
                    wave.fail(FaultKind::Hang);
                }
            }
            Event::Ended => {
                self.barriers.end_wave();
                memory.hang.set_location(number, None);
                memory.hang.progress();
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        self.memory.problems.take().into_iter().for_each(&self.memory.dispatch.report);
    }
}

impl GroupChecker {
    fn report_use(&mut self, wave: &WaveView<'_>, misuse: Option<Use>) {
        if let Some(Use { misuse, lane, origin }) = misuse {
            let (misuse, location) = match self.first_stores.get(&origin) {
                Some(location) => (Misuse::Value, location.clone()),
                None => (misuse, self.memory.location(wave, Some(lane))),
            };
            self.memory.problems.add(ProblemKind::Uninitialised { misuse, origin }, location);
        }
    }

    /// The hardware allots a little more private memory than the kernel has asked for.
    fn beyond_private(&self, access: &Access, addresses: &Addresses) -> Option<FaultKind> {
        let limit = self.memory.dispatch.launch.private_segment_size.next_multiple_of(4);
        let last = u64::from(limit).wrapping_sub(access.size.into());
        // The top bit says that an offset is too great. Asking all lanes at once is quicker.
        let excess = |offset: &u64| last.wrapping_sub(*offset);
        if addresses.of.iter().map(excess).fold(0, |all, excess| all | excess) >> 63 == 0 {
            return None;
        }
        let lane =
            each_lane(addresses.private).find(|&lane| excess(&addresses.of[lane]) >> 63 != 0)?;
        Some(FaultKind::Scratch { write: access.action != Action::Load, limit, lane: lane as u32 })
    }
}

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
fn is_swap(access: &Access) -> bool {
    use Atomic::{CompareSwap, CompareSwapFloat, Swap};
    matches!(access.action, Action::Store | Action::Update(Swap | CompareSwap | CompareSwapFloat))
}

/// The lanes that reach global memory, and those that reach LDS.
fn parts<'a>(
    kind: AccessKind,
    access: &'a Access,
    addresses: &'a Addresses,
    digests: &'a Vector,
) -> impl Iterator<Item = SharedAccess<'a>> {
    let lanes = [(false, addresses.global), (true, addresses.lds & !addresses.beyond_lds)];
    lanes
        .into_iter()
        .filter(|it| it.1 != 0)
        .map(move |it| part(kind, access, addresses, digests, it))
}

fn part<'a>(
    kind: AccessKind,
    access: &Access,
    addresses: &'a Addresses,
    digests: &'a Vector,
    (is_lds, lanes): (bool, u64),
) -> SharedAccess<'a> {
    SharedAccess {
        kind,
        is_lds,
        is_scalar: access.space.is_scalar(),
        is_swap: is_swap(access),
        size: access.size.into(),
        lanes,
        changing: addresses.changing & lanes,
        digests,
        addresses: &addresses.of,
    }
}

/// For each lane, a hash of what it writes.
fn digests(wave: &WaveView<'_>, access: &Access) -> Vector {
    let (mut digests, mask) = (Vector::ZERO, u32::MAX >> (32 - 8 * access.size.min(4)));
    for word in 0..access.size.div_ceil(4) {
        let data = wave.value(access.data[0].part(word, 1));
        digests =
            Vector::from_fn(|lane| digests[lane].wrapping_mul(0x9e37_79b9) ^ data[lane] & mask);
    }
    digests
}
