//! Finds out which host memory a directive copies in a program built with clang.
//!
//! LLVM's runtime copies through its own buffers, so the copies that reach HSA do not show the
//! program's addresses. The data that goes to the GPU is derived from the map clauses. The data
//! that comes back is found by comparing host memory before and after the directive.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use offlane_check::Work;
use parking_lot::Mutex;

use super::super::call::Origin;
use super::super::interpose::{Invocation, LibraryFunction};

/// The bits of an item's map type.
const TO: u64 = 0x1;
const FROM: u64 = 0x2;
const ALWAYS: u64 = 0x4;
const PRIVATE_OR_LITERAL: u64 = 0x180;

/// Only this many bytes of each item are compared.
const LARGEST: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in super::super) enum Directive {
    Launch,
    Enter,
    Exit,
    Update,
}

/// A range that a directive copies. For a copy back to the host, it also has the range's earlier
/// contents.
type Item = (Range<u64>, Option<Vec<u8>>);

#[derive(Default)]
pub(super) struct State {
    /// The items of the directive that is running.
    items: Mutex<Vec<Item>>,
    functions: OnceLock<Option<(LibraryFunction, LibraryFunction)>>,
}

impl Directive {
    pub(super) fn of(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("__tgt_target_")? {
            "kernel" => Self::Launch,
            "data_begin_mapper" | "data_begin_nowait_mapper" => Self::Enter,
            "data_end_mapper" | "data_end_nowait_mapper" => Self::Exit,
            "data_update_mapper" | "data_update_nowait_mapper" => Self::Update,
            _ => return None,
        })
    }
}

/// Reads the start of a range of host memory, or returns `None` if it cannot be read.
fn contents(bytes: &Range<u64>) -> Option<Vec<u8>> {
    let mut contents = vec![0; LARGEST.min(bytes.end - bytes.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut contents, bytes.start).ok()?;
    Some(contents)
}

impl State {
    /// Records the items that a directive will copy. Call this before the directive runs.
    pub(super) fn note_items(&self, directive: Directive, arguments: &Invocation<'_>) {
        let find = || {
            arguments
                .library_function(c"omp_target_is_present")
                .zip(arguments.library_function(c"omp_get_default_device"))
        };
        let Some((is_present, default_device)) = *self.functions.get_or_init(find) else { return };
        let device = Some(arguments.int(1))
            .filter(|&it| it >= 0)
            .unwrap_or_else(|| default_device.call([0; 2]));
        // A launch has the count and the lists in a structure, after its version.
        let member = |offset| arguments.pointee(5, offset).unwrap_or(0);
        let (count, lists) = match directive {
            Directive::Launch => (member(0) >> 32, [16, 24, 32].map(member)),
            _ => (arguments.int(2).max(0) as u64, [4, 5, 6].map(|at| arguments.word(at))),
        };
        let mut items = self.items.lock();
        for index in 0..count {
            let [start, size, kind] = lists.map(|list| arguments.read_at::<u64>(list + 8 * index));
            let bytes = start..start.saturating_add(size);
            if kind & PRIVATE_OR_LITERAL == 0
                && size.cast_signed() > 0
                && (kind & ALWAYS != 0
                    || matches!(directive, Directive::Exit | Directive::Update)
                    || is_present.call([start, device as u64]) == 0)
            {
                items.extend(
                    (kind & TO != 0 && directive != Directive::Exit).then(|| (bytes.clone(), None)),
                );
                let before =
                    (kind & FROM != 0 && directive != Directive::Enter).then(|| contents(&bytes));
                items.extend(before.flatten().map(|before| (bytes, Some(before))));
            }
        }
    }

    /// Records the host memory that `work` has used, after it has run and copied the noted items.
    pub(super) fn note_changes(&self, work: &Work) {
        let used =
            std::mem::take(&mut *self.items.lock()).into_iter().filter_map(|(bytes, before)| {
                let Some(before) = before else { return Some((bytes, false)) };
                let after = contents(&bytes)?;
                let mut changes =
                    (0..).zip(before.iter().zip(&after)).filter(|(_, (old, new))| old != new);
                let first: u64 = changes.next()?.0;
                // Round to whole words, because a word may have been written even if some of its
                // bytes are unchanged.
                let (start, end) =
                    (first & !3, (changes.last().map_or(first, |it| it.0) + 1).next_multiple_of(4));
                Some((bytes.start + start..bytes.end.min(bytes.start + end), true))
            });
        let used = Vec::from_iter(used);
        Origin::of(work).inspect(|origin| origin.used.lock().extend(used));
    }
}
