//! What to call a block in a finding, and how to spell a clause for it.

use std::ops::Range;

use offlane_report::findings::{Declared, Element, LoadedFile};

use super::expression;
use crate::block::{Block, Purpose};
use crate::check::protocol::length;
use crate::check::stack;
use crate::item::MapType;
use crate::source::{Declaration, Name};

/// The most names of members and pointers that are remembered for one block.
const MAX_PARTS: usize = 16;

/// A block, with all that a finding can use to name it.
#[derive(Clone, Debug)]
pub(in crate::check) struct NamedBlock {
    pub(in crate::check) block: Block,
    /// The other items that have referred to it, with their device addresses. They are members, and pointers into it.
    parts: Vec<(Range<u64>, Name)>,
    /// For `omp_target_alloc`, the host's stack.
    pub(in crate::check) calls: Vec<u64>,
}

/// The variable that a finding is about, as far as it is known.
#[derive(Clone, Debug, Default)]
pub(super) struct Subject {
    declaration: Option<Declaration>,
    loaded_file: Option<LoadedFile>,
    /// Whether the block is the span of some members of a struct.
    pub(super) is_member: bool,
}

impl NamedBlock {
    pub(in crate::check) fn new(block: Block) -> Self {
        Self { block, parts: Vec::new(), calls: Vec::new() }
    }

    pub(in crate::check) fn bytes(&self) -> Range<u64> {
        self.block.address.get()..self.block.address.get() + self.block.size as u64
    }

    pub(super) fn host_bytes(&self) -> Range<u64> {
        let size = if self.block.purpose == Purpose::Allocated { 0 } else { self.block.size };
        self.block.host as u64..(self.block.host + size) as u64
    }

    /// The addresses by which its `bytes` on the device are known across mappings. They are the host's,
    /// unless the block has no copy there.
    pub(in crate::check) fn identity_of(&self, bytes: &Range<u64>) -> Range<u64> {
        bytes.start.wrapping_sub(self.distance())..bytes.end.wrapping_sub(self.distance())
    }

    /// The inverse of [`identity_of`](Self::identity_of), for one byte.
    pub(in crate::check) fn device_address(&self, identity: u64) -> u64 {
        identity.wrapping_add(self.distance())
    }

    fn distance(&self) -> u64 {
        if self.block.purpose == Purpose::Allocated { 0 } else { self.block.translate(0).get() }
    }

    /// Records that `name` refers to these `bytes` of the block, or to a pointer into it if they are empty.
    pub(in crate::check) fn also_call(&mut self, bytes: Range<u64>, name: Name) {
        let is_needed = match bytes.is_empty() {
            true => self.block.name == Name::default() && self.parts.is_empty(),
            false => bytes != self.bytes() && self.parts.len() < MAX_PARTS,
        };
        if is_needed && name != Name::default() {
            self.parts.push((bytes, name));
        }
    }

    /// The variable to name in a finding about the device's `address`, which is in the block or near it.
    pub(super) fn subject(&self, address: u64) -> Subject {
        let members = self.parts.iter().filter(|(bytes, _)| !bytes.is_empty());
        let holders = members.clone().filter(|(bytes, _)| bytes.contains(&address));
        if let Some((_, name)) = holders.min_by_key(|(bytes, _)| length(bytes)) {
            return Subject { is_member: true, ..Subject::of(*name) };
        }
        let names = [self.block.name].into_iter().chain(self.parts.iter().map(|(_, name)| *name));
        match names.map(Subject::of).find(Subject::is_known) {
            // The compiler calls the span of several members by the first of them.
            Some(first) if members.count() > 0 => first.owner(),
            Some(subject) => subject,
            None if self.calls.is_empty() => Subject::default(),
            None => Subject::spelled(
                stack::in_host(&self.calls).first().and_then(expression::assigned_at),
            ),
        }
    }

    /// The map type that it was made with.
    pub(super) fn map_type(&self) -> &'static str {
        match (self.block.kind.contains(MapType::TO), self.block.kind.contains(MapType::FROM)) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            (false, false) => "alloc",
        }
    }
}

impl Subject {
    pub(super) fn of(name: Name) -> Self {
        Self {
            declaration: name.read(),
            loaded_file: LoadedFile::holding(name.address() as u64),
            is_member: false,
        }
    }

    /// A subject that is known only from the text of a source line.
    pub(super) fn spelled(expression: Option<String>) -> Self {
        let declare = |expression| Declaration { expression, file: String::new(), line: 0 };
        Self { declaration: expression.map(declare), ..Self::default() }
    }

    pub(super) fn is_known(&self) -> bool {
        self.declaration.is_some()
    }

    pub(super) fn or(self, other: impl FnOnce() -> Self) -> Self {
        if self.is_known() { self } else { other() }
    }

    /// The variable's name, without any array sections.
    pub(super) fn variable(&self) -> Option<String> {
        let name = expression::without_sections(&self.declaration.as_ref()?.expression);
        Some(offlane_report::demangle(name).unwrap_or_else(|| name.into()))
    }

    /// The variable with its array section, as a clause would spell it.
    pub(super) fn item(&self) -> String {
        match &self.declaration {
            Some(it) if self.has_section() => it.expression.clone(),
            _ => self.name(),
        }
    }

    /// The variable, as it would stand in a clause.
    pub(super) fn name(&self) -> String {
        self.variable().unwrap_or_else(|| "NAME".into())
    }

    /// The variable's name in quotes for a message, or `unknown` if there is none.
    pub(super) fn or_say(&self, unknown: &str) -> String {
        self.variable().map_or_else(|| unknown.into(), |name| format!("`{name}`"))
    }

    /// The struct that it is a member of, or else itself.
    fn owner(mut self) -> Self {
        if let Some(Declaration { expression, .. }) = &mut self.declaration
            && let Some(owner) = expression::owner(expression)
        {
            (*expression, self.is_member) = (owner, true);
        }
        self
    }

    pub(super) fn has_section(&self) -> bool {
        self.declaration
            .as_ref()
            .is_some_and(|it| it.expression.ends_with(']') && it.expression.contains(':'))
    }

    /// What the debug information says of its elements, and of the member at `offset` from the first.
    pub(super) fn element(&self, offset: u64) -> Option<Element> {
        let Declaration { expression, file, line } = self.declaration.as_ref()?;
        let path = expression::path(expression)?;
        let (root, members) = path.split_first()?;
        self.loaded_file
            .as_ref()?
            .read(|it| it.element(&Declared::new(root, file, *line), members, offset))
    }
}

/// How far `address` lies outside `bytes`. The first byte after them is at one.
pub(super) fn distance(bytes: &Range<u64>, address: u64) -> u64 {
    bytes.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(bytes.end))
}
