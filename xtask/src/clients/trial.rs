//! Running one client's tests, and counting their results.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Options;
use super::list::{Client, Tests};
use super::root::{PYTHON, Root};
use super::sample;
use crate::shell;

const SUPPRESSIONS: &str = "suppressions";
const TESTS: &str = "/usr/libexec/rocm";

pub(super) struct Trial<'a> {
    pub(super) client: &'a Client,
    pub(super) options: &'a Options,
    pub(super) root: &'a Root,
    pub(super) offlane: &'a Path,
    /// Where its programs are built and run, and its logs are kept.
    pub(super) folder: PathBuf,
}

/// The results of a client's tests under `offlane run` or `offlane check`.
#[derive(Default)]
pub(super) struct Tally {
    mode: &'static str,
    passed: usize,
    failed: usize,
    launches: usize,
    findings: usize,
    time: Duration,
}

impl Trial<'_> {
    pub(super) fn run(&self) -> Result<[Tally; 2]> {
        fs::create_dir_all(&self.folder)?;
        fs::write(self.folder.join(SUPPRESSIONS), self.client.suppressions.join("\n"))?;
        self.root.install(self.client.packages, self.client.wheels).context("cannot install it")?;
        if !self.client.build.is_empty() {
            eprintln!("$ {}", self.client.build);
            printed_by(self.under("run").args(["sh", "-ec", self.client.build]))
                .context("cannot build its programs")?;
        }
        let commands = self.commands()?;
        Ok([self.tally("run", &commands)?, self.tally("check", &commands)?])
    }

    fn architecture(&self) -> Option<&str> {
        self.options.arch.as_deref().or(self.client.gpus.split_whitespace().next())
    }

    /// The start of a command in the root, up to the options of `offlane MODE`.
    fn under(&self, mode: &str) -> Command {
        let (workspace, folder) = (shell::root().display(), self.folder.display());
        let mut command = self.root.command(&self.folder, self.client.variables.split_whitespace());
        command.args([format!("S={workspace}"), format!("PYTHONPATH={workspace}/python")]);
        command.arg(format!("PYTHONPYCACHEPREFIX={folder}/../bytecode"));
        command.args(["timeout", "--kill-after=10", &self.options.timeout.to_string()]);
        command.arg(self.offlane).args([mode, "--gpu"]);
        command.args(self.architecture().into_iter().flat_map(|arch| ["--arch", arch]));
        command
    }

    fn commands(&self) -> Result<Vec<Vec<String>>> {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
        let pytest = words(&format!("{PYTHON} -m pytest --verbose -pno:cacheprovider"));
        match self.client.tests {
            Tests::GoogleTest { programs, filter, options } => {
                self.google_tests(programs, filter, options)
            }
            Tests::Records { program, data, category, unwanted } => {
                let name = data.rsplit('/').next().unwrap_or(data);
                let (data, file) = (self.root.file(data), self.folder.join(name));
                // The programs pass over about a tenth of the records.
                let count = self.options.sample.get().saturating_mul(6) / 5;
                sample::records(&data, category, unwanted, count, &file)?;
                Ok(vec![words(&format!("{TESTS}/{program}"))])
            }
            Tests::Operators(program) => {
                let support = words(&format!("{program} support -b ROCm0 --output csv"));
                let table = printed_by(self.under("run").args(support))?;
                let cases = sample::operators(&table, self.options.sample.get()).join(",");
                ensure!(!cases.is_empty(), "its backend ROCm0 supports no operator");
                Ok(vec![[words(&format!("{program} test -b ROCm0 -o")), vec![cases]].concat()])
            }
            Tests::Pytest(file) => {
                Ok(vec![[pytest, vec![shell::root().join(file).display().to_string()]].concat()])
            }
            Tests::Programs(lines) => Ok(lines.iter().copied().map(words).collect()),
        }
    }

    /// A command for each program that has tests in the sample.
    fn google_tests(
        &self,
        programs: &str,
        filter: &str,
        options: &str,
    ) -> Result<Vec<Vec<String>>> {
        let list = format!("ls -d {programs}");
        let programs = printed_by(&mut self.root.command(TESTS, ["sh", "-c", &list]))?;
        let start = |program: &str| {
            Vec::from_iter(
                format!("{TESTS}/{program} {options}").split_whitespace().map(String::from),
            )
        };
        let (filter, mut all) = (format!("--gtest_filter={filter}"), Vec::new());
        for program in programs.lines() {
            let words =
                [start(program), vec!["--gtest_list_tests".into(), filter.clone()]].concat();
            let names = sample::google_tests(&printed_by(self.under("run").args(words))?);
            all.extend(names.into_iter().map(|name| (program, name)));
        }
        let chosen = Vec::from_iter(sample::spread(&all, self.options.sample.get()));
        let command = |(index, tests): (usize, &[&(&str, String)])| {
            // The names may be too long for a command line.
            let (names, file) = (tests.iter().map(|it| &*it.1), format!("sample-{index}.flags"));
            let filter = format!("--gtest_filter={}\n", Vec::from_iter(names).join(":"));
            fs::write(self.folder.join(&file), filter)?;
            Ok([start(tests[0].0), vec![format!("--gtest_flagfile={file}")]].concat())
        };
        chosen.chunk_by(|one, other| one.0 == other.0).enumerate().map(command).collect()
    }

    fn tally(&self, mode: &'static str, commands: &[Vec<String>]) -> Result<Tally> {
        let (mut tally, start) = (Tally { mode, ..Tally::default() }, Instant::now());
        for (index, words) in commands.iter().enumerate() {
            let [log, trace, json] =
                ["log", "trace", "json"].map(|it| self.folder.join(format!("{mode}-{index}.{it}")));
            let mut command = self.under(mode);
            command.arg("--trace").arg(&trace);
            if mode == "check" {
                command.args(["--suppressions", SUPPRESSIONS, "--json"]).arg(&json);
            }
            eprintln!("$ offlane {mode} {:.200}", words.join(" "));
            let file = File::create(&log)?;
            let status = command.args(words).stdout(file.try_clone()?).stderr(file).status()?;
            let (passed, failed) = self.verdicts(&String::from_utf8_lossy(&fs::read(log)?));
            let launches = launches_in(&trace).unwrap_or(0);
            // A library's sample may hold only tests of the host, but our own programs all launch.
            let is_sound = status.success() && (launches > 0 || passed.is_some());
            tally.passed += passed.unwrap_or(is_sound.into());
            tally.failed += failed.max((!is_sound).into());
            tally.launches += launches;
            if mode == "check" {
                tally.findings += findings_in(&json)?;
            }
        }
        Ok(Tally { time: start.elapsed(), ..tally })
    }

    /// How many tests `log` shows to have passed, if it counts them, and to have failed.
    fn verdicts(&self, log: &str) -> (Option<usize>, usize) {
        let count = |is_match: fn(&str) -> bool| log.lines().filter(|it| is_match(it)).count();
        let total_passed =
            |line: &str| line.strip_prefix("[  PASSED  ] ")?.split(' ').next()?.parse().ok();
        match self.client.tests {
            // A failed test is named twice, and only the first mention has its time. rocWMMA counts
            // what it skips as passed.
            Tests::GoogleTest { .. } | Tests::Records { .. } => (
                Some(
                    log.lines()
                        .find_map(total_passed)
                        .unwrap_or(0_usize)
                        .saturating_sub(count(|it| it.ends_with(", SKIPPED"))),
                ),
                count(|it| it.starts_with("[  FAILED  ]") && it.ends_with(" ms)")),
            ),
            Tests::Pytest(_) => {
                (Some(count(|it| it.contains(" PASSED"))), count(|it| it.starts_with("FAILED ")))
            }
            Tests::Operators(_) => (
                Some(count(|it| it.contains("): ") && it.contains("OK"))),
                count(|it| it.contains("): ") && it.contains("FAIL")),
            ),
            Tests::Programs(_) => (None, 0),
        }
    }
}

fn findings_in(json: &Path) -> Result<usize> {
    let bytes = fs::read(json).with_context(|| format!("`offlane check` wrote no {json:?}"))?;
    Ok(serde_json::from_slice::<Value>(&bytes)?["findings"].as_array().map_or(0, Vec::len))
}

fn printed_by(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Counts the launches in `trace`, except HIP's own copies and fills, and removes the trace, which
/// may be huge.
fn launches_in(trace: &Path) -> Result<usize> {
    let events = BufReader::new(File::open(trace)?).lines().map_while(Result::ok);
    fs::remove_file(trace)?;
    Ok(events.filter(|it| it.contains(r#""cat":"kernel""#) && !it.contains("__amd_rocclr")).count())
}

impl Tally {
    pub(super) const HEADINGS: &str = "under  passed  failed  launches  findings  seconds";

    pub(super) fn has_passed(&self) -> bool {
        self.passed > 0 && self.launches > 0 && self.failed == 0 && self.findings == 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, passed, failed, launches, findings, time } = self;
        write!(
            out,
            "{mode:<5}{passed:>8}{failed:>8}{launches:>10}{findings:>10}{:>9}",
            time.as_secs()
        )
    }
}
