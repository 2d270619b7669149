//! The hooks that an instrument asks for during translation, and the *marks*, which are the bits
//! that record those hooks in a step.

use std::any::Any;
use std::cell::OnceCell;
use std::ops::BitOr;

use offlane_arch::Instruction;

use crate::ir::{Access, Function, Operation, Space};

/// The most instruments that one dispatch can have.
pub const MOST_INSTRUMENTS: usize = 8;

/// Chooses the hooks of each instruction.
///
/// A selector is a plain function, so it gives the same answer every time, and all dispatches that
/// have the same selectors can share their translations.
pub type Selector = fn(&Site<'_>) -> Hooks;

/// One instruction of a function that is being translated.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Site<'a> {
    /// The function that contains the instruction.
    pub function: &'a Function,
    /// The index of the instruction's block in it.
    pub block: usize,
    /// Where the instruction lies.
    pub address: u64,
    /// The instruction.
    pub instruction: &'a Instruction,
    pub(crate) analysis: &'a OnceCell<Box<dyn Any>>,
}

impl<'a> Site<'a> {
    /// Returns the result of `analyse` for the whole function. `analyse` is called only once, and
    /// the selector gets the same result at every other site in that function.
    ///
    /// # Panics
    ///
    /// If the same selector has asked for another type.
    pub fn analysis<T: Any>(&self, analyse: impl FnOnce(&Function) -> T) -> &'a T {
        let analysis = self.analysis.get_or_init(|| Box::new(analyse(self.function)));
        analysis.downcast_ref().expect("a selector has one type of analysis")
    }

    /// Whether the instruction is the first of its block.
    pub fn starts_block(&self) -> bool {
        self.function.blocks[self.block].address == self.address
    }

    /// The operations to which the instruction was lowered.
    pub fn operations(&self) -> impl Iterator<Item = &'a Operation> + Clone + use<'a> {
        self.function.blocks[self.block].statements_at(self.address).iter().map(|it| &it.operation)
    }
}

/// The methods of an [`Observer`](crate::Observer) that one instruction calls, and its counters.
/// Join them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hooks {
    marks: u32,
    pub(crate) tag: u32,
}

impl Hooks {
    /// No hooks.
    pub const NONE: Self = Self { marks: 0, tag: 0 };
    /// Calls `instruction` before the instruction runs.
    pub const INSTRUCTION: Self = Self { marks: 1 << Marks::INSTRUCTION, tag: 0 };
    /// Calls `operation` before each of the instruction's operations, while the observer
    /// [traces](crate::Context::trace) the wave.
    pub const OPERATIONS: Self = Self { marks: 1 << Marks::OPERATION, tag: 0 };
    /// Calls `before_access` and `after_access` around each of the instruction's accesses.
    pub const ACCESSES: Self = Self { marks: 1 << Marks::ACCESS, tag: 0 };
    /// Like `ACCESSES`, but also finds out which lanes of a store or an update change memory. That
    /// costs an extra load.
    pub const CHANGES: Self = Self { marks: 1 << Marks::ACCESS | Marks::CHANGES, tag: 0 };

    /// Counts the wave for [`Machine::count`](crate::Machine::count) before the instruction runs,
    /// which costs no more than a scalar instruction. In a function where instruments have only
    /// counters, registers that the kernel will not read again may be out of date at an event.
    pub const COUNT: Self = Self { marks: Marks::COUNT, tag: 0 };
    /// Like `COUNT`, but counts after the instruction has run, if the wave falls through to the
    /// next one.
    pub const COUNT_AFTER: Self = Self { marks: Marks::COUNT_AFTER, tag: 0 };
    /// Calls [`Machine::count_access`](crate::Machine::count_access) before each vector access. A
    /// buffer access of several words is counted only at its first word.
    pub const COUNT_ACCESSES: Self = Self { marks: Marks::COUNT_ACCESSES, tag: 0 };

    /// Attaches a number to the hooks, which [`Context::tag`](crate::Context::tag) returns. A
    /// selector uses it to pass on what it has found out about the instruction.
    #[must_use]
    pub const fn tagged(self, tag: u32) -> Self {
        Self { tag, ..self }
    }

    /// Converts the hooks to a step's marks, for the instrument that has this index.
    pub(crate) fn marks(self, instrument: usize) -> u32 {
        (self.marks & !0xff) << instrument | self.marks & Marks::CHANGES
    }

    /// Whether the hooks include the counter after the instruction, or without `is_after` the one
    /// before it.
    pub(crate) fn counts(self, is_after: bool) -> bool {
        self.marks & if is_after { Marks::COUNT_AFTER } else { Marks::COUNT } != 0
    }

    /// Whether the hooks include a counter before `access`.
    pub(crate) fn counts_access(self, access: &Access) -> bool {
        self.marks & Marks::COUNT_ACCESSES != 0
            && !access.space.is_scalar()
            && !matches!(access.space, Space::Buffer { dword: 1.., .. })
    }
}

impl BitOr for Hooks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { marks: self.marks | other.marks, tag: self.tag | other.tag }
    }
}

/// The bits of a step's marks. Each kind of hook has a byte, with a bit for each instrument.
pub(crate) struct Marks;

impl Marks {
    /// The step is the first of an instruction.
    pub(crate) const FIRST: u32 = 1;
    pub(crate) const CHANGES: u32 = 2;
    /// These three bits appear only in `Hooks`, never in a step, because a counter becomes a
    /// separate step.
    const COUNT: u32 = 4;
    const COUNT_AFTER: u32 = 8;
    const COUNT_ACCESSES: u32 = 0x10;
    /// The step is the first of a segment that can be compiled.
    pub(crate) const SEGMENT: u32 = 0x80;
    /// The bit position of the byte for each kind of hook.
    pub(crate) const INSTRUCTION: u32 = 8;
    pub(crate) const OPERATION: u32 = 16;
    pub(crate) const ACCESS: u32 = 24;

    /// The bits of every instrument for one kind of hook.
    pub(crate) const fn all(kind: u32) -> u32 {
        0xff << kind
    }
}
