//! Gathers vector operations into one loop over the rows of a wave, and places the scalar
//! operations around that loop.
//!
//! The loop takes each row through all its operations before it starts the next row, so values stay
//! in the host's registers. These rules make the result the same as if the instructions ran one
//! after another:
//!
//! - No lane may see another lane's store within a loop. So a store to memory that lanes share
//!   never joins a loop that has another access to that memory.
//! - Scalar registers do not change during the loop. A scalar operation is moved before the loop if
//!   possible, and is otherwise *deferred* until after it.
//! - A row changes nothing until it has passed its last guard. So the interpreter can take over at
//!   any guard, and run the loop's steps for the remaining lanes.

use std::ops::Range;

use foldhash::HashMap;
use offlane_arch::{ScalarOp, Type, WaveSize};

use super::access::{Accesses, Request, Route};
use super::graph::{Graph, Id, Kind, Leaf};
use super::liveness::{EXEC, RegSet, SCC};
use super::x86::*;
use crate::ir::{Access, Action, Lanewise, Operation, Reg, Scalar, Value};

/// These limits ensure that a loop's spills and variables fit in the workspace.
const MOST_NODES: usize = 320;
const MOST_MASKS: usize = 16;

/// An operation, with what is known at its position in the segment.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub(super) operation: &'a Operation,
    pub(super) steps: &'a Range<u32>,
    pub(super) is_last: bool,
    pub(super) live_after: RegSet,
    /// The route, if the operation is an access that can be compiled.
    pub(super) route: Option<Route>,
}

/// The scalar registers whose values are known.
pub(super) type Constants = HashMap<Reg, u32>;

/// Where a scalar operation goes.
pub(super) enum Placement {
    Before,
    After,
    /// The loop must end first.
    Neither,
}

pub(super) struct RowLoop<'a> {
    pub(super) graph: Graph,
    pub(super) accesses: Accesses,
    wave_size: WaveSize,
    /// What the loop has written to vector registers, and to scalar ones as masks.
    vectors: Vec<(Reg, Id)>,
    masks: Vec<(Value, Id)>,
    /// The steps of the loop's operations and of the deferred ones, in program order.
    pub(super) steps: Vec<Range<u32>>,
    pub(super) deferred: Vec<Item<'a>>,
    live_after: RegSet,
    /// The scalar registers that its vector operations read, and that the deferred ones read and
    /// write.
    reads: RegSet,
    deferred_reads: RegSet,
    deferred_writes: RegSet,
    routes: Vec<Route>,
    has_stored: bool,
}

impl<'a> RowLoop<'a> {
    pub(super) fn new(is_evex: bool, wave_size: WaveSize) -> Self {
        let (vectors, masks, steps, deferred, routes) = Default::default();
        let [live_after, reads, deferred_reads, deferred_writes] = Default::default();
        Self {
            graph: Graph::new(is_evex),
            accesses: Accesses::new(wave_size),
            wave_size,
            vectors,
            masks,
            steps,
            deferred,
            live_after,
            reads,
            deferred_reads,
            deferred_writes,
            routes,
            has_stored: false,
        }
    }

    fn mask_writes(&self) -> RegSet {
        RegSet::of(self.masks.iter().map(|it| it.0))
    }

    pub(super) fn writes_exec(&self) -> bool {
        self.mask_writes().has_any(EXEC)
    }

    /// Whether the loop must end: its results nearly fill the host's `registers`, it has reached a
    /// size limit, or it writes EXEC.
    pub(super) fn is_full(&self, registers: usize) -> bool {
        let results = self.vectors.iter().filter(|it| self.live_after.has(it.0)).count();
        results + 3 >= registers
            || self.graph.nodes.len() > MOST_NODES
            || self.masks.len() >= MOST_MASKS
            || self.writes_exec()
    }

    /// Adds `item` to the loop, if it can be compiled and may follow the loop's operations.
    /// Otherwise returns `None`, and leaves the loop's results unchanged.
    pub(super) fn add(&mut self, item: &Item<'a>, constants: &Constants) -> Option<()> {
        let reads = RegSet::of(item.operation.sources()).scalars();
        // After a bail-out, EXEC holds only the remaining lanes, so the interpreter would read a
        // wrong value from it.
        require(!reads.has_any(EXEC))?;
        match *item.operation {
            Operation::Lanewise { function, dst, flags, src, mask } => {
                self.lanewise(function, [dst, flags], src, mask, constants)?
            }
            Operation::Copy { dst, src } => {
                require(dst.regs().all(Reg::is_vector) && self.can_read(src, constants))?;
                for (index, reg) in (0..).zip(dst.regs()) {
                    let word = self.word(src, index, constants);
                    self.set(reg, word);
                }
            }
            Operation::Access(ref access) => self.access(access, item, constants)?,
            Operation::Scalar { function: Scalar::Op(op), dst, src } => {
                require(!item.live_after.has_any(SCC))?;
                self.combine_masks(op, dst, src)?
            }
            _ => return None,
        }
        if item.is_last {
            self.vectors.retain(|it| !it.0.is_temporary());
        }
        (self.reads, self.live_after) = (self.reads | reads, item.live_after);
        self.steps.push(item.steps.clone());
        Some(())
    }

    /// Decides where a scalar operation or an access's counter goes. If that is after the loop, the
    /// item is added to `deferred`.
    pub(super) fn place(&mut self, item: &Item<'a>) -> Placement {
        let (reads, writes) =
            (RegSet::of(item.operation.sources()), RegSet::of(item.operation.results()));
        let is_access = matches!(item.operation, Operation::Access(_));
        if self.steps.is_empty() {
            Placement::Before
        } else if (reads | writes).meets(self.mask_writes())
            || self.vectors.iter().any(|it| reads.has(it.0))
            || writes.has_any(EXEC)
            || is_access && self.has_stored
        {
            Placement::Neither
        } else if !writes.meets(self.reads | self.deferred_reads)
            && !(reads | writes).meets(self.deferred_writes)
        {
            Placement::Before
        } else if reads.has_any(EXEC) {
            Placement::Neither
        } else {
            self.deferred_reads |= reads;
            self.deferred_writes |= writes;
            self.steps.push(item.steps.clone());
            self.deferred.push(*item);
            Placement::After
        }
    }

    /// Adds the last guard and the stores of the results. Returns each mask that is needed, with
    /// its variable.
    pub(super) fn finish(&mut self) -> Vec<(Value, i32)> {
        self.graph.guard();
        self.vectors.retain(|it| self.live_after.has(it.0));
        // Copy any result that is just another register, because that register may be overwritten
        // first.
        for (_, id) in &mut self.vectors {
            if matches!(self.graph.kind(*id), Kind::Leaf(Leaf::Register(reg)) if reg.is_vector()) {
                *id = self.graph.pure(Kind::Copy, &[*id]);
            }
        }
        for &(reg, id) in &self.vectors {
            self.graph.push(Kind::SetRegister(reg), &[id]);
        }
        let needed = self.masks.iter().filter(|it| self.live_after.has_any(it.0));
        let stored = needed.map(|&(registers, id)| {
            let variable = self.accesses.variable();
            self.graph.push(Kind::SetMask(variable), &[id]);
            (registers, variable)
        });
        stored.collect()
    }

    fn lanewise(
        &mut self,
        function: Lanewise,
        [dst, flags]: [Value; 2],
        src: [Value; 3],
        mask: Value,
        constants: &Constants,
    ) -> Option<()> {
        require(dst.words() <= 2 && dst.regs().all(Reg::is_vector))?;
        require(src.iter().all(|&it| self.can_read(it, constants)))?;
        require(flags == Value::None || self.can_write_mask(flags))?;
        let takes_mask =
            matches!(function, Lanewise::Op { op, .. } if op.signature().src.contains(&Type::Mask));
        let mask = self.mask(if takes_mask { mask } else { Value::None })?;
        let sources = src.map(|it| [0, 1].map(|index| self.word(it, index, constants)));
        let guards = self.graph.bail_out_conditions.len();
        let results = self.graph.lanewise(function, sources, mask);
        let Some(results) = results.filter(|results| {
            (flags == Value::None || results.flag.is_some())
                && !(self.has_stored && self.graph.bail_out_conditions.len() > guards)
        }) else {
            self.graph.bail_out_conditions.truncate(guards);
            return None;
        };
        dst.regs().zip(results.words).for_each(|(reg, word)| self.set(reg, word));
        if let Some(flag) = results.flag.filter(|_| flags != Value::None) {
            self.set_mask(flags, flag);
        }
        Some(())
    }

    /// Compiles scalar logic on two masks that the loop has computed. This can be done lane by
    /// lane, because the bits of inactive lanes are zero and stay zero.
    fn combine_masks(&mut self, op: ScalarOp, dst: Value, src: [Value; 2]) -> Option<()> {
        use ScalarOp::*;
        let [a, b] = src.map(|it| self.own_mask(it));
        require(self.can_write_mask(dst) && !RegSet::of([dst]).has_any(EXEC))?;
        let mask = match op {
            s_and_b32 | s_and_b64 => self.graph.binary(PAND, a?, b?),
            s_or_b32 | s_or_b64 => self.graph.binary(POR, a?, b?),
            s_xor_b32 | s_xor_b64 => self.graph.binary(PXOR, a?, b?),
            s_andn2_b32 | s_andn2_b64 => self.graph.binary(PANDN, b?, a?),
            _ => return None,
        };
        self.set_mask(dst, mask);
        // After a bail-out, the interpreter would write SCC here.
        self.deferred_writes |= RegSet::of([SCC]);
        Some(())
    }

    fn access(&mut self, access: &Access, item: &Item<'a>, constants: &Constants) -> Option<()> {
        let (route, is_store) = (item.route?, access.action == Action::Store);
        let uniform = RegSet::of([access.base, access.soffset]);
        require(!uniform.meets(self.deferred_writes | self.mask_writes()))?;
        require([access.addr, access.data[0]].iter().all(|&it| self.can_read(it, constants)))?;
        require(access.dst.regs().all(Reg::is_vector))?;
        require(!self.has_stored || route.is_layer(access))?;
        let is_load = |it: &Item<'_>| matches!(it.operation, Operation::Access(_));
        let must_follow = self.routes.iter().any(|&it| route.shares_memory_with(it))
            || self.deferred.iter().any(is_load);
        require(!(is_store && must_follow))?;

        let address = [0, 1].map(|index| self.word(access.addr, index, constants));
        let data = [0, 1, 2, 3].map(|index| self.word(access.data[0], index, constants));
        if is_store && route.is_layer(access) {
            self.graph.guard();
        }
        let request = Request { access, route, step: item.steps.end - 1, address, data };
        let words = self.accesses.add(&mut self.graph, &request);
        access.dst.regs().zip(words).for_each(|(reg, word)| self.set(reg, word));
        self.routes.push(route);
        self.has_stored |= is_store;
        Some(())
    }

    /// Whether the loop can read the current `value`, which it cannot if a deferred operation or
    /// one of the loop's masks has changed it.
    fn can_read(&self, value: Value, constants: &Constants) -> bool {
        let changed = self.deferred_writes | self.mask_writes();
        value.regs().all(|reg| constants.contains_key(&reg) || !changed.has(reg))
    }

    fn can_write_mask(&self, registers: Value) -> bool {
        let others = RegSet::of(self.masks.iter().map(|it| it.0).filter(|&it| it != registers));
        registers.words() == self.wave_size.mask_words()
            && !registers.is_vector()
            && (registers.first() == EXEC.first() || !RegSet::of([registers]).has_any(EXEC))
            && !(others | self.deferred_reads | self.deferred_writes).has_any(registers)
    }

    fn word(&mut self, value: Value, index: u8, constants: &Constants) -> Id {
        let leaf = match value.part(index, 1) {
            Value::None => Leaf::Constant(0),
            Value::Constant { bits, .. } => Leaf::Constant(bits as u32),
            Value::Registers { first, .. } => {
                if let Some(&(_, id)) = self.vectors.iter().find(|it| it.0 == first) {
                    return id;
                }
                constants.get(&first).map_or(Leaf::Register(first), |&it| Leaf::Constant(it))
            }
        };
        self.graph.leaf(leaf)
    }

    fn own_mask(&self, registers: Value) -> Option<Id> {
        self.masks.iter().find(|it| it.0 == registers).map(|it| it.1)
    }

    fn mask(&mut self, value: Value) -> Option<Id> {
        match value {
            Value::None | Value::Constant { bits: 0, .. } => Some(self.graph.constant(0)),
            Value::Registers { first, words } if words == self.wave_size.mask_words() => {
                self.own_mask(value).or_else(|| {
                    require(self.can_read(value, &Constants::default()) && !first.is_vector())?;
                    Some(self.graph.pure(Kind::Mask(first.scalar_index()), &[]))
                })
            }
            _ => None,
        }
    }

    fn set(&mut self, reg: Reg, id: Id) {
        self.vectors.retain(|it| it.0 != reg);
        self.vectors.push((reg, id));
    }

    fn set_mask(&mut self, registers: Value, id: Id) {
        self.masks.retain(|it| it.0 != registers);
        self.masks.push((registers, id));
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
