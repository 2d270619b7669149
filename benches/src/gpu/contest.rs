//! A table with a row for each kernel, and columns for the contestants' times and for their ratios.

use anyhow::Result;

use super::contestant::{Contestant, time};
use super::workloads::{TILES, Workload};
use crate::measure::percentile;
use crate::partner::Partner;
use crate::table::{Table, duration};

/// One contestant's time over another's.
pub(super) struct Ratio {
    title: &'static str,
    /// Their indices.
    of: [usize; 2],
    targets: Vec<(Summary, Bound)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Summary {
    Mean,
    MeanOfTiles,
    Least,
    Greatest,
}

#[derive(Clone, Copy)]
pub(super) enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

impl Ratio {
    pub(super) fn new(title: &'static str, of: [usize; 2]) -> Self {
        Self { title, of, targets: Vec::new() }
    }

    pub(super) fn wanting(mut self, summary: Summary, bound: Bound) -> Self {
        self.targets.push((summary, bound));
        self
    }

    fn value(&self, times: &[f64]) -> f64 {
        times[self.of[0]] / times[self.of[1]]
    }

    fn summary(&self, summary: Summary, rows: &[(&str, Vec<f64>)]) -> Option<String> {
        let rows = rows.iter().filter(|row| summary != Summary::MeanOfTiles || row.0 == TILES);
        let (values, count) = (rows.clone().map(|row| self.value(&row.1)), rows.count());
        let value = match summary {
            Summary::Least => values.reduce(f64::min),
            Summary::Greatest => values.reduce(f64::max),
            _ => values.reduce(|a, b| a * b).map(|product| product.powf(1.0 / count as f64)),
        }?;
        let (sign, limit, is_met) = match self.targets.iter().find(|it| it.0 == summary) {
            None => return Some(format!("{value:.2}×")),
            Some(&(_, Bound::AtMost(limit))) => ('≤', limit, value <= limit),
            Some(&(_, Bound::AtLeast(limit))) => ('≥', limit, value >= limit),
        };
        Some(format!("{value:.2}× ({sign} {limit}×: {})", if is_met { "met" } else { "missed" }))
    }
}

pub(super) struct Contest {
    /// Each with the title of its column.
    pub(super) contestants: Vec<(&'static str, Contestant)>,
    pub(super) ratios: Vec<Ratio>,
    pub(super) runs: usize,
}

impl Contest {
    pub(super) fn hold(&self, table: &mut Table, workloads: &[Workload]) -> Result<()> {
        let titles = self.contestants.iter().map(|it| it.0);
        let titles = titles.chain(self.ratios.iter().map(|it| it.title));
        table.begin(&Vec::from_iter(["Kernel", "Kind"].into_iter().chain(titles)));
        let mut rows = Vec::new();
        for workload in workloads {
            let partners = self.contestants.iter().map(|it| it.1.start(workload));
            let times = medians(&mut partners.collect::<Result<Vec<_>>>()?, self.runs)?;
            let mut cells = vec![workload.name.to_owned(), workload.kind.into()];
            cells.extend(times.iter().copied().map(duration));
            cells.extend(self.ratios.iter().map(|it| format!("{:.2}×", it.value(&times))));
            table.row(&cells);
            rows.push((workload.kind, times));
        }
        for (summary, title) in [
            (Summary::Mean, "**geometric mean**"),
            (Summary::MeanOfTiles, "**the same for tiles in LDS**"),
            (Summary::Least, "**least**"),
            (Summary::Greatest, "**greatest**"),
        ] {
            if self.ratios.iter().flat_map(|it| &it.targets).any(|it| it.0 == summary)
                || summary == Summary::Mean
            {
                let mut cells = vec![String::new(); 2 + self.contestants.len()];
                cells[0] = title.into();
                let summaries = self.ratios.iter().map(|it| it.summary(summary, &rows));
                cells.extend(summaries.map(Option::unwrap_or_default));
                table.row(&cells);
            }
        }
        Ok(())
    }
}

/// The median time of each partner. They take turns, after a run each that is not counted.
pub(super) fn medians(partners: &mut [Partner], runs: usize) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); partners.len()];
    for _ in 0..=runs {
        for (partner, times) in partners.iter_mut().zip(&mut times) {
            times.push(time(partner)?.elapsed);
        }
    }
    Ok(times.iter_mut().map(|times| percentile(&mut times[1..], 50)).collect())
}
