//! How many accesses are stepped through. One costs about a thousand ordinary ones.
//!
//! Each kernel directive has a purse for each clause item that it uses, for the whole run. So a loop soon
//! runs at full speed, and yet a new kernel, or other data in the same kernel, is checked afresh.

use std::collections::HashMap;

use crate::check::wire::{KernelId, SourceId};

/// A reason to protect a page. Each has a share of the purse that the others cannot spend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Watch {
    /// The block starts within the page.
    Head,
    /// The block ends within the page.
    Tail,
    Unwritten,
    Stale,
}

impl Watch {
    pub(super) const ALL: [Self; 4] = [Self::Head, Self::Tail, Self::Unwritten, Self::Stale];

    fn steps(self) -> u32 {
        match self {
            Self::Head | Self::Tail => 4096,
            Self::Unwritten | Self::Stale => 16_384,
        }
    }
}

/// What is paid for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Expense {
    Step,
    /// A launch's first step in a block. It costs more, so that a few steps in each of many short
    /// launches come to an end too.
    FirstStep,
    /// Protecting again what another directive could not afford to keep protected.
    Resumption,
}

#[derive(Debug, Default)]
pub(super) struct Budget {
    spent: HashMap<(KernelId, SourceId), [u32; Watch::ALL.len()]>,
}

impl Budget {
    pub(super) fn purse(&mut self, kernel: KernelId, source: SourceId) -> Purse<'_> {
        Purse(self.spent.entry((kernel, source)).or_default())
    }
}

pub(super) struct Purse<'a>(&'a mut [u32; Watch::ALL.len()]);

impl Purse<'_> {
    pub(super) fn affords(&self, watch: Watch) -> bool {
        self.0[watch as usize] < watch.steps()
    }

    pub(super) fn pay(&mut self, watch: Watch, expense: Expense) {
        let spent = &mut self.0[watch as usize];
        *spent = spent.saturating_add(match expense {
            Expense::Step => 1,
            Expense::FirstStep => watch.steps() / 64,
            Expense::Resumption => watch.steps() / 16,
        });
    }
}
