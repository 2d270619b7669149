//! Where a host function keeps its variables on the stack.
//!
//! Only a variable that has one place in its frame for all of its scope is known.

use addr2line::gimli::{self, AttributeValue, Operation, X86_64};

use super::declarations::Type;
use crate::debug_info::DebugInfo;
use crate::elf_file::Reader;

/// What the places in a frame count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBase {
    /// The stack pointer before the call of the function.
    CallFrame,
    /// The function's own frame pointer.
    FramePointer,
    /// Its stack pointer.
    StackPointer,
}

/// A variable on the stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Local {
    /// As the source has it.
    pub name: String,
    /// From the frame's base to its first byte.
    pub offset: i64,
    /// In bytes.
    pub size: u64,
}

impl DebugInfo<'_> {
    /// The variables that are in scope at the instruction at `address`, and the base of their frame.
    pub fn locals(&self, address: u64) -> Option<(FrameBase, Vec<Local>)> {
        let context = self.context.as_ref()?;
        let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let outermost = std::iter::from_fn(|| frames.next().ok()?).last()?;
        let function = Type { unit, at: outermost.dw_die_offset? };
        let base = match function.only_operation(gimli::DW_AT_frame_base)? {
            Operation::CallFrameCFA => FrameBase::CallFrame,
            Operation::Register { register: X86_64::RBP } => FrameBase::FramePointer,
            Operation::Register { register: X86_64::RSP } => FrameBase::StackPointer,
            _ => return None,
        };
        let (mut rest, mut locals) = (function.children(), Vec::new());
        while let Some(entry) = rest.pop() {
            if entry.is(gimli::DW_TAG_variable) {
                locals.extend(entry.local());
            } else if !entry.is(gimli::DW_TAG_subprogram) && entry.covers(address) {
                rest.extend(entry.children());
            }
        }
        Some((base, locals))
    }
}

impl<'a> Type<'_, 'a> {
    fn only_operation(&self, attribute: gimli::DwAt) -> Option<Operation<Reader<'a>>> {
        let mut operations = self.get(attribute)?.exprloc_value()?.operations(self.unit.encoding());
        operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
    }

    fn covers(&self, address: u64) -> bool {
        let ranges = self.unit.entry(self.at).and_then(|it| self.unit.die_ranges(&it));
        ranges.is_ok_and(|mut ranges| {
            std::iter::from_fn(|| ranges.next().ok()?)
                .any(|it| (it.begin..it.end).contains(&address))
        })
    }

    fn local(self) -> Option<Local> {
        let Operation::FrameOffset { offset } = self.only_operation(gimli::DW_AT_location)? else {
            return None;
        };
        // A variable of an inlined function has its name and its type elsewhere.
        let declared = match self.get(gimli::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(at)) => Self { at, ..self },
            _ => self,
        };
        Some(Local { name: declared.name()?, offset, size: declared.inner()?.size(0)? })
    }
}
