//! The sections of `target update` that are not contiguous.
//!
//! For each dimension clang gives the first index, the count, and the bytes from one selected index
//! to the next. That is the user's stride times the size of a row, and only the latter belongs with
//! the first index. The innermost size is given. An outer one has to be worked out, from the clause
//! itself if there is debug information, or else as the largest with which the section is mapped.

#![allow(unsafe_code)]

use crate::error::{Error, Result};
use crate::item::{Item, MapType};

/// Strides up to this are tried for an outer dimension.
const LARGEST_STRIDE: usize = 1024;

/// `__tgt_target_non_contig`. The last of a list describes the element.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Dimension {
    first: usize,
    count: usize,
    step: usize,
}

pub(super) struct Section {
    /// The first contiguous run.
    run: Item,
    /// How the run is repeated, outermost first.
    repeats: Vec<Dimension>,
}

impl Section {
    /// `fits` says whether a range lies inside a mapping.
    pub(super) fn of(item: &Item, fits: impl Fn(&Item) -> bool) -> Result<Self> {
        // SAFETY: this is what the compiler passes for a strided item.
        let dimensions: &[Dimension] = unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(item.begin), item.size)
        };
        let Some((element, dimensions)) = dimensions.split_last().filter(|(it, _)| it.step > 0)
        else {
            return Err(Error::BadSection { name: item.name, begin: item.base, size: 0 });
        };
        let origin = item.origin();
        let kind = item.kind & (MapType::TO | MapType::FROM | MapType::PRESENT);
        let run = Item { base: origin, begin: origin, size: element.step, kind, name: item.name };
        let mut section = Self { run, repeats: dimensions.to_vec() };
        if dimensions.iter().any(|dimension| dimension.count.cast_signed() <= 0) {
            return Ok(Self { run: Item { size: 0, ..run }, repeats: Vec::new() });
        }

        let is_open = dimensions.iter().rev().skip(1).any(|dimension| dimension.first > 0);
        let clause = is_open.then(|| item.name.read()).flatten();
        let strides =
            clause.map_or_else(Vec::new, |it| written_strides(&it.expression, dimensions.len()));
        let (span, mut offsets) = (section.span(), offsets(dimensions, element.step, &strides));
        let at = |offset: usize| origin.wrapping_add(offset);
        let plain = offsets.first().copied().unwrap_or(0);
        offsets.retain(|&offset| fits(&Item { begin: at(offset), ..span }));
        section.run.begin = at(offsets.first().copied().unwrap_or(plain));

        while let Some(inner) =
            section.repeats.pop_if(|it| it.step == section.run.size || it.count == 1)
        {
            section.run.size = section.run.size.saturating_mul(inner.count);
        }
        Ok(section)
    }

    /// From its first byte to its last.
    pub(super) fn span(&self) -> Item {
        let reach = self.repeats.iter().map(|it| (it.count - 1).saturating_mul(it.step));
        Item { size: reach.fold(self.run.size, usize::saturating_add), ..self.run }
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Item> {
        let count = self.repeats.iter().map(|it| it.count).fold(1, usize::saturating_mul);
        (0..count).map(|mut number| {
            let mut begin = self.run.begin;
            for dimension in self.repeats.iter().rev() {
                begin = begin.wrapping_add((number % dimension.count).wrapping_mul(dimension.step));
                number /= dimension.count;
            }
            Item { begin, ..self.run }
        })
    }
}

/// The offsets at which the section could start, with that of the smallest strides first.
fn offsets(dimensions: &[Dimension], element: usize, strides: &[Option<usize>]) -> Vec<usize> {
    let Some((inner, outer)) = dimensions.split_last() else { return vec![0] };
    // An offset, with the size of a row in the dimension just done, and how far into the next it reaches.
    let guess = |offset: usize, row: usize, it: &Dimension| {
        let start = it.first.wrapping_mul(row);
        let reach = start.wrapping_add((it.count - 1).wrapping_mul(it.step)).wrapping_add(row);
        (offset.wrapping_add(start), row, reach)
    };
    let mut guesses = vec![guess(0, element, inner)];
    for (index, dimension) in outer.iter().enumerate().rev() {
        let (step, written) = (dimension.step, strides.get(index).copied().flatten());
        let next = guesses.iter().flat_map(|&(offset, inner_row, reach)| {
            let rows = written
                .map_or(1..=LARGEST_STRIDE.min(step / reach.max(1)).max(1), |stride| {
                    stride..=stride
                })
                .filter(move |&stride| step.is_multiple_of(stride))
                .map(move |stride| step / stride);
            rows.filter(move |row| row.is_multiple_of(inner_row))
                .map(move |row| guess(offset, row, dimension))
        });
        guesses = next.take(LARGEST_STRIDE).collect();
    }
    guesses.into_iter().map(|(offset, ..)| offset).collect()
}

/// The stride of each of the last `count` subscripts of `expression`, where it is a number or absent.
fn written_strides(expression: &str, count: usize) -> Vec<Option<usize>> {
    let (mut subscripts, mut depth) = (Vec::<String>::new(), 0_usize);
    for character in expression.chars() {
        depth = depth.saturating_sub(usize::from(character == ']'));
        match (depth, character, subscripts.last_mut()) {
            (0, '[', _) => subscripts.push(String::new()),
            (1, _, Some(subscript)) => subscript.push(character),
            _ => {}
        }
        depth += usize::from(character == '[');
    }
    let stride = |subscript: &String| match subscript.split(':').collect::<Vec<_>>()[..] {
        _ if subscript.contains('?') => None,
        [_] | [_, _] | [_, _, ""] => Some(1),
        [_, _, stride] => stride.trim().parse().ok().filter(|&stride| stride > 0),
        _ => None,
    };
    let skipped = subscripts.len().checked_sub(count);
    skipped.map_or_else(Vec::new, |skipped| subscripts[skipped..].iter().map(stride).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strides_are_read_from_the_last_subscripts() {
        let strides = written_strides("p[i]->g[1:n[0]:3][2:2][0:4:k][c ? 1 : 2:5]", 4);
        assert_eq!(strides, [Some(3), Some(1), None, None]);
        assert_eq!(written_strides("g[1:2]", 2), []);
    }

    #[test]
    fn an_outer_stride_is_taken_as_written_or_else_as_small_as_can_be() {
        // `grid[1:2:2][1:2:2]` of a `char grid[][5]`, which is `[1:2]` of a `char grid[][10]`.
        let dimensions =
            [Dimension { first: 1, count: 2, step: 10 }, Dimension { first: 1, count: 2, step: 2 }];
        assert_eq!(offsets(&dimensions, 1, &[]), [11, 6]);
        assert_eq!(offsets(&dimensions, 1, &[Some(2), Some(2)]), [6]);
    }
}
