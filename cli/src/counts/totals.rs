//! The table of what each GPU kernel has counted, for `--report`.

use std::cmp::Reverse;
use std::fmt;

use offlane_report::records::Records;
use offlane_report::table_name;

use super::Samples;
use super::callgrind::Costs;
use super::profile::by_kernel;

const HEADINGS: [&str; 7] = [
    "GPU kernel",
    "instructions",
    "lane use",
    "global bytes",
    "cache lines",
    "LDS bytes",
    "bank conflicts",
];

/// Displays a row for each kernel, the one with the most instructions first.
pub(super) struct Totals {
    rows: Vec<(String, Costs)>,
    /// Whether accesses were counted too.
    has_traffic: bool,
}

impl Totals {
    pub(super) fn new(records: &Records, samples: &Samples, has_traffic: bool) -> Self {
        let totals = by_kernel(samples.values().flatten()).into_iter();
        let mut rows =
            Vec::from_iter(totals.map(|(id, costs)| (table_name(&records.name(id)), costs)));
        rows.sort_by_cached_key(|(name, costs)| (Reverse(*costs), name.clone()));
        Self { rows, has_traffic }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells =
            |&(ref name, [instructions, active, idle, ref traffic @ ..]): &(String, Costs)| {
                let used = format!(
                    "{:.1}%",
                    100.0 * active as f64 / (active as f64 + idle as f64).max(1.0)
                );
                Vec::from_iter(
                    [name.clone(), instructions.to_string(), used]
                        .into_iter()
                        .chain(traffic.map(|it| it.to_string())),
                )
            };
        let headings = (!self.rows.is_empty()).then(|| HEADINGS.map(String::from).to_vec());
        let rows = Vec::from_iter(headings.into_iter().chain(self.rows.iter().map(cells)));
        let columns = 0..if self.has_traffic { HEADINGS.len() } else { 3 };
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths = Vec::from_iter(columns.filter_map(width));
        for row in &rows {
            write!(f, "{:1$}", row[0], widths[0])?;
            for (cell, width) in row.iter().zip(&widths).skip(1) {
                write!(f, "  {cell:>width$}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
