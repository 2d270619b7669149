//! Several sections or members behind one pointer, as in `map(p[0:2], p[8:2])`.
//!
//! A kernel has one value for the pointer, so their copies must lie as far apart as they do in the host.
//! They get one allocation, a *span*, which lasts as long as any of them. Each is still a mapping of its
//! own, with its own count, and what lies between them is not mapped.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Environment;
use super::enter::{Holders, check_section};
use crate::block::{Block, Purpose};
use crate::error::{Error, Result};
use crate::item::{Item, MapType};
use crate::source::Site;
use crate::target::Target;

/// The places in a directive of the items behind one pointer.
pub(super) type Group = Vec<usize>;

/// Those groups of the `mapped` items in which no item holds all the others.
#[inline]
pub(super) fn scattered(items: &[Item], mapped: &[usize]) -> Vec<Group> {
    if mapped.len() < 2 {
        return Vec::new();
    }
    let pointer = |&index: &usize| (items[index].base, items[index].has_pointer());
    let mut sized: SmallVec<[usize; 8]> =
        mapped.iter().copied().filter(|&index| items[index].size > 0).collect();
    sized.sort_unstable_by_key(pointer);
    let groups = sized.chunk_by(|one, next| pointer(one) == pointer(next));
    groups.filter(|it| it.len() > 1 && hull(items, it).is_some()).map(<[_]>::to_vec).collect()
}

/// From the first byte of `group` to its last, unless one of its items is that already.
fn hull(items: &[Item], group: &[usize]) -> Option<Range<usize>> {
    let mut ranges = group.iter().map(|&index| items[index].range());
    let hull = ranges.clone().reduce(|all, it| all.start.min(it.start)..all.end.max(it.end))?;
    ranges.all(|it| it != hull).then_some(hull)
}

/// The span that holds `item`, among `spans`, which are in order.
#[inline]
pub(super) fn span_of(spans: &[Arc<Block>], item: &Item) -> Option<Arc<Block>> {
    let before = &spans[..spans.partition_point(|it| it.host <= item.begin)];
    before.last().filter(|it| it.holds(item)).cloned()
}

impl Environment {
    /// Allocates the spans for those of the `mapped` items that are new, in the order of their addresses.
    #[cold]
    pub(super) fn place_spans(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        mapped: &[usize],
        groups: &[Group],
    ) -> Result<Vec<Arc<Block>>> {
        let is_new = |&index: &usize| items[index].size > 0 && self.find(&items[index]).is_none();
        let new: Group = mapped.iter().copied().filter(is_new).collect();
        new.iter().try_for_each(|&index| check_section(&items[index]))?;
        let hulls = groups.iter().filter_map(|group| {
            let group: Group = group.iter().copied().filter(is_new).collect();
            Some((hull(items, &group)?, *group.iter().min()?, true))
        });
        // An item that overlaps a hull may hold one of its sections, so it joins the span.
        let mut pieces: Vec<_> =
            hulls.chain(new.iter().map(|&index| (items[index].range(), index, false))).collect();
        pieces.sort_unstable_by_key(|(bytes, _, is_hull)| (bytes.start, !bytes.end, *is_hull));
        pieces.dedup_by(|(next, first, is_hull), (last, leader, is_span)| {
            let overlaps = next.start < last.end;
            if overlaps && next.end > last.end {
                (last.end, *leader, *is_span) = (next.end, *first.min(leader), *is_span | *is_hull);
            }
            overlaps
        });
        let spans = pieces.into_iter().filter(|&(.., is_span)| is_span);
        spans
            .map(|(bytes, leader, _)| {
                let block = Block::new(&items[leader], site, Purpose::Mapped);
                let (host, size, kind) = (bytes.start, bytes.len(), MapType::empty());
                self.place(target, Block { host, size, kind, ..block }).map(Arc::new)
            })
            .collect()
    }

    /// Fails if a kernel could not reach all of `group`, since earlier directives mapped it in pieces.
    #[cold]
    pub(super) fn require_one_offset(
        &self,
        items: &[Item],
        holders: &Holders,
        group: &Group,
    ) -> Result {
        let offset = |&index: &usize| Some((self.block_at(holders[index]?)?.translate(0), index));
        let mut offsets: Vec<_> = group.iter().filter_map(offset).collect();
        offsets.sort_unstable();
        offsets.dedup_by_key(|(offset, _)| *offset);
        let [(_, one), (_, other), ..] = offsets[..] else { return Ok(()) };
        // Several pointers may have the same value, and then each has an offset of its own.
        let parameters = group.iter().filter(|&&it| items[it].kind.contains(MapType::PARAMETER));
        let attachments = (items.iter())
            .filter(|it| it.kind.contains(MapType::ATTACH) && it.origin() == items[one].origin());
        if offsets.len() <= parameters.count().max(attachments.count()) {
            return Ok(());
        }
        Err(Error::MappedApart {
            name: items[one.max(other)].name,
            other: items[one.min(other)].name,
        })
    }
}
