//! Keeping this process's memory inside a window of addresses, by reserving all the others.

use std::ops::Range;

use offlane_os::maps;

use crate::memory::{Reservation, stack_top};

/// The addresses that a process can map without privileges, and without asking for more than 47
/// bits.
const USER_SPACE: Range<usize> = 1 << 16..(1 << 47) - 4096;

/// How far the main thread's stack can still grow. It runs only constructors and destructors.
const STACK_ROOM: usize = 16 << 20;

/// Reserves every free address outside `window`, and returns the ranges that were already mapped. A
/// range that cannot be reserved, as under `ulimit -v`, is left free.
pub(super) fn to(window: &Range<usize>) -> Vec<Range<usize>> {
    let Ok(maps) = maps::read_own() else { return Vec::new() };
    let stack = stack_top().saturating_sub(STACK_ROOM)..stack_top();
    let mapped =
        maps::parse(&maps).map(|it| it.addresses.start as usize..it.addresses.end as usize);
    let used = joined(mapped.filter(|it| it.end <= USER_SPACE.end).chain([stack]).collect());
    let kept = joined(used.iter().cloned().chain([window.clone()]).collect());
    let starts = [USER_SPACE.start].into_iter().chain(kept.iter().map(|range| range.end));
    let ends = kept.iter().map(|range| range.start).chain([USER_SPACE.end]);
    for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
        std::mem::forget(Reservation::at(&(start..end)));
    }
    used
}

/// Sorts `ranges`, and makes one of those that touch.
fn joined(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

#[test]
fn ranges_that_touch_or_nest_become_one() {
    assert_eq!(joined(vec![30..40, 0..10, 10..20, 12..15, 21..22]), [0..20, 21..22, 30..40]);
}
