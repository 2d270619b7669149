//! `myo-shim`: the host and two devices change one structure through remote calls.
//!
//! Each step has an arena of its own, which only the victim's death may poison.

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use myo_shim::{Arena, Error, HashMap, Heap, Ownership, Remote, Shareable, Shared, remote};
use offload_engine::{Devices, kernel};

use super::pair::{Pair, VETERAN, VICTIM, is_loss};
use super::{Layer, expect, expect_all, mix, some_size};
use crate::counts::Count;
use crate::sabotage::skewed;

/// The pages that one call adds.
const PAGES: u64 = 8;

/// The most that run at once on a device.
const MOST_CALLS: u64 = 64;

#[derive(Shareable)]
struct Ledger {
    salt: u64,
    pages: HashMap<u64, myo_shim::Vec<u64>>,
}

fn page(number: u64, salt: u64) -> impl Iterator<Item = u64> {
    (0..=mix(number, salt) % 300).map(move |line| mix(number + line, salt))
}

/// Returns the number of the first page that it has added.
#[remote]
#[kernel]
fn extend(ledger: Shared<Ledger>) -> myo_shim::Result<u64> {
    let (arena, mut ledger) = (ledger.arena(), ledger.write()?);
    let (first, salt) = (ledger.pages.len() as u64, ledger.salt);
    for number in first..first + PAGES {
        let lines = ledger.pages.get_or_insert_with(number, || myo_shim::Vec::new_in(arena))?;
        page(number, salt).try_for_each(|line| lines.push(line))?;
    }
    Ok(first)
}

pub(super) struct Myo {
    heap: Heap,
    remote: Remote,
    pair: Pair,
}

impl Layer for Myo {
    const KINDS: usize = 13;

    #[allow(unsafe_code)]
    fn start(_: &Path) -> Result<Self> {
        // SAFETY: the only devices are this program, whose one wild write is to the first page.
        let heap = unsafe { Heap::open() }?;
        let remote = Remote::new(Devices::builder().count(2).build()?);
        Ok(Self { heap, pair: Pair::new(remote.devices())?, remote })
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        let devices = self.remote.devices();
        if kind == 0 {
            return self.pair.crash(devices, rng);
        }
        let count = some_size(4, rng) as u64;
        if kind.is_multiple_of(3) {
            return self.session(&[VETERAN], count, rng);
        }
        self.pair.risk(devices, |_| match self.session(&[VETERAN, VICTIM], count, rng) {
            Err(error) if error.downcast_ref().is_some_and(is_bereaved) => Ok(()),
            outcome => outcome,
        })
    }

    fn rest(&self) -> Result<()> {
        self.pair.rest(self.remote.devices())?;
        // A device keeps a queue for each call that it has had at once. Use all, so that none is new later.
        [VETERAN, VICTIM]
            .into_iter()
            .try_for_each(|device| self.session(&[device], MOST_CALLS, &mut Rng::with_seed(0)))
    }
}

fn is_bereaved(error: &Error) -> bool {
    matches!(error, Error::Poisoned(_)) || matches!(error, Error::Engine(it) if is_loss(it))
}

impl Myo {
    /// Not in the default arena, where the blocks that a dead device had cached would stay for ever.
    #[allow(unsafe_code)]
    fn session(&self, devices: &[usize], count: u64, rng: &mut Rng) -> Result<()> {
        let arena = self.heap.arena(Ownership::Ours)?;
        let outcome = self.fill(arena, devices, count, rng);
        // SAFETY: every call on it has ended, and the host's handles are gone.
        unsafe { arena.destroy() }?;
        outcome
    }

    fn fill(&self, arena: Arena, devices: &[usize], count: u64, rng: &mut Rng) -> Result<()> {
        let salt = rng.u64(..);
        let ledger = Ledger { salt: skewed(salt), pages: HashMap::new_in(arena) };
        let ledger = Shared::new_in(ledger, arena)?;
        let submit = |_| {
            let device = devices[rng.usize(..devices.len())] as i32;
            self.remote.submit_named::<_, myo_shim::Result<u64>>(device, "extend", ledger.clone())
        };
        let calls: Vec<_> = (0..count).map(submit).collect();
        // All are waited for before any error is returned, since the arena goes after that.
        let mut firsts = vec![extend_body(ledger.clone())];
        firsts.extend(calls.into_iter().map(|call| call?.wait()?));
        let mut firsts = firsts.into_iter().collect::<Result<Vec<_>, _>>()?;
        firsts.sort();
        expect_all("the turns", &firsts, &Vec::from_iter((0..=count).map(|turn| turn * PAGES)))?;

        let (ledger, pages) = (ledger.read()?, (count + 1) * PAGES);
        expect("the number of pages", ledger.pages.len() as u64, pages)?;
        for number in 0..pages {
            let lines = ledger.pages.get(&number).map_or(&[][..], |lines| lines);
            expect_all("a page", lines, &Vec::from_iter(page(number, salt)))?;
        }
        Count::Launches.add(count);
        Ok(())
    }
}
