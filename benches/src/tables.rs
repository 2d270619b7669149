//! How the tables of variables and mappings scale.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use offload_engine::raw::{PointerTable, merge};

use crate::measure::{interleave, mean};
use crate::table::Table;
use crate::table::Target::TimeAtMost;

pub(crate) fn scaling(table: &mut Table) -> Result<()> {
    let [large, small] = [100_000, 10_000].map(Variables::new);
    let [large, small] = interleave([&mut || large.merge(), &mut || small.merge()])?;
    table.compare("merging 100,000 variables, each", &large, "10,000", &small, TimeAtMost(2.0));

    let (large, small) = (Mappings::new(1_000_000)?, Mappings::new(100_000)?);
    let [large, small] = interleave([&mut || large.look_up(), &mut || small.look_up()])?;
    table.compare("a look-up among 1,000,000 mappings", &large, "100,000", &small, TimeAtMost(2.0));
    Ok(())
}

fn shuffled(count: usize) -> Vec<usize> {
    let mut numbers: Vec<_> = (0..count).collect();
    fastrand::shuffle(&mut numbers);
    numbers
}

/// Each side's names, in an order of its own.
struct Variables([Vec<String>; 2]);

impl Variables {
    fn new(count: usize) -> Self {
        let name = |number| format!("solver::module_{}::VARIABLE_{number}", number % 97);
        Self([(); 2].map(|()| shuffled(count).into_iter().map(name).collect()))
    }

    /// From the two lists to the pointer table.
    fn merge(&self) -> Result<f64> {
        let [host, device] = self.0.each_ref().map(|names| {
            names.iter().zip(1..).map(|(name, at)| (name.as_str(), 8 * at, 8)).collect::<Vec<_>>()
        });
        let (count, mut table, start) = (host.len(), PointerTable::default(), Instant::now());
        table.set_variables(merge(host, device)?);
        let elapsed = start.elapsed();
        ensure!(table.find(&(8 * count..8 * count + 1))?.is_some(), "a variable was lost");
        Ok(elapsed.as_nanos() as f64 / count as f64)
    }
}

/// Mappings of 64 bytes, made in random order.
struct Mappings(PointerTable<usize>, usize);

impl Mappings {
    fn new(count: usize) -> Result<Self> {
        let mut table = PointerTable::default();
        for number in shuffled(count) {
            table.enter(&(128 * number..128 * number + 64), || Ok(number))?;
        }
        Ok(Self(table, count))
    }

    /// By a random interior pointer.
    fn look_up(&self) -> Result<f64> {
        mean(100_000, || {
            let address = 128 * fastrand::usize(..self.1) + fastrand::usize(..64);
            black_box(*self.0.find(&(address..address + 1))?.context("a mapping was lost")?.copy);
            Ok(())
        })
    }
}
