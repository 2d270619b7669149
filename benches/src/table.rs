//! The table, printed in Markdown a row at a time.

use std::borrow::Borrow;

use crate::measure::Samples;

/// What our time must be, next to a rival's.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// At most this many times as long.
    TimeAtMost(f64),
    /// At least this many times as fast.
    SpeedAtLeast(f64),
    /// Shown for information.
    None,
}

const TITLES: [&str; 7] =
    ["Work", "Offlane", "Rival", "Ratio", "Rival against itself", "Target", "Result"];

#[derive(Default)]
pub(crate) struct Table {
    /// Whether the last titles were the usual ones.
    has_usual_titles: bool,
}

impl Table {
    /// Starts a table with other columns.
    pub(crate) fn begin(&mut self, titles: &[&str]) {
        println!();
        self.row(titles);
        self.row(&vec!["---"; titles.len()]);
        self.has_usual_titles = titles == TITLES;
    }

    pub(crate) fn compare(
        &mut self,
        work: &str,
        ours: &Samples,
        rival_name: &str,
        rival: &Samples,
        target: Target,
    ) {
        let slowdown = ours.median / rival.median;
        let (ratio, wanted, excess) = match target {
            Target::TimeAtMost(limit) => {
                (format!("{slowdown:.2}× the time"), format!("≤ {limit}×"), slowdown / limit)
            }
            Target::SpeedAtLeast(limit) => (
                format!("{:.2}× the speed", 1.0 / slowdown),
                format!("≥ {limit}×"),
                slowdown * limit,
            ),
            Target::None if slowdown < 0.5 => {
                (format!("{:.2}× the speed", 1.0 / slowdown), String::new(), f64::NAN)
            }
            Target::None => (format!("{slowdown:.2}× the time"), String::new(), f64::NAN),
        };
        let (low, high) = rival.spread;
        let result = match excess {
            ..=1.0 => "met",
            _ if excess.is_nan() => "",
            _ if excess <= high.max(1.0 / low) => "missed, within the noise",
            _ => "missed",
        };
        let rival = format!("{rival_name}: {}", duration(rival.median));
        self.usual_row([
            work,
            &duration(ours.median),
            &rival,
            &ratio,
            &format!("{low:.2} to {high:.2}"),
            &wanted,
            result,
        ]);
    }

    pub(crate) fn absolute(&mut self, work: &str, measured: &str, wanted: &str, met: bool) {
        self.usual_row([work, measured, "", "", "", wanted, if met { "met" } else { "missed" }]);
    }

    fn usual_row(&mut self, cells: [&str; 7]) {
        if !self.has_usual_titles {
            self.begin(&TITLES);
        }
        self.row(&cells);
    }

    pub(crate) fn row(&self, cells: &[impl Borrow<str>]) {
        println!("| {} |", cells.join(" | "));
    }
}

pub(crate) fn duration(nanoseconds: f64) -> String {
    match nanoseconds {
        ..100.0 => format!("{nanoseconds:.1} ns"),
        ..1e3 => format!("{nanoseconds:.0} ns"),
        ..1e6 => format!("{:.2} µs", nanoseconds / 1e3),
        _ => format!("{:.2} ms", nanoseconds / 1e6),
    }
}
