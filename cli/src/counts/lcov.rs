//! The contents of the file of `--coverage`: a tracefile of lcov, with the user's source files.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use offlane_report::findings::{is_users_file, tidy_path};
use offlane_report::printable;

use super::add;
use crate::result_file::{Format, Job};

/// The name of the test, which tells our files from others.
const FIRST_LINE: &str = "TN:offlane";
const JOB: &str = "#job";

#[derive(Default)]
pub(super) struct Coverage {
    pub(super) files: BTreeMap<String, FileCoverage>,
    job: Option<Job>,
}

#[derive(Default)]
pub(super) struct FileCoverage {
    /// By its mangled name, each function's first line and its count.
    functions: BTreeMap<String, (u32, u64)>,
    lines: BTreeMap<u32, u64>,
    /// The counts of each branch's two sides, keyed by the branch's line and its number within that
    /// line.
    branches: BTreeMap<(u32, u32), [u64; 2]>,
}

impl FileCoverage {
    pub(super) fn add_function(&mut self, name: &str, line: u32, count: u64) {
        let name = printable(name).replace(',', ";");
        let (first, total) = self.functions.entry(name).or_insert((line, 0));
        (*first, *total) = (line.min(*first), total.saturating_add(count));
    }

    pub(super) fn add_line(&mut self, line: u32, count: u64) {
        let total = self.lines.entry(line).or_default();
        *total = total.saturating_add(count);
    }

    pub(super) fn add_branch(&mut self, line: u32, block: u32, sides: [u64; 2]) {
        add(self.branches.entry((line, block)).or_default(), sides);
    }

    /// Takes one line of a record.
    fn parse(&mut self, key: &str, value: &str) -> Option<()> {
        match (key, &Vec::from_iter(value.split(','))[..]) {
            ("FN", [line, name]) => self.add_function(name, line.parse().ok()?, 0),
            ("FNDA", [count, name]) => self.add_function(name, u32::MAX, count.parse().ok()?),
            ("DA", [line, count]) => self.add_line(line.parse().ok()?, count.parse().ok()?),
            ("BRDA", [line, block, side, count]) => {
                let count = if *count == "-" { 0 } else { count.parse().ok()? };
                let sides = if *side == "0" { [count, 0] } else { [0, count] };
                self.add_branch(line.parse().ok()?, block.parse().ok()?, sides)
            }
            _ => {}
        }
        Some(())
    }

    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let sum_up = |out: &mut Vec<u8>, key: &str, counts: Vec<u64>| {
            let hit = counts.iter().filter(|&&count| count > 0).count();
            writeln!(out, "{key}F:{}\n{key}H:{hit}", counts.len())
        };
        for (name, (line, _)) in &self.functions {
            writeln!(out, "FN:{line},{name}")?;
        }
        for (name, (_, count)) in &self.functions {
            writeln!(out, "FNDA:{count},{name}")?;
        }
        sum_up(out, "FN", self.functions.values().map(|it| it.1).collect())?;
        for ((line, block), sides) in &self.branches {
            for (side, count) in sides.iter().enumerate() {
                let count = if *sides == [0; 2] { "-".into() } else { count.to_string() };
                writeln!(out, "BRDA:{line},{block},{side},{count}")?;
            }
        }
        sum_up(out, "BR", self.branches.values().flatten().copied().collect())?;
        for (line, count) in &self.lines {
            writeln!(out, "DA:{line},{count}")?;
        }
        sum_up(out, "L", self.lines.values().copied().collect())
    }
}

impl Coverage {
    /// Leaves out the headers of the system and of compilers.
    pub(super) fn add(&mut self, path: &str, more: FileCoverage) {
        let Some(path) = Some(tidy_path(path)).filter(|it| is_users_file(it)) else { return };
        let file = self.files.entry(printable(&path)).or_default();
        more.functions
            .iter()
            .for_each(|(name, &(line, count))| file.add_function(name, line, count));
        more.lines.into_iter().for_each(|(line, count)| file.add_line(line, count));
        more.branches
            .into_iter()
            .for_each(|((line, block), sides)| file.add_branch(line, block, sides));
    }
}

impl Format for Coverage {
    const NAME: &str = "coverage";

    fn read(file: &mut dyn BufRead) -> Option<Self> {
        let (mut coverage, mut lines, mut path) = (Self::default(), file.lines(), None);
        lines.next()?.ok().filter(|it| it == FIRST_LINE)?;
        for line in lines {
            match line.ok()?.split_once(':') {
                Some((JOB, job)) => coverage.job = serde_json::from_str(job).ok(),
                Some(("SF", name)) => path = Some(name.to_owned()),
                // Another tool's records have been added to ours, and would be lost.
                Some(("TN", _)) => return None,
                Some((key, value)) => {
                    coverage.files.entry(path.clone()?).or_default().parse(key, value)?
                }
                None => {}
            }
        }
        Some(coverage)
    }

    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut out = format!("{FIRST_LINE}\n").into_bytes();
        if let Some(job) = &self.job {
            writeln!(out, "{JOB}:{}", serde_json::to_string(job)?)?;
        }
        for (path, file) in &self.files {
            writeln!(out, "SF:{path}")?;
            file.write(&mut out)?;
            writeln!(out, "end_of_record")?;
        }
        Ok(out)
    }

    fn job(&mut self) -> &mut Option<Job> {
        &mut self.job
    }

    fn finish(&mut self, results: Self) {
        results.files.into_iter().for_each(|(path, file)| self.add(&path, file));
    }
}
