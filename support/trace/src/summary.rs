//! The table of where the time went.

use std::collections::HashMap;
use std::time::Duration;
use std::{fmt, io};

use offlane_report::{Size, table_name};

use crate::Log;
use crate::process::Origin;

#[derive(Debug, Default)]
struct Row {
    count: u64,
    unfinished: u64,
    total: u64,
    longest: u64,
    bytes: u64,
}

/// Displays a row for each kernel and task, and perhaps for each kind of transfer, the costliest first.
#[derive(Debug, Default)]
pub struct Summary {
    kernels: HashMap<String, Row>,
    tasks: HashMap<String, Row>,
    transfers: HashMap<String, Row>,
}

impl Log {
    /// Adds up the events of the process `host` and its devices, or of all.
    pub fn summarise(&self, host: Option<u32>, with_transfers: bool) -> io::Result<Summary> {
        let mut summary = Summary::default();
        let host = host.map(|pid| (Origin::own().pid_space, pid));
        self.for_each(|event| {
            let rows = match event.category() {
                "kernel" => &mut summary.kernels,
                "task" => &mut summary.tasks,
                "copy" if with_transfers => &mut summary.transfers,
                _ => return Ok(()),
            };
            if host.is_none_or(|host| host == (event.track.origin.pid_space, event.track.host)) {
                let (row, duration) =
                    (rows.entry(event.name.into()).or_default(), event.duration.unwrap_or(0));
                row.count += 1;
                row.unfinished += u64::from(event.duration.is_none());
                row.total = row.total.saturating_add(duration);
                row.longest = row.longest.max(duration);
                row.bytes = row.bytes.saturating_add(event.bytes().unwrap_or(0));
            }
            Ok(())
        })?;
        Ok(summary)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.kernels.keys().chain(self.tasks.keys()).chain(self.transfers.keys());
        let widths = names.map(|name| table_name(name).chars().count());
        let width = widths.fold("transfer".len(), usize::max);
        for (heading, rows) in
            [("kernel", &self.kernels), ("task", &self.tasks), ("transfer", &self.transfers)]
        {
            let mut rows: Vec<_> = rows.iter().collect();
            rows.sort_by_key(|(name, row)| (std::cmp::Reverse(row.total), *name));
            if heading == "kernel" || !rows.is_empty() {
                writeln!(
                    f,
                    "{heading:width$} {:>10} {:>10} {:>10} {:>10}",
                    "count", "total", "mean", "longest"
                )?;
            }
            for (name, row) in rows {
                let name = table_name(name);
                let times =
                    [row.total, row.total / (row.count - row.unfinished).max(1), row.longest];
                let [total, mean, longest] = times.map(Duration::from_nanos);
                write!(
                    f,
                    "{name:width$} {:>10} {total:>10.1?} {mean:>10.1?} {longest:>10.1?}",
                    row.count
                )?;
                match row {
                    Row { unfinished: 0, bytes: 0, .. } => writeln!(f)?,
                    Row { unfinished: 0, bytes, .. } => writeln!(f, "  {}", Size(*bytes))?,
                    Row { unfinished, .. } => writeln!(f, "  {unfinished} unfinished")?,
                }
            }
        }
        Ok(())
    }
}
