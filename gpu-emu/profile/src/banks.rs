//! Counting the cache lines that an access touches, and its conflicts among the banks of LDS.
//!
//! Both depend only on the lanes' addresses relative to each other, which are the access's
//! *pattern*. An instruction mostly repeats its pattern, so the last pattern is cached with its
//! results.

use offlane_isa::{LANES, LaneAddresses, Vector, each_lane};

/// The size in bytes of the longest cache line.
const LONGEST_LINE: usize = 128;

/// How the memory is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Geometry {
    /// Into cache lines, whose size in bytes is two to this power.
    Lines(u8),
    /// Into this many banks, each one word wide. The number is a power of two.
    Banks(u8),
}

/// The properties of an access other than its addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) lanes: u64,
    /// The bytes that each lane accesses, up to 16.
    pub(crate) size: u32,
    pub(crate) geometry: Geometry,
}

/// The last access of an instruction.
#[derive(Clone)]
pub(crate) struct Pattern {
    shape: Shape,
    /// Each lane's distance from an origin.
    distances: Vector,
    /// The cached results, indexed by the origin's offset in its cache line. Each is the result
    /// plus one, or zero if it is not known.
    results: [u8; LONGEST_LINE],
}

impl Pattern {
    pub(crate) const NONE: Self = Self {
        shape: Shape { lanes: 0, size: 0, geometry: Geometry::Lines(0) },
        distances: Vector::ZERO,
        results: [0; _],
    };

    /// The number of cache lines or of bank conflicts for an access. Only the low word of each
    /// address counts.
    #[inline]
    pub(crate) fn cost(&mut self, of: &LaneAddresses, shape: Shape, words: &mut WordSet) -> u64 {
        let low_words;
        let (origin, distances) = match of.near() {
            Some(near) => near,
            None => {
                low_words = of.low_words();
                (0, &low_words)
            }
        };
        if self.shape != shape || self.distances != *distances {
            (self.shape, self.distances, self.results) = (shape, *distances, [0; _]);
        }
        let start = match shape.geometry {
            Geometry::Lines(shift) => origin as u32 % (1 << shift),
            // A shift by whole words only renumbers the banks.
            Geometry::Banks(_) => origin as u32 % 4,
        };
        if self.results[start as usize] == 0 {
            self.results[start as usize] = 1 + match shape.geometry {
                Geometry::Lines(shift) => self.lines(start, shift),
                Geometry::Banks(banks) => self.conflicts(start, banks.into(), words),
            };
        }
        u64::from(self.results[start as usize] - 1)
    }

    /// The first and the last unit of two to the power `shift` bytes that a lane touches.
    #[inline]
    fn units(&self, lane: usize, start: u32, shift: u8) -> [u32; 2] {
        let first = self.distances[lane].wrapping_add(start);
        [first >> shift, first.saturating_add(self.shape.size - 1) >> shift]
    }

    fn lines(&self, start: u32, shift: u8) -> u8 {
        let (mut seen, mut count) = (LineSet::EMPTY, 0);
        for lane in each_lane(self.shape.lanes) {
            let [first, last] = self.units(lane, start, shift);
            count += u8::from(seen.insert(first)) + u8::from(last != first && seen.insert(last));
        }
        count
    }

    fn conflicts(&self, start: u32, banks: u32, seen: &mut WordSet) -> u8 {
        // A pass serves as many lanes as would fill every bank once.
        let served = banks / self.shape.size.div_ceil(4).next_power_of_two();
        let in_pass = |first_lane: usize| {
            let (mut depths, mut insert) = ([0_u8; LANES], seen.emptied());
            for lane in each_lane(self.shape.lanes & u64::MAX >> (64 - served) << first_lane) {
                let [first, last] = self.units(lane, start, 2);
                let mut add =
                    |word| depths[(word & (banks - 1)) as usize % LANES] += u8::from(insert(word));
                add(first);
                (first..last).for_each(|word| add(word + 1));
            }
            depths.into_iter().fold(1, u8::max) - 1
        };
        (0..LANES).step_by(served as usize).map(in_pass).sum()
    }
}

/// A set of words of LDS. A word is in the set if its entry in `generations` equals `generation`,
/// so emptying the set is nearly free.
#[derive(Default)]
pub(crate) struct WordSet {
    generations: Vec<u8>,
    generation: u8,
}

impl WordSet {
    /// More words than any GPU's LDS has.
    const WORDS: usize = 1 << 16;

    /// Empties the set, and returns a function that inserts a word and says whether the word is
    /// new.
    fn emptied(&mut self) -> impl FnMut(u32) -> bool {
        if self.generations.is_empty() || self.generation == u8::MAX {
            *self = Self { generations: vec![0; Self::WORDS], generation: 0 };
        }
        self.generation += 1;
        let (all, now) = (&mut self.generations[..Self::WORDS], self.generation);
        move |word| std::mem::replace(&mut all[word as usize % Self::WORDS], now) != now
    }
}

/// A set of cache lines, with room for two for each lane of a wave. No line's number may be
/// `u32::MAX`.
struct LineSet([u32; 256]);

impl LineSet {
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
    let mut words = WordSet::default();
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
        cases.iter().chain(cases.iter().rev()).cycle().take(1000)
    {
        let of = std::array::from_fn(|lane| ((1 << 40) + start + stride * lane as i64) as u64);
        let (of, shape) = (LaneAddresses::new(&of, lanes), Shape { lanes, size, geometry });
        assert_eq!(pattern.cost(&of, shape, &mut words), cost, "{case:?}");
    }
}
