//! The sums of each counter, in a direct-mapped table. Finding a counter takes a few instructions,
//! and draining visits only the slots that were used.

use foldhash::HashMap;
use offlane_isa::Counter;

/// Two slots for each word of 8 KiB of code. A counter that finds its slot taken evicts the other
/// counter to a hash map.
const SLOTS: usize = 4096;

/// No instruction lies at this address.
const VACANT: Counter = Counter { address: u64::MAX, tag: 0, is_after: false };

#[derive(Debug, Default)]
pub(crate) struct Table<const N: usize> {
    /// Empty until it is first used.
    slots: Vec<(Counter, [u64; N])>,
    used: Vec<usize>,
    evicted: HashMap<Counter, [u64; N]>,
}

impl<const N: usize> Table<N> {
    #[inline]
    pub(crate) fn add(&mut self, counter: &Counter, amounts: [u64; N]) {
        let index = ((counter.address as usize >> 1) + usize::from(counter.is_after)) % SLOTS;
        match self.slots.get_mut(index) {
            // The counters before and after an instruction have different slots, so `is_after` need
            // not be compared.
            Some((it, sums)) if it.address == counter.address && it.tag == counter.tag => {
                add(sums, amounts)
            }
            _ => self.insert(index, counter, amounts),
        }
    }

    #[cold]
    fn insert(&mut self, index: usize, counter: &Counter, amounts: [u64; N]) {
        self.slots.resize(SLOTS, (VACANT, [0; N]));
        match std::mem::replace(&mut self.slots[index], (*counter, amounts)) {
            (VACANT, _) => self.used.push(index),
            (other, sums) => add(self.evicted.entry(other).or_insert([0; N]), sums),
        }
    }

    /// Visits every counter, and empties the table. A counter that was evicted may be visited
    /// twice.
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(Counter, [u64; N])) {
        for index in self.used.drain(..) {
            let (counter, sums) = &mut self.slots[index];
            visit(std::mem::replace(counter, VACANT), *sums);
        }
        std::mem::take(&mut self.evicted).into_iter().for_each(|(it, sums)| visit(it, sums));
    }
}

#[inline]
fn add<const N: usize>(sums: &mut [u64; N], amounts: [u64; N]) {
    for (sum, amount) in sums.iter_mut().zip(amounts) {
        *sum = sum.wrapping_add(amount);
    }
}

#[test]
fn counters_that_share_a_slot_keep_their_own_sums() {
    let (mut table, mut sums) = (Table::default(), std::collections::BTreeMap::new());
    let counters = [(8, false), (8, true), (8 + 2 * SLOTS as u64, false)];
    for (amount, (address, is_after)) in (1..10).zip(counters.into_iter().cycle()) {
        table.add(&Counter { address, tag: 0, is_after }, [amount]);
    }
    for _ in 0..2 {
        table.drain(|it, [sum]| *sums.entry((it.address, it.is_after)).or_insert(0) += sum);
    }
    assert_eq!(Vec::from_iter(sums.into_values()), [12, 15, 18]);
}
