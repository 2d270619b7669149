//! Sharing a device's CPUs out among the streams that reserve them.

use std::sync::Arc;

use coi::{CpuMask, Engine};
use offlane_settings::Affinity;
use parking_lot::Mutex;

use crate::{Error, Result};

/// Picks `count` CPUs of `cores` that are not `taken`, in the order in which threads should get them.
///
/// The first CPU is never picked: it is left to the device's other threads. An error is the number
/// that are free.
fn choose(
    cores: &[CpuMask],
    taken: &CpuMask,
    count: usize,
    affinity: Affinity,
) -> Result<Vec<usize>, usize> {
    let first = cores.iter().flat_map(CpuMask::iter).min();
    // Each free CPU is paired with its position among its core's hardware threads.
    let mut free = Vec::new();
    for core in cores {
        let (usable, busy): (Vec<_>, Vec<_>) =
            core.iter().partition(|&cpu| Some(cpu) != first && !taken.contains(cpu));
        free.extend((busy.len()..).zip(usable));
    }
    if affinity == Affinity::Scatter {
        free.sort_by_key(|&(ahead, _)| ahead);
    }
    let chosen = free.get(..count).ok_or(free.len())?;
    Ok(chosen.iter().map(|&(_, cpu)| cpu).collect())
}

/// The CPUs of one device that streams have reserved.
#[derive(Default)]
pub(crate) struct ReservedCpus(Arc<Mutex<CpuMask>>);

/// CPUs that go back when this is dropped.
pub(crate) struct Reservation {
    pub(crate) cpus: Vec<usize>,
    taken: Arc<Mutex<CpuMask>>,
}

impl ReservedCpus {
    pub(crate) fn reserve(
        &self,
        engine: Engine,
        count: usize,
        affinity: Affinity,
    ) -> Result<Reservation> {
        let (cores, mut taken) = (engine.info()?.cores, self.0.lock());
        let cpus = choose(&cores, &taken, count, affinity)
            .map_err(|free| Error::TooFewCpus { wanted: count, free })?;
        cpus.iter().try_for_each(|&cpu| taken.insert(cpu))?;
        Ok(Reservation { cpus, taken: self.0.clone() })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut taken = self.taken.lock();
        self.cpus.iter().for_each(|&cpu| taken.remove(cpu));
    }
}

#[cfg(test)]
mod tests {
    use Affinity::{Compact, Scatter};

    use super::*;

    fn mask(cpus: impl IntoIterator<Item = usize>) -> CpuMask {
        CpuMask::new(cpus).unwrap()
    }

    #[test]
    fn on_61_cores_of_4_threads() {
        let cores: Vec<_> = (0..61).map(|core| mask(4 * core..4 * core + 4)).collect();
        let pick = |taken: &[usize], count, affinity| {
            choose(&cores, &mask(taken.iter().copied()), count, affinity)
        };
        assert_eq!(pick(&[], 6, Compact), Ok(vec![1, 2, 3, 4, 5, 6]));
        assert_eq!(pick(&[1, 2, 5], 3, Compact), Ok(vec![3, 4, 6]));
        assert_eq!(pick(&[], 3, Scatter), Ok(vec![4, 8, 12]));
        assert_eq!(pick(&[4, 9], 2, Scatter), Ok(vec![12, 16]));
        assert_eq!(pick(&[], 62, Scatter).unwrap()[59..], [240, 1, 5]);
        for affinity in [Compact, Scatter] {
            assert_eq!(mask(pick(&[], 243, affinity).unwrap()), mask(1..244));
            assert_eq!(pick(&[7], 243, affinity), Err(242));
        }
    }

    #[test]
    fn under_a_cpuset_with_holes_and_siblings_far_apart() {
        let cores = [mask([2, 10]), mask([3]), mask([6, 14]), mask([15])];
        assert_eq!(choose(&cores, &mask([]), 5, Compact), Ok(vec![10, 3, 6, 14, 15]));
        assert_eq!(choose(&cores, &mask([]), 5, Scatter), Ok(vec![3, 6, 15, 10, 14]));
        assert_eq!(choose(&cores[1..2], &mask([]), 1, Compact), Err(0));
    }
}
