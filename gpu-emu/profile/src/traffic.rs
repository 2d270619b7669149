//! Counting what the vector unit moves to and from global memory and LDS.

use offlane_arch::Features;
use offlane_isa::ir::{Access, Operation, Space};
use offlane_isa::{Addresses, Counter, Hooks, Instrument, Observer, Position, Selector, Site};

use crate::banks::{Geometry, Pattern, Shape, WordSet};
use crate::table::Table;

/// The patterns that a worker remembers.
const PATTERNS: usize = 256;

/// The instrument that counts [`Traffic`].
#[derive(Debug)]
pub struct TrafficCounter;

/// What all executions of one instruction have moved. Private memory and the scalar unit do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The bytes of global memory that active lanes have asked for.
    pub global_bytes: u64,
    /// The cache lines that those lay in, counted anew for each execution.
    pub cache_lines: u64,
    /// The bytes of LDS that active lanes have asked for.
    pub lds_bytes: u64,
    /// The extra passes that LDS needs, because lanes have asked one bank for different words.
    pub bank_conflicts: u64,
}

impl Traffic {
    pub(crate) fn new([global_bytes, cache_lines, lds_bytes, bank_conflicts]: [u64; 4]) -> Self {
        Self { global_bytes, cache_lines, lds_bytes, bank_conflicts }
    }
}

/// Selects the vector accesses to global memory and LDS. The tag has three bytes: the size of a
/// buffer's whole item, the base-2 logarithm of a cache line's size, and the number of banks.
fn select(site: &Site<'_>) -> Hooks {
    let size = |operation: &Operation| match operation {
        Operation::Access(it) if !it.space.is_scalar() && it.space != Space::Scratch => it.size,
        _ => 0,
    };
    let (size, target) = (site.operations().map(size).sum::<u8>(), site.instruction.target);
    let line_shift = if target.family.is_rdna() || target.has(Features::CDNA3) { 7 } else { 6 };
    let banks = if target.has(Features::CDNA4) { 64 } else { 32 };
    match size {
        0 => Hooks::NONE,
        _ => Hooks::COUNT_ACCESSES.tagged(u32::from_le_bytes([size.min(16), line_shift, banks, 0])),
    }
}

impl Instrument for TrafficCounter {
    fn selector(&self) -> Selector {
        select
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        Box::new(Self)
    }

    fn only_counts(&self) -> bool {
        true
    }
}

impl Observer for TrafficCounter {}

/// The traffic that one worker has counted.
#[derive(Default)]
pub(crate) struct TrafficCounts {
    pub(crate) sums: Table<4>,
    /// Indexed by the low bits of an instruction's address. It is empty until it is first used.
    patterns: Vec<Pattern>,
    words: WordSet,
}

impl TrafficCounts {
    #[inline]
    pub(crate) fn add(&mut self, counter: &Counter, access: &Access, addresses: &Addresses) {
        let [item, line_shift, banks, _] = counter.tag.to_le_bytes();
        let size = u32::from(match access.space {
            _ if addresses.global | addresses.lds == 0 => return,
            // The emulator accesses a buffer's item one word at a time, but hardware accesses it
            // whole.
            Space::Buffer { .. } => item,
            _ => access.size.clamp(1, 16),
        });
        if self.patterns.is_empty() {
            self.patterns = vec![Pattern::NONE; PATTERNS];
        }
        let pattern = &mut self.patterns[counter.address as usize / 8 % PATTERNS];
        let mut count = |lanes: u64, geometry| match lanes {
            0 => [0; 2],
            _ => [
                (lanes.count_ones() * size).into(),
                pattern.cost(&addresses.of, Shape { lanes, size, geometry }, &mut self.words),
            ],
        };
        let [global_bytes, lines] = count(addresses.global, Geometry::Lines(line_shift));
        let [lds_bytes, conflicts] =
            count(addresses.lds & !addresses.beyond_lds, Geometry::Banks(banks));
        self.sums.add(counter, [global_bytes, lines, lds_bytes, conflicts]);
    }
}
