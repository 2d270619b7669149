//! What an instrument asks for when code is translated, and how steps are marked with that.

use std::any::Any;
use std::cell::OnceCell;
use std::ops::BitOr;

use offlane_arch::Instruction;

use crate::ir::{Access, Function, Operation, Space};

/// The most instruments that one dispatch can have.
pub const MOST_INSTRUMENTS: usize = 8;

/// Chooses the hooks of each instruction.
///
/// It is a plain function, so it answers alike every time, and all dispatches that have the same
/// selectors can share their translations.
pub type Selector = fn(&Site<'_>) -> Hooks;

/// One instruction of a function that is being translated.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Site<'a> {
    /// All of the function.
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
    /// What `analyse` makes of the whole function. It is called once, and the result serves the selector
    /// at all other sites of that function.
    ///
    /// # Panics
    ///
    /// If the same selector has asked for another type.
    pub fn analysis<T: Any>(&self, analyse: impl FnOnce(&Function) -> T) -> &'a T {
        let analysis = self.analysis.get_or_init(|| Box::new(analyse(self.function)));
        analysis.downcast_ref().expect("a selector has one type of analysis")
    }

    /// Whether it is the first of its block.
    pub fn starts_block(&self) -> bool {
        self.function.blocks[self.block].address == self.address
    }

    /// What it has been lowered to.
    pub fn operations(&self) -> impl Iterator<Item = &'a Operation> + Clone + use<'a> {
        self.function.blocks[self.block].statements_at(self.address).iter().map(|it| &it.operation)
    }
}

/// The methods of an [`Observer`](crate::Observer) that one instruction calls, and its counters. Join
/// them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hooks {
    marks: u32,
    pub(crate) tag: u32,
}

impl Hooks {
    /// None at all.
    pub const NONE: Self = Self { marks: 0, tag: 0 };
    /// `instruction`, before it runs.
    pub const INSTRUCTION: Self = Self { marks: 1 << Marks::INSTRUCTION, tag: 0 };
    /// `operation`, before each of its operations, while the observer [traces](crate::Context::trace) the wave.
    pub const OPERATIONS: Self = Self { marks: 1 << Marks::OPERATION, tag: 0 };
    /// `before_access` and `after_access`, around each of its accesses.
    pub const ACCESSES: Self = Self { marks: 1 << Marks::ACCESS, tag: 0 };
    /// The same, having found out which lanes of a store or an update change memory. That takes a load.
    pub const CHANGES: Self = Self { marks: 1 << Marks::ACCESS | Marks::CHANGES, tag: 0 };

    /// [`Machine::count`](crate::Machine::count), before it runs. That costs no more than a scalar instruction.
    /// In a function where instruments have only counters, registers that the kernel will not read again
    /// may be out of date at an event.
    pub const COUNT: Self = Self { marks: Marks::COUNT, tag: 0 };
    /// The same, when it has run and the wave falls into the next instruction.
    pub const COUNT_AFTER: Self = Self { marks: Marks::COUNT_AFTER, tag: 0 };
    /// [`Machine::count_access`](crate::Machine::count_access), before each access of the vector unit. For
    /// a wide item in a buffer, that is only the access to its first word.
    pub const COUNT_ACCESSES: Self = Self { marks: Marks::COUNT_ACCESSES, tag: 0 };

    /// The same hooks, whose [`Context::tag`](crate::Context::tag) is this number. It carries what the
    /// selector has found out about the instruction.
    #[must_use]
    pub const fn tagged(self, tag: u32) -> Self {
        Self { tag, ..self }
    }

    /// As the marks of the instrument that has this index.
    pub(crate) fn marks(self, instrument: usize) -> u32 {
        (self.marks & !0xff) << instrument | self.marks & Marks::CHANGES
    }

    /// Whether it has a counter on that side of its instruction.
    pub(crate) fn counts(self, is_after: bool) -> bool {
        self.marks & if is_after { Marks::COUNT_AFTER } else { Marks::COUNT } != 0
    }

    /// Whether it has a counter before `access`.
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
    /// It is the first step of an instruction.
    pub(crate) const FIRST: u32 = 1;
    pub(crate) const CHANGES: u32 = 2;
    /// Only hooks have these three, which become steps of their own.
    const COUNT: u32 = 4;
    const COUNT_AFTER: u32 = 8;
    const COUNT_ACCESSES: u32 = 0x10;
    /// It is the first step of a segment that can be compiled.
    pub(crate) const SEGMENT: u32 = 0x80;
    /// The first bit of each byte.
    pub(crate) const INSTRUCTION: u32 = 8;
    pub(crate) const OPERATION: u32 = 16;
    pub(crate) const ACCESS: u32 = 24;

    /// The bits of every instrument for one kind of hook.
    pub(crate) const fn all(kind: u32) -> u32 {
        0xff << kind
    }
}
