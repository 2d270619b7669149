//! The contents of the file of `check --json`. Programs rely on these names, so fields are only ever added.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::io::{self, BufRead};

use offlane_report::Frame;
use offlane_report::findings::{OmissionTally, Policy, Tally};
use serde::{Deserialize, Serialize};

use crate::result_file::{Format, Job, json_bytes};

/// Every version has written `findings` and `offloaded`, so those tell our files from others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Document {
    findings: Vec<Finding>,
    offloaded: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unchecked: Vec<Unchecked>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<Job>,
    /// The kinds that were not looked for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    skipped: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Unchecked {
    reason: String,
    count: u64,
    kernel: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    partly: bool,
    option: Option<String>,
    commands: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Finding {
    severity: String,
    kind: String,
    variable: Option<String>,
    kernel: Option<String>,
    count: u64,
    #[serde(flatten)]
    statement: Statement,
    notes: Vec<Statement>,
    help: Option<String>,
    #[serde(default)]
    commands: BTreeSet<String>,
    #[serde(default)]
    id: String,
    #[serde(default)]
    tests: BTreeSet<String>,
    #[serde(default)]
    fingerprint: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Statement {
    message: String,
    file: Option<String>,
    line: Option<u32>,
    stack: Vec<Call>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Call {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

/// The file holds this message while a command is running. It stays there if the command is killed.
pub(super) const UNFINISHED: &str = "`offlane check` has not finished";

impl Document {
    pub(super) fn new(
        tallies: &[Tally],
        omissions: &[OmissionTally],
        offloaded: bool,
        policy: &Policy,
    ) -> Self {
        let findings = tallies.iter().map(finding).collect();
        Self {
            findings,
            offloaded,
            unchecked: omissions.iter().map(unchecked).collect(),
            job: None,
            skipped: policy.skipped.iter().map(ToString::to_string).collect(),
        }
    }

    fn add(&mut self, other: Self) {
        self.offloaded |= other.offloaded;
        self.skipped.extend(other.skipped);
        merge(
            &mut self.findings,
            other.findings,
            |it| it.id.clone(),
            |it, more| {
                it.count = it.count.saturating_add(more.count);
                it.commands.extend(more.commands);
                it.tests.extend(more.tests);
            },
        );
        let key = |it: &Unchecked| (it.reason.clone(), it.kernel.clone(), it.file.clone(), it.line);
        merge(&mut self.unchecked, other.unchecked, key, |it, more| {
            it.count = it.count.saturating_add(more.count);
            it.commands.extend(more.commands);
        });
    }
}

impl Format for Document {
    const NAME: &str = "findings";

    fn read(file: &mut dyn BufRead) -> Option<Self> {
        serde_json::from_reader(file).ok()
    }

    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        json_bytes(self)
    }

    fn job(&mut self) -> &mut Option<Job> {
        &mut self.job
    }

    fn begin(&mut self) {
        let entry = Unchecked { reason: UNFINISHED.into(), count: 1, ..Unchecked::default() };
        self.add(Self { unchecked: vec![entry], ..Self::default() });
    }

    fn finish(&mut self, results: Self) {
        for entry in self.unchecked.iter_mut().filter(|it| it.reason == UNFINISHED) {
            entry.count = entry.count.saturating_sub(1);
        }
        self.unchecked.retain(|it| it.count > 0);
        self.add(results);
    }
}

/// Merges the entries that have the same `key`, with `join`.
fn merge<T, K: Eq + Hash>(
    entries: &mut Vec<T>,
    more: Vec<T>,
    key: impl Fn(&T) -> K,
    join: impl Fn(&mut T, T),
) {
    let indices: HashMap<_, _> = entries.iter().map(&key).zip(0..).collect();
    for entry in more {
        match indices.get(&key(&entry)) {
            Some(&index) => join(&mut entries[index], entry),
            None => entries.push(entry),
        }
    }
}

fn statement(message: String, place: Option<&Frame>, stack: &[Frame]) -> Statement {
    let call =
        |it: &Frame| Call { function: it.function.clone(), file: it.file.clone(), line: it.line };
    Statement {
        message,
        file: place.and_then(|it| it.file.clone()),
        line: place.and_then(|it| it.line),
        stack: stack.iter().map(call).collect(),
    }
}

fn finding(tally @ Tally { finding, count, commands, identity, .. }: &Tally) -> Finding {
    let notes = finding.notes.iter().map(|it| statement(it.message.clone(), it.place(), &it.stack));
    Finding {
        severity: finding.kind.severity().to_string(),
        kind: finding.kind.to_string(),
        variable: finding.variable.clone(),
        kernel: finding.kernel.clone(),
        count: *count,
        statement: statement(finding.statement(), finding.place(), &finding.stack),
        notes: notes.collect(),
        help: finding.help.clone(),
        commands: commands.clone(),
        id: format!("{identity:016x}"),
        tests: tally.tests.clone(),
        fingerprint: tally.fingerprint().to_string(),
    }
}

fn unchecked(OmissionTally { omission, count, commands, .. }: &OmissionTally) -> Unchecked {
    let (file, line) = omission.place.clone().unzip();
    Unchecked {
        reason: omission.reason.clone(),
        count: *count,
        kernel: omission.kernel.clone(),
        file,
        line,
        partly: omission.is_partial(),
        option: omission.option.clone(),
        commands: commands.clone(),
    }
}
