//! A set of bytes, kept by page. A page with none has no entry, so the entries are the pages to protect.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::check::protocol::{PAGE, by_page, length, overlap, page_of};

const WORDS: usize = PAGE as usize / 64;

/// One for each byte of a page.
pub(super) type Bits = [u64; WORDS];

const FULL: Bits = [u64::MAX; WORDS];

#[derive(Debug, Default)]
pub(super) struct Marks {
    /// `None` is a page that is marked throughout.
    pages: BTreeMap<u64, Option<Box<Bits>>>,
}

impl Marks {
    pub(super) fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = u64> {
        self.pages.keys().copied()
    }

    pub(super) fn has_page(&self, page: u64) -> bool {
        self.pages.contains_key(&page)
    }

    pub(super) fn fills_page(&self, page: u64) -> bool {
        matches!(self.pages.get(&page), Some(None))
    }

    pub(super) fn insert(&mut self, bytes: Range<u64>) {
        for part in by_page(bytes) {
            if length(&part) == PAGE {
                self.pages.insert(part.start, None);
            } else {
                self.edit(page_of(part.start), |bits| {
                    masks(&part).for_each(|(word, mask)| bits[word] |= mask);
                });
            }
        }
    }

    pub(super) fn remove(&mut self, bytes: Range<u64>) {
        let marked = self.pages.range(page_of(bytes.start)..bytes.end).map(|(&page, _)| page);
        for page in marked.collect::<Vec<_>>() {
            let part = overlap(&bytes, &(page..page + PAGE));
            self.edit(page, |bits| masks(&part).for_each(|(word, mask)| bits[word] &= !mask));
        }
    }

    pub(super) fn edit(&mut self, page: u64, change: impl FnOnce(&mut Bits)) {
        let mut bits = self.bits(page).copied().unwrap_or([0; WORDS]);
        change(&mut bits);
        if bits == [0; WORDS] {
            self.pages.remove(&page);
        } else {
            self.pages.insert(page, (bits != FULL).then(|| Box::new(bits)));
        }
    }

    /// How many of `bytes` are marked.
    pub(super) fn count(&self, bytes: &Range<u64>) -> u64 {
        self.words(bytes).map(|(_, word)| u64::from(word.count_ones())).sum()
    }

    pub(super) fn first(&self, bytes: &Range<u64>) -> Option<u64> {
        let (start, word) = self.words(bytes).find(|(_, word)| *word != 0)?;
        Some(start + u64::from(word.trailing_zeros()))
    }

    /// How many separate stretches of the page are marked.
    pub(super) fn runs(&self, page: u64) -> u32 {
        let mut carry = 0;
        let starts = |word: &u64| {
            (word & !(word << 1 | std::mem::replace(&mut carry, word >> 63))).count_ones()
        };
        self.bits(page).map_or(0, |bits| bits.iter().map(starts).sum())
    }

    fn bits(&self, page: u64) -> Option<&Bits> {
        Some(self.pages.get(&page)?.as_deref().unwrap_or(&FULL))
    }

    /// The marks within `bytes`, 64 at a time, with the address that the lowest bit stands for.
    fn words(&self, bytes: &Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let parts = by_page(bytes.clone());
        parts.filter_map(|part| Some((self.bits(page_of(part.start))?, part))).flat_map(
            |(bits, part)| {
                let page = page_of(part.start);
                masks(&part).map(move |(word, mask)| (page + 64 * word as u64, bits[word] & mask))
            },
        )
    }
}

/// The words that stand for `part`, which lies within one page, and its bits in each.
fn masks(part: &Range<u64>) -> impl Iterator<Item = (usize, u64)> + use<> {
    let start = part.start % PAGE;
    let end = start + length(part);
    let below = |bit: u64| 1_u64.unbounded_shl(bit as u32).wrapping_sub(1);
    (start / 64..end.div_ceil(64)).map(move |word| {
        (word as usize, below(end - 64 * word) & !below(start.saturating_sub(64 * word)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_agree_with_a_flag_for_each_byte() {
        const SIZE: u64 = 3 * PAGE;
        let mut random = fastrand::Rng::with_seed(1);
        let mut range = || {
            let grain = [1, 64, PAGE][random.usize(..3)];
            let start = random.u64(..SIZE / grain);
            start * grain..random.u64(start..=(start + 200).min(SIZE / grain)) * grain
        };
        let (mut marks, mut flags) = (Marks::default(), vec![false; SIZE as usize]);
        for turn in 0..300 {
            let (changed, asked, is_marked) = (range(), range(), turn % 2 == 0);
            flags[changed.start as usize..changed.end as usize].fill(is_marked);
            if is_marked {
                marks.insert(changed)
            } else {
                marks.remove(changed)
            }
            let mut expected = asked.clone().filter(|&at| flags[at as usize]);
            assert_eq!(marks.count(&asked), expected.clone().count() as u64);
            assert_eq!(marks.first(&asked), expected.next());
            for (page, flags) in (0..).step_by(PAGE as usize).zip(flags.chunks(PAGE as usize)) {
                let runs = flags.chunk_by(bool::eq).filter(|run| run[0]).count();
                assert_eq!((marks.runs(page) as usize, marks.has_page(page)), (runs, runs > 0));
                assert_eq!(marks.fills_page(page), !flags.contains(&false));
            }
        }
    }
}
