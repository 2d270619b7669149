//! The contents of the file of `--profile`: a flat profile in callgrind's format.
//!
//! It is sorted, and names no process or time, so equal counts give equal files.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use offlane_profile::{Measure, Traffic};
use offlane_report::printable;

use super::add;
use crate::result_file::{Format, Job};

const HEADER: [&str; 3] = ["# callgrind format", "version: 1", "creator: offlane"];
const JOB: &str = "desc: MPI job: ";

/// What callgrind calls a file that it does not know.
pub(super) const UNKNOWN: &str = "???";

/// Each event's name, and what it counts.
const EVENTS: [(&str, &str); 7] = [
    ("Instructions", "Instructions that waves ran"),
    ("ActiveLanes", "Active lanes of vector instructions"),
    ("IdleLanes", "Idle lanes of vector instructions"),
    ("GlobalBytes", "Bytes of global memory"),
    ("CacheLines", "Cache lines touched"),
    ("LdsBytes", "Bytes of LDS"),
    ("BankConflicts", "LDS bank conflicts"),
];

/// A count for each of the events.
pub(super) type Costs = [u64; EVENTS.len()];

#[derive(Default)]
pub(super) struct Profile {
    /// By file and function, and then by line.
    functions: BTreeMap<[String; 2], BTreeMap<u32, Costs>>,
    job: Option<Job>,
}

pub(super) fn costs_of(measure: Measure) -> Costs {
    match measure {
        Measure::Traffic(traffic) => costs_of_traffic(traffic),
        Measure::Run(run) => {
            let lanes = [run.lanes, run.idle_lanes()];
            let [active, idle] = lanes.map(|it| it.saturating_mul(run.vector_instructions.into()));
            [run.waves.saturating_mul(run.instructions.into()), active, idle, 0, 0, 0, 0]
        }
    }
}

pub(super) fn costs_of_traffic(it: Traffic) -> Costs {
    [0, 0, 0, it.global_bytes, it.cache_lines, it.lds_bytes, it.bank_conflicts]
}

impl Profile {
    pub(super) fn add(&mut self, file: &str, function: &str, line: u32, costs: Costs) {
        // A name that begins as `(1)` does would be taken for the number of another.
        let is_number =
            |it: &str| it.strip_prefix('(').is_some_and(|it| it.starts_with(char::is_numeric));
        let plain = |name: &str| {
            printable(&if is_number(name) { format!("./{name}") } else { name.into() })
        };
        let lines = self.functions.entry([file, function].map(plain)).or_default();
        add(lines.entry(line).or_default(), costs);
    }
}

impl Format for Profile {
    const NAME: &str = "a profile";

    fn read(file: &mut dyn BufRead) -> Option<Self> {
        let (mut profile, mut lines) = (Self::default(), file.lines());
        HEADER
            .iter()
            .try_for_each(|expected| lines.next()?.ok().filter(|it| it == expected).map(drop))?;
        let [mut file, mut function] = [const { String::new() }; 2];
        for line in lines {
            let line = line.ok()?;
            if let Some(job) = line.strip_prefix(JOB) {
                profile.job = serde_json::from_str(job).ok();
            } else if let Some(name) = line.strip_prefix("fl=") {
                file = name.into();
            } else if let Some(name) = line.strip_prefix("fn=") {
                function = name.into();
            } else if line.starts_with(char::is_numeric) {
                let (number, costs) = line.split_once(' ')?;
                let costs: Vec<_> =
                    costs.split(' ').map(|it| it.parse().ok()).collect::<Option<_>>()?;
                profile.add(&file, &function, number.parse().ok()?, costs.try_into().ok()?);
            }
        }
        Some(profile)
    }

    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let text = |costs: &Costs| costs.map(|it| it.to_string()).join(" ");
        let (mut out, mut total) =
            (format!("{}\n", HEADER.join("\n")).into_bytes(), Costs::default());
        self.functions.values().flat_map(BTreeMap::values).for_each(|&it| add(&mut total, it));
        if let Some(job) = &self.job {
            writeln!(out, "{JOB}{}", serde_json::to_string(job)?)?;
        }
        writeln!(out, "positions: line")?;
        for (name, meaning) in EVENTS {
            writeln!(out, "event: {name} : {meaning}")?;
        }
        writeln!(out, "events: {}\nsummary: {}", EVENTS.map(|it| it.0).join(" "), text(&total))?;
        for ([file, function], lines) in &self.functions {
            writeln!(out, "\nfl={file}\nfn={function}")?;
            for (line, costs) in lines {
                writeln!(out, "{line} {}", text(costs))?;
            }
        }
        Ok(out)
    }

    fn job(&mut self) -> &mut Option<Job> {
        &mut self.job
    }

    fn finish(&mut self, results: Self) {
        for ([file, function], lines) in results.functions {
            lines.into_iter().for_each(|(line, costs)| self.add(&file, &function, line, costs));
        }
    }
}
