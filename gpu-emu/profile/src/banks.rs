//! The cache lines that an access touches, and its conflicts among the banks of LDS.
//!
//! Both depend only on where the lanes lie in relation to the first. An instruction mostly repeats its
//! pattern, so that is remembered with its results.

use offlane_isa::{LANES, each_lane};

/// The bytes of the longest cache line.
const LONGEST_LINE: usize = 128;

/// How the memory is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Geometry {
    /// Into lines of two to this power bytes.
    Lines(u8),
    /// Into this many banks of a word each, which is a power of two.
    Banks(u8),
}

/// The last access of an instruction.
#[derive(Clone)]
pub(crate) struct Pattern {
    /// Its lanes, the bytes of each, and the memory.
    shape: (u64, u32, Geometry),
    /// Each lane's distance from the first.
    offsets: [u32; LANES],
    /// All ones for a lane that takes part.
    masks: [u32; LANES],
    /// By the first lane's offset in its line, one more than the result, if that is known.
    results: [u8; LONGEST_LINE],
}

impl Pattern {
    pub(crate) const NONE: Self =
        Self { shape: (0, 0, Geometry::Lines(0)), offsets: [0; _], masks: [0; _], results: [0; _] };

    /// The lines or the conflicts of an access in which some `lanes` each reach `size` bytes, up to 16.
    /// It needs only the low word of each address.
    #[inline]
    pub(crate) fn cost(
        &mut self,
        of: &[u32; LANES],
        lanes: u64,
        size: u32,
        geometry: Geometry,
    ) -> u64 {
        let first = of[lanes.trailing_zeros() as usize % LANES];
        let offset = |lane: usize| of[lane].wrapping_sub(first);
        let difference = |lane: usize| (offset(lane) ^ self.offsets[lane]) & self.masks[lane];
        if self.shape != (lanes, size, geometry)
            || (0..LANES).fold(0, |all, lane| all | difference(lane)) != 0
        {
            if self.shape.0 != lanes {
                self.masks = [0; _];
                each_lane(lanes).for_each(|lane| self.masks[lane] = u32::MAX);
            }
            (self.shape, self.results) = ((lanes, size, geometry), [0; _]);
            self.offsets = std::array::from_fn(offset);
        }
        let start = match geometry {
            Geometry::Lines(shift) => first % (1 << shift),
            // A shift by whole words only renumbers the banks.
            Geometry::Banks(_) => first % 4,
        };
        if self.results[start as usize] == 0 {
            self.results[start as usize] = self.compute(start) + 1;
        }
        u64::from(self.results[start as usize] - 1)
    }

    fn compute(&self, start: u32) -> u8 {
        let (lanes, size, geometry) = self.shape;
        // Lanes may lie before the first, so this begins half way.
        let units = |lane: usize, shift: u8| {
            let first = self.offsets[lane].wrapping_add(start) ^ 1 << 31;
            first >> shift..(first.saturating_add(size - 1) >> shift) + 1
        };
        match geometry {
            Geometry::Lines(shift) => {
                let (mut seen, mut count) = (Set::EMPTY, 0);
                for lane in each_lane(lanes) {
                    units(lane, shift).for_each(|line| count += u8::from(seen.insert(line)));
                }
                count
            }
            Geometry::Banks(banks) => {
                // A pass serves as many lanes as would fill every bank once.
                let (banks, words) = (u32::from(banks), size.div_ceil(4).next_power_of_two());
                let conflicts = |first: usize| {
                    let (mut seen, mut depths) = (Set::EMPTY, [0_u8; LANES]);
                    for lane in each_lane(lanes & u64::MAX >> (64 - banks / words) << first) {
                        for word in units(lane, 2).filter(|&word| seen.insert(word)) {
                            depths[(word & (banks - 1)) as usize % LANES] += 1;
                        }
                    }
                    depths.into_iter().fold(1, u8::max) - 1
                };
                (0..LANES).step_by((banks / words) as usize).map(conflicts).sum()
            }
        }
    }
}

/// Up to twice as many numbers as a wave has lanes, none of which is all ones.
struct Set([u32; 256]);

impl Set {
    const EMPTY: Self = Self([u32::MAX; _]);

    /// Says whether `number` is new.
    #[inline]
    fn insert(&mut self, number: u32) -> bool {
        let mut index = (number.wrapping_mul(0x9e37_79b9) >> 24) as u8;
        while self.0[usize::from(index)] != number && self.0[usize::from(index)] != u32::MAX {
            index = index.wrapping_add(1);
        }
        std::mem::replace(&mut self.0[usize::from(index)], number) != number
    }
}

#[test]
fn strides_cost_what_the_textbooks_say_whatever_came_before() {
    let (mut pattern, lines, banks) = (Pattern::NONE, Geometry::Lines(6), Geometry::Banks(32));
    let cases = [
        (0, 4, 4, u64::MAX, lines, 4),
        (4, 4, 4, u64::MAX, lines, 5),
        (4, 4, 4, 0xff00, lines, 2),
        (0, 0, 4, u64::MAX, lines, 1),
        (60, 128, 8, u64::MAX, lines, 128),
        (252, -4, 4, u64::MAX, lines, 4),
        (0, 4, 4, u64::MAX, banks, 0),
        (0, 0, 4, u64::MAX, banks, 0),
        (0, 1, 1, u64::MAX, banks, 0),
        (0, 8, 4, u64::MAX, banks, 2),
        (8, 128, 4, u64::MAX, banks, 62),
        (8, 128, 4, 0b111, banks, 2),
        (0, 132, 4, u64::MAX, banks, 0),
        (0, 16, 16, u64::MAX, banks, 0),
        (0, 128, 4, u64::MAX, Geometry::Banks(64), 31),
    ];
    for case @ &(start, stride, size, lanes, geometry, cost) in
        cases.iter().chain(cases.iter().rev())
    {
        let of = std::array::from_fn(|lane| ((1 << 40) + start + stride * lane as i64) as u32);
        assert_eq!(pattern.cost(&of, lanes, size, geometry), cost, "{case:?}");
    }
}
