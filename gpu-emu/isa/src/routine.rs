//! A routine, which is a translated function: its steps, and the instruction and operation that
//! each step came from.
//!
//! Every branch leads to another step of the same routine, and execution never falls off the last
//! step.

use std::any::Any;
use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use offlane_arch::{Flow, Instruction, WaveSize};

use crate::backend::Host;
use crate::cpu::Avx2;
use crate::instrument::{
    Hooks, MOST_INSTRUMENTS, Marks, Selector, Site, access_counting_step, counting_step,
};
use crate::ir::{Access, Action, Condition, Function, Operation, Statement};
use crate::jit::{Selected, Steps};
use crate::machine::Counter;
use crate::select::Selection;
use crate::step::{Detail, Step};

pub(crate) struct Routine {
    pub(crate) steps: Steps,
    /// The address of each step's instruction.
    pub(crate) addresses: Box<[u64]>,
    pub(crate) cpu: Option<Avx2>,
    /// `function` and `origins` are empty unless the routine was translated for instruments.
    pub(crate) function: Function,
    origins: Box<[Origin]>,
}

/// Where a step came from, which a hook needs to know.
#[derive(Default)]
pub(crate) struct Origin {
    block: u32,
    instruction: u32,
    statement: u32,
    /// The first step of its operation.
    pub(crate) first_step: u32,
    pub(crate) tags: [u32; MOST_INSTRUMENTS],
    /// A step that loads the values that a store or an update is about to replace.
    pub(crate) preview: Option<Box<Step>>,
}

impl Routine {
    /// Translates `function`. Also returns the index of each block's first step, keyed by the
    /// block's address.
    pub(crate) fn new(
        mut function: Function,
        selectors: &[Selector],
        host: Host,
        wave_size: WaveSize,
    ) -> (Self, HashMap<u64, usize>) {
        let (cpu, mut starts) = (Avx2::of(host), HashMap::default());
        let (addresses, origins, selected, analyses) = Default::default();
        let mut builder = Builder {
            selection: Selection::new(host),
            selectors,
            cpu,
            addresses,
            origins,
            selected,
            analyses,
            counting: 0,
        };
        for (index, block) in function.blocks.iter().enumerate() {
            starts.insert(block.address, builder.selection.steps.len());
            builder.block(&function, index);
            // A block's successor usually follows it. But a branch into the middle of an
            // instruction creates a block that lies between the two.
            let following = function.blocks.get(index + 1).map(|it| it.address);
            if let Some(next) = block.successor.filter(|&next| following != Some(next)) {
                builder.selection.branch(Condition::Always, next);
                builder.record_origins(next, Origin::default);
            }
        }
        let Builder {
            selection: Selection { mut steps, branches, .. },
            addresses,
            origins,
            selected,
            counting,
            ..
        } = builder;
        for (step, target) in branches {
            steps[step].detail = Detail::Branch(starts[&target]);
        }
        if selectors.is_empty() {
            function.blocks = Vec::new();
        }
        let targets = HashSet::from_iter(starts.values().map(|&it| it as u32));
        let is_observed = (counting.count_ones() as usize) < selectors.len()
            || steps.iter().any(|step| step.marks >> Marks::INSTRUCTION != 0);
        let steps =
            Steps::new(steps, selected, |it| targets.contains(&it), host, wave_size, is_observed);
        let (addresses, origins) = (addresses.into(), origins.into());
        (Self { steps, addresses, cpu, function, origins }, starts)
    }

    /// Only a step that has hooks is sure to have an origin.
    pub(crate) fn origin(&self, step: usize) -> &Origin {
        &self.origins[step]
    }

    pub(crate) fn instruction(&self, origin: &Origin) -> &Instruction {
        &self.function.blocks[origin.block as usize].instructions[origin.instruction as usize].1
    }

    pub(crate) fn operation(&self, origin: &Origin) -> &Operation {
        &self.function.blocks[origin.block as usize].statements[origin.statement as usize].operation
    }
}

struct Builder<'a> {
    selection: Selection,
    selectors: &'a [Selector],
    cpu: Option<Avx2>,
    addresses: Vec<u64>,
    origins: Vec<Origin>,
    selected: Vec<Selected>,
    /// What each selector has found out about the whole function.
    analyses: [OnceCell<Box<dyn Any>>; MOST_INSTRUMENTS],
    /// A bit for each instrument that has counters.
    counting: u8,
}

impl Builder<'_> {
    fn block(&mut self, function: &Function, index: usize) {
        let block = &function.blocks[index];
        let mut statements = (0..).zip(&block.statements).peekable();
        for (number, &(address, ref instruction)) in (0..).zip(&block.instructions) {
            let hooks: [_; MOST_INSTRUMENTS] = std::array::from_fn(|it| {
                let analysis = &self.analyses[it];
                let site = Site { function, block: index, address, instruction, analysis };
                self.selectors.get(it).map_or(Hooks::NONE, |select| select(&site))
            });
            let marks =
                hooks.iter().enumerate().fold(0, |marks, (it, hooks)| marks | hooks.marks(it));
            self.counters(&hooks, address, false);
            let (first, tags) = (self.selection.steps.len(), hooks.map(|it| it.tag));
            let origin =
                || Origin { block: index as u32, instruction: number, tags, ..Origin::default() };
            while let Some((number, statement)) = statements.next_if(|it| it.1.address == address) {
                if let Operation::Access(access) = &statement.operation {
                    self.access_counters(&hooks, address, access, origin);
                }
                let first_step = self.selection.steps.len() as u32;
                self.statement(statement, marks, || Origin {
                    statement: number,
                    first_step,
                    ..origin()
                });
            }
            self.selected.last_mut().into_iter().for_each(|it| it.is_last = true);
            let marks = marks & Marks::all(Marks::INSTRUCTION);
            if self.selection.steps.len() == first && marks != 0 {
                self.selection.nothing();
                self.record_origins(address, origin);
            }
            if let Some(step) = self.selection.steps.get_mut(first) {
                step.marks |= Marks::FIRST | marks;
            }
            if let Flow::Next | Flow::ConditionalBranch(_) = instruction.flow(address) {
                self.counters(&hooks, address, true);
            }
        }
        // Any remaining statement is the fault for bytes that do not decode to an instruction.
        statements.for_each(|(_, statement)| self.statement(statement, 0, Origin::default));
    }

    fn counters(&mut self, hooks: &[Hooks], address: u64, is_after: bool) {
        for (index, &Hooks { tag, .. }) in
            hooks.iter().enumerate().filter(|it| it.1.counts(is_after))
        {
            let (operation, step) = (Some(Operation::Count), self.selection.steps.len() as u32);
            self.selected.push(Selected { operation, steps: step..step + 1, is_last: true });
            self.counting |= 1 << index;
            self.selection.steps.push(counting_step(Counter { address, tag, is_after }, self.cpu));
            self.record_origins(address, Origin::default);
        }
    }

    fn access_counters(
        &mut self,
        hooks: &[Hooks],
        address: u64,
        access: &Access,
        origin: impl Fn() -> Origin,
    ) {
        for (index, &Hooks { tag, .. }) in
            hooks.iter().enumerate().filter(|it| it.1.counts_access(access))
        {
            let (first, spec) =
                (self.selection.steps.len() as u32, self.selection.locating(access));
            let counter = Counter { address, tag, is_after: false };
            self.selection.steps.push(access_counting_step(counter, *access, spec, self.cpu));
            let (operation, end) = (Operation::CountAccess(*access), self.selection.steps.len());
            let steps = first..end as u32;
            self.selected.push(Selected { operation: Some(operation), steps, is_last: false });
            self.counting |= 1 << index;
            self.record_origins(address, &origin);
        }
    }

    /// Adds the steps of one statement, and marks the last of them with the hooks for operations
    /// and accesses.
    fn statement(&mut self, statement: &Statement, marks: u32, origin: impl Fn() -> Origin) {
        let first = self.selection.steps.len() as u32;
        self.selection.statement(statement);
        let (operation, end) = (Some(statement.operation.clone()), self.selection.steps.len());
        self.selected.push(Selected { operation, steps: first..end as u32, is_last: false });
        self.record_origins(statement.address, origin);
        let last = self.selection.steps.len() - 1;
        self.selection.steps[last].marks = marks & Marks::all(Marks::OPERATION);
        if let Operation::Access(access) = &statement.operation {
            self.selection.steps[last].marks |= marks & Marks::all(Marks::ACCESS);
            if marks & Marks::CHANGES != 0
                && access.action != Action::Load
                && !access.space.is_scalar()
            {
                self.origins[last].preview =
                    self.selection.preview(&self.selection.steps[last]).map(Box::new);
            }
        }
    }

    /// Records where the steps that were just added came from.
    fn record_origins(&mut self, address: u64, origin: impl Fn() -> Origin) {
        self.addresses.resize(self.selection.steps.len(), address);
        if !self.selectors.is_empty() {
            self.origins.resize_with(self.selection.steps.len(), origin);
        }
    }
}
