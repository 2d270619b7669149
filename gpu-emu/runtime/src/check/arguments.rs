//! Naming the memory at an address: by its variable, or by the kernel's argument that points to it.

use std::ops::RangeInclusive;

use offlane_report::findings::Finding;

use super::DispatchChecks;
use super::context::SourceContext;
use crate::fault::locate;

/// A word of the kernel's arguments, which may be a pointer.
pub(super) struct Pointer {
    value: u64,
    /// The argument's position, counted from 1.
    position: usize,
    name: Option<String>,
    /// Whether the word is the whole argument, and not a member of a structure.
    is_whole: bool,
}

impl SourceContext<'_> {
    /// Adds to `finding` where the global `address` lies, and the name that the source has for that
    /// memory.
    pub(super) fn place_address(&self, finding: &mut Finding, address: u64) {
        let variable = self.ask(address, |debug, within| {
            debug.variable(within).map(|(name, start)| (name, within - start))
        });
        if let Some((name, offset)) = variable.flatten() {
            finding.note(format!("{address:#x}: this is at offset {offset} of `{name}`"));
            finding.variable = Some(name);
            return;
        }
        let nearest = self.memory.nearest(address);
        finding.note(format!("{address:#x}: {}", locate(address, nearest)));
        let range =
            nearest.filter(|it| it.is_near(address)).map(|it| it.start..=it.start + it.size);
        if let Some(pointer) = range.and_then(|range| self.pointer_into(range, address)) {
            pointer.blame(finding, "points to that allocation");
        }
    }

    /// Among the arguments that point into `range`, finds the one from which `address` was probably
    /// computed.
    pub(super) fn pointer_into(&self, range: RangeInclusive<u64>, address: u64) -> Option<Pointer> {
        let mut pointers = self.pointers()?;
        pointers.retain(|it| range.contains(&it.value));
        pointers.sort_by_key(|it| (it.value > address, it.value.abs_diff(address)));
        let is_ambiguous =
            matches!(&pointers[..], [first, second, ..] if first.value == second.value);
        pointers.into_iter().next().filter(|_| !is_ambiguous)
    }

    fn pointers(&self) -> Option<Vec<Pointer>> {
        let DispatchChecks { checks, kernel, launch, .. } = self.dispatch;
        let arguments = checks.sources.arguments(&self.object_at(launch.entry)?, &kernel.name)?;
        let block = self.memory.find(launch.kernarg)?;
        let mut names = self.ask(launch.entry, |debug, address| debug.parameters(address))?;
        if names.len() != arguments.len() {
            names.clear();
        }
        let mut pointers = Vec::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            let name = names.get(index).cloned().flatten().or(argument.name);
            let start = launch.kernarg + argument.offset;
            let words = (0..argument.size / 8).map_while(|it| block.word(start + 8 * it));
            pointers.extend(words.map(|value| Pointer {
                value,
                position: index + 1,
                name: name.clone(),
                is_whole: argument.size == 8,
            }));
        }
        Some(pointers)
    }
}

impl Pointer {
    pub(super) fn blame(self, finding: &mut Finding, what_it_does: &str) {
        let part = if self.is_whole { "" } else { "a member of " };
        let name = self.name.as_ref().map(|it| format!(" (`{it}`)")).unwrap_or_default();
        finding.note(format!("{part}the kernel's argument {}{name} {what_it_does}", self.position));
        finding.variable = self.name;
    }
}
