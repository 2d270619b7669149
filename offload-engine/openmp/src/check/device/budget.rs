//! How many accesses the device steps through. One step costs about as much as a thousand ordinary accesses.
//!
//! Each kernel directive has a budget for each clause item that it uses. A step comes from the first of these
//! that has any left:
//! - The launch's allowance, so that a loop's last launch starts as well checked as its first.
//! - The budget's own steps, so that a new kernel, or other data in the same kernel, is checked afresh.
//! - A reserve that all budgets share, so that a small loop is checked in full, and a large one soon runs at
//!   nearly full speed.
//!
//! Once a watch has used up the most that one launch may take, it keeps only the allowance if it is for an edge, and
//! nothing otherwise.

use std::collections::HashMap;

use crate::check::protocol::{ItemId, KernelId};

/// The steps that each launch has for each watch.
const ALLOWANCE: u64 = 16;

/// A block of up to this size is taken for a scalar.
const SCALAR_BYTES: u64 = 8;

/// How many times a block may be searched for poison under one budget, after another kernel has opened it.
const SEARCHES: u32 = 16;

/// A reason to protect a page. Each reason has its own share of a budget.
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

    fn is_edge(self) -> bool {
        matches!(self, Self::Head | Self::Tail)
    }

    /// The steps that each budget has for this watch.
    fn steps(self) -> u64 {
        if self.is_edge() { 4096 } else { 16_384 }
    }

    /// The most that one launch may take. A scalar is often a loop's sum, and hardly ever overrun.
    fn steps_in_launch(self, is_scalar: bool) -> u64 {
        match (self.is_edge(), is_scalar) {
            (true, false) => 131_072,
            (true, true) => 32_768,
            (false, _) => 16_384,
        }
    }
}

/// What a budget is charged for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cost {
    Step,
    /// Protecting the pages again that an earlier launch had to open.
    Resumption,
}

#[derive(Debug)]
pub(super) struct Budgets {
    limit: Limit,
    spending: HashMap<(KernelId, ItemId), Spending>,
    /// The latest launch of each kernel.
    launches: HashMap<KernelId, u64>,
}

#[derive(Debug)]
enum Limit {
    Nothing,
    /// What is left of the reserves for contents and for edges.
    Reserves([u64; 2]),
    Unlimited,
}

#[derive(Debug, Default)]
struct Spending {
    launch: u64,
    by_watch: [Spent; Watch::ALL.len()],
}

#[derive(Debug, Default)]
struct Spent {
    in_launch: u64,
    own: u64,
    searches: u32,
    /// Whether the watch has once been too costly.
    is_exhausted: bool,
}

impl Budgets {
    /// With no `reserve` there is no limit.
    pub(super) fn new(reserve: Option<u64>) -> Self {
        let limit = reserve.map_or(Limit::Unlimited, |steps| Limit::Reserves([steps; 2]));
        Self { limit, spending: HashMap::new(), launches: HashMap::new() }
    }

    /// From now on there are no steps, and so no watch closes a page.
    pub(super) fn cancel(&mut self) {
        self.limit = Limit::Nothing;
    }

    pub(super) fn is_bounded(&self) -> bool {
        !matches!(self.limit, Limit::Unlimited)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        matches!(self.limit, Limit::Nothing)
    }

    /// Renews the allowances of `kernel`.
    pub(super) fn begin(&mut self, kernel: KernelId, launch: u64) {
        self.launches.insert(kernel, launch);
    }

    /// The budget of `kernel` for a clause item whose block has `size` bytes.
    pub(super) fn of(&mut self, kernel: KernelId, item_id: ItemId, size: u64) -> Budget<'_> {
        let launch = self.launches.get(&kernel).copied().unwrap_or_default();
        let spending = self.spending.entry((kernel, item_id)).or_default();
        if std::mem::replace(&mut spending.launch, launch) != launch {
            spending.by_watch.iter_mut().for_each(|spent| spent.in_launch = 0);
        }
        Budget { spending, limit: &mut self.limit, is_scalar: size <= SCALAR_BYTES }
    }
}

pub(super) struct Budget<'a> {
    spending: &'a mut Spending,
    limit: &'a mut Limit,
    is_scalar: bool,
}

impl Budget<'_> {
    pub(super) fn has_steps_for(&self, watch: Watch) -> bool {
        let Spent { in_launch, own, searches, is_exhausted } =
            self.spending.by_watch[watch as usize];
        let reserve = match &*self.limit {
            Limit::Nothing => return false,
            Limit::Reserves(reserves) => reserves[usize::from(watch.is_edge())],
            Limit::Unlimited => return true,
        };
        let has_steps = in_launch < ALLOWANCE || own < watch.steps() || reserve > 0;
        let is_cheap = in_launch < watch.steps_in_launch(self.is_scalar) && searches <= SEARCHES;
        watch.is_edge() && in_launch < ALLOWANCE || has_steps && is_cheap && !is_exhausted
    }

    pub(super) fn charge(&mut self, watch: Watch, cost: Cost) {
        let Limit::Reserves(reserves) = self.limit else { return };
        let spent = &mut self.spending.by_watch[watch as usize];
        spent.searches += u32::from(cost == Cost::Resumption && !watch.is_edge());
        if spent.in_launch >= ALLOWANCE {
            let reserve = &mut reserves[usize::from(watch.is_edge())];
            match spent.own < watch.steps() {
                true => spent.own += 1,
                false => *reserve = reserve.saturating_sub(1),
            }
        }
        spent.in_launch += 1;
        self.spending.by_watch[watch as usize].is_exhausted |= !self.has_steps_for(watch);
    }
}

#[test]
fn edges_have_their_allowance_for_good_and_contents_until_they_cost_too_much() {
    let mut budgets = Budgets::new(Some(1000));
    let mut launch = |number: u64, watch: Watch, wanted: u64| {
        budgets.begin(0, number);
        let mut budget = budgets.of(0, 0, 64);
        let steps = (0..wanted)
            .map_while(|_| budget.has_steps_for(watch).then(|| budget.charge(watch, Cost::Step)));
        steps.count() as u64
    };
    for number in 1..=100_000 {
        assert_eq!(Watch::ALL.map(|watch| launch(number, watch, ALLOWANCE)), [ALLOWANCE; 4]);
    }
    assert_eq!(launch(1, Watch::Head, u64::MAX), ALLOWANCE + 4096 + 1000);
    assert_eq!(launch(2, Watch::Head, u64::MAX), ALLOWANCE);
    assert_eq!(launch(3, Watch::Unwritten, u64::MAX), 16_384);
    assert_eq!(launch(4, Watch::Unwritten, u64::MAX), 0);
}
