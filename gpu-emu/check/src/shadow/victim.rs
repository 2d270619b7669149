//! Chooses the record that a full history drops.
//!
//! Threads that each walk along a part of an array race at its ends, where the first steps of one
//! thread meet the last steps of another. A *walker* is a wave that has several records in one
//! history. Its first and last records of each kind are kept longer than those in between, however
//! the waves take turns. If many waves share a granule, the oldest record of the commonest kind is
//! dropped.

use std::collections::VecDeque;

use super::record::Record;
use crate::access::AccessKind::{self, Load, Store, Update};
use crate::order::{Order, Stamp};

/// The index of the record to drop, to make room for the access that is stamped `now`.
#[inline(always)]
pub(super) fn choose(
    records: &VecDeque<Record>,
    has_only_stores: bool,
    now: Stamp,
    order: &Order,
) -> usize {
    let (Some(first), Some(last)) = (records.front(), records.back()) else { return 0 };
    let (is_first, is_last) = (first.stamp.is_of_wave(now), last.stamp.is_of_wave(now));
    // A record from before the wave last synchronised is worth less than any later one, so it is
    // not kept as a walker's first step.
    let has_walker = (is_first || is_last || first.stamp.is_of_wave(last.stamp))
        && !order.is_before_barrier(&first.stamp)
        && !order.has_acquired(&now, &first.stamp);
    match (has_walker, has_only_stores) {
        (true, true) if is_first && is_last && records[2].stamp.is_of_wave(now) => 2,
        (true, _) => among_walkers(records, now),
        (false, true) => 0,
        (false, false) => oldest_of_commonest(records),
    }
}

#[inline(never)]
fn among_walkers(records: &VecDeque<Record>, now: Stamp) -> usize {
    let own = commonest(records, |it| it.is_of_wave(now));
    let mut walker = (now, own);
    if own.1 < 3
        && let Some(other) = records.iter().map(|it| it.stamp).find(|it| !it.is_of_wave(now))
    {
        let others = commonest(records, |it| it.is_of_wave(other));
        walker = if others.1 > own.1 { (other, others) } else { walker };
    }
    let (wave, (kind, count)) = walker;
    let indexed = records.iter().enumerate();
    let mut its = indexed.filter(|(_, it)| it.kind == kind && it.stamp.is_of_wave(wave));
    its.nth(if count > 4 { 2 } else { 1 }).map_or_else(|| oldest_of_commonest(records), |it| it.0)
}

#[inline(never)]
fn oldest_of_commonest(records: &VecDeque<Record>) -> usize {
    let (kind, _) = commonest(records, |_| true);
    records.iter().position(|it| it.kind == kind).unwrap_or(0)
}

/// The commonest kind among the chosen records, and how many of them have it.
#[inline(always)]
fn commonest(records: &VecDeque<Record>, is_chosen: impl Fn(Stamp) -> bool) -> (AccessKind, u32) {
    let mut counts = [0; 8];
    records.iter().for_each(|it| counts[it.kind as usize] += u32::from(is_chosen(it.stamp)));
    let counts = [Store, Update, Load].map(|kind| (kind, counts[kind as usize]));
    counts.into_iter().max_by_key(|it| it.1).unwrap_or((Load, 0))
}
