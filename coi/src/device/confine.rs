//! Keeping this process's memory inside a window of addresses, by reserving all the others.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use crate::memory::{Reservation, stack_top};

/// What a process may map without privileges, or asking for more than 47 bits.
const USER_SPACE: Range<usize> = 1 << 16..(1 << 47) - 4096;

/// How far the main thread's stack can still grow. It runs only constructors and destructors.
const STACK_ROOM: usize = 16 << 20;

/// Returns what was mapped already. Whatever cannot be reserved, as under `ulimit -v`, is left free.
pub(super) fn to(window: &Range<usize>) -> Vec<Range<usize>> {
    // With room for all of it, so that reading the map does not change it.
    let mut maps = Vec::with_capacity(16 << 10);
    if File::open("/proc/self/maps").and_then(|mut file| file.read_to_end(&mut maps)).is_err() {
        return Vec::new();
    }
    let stack = stack_top().saturating_sub(STACK_ROOM)..stack_top();
    let lines = maps.split(|&byte| byte == b'\n');
    let used = joined(lines.filter_map(range_of).chain([stack]).collect());
    let kept = joined(used.iter().cloned().chain([window.clone()]).collect());
    let starts = [USER_SPACE.start].into_iter().chain(kept.iter().map(|range| range.end));
    let ends = kept.iter().map(|range| range.start).chain([USER_SPACE.end]);
    for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
        std::mem::forget(Reservation::at(&(start..end)));
    }
    used
}

/// The path at the end of the line need not be UTF-8.
fn range_of(line: &[u8]) -> Option<Range<usize>> {
    let (start, end) =
        str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    (range.end <= USER_SPACE.end).then_some(range)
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

#[test]
fn a_mapping_of_any_path_is_seen() {
    assert_eq!(range_of(b"1000-3000 r-xp 00000000 08:01 7 /caf\xe9/app"), Some(0x1000..0x3000));
}
