//! Dividing a routine into segments, which are the units of compilation.
//!
//! A segment is a sequence of operations that a wave enters only at the first. No operation in it
//! calls a hook, except the hooks for tracing. The wave's turn can end in a segment only by a
//! fault, or by a branch at the segment's end.

use std::ops::Range;

use super::liveness::Selected;
use crate::instrument::Marks;
use crate::ir::{Access, Action, Operation, Space, Value};
use crate::step::Step;

/// Adds an entry for each step that belongs to no operation, and merges the single-word accesses of
/// a wide buffer access into one operation.
pub(super) fn complete(selected: Vec<Selected>, steps: &[Step]) -> Vec<Selected> {
    let mut all = Vec::<Selected>::with_capacity(selected.len());
    let fill = |all: &mut Vec<Selected>, end: u32| {
        let gap = all.last().map_or(0, |it| it.steps.end)..end;
        all.extend(gap.map(|it| Selected { operation: None, steps: it..it + 1, is_last: false }));
    };
    for next in selected.into_iter().filter(|it| !it.steps.is_empty()) {
        fill(&mut all, next.steps.start);
        if let Some(last) = all.last_mut()
            && let Some(Operation::Access(wide)) = &mut last.operation
            && let Some(Operation::Access(word)) = next.operation
            && let Some(wider) = joined(*wide, word)
        {
            (*wide, last.steps.end, last.is_last) = (wider, next.steps.end, next.is_last);
        } else {
            all.push(next);
        }
    }
    fill(&mut all, steps.len() as u32);
    all
}

/// Lowering splits a wide buffer access into one access for each word. If `word` is the next word
/// after `wide`, returns one access that covers both.
fn joined(wide: Access, word: Access) -> Option<Access> {
    let (Space::Buffer { dword: 0, .. }, Space::Buffer { dword: dword @ 1.., .. }) =
        (wide.space, word.space)
    else {
        return None;
    };
    let longer = |value: Value| match value {
        Value::Registers { first, words } => Value::Registers { first, words: words + 1 },
        _ => value,
    };
    let (dst, data) = (longer(wide.dst), [longer(wide.data[0]), Value::None]);
    let follows = wide.size == 4 * dword
        && !matches!(wide.action, Action::Update(_))
        && [dst, data[0]].map(|it| it.part(dword, 1)) == [word.dst, word.data[0]];
    follows.then_some(Access { size: wide.size + 4, dst, data, ..wide })
}

/// The indices of each segment's operations. `is_target` says whether a branch can lead to a step.
pub(super) fn divide(
    selected: &[Selected],
    steps: &[Step],
    is_target: impl Fn(u32) -> bool,
) -> Vec<Range<u32>> {
    let (mut segments, mut is_open) = (Vec::<Range<u32>>::new(), false);
    for (index, it) in (0..).zip(selected) {
        let hooks = Marks::all(Marks::INSTRUCTION) | Marks::all(Marks::ACCESS);
        let is_hooked = it.steps.clone().any(|step| steps[step as usize].marks & hooks != 0);
        if is_hooked || it.operation.as_ref().is_some_and(ends_turn) {
            is_open = false;
            continue;
        }
        match segments.last_mut() {
            Some(open) if is_open && !is_target(it.steps.start) => open.end += 1,
            _ => segments.push(index..index + 1),
        }
        is_open = !matches!(it.operation, Some(Operation::Branch { .. }));
    }
    segments
}

fn ends_turn(operation: &Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        Jump { .. }
            | Call { .. }
            | Fork { .. }
            | Join { .. }
            | Barrier
            | SignalBarrier { .. }
            | WaitBarrier
            | Sleep
            | End
            | Fail(_)
    )
}
