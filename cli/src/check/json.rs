//! The contents of the file of `check --json`. Programs rely on these names, so fields are only ever added.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use offlane_report::Frame;
use offlane_report::findings::{OmissionTally, Tally};
use serde::{Deserialize, Serialize};

/// Every version has written `findings` and `offloaded`, so those tell our files from others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Document {
    findings: Vec<Finding>,
    offloaded: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unchecked: Vec<Unchecked>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) job: Option<Job>,
}

/// The ranks that have written the file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    /// Stands for the process that started the first of them.
    pub(super) launcher: String,
    pub(super) ranks: BTreeSet<u32>,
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

/// What a file says of a command from its start to its end, and for good if the command is killed.
const UNFINISHED: &str = "`offlane check` has not finished";

impl Document {
    pub(super) fn new(tallies: &[Tally], omissions: &[OmissionTally], offloaded: bool) -> Self {
        let findings = tallies.iter().map(finding).collect();
        Self {
            findings,
            offloaded,
            unchecked: omissions.iter().map(unchecked).collect(),
            job: None,
        }
    }

    /// Notes that one more command is to add its results.
    pub(super) fn begin(&mut self) {
        let entry = Unchecked { reason: UNFINISHED.into(), count: 1, ..Unchecked::default() };
        self.add(Self { unchecked: vec![entry], ..Self::default() });
    }

    /// Adds the `results` of a command that has begun.
    pub(super) fn finish(&mut self, results: Self) {
        for entry in self.unchecked.iter_mut().filter(|it| it.reason == UNFINISHED) {
            entry.count = entry.count.saturating_sub(1);
        }
        self.unchecked.retain(|it| it.count > 0);
        self.add(results);
    }

    fn add(&mut self, other: Self) {
        self.offloaded |= other.offloaded;
        let key = |it: &Finding| it.id.clone();
        merge(&mut self.findings, other.findings, key, |it| (&mut it.count, &mut it.commands));
        let key = |it: &Unchecked| (it.reason.clone(), it.kernel.clone(), it.file.clone(), it.line);
        merge(&mut self.unchecked, other.unchecked, key, |it| (&mut it.count, &mut it.commands));
    }
}

/// Entries with one `key` become one, with the sum of their counts and all their commands.
fn merge<T, K: Eq + Hash>(
    entries: &mut Vec<T>,
    more: Vec<T>,
    key: impl Fn(&T) -> K,
    tally: impl Fn(&mut T) -> (&mut u64, &mut BTreeSet<String>),
) {
    let indices: HashMap<_, _> = entries.iter().map(&key).zip(0..).collect();
    for mut entry in more {
        let Some(&index) = indices.get(&key(&entry)) else {
            entries.push(entry);
            continue;
        };
        let ((total, all), (count, commands)) = (tally(&mut entries[index]), tally(&mut entry));
        *total = total.saturating_add(*count);
        all.append(commands);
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

fn finding(Tally { finding, count, commands, identity, .. }: &Tally) -> Finding {
    let message = match &*finding.label {
        "" => finding.message.clone(),
        label => format!("{}: {label}", finding.message),
    };
    let notes = finding.notes.iter().map(|it| statement(it.message.clone(), it.place(), &it.stack));
    Finding {
        severity: finding.kind.severity().to_string(),
        kind: finding.kind.to_string(),
        variable: finding.variable.clone(),
        kernel: finding.kernel.clone(),
        count: *count,
        statement: statement(message, finding.place(), &finding.stack),
        notes: notes.collect(),
        help: finding.help.clone(),
        commands: commands.clone(),
        id: format!("{identity:016x}"),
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
