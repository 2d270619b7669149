//! Sets of CPUs, and binding a thread to one.

use std::{fmt, io};

use bitvec::BitArr;
use bitvec::order::Lsb0;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{Result, limits};

/// A set of CPUs, numbered as Linux numbers them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct CpuMask(BitArr!(for limits::CPUS, in u64, Lsb0));

impl CpuMask {
    /// The set of these CPUs.
    pub fn new(cpus: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut mask = Self::default();
        cpus.into_iter().try_for_each(|cpu| mask.insert(cpu))?;
        Ok(mask)
    }

    /// Adds a CPU.
    pub fn insert(&mut self, cpu: usize) -> Result<()> {
        limits::check("CPUs", cpu.saturating_add(1), limits::CPUS)?;
        self.0.set(cpu, true);
        Ok(())
    }

    /// Takes a CPU out.
    pub fn remove(&mut self, cpu: usize) {
        if let Some(mut bit) = self.0.get_mut(cpu) {
            *bit = false;
        }
    }

    /// Whether the CPU is in the set.
    pub fn contains(&self, cpu: usize) -> bool {
        self.0.get(cpu).is_some_and(|bit| *bit)
    }

    /// The CPUs, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter_ones()
    }

    /// The CPUs that the calling thread may run on.
    pub fn of_this_thread() -> io::Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut mask = Self::default();
        (0..limits::CPUS).for_each(|cpu| mask.0.set(cpu, allowed.is_set(cpu)));
        Ok(mask)
    }

    /// Confines this thread to exactly these CPUs, or says why not.
    pub(crate) fn bind_this_thread(&self) -> Result<(), String> {
        let before = Self::of_this_thread().unwrap_or_default();
        let mut set = CpuSet::new();
        self.iter().for_each(|cpu| set.set(cpu));
        // Linux silently drops the CPUs that it cannot give, so read the result back.
        match sched_setaffinity(None, &set).ok().and_then(|()| Self::of_this_thread().ok()) {
            Some(after) if after == *self => Ok(()),
            _ => Err(format!("cannot run a pipeline on CPUs {self:?}; choose from {before:?}")),
        }
    }
}

impl fmt::Debug for CpuMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
