//! The scoreboards that a group's waves keep as they run, in functions with doubted instructions.
//!
//! A barrier orders only the writes to LDS that were complete when their wave arrived. The others
//! stay *unwaited* until the next barrier, and it is a missing wait if another wave reads their
//! bytes before then.

use std::ops::Range;

use offlane_arch::{Format, Instruction, Op, Register};
use offlane_isa::ir::{Access, Action};
use offlane_isa::{Addresses, Context, SHARED_APERTURE, Vector, each_lane};

use super::scoreboard::{Destination, Route, Scoreboard, Write, is_barrier, may_return};
use crate::problem::{Hazard, Location, ProblemKind};

/// What is known of a write when it is issued.
#[derive(Clone, Default)]
struct Issued {
    pc: u64,
    wave: u32,
    lanes: u64,
    /// The bytes of LDS that the write changes.
    bytes: Vec<Range<u32>>,
    /// A range that holds all of `bytes`.
    bounds: Range<u32>,
    is_update: bool,
}

#[derive(Default)]
pub(crate) struct GroupWaits {
    /// Indexed by the wave's number, up to the highest wave that has needed a scoreboard.
    waves: Vec<Scoreboard<Issued>>,
    /// The writes to LDS that were pending when their wave arrived at the current barrier.
    arriving: Vec<(Write, Issued)>,
    /// The writes to LDS that were pending when their wave arrived at the previous barrier.
    unwaited: Vec<(Write, Issued)>,
}

/// A missing wait, and the lane at fault if that is known.
type Found = Option<(ProblemKind, Option<u32>)>;

impl GroupWaits {
    pub(crate) fn restart(&mut self) {
        self.waves.iter_mut().for_each(|wave| wave.0.clear());
        self.arriving.clear();
        self.unwaited.clear();
    }

    fn of(&mut self, wave: u32) -> &mut Scoreboard<Issued> {
        if self.waves.len() <= wave as usize {
            self.waves.resize_with(wave as usize + 1, Scoreboard::default);
        }
        &mut self.waves[wave as usize]
    }

    /// Updates the scoreboard for an `instruction` that is about to run, and that may issue a
    /// write, wait for some, or be a barrier.
    pub(crate) fn step(&mut self, wave: &Context<'_>, instruction: &Instruction, is_doubted: bool) {
        if is_barrier(instruction) {
            return self.arrive(wave.number(), is_doubted);
        }
        let (pc, number, lanes) = (wave.pc(), wave.number(), lanes_of(wave, instruction));
        let issued = || Issued { pc, wave: number, lanes, ..Issued::default() };
        self.of(number).step(instruction, route(wave, instruction), issued);
    }

    /// Checks whether `instruction`, which is about to run, uses a register that is still pending.
    pub(crate) fn check(&mut self, wave: &Context<'_>, instruction: &Instruction) -> Found {
        let pending = &mut self.of(wave.number()).0;
        if pending.is_empty() {
            return None;
        }
        let (effects, lanes) = (instruction.effects(), lanes_of(wave, instruction));
        let returns = may_return(instruction) && is_at_return(wave);
        let hazard = |write: &Write| match write.conflict(instruction, &effects) {
            Some((register, true)) => Some(Hazard::Read(register)),
            Some((register, false)) => Some(Hazard::Overwrite(register)),
            None => write.returned_register().filter(|_| returns).map(Hazard::Return),
        };
        // Name the latest write. It has the fewest followers, so a wait for it also completes the
        // others.
        let mut reached = pending.iter().rev().filter(|it| it.1.lanes & lanes != 0);
        let found = reached.find_map(|it| Some(problem(wave, it, hazard(&it.0)?)))?;
        // One report is enough for all uses of a result.
        pending.retain(|it| hazard(&it.0).is_none());
        Some((found, None))
    }

    /// Checks an access to LDS that the instruction which was issued last is about to make. If the
    /// access writes, this also notes its bytes in the scoreboard.
    pub(crate) fn access(
        &mut self,
        wave: &Context<'_>,
        access: &Access,
        addresses: &Addresses,
    ) -> Found {
        let (lanes, size) = (addresses.lds & !addresses.beyond_lds, u32::from(access.size));
        let item = |lane| addresses.of.lane(lane) as u32..addresses.of.lane(lane) as u32 + size;
        let (number, is_update) = (wave.number(), matches!(access.action, Action::Update(_)));
        if access.action != Action::Load
            && let Some((write, issued)) = self.of(number).0.last_mut()
            && (write.destination, issued.pc) == (Destination::Lds, wave.pc())
        {
            issued.is_update = is_update;
            each_lane(lanes).for_each(|lane| issued.add(item(lane)));
        }
        if access.action == Action::Store {
            return None;
        }
        let own = self.waves.get(number as usize).into_iter().flat_map(|it| &it.0);
        let others = self.unwaited.iter().filter(|it| it.1.wave != number);
        let (least, greatest) = addresses.of.bounds();
        own.filter(|it| it.0.is_direct_load()).chain(others).find_map(|it @ (_, issued)| {
            let is_near = least < issued.bounds.end.into()
                && greatest.saturating_add(size.into()) > issued.bounds.start.into();
            if !is_near || is_update && issued.is_update {
                return None;
            }
            let lane = each_lane(lanes).find(|&lane| issued.overlaps(&item(lane)))?;
            Some((problem(wave, it, Hazard::Lds(item(lane).start)), Some(lane as u32)))
        })
    }

    fn arrive(&mut self, wave: u32, is_doubted: bool) {
        let pending = self.waves.get(wave as usize).into_iter().flat_map(|it| &it.0);
        let counts = |it: &&(Write, Issued)| is_doubted || it.0.is_direct_load();
        self.arriving.extend(pending.filter(|it| !it.1.bytes.is_empty()).filter(counts).cloned());
    }

    #[inline(always)]
    pub(crate) fn pass_barrier(&mut self) {
        self.unwaited.clear();
        self.unwaited.append(&mut self.arriving);
    }
}

impl Issued {
    fn add(&mut self, item: Range<u32>) {
        self.bounds = match self.bytes.is_empty() {
            true => item.clone(),
            false => self.bounds.start.min(item.start)..self.bounds.end.max(item.end),
        };
        match self.bytes.last_mut() {
            Some(last) if last.end == item.start => last.end = item.end,
            _ => self.bytes.push(item),
        }
    }

    fn overlaps(&self, item: &Range<u32>) -> bool {
        let overlaps = |it: &Range<u32>| it.start < item.end && item.start < it.end;
        overlaps(&self.bounds) && self.bytes.iter().any(overlaps)
    }
}

#[cold]
fn problem(wave: &Context<'_>, (write, issued): &(Write, Issued), hazard: Hazard) -> ProblemKind {
    let text = |pc| Some(wave.function()?.instruction_at(pc)?.to_string());
    ProblemKind::MissingWait {
        hazard,
        earlier: Location { pc: issued.pc, wave: issued.wave, ..Location::default() },
        counter: write.counter,
        count: write.needed_count(),
        instructions: [wave.pc(), issued.pc].map(text),
    }
}

/// The lanes whose registers `instruction` may read or write.
fn lanes_of(wave: &Context<'_>, instruction: &Instruction) -> u64 {
    let format = instruction.opcode.format;
    // A permutation through LDS takes nothing from an idle lane.
    let crosses =
        matches!(instruction.op(), Op::CrossLane(_) | Op::Matrix(_)) && format != Format::Ds;
    if crosses || format.is_scalar() { u64::MAX } else { wave.exec() }
}

fn route(wave: &Context<'_>, instruction: &Instruction) -> Route {
    let address = instruction.memory_operands().addr.register();
    let high = address.and_then(|low| Register::at(low.index() + 1));
    let Some(high) = high.filter(|_| instruction.opcode.format == Format::Flat) else {
        return Route::Unknown;
    };
    let (highs, aperture) = (wave.register(high), (SHARED_APERTURE >> 32) as u32);
    let others = Vector::from_fn(|lane| highs[lane] ^ aperture).nonzero();
    // With no active lane, a flat access still counts on the counter of vector memory.
    let to_others = wave.exec() & others != 0 || wave.exec() == 0;
    Route::Known { to_lds: wave.exec() & !others != 0, to_others }
}

/// Whether `s[30:31]` holds the return address of the last call. A long branch can jump through
/// those registers too.
fn is_at_return(wave: &Context<'_>) -> bool {
    let target = wave.register(Register::Sgpr(30))[0];
    wave.callers().last().is_some_and(|&call| target == (call as u32).wrapping_add(4))
}
